"""The worker process of one GPU, which runs each job in a thread, and the messages that it exchanges with the driver.

The driver imports this module before torch, so its heavy imports are deferred.
"""

from __future__ import annotations

import gc
import os
import sys
import threading
import traceback
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple, NoReturn

import cloudpickle

from ntbench.errors import GpuMemoryError, NtbenchError
from ntbench.experiment.execution.epoch_reports import REPORT_INTERVAL_SECONDS, EpochValues
from ntbench.experiment.execution.worker import (
    WorkerPayload,
    initialize_worker,
    load_libraries,
    run_serialized_job,
    set_payload,
)
from ntbench.utils.environment import pause_gc
from ntbench.utils.text import summarize_error

# A thread that replays CUDA graphs needs the GIL after each replay, and waits this long if another runs Python code.
_SWITCH_INTERVAL_SECONDS = 2e-4


class WorkerSetup(NamedTuple):
    """The first message to a worker. A plug-in may have changed `sys.path` and the variables since it started."""

    device: str
    thread_count: int
    payload: WorkerPayload
    import_paths: list[str]
    environment: dict[str, str]


class JobRequest(NamedTuple):
    job_id: int
    serialized_job: bytes


class JobResponse(NamedTuple):
    job_id: int
    serialized_value: bytes  # the job's result or exception
    is_error: bool


class WorkerUpdate(NamedTuple):
    """Everything that a worker has to report since its last message."""

    epochs: dict[int, list[EpochValues]]  # by job id
    responses: list[JobResponse]
    exit_cause: str = ""  # set if the worker is about to exit


def run_gpu_worker(driver_pid: int, connection: Connection) -> None:
    """Run the jobs that arrive on `connection`, until the driver closes it or kills this process."""
    outbox = _Outbox(connection)
    initialize_worker(driver_pid, None, outbox)
    with pause_gc(), suppress(Exception):  # The first job gets the same error, and reports it.
        load_libraries()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    with suppress(EOFError, OSError):
        setup: WorkerSetup = connection.recv()
        sys.path[:] = setup.import_paths
        os.environ.update(setup.environment)
        set_payload(setup.payload)
        threading.Thread(target=outbox.send_updates, daemon=True).start()
        _serve_requests(connection, setup, outbox)
    os._exit(1)


class _Outbox:
    """Collects the messages of the job threads, which must not wait for the driver while they hold the host lock."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._thread_state = threading.local()
        self._condition = threading.Condition()
        self._send_lock = threading.Lock()
        self._epochs: defaultdict[int, list[EpochValues]] = defaultdict(list)
        self._responses: list[JobResponse] = []

    def set_current_job(self, job_id: int) -> None:
        self._thread_state.job_id = job_id

    def send(self, epoch: EpochValues, /) -> None:
        """Queue an epoch of the calling thread's job."""
        with self._condition:
            self._epochs[self._thread_state.job_id].append(epoch)

    def add_response(self, response: JobResponse) -> None:
        with self._condition:
            self._responses.append(response)
            self._condition.notify()

    def send_updates(self) -> None:
        """Send each response at once, and the epochs in batches."""
        with suppress(OSError):  # The driver has gone, and this process is about to be killed.
            while True:
                with self._condition:
                    self._condition.wait_for(lambda: self._responses, REPORT_INTERVAL_SECONDS)
                self._flush()

    def exit_process(self, cause: str) -> NoReturn:
        try:
            self._flush(cause)
        finally:
            os._exit(1)

    def _flush(self, exit_cause: str = "") -> None:
        with self._send_lock:
            with self._condition:
                update = WorkerUpdate(dict(self._epochs), self._responses, exit_cause)
                self._epochs.clear()
                self._responses = []
            if any(update):
                self._connection.send(update)


def _serve_requests(connection: Connection, setup: WorkerSetup, outbox: _Outbox) -> NoReturn:
    """Start each job that arrives in a thread. Threads are reused, since each keeps a CUDA stream and its memory."""
    device_error = _initialize_device(setup.device)
    threads = ThreadPoolExecutor(setup.thread_count)
    while True:
        request: JobRequest = connection.recv()
        if device_error:
            outbox.add_response(JobResponse(request.job_id, _serialize_error(device_error), is_error=True))
        else:
            threads.submit(_serve_request, request, setup.device, outbox)


def _initialize_device(device: str) -> NtbenchError | None:
    """Create the CUDA context of `device`. If that fails, return the error, which a restart would only repeat."""
    import torch

    if device == "cpu":
        return None
    try:
        torch.cuda.set_device(device)
        torch.cuda.init()
        torch.cuda.synchronize()
    except Exception as error:  # The type depends on the build of torch.
        return NtbenchError(
            f"The GPU {device} cannot be used ({summarize_error(error)}). Choose another with --device cuda:N, or use "
            "--device cpu."
        )
    return None


def _serve_request(request: JobRequest, device: str, outbox: _Outbox) -> None:
    """Run a job and queue its response. If the CUDA context is unusable, exit, so that the driver reruns all jobs."""
    try:
        import torch

        from ntbench.models.core.host_lock import hold_host_lock

        if device != "cpu":
            torch.cuda.set_device(device)  # In this thread, a job's device "cuda" now denotes this GPU.
        outbox.set_current_job(request.job_id)
        # The job's objects are also freed under the lock: destroying a CUDA graph would break another job's capture.
        with hold_host_lock():
            response = _run_job(request, device)
        outbox.add_response(response)
    except Exception as error:
        outbox.exit_process(summarize_error(error))


def _run_job(request: JobRequest, device: str) -> JobResponse:
    import torch

    try:
        return JobResponse(request.job_id, run_serialized_job(request.serialized_job), is_error=False)
    except BaseException as error:
        serialized_error = _serialize_error(error)
        is_out_of_memory = isinstance(error, GpuMemoryError)
    if device != "cpu":
        # After an error such as an illegal memory access, whichever job caused it, this raises too.
        torch.cuda.current_stream().synchronize()
    if is_out_of_memory:
        gc.collect()
        torch.cuda.empty_cache()
    return JobResponse(request.job_id, serialized_error, is_error=True)


def _serialize_error(error: BaseException) -> bytes:
    """Pickle `error`. That drops its traceback, which an unexpected error therefore gets as a note."""
    traceback_text = "".join(traceback.format_exception(error))
    if not isinstance(error, NtbenchError):
        error.add_note(f"In the worker process:\n{traceback_text}")
    try:
        return cloudpickle.dumps(error)
    except Exception:  # An object's `__reduce__` can raise any exception.
        return cloudpickle.dumps(RuntimeError(traceback_text))
