"""`BatchNormReLU` and `BatchNormMLP`, compared with torch's batch normalization."""

from copy import deepcopy

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch import nn
from torch.testing import assert_close

from ntbench.models.nn import batch_norm_numba, ops
from ntbench.models.nn.batch_norm import BatchNormMLP, BatchNormReLU, weight_batch_statistics
from tests.helpers.networks import randomize_module

both_modes = pytest.mark.parametrize("training", [True, False], ids=["training", "evaluation"])


def apply_torch_mlp(mlp, x, *, training):
    """Return the outputs of `mlp` computed by torch's functions, and the running statistics after torch's update."""
    running = mlp.running.clone()
    for layer in range(2):
        mean = running[layer, 0].clone()
        variance = running[layer, 1].clone()
        scale, shift = mlp.affine[layer]
        x = nn.functional.batch_norm(x @ mlp.weights[layer], mean, variance, scale, shift, training=training).relu()
        running[layer] = torch.stack([mean, variance])
    return x, running


def generate_rows(row_count, width):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(row_count, width, dtype=torch.float64, generator=generator).requires_grad_()


def compute_input_gradients(outputs, inputs):
    return torch.autograd.grad(outputs.cos().sum(), inputs)


def get_blas_thread_counts():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@both_modes
@pytest.mark.parametrize("uses_kernels", [True, False], ids=["numba", "torch"])
def test_batch_norm_relu_matches_torch(monkeypatch, training, uses_kernels):
    monkeypatch.setattr(ops, "has_kernels", lambda tensor: uses_kernels)
    layer = randomize_module(BatchNormReLU(7)).train(training)
    x = generate_rows(30, 7)
    expected = nn.functional.batch_norm(x, *layer.running.clone(), *layer.affine, training=training).relu()
    actual = layer(x)
    assert_close(actual, expected)
    inputs = (x, layer.affine)
    assert_close(compute_input_gradients(actual, inputs), compute_input_gradients(expected, inputs))


@both_modes
@pytest.mark.parametrize(("row_count", "width"), [(2, 5), (37, 64), (3000, 33)])
def test_mlp_matches_torch(row_count, width, training):
    mlp = randomize_module(BatchNormMLP(width)).train(training)
    x = generate_rows(row_count, width)
    expected, expected_running = apply_torch_mlp(mlp, x, training=training)
    if training:  # torch's update uses the unbiased variance, and ours the biased one
        retained_variance = (1 - mlp.momentum) * mlp.running[:, 1]
        unbiased_update = expected_running[:, 1] - retained_variance
        expected_running[:, 1] = retained_variance + unbiased_update * (row_count - 1) / row_count

    actual = mlp(x)
    assert_close(actual, expected)
    assert_close(mlp.running, expected_running)
    inputs = (x, mlp.weights, mlp.affine)
    assert_close(compute_input_gradients(actual, inputs), compute_input_gradients(expected, inputs))


@pytest.mark.parametrize("row_count", [256, 257, 700])
def test_mlp_merges_weighted_statistics_of_tiles_with_different_means(row_count):
    mlp = randomize_module(BatchNormMLP(6)).train()
    reference = deepcopy(mlp)
    x = generate_rows(row_count, 6) + torch.arange(row_count)[:, None] / 50
    multiplicities = 1 + torch.arange(row_count) // 100
    rows = torch.arange(row_count).repeat_interleave(multiplicities)
    expected, _ = apply_torch_mlp(reference, x[rows], training=True)
    with weight_batch_statistics(multiplicities):
        actual = mlp(x)[rows]
    assert_close(actual, expected)
    assert_close(
        compute_input_gradients(actual, (x, *mlp.parameters())),
        compute_input_gradients(expected, (x, *reference.parameters())),
    )


def test_mlp_output_may_be_modified_in_place():
    mlp = randomize_module(BatchNormMLP(4)).train()
    x = generate_rows(9, 4)
    assert_close(compute_input_gradients(mlp(x).sub_(1), x), compute_input_gradients(mlp(x) - 1, x))


def test_mlp_backward_raises_if_its_input_was_modified_in_place():
    x = generate_rows(9, 4) * 2
    outputs = randomize_module(BatchNormMLP(4))(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outputs.sum().backward()


def test_mlp_is_accurate_in_float32_on_many_rows_with_a_large_mean():
    mlp = randomize_module(BatchNormMLP(16))
    x = generate_rows(200_000, 16).detach() + 100
    expected, _ = apply_torch_mlp(mlp, x, training=True)
    actual = mlp.float()(x.float())
    assert_close(actual.double(), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("row_count", [1, 50, 600])
def test_mlp_normalizes_equal_rows_as_in_evaluation(row_count):
    mlp = randomize_module(BatchNormMLP(8)).train()
    x = generate_rows(1, 8).expand(row_count, 8)
    expected, expected_running = apply_torch_mlp(mlp, x, training=False)
    assert_close(mlp(x), expected)
    assert_close(mlp.running, expected_running)


def test_mlp_evaluation_converges_to_training_on_two_rows():
    mlp = randomize_module(BatchNormMLP(8)).train()
    x = generate_rows(2, 8)
    for _ in range(300):
        training_outputs = mlp(x)
    assert_close(mlp.eval()(x), training_outputs)


@both_modes
def test_mlp_propagates_nan(training):
    mlp = randomize_module(BatchNormMLP(8)).train(training)
    x = generate_rows(4, 8).detach()
    x[1] = torch.nan
    assert mlp(x)[1].isnan().all()


def test_mlp_limits_blas_to_one_thread_while_torch_has_several(monkeypatch):
    mlp = BatchNormMLP(4)
    x = torch.ones(2, 4)
    mlp(x)  # loads the BLAS library
    mlp_forward = batch_norm_numba.mlp_forward
    counts_during_calls = []

    def record_thread_counts(*arguments):
        counts_during_calls.append(get_blas_thread_counts())
        return mlp_forward(*arguments)

    monkeypatch.setattr(batch_norm_numba, "mlp_forward", record_thread_counts)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with threadpool_limits(2, "blas"):
        counts_before = get_blas_thread_counts()
        mlp(x)
        counts_after = get_blas_thread_counts()
    assert counts_during_calls == [[1] * len(counts_before)]
    assert counts_after == counts_before
