"""The interface of a worker pool, and the pool that has no workers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from ntbench.experiment.execution.epoch_reports import EpochReporter, ReportCallback, get_epoch_values, ignore_report

if TYPE_CHECKING:  # Dask's scheduler and workers import this module, and must not load torch.
    from ntbench.experiment.execution.worker_context import WorkerContext

# A job is a pure function, so running it again or on another worker gives the same result.
type Job[ResultT] = Callable[[WorkerContext], ResultT]


class WorkerPool[ResultT](ABC):
    """Runs jobs that return a `ResultT`. As a context manager, it closes on exit.

    Attributes:
        capacity: The number of jobs that the caller should keep submitted at a time.
        is_inline: Whether `submit` runs the job itself, so that the caller never waits for a future.
    """

    capacity: int
    is_inline = False

    @abstractmethod
    def submit(self, job: Job[ResultT], on_report: ReportCallback = ignore_report) -> Future[Any]:
        """Schedule `job`. The future's value is specific to the pool: read it with `get_result`.

        `on_report` receives the job's start and its epochs, in any thread. The last epochs may not be reported.
        """

    @abstractmethod
    def get_worker_count(self) -> int:
        """Return the number of jobs that can run at a time. Any thread may call this."""

    @abstractmethod
    def get_result(self, future: Future[Any]) -> ResultT:
        """Return the result of a submitted job, or raise its exception.

        Raises:
            WorkerLostError: The job's worker died on every attempt.
            JobRequeueError: The job did not run, and should be submitted again.
        """

    @abstractmethod
    def close(self) -> None:
        """Cancel the unfinished jobs and release the workers."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


class InlinePool[ResultT](WorkerPool[ResultT]):
    """Runs each job in the calling thread, where a debugger can stop it."""

    capacity = 1
    is_inline = True

    def __init__(self, context: WorkerContext) -> None:
        self._context = context

    def submit(self, job: Job[ResultT], on_report: ReportCallback = ignore_report) -> Future[ResultT]:
        reporter = EpochReporter(on_report)
        self._context.report_epoch = lambda epoch: reporter.report_epochs([get_epoch_values(epoch)])
        future = Future[ResultT]()
        future.set_result(job(self._context))
        return future

    def get_worker_count(self) -> int:
        return 1

    def get_result(self, future: Future[ResultT]) -> ResultT:
        return future.result()

    def close(self) -> None:
        pass
