"""The GPU kernels of `BatchNormReLU`. The arrays have the same meaning as in `batch_norm_numba`.

Each pass takes two launches on a grid of row blocks by column blocks. The first writes partial sums per row block. In
the second, every program reduces them in the same order, and writes its block of the result. There are no atomics.

A row of multiplicity 0 is padding. It enters no sum, and its output and gradient are 0, whatever its values.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from ntbench.models.nn.batch_norm_numba import EPS
from ntbench.models.nn.ops_triton import (
    BLOCK_COLUMNS,
    count_column_blocks,
    get_block_indices,
    launch_kernel,
    make_contiguous,
)

_EPS = tl.constexpr(EPS)
_TILE_ROWS = tl.constexpr(64)
_MAX_ROW_BLOCKS = tl.constexpr(64)  # Of n row blocks, block b consists of the tiles b, b + n, b + 2n, ...

# The rows of a `transform`, which is [5, width] and maps x to (x - mean) * scale + shift.
_MEAN = tl.constexpr(0)
_SCALE = tl.constexpr(1)
_SHIFT = tl.constexpr(2)
_INVERSE_STD = tl.constexpr(3)
_ROW_WEIGHT = tl.constexpr(4)  # the weight of one row in the mean and variance, which is 0 if they are the running ones

_jit_kernel = triton.jit(
    do_not_specialize=["row_count"],
    do_not_specialize_on_alignment=["multiplicities", "affine", "running", "momentum_pointer"],
)


def apply_batch_norm_relu(
    x: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
) -> Tensor:
    """Compute `BatchNormReLU`, and update `running`.

    `momentum` is a float, where 0 selects evaluation mode, or a positive scalar tensor on the device of `x`.
    """
    # The kernels do not check bounds.
    assert affine.shape == running.shape == (2, x.shape[1])
    assert running.is_contiguous()
    assert multiplicities is None or len(multiplicities) == len(x)
    return _BatchNormReLU.apply(x.contiguous(), affine.contiguous(), running, momentum, make_contiguous(multiplicities))


def _compute_grid(row_count: int, width: int) -> tuple[int, int]:
    """Return the numbers of row blocks and column blocks. Row block 0 writes the per-column results, so it exists."""
    tile_count = triton.cdiv(row_count, _TILE_ROWS.value)
    return max(1, min(tile_count, _MAX_ROW_BLOCKS.value)), count_column_blocks(width)


class _BatchNormReLU(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
    ) -> Tensor:
        row_count, width = x.shape
        grid = _compute_grid(row_count, width)
        momentum_value, momentum_pointer = (0.0, momentum) if isinstance(momentum, Tensor) else (float(momentum), None)
        out = torch.empty_like(x)
        transform = x.new_empty(5, width)
        counts = partials = None
        if momentum_pointer is not None or momentum_value > 0:
            counts = x.new_empty(grid[0])
            partials = x.new_empty(grid[0], 2, width)
            launch_kernel(_write_partial_moments, grid, counts, partials, x, multiplicities, row_count, width)
        inputs = x, multiplicities, counts, partials, affine, running, momentum_value, momentum_pointer
        launch_kernel(_write_output, grid, out, transform, *inputs, row_count, width)
        ctx.save_for_backward(x, multiplicities, transform)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        x, multiplicities, transform = ctx.saved_tensors
        row_count, width = x.shape
        grid = _compute_grid(row_count, width)
        inputs = grad_output.contiguous(), x, multiplicities, transform, row_count, width
        partials = x.new_empty(grid[0], 2, width)
        grad_x = torch.empty_like(x)
        grad_affine = x.new_empty(2, width)
        launch_kernel(_write_partial_grads, grid, partials, *inputs)
        launch_kernel(_write_grads, grid, grad_x, grad_affine, partials, *inputs)
        return grad_x, grad_affine, None, None, None


@triton.jit
def _load_vector(matrix: tl.tensor, row: tl.tensor, columns: tl.tensor, width: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * width + columns, columns < width, other=0)


@triton.jit
def _store_vector(matrix: tl.tensor, row: tl.tensor, columns: tl.tensor, width: tl.tensor, values: tl.tensor) -> None:
    tl.store(matrix + row * width + columns, values, columns < width)


@triton.jit
def _load_tile(
    x: tl.tensor, multiplicities: tl.tensor, tile: tl.tensor, columns: tl.tensor, row_count: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return `(values, weights, offsets, mask)`. `weights` are the multiplicities, and 0 beyond the last row."""
    rows = get_block_indices(tile, _TILE_ROWS)
    is_row = rows < row_count
    weights = is_row.to(tl.int64) if multiplicities is None else tl.load(multiplicities + rows, is_row, other=0)
    offsets = rows[:, None] * width + columns[None, :]
    mask = is_row[:, None] & (columns < width)[None, :]
    return tl.load(x + offsets, mask, other=0), weights.to(x.dtype.element_ty), offsets, mask


@triton.jit
def _load_partials(partials: tl.tensor, columns: tl.tensor, width: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Return `partials[:, 0, columns]` and `partials[:, 1, columns]`, padded with zeros to `_MAX_ROW_BLOCKS` rows."""
    blocks = tl.arange(0, _MAX_ROW_BLOCKS)
    pointers = partials + 2 * blocks[:, None] * width + columns[None, :]
    mask = (blocks < tl.num_programs(0))[:, None] & (columns < width)[None, :]
    return tl.load(pointers, mask, other=0), tl.load(pointers + width, mask, other=0)


@triton.jit
def _store_partials(
    partials: tl.tensor, columns: tl.tensor, width: tl.tensor, first: tl.tensor, second: tl.tensor
) -> None:
    """Write this row block's two rows of `partials`."""
    _store_vector(partials, 2 * tl.program_id(0), columns, width, first)
    _store_vector(partials, 2 * tl.program_id(0) + 1, columns, width, second)


@triton.jit
def _load_origin(x: tl.tensor, columns: tl.tensor, row_count: tl.tensor, width: tl.tensor) -> tl.tensor:
    """Return the first row. Summing differences from it gives equal rows a variance of exactly 0."""
    return tl.load(x + columns, columns < tl.where(row_count > 0, width, 0), other=0)


@triton.jit
def _compute_moments(values: tl.tensor, weights: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the total weight, and the weighted mean and sum of squared deviations of each column."""
    count = tl.sum(weights, 0)
    mean = tl.sum(weights[:, None] * values, 0) / tl.maximum(count, 1)
    centered = values - mean[None, :]
    return count, mean, tl.sum(weights[:, None] * centered * centered, 0)


@_jit_kernel
def _write_partial_moments(
    counts: tl.tensor,
    partials: tl.tensor,
    x: tl.tensor,
    multiplicities: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write `_compute_moments` of one block of `x - origin`. Its tiles are merged by the formula of Chan et al."""
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    origin = _load_origin(x, columns, row_count, width)
    count = tl.zeros((), origin.dtype)
    mean = tl.zeros_like(origin)
    squares = tl.zeros_like(origin)
    for tile in range(tl.program_id(0), tl.cdiv(row_count, _TILE_ROWS), tl.num_programs(0)):
        values, weights, _offsets, _mask = _load_tile(x, multiplicities, tile, columns, row_count, width)
        differences = tl.where(weights[:, None] > 0, values - origin[None, :], 0)
        tile_count, tile_mean, tile_squares = _compute_moments(differences, weights)
        tile_fraction = tile_count / tl.maximum(count + tile_count, 1)
        mean_difference = tile_mean - mean
        squares += tile_squares + count * tile_fraction * mean_difference * mean_difference
        mean += tile_fraction * mean_difference
        count += tile_count
    tl.store(counts + tl.program_id(0), count, tl.program_id(1) == 0)
    _store_partials(partials, columns, width, mean, squares)


@triton.jit
def _merge_moments(
    counts: tl.tensor, partials: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Return the batch's total count, mean minus origin, and biased variance, by the law of total variance."""
    blocks = tl.arange(0, _MAX_ROW_BLOCKS)
    block_counts = tl.load(counts + blocks, blocks < tl.num_programs(0), other=0)
    block_means, block_squares = _load_partials(partials, columns, width)
    count, mean, squares = _compute_moments(block_means, block_counts)
    return count, mean, (squares + tl.sum(block_squares, 0)) / tl.maximum(count, 1)


@triton.jit
def _reaches_eps(variance: tl.tensor) -> tl.tensor:
    """Return whether any element of `variance` is at least `EPS`, or NaN."""
    return tl.max(tl.where(variance < _EPS, 0, 1), 0) > 0


@triton.jit
def _has_variance(variance: tl.tensor, counts: tl.tensor, partials: tl.tensor, width: tl.tensor) -> tl.tensor:
    """Return `_reaches_eps` of all columns. The `variance` of the program's own columns nearly always decides it."""
    is_found = _reaches_eps(variance)
    column_block = tl.zeros((), tl.int32)
    while ~is_found & (column_block < tl.num_programs(1)):
        columns = get_block_indices(column_block, BLOCK_COLUMNS)
        _count, _mean, block_variance = _merge_moments(counts, partials, columns, width)
        is_found = _reaches_eps(block_variance)
        column_block += 1
    return is_found


@triton.jit
def _apply_transform(
    values: tl.tensor, mean: tl.tensor, scale: tl.tensor, shift: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the centered values and the input of the ReLU. The explicit FMA rounds identically in every kernel."""
    centered = values - mean[None, :]
    return centered, tl.fma(centered, scale[None, :], shift[None, :])


@_jit_kernel
def _write_output(
    out: tl.tensor,
    transform: tl.tensor,
    x: tl.tensor,
    multiplicities: tl.tensor,
    counts: tl.tensor,
    partials: tl.tensor,
    affine: tl.tensor,
    running: tl.tensor,
    momentum_value: tl.float64,
    momentum_pointer: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write one block of `out`. Row block 0 writes `transform` and `running`. `partials` is None in evaluation mode."""
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    is_first_block = tl.program_id(0) == 0
    gain = _load_vector(affine, 0, columns, width)
    shift = _load_vector(affine, 1, columns, width)
    # These loads race with the update below, but the other row blocks discard them whenever there is an update.
    mean = _load_vector(running, 0, columns, width)
    variance = _load_vector(running, 1, columns, width)
    row_weight = tl.zeros_like(mean)
    if partials is not None:
        origin = _load_origin(x, columns, row_count, width)
        count, mean_difference, batch_variance = _merge_moments(counts, partials, columns, width)
        if _has_variance(batch_variance, counts, partials, width):
            batch_mean = origin + mean_difference
            if is_first_block:
                if momentum_pointer is None:
                    momentum = tl.full((), momentum_value, mean.dtype)
                else:
                    momentum = tl.load(momentum_pointer).to(mean.dtype)
                # This form is exact at a momentum of 1.
                _store_vector(running, 0, columns, width, (1 - momentum) * mean + momentum * batch_mean)
                _store_vector(running, 1, columns, width, (1 - momentum) * variance + momentum * batch_variance)
            mean = batch_mean
            variance = batch_variance
            row_weight += 1 / count

    inverse_std = 1 / tl.sqrt(variance + _EPS)
    scale = gain * inverse_std
    if is_first_block:
        _store_vector(transform, _MEAN, columns, width, mean)
        _store_vector(transform, _SCALE, columns, width, scale)
        _store_vector(transform, _SHIFT, columns, width, shift)
        _store_vector(transform, _INVERSE_STD, columns, width, inverse_std)
        _store_vector(transform, _ROW_WEIGHT, columns, width, row_weight)

    for tile in range(tl.program_id(0), tl.cdiv(row_count, _TILE_ROWS), tl.num_programs(0)):
        values, weights, offsets, mask = _load_tile(x, multiplicities, tile, columns, row_count, width)
        _centered, normalized = _apply_transform(values, mean, scale, shift)
        is_zero = (normalized <= 0) | (weights[:, None] == 0)  # `<=` propagates NaN
        tl.store(out + offsets, tl.where(is_zero, 0, normalized), mask)


@triton.jit
def _mask_grad(
    grad: tl.tensor, values: tl.tensor, weights: tl.tensor, transform: tl.tensor, columns: tl.tensor, width: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Return the gradient before the ReLU and the centered values of a tile. Both are 0 in padded rows."""
    mean = _load_vector(transform, _MEAN, columns, width)
    scale = _load_vector(transform, _SCALE, columns, width)
    shift = _load_vector(transform, _SHIFT, columns, width)
    centered, normalized = _apply_transform(values, mean, scale, shift)
    is_counted = weights[:, None] > 0
    return tl.where(is_counted & (normalized > 0), grad, 0), tl.where(is_counted, centered, 0)


@_jit_kernel
def _write_partial_grads(
    partials: tl.tensor,
    grad_output: tl.tensor,
    x: tl.tensor,
    multiplicities: tl.tensor,
    transform: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write one block's contribution to the gradient of `affine`."""
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    inverse_std = _load_vector(transform, _INVERSE_STD, columns, width)
    product_sums = tl.zeros((_TILE_ROWS, BLOCK_COLUMNS), inverse_std.dtype)
    grad_sums = tl.zeros_like(product_sums)
    for tile in range(tl.program_id(0), tl.cdiv(row_count, _TILE_ROWS), tl.num_programs(0)):
        values, weights, offsets, mask = _load_tile(x, multiplicities, tile, columns, row_count, width)
        grad = tl.load(grad_output + offsets, mask, other=0)
        grad, centered = _mask_grad(grad, values, weights, transform, columns, width)
        product_sums += grad * centered
        grad_sums += grad
    _store_partials(partials, columns, width, tl.sum(product_sums, 0) * inverse_std, tl.sum(grad_sums, 0))


@_jit_kernel
def _write_grads(
    grad_x: tl.tensor,
    grad_affine: tl.tensor,
    partials: tl.tensor,
    grad_output: tl.tensor,
    x: tl.tensor,
    multiplicities: tl.tensor,
    transform: tl.tensor,
    row_count: tl.tensor,
    width: tl.tensor,
) -> None:
    """Write one block of `grad_x`. Row block 0 writes `grad_affine`."""
    columns = get_block_indices(tl.program_id(1), BLOCK_COLUMNS)
    scale = _load_vector(transform, _SCALE, columns, width)
    inverse_std = _load_vector(transform, _INVERSE_STD, columns, width)
    row_weight = _load_vector(transform, _ROW_WEIGHT, columns, width)
    block_grad_gains, block_grad_shifts = _load_partials(partials, columns, width)
    grad_gain = tl.sum(block_grad_gains, 0)
    grad_shift = tl.sum(block_grad_shifts, 0)
    if tl.program_id(0) == 0:
        _store_vector(grad_affine, 0, columns, width, grad_gain)
        _store_vector(grad_affine, 1, columns, width, grad_shift)

    # The two terms are the gradient through the batch's mean and variance.
    mean_term = row_weight * grad_shift
    variance_term = row_weight * grad_gain * inverse_std
    for tile in range(tl.program_id(0), tl.cdiv(row_count, _TILE_ROWS), tl.num_programs(0)):
        values, weights, offsets, mask = _load_tile(x, multiplicities, tile, columns, row_count, width)
        grad = tl.load(grad_output + offsets, mask, other=0)
        grad, centered = _mask_grad(grad, values, weights, transform, columns, width)
        grad -= weights[:, None] * (mean_term[None, :] + centered * variance_term[None, :])
        tl.store(grad_x + offsets, tl.where(weights[:, None] > 0, grad * scale[None, :], 0), mask)
