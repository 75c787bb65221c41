"""The assignment of jobs to GPUs, with as many jobs on each as its memory has allowed so far."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import NamedTuple


class Slot(NamedTuple):
    """The permission to run one job."""

    gpu_index: int
    max_job_count: int  # the limit on the jobs of that GPU while this one runs, itself included


@dataclass
class _GpuLoad:
    max_job_limit: int
    job_limit: float  # It falls when memory runs out, and regains one job for each `job_limit` that finish.
    slots: list[Slot] = field(default_factory=list)

    def has_free_slot(self, max_job_count: int) -> bool:
        return len(self.slots) < min(int(self.job_limit), max_job_count, *(slot.max_job_count for slot in self.slots))


class GpuScheduler:
    """Grants slots to threads in the order of their requests, each on the least loaded GPU.

    Args:
        job_limits: The maximum number of concurrent jobs of each GPU.
    """

    def __init__(self, job_limits: Sequence[int]) -> None:
        self._loads = [_GpuLoad(job_limit, job_limit) for job_limit in job_limits]
        self._condition = threading.Condition()
        self._requests: deque[object] = deque()
        self._is_closed = False

    def acquire_slot(self, max_job_count: int, is_retry: bool = False) -> Slot:
        """Wait for a GPU that has fewer than `max_job_count` jobs. A retry precedes all waiting requests."""
        request = object()
        with self._condition:
            self._requests.insert(0 if is_retry else len(self._requests), request)
            self._condition.wait_for(
                lambda: self._is_closed or (self._requests[0] is request and self._list_free_gpus(max_job_count))
            )
            if self._is_closed:
                raise CancelledError
            self._requests.popleft()
            gpu_index = min(self._list_free_gpus(max_job_count), key=lambda index: len(self._loads[index].slots))
            slot = Slot(gpu_index, max_job_count)
            self._loads[gpu_index].slots.append(slot)
            self._condition.notify_all()
            return slot

    def release_slot(self, slot: Slot) -> None:
        with self._condition:
            self._loads[slot.gpu_index].slots.remove(slot)
            self._condition.notify_all()

    def record_success(self, slot: Slot) -> None:
        """Raise the limit of the slot's GPU a little, since the jobs that needed much memory may have finished."""
        with self._condition:
            load = self._loads[slot.gpu_index]
            load.job_limit = min(load.job_limit + 1 / load.job_limit, load.max_job_limit)

    def record_out_of_memory(self, slot: Slot) -> int:
        """Lower the limit of the slot's GPU to below its current number of jobs, and return that number."""
        with self._condition:
            load = self._loads[slot.gpu_index]
            job_count = len(load.slots)
            load.job_limit = max(min(load.job_limit, job_count - 1), 1)
            return job_count

    def close(self) -> None:
        """Make current and later calls of `acquire_slot` raise CancelledError."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()

    def _list_free_gpus(self, max_job_count: int) -> list[int]:
        return [index for index, load in enumerate(self._loads) if load.has_free_slot(max_job_count)]
