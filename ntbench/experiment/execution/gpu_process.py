"""The driver's handle on the worker process of a GPU. The driver imports this module before torch."""

from __future__ import annotations

import multiprocessing.resource_tracker
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing, contextmanager, suppress
from itertools import count
from multiprocessing.connection import Pipe

import loky.backend.resource_tracker
from loky.backend.process import LokyProcess

from ntbench.experiment.execution.epoch_reports import EpochReporter
from ntbench.experiment.execution.gpu_worker import JobRequest, JobResponse, WorkerSetup, WorkerUpdate, run_gpu_worker
from ntbench.experiment.execution.worker import WORKER_ENVIRONMENT, WorkerPayload
from ntbench.utils.processes import block_sigint

# By default CUDA has 8 hardware queues, and the streams that share one wait for each other.
_GPU_WORKER_ENVIRONMENT = WORKER_ENVIRONMENT | {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}


class GpuProcess:
    """A process that runs jobs concurrently. It starts at once, and Linux kills it when the creating thread ends."""

    def __init__(self) -> None:
        self._connection, worker_connection = Pipe()
        self._process = LokyProcess(
            target=run_gpu_worker, args=(os.getpid(), worker_connection), env=_GPU_WORKER_ENVIRONMENT
        )
        # Starting a resource tracker unblocks SIGINT, so it must not happen as part of starting the process.
        multiprocessing.resource_tracker.ensure_running()
        loky.backend.resource_tracker.ensure_running()
        with worker_connection, block_sigint():
            self._process.start()
        self._job_counter = count()
        self._send_lock = threading.Lock()
        self._pending_setup: WorkerSetup | None = None
        self._lock = threading.Lock()  # It guards the following attributes.
        self._is_alive = True
        self._has_exited = False  # whether its exit cause is known, which is some time after it was killed
        self._exit_cause = ""
        self._unfinished_jobs: dict[int, tuple[Future[JobResponse], EpochReporter]] = {}  # by job id
        self._receiver = threading.Thread(target=self._receive_updates, daemon=True)
        self._receiver.start()

    @property
    def is_alive(self) -> bool:
        return self._is_alive

    def configure(self, device: str, thread_count: int, payload: WorkerPayload) -> None:
        """Set the device and the data of all jobs. Call this once, before `run_job`."""
        environment = os.environ | _GPU_WORKER_ENVIRONMENT
        self._pending_setup = WorkerSetup(device, thread_count, payload, list(sys.path), environment)

    def run_job(self, serialized_job: bytes, reporter: EpochReporter) -> bytes:
        """Return the job's serialized result, or raise its exception. If the process dies, raise BrokenExecutor."""
        future = Future[JobResponse]()
        with self._lock:
            if self._has_exited:
                raise BrokenExecutor(self._exit_cause)
            job_id = next(self._job_counter)
            self._unfinished_jobs[job_id] = future, reporter
        with self._send_lock, suppress(OSError):  # If the process has died, the receiving thread fails the future.
            if self._pending_setup is not None:
                self._connection.send(self._pending_setup)
                self._pending_setup = None
            self._connection.send(JobRequest(job_id, serialized_job))
        response = future.result()
        if response.is_error:
            raise pickle.loads(response.serialized_value)
        return response.serialized_value

    def close(self) -> None:
        """Kill the process, and wait until it has exited and its GPU memory is free."""
        self._kill()
        self._receiver.join()

    def _kill(self) -> None:
        with self._lock:
            if self._is_alive:
                self._is_alive = False
                with suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGKILL)

    def _receive_updates(self) -> None:
        """Pass on the process's messages until it dies, and then fail its unfinished jobs."""
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._apply_update(self._connection.recv())
        finally:
            self._kill()
            self._process.join()
            with self._send_lock:
                self._connection.close()
            with self._lock:
                self._has_exited = True
                self._exit_cause = self._exit_cause or _format_exit_code(self._process.exitcode)
            for future, _ in self._unfinished_jobs.values():
                future.set_exception(BrokenExecutor(self._exit_cause))

    def _apply_update(self, update: WorkerUpdate) -> None:
        with self._lock:
            self._exit_cause = self._exit_cause or update.exit_cause
            for job_id, epochs in update.epochs.items():
                _, reporter = self._unfinished_jobs[job_id]
                reporter.report_epochs(epochs)
            for response in update.responses:
                future, _ = self._unfinished_jobs.pop(response.job_id)
                future.set_result(response)


@contextmanager
def open_gpu_process(jobs: int | None, device: str) -> Iterator[GpuProcess | None]:
    """Start the first GPU worker of a local run, so that its imports overlap the driver's. Yield None without one."""
    if device == "cpu" or jobs == 1:
        yield None
        return
    with closing(GpuProcess()) as process:
        yield process


def _format_exit_code(exit_code: int | None) -> str:
    """Return a text such as `SIGKILL(-9)`, in the format of loky's messages."""
    with suppress(ValueError):  # The process was not killed by a known signal.
        return f"{signal.Signals(-(exit_code or 0)).name}({exit_code})"
    return f"EXIT({exit_code})"
