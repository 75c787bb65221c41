"""The source digest, which keeps the results of different code apart."""

import shutil
from pathlib import Path

import pytest

import ntbench
from ntbench.experiment.execution.versions import digest_source, get_code_versions

CHECKOUT = Path(__file__).parents[2]


def copy_directory(name, destination):
    shutil.copytree(CHECKOUT / name, destination, ignore=shutil.ignore_patterns("__pycache__"))


def digest_copy():
    return digest_source(Path("ntbench"), Path("search_spaces").glob("*.yaml"))


def append_comment(path):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("# edited\n")


@pytest.fixture
def original_digest(sandbox):
    """Copy the source to the working directory, and return its digest."""
    copy_directory("ntbench", "ntbench")
    copy_directory("search_spaces", "search_spaces")
    return digest_copy()


def test_code_version_ends_in_source_digest(original_digest):
    assert get_code_versions()["ntbench"] == f"{ntbench.__version__}+{original_digest}"


@pytest.mark.parametrize(
    "path",
    [
        "ntbench/backend/graphs.py",
        "ntbench/utils/hashing.py",
        "ntbench/models/builtin/dag_mlp.py",
        "ntbench/experiment/execution/jobs.py",
        "ntbench/new_package/new_module.py",
        "search_spaces/trees.yaml",
    ],
)
def test_source_digest_changes_when_file_is_edited_or_added(original_digest, path):
    append_comment(Path(path))
    assert digest_copy() != original_digest


@pytest.mark.parametrize("path", ["ntbench/cli/app.py", "ntbench/report/new_module.py"])
def test_source_digest_ignores_presentation_code(original_digest, path):
    append_comment(Path(path))
    assert digest_copy() == original_digest


def test_source_digest_is_equal_for_checkout_and_wheel_layouts(original_digest):
    # setup.cfg maps these two directories into the installed package.
    copy_directory("datasets", "ntbench/datasets")
    copy_directory("search_spaces", "ntbench/search_spaces")
    assert digest_copy() == original_digest
