"""The compiled Triton kernels at realistic sizes. Each further dtype or class of widths costs a compilation."""

import pytest
import torch

from tests.helpers import triton_checks as checks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available")

SHAPES = [(20, 32, torch.float32), (5000, 128, torch.float32), (70_001, 32, torch.float32), (4500, 37, torch.float64)]


@pytest.mark.parametrize("check", [checks.check_sums, checks.check_sorted_sums, checks.check_sums_ignore_term_order])
@pytest.mark.parametrize(("count", "width", "dtype"), SHAPES)
def test_sums_match_index_add_and_ignore_term_order(check, count, width, dtype):
    check("cuda", count, *checks.generate_terms(count, 12_001, width, dtype))


def test_sums_default_to_consecutive_indices():
    destinations, rows, sources = checks.generate_terms(100, 1000, 1, torch.float32)
    checks.check_sums("cuda", 100, destinations, rows, None)
    checks.check_sums("cuda", 1000, None, rows, sources)


@pytest.mark.parametrize("check", [checks.check_sums, checks.check_sorted_sums])
def test_sums_accept_empty_indices_and_nonfinite_values(check):
    destinations, rows, sources = checks.generate_terms(100, 1000, 32, torch.float32)
    check("cuda", 100, destinations[:0], rows[:0], sources[:0])
    rows[sources[:2], 0] = torch.nan
    rows[sources[2:4], 1] = torch.inf
    check("cuda", 100, destinations, rows, sources)


@pytest.mark.parametrize(("row_count", "width", "dtype"), SHAPES)
def test_batch_norm_matches_torch(row_count, width, dtype):
    checks.check_batch_norm("cuda", checks.generate_batch_norm_inputs(row_count, width, dtype), 0.1)


def test_batch_norm_evaluates_and_reads_a_momentum_tensor():
    inputs = checks.generate_batch_norm_inputs(300, 64, torch.float32)
    checks.check_batch_norm("cuda", inputs, 0.0)
    checks.check_batch_norm("cuda", inputs, torch.tensor(0.25, device="cuda"))


def test_batch_norm_trains_only_if_some_column_has_variance():
    inputs = checks.generate_batch_norm_inputs(300, 128, torch.float32)
    inputs.x[:, :-1] *= 1e-4
    checks.check_batch_norm("cuda", inputs, 0.1)
    inputs.x[:] = torch.randn(128) * 1e7
    checks.check_batch_norm("cuda", inputs, 0.1, uses_batch_moments=False)


def test_concurrent_graph_replays_equal_the_eager_results():
    destinations, rows, sources = (tensor.cuda() for tensor in checks.generate_terms(5000, 12_001, 64, torch.float32))
    sorted_destinations = destinations.sort().values
    inputs = checks.generate_batch_norm_inputs(5000, 64, torch.float32)
    inputs = checks.BatchNormInputs(*(tensor.cuda() for tensor in inputs))

    def run_kernels():
        return [
            checks.sum_rows(5000, destinations, rows, sources),
            checks.sum_sorted_rows(5000, sorted_destinations, rows, sources),
            *checks.run_batch_norm("cuda", inputs, 0.1),
        ]

    expected_results = run_kernels()
    graphs = [torch.cuda.CUDAGraph() for _ in range(4)]
    graph_results = []
    for graph in graphs:
        with torch.cuda.graph(graph):
            graph_results.append(run_kernels())
    for graph in graphs:
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(20):
                graph.replay()
    torch.cuda.synchronize()
    for results in graph_results:
        for actual, expected in zip(results, expected_results, strict=True):
            assert torch.equal(actual, expected)
