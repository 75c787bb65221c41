"""The versions of the code and libraries that produce a result."""

import hashlib
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from importlib.resources.abc import Traversable
from pathlib import Path

import ntbench
from ntbench.experiment.search.space_files import list_packaged_spaces
from ntbench.utils.dgl_finder import read_dgl_version
from ntbench.utils.hashing import digest_json
from ntbench.utils.resources import get_available_cores
from ntbench.version import VERSION

_NUMERICAL_LIBRARIES = ("torch", "numpy", "numba", "scipy", "scikit-learn", "optuna")

# `cli` and `report` affect no result. `datasets` and `search_spaces` are inside the package only in an installed
# wheel, so including their `__init__.py` would give a wheel another digest than a checkout.
_UNHASHED_PACKAGES = frozenset({"cli", "report", "datasets", "search_spaces"})


@cache
def get_code_versions() -> dict[str, str]:
    """Return the versions of all code that affects results. ntbench's version ends in a digest of its source.

    They are part of an experiment's settings, so runs of different code are never combined.
    """
    # The bundled DGL has no package metadata, and that of an installed DGL which does not load would be wrong.
    from ntbench.backend import dgl

    return _get_versions(dgl.__version__)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions that records, reports and MLflow runs show."""
    library_versions = get_code_versions() | {"mlflow": version("mlflow")}
    return {"ntbench": library_versions.pop("ntbench"), "python": platform.python_version(), **library_versions}


def get_runtime_versions() -> dict[str, str]:
    """Return the versions that a worker must share with the driver.

    They include Python's minor version, because plug-ins are sent to workers as bytecode. A worker checks them
    before it imports torch, so DGL's version is read from its files.
    """
    major, minor, _ = platform.python_version_tuple()
    return _get_versions(read_dgl_version()) | {"python": f"{major}.{minor}"}


@cache
def _get_versions(dgl_version: str) -> dict[str, str]:
    source_digest = digest_source(Path(ntbench.__file__).parent, list_packaged_spaces().values())
    library_versions = {name: version(name) for name in _NUMERICAL_LIBRARIES}
    return {"ntbench": f"{VERSION}+{source_digest}", "dgl": dgl_version, **library_versions}


def digest_source(package_root: Path, space_files: Iterable[Traversable]) -> str:
    """Return a digest of `space_files` and of the modules in `package_root`, except those in `_UNHASHED_PACKAGES`."""
    files = {file.name: file for file in space_files}
    for path in package_root.rglob("*.py"):
        relative_path = path.relative_to(package_root)
        if relative_path.parts[0] not in _UNHASHED_PACKAGES:
            files[relative_path.as_posix()] = path
    return digest_json({name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()})


def describe_machine() -> str:
    return f"{platform.system()} on {platform.machine()} with {get_available_cores()} cores"
