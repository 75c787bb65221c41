"""The loop that keeps a worker pool busy and passes each result to a handler."""

import heapq
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, starmap
from typing import Any

import numpy as np

from ntbench.data.tasks.epoch import Epoch
from ntbench.errors import JobRequeueError, NtbenchError, WorkerLostError
from ntbench.experiment.execution.epoch_reports import EpochReport
from ntbench.experiment.execution.pool import Job, WorkerPool

_WAKE_INTERVAL_SECONDS = 0.5

type Priority = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class RunningJob[KeyT, JobT]:
    """A job that a worker has started, with the epochs that it has reported so far."""

    key: KeyT
    job: JobT
    start_time: float  # by `time.monotonic`; that of the latest attempt, if the job was restarted
    curve: tuple[Epoch, ...] = ()
    is_done: bool = False  # whether it has ended, and its result is waiting for the loop's thread

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time


class JobHandler[KeyT, JobT: Job[Any], ResultT](ABC):
    """Receives the results of a `JobLoop`, in the loop's thread.

    Each job has a key that tells the handler where its result belongs. Keys are not sent to workers.
    """

    @abstractmethod
    def record_result(self, key: KeyT, job: JobT, result: ResultT) -> Iterable[tuple[KeyT, JobT]]:
        """Store `result`, and return the jobs that it makes ready to run."""

    @abstractmethod
    def make_crash_result(self, key: KeyT, job: JobT, reason: str) -> ResultT:
        """Return the result to record for a job whose worker died on every attempt."""

    @abstractmethod
    def end_iteration(self, running_jobs: Sequence[RunningJob[KeyT, JobT]]) -> None:
        """Run after all available results have been recorded, and at least once a second. An exception stops the loop.

        With an inline pool it also runs within a job, between epochs, so its exception propagates through the model.
        """

    def get_priority(self, job: JobT) -> Priority:
        """Return the rank of `job` in the queue. A lower value is submitted first, and equal ones in order."""
        return ()

    @property
    def has_idle_work(self) -> bool:
        """Whether the handler has low-priority work, which the loop runs only while no result is available."""
        return False

    def do_idle_work(self) -> None:  # noqa: B027
        """Do one short unit of the low-priority work."""

    def flush_idle_work(self) -> None:  # noqa: B027
        """Do all of the low-priority work."""


class JobLoop[KeyT, JobT: Job[Any], ResultT]:
    """Submits jobs to `pool` by priority, up to its capacity, and passes their progress and results to `handler`."""

    def __init__(self, pool: WorkerPool[ResultT], handler: JobHandler[KeyT, JobT, ResultT]) -> None:
        self._pool = pool
        self._handler = handler
        self._queue: list[tuple[Priority, int, KeyT, JobT]] = []  # a heap of (priority, job_id, key, job)
        self._job_counter = count()
        self._submitted: dict[Future[Any], int] = {}  # The values are job ids.
        self._unfinished_jobs: dict[int, tuple[KeyT, JobT]] = {}  # by job id
        self._running_jobs: dict[int, RunningJob[KeyT, JobT]] = {}  # by job id
        self._lock = threading.Lock()  # It guards both dictionaries, since reports arrive in the pool's threads.
        self._iteration_end_time = 0.0

    def run_jobs(self, jobs: Iterable[tuple[KeyT, JobT]]) -> None:
        """Run `jobs`, and all jobs that the handler returns for their results."""
        self.enqueue_jobs(jobs)
        self.run_until(lambda: False)

    def enqueue_jobs(self, jobs: Iterable[tuple[KeyT, JobT]]) -> None:
        for key, job in jobs:
            heapq.heappush(self._queue, (self._handler.get_priority(job), next(self._job_counter), key, job))

    def run_until(self, should_pause: Callable[[], bool]) -> None:
        """Run until no job is left or `should_pause` returns True. The submitted jobs continue during a pause.

        After an error or an interruption, the results that have already arrived are recorded before it propagates.
        """
        try:
            while (self._queue or self._submitted) and not should_pause():
                self._run_iteration()
        except BaseException:
            for future in [future for future in self._submitted if future.done()]:
                with suppress(NtbenchError):
                    self._collect_result(future)
            raise

    def get_running_jobs(self) -> list[RunningJob[KeyT, JobT]]:
        """Return the jobs that have started and whose results are not recorded yet. Any thread may call this."""
        with self._lock:
            return list(self._running_jobs.values())

    def _run_iteration(self) -> None:
        if self._pool.is_inline:  # Its futures are done at once, so the loop would never be idle.
            self._handler.flush_idle_work()
        while self._queue and len(self._submitted) < self._pool.capacity:
            _, job_id, key, job = heapq.heappop(self._queue)
            self._submit_job(job_id, key, job)

        timeout = 0 if self._handler.has_idle_work else _WAKE_INTERVAL_SECONDS
        done_futures = wait(self._submitted, timeout, return_when=FIRST_COMPLETED).done
        for future in done_futures:
            self._collect_result(future)
        if not done_futures and self._handler.has_idle_work:
            self._handler.do_idle_work()
        self._end_iteration()

    def _submit_job(self, job_id: int, key: KeyT, job: JobT) -> None:
        with self._lock:
            self._unfinished_jobs[job_id] = key, job
        future = self._pool.submit(job, partial(self._receive_report, job_id))
        self._submitted[future] = job_id
        future.add_done_callback(lambda future: self._mark_done(job_id))

    def _mark_done(self, job_id: int) -> None:
        with self._lock:
            if running_job := self._running_jobs.get(job_id):
                self._running_jobs[job_id] = replace(running_job, is_done=True)

    def _receive_report(self, job_id: int, report: EpochReport) -> None:
        """Apply `report`. An inline job occupies the loop's thread, so its iterations end here."""
        with self._lock:
            self._apply_report(job_id, report)
        if self._pool.is_inline and time.monotonic() - self._iteration_end_time >= _WAKE_INTERVAL_SECONDS:
            with _preserve_global_rngs():
                self._end_iteration()
                self._handler.flush_idle_work()

    def _end_iteration(self) -> None:
        self._iteration_end_time = time.monotonic()
        self._handler.end_iteration(self.get_running_jobs())

    def _apply_report(self, job_id: int, report: EpochReport) -> None:
        if job_id not in self._unfinished_jobs:
            return
        running_job = self._running_jobs.get(job_id)
        if not report.epochs:
            self._running_jobs[job_id] = RunningJob(*self._unfinished_jobs[job_id], start_time=time.monotonic())
        # The offset differs if a cluster has restarted the job, and the report is from the earlier attempt.
        elif running_job and report.offset == len(running_job.curve):
            curve = (*running_job.curve, *starmap(Epoch, report.epochs))
            self._running_jobs[job_id] = replace(running_job, curve=curve)

    def _collect_result(self, future: Future[Any]) -> None:
        job_id = self._submitted.pop(future)
        with self._lock:
            key, job = self._unfinished_jobs.pop(job_id)
            self._running_jobs.pop(job_id, None)
        try:
            result = self._pool.get_result(future)
        except JobRequeueError:
            heapq.heappush(self._queue, (self._handler.get_priority(job), job_id, key, job))
            return
        except WorkerLostError as error:
            result = self._handler.make_crash_result(key, job, str(error))
        self.enqueue_jobs(self._handler.record_result(key, job, result))


@contextmanager
def _preserve_global_rngs() -> Iterator[None]:
    """Restore the global generators on exit. A plug-in may be drawing from them, and so may a handler's libraries."""
    python_rng_state = random.getstate()
    numpy_rng_state = np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_rng_state)
        np.random.set_state(numpy_rng_state)
