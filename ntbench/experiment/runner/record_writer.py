"""Writing a record, the directory that stores an experiment. Only the driver writes it, and it contains no pickle."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial

from ntbench.data.graphs.serialization import to_arrays
from ntbench.errors import DiskFullError
from ntbench.experiment.execution.versions import get_library_versions
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.runs import Fit, Trial
from ntbench.experiment.runner.record_matching import check_record_matches_plan, get_record_id
from ntbench.experiment.storage.record_files import (
    RECORD_ID_KEY,
    ArchiveStamp,
    DamagedFileError,
    check_archive,
    check_record_id,
    read_model,
    serialize_arrays,
    serialize_document,
    translate_read_errors,
)
from ntbench.experiment.storage.record_reader import (
    DAMAGED_DIRECTORY,
    FORMAT_VERSION,
    GRAPHS_FILE,
    SETTINGS_FILE,
    SPLITS_FILE,
    TRIALS_FILE,
    WEIGHTS_PREFIX,
    check_splits,
    get_evaluation_path,
    get_fit_path,
    list_evaluation_paths,
    read_header,
)
from ntbench.experiment.storage.status import Status, lock_record
from ntbench.experiment.storage.trial_store import TrialStore
from ntbench.experiment.storage.workspace import get_experiment_directory
from ntbench.models.core.model import Weights
from ntbench.utils.credentials import redact_text
from ntbench.utils.files import make_write_error, write_atomic
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import print_notice
from ntbench.utils.text import pluralize

_MAX_RESERVE_BYTES = 2**24
_STATUS_INTERVAL_SECONDS = 2


class Record:
    """The record of a plan. Reading changes nothing on disk; write only inside `open_record`.

    A damaged file counts as missing. Before it is replaced, it is moved to the directory `damaged`, since it may be
    the only copy of another record's file.

    During a run the record has a reserve file. If the disk fills up, deleting it frees enough space to store the
    results that have already arrived.
    """

    def __init__(self, plan: Plan) -> None:
        self.directory = get_experiment_directory(plan.options.workspace, plan.name)
        self._plan = plan
        self._id = get_record_id(plan)
        self._trial_store = TrialStore(self.directory / TRIALS_FILE, plan.task, self._id)
        self._moved_paths: list[Path] = []
        self._reserve_path = self.directory / "reserve"
        self._disk_full_error: DiskFullError | None = None
        self._status = Status(command=plan.command_line, models=[planned.model.name for planned in plan.models])
        self._status_save_time = 0.0

    def read_trials(self, storage_name: str, fold_index: int) -> list[Trial]:
        return self._trial_store.read_trials(storage_name, fold_index)

    def add_trial(self, storage_name: str, fold_index: int, trial: FrozenTrial) -> None:
        self._write_using_reserve(lambda: self._trial_store.add_trial(storage_name, fold_index, trial))

    def delete_trials(self, storage_name: str, fold_index: int) -> None:
        self._write_using_reserve(lambda: self._trial_store.delete_study(storage_name, fold_index))

    def read_fit(self, storage_name: str, fold_index: int, params: dict[str, Any], repeat: int) -> Fit | None:
        """Return a stored fit, or None if either of its files is missing or damaged. No array is read."""
        path = get_fit_path(self.directory, storage_name, fold_index, params, repeat)
        with suppress(DamagedFileError), translate_read_errors(path):
            fit_text = path.read_bytes().decode()
            if check_archive(self.directory, path.with_suffix(".npz"), self._id).fit_digest == digest_json(fit_text):
                return Fit.model_validate_json(fit_text)
        return None

    def add_fit(self, storage_name: str, fold_index: int, fit: Fit, weights: Weights, predictions: np.ndarray) -> None:
        """Store a fit. Its JSON file is written after its arrays, so that file marks the fit as complete."""
        path = get_fit_path(self.directory, storage_name, fold_index, fit.params, fit.repeat)
        arrays_path = path.with_suffix(".npz")
        self._move_aside(path)
        self._move_aside_if_damaged(arrays_path, self._check_archive)

        fit_text = fit.model_dump_json()
        arrays = {self._plan.task.item_noun: self._plan.folds[fold_index].test, "predictions": predictions}
        arrays |= {WEIGHTS_PREFIX + key: array for key, array in weights.items()}
        content = serialize_arrays(arrays, self._make_stamp(arrays_path, digest_json(fit_text)))
        self._write_using_reserve(lambda: write_atomic(arrays_path, content))
        self._write_using_reserve(lambda: write_atomic(path, fit_text.encode()))

    def add_evaluation(self, evaluation: Evaluation) -> None:
        """Store an evaluation, beside those of other models or budgets."""
        self._delete_reserve()
        write_atomic(get_evaluation_path(self.directory, evaluation.key), serialize_document(evaluation, self._id))
        self._status = self._status.model_copy(update={"evaluation_key": evaluation.key})

    def update_progress(self, finished_count: int, total_count: int) -> None:
        """Set the counts of training runs. The status file is written at most every `_STATUS_INTERVAL_SECONDS`."""
        self._status = self._status.model_copy(update={"done": min(finished_count, total_count), "total": total_count})
        if time.monotonic() - self._status_save_time > _STATUS_INTERVAL_SECONDS:
            self._status_save_time = time.monotonic()
            self._status.save(self.directory, self._id)

    def check_disk_space(self) -> None:
        """Raise DiskFullError if an earlier write succeeded only after the reserve file was deleted."""
        if self._disk_full_error:
            raise self._disk_full_error

    def check_matches_plan(self) -> None:
        """Raise an NtbenchError if the record exists and belongs to a different experiment."""
        check_record_matches_plan(self.directory, self._plan, self._trial_store)

    def start_run(self) -> None:
        """Create the record's missing or damaged files, and the reserve file."""
        self._write_inputs()
        if self._plan.trials and not self._trial_store.is_intact:
            # SQLite would apply the old database's journal to the new one.
            self._move_aside(self.directory / f"{TRIALS_FILE}-journal")
            self._move_aside(self.directory / TRIALS_FILE)
            self._trial_store.create_file()
        for evaluation_path in list_evaluation_paths(self.directory):
            self._move_aside_if_damaged(evaluation_path, lambda path: read_model(path, Evaluation, self._id))
        self._delete_reserve()
        with suppress(OSError):
            reserve_bytes = min(_MAX_RESERVE_BYTES, shutil.disk_usage(self.directory).free // 4)
            self._reserve_path.write_bytes(os.urandom(reserve_bytes))  # A file system cannot compress random bytes.

    def end_run(self, error: BaseException | None) -> None:
        """Delete the reserve file and save the final status. `error` is the exception that ended the run, if any."""
        self._delete_reserve()
        if error is None:
            update = {"state": "finished"}
        elif isinstance(error, Exception):
            update = {"state": "failed", "error": redact_text(str(error))}
        else:  # KeyboardInterrupt or SystemExit
            update = {"state": "stopped"}
        self._status.model_copy(update=update).save(self.directory, self._id)
        if self._moved_paths:
            print_notice(
                f"Moved {pluralize(len(self._moved_paths), 'damaged file')} of the record to "
                f"{self.directory / DAMAGED_DIRECTORY}, starting with {self._moved_paths[0]}."
            )

    def close(self) -> None:
        self._trial_store.close()

    def _write_inputs(self) -> None:
        """Write the folds, the graphs and the settings, except those that are intact. The settings come last."""
        plan = self._plan
        splits_path = self.directory / SPLITS_FILE
        self._move_aside_if_damaged(splits_path, lambda path: check_splits(path.parent, plan.settings))
        if not splits_path.exists():
            write_atomic(splits_path, plan.splits_text.encode())

        graphs_path = self.directory / GRAPHS_FILE
        self._move_aside_if_damaged(graphs_path, self._check_archive)
        if not graphs_path.exists():
            content = serialize_arrays(to_arrays(plan.data), self._make_stamp(graphs_path), compressed=True)
            write_atomic(graphs_path, content)

        settings_path = self.directory / SETTINGS_FILE
        self._move_aside_if_damaged(settings_path, self._check_header)
        if not settings_path.exists():
            header = {
                "format": FORMAT_VERSION,
                "name": plan.name,
                RECORD_ID_KEY: self._id,
                "settings": plan.settings,
                "data": {"name": plan.data.name, **plan.data.get_counts(), "class_names": plan.data.classes},
                "versions": get_library_versions(),
            }
            write_atomic(settings_path, json.dumps(header, indent=1).encode())

    def _make_stamp(self, path: Path, fit_digest: str = "") -> ArchiveStamp:
        return ArchiveStamp(record_id=self._id, path=path.relative_to(self.directory).as_posix(), fit_digest=fit_digest)

    def _check_archive(self, path: Path) -> None:
        check_archive(self.directory, path, self._id)

    def _check_header(self, path: Path) -> None:
        check_record_id(path, read_header(self.directory)["record_id"], self._id)

    def _move_aside_if_damaged(self, path: Path, check_file: Callable[[Path], object]) -> None:
        try:
            check_file(path)
        except DamagedFileError:
            self._move_aside(path)

    def _move_aside(self, path: Path) -> None:
        """Move `path`, if it exists, to the same relative path under the first `damaged/NUMBER` that lacks it."""
        if not path.exists():
            return
        relative_path = path.relative_to(self.directory)
        candidates = (self.directory / DAMAGED_DIRECTORY / str(number) / relative_path for number in count(1))
        destination = next(candidate for candidate in candidates if not candidate.exists())
        try:
            destination.parent.mkdir(parents=True, exist_ok=True)
            path.rename(destination)
        except OSError as error:
            raise make_write_error(destination, str(error.strerror), is_full=False) from None
        self._moved_paths.append(relative_path)

    def _write_using_reserve(self, write: Callable[[], None]) -> None:
        """Call `write`. If the disk is full, delete the reserve file and call it again."""
        try:
            write()
        except DiskFullError as error:
            self._disk_full_error = self._disk_full_error or error
            self._delete_reserve()
            write()

    def _delete_reserve(self) -> None:
        self._reserve_path.unlink(missing_ok=True)


@contextmanager
def open_record_readonly(plan: Plan) -> Iterator[Record]:
    """Open the plan's record, which need not exist. Raise an NtbenchError if it belongs to a different experiment."""
    with closing(Record(plan)) as record:
        record.check_matches_plan()
        yield record


@contextmanager
def open_record(plan: Plan) -> Iterator[Record]:
    """Open or create the plan's record for exclusive writing, and save the run's final status on exit."""
    directory = get_experiment_directory(plan.options.workspace, plan.name)
    with lock_record(directory, plan.name), open_record_readonly(plan) as record:
        record.start_run()
        try:
            yield record
        except BaseException as error:
            record.end_run(error)
            raise
        record.end_run(error=None)
