"""The host lock, with jobs in real threads."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from ntbench.models.core import host_lock
from ntbench.models.core.determinism import AlgorithmSettings, deterministic_context
from ntbench.models.core.host_lock import hold_host_lock, release_host_lock
from tests.helpers.processes import wait_until

TIMEOUT_SECONDS = 30


def draw_numbers():
    # One normal variate leaves the second of its pair in each generator's state.
    return [random.gauss(), np.random.normal(), torch.randn(1).item()]


def run_jobs_in_lockstep(job, job_count):
    """Return `job(index, switch)` for each index, in threads. `switch` returns once every job has called it."""
    barrier = threading.Barrier(job_count, timeout=TIMEOUT_SECONDS)

    def switch():
        with release_host_lock():
            barrier.wait()

    def run_job(index):
        with hold_host_lock():
            return job(index, switch)

    with ThreadPoolExecutor(job_count) as executor:
        return list(executor.map(run_job, range(job_count)))


def test_interleaved_jobs_draw_the_numbers_that_they_draw_alone():
    def job(seed, switch):
        numbers = []
        with deterministic_context(seed, "cpu"):
            for _ in range(5):
                numbers += draw_numbers()
                switch()
        return numbers

    expected = [job(seed, switch=lambda: None) for seed in range(3)]
    assert run_jobs_in_lockstep(job, 3) == expected


def test_jobs_start_from_the_initial_state_and_restore_it():
    def job(index, switch):
        numbers = draw_numbers()
        switch()
        return numbers

    actual = run_jobs_in_lockstep(job, 2)
    assert actual == [draw_numbers()] * 2


def test_each_job_keeps_its_own_settings():
    initial_settings = AlgorithmSettings.read()
    settings = [
        AlgorithmSettings(True, True, False, ("ieee",) * 3),
        AlgorithmSettings(True, False, True, ("tf32",) * 3),
    ]
    dtypes = [torch.float64, torch.float16]

    def job(index, switch):
        settings[index].apply()
        torch.set_default_dtype(dtypes[index])
        switch()
        return AlgorithmSettings.read(), torch.get_default_dtype()

    assert run_jobs_in_lockstep(job, 2) == list(zip(settings, dtypes, strict=True))
    assert AlgorithmSettings.read() == initial_settings
    assert torch.get_default_dtype() == torch.float32


def test_layer_can_use_the_flags_of_cudnn_with_full_precision():
    initial_settings = AlgorithmSettings.read()
    with hold_host_lock():
        AlgorithmSettings(True, True, False, ("ieee",) * 3).apply()
        with torch.backends.cudnn.flags(enabled=False):
            assert not torch.backends.cudnn.enabled
        assert not torch.backends.cudnn.allow_tf32
    assert torch.backends.cudnn.allow_tf32
    assert AlgorithmSettings.read() == initial_settings


class FakeCudaGenerator:
    """Refers to a state object, as `torch.Generator` does on CUDA."""

    def __init__(self, state):
        self.state = state

    def graphsafe_get_state(self):
        return FakeCudaGenerator(self.state)

    def graphsafe_set_state(self, generator):
        self.state = generator.state

    def clone_state(self):
        return FakeCudaGenerator(object())


def test_each_job_keeps_its_own_cuda_state_object(monkeypatch):
    initial_state = object()
    generator = FakeCudaGenerator(initial_state)
    monkeypatch.setattr(torch.cuda, "default_generators", (generator,))

    def job(index, switch):
        state = generator.state
        switch()
        assert generator.state is state
        return state

    assert len({initial_state, *run_jobs_in_lockstep(job, 3)}) == 4
    assert generator.state is initial_state


def test_lock_is_granted_in_request_order():
    order = []

    def run_job(index):
        with hold_host_lock():
            order.append(index)

    with ThreadPoolExecutor(4) as executor, hold_host_lock():
        for index in range(4):
            executor.submit(run_job, index)
            wait_until(lambda index=index: len(host_lock._host_lock._lock._waiters) > index)
        assert order == []
        with release_host_lock():
            pass
        assert order == [0, 1, 2, 3]


def test_release_reacquires_after_an_exception_and_can_be_nested():
    with hold_host_lock():
        with pytest.raises(ZeroDivisionError), release_host_lock(), release_host_lock():
            raise ZeroDivisionError
        assert host_lock._host_lock.is_held_by_current_thread()
