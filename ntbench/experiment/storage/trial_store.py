"""A record's trials. They are kept in Optuna's storage format, so that Optuna's tools can read them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import optuna
from optuna.exceptions import DuplicatedStudyError, StorageInternalError
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial
from sqlalchemy.exc import DatabaseError

from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.search.optuna_trials import TRIAL_ATTRIBUTE, get_study_direction
from ntbench.experiment.storage.record_files import REPAIR_HINT, DamagedFileError, translate_read_errors
from ntbench.experiment.storage.sqlite import create_database
from ntbench.experiment.storage.workspace import get_sqlite_uri
from ntbench.utils.files import make_write_error

_DATABASE_ERRORS = (DatabaseError, StorageInternalError)
# SQLite reports an exceeded quota, or no space for its journal, with other codes than SQLITE_FULL.
_DISK_FULL_CODES = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")
_CORRUPTION_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
_RECORD_TABLE = "ntbench_record"  # Its only row has the record's id.


class TrialStore:
    """An Optuna database with a study `STORAGE_NAME/fold-INDEX` for each model and fold that has a trial.

    A database that is missing, corrupt or from another record is read as one without trials.
    """

    def __init__(self, path: Path, task: Task, record_id: str) -> None:
        self._path = path
        self._task = task
        self._record_id = record_id

    @cached_property
    def is_intact(self) -> bool:
        """Whether the database exists, passes SQLite's check, and has the record's id."""
        try:
            return read_database_record_id(self._path) == self._record_id
        except DamagedFileError:
            return False

    def create_file(self) -> None:
        """Create the database, which must not exist."""
        create_database(self._path, self._create_schema)
        self.is_intact = True

    def list_storage_names(self) -> set[str]:
        """Return the storage names of the models that have a trial."""
        with translate_read_errors(self._path, *_DATABASE_ERRORS):
            return {
                study_name.partition("/")[0]
                for study_name, study_id in self._study_ids.items()
                if self._storage.get_n_trials(study_id)
            }

    def read_trials(self, storage_name: str, fold_index: int) -> list[Trial]:
        """Return the trials that ntbench stored. Those that a user added through Optuna are not part of the search."""
        with translate_read_errors(self._path, *_DATABASE_ERRORS):
            study_id = self._study_ids.get(_format_study_name(storage_name, fold_index))
            if study_id is None:
                return []
            optuna_trials = self._storage.get_all_trials(study_id, deepcopy=False)
            own_trials = [trial for trial in optuna_trials if TRIAL_ATTRIBUTE in trial.user_attrs]
            return [Trial.model_validate(trial.user_attrs[TRIAL_ATTRIBUTE]) for trial in own_trials]

    def add_trial(self, storage_name: str, fold_index: int, trial: FrozenTrial) -> None:
        """Append `trial` to its study in one transaction."""
        study_name = _format_study_name(storage_name, fold_index)
        with self._translate_write_errors():
            if study_name not in self._study_ids:
                with suppress(DuplicatedStudyError):  # An earlier call failed after it had created the study.
                    self._storage.create_new_study([get_study_direction(self._task)], study_name)
                self._study_ids[study_name] = self._storage.get_study_id_from_name(study_name)
            self._storage.create_new_trial(self._study_ids[study_name], trial)

    def delete_study(self, storage_name: str, fold_index: int) -> None:
        study_name = _format_study_name(storage_name, fold_index)
        with self._translate_write_errors():
            self._storage.delete_study(self._study_ids[study_name])
            del self._study_ids[study_name]

    def close(self) -> None:
        is_open = "_storage" in vars(self)
        if is_open:
            self._storage.remove_session()
            self._storage.engine.dispose()

    def _create_schema(self, uri: str) -> None:
        engine = RDBStorage(uri).engine
        with engine.begin() as connection:
            connection.exec_driver_sql(f"CREATE TABLE {_RECORD_TABLE} (id TEXT)")
            connection.exec_driver_sql(f"INSERT INTO {_RECORD_TABLE} VALUES (?)", (self._record_id,))
        engine.dispose()

    @cached_property
    def _storage(self) -> RDBStorage:
        return RDBStorage(get_sqlite_uri(self._path))

    @cached_property
    def _study_ids(self) -> dict[str, int]:
        if not self.is_intact:  # Opening the storage would write to the file.
            return {}
        return {name: self._storage.get_study_id_from_name(name) for name in optuna.get_all_study_names(self._storage)}

    @contextmanager
    def _translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except _DATABASE_ERRORS as error:
            cause: BaseException = error
            while not isinstance(cause, sqlite3.Error) and cause.__cause__:
                cause = cause.__cause__
            is_disk_full = getattr(cause, "sqlite_errorname", "").startswith(_DISK_FULL_CODES)
            raise make_write_error(self._path, str(cause), is_disk_full) from None


def read_database_record_id(path: Path) -> str | None:
    """Return the record id in a trial database, if it has one. Raise DamagedFileError if it is missing or corrupt."""
    with translate_read_errors(path):
        path.stat()  # Connecting would create a missing file.
        try:
            # The connection is writable, so that SQLite can roll back the transaction of a killed driver.
            with closing(sqlite3.connect(path)) as connection:
                _check_integrity(connection, path)
                if not connection.execute(f"PRAGMA table_info({_RECORD_TABLE})").fetchall():
                    return None
                (record_id,) = connection.execute(f"SELECT id FROM {_RECORD_TABLE}").fetchone()
                return record_id
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(_CORRUPTION_CODES):
                raise DamagedFileError(f"Cannot read {path} ({error}). {REPAIR_HINT}") from None
            raise NtbenchError(f"Cannot read {path}: {error}. Fix this error, and run the same command.") from None


def _check_integrity(connection: sqlite3.Connection, path: Path) -> None:
    """Raise ValueError if the database is empty, truncated or inconsistent."""
    (check_result,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    (page_count,) = connection.execute("PRAGMA page_count").fetchone()
    (page_size,) = connection.execute("PRAGMA page_size").fetchone()
    # SQLite pads a partial last page with zeros, which its check can miss.
    if check_result != "ok" or not 0 < page_count * page_size <= path.stat().st_size:
        raise ValueError("the database is incomplete")


def _format_study_name(storage_name: str, fold_index: int) -> str:
    return f"{storage_name}/fold-{fold_index}"
