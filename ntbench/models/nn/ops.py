"""Differentiable gather and scatter operations on matrix rows.

They use Numba kernels on the CPU, Triton kernels on a GPU, and otherwise torch. Sums do not depend on timing. Index
tensors may stay on the CPU, whatever the device of the rows. If they are on that device, nothing synchronizes with it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from ntbench.models.nn import ops_numba
from ntbench.models.nn.array_function import Backward, apply_array_function

_KERNEL_DTYPES = (torch.float32, torch.float64)
_SORTED_ATTRIBUTE = "_ntbench_is_sorted"


def has_kernels(tensor: Tensor) -> bool:
    """Return whether the Numba kernels support the device and dtype of `tensor`."""
    return tensor.is_cpu and tensor.dtype in _KERNEL_DTYPES


def has_triton_kernels(tensor: Tensor) -> bool:
    """Return whether the Triton kernels support the device and dtype of `tensor`."""
    return tensor.is_cuda and tensor.dtype in _KERNEL_DTYPES


def mark_sorted(index: Tensor) -> Tensor:
    """Declare that `index` is always non-decreasing, which allows a faster sum. Its views and copies are unmarked."""
    setattr(index, _SORTED_ATTRIBUTE, True)
    return index


class IndexedRows(NamedTuple):
    """The matrix `table[indices]`, for kernels that can read its rows without building it."""

    table: Tensor
    indices: Tensor

    @property
    def shape(self) -> tuple[int, int]:
        return self.indices.shape[0], self.table.shape[1]


type Rows = Tensor | IndexedRows


def to_tensor(rows: Rows) -> Tensor:
    """Return `rows` as a matrix."""
    return gather_rows(*rows) if isinstance(rows, IndexedRows) else rows


def select_row_ranges(table: Tensor, indices: Sequence[Tensor]) -> Sequence[Rows]:
    """Return `table[index]` for each of `indices`: as references for the Numba kernels, or else from one gather."""
    if has_kernels(table):
        return [IndexedRows(table, index) for index in indices]
    # Unlike the results of `split`, these can be modified in place.
    return gather_rows(table, torch.cat(list(indices))).unsafe_split_with_sizes([len(index) for index in indices])


def scatter_sum(rows: Tensor, sources: Tensor | None, destinations: Tensor, count: int) -> Tensor:
    """Return `[count, width]`, where row d is the sum of `rows[sources[i]]` over all i with `destinations[i] == d`.

    `sources` defaults to 0, 1, 2, ...
    """
    sources = None if sources is None else _move_index(sources, rows)
    return _ScatterSum.apply(rows, sources, _move_index(destinations, rows), count)


def pool_rows(rows: Tensor, groups: Tensor, count: int, mean: bool = False) -> Tensor:
    """Return `[count, width]`: the sum or mean of each group, or 0 if it is empty. Row i is in group `groups[i]`."""
    sums = scatter_sum(rows, None, groups, count)
    return divide_by_group_sizes(sums, groups) if mean else sums


def divide_by_group_sizes(sums: Tensor, groups: Tensor) -> Tensor:
    """Divide row g of `sums` by the number of occurrences of g in `groups`, unless that is 0."""
    if groups.is_cpu:
        group_sizes = groups.bincount(minlength=len(sums))[:, None].to(sums, non_blocking=True)
    else:  # `bincount` would synchronize.
        group_sizes = sum_rows(len(sums), groups, sums.new_ones(len(groups), 1), None)
    return sums / group_sizes.clamp(min=1)


def pool_depths(matrices: Sequence[Tensor], rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return `[count, depth_count * width]`: for each depth d, the sum of `x[rows[i, d]]` over the i of each group.

    `x` is `matrices[d]`, or the only element of `matrices`.
    """
    if not has_kernels(matrices[0]):
        if len(matrices) == 1:
            return pool_rows(gather_rows(matrices[0], rows.flatten()).view(len(rows), -1), groups, count)
        sums = [scatter_sum(x, sources, groups, count) for x, sources in zip(matrices, rows.T, strict=True)]
        return torch.cat(sums, dim=1)

    depth_count = rows.shape[1]
    # Both are [matrices, terms]. Row `group * depth_count + d` of the sums belongs to depth d.
    sources = np.ascontiguousarray(rows.numpy().T).reshape(len(matrices), -1)
    destinations = (groups.numpy() * depth_count + np.arange(depth_count)[:, None]).reshape(len(matrices), -1)
    row_counts = [x.shape[0] for x in matrices]

    def forward(*arrays: np.ndarray) -> tuple[np.ndarray, Backward]:
        sums = ops_numba.allocate_zeros(count * depth_count, arrays[0])
        for index, x in enumerate(arrays):
            ops_numba.add_rows(sums, destinations[index], x, sources[index])
        return sums.reshape(count, -1), backward

    def backward(grad_output: np.ndarray) -> list[np.ndarray]:
        grad_sums = grad_output.reshape(count * depth_count, -1)
        return [
            ops_numba.sum_rows(row_count, sources[index], grad_sums, destinations[index])
            for index, row_count in enumerate(row_counts)
        ]

    return apply_array_function(forward, *matrices, is_linear=True)


def scatter_add_(
    out: Tensor, rows: Tensor, sources: Tensor | None = None, destinations: Tensor | None = None
) -> Tensor:
    """Compute `out[destinations[i]] += rows[sources[i]]` in place, and return `out`. An index defaults to 0, 1, 2, ...

    This saves two passes over `out`. No other operation may need the old value of `out`, in the backward pass either.
    The output of a linear layer meets that condition.
    """
    if sources is None:
        sources = torch.arange(len(rows))
    if destinations is None:
        destinations = torch.arange(len(out))
    return _ScatterAddInPlace.apply(out, rows, _move_index(sources, rows), _move_index(destinations, rows))


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """Return `rows[index]`."""
    if not has_kernels(rows):
        return _Gather.apply(rows, _move_index(index, rows))
    indices = index.numpy()
    row_count = rows.shape[0]

    def backward(grad_output: np.ndarray) -> list[np.ndarray]:
        return [ops_numba.sum_rows(row_count, indices, grad_output, None)]

    return apply_array_function(lambda table: (table.take(indices, axis=0), backward), rows, is_linear=True)


def sum_rows(count: int, destinations: Tensor | None, rows: Tensor, sources: Tensor | None) -> Tensor:
    """Return the result of `add_rows` on `count` rows of zeros."""
    if not has_triton_kernels(rows):
        return add_rows(rows.new_zeros(count, rows.shape[1]), destinations, rows, sources)

    from ntbench.models.nn import ops_triton

    if destinations is not None and getattr(destinations, _SORTED_ATTRIBUTE, False):
        return ops_triton.sum_sorted_rows(count, destinations, rows, sources)
    return ops_triton.sum_rows(count, destinations, rows, sources)


def add_rows(out: Tensor, destinations: Tensor | None, rows: Tensor, sources: Tensor | None) -> Tensor:
    """Compute `out[destinations[i]] += rows[sources[i]]` outside autograd. One index may be None, for 0, 1, 2, ..."""
    if has_triton_kernels(out):
        from ntbench.models.nn import ops_triton

        ops_triton.add_rows(out, destinations, rows, sources)
        return out
    if sources is None:
        sources = torch.arange(len(rows), device=rows.device)
    if destinations is None:
        destinations = torch.arange(len(sources), device=rows.device)
    if not has_kernels(out):
        return out.index_add_(0, destinations, rows[sources])
    ops_numba.add_rows(out.numpy(), destinations.numpy(), rows.contiguous().numpy(), sources.numpy())
    return out


def _move_index(index: Tensor, rows: Tensor) -> Tensor:
    """Return `index` on the device of `rows`, without synchronizing with that device."""
    return index.to(rows.device, non_blocking=True)


class _Gather(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, index: Tensor) -> Tensor:
        ctx.index = index
        ctx.row_count = len(rows)
        return rows.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        return sum_rows(ctx.row_count, ctx.index, grad_output, None), None


class _ScatterSum(Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, sources: Tensor | None, destinations: Tensor, count: int) -> Tensor:
        ctx.sources = sources
        ctx.destinations = destinations
        ctx.row_count = len(rows)
        return sum_rows(count, destinations, rows, sources)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None, None, None]:
        if ctx.sources is None:
            return grad_output.index_select(0, ctx.destinations), None, None, None
        return sum_rows(ctx.row_count, ctx.sources, grad_output, ctx.destinations), None, None, None


class _ScatterAddInPlace(Function):
    @staticmethod
    def forward(ctx: Any, out: Tensor, rows: Tensor, sources: Tensor, destinations: Tensor) -> Tensor:
        ctx.sources = sources
        ctx.destinations = destinations
        ctx.row_count = len(rows)
        ctx.mark_dirty(out)
        return add_rows(out, destinations, rows, sources)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return grad_output, sum_rows(ctx.row_count, ctx.sources, grad_output, ctx.destinations), None, None
