"""What the pools of local worker processes share."""

from abc import abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor

from ntbench.experiment.execution.epoch_reports import ReportCallback, ignore_report
from ntbench.experiment.execution.pool import Job, WorkerPool
from ntbench.experiment.execution.worker import deserialize_result, serialize_job


class SupervisedPool[ResultT](WorkerPool[ResultT]):
    """Has `worker_count` threads, each of which passes one serialized job at a time to a process and waits for it."""

    def __init__(self, worker_count: int, submitted_jobs_per_worker: int) -> None:
        self.capacity = submitted_jobs_per_worker * worker_count
        self._worker_count = worker_count
        self._threads = ThreadPoolExecutor(worker_count)

    def submit(self, job: Job[ResultT], on_report: ReportCallback = ignore_report) -> Future[bytes]:
        return self._threads.submit(self._run_job, serialize_job(job), on_report)

    def get_worker_count(self) -> int:
        return self._worker_count

    def get_result(self, future: Future[bytes]) -> ResultT:
        return deserialize_result(future.result())

    def close(self) -> None:
        self._kill_processes()
        self._threads.shutdown(cancel_futures=True)

    @abstractmethod
    def _run_job(self, serialized_job: bytes, on_report: ReportCallback) -> bytes:
        """Return the job's serialized result."""

    @abstractmethod
    def _kill_processes(self) -> None:
        """Kill the workers, so that current and later calls of `_run_job` raise."""
