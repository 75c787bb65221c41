"""The Triton kernels in the interpreter. tests/gpu/test_kernels.py runs the same checks on CUDA."""

import math

import pytest
import torch

from tests.helpers import triton_checks as checks

pytestmark = pytest.mark.usefixtures("triton_interpreter")

both_sum_checks = pytest.mark.parametrize("check", [checks.check_sums, checks.check_sorted_sums])


@both_sum_checks
@pytest.mark.parametrize(("width", "dtype"), [(1, torch.float32), (37, torch.float32), (4, torch.float64)])
def test_sums_match_index_add(check, width, dtype):
    check("cpu", 37, *checks.generate_terms(37, 601, width, dtype))


@both_sum_checks
def test_sums_default_to_consecutive_sources(check):
    destinations, rows, _ = checks.generate_terms(6, 150, 3, torch.float32)
    check("cpu", 6, destinations, rows, None)


@pytest.mark.parametrize("sources", [None, torch.tensor([4, 0, 4])])
def test_sums_default_to_consecutive_destinations(sources):
    checks.check_sums("cpu", 20, None, torch.randn(18, 3), sources)


@both_sum_checks
@pytest.mark.parametrize(("count", "row_count"), [(3, 2), (3, 0), (0, 0)])
def test_sums_accept_empty_indices(check, count, row_count):
    index = torch.empty(0, dtype=torch.int64)
    check("cpu", count, index, torch.randn(row_count, 4), index)


def test_sums_accept_noncontiguous_tensors():
    destinations, sources = torch.tensor([[0, 3], [0, 1], [2, 1]]).T
    rows = torch.randn(5, 4).T
    base = torch.randn(5, 3).T
    expected = checks.compute_expected_sums(3, destinations, rows, sources)
    checks.assert_close(checks.sum_rows(3, destinations, rows, sources), expected)
    checks.assert_close(checks.sum_sorted_rows(3, destinations, rows, sources, base), expected + base)


@both_sum_checks
def test_sums_confine_nonfinite_values_to_their_destinations(check):
    destinations = torch.tensor([0, 1, 1, 2, 3, 3] + [4] * 40 + [5] * 40)
    rows = torch.randn(len(destinations), 2)
    rows[[1, 3, 4, 5, 10], 0] = torch.tensor([math.nan, -math.inf, math.inf, -math.inf, math.nan])
    check("cpu", 6, destinations, rows, None)


def test_sorted_sums_count_every_term_of_ranges_near_the_step_sizes():
    lengths = torch.tensor([0, 1, 3, 4, 5, 31, 32, 33, 0, 127, 128, 129, 257])
    destinations = torch.repeat_interleave(lengths)
    sums = checks.sum_sorted_rows(len(lengths), destinations, torch.ones(len(destinations), 1), None)
    assert sums.flatten().tolist() == lengths.tolist()


def test_sum_rows_ignores_term_order():
    # float64 has no spare bits that could hide a rounding error of the accumulator.
    destinations, rows, sources = checks.generate_terms(6, 300, 8, torch.float64)
    checks.check_sums_ignore_term_order("cpu", 6, destinations, rows * 1e6, sources)


def test_sum_rows_is_exact_under_cancellation():
    rows = torch.tensor([[1e9], [3e-9], [-1e9]])
    assert checks.sum_rows(1, torch.zeros(3, dtype=torch.int64), rows, None) == rows[1]


@pytest.mark.parametrize(
    ("row_count", "width", "dtype", "is_padded", "momentum"),
    [
        (5, 1, torch.float32, False, 1.0),
        (300, 37, torch.float32, True, 0.1),
        (70, 3, torch.float32, True, torch.tensor(0.25)),
        (70, 3, torch.float64, False, 0.1),
        (70, 3, torch.float64, True, 0.0),
    ],
)
def test_batch_norm_matches_torch(row_count, width, dtype, is_padded, momentum):
    checks.check_batch_norm("cpu", checks.generate_batch_norm_inputs(row_count, width, dtype, is_padded), momentum)


def test_batch_norm_merges_several_tiles_per_row_block(monkeypatch):
    monkeypatch.setattr("ntbench.models.nn.batch_norm_triton._compute_grid", lambda row_count, width: (2, 1))
    inputs = checks.generate_batch_norm_inputs(500, 3, torch.float64)
    inputs.x.add_(torch.arange(500)[:, None] / 50)
    checks.check_batch_norm("cpu", inputs, 0.1)


def test_batch_norm_accepts_noncontiguous_tensors():
    inputs = checks.generate_batch_norm_inputs(9, 3, torch.float32)
    inputs = inputs._replace(x=inputs.x.T.contiguous().T, grad_output=torch.ones(1).expand(9, 3))
    checks.check_batch_norm("cpu", inputs, 0.1)


@pytest.mark.parametrize(("row_count", "deviation"), [(1, 0), (70, 0), (70, 1e-3)])
def test_batch_norm_evaluates_a_batch_without_variance(row_count, deviation):
    inputs = checks.generate_batch_norm_inputs(row_count, 37, torch.float32)
    # A sum of such large values would round to a variance above EPS.
    inputs.x[:] = torch.randn(37) * (1 if deviation else 1e7) + deviation * torch.randn(row_count, 37)
    checks.check_batch_norm("cpu", inputs, 0.1, uses_batch_moments=False)


@pytest.mark.parametrize("column", [0, 69])
def test_batch_norm_trains_all_columns_if_one_has_variance(column):
    inputs = checks.generate_batch_norm_inputs(9, 70, torch.float64)
    inputs.x[:, torch.arange(70) != column] *= 1e-4
    checks.check_batch_norm("cpu", inputs, 0.1)


def test_batch_norm_variance_is_accurate_for_a_large_mean():
    inputs = checks.generate_batch_norm_inputs(200, 3, torch.float32)
    inputs.x.add_(1e5)
    _, running, *_ = checks.run_batch_norm("cpu", inputs, 1.0)
    _, expected_running, *_ = checks.compute_expected_batch_norm(inputs, 1.0)
    checks.assert_close(running[1], expected_running[1])


def test_batch_norm_propagates_nan_in_a_counted_row():
    inputs = checks.generate_batch_norm_inputs(8, 1, torch.float32)
    inputs.x[0] = math.nan
    out, running, grad_x, _ = checks.run_batch_norm("cpu", inputs, 0.1)
    is_padding = inputs.multiplicities == 0
    assert out[~is_padding].isnan().all()
    assert running.isnan().all()
    assert not out[is_padding].any()
    assert not grad_x[is_padding].any()


@pytest.mark.parametrize("row_count", [0, 5])
def test_batch_norm_ignores_a_batch_of_padding(row_count):
    inputs = checks.generate_batch_norm_inputs(row_count, 3, torch.float32)
    inputs.multiplicities.zero_()
    inputs.x.fill_(math.nan)
    out, running, grad_x, grad_affine = checks.run_batch_norm("cpu", inputs, 0.1)
    assert torch.equal(running, inputs.running)
    assert not out.any()
    assert not grad_x.any()
    assert not grad_affine.any()
