"""Comparisons of the Triton kernels with torch in float64, for the interpreter and for CUDA."""

from typing import NamedTuple

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

pytest.importorskip("triton")

from ntbench.models.nn.batch_norm_triton import apply_batch_norm_relu
from ntbench.models.nn.ops_triton import add_rows, sum_rows, sum_sorted_rows

EPS = 1e-5
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-12}


def assert_close(actual, expected):
    """Compare with a tolerance relative to the largest element of `expected`, since terms of a sum cancel."""
    scale = float(expected.nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    tolerance = TOLERANCES[actual.dtype] * scale
    torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=tolerance, equal_nan=True)


def move_index(index, device):
    """Return `index` on `device`, as a view that is not aligned to 16 bytes."""
    return None if index is None else torch.cat([index.new_zeros(1), index]).to(device)[1:]


def generate_terms(count, term_count, width, dtype):
    """Return `(destinations, rows, sources)`. Three destinations have half of the terms, and some have none."""
    destinations = torch.randint(count // 2, (term_count,)) * 2
    hubs = torch.tensor([2, 3, count - 1, count - 1])
    destinations[::2] = hubs[torch.randint(len(hubs), destinations[::2].shape)]
    rows = torch.randn(term_count, width, dtype=dtype) * 10 ** torch.empty(term_count, 1).uniform_(-8, 0)
    return destinations, rows, torch.randint(term_count, (term_count,))


def compute_expected_sums(count, destinations, rows, sources):
    terms = rows.double() if sources is None else rows.double()[sources]
    if destinations is None:
        destinations = torch.arange(len(terms))
    return terms.new_zeros(count, rows.shape[1]).index_add(0, destinations, terms)


def check_sums(device, count, destinations, rows, sources):
    """Compare `sum_rows` and `add_rows` with `index_add`."""
    expected = compute_expected_sums(count, destinations, rows, sources)
    arguments = move_index(destinations, device), rows.to(device), move_index(sources, device)
    assert_close(sum_rows(count, *arguments), expected)

    buffer = torch.randn(count + 2, rows.shape[1], dtype=rows.dtype)
    expected_buffer = buffer.double() + F.pad(expected, (0, 0, 1, 1))
    buffer = buffer.to(device)
    add_rows(buffer[1:-1], *arguments)
    assert_close(buffer, expected_buffer)


def check_sorted_sums(device, count, destinations, rows, sources):
    """Compare `sum_sorted_rows` with `index_add` after sorting `destinations`, with and without `base`."""
    destinations = destinations.sort().values
    expected = compute_expected_sums(count, destinations, rows, sources)
    arguments = move_index(destinations, device), rows.to(device), move_index(sources, device)
    sums = sum_sorted_rows(count, *arguments)
    assert_close(sums, expected)

    base = torch.randn(count, rows.shape[1], dtype=rows.dtype).to(device)
    sums_with_base = sum_sorted_rows(count, *arguments, base)
    torch.testing.assert_close(sums_with_base, sums + base, rtol=0, atol=0, equal_nan=True)


def check_sums_ignore_term_order(device, count, destinations, rows, sources):
    destinations, rows, sources = destinations.to(device), rows.to(device), sources.to(device)
    order = torch.randperm(len(sources)).to(device)
    expected = sum_rows(count, destinations, rows, sources)
    assert torch.equal(sum_rows(count, destinations[order], rows, sources[order]), expected)


class BatchNormInputs(NamedTuple):
    x: Tensor
    affine: Tensor
    running: Tensor
    multiplicities: Tensor | None
    grad_output: Tensor


def generate_batch_norm_inputs(row_count, width, dtype, is_padded=True):
    """Return random inputs. With `is_padded`, the last quarter of the rows and some others are padding full of NaN."""
    # Few distinct values keep the inputs of the ReLU away from 0, where rounding would decide the gradient.
    x = (torch.randint(8, (row_count, width)) * torch.empty(width).uniform_(0.5, 2) + torch.randn(width)).to(dtype)
    affine = torch.randn(2, width, dtype=dtype)
    running = torch.rand(2, width, dtype=dtype) + 0.5
    grad_output = torch.randn(row_count, width, dtype=dtype)
    if not is_padded:
        return BatchNormInputs(x, affine, running, None, grad_output)
    multiplicities = torch.randint(4, (row_count,))
    multiplicities[:1] = 2
    multiplicities[row_count - row_count // 4 :] = 0
    x[multiplicities == 0] = torch.nan
    grad_output[multiplicities == 0] = torch.nan
    return BatchNormInputs(x, affine, running, multiplicities, grad_output)


def run_batch_norm(device, inputs, momentum):
    """Return the kernels' output, running statistics, and gradients of `x` and `affine`."""
    x = inputs.x.detach().to(device).requires_grad_()
    affine = inputs.affine.detach().to(device).requires_grad_()
    running = inputs.running.to(device, copy=True)
    out = apply_batch_norm_relu(x, affine, running, momentum, move_index(inputs.multiplicities, device))
    return out.detach(), running, *torch.autograd.grad(out, [x, affine], inputs.grad_output.to(device))


def compute_expected_batch_norm(inputs, momentum):
    """Return the results of `run_batch_norm` from `F.batch_norm` on the repeated rows. A momentum of 0 evaluates."""
    x = inputs.x.double().detach().requires_grad_()
    affine = inputs.affine.double().detach().requires_grad_()
    running = inputs.running.double()
    counts = torch.ones(len(x), dtype=torch.int64) if inputs.multiplicities is None else inputs.multiplicities
    index = torch.repeat_interleave(counts)
    copies = x[index]
    normalized = F.batch_norm(copies, *running.clone(), *affine, training=momentum > 0, eps=EPS).relu()
    out = torch.zeros_like(x).index_add(0, index, normalized / counts[index, None])  # the mean over a row's copies
    if momentum > 0:
        running = running.lerp(torch.stack([copies.mean(0), copies.var(0, correction=0)]).detach(), momentum)
    return out.detach(), running, *torch.autograd.grad(out, [x, affine], inputs.grad_output.double())


def check_batch_norm(device, inputs, momentum, uses_batch_moments=True):
    """Compare `apply_batch_norm_relu` with `F.batch_norm`, in evaluation mode unless `uses_batch_moments`."""
    expected_results = compute_expected_batch_norm(inputs, float(momentum) if uses_batch_moments else 0.0)
    out, running, grad_x, _ = results = [result.cpu() for result in run_batch_norm(device, inputs, momentum)]
    for actual, expected in zip(results, expected_results, strict=True):
        assert_close(actual, expected)
    if not uses_batch_moments:
        assert torch.equal(running, inputs.running)
    if inputs.multiplicities is not None:
        assert not out[inputs.multiplicities == 0].any()
        assert not grad_x[inputs.multiplicities == 0].any()
