"""Plug-ins from a file, a script, a notebook and an installed package, each trained in a worker process."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import nbclient
import nbformat
import pytest

import ntbench
from ntbench.cli.app import main
from tests.helpers.experiments import (
    FOLDS,
    GRAPHS,
    TARGETS,
    get_reproducible_results,
    run_small_train,
    write_splits_file,
)
from tests.helpers.graphs import write_tu

pytestmark = pytest.mark.usefixtures("single_worker")

EXAMPLES = Path(__file__).parents[2] / "examples"
BACKBONE_SOURCE = (EXAMPLES / "backbone.py").read_text()
# If ntbench is only on PYTHONPATH, Python has not installed the import hook that `import dgl` needs.
if find_spec("_ntbench_dgl") is None:
    BACKBONE_SOURCE = f"import ntbench\n{BACKBONE_SOURCE}"
TRAIN_COMMAND = ["train", "TOY", "--folds=2", "--repeats=1", "--epochs=2", "--jobs=2", "--json"]

# To save time, it writes no report, does not track in MLflow, and starts only one worker.
TUNE_SOURCE = """
from unittest import mock

from ntbench.experiment.runner.tracker import NullTracker

with (
    mock.patch("ntbench.experiment.runner.driver.MlflowTracker", return_value=NullTracker()),
    mock.patch("ntbench.workflows.benchmark.write_run_report", return_value=None),
    mock.patch("ntbench.models.training.devices.get_available_cores", return_value=1),
):
    result = ntbench.tune("TOY", models=["dag-gated"], trials=1, folds=2, repeats=1, epochs=2, jobs=2, set={"width": 8})
print(result.comparisons[0].baseline, result.to_dict()["models"]["dag-gated"]["code"])
"""

BROKEN_PLUGIN_SOURCE = """\
import ntbench
print("hello")
ntbench.register_backbone("half")(lambda width: None)
raise SystemExit(3)
"""


@pytest.fixture(autouse=True)
def toy_dataset(sandbox):
    write_tu("TOY", GRAPHS, TARGETS)


@pytest.fixture
def site_directory(sandbox, monkeypatch):
    """A directory of installed packages, which this process and its workers can import."""
    directory = Path("site").resolve()
    directory.mkdir()
    monkeypatch.syspath_prepend(directory)
    yield directory
    sys.modules.pop("ntbench_gine", None)


def run_python(*arguments, **environment):
    """Run Python in a new process, assert that it succeeds, and return its standard output."""
    command = [sys.executable, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_main(*arguments):
    """Run the command line in this process, and return its exit status."""
    with mock.patch.object(sys, "argv", ["ntbench", *arguments]), pytest.raises(SystemExit) as exit_info:
        main()
    return exit_info.value.code


def install_broken_plugin(site_directory):
    metadata_directory = site_directory / "broken-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[ntbench.backbones]\nbad = bad_layers\n")
    (site_directory / "bad_layers.py").write_text(BROKEN_PLUGIN_SOURCE)


def test_plugin_files_give_the_same_results_in_a_worker():
    options = {
        "plugins": [EXAMPLES / "backbone.py", EXAMPLES / "whole_model.py"],
        "models": ["dag-my-gat", "dag-gated", "appnp"],
        "set": {"width": 8, "depth": 2},
        "epochs": 2,
        "splits": write_splits_file(FOLDS[:2]),
    }
    expected = run_small_train(jobs=1, workspace="inline", **options)
    actual = run_small_train(jobs=2, workspace="worker", **options)
    assert get_reproducible_results(actual) == get_reproducible_results(expected)
    assert [comparison.baseline for comparison in actual.comparisons] == ["my-gat", "gated", "gin"]


def test_script_without_main_guard_trains_and_resumes_in_another_process(capsys):
    Path("script.py").write_text(BACKBONE_SOURCE + TUNE_SOURCE)
    # The code digest must not depend on the hash seed, so the script's seed differs from that of this process.
    hash_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    first_output = run_python("script.py", PYTHONHASHSEED=hash_seed)
    assert first_output.startswith("gated ")

    runpy.run_path("script.py", run_name="__main__")
    second_run = capsys.readouterr()
    assert second_run.out == first_output
    assert "Resuming: 8 of 8" in second_run.err


def test_notebook_trains_a_backbone_whose_cell_ran_twice():
    cells = [nbformat.v4.new_code_cell(source) for source in (BACKBONE_SOURCE, BACKBONE_SOURCE, TUNE_SOURCE)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook).execute(env=os.environ | {"IPYTHONDIR": str(Path.cwd())})
    (stdout,) = [output.text for output in notebook.cells[-1].outputs if output.get("name") == "stdout"]
    assert stdout.startswith("gated ")


def test_installed_plugin_is_listed_and_trains_although_another_is_broken(site_directory, capfd):
    shutil.copytree(EXAMPLES / "plugin", "source")
    run_python("-m", "pip", "install", "--no-index", "--no-build-isolation", f"--target={site_directory}", "./source")
    install_broken_plugin(site_directory)
    builtin_names = {model.name for model in ntbench.list_models(installed=False)}

    assert run_main(*TRAIN_COMMAND, "--model=dag-gine") == 0
    training = capfd.readouterr()
    assert list(json.loads(training.out)["models"]) == ["dag-gine", "gine"]
    assert 'bad_layers.py", line 4' in training.err
    assert "'bad' is skipped" in training.err

    assert run_main("models", "--json") == 0
    listed_names = {model["name"] for model in json.loads(capfd.readouterr().out)}
    assert listed_names == builtin_names | {"gine", "dag-gine"}


def test_models_command_imports_installed_plugins_and_keeps_their_output_out_of_the_json(site_directory, capfd):
    install_broken_plugin(site_directory)
    assert run_main("models", "--json") == 0
    listing = capfd.readouterr()
    assert "half" not in {model["name"] for model in json.loads(listing.out)}
    assert "'bad' is skipped" in listing.err


def test_worker_error_shows_only_the_plugin_frame_and_leaves_stdout_empty(capfd):
    unpacking = "x_src, x_dst = features"
    failure = "print('noise'); assert len(features[1]) < 150, 'too many rows'"  # passes on the checks' small graphs
    Path("my layers.py").write_text(BACKBONE_SOURCE.replace(unpacking, f"{failure}; {unpacking}"))
    assert run_main(*TRAIN_COMMAND, "--plugin=my layers.py", "--model=gated") == 2
    output = capfd.readouterr()
    assert output.out == ""
    _, _, traceback = output.err.partition("Error: Training gated failed.")
    assert re.search(r'my layers.py", line \d+, in forward\n +print', traceback)
    assert "AssertionError: too many rows" in traceback
    assert traceback.count("File ") == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        pytest.param(None, "Cannot read layers.py", id="missing"),
        pytest.param("\n", "layers.py is empty", id="empty"),
        pytest.param("def f(:", "(?s)line 1.*SyntaxError", id="syntax error"),
        pytest.param("\n1 / 0", "(?s)line 2.*1 / 0", id="exception"),
    ],
)
def test_train_reports_a_plugin_file_that_does_not_run(source, message):
    if source is not None:
        Path("layers.py").write_text(source)
    with pytest.raises(ntbench.NtbenchError, match=message):
        run_small_train(plugins="layers.py")


def test_own_loop_example_learns_csl(capsys):
    runpy.run_path(str(EXAMPLES / "own_loop.py"))
    accuracy = float(capsys.readouterr().out.split()[-1])
    assert accuracy > 0.9
