"""One worker process for each GPU of this machine, each of which runs many jobs at a time."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError

from ntbench.errors import GpuMemoryError
from ntbench.experiment.execution.epoch_reports import EpochReporter, ReportCallback
from ntbench.experiment.execution.gpu_process import GpuProcess
from ntbench.experiment.execution.gpu_scheduler import GpuScheduler
from ntbench.experiment.execution.local_pool import MAX_ATTEMPTS, create_worker_lost_error
from ntbench.experiment.execution.supervised_pool import SupervisedPool
from ntbench.experiment.execution.worker import WorkerPayload
from ntbench.models.training.devices import GpuShare

# The queue keeps the GPUs busy while the driver writes results. It is short, because it ignores priorities.
_SUBMITTED_JOBS_PER_THREAD = 2


class GpuPool[ResultT](SupervisedPool[ResultT]):
    """Runs jobs in the threads of one process per GPU. A process is started on demand, and replaced if it dies.

    Args:
        shares: The GPUs, and the maximum number of concurrent jobs of each.
        payload: The data to send to every process.
        spare_process: A process that was started in advance, to use for the first GPU unless it has been closed.
    """

    def __init__(
        self, shares: Sequence[GpuShare], payload: WorkerPayload, spare_process: GpuProcess | None = None
    ) -> None:
        super().__init__(sum(share.job_count for share in shares), _SUBMITTED_JOBS_PER_THREAD)
        self._shares = shares
        self._payload = payload
        self._scheduler = GpuScheduler([share.job_count for share in shares])
        self._lock = threading.Lock()
        self._is_closed = False
        self._processes: dict[int, GpuProcess] = {}  # by index into `shares`
        if spare_process is not None:
            self._add_process(0, spare_process)

    def _kill_processes(self) -> None:
        self._scheduler.close()
        with self._lock:
            self._is_closed = True
        for process in self._processes.values():
            process.close()

    def _run_job(self, serialized_job: bytes, on_report: ReportCallback) -> bytes:
        """Return the job's serialized result. A failure that another job may have caused does not count against it.

        If its process dies, the job runs again alone. If memory runs out, it runs beside half as many jobs, and
        finally alone in a new process, which holds no memory of earlier jobs.
        """
        max_job_count = self._worker_count
        needs_new_process = False
        is_retry = False
        death_count = 0
        while True:
            slot = self._scheduler.acquire_slot(max_job_count, is_retry)
            is_retry = True
            try:
                process = self._ensure_process(slot.gpu_index, needs_new_process)
                serialized_result = process.run_job(serialized_job, EpochReporter(on_report))
                self._scheduler.record_success(slot)
                return serialized_result
            except GpuMemoryError:
                if needs_new_process:
                    raise
                job_count = self._scheduler.record_out_of_memory(slot)
                needs_new_process = max_job_count == 1
                max_job_count = max(job_count // 2, 1)
            except BrokenExecutor as error:
                if max_job_count == 1:
                    death_count += 1
                if death_count == MAX_ATTEMPTS:
                    raise create_worker_lost_error(str(error)) from None
                max_job_count = 1
            finally:
                self._scheduler.release_slot(slot)

    def _ensure_process(self, gpu_index: int, needs_new_process: bool) -> GpuProcess:
        with self._lock:
            if self._is_closed:
                raise CancelledError
            process = self._processes.get(gpu_index)
            if process is not None and (needs_new_process or not process.is_alive):
                process.close()
                process = None
            return process or self._add_process(gpu_index, GpuProcess())

    def _add_process(self, gpu_index: int, process: GpuProcess) -> GpuProcess:
        share = self._shares[gpu_index]
        process.configure(share.device, share.job_count, self._payload)
        self._processes[gpu_index] = process
        return process
