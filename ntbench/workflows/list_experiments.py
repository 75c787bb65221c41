"""`list_experiments`, which lists the experiments in a workspace."""

import os
from datetime import datetime
from pathlib import Path
from typing import Literal, TypedDict

from ntbench.errors import NtbenchError
from ntbench.experiment.results.evaluation import merge_evaluations
from ntbench.experiment.storage.record_files import translate_read_errors
from ntbench.experiment.storage.record_reader import (
    FITS_DIRECTORY,
    RESULTS_DIRECTORY,
    SETTINGS_FILE,
    STATUS_FILE,
    check_prediction_files,
    get_evaluation_path,
    read_evaluations,
    read_experiment_name,
    read_header,
)
from ntbench.experiment.storage.status import Status
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.utils.files import expand_user


class ExperimentSummary(TypedDict):
    """An experiment and the status of its latest run, as `ntbench experiments --json` prints it."""

    name: str
    dataset: str
    state: Literal["running", "finished", "stopped", "failed", "damaged", "unreadable"]
    command: str  # the command that resumes or repairs it
    models: list[str]
    done: int  # the number of finished training runs
    total: int  # the number of planned training runs
    error: str
    updated: str  # an ISO 8601 timestamp in the local time zone
    record: str  # the record directory


def list_experiments(workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE) -> list[ExperimentSummary]:
    """Return a summary of each experiment in `workspace`, with the most recently updated one last."""
    summaries = [
        _summarize_experiment(directory)
        for directory in expand_user(Path(workspace)).glob("experiments/*/")
        if any((directory / name).exists() for name in (SETTINGS_FILE, FITS_DIRECTORY, RESULTS_DIRECTORY))
    ]
    return sorted(summaries, key=lambda summary: summary["updated"])


def _summarize_experiment(record_directory: Path) -> ExperimentSummary:
    """Summarize one record. An unreadable record is listed with its error, so that it does not hide the others."""
    try:
        header = read_header(record_directory)
        status = Status.load(record_directory, header["record_id"])
    except NtbenchError as error:
        summary = _build_summary(record_directory, record_directory.name, dataset="", status=Status(error=str(error)))
        summary["state"] = "unreadable"
        return summary
    summary = _build_summary(record_directory, read_experiment_name(record_directory), header["dataset"], status)
    if status.state == "finished" and (damage := _find_damage(record_directory, status)):
        summary["state"] = "damaged"
        summary["error"], summary["command"] = damage
    return summary


def _find_damage(record_directory: Path, status: Status) -> tuple[str, str] | None:
    """Check the files that `predict` needs. Return `(error, the command that repairs it)` for the first damaged one."""
    command = status.command
    try:
        if status.evaluation_key:
            latest_path = get_evaluation_path(record_directory, status.evaluation_key)
            with translate_read_errors(latest_path):
                latest_path.stat()
        evaluations = read_evaluations(record_directory)
        if not evaluations:
            return f"{record_directory / RESULTS_DIRECTORY} has no evaluation. Rerun the experiment's command.", command
        merged = merge_evaluations(evaluations)
        for name, model in merged.models.items():
            # An earlier run, with other models, may have trained this one.
            command = next(entry.commands[-1] for entry in reversed(evaluations) if entry.models.get(name) == model)
            fits = [(fold_index, fit) for fold_index, fold in enumerate(model.folds) for fit in fold.fits]
            check_prediction_files(record_directory, merged.get_storage_name(name), fits)
    except NtbenchError as error:
        return str(error), command
    return None


def _build_summary(record_directory: Path, name: str, dataset: str, status: Status) -> ExperimentSummary:
    paths = [record_directory / SETTINGS_FILE, record_directory / STATUS_FILE]
    existing_paths = [path for path in paths if path.exists()] or [record_directory]
    modification_time = max(path.stat().st_mtime for path in existing_paths)
    return {
        "name": name,
        "dataset": dataset,
        "state": status.state,
        "command": status.command,
        "models": status.models,
        "done": status.done,
        "total": status.total,
        "error": status.error,
        "updated": datetime.fromtimestamp(modification_time).astimezone().isoformat(),
        "record": str(record_directory),
    }
