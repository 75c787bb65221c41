"""The pool of a run in which some models train on GPUs and others on the CPU."""

from __future__ import annotations

from concurrent.futures import Future
from contextlib import closing
from typing import Any, cast

from ntbench.experiment.execution.epoch_reports import ReportCallback, ignore_report
from ntbench.experiment.execution.gpu_pool import GpuPool
from ntbench.experiment.execution.jobs import TrainingJob
from ntbench.experiment.execution.local_pool import LocalPool
from ntbench.experiment.execution.pool import Job, WorkerPool
from ntbench.experiment.execution.worker import deserialize_result


class MixedPool[ResultT](WorkerPool[ResultT]):
    """Passes each training job to the pool that suits its model, with at most `max_jobs` submitted in total."""

    def __init__(self, gpu_pool: GpuPool[ResultT], cpu_pool: LocalPool[ResultT], max_jobs: int | None) -> None:
        self.capacity = max_jobs or gpu_pool.capacity + cpu_pool.capacity
        self._gpu_pool = gpu_pool
        self._cpu_pool = cpu_pool

    def submit(self, job: Job[ResultT], on_report: ReportCallback = ignore_report) -> Future[Any]:
        pool = self._gpu_pool if cast("TrainingJob", job).model.uses_gpu else self._cpu_pool
        return pool.submit(job, on_report)

    def get_worker_count(self) -> int:
        return min(self._gpu_pool.get_worker_count() + self._cpu_pool.get_worker_count(), self.capacity)

    def get_result(self, future: Future[bytes]) -> ResultT:
        return deserialize_result(future.result())

    def close(self) -> None:
        with closing(self._cpu_pool):
            self._gpu_pool.close()
