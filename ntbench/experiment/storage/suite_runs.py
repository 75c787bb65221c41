"""The files that list the experiments of each finished run of a suite, so that one name selects them all."""

from collections.abc import Sequence
from pathlib import Path

from ntbench.experiment.storage.record_files import translate_read_errors
from ntbench.experiment.storage.workspace import get_experiment_directory
from ntbench.utils.files import expand_user, write_atomic
from ntbench.utils.validation import FrozenModel

_DIRECTORY = "suite-runs"


class SuiteRun(FrozenModel):
    """A finished run of a suite. The field names are the keys of its file."""

    name: str
    suite: str
    experiments: list[str]


def write_suite_run(workspace: Path, run: SuiteRun) -> None:
    write_atomic(_get_path(workspace, run.name), run.model_dump_json(indent=1).encode())


def expand_suite_runs(workspace: Path, names: Sequence[str]) -> list[str]:
    """Replace each name of a suite or of its run by the run's experiments, unless an experiment has that name."""
    experiment_names = []
    for name in names:
        run = None if get_experiment_directory(workspace, name).exists() else _find_suite_run(workspace, name)
        experiment_names += run.experiments if run else [name]
    return experiment_names


def _find_suite_run(workspace: Path, name: str) -> SuiteRun | None:
    """Return the run `name`, or else the latest run of the suite `name`, or None if there is neither."""
    if (path := _get_path(workspace, name)).exists():
        return _read_suite_run(path)
    newest_first = sorted(path.parent.glob("*.json"), key=lambda path: -path.stat().st_mtime_ns)
    return next((run for run in map(_read_suite_run, newest_first) if run.suite.lower() == name.lower()), None)


def _get_path(workspace: Path, name: str) -> Path:
    return expand_user(workspace) / _DIRECTORY / f"{get_experiment_directory(workspace, name).name}.json"


def _read_suite_run(path: Path) -> SuiteRun:
    with translate_read_errors(path):
        return SuiteRun.model_validate_json(path.read_bytes())
