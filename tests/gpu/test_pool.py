"""Concurrent training runs, predictions and dry runs on a real GPU."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch
from pandas.testing import assert_frame_equal

import ntbench
from ntbench.errors import GpuMemoryError
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.host_lock import hold_host_lock, release_host_lock
from tests.helpers.experiments import DATA, SPACE, get_reproducible_results, run_small_tune

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_interleaved_jobs_keep_their_cuda_generators():
    barrier = Barrier(2, timeout=30)

    def draw_numbers(seed, switch):
        numbers = []
        with hold_host_lock(), deterministic_context(seed, "cuda"):
            for _ in range(3):
                numbers += torch.rand(2, device="cuda").tolist()
                with release_host_lock():
                    switch()
        return numbers

    rng_state = torch.cuda.get_rng_state()
    expected = [draw_numbers(seed, switch=lambda: None) for seed in range(2)]
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(draw_numbers, range(2), [barrier.wait] * 2)) == expected
    assert expected[0] != expected[1]
    assert torch.equal(torch.cuda.get_rng_state(), rng_state)
    assert not torch.are_deterministic_algorithms_enabled()


def test_allocation_that_is_too_large_raises_gpu_memory_error():
    with pytest.raises(GpuMemoryError, match="ran out of memory"), deterministic_context(0, "cuda"):
        torch.empty(10**13, device="cuda")


def test_concurrent_search_equals_the_inline_one_and_predicts_on_either_device():
    options = {"device": "cuda", "trials": 3, "repeats": 2, "space": SPACE | {"dropout": [0.5]}}
    expected = run_small_tune(jobs=1, workspace="inline", **options)
    actual = run_small_tune(jobs=None, workspace="concurrent", **options)
    assert get_reproducible_results(actual) == get_reproducible_results(expected)
    assert {fit.device for model in actual.models.values() for fold in model.folds for fit in fold.fits} == {"cuda"}

    for model_name in actual.models:
        on_cpu = ntbench.predict(actual, DATA, model=model_name)
        on_gpu = ntbench.predict(actual, DATA, model=model_name, device="cuda")
        assert_frame_equal(on_gpu.select_dtypes("float"), on_cpu.select_dtypes("float"), atol=1e-4)


def test_dry_run_times_the_gpu():
    estimate = run_small_tune(device="cuda:0", jobs=4, no_baseline=True, dry_run=True)
    assert (estimate.gpus, estimate.workers) == (1, 4)
    assert estimate.seconds[0] > 0
