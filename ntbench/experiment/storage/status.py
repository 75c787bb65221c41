"""The status of an experiment's latest run, and the lock that shows whether it is still running."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

import filelock

from ntbench.errors import NtbenchError
from ntbench.experiment.storage.record_files import read_model, serialize_document
from ntbench.experiment.storage.record_reader import STATUS_FILE, list_evaluation_paths
from ntbench.utils.files import write_atomic
from ntbench.utils.validation import FrozenModel

_LOCK_FILE = "lock"
_LOCK_TIMEOUT_SECONDS = 1.0  # `ntbench experiments` holds the lock briefly.


class Status(FrozenModel):
    """The state and progress that `ntbench experiments` shows. No result depends on it: it may be stale or missing."""

    state: Literal["running", "finished", "stopped", "failed"] = "running"
    command: str = ""
    models: list[str] = []  # noqa: RUF012 (pydantic copies it)
    done: int = 0  # `done` and `total` count training runs.
    total: int = 0
    error: str = ""
    evaluation_key: str = ""  # the `key` of the evaluation that the run stored

    def save(self, record_directory: Path, record_id: str) -> None:
        """Write the status file, and ignore a failure to do so."""
        with suppress(NtbenchError):
            write_atomic(record_directory / STATUS_FILE, serialize_document(self, record_id), durable=False)

    @classmethod
    def load(cls, record_directory: Path, record_id: str | None) -> Self:
        """Read the status file. The lock decides whether it is running, since a killed driver cannot update it."""
        is_running = _is_locked(record_directory)
        try:
            status = read_model(record_directory / STATUS_FILE, cls, record_id)
        except NtbenchError:
            status = cls(state="finished" if list_evaluation_paths(record_directory) else "stopped")
        if is_running:
            return status.model_copy(update={"state": "running"})
        if status.state == "running":
            return status.model_copy(update={"state": "stopped"})
        return status


@contextmanager
def lock_record(record_directory: Path, experiment_name: str) -> Iterator[None]:
    """Hold the record's exclusive lock. The operating system releases it even if the process is killed."""
    lock = filelock.FileLock(record_directory / _LOCK_FILE, timeout=_LOCK_TIMEOUT_SECONDS)
    try:
        record_directory.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise NtbenchError(
            f"The experiment '{experiment_name}' is running in another process. Wait for it, or stop it."
        ) from None
    except OSError as error:
        raise NtbenchError(
            f"Cannot write to {record_directory}: {error.strerror}. Choose another --workspace."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _is_locked(record_directory: Path) -> bool:
    try:
        with filelock.FileLock(record_directory / _LOCK_FILE, blocking=False):
            return False
    except filelock.Timeout:
        return True
    except OSError:  # The workspace is read-only.
        return False
