"""Worker processes on this machine."""

import os
import re
import signal
import threading
from collections import defaultdict
from concurrent.futures import BrokenExecutor, CancelledError, Future, wait
from functools import partial
from multiprocessing.connection import Connection, Pipe

from loky import ProcessPoolExecutor

from ntbench.errors import WorkerLostError
from ntbench.experiment.execution.epoch_reports import (
    REPORT_INTERVAL_SECONDS,
    EpochReporter,
    EpochValues,
    ReportCallback,
)
from ntbench.experiment.execution.fork_server import ForkServer, ForkServerContext
from ntbench.experiment.execution.supervised_pool import SupervisedPool
from ntbench.experiment.execution.worker import (
    WORKER_ENVIRONMENT,
    WorkerPayload,
    initialize_worker,
    run_serialized_job,
)

MAX_ATTEMPTS = 3  # After this many worker deaths, the job itself is assumed to be the cause.
_QUEUED_JOBS_PER_WORKER = 8  # The queue keeps workers busy while the driver writes results.


class LocalPool[ResultT](SupervisedPool[ResultT]):
    """Runs jobs in up to `worker_count` processes, which are forked from `fork_server` or spawned, on demand."""

    def __init__(self, worker_count: int, payload: WorkerPayload, fork_server: ForkServer | None = None) -> None:
        if fork_server is not None:
            # Ctrl-C can interrupt this wait, but not that of a thread which is starting a worker.
            fork_server.wait_until_ready()
        super().__init__(worker_count, _QUEUED_JOBS_PER_WORKER)
        self._supervisor = ProcessSupervisor(payload, fork_server)

    def _run_job(self, serialized_job: bytes, on_report: ReportCallback) -> bytes:
        return self._supervisor.run_job(serialized_job, on_report)

    def _kill_processes(self) -> None:
        self._supervisor.shutdown()


class ProcessSupervisor:
    """Keeps one worker process for each thread that calls `run_job`, and replaces it if it dies.

    Each process has a separate executor, because one death in a shared executor would fail all of its jobs.
    """

    def __init__(self, payload: WorkerPayload, fork_server: ForkServer | None = None) -> None:
        self._payload = payload
        self._context = ForkServerContext(fork_server) if fork_server else None
        self._parent_pids = (os.getpid(), fork_server.pid if fork_server else None)
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._executors: dict[int, ProcessPoolExecutor] = {}  # by thread id
        self._epoch_pipes: defaultdict[int, tuple[Connection, Connection]] = defaultdict(partial(Pipe, duplex=False))

    def run_job(self, serialized_job: bytes, on_report: ReportCallback) -> bytes:
        """Return the job's serialized result. If its process dies, run it again in a new one."""
        thread_id = threading.get_ident()
        exit_cause = ""
        for _ in range(MAX_ATTEMPTS):
            try:
                return self._attempt_job(thread_id, serialized_job, EpochReporter(on_report))
            except BrokenExecutor as error:
                exit_cause = _parse_exit_cause(error)
                with self._lock:
                    self._executors.pop(thread_id).shutdown(wait=False)
            except Exception:
                if self._is_shut_down:
                    raise CancelledError from None
                raise
        raise create_worker_lost_error(exit_cause)

    def shutdown(self) -> None:
        """Kill all processes. Current and later calls of `run_job` raise CancelledError."""
        with self._lock:
            self._is_shut_down = True
            executors = list(self._executors.values())
        for executor in executors:
            executor.shutdown(kill_workers=True)

    def _attempt_job(self, thread_id: int, serialized_job: bytes, reporter: EpochReporter) -> bytes:
        """Run the job once, and report its epochs in batches until it ends."""
        epoch_reader, epoch_writer = self._epoch_pipes[thread_id]
        _read_epochs(epoch_reader)  # These are the last epochs of the previous job.
        future = self._submit_job(thread_id, serialized_job, epoch_writer)
        while not future.done():
            reporter.report_epochs(_read_epochs(epoch_reader))
            wait([future], REPORT_INTERVAL_SECONDS)
        return future.result()

    def _submit_job(self, thread_id: int, serialized_job: bytes, epoch_writer: Connection) -> Future[bytes]:
        with self._lock:
            if self._is_shut_down:
                raise CancelledError
            if thread_id in self._executors:
                return self._executors[thread_id].submit(run_serialized_job, serialized_job)
            executor = ProcessPoolExecutor(
                max_workers=1,
                context=self._context,
                env=WORKER_ENVIRONMENT,
                initializer=initialize_worker,
                initargs=(*self._parent_pids, epoch_writer),
            )
            self._executors[thread_id] = executor
            # The worker inherits this thread's signal mask, so Ctrl-C cannot interrupt its start-up.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            # The payload goes with the first job: loky hangs if a process dies before it has read large `initargs`.
            return executor.submit(run_serialized_job, serialized_job, self._payload)


def create_worker_lost_error(exit_cause: str) -> WorkerLostError:
    return WorkerLostError(
        f"Its worker died {MAX_ATTEMPTS} times ({exit_cause}). If memory ran out, use fewer --jobs, or a lower "
        "--set max_batch_gb=N."
    )


def _read_epochs(epoch_reader: Connection) -> list[EpochValues]:
    """Return the epochs that are in the pipe, without waiting for more."""
    epochs = []
    while epoch_reader.poll():
        epochs.append(epoch_reader.recv())
    return epochs


def _parse_exit_cause(error: BrokenExecutor) -> str:
    """Return the exit code in loky's message, such as `SIGKILL(-9)`, or else the whole message."""
    match = re.search(r"exit codes of the workers are \{(.*?)\}", str(error))
    return match[1] if match else str(error).strip()
