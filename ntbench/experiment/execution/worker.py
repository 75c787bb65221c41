"""The entry points of a worker process, and the format of the messages that it exchanges with the driver.

A worker starts by importing this module, so it imports nothing heavy. Jobs and results are sent as bytes, so the
processes that forward them need neither torch nor the plug-ins.
"""

from __future__ import annotations

import gc
import marshal
import os
import pickle
import platform
import warnings
from contextlib import suppress
from importlib import import_module
from io import BytesIO
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import cloudpickle

from ntbench.errors import NtbenchError
from ntbench.experiment.execution.epoch_reports import EpochValues, get_epoch_values
from ntbench.experiment.execution.pool import Job
from ntbench.utils.environment import raise_gc_threshold
from ntbench.utils.processes import exit_with_parent

if TYPE_CHECKING:
    from ntbench.data.tasks.epoch import Epoch

WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Otherwise glibc returns each step's activations to the kernel, and the next step page-faults them back in.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    # Otherwise loky mistakes the growing cache of DAGs for a memory leak, and restarts the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}

_WORKER_MODULES = (
    "ntbench.experiment.execution.jobs",
    "ntbench.experiment.execution.versions",
    "ntbench.models.builtin",
)


class EpochWriter(Protocol):
    """The channel through which the epochs of a running job leave a worker."""

    def send(self, epoch: EpochValues, /) -> None: ...


class WorkerPayload(NamedTuple):
    """The data that each worker receives once."""

    pickled_context: bytes  # the argument of every job
    driver_versions: dict[str, str]


# The state of a worker process.
_pending_payload: WorkerPayload | None = None
_context: Any = None
_epoch_writer: EpochWriter


class _JobPickler(cloudpickle.Pickler):
    """Marshals code objects, because cloudpickle drops their file names, which a plug-in's traceback needs."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def serialize_job(job: Job[object]) -> bytes:
    buffer = BytesIO()
    _JobPickler(buffer).dump(job)
    return buffer.getvalue()


def deserialize_result(serialized_result: bytes) -> Any:
    return pickle.loads(serialized_result)


def initialize_worker(driver_pid: int, fork_server_pid: int | None, epoch_writer: EpochWriter) -> None:
    global _epoch_writer
    _epoch_writer = epoch_writer
    raise_gc_threshold()
    exit_with_parent(fork_server_pid if os.getppid() == fork_server_pid else driver_pid)


def load_libraries() -> None:
    """Do the part of a worker's start-up that runs no torch operation, since those can start threads."""
    warnings.filterwarnings("ignore", "The DGL in .* does not load")  # The driver reports this.
    for module_name in _WORKER_MODULES:
        import_module(module_name)
    # The first call of any kernel initializes Numba, which takes far longer than reading a kernel from the cache.
    import_module("numba").njit(lambda: None)()


def set_payload(payload: WorkerPayload) -> None:
    """Make the next job load `payload`."""
    global _pending_payload
    _pending_payload = payload


def send_epoch(epoch: Epoch) -> None:
    """Send an epoch of the running job to the process that supervises this worker."""
    # A write this small is atomic, so a worker that is killed leaves no partial message.
    with suppress(BrokenPipeError):  # The supervisor has gone, and this process is about to be killed.
        _epoch_writer.send(get_epoch_values(epoch))


def run_serialized_job(serialized_job: bytes, payload: WorkerPayload | None = None) -> bytes:
    """Run a job and return its serialized result. The first call must pass `payload` or follow `set_payload`."""
    global _pending_payload, _context
    if payload is not None:
        set_payload(payload)
    # A payload that fails to load stays pending, so that every later job raises the same error.
    if _pending_payload is not None:
        _check_versions(_pending_payload.driver_versions)
        _context = pickle.loads(_pending_payload.pickled_context)
        _pending_payload = None
        gc.freeze()  # loky collects garbage between jobs, and need not scan the libraries' objects.
    try:
        job = pickle.loads(serialized_job)
    except (ImportError, AttributeError) as error:
        raise NtbenchError(
            f"A worker cannot load the model ({error}). Install the packages that it imports on every worker."
        ) from None
    return cloudpickle.dumps(job(_context))


def _check_versions(driver_versions: dict[str, str]) -> None:
    # Deferred, so that `initialize_worker` runs as early as possible.
    from ntbench.experiment.execution.versions import get_runtime_versions

    worker_versions = get_runtime_versions()
    differences = [
        f"{name} {worker_versions.get(name)} instead of {driver_version}"
        for name, driver_version in driver_versions.items()
        if worker_versions.get(name) != driver_version
    ]
    if differences:
        raise NtbenchError(
            f"A worker on {platform.node()} has different code from the driver ({'; '.join(differences)}), so their "
            "results cannot be combined. Install the same versions on every machine, and do not change them during "
            "a run. Then rerun the command to resume."
        )
