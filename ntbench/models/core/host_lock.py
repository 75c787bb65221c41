"""The lock that lets the threads of one process run one job each, with the results that each job has alone.

Only the holder runs Python code that can read or change global state, such as the default random number generators.
It releases the lock around work that cannot: a Numba kernel, the replay of a CUDA graph, or a wait for its stream. Each
job has its own copy of that state, which is swapped in when it acquires the lock after another job.

Thread pools are not part of the copy, so the process must have been started with one thread in each.
"""

from __future__ import annotations

import random
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ntbench.models.core.determinism import AlgorithmSettings


@contextmanager
def hold_host_lock() -> Iterator[None]:
    """Run the block as one job, which starts from the global state that the process has without any job.

    The lock is not reentrant.
    """
    job = _Job()
    _host_lock.acquire(job)
    try:
        yield
    finally:
        _host_lock.finish_job()


@contextmanager
def release_host_lock() -> Iterator[None]:
    """Let other jobs run during the block, which must not use global state. Without the lock, this does nothing."""
    if not _host_lock.is_held_by_current_thread():
        yield
        return
    job = _host_lock.release()
    try:
        yield
    finally:
        _host_lock.acquire(job)


@dataclass(frozen=True)
class _GlobalState:
    """A copy of the process-wide state that affects a result."""

    python_rng_state: tuple[Any, ...]
    numpy_rng_state: Any
    torch_rng_state: torch.Tensor
    # These refer to the state objects instead of copying them, because a CUDA graph advances the object that it was
    # captured with, and is replayed without the lock.
    cuda_generators: tuple[torch.Generator, ...]
    algorithm_settings: AlgorithmSettings
    default_dtype: torch.dtype

    @staticmethod
    def read() -> _GlobalState:
        numpy_rng_state: Any = np.random.get_state(legacy=False)
        if numpy_rng_state["bit_generator"] == "MT19937":
            # NumPy restores the key element by element, which is many times faster from a list.
            numpy_rng_state["state"]["key"] = numpy_rng_state["state"]["key"].tolist()
        return _GlobalState(
            random.getstate(),
            numpy_rng_state,
            torch.default_generator.get_state(),
            tuple(generator.graphsafe_get_state() for generator in torch.cuda.default_generators),
            AlgorithmSettings.read(),
            torch.get_default_dtype(),
        )

    def clone(self) -> _GlobalState:
        """Return an equal state that shares no CUDA generator state with this one."""
        return replace(self, cuda_generators=tuple(generator.clone_state() for generator in self.cuda_generators))

    def apply(self) -> None:
        random.setstate(self.python_rng_state)
        np.random.set_state(self.numpy_rng_state)
        torch.default_generator.set_state(self.torch_rng_state)
        # A state that was read before CUDA was initialized has no generators.
        for default_generator, generator in zip(torch.cuda.default_generators, self.cuda_generators, strict=False):
            default_generator.graphsafe_set_state(generator)
        self.algorithm_settings.apply()
        if torch.get_default_dtype() != self.default_dtype:
            torch.set_default_dtype(self.default_dtype)


@dataclass(eq=False)
class _Job:
    saved_state: _GlobalState | None = None  # None until another job has replaced this job's state


class _FairLock:
    """A lock that is granted in the order of the requests. With `threading.Lock`, a thread can wait indefinitely."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._is_locked = False
        self._waiters: deque[threading.Lock] = deque()

    def acquire(self) -> None:
        with self._mutex:
            if not self._is_locked:
                self._is_locked = True
                return
            waiter = threading.Lock()
            waiter.acquire()
            self._waiters.append(waiter)
        waiter.acquire()

    def release(self) -> None:
        with self._mutex:
            if self._waiters:
                self._waiters.popleft().release()  # The lock passes to that thread without becoming free.
            else:
                self._is_locked = False


class _HostLock:
    """A fair lock that swaps the global state when it passes from one job to another."""

    def __init__(self) -> None:
        self._lock = _FairLock()
        self._holder_thread_id: int | None = None
        self._current_job: _Job | None = None  # the job whose state the process has
        self._job_count = 0
        self._initial_state: _GlobalState  # the state from before the first of the unfinished jobs

    def is_held_by_current_thread(self) -> bool:
        return self._holder_thread_id == threading.get_ident()

    def acquire(self, job: _Job) -> None:
        self._lock.acquire()
        self._holder_thread_id = threading.get_ident()
        if job is self._current_job:
            return
        try:
            self._switch_to_job(job)
        except BaseException:  # After a CUDA error, a generator cannot be cloned.
            self._unlock()
            raise

    def release(self) -> _Job:
        """Release the lock, and return the job that held it."""
        job = self._current_job
        assert job is not None
        self._unlock()
        return job

    def finish_job(self) -> None:
        """Discard the state of the job that holds the lock, and release the lock."""
        try:
            self._current_job = None
            self._job_count -= 1
            self._initial_state.apply()
        finally:
            self._unlock()

    def _switch_to_job(self, job: _Job) -> None:
        if self._current_job is not None:
            self._current_job.saved_state = _GlobalState.read()
        if job.saved_state is not None:
            job.saved_state.apply()
        else:
            if self._job_count == 0:
                self._initial_state = _GlobalState.read()
            self._initial_state.clone().apply()
            self._job_count += 1
        self._current_job = job

    def _unlock(self) -> None:
        self._holder_thread_id = None
        self._lock.release()


_host_lock = _HostLock()
