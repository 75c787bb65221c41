"""Finding and reading records. None of this needs the dataset, the models or torch."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.runs import Fit
from ntbench.experiment.storage.record_files import (
    RECORD_ID_KEY,
    check_archive,
    check_record_id,
    read_model,
    translate_read_errors,
)
from ntbench.experiment.storage.workspace import get_experiment_directory
from ntbench.utils.files import expand_user
from ntbench.utils.hashing import digest_json

FORMAT_VERSION = 2

SETTINGS_FILE = "settings.json"
SPLITS_FILE = "splits.json"
GRAPHS_FILE = "graphs.npz"
TRIALS_FILE = "optuna.db"
STATUS_FILE = "status.json"
RESULTS_DIRECTORY = "results"
FITS_DIRECTORY = "fits"
DAMAGED_DIRECTORY = "damaged"
WEIGHTS_PREFIX = "weights/"  # in the array names of a fit's .npz file

_MAX_LISTED_EXPERIMENTS = 8
_EVALUATION_KEY_PATTERN = re.compile(r"(\d+-trials-)?[0-9a-f]{10}")  # Other files are the user's.


class RecordHeader(TypedDict):
    """The entries of a record's `settings.json` that identify its experiment."""

    name: str
    settings: dict[str, Any]
    dataset: str
    record_id: str | None


def read_header(record_directory: Path) -> RecordHeader:
    """Read `settings.json`. Raise an NtbenchError if it is corrupt or has a newer format."""
    path = record_directory / SETTINGS_FILE
    with translate_read_errors(path):
        header = json.loads(path.read_bytes())
        if header["format"] > FORMAT_VERSION:
            raise NtbenchError(
                f"{record_directory} was written by a newer ntbench: it has format {header['format']}, and this "
                f"version reads formats up to {FORMAT_VERSION}. Upgrade ntbench to open it."
            )
        return RecordHeader(
            name=header["name"],
            settings=header["settings"],
            dataset=header["data"]["name"],
            record_id=header.get(RECORD_ID_KEY),
        )


def get_evaluation_path(record_directory: Path, evaluation_key: str) -> Path:
    return record_directory / RESULTS_DIRECTORY / f"{evaluation_key}.json"


def list_evaluation_paths(record_directory: Path) -> list[Path]:
    paths = (record_directory / RESULTS_DIRECTORY).glob("*.json")
    return [path for path in paths if _EVALUATION_KEY_PATTERN.fullmatch(path.stem)]


def read_evaluations(record_directory: Path) -> list[Evaluation]:
    """Return all evaluations of a record, oldest first."""
    record_id = read_header(record_directory)["record_id"]
    evaluations = [read_model(path, Evaluation, record_id) for path in list_evaluation_paths(record_directory)]
    return sorted(evaluations, key=lambda evaluation: evaluation.finished)


def check_splits(record_directory: Path, settings: dict[str, Any]) -> None:
    """Raise DamagedFileError unless `splits.json` has the folds whose digest is in `settings`."""
    path = record_directory / SPLITS_FILE
    with translate_read_errors(path):
        splits_text = path.read_bytes().decode().strip()
    check_record_id(path, digest_json(splits_text), settings["splits"])


def check_prediction_files(record_directory: Path, storage_name: str, fits: Iterable[tuple[int, Fit]]) -> None:
    """Raise DamagedFileError unless the record has the graphs, folds and weights to predict with `fits`.

    Each element of `fits` is `(fold_index, fit)`. No array is read.
    """
    header = read_header(record_directory)
    check_splits(record_directory, header["settings"])
    check_archive(record_directory, record_directory / GRAPHS_FILE, header["record_id"])
    for fold_index, fit in fits:
        path = get_fit_path(record_directory, storage_name, fold_index, fit.params, fit.repeat)
        check_archive(record_directory, path.with_suffix(".npz"), header["record_id"])


def list_finished_experiments(workspace: Path) -> dict[str, Path]:
    """Return the record directories by experiment name. The one with the most recent evaluation is last."""
    modification_times = {}
    for directory in expand_user(workspace).glob("experiments/*/"):
        if paths := list_evaluation_paths(directory):
            modification_times[directory] = max(path.stat().st_mtime for path in paths)
    oldest_first = sorted(modification_times, key=lambda directory: modification_times[directory])
    return {read_experiment_name(directory): directory for directory in oldest_first}


def read_experiment_name(record_directory: Path) -> str:
    """Return the name in `settings.json`, or the directory's name if that is unreadable or names another record.

    A damaged record then fails only when it is opened, and never takes the place of another.
    """
    try:
        name = read_header(record_directory)["name"]
    except NtbenchError:
        return record_directory.name
    named_directory = record_directory.with_name(get_experiment_directory(Path(), name).name)
    if named_directory != record_directory and named_directory.exists():
        return record_directory.name
    return name


def find_experiments(workspace: Path, names: list[str]) -> list[Path]:
    """Return the record directories of the named experiments, or of all finished ones if `names` is empty."""
    directories = list_finished_experiments(workspace)
    if not directories:
        raise NtbenchError(f"{workspace} has no finished experiment. Run `ntbench tune`, or pass another --workspace.")
    for name in names:
        if name not in directories:
            recent_names = list(reversed(directories))[:_MAX_LISTED_EXPERIMENTS]
            quoted_names = ", ".join(f"'{recent_name}'" for recent_name in recent_names)
            raise NtbenchError(
                f"{workspace} has no finished experiment '{name}'.{format_suggestion(name, directories)} "
                f"The latest: {quoted_names}."
            )
    return [directories[name] for name in dict.fromkeys(names or directories)]


def get_fit_path(
    record_directory: Path, storage_name: str, fold_index: int, params: dict[str, Any], repeat: int
) -> Path:
    """Return the path of a fit's JSON file.

    Its name includes a digest of `params`, so a new best trial does not overwrite earlier fits.
    """
    fold_directory = record_directory / FITS_DIRECTORY / storage_name / f"fold-{fold_index}"
    return fold_directory / f"{digest_json(params)}-{repeat}.json"


def read_test_predictions(fit_path: Path) -> np.ndarray:
    """Read a fit's predictions of its test items, without its weights. `fit_path` is a result of `get_fit_path`."""
    path = fit_path.with_suffix(".npz")
    with translate_read_errors(path), np.load(path, allow_pickle=False) as arrays:
        return arrays["predictions"]


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read all arrays of an `.npz` file."""
    with translate_read_errors(path), np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
