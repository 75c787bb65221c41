"""DGL's sparse primitives for device graphs, on top of `ops`.

None of them synchronizes with the device or copies to it, and their results do not depend on the order in which the
device's threads run. A tensor has one row per node or edge, and any number of further dimensions.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from ntbench.backend import EdgeList, SparseKernels, install_kernels
from ntbench.errors import NtbenchError
from ntbench.models.nn import ops

_BINARY_OPERATORS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "dot": lambda lhs, rhs: (lhs * rhs).sum(-1, keepdim=True) if lhs.dim() > 1 else lhs * rhs,
}
_TARGET_NAMES = {"u": "source node", "v": "destination node", "e": "edge"}


@cache
def install_sparse_kernels() -> None:
    """Make DGL call the functions of this module on device graphs. Further calls do nothing."""
    install_kernels(
        SparseKernels(gspmm, gsddmm, edge_softmax, reduce_segments, repeat_segments, gather, segment_mm, gather_mm)
    )


def gsddmm(edges: EdgeList, operator: str, lhs: Tensor, rhs: Tensor, lhs_target: str, rhs_target: str) -> Tensor:
    """Return `operator(lhs, rhs)` for each edge. The operand that a copy ignores may be None.

    A target says whose rows an operand has: those of the sources ("u"), destinations ("v") or edges ("e").
    """
    if operator == "copy_lhs":
        return _gather_by_edge(edges, lhs, lhs_target)
    if operator == "copy_rhs":
        return _gather_by_edge(edges, rhs, rhs_target)
    return _BINARY_OPERATORS[operator](_gather_by_edge(edges, lhs, lhs_target), _gather_by_edge(edges, rhs, rhs_target))


def gspmm(edges: EdgeList, operator: str, reducer: str, x_src: Tensor, x_edge: Tensor) -> Tensor:
    """Reduce the messages `operator(x_src, x_edge)` on the in-edges of each destination, as `_reduce_groups` does."""
    if operator == "copy_lhs" and reducer == "sum":  # This needs no row per edge.
        _check_row_count(edges, x_src, "u")
        sums = ops.scatter_sum(_to_matrix(x_src), edges.sources, edges.destinations, edges.destination_count)
        return _restore_shape(sums, x_src)
    messages = gsddmm(edges, operator, x_src, x_edge, "u", "e")
    return _reduce_groups(reducer, messages, edges.destinations, edges.destination_count)


def edge_softmax(edges: EdgeList, logits: Tensor) -> Tensor:
    """Return the softmax of `logits` over the in-edges of each destination."""
    _check_row_count(edges, logits, "e")
    # Subtracting a constant changes neither the softmax nor its gradient.
    maxima = _compute_extrema("max", _to_matrix(logits.detach()), edges.destinations, edges.destination_count)
    weights = (logits - _restore_shape(maxima.index_select(0, edges.destinations), logits)).exp()
    sums = _reduce_groups("sum", weights, edges.destinations, edges.destination_count)
    return weights / gather(sums, edges.destinations)


def reduce_segments(reducer: str, x: Tensor, offsets: Tensor) -> Tensor:
    """Reduce the rows `x[offsets[i] : offsets[i + 1]]` for each segment i, as `_reduce_groups` does."""
    segment_count = len(offsets) - 1
    segments = _find_segments(offsets[1:].to(x.device), len(x))
    return _reduce_groups(reducer, x, segments, segment_count + 1)[:segment_count]


def repeat_segments(x: Tensor, sizes: Tensor, total_size: int) -> Tensor:
    """Repeat row i of `x` `sizes[i]` times. `total_size` is the sum of `sizes`."""
    if len(x) != len(sizes):
        raise NtbenchError(f"Expected one row for each of the {len(sizes)} graphs in the batch, got {len(x)} rows.")
    segments = _find_segments(sizes.cumsum(0), total_size)
    return gather(x, segments.clamp(max=len(x) - 1))  # The kernels do not check bounds.


def gather(x: Tensor, index: Tensor) -> Tensor:
    """Return `x[index]`."""
    return _restore_shape(ops.gather_rows(_to_matrix(x), index), x)


def segment_mm(x: Tensor, matrices: Tensor, sizes: Tensor) -> Tensor:
    """Multiply segment i of `x`, which has `sizes[i]` rows, by `matrices[i]`. DGL requires `sizes` on the CPU."""
    segments = x.split(sizes.tolist())
    return torch.cat([segment @ matrix for segment, matrix in zip(segments, matrices, strict=True)])


def gather_mm(x: Tensor, matrices: Tensor, row_index: Tensor | None, matrix_index: Tensor | None) -> Tensor:
    """Return `x[row_index[i]] @ matrices[matrix_index[i]]` for each i. An index of None stands for 0, 1, 2, ..."""
    if row_index is not None:
        x = gather(x, row_index.long())
    if matrix_index is not None:
        matrices = gather(matrices, matrix_index.long())
    return torch.bmm(x[:, None], matrices)[:, 0]


def _gather_by_edge(edges: EdgeList, x: Tensor, target: str) -> Tensor:
    _check_row_count(edges, x, target)
    if target == "e":
        return x
    return gather(x, edges.sources if target == "u" else edges.destinations)


def _check_row_count(edges: EdgeList, x: Tensor, target: str) -> None:
    """Raise an NtbenchError unless `x` has the rows of `target`, because the kernels do not check bounds."""
    row_count = {"u": edges.source_count, "v": edges.destination_count, "e": len(edges.sources)}[target]
    if len(x) != row_count:
        raise NtbenchError(
            f"A DGL operation expected one row per {_TARGET_NAMES[target]}, which is {row_count} rows, "
            f"got a tensor of shape {list(x.shape)}."
        )


def _find_segments(stops: Tensor, row_count: int) -> Tensor:
    """Return the segment of each row, given where each segment stops. Rows after the last segment get `len(stops)`."""
    rows = torch.arange(row_count, dtype=stops.dtype, device=stops.device)
    return torch.searchsorted(stops, rows, right=True)


def _reduce_groups(reducer: str, x: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return the "sum", "max" or "min" of each of `count` groups. Row i of `x` is in group `groups[i]`.

    As in DGL, the maximum of an empty group is minus infinity and its minimum is infinity, unless `x` has no rows at
    all. Then every result is 0.
    """
    if reducer == "sum" or not len(x):
        reduced = ops.pool_rows(_to_matrix(x), groups, count)
    else:
        reduced = _SelectExtrema.apply(reducer, _to_matrix(x), groups, count)
    return _restore_shape(reduced, x)


def _compute_extrema(reducer: str, rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return the "max" or "min" of each group of `rows` as `[count, width]`, outside autograd."""
    extrema = rows.new_full((count, rows.shape[1]), -math.inf if reducer == "max" else math.inf)
    return extrema.scatter_reduce_(0, groups[:, None].expand_as(rows), rows, f"a{reducer}")


class _SelectExtrema(Function):
    """`_compute_extrema`, whose gradient goes to the first of several equal rows, as in DGL. torch would divide it."""

    @staticmethod
    def forward(ctx: Any, reducer: str, rows: Tensor, groups: Tensor, count: int) -> Tensor:
        ctx.groups = groups
        extrema = _compute_extrema(reducer, rows, groups, count)
        if any(ctx.needs_input_grad):
            row_count = len(rows)
            row_indices = torch.arange(row_count, dtype=torch.int32, device=rows.device)[:, None]
            candidates = torch.where(rows == extrema.index_select(0, groups), row_indices, row_count)
            first_rows = candidates.new_full(extrema.shape, row_count)
            first_rows.scatter_reduce_(0, groups[:, None].expand_as(rows), candidates, "amin")
            ctx.save_for_backward(first_rows.index_select(0, groups) == row_indices)
        return extrema.add_(0.0)  # This turns -0.0 into 0.0. Which of the two is selected depends on the order.

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[None, Tensor, None, None]:
        (is_selected,) = ctx.saved_tensors
        return None, torch.where(is_selected, grad_output.index_select(0, ctx.groups), 0), None, None


def _to_matrix(x: Tensor) -> Tensor:
    return x if x.dim() == 2 else x.reshape(len(x), math.prod(x.shape[1:]))


def _restore_shape(matrix: Tensor, x: Tensor) -> Tensor:
    """Give each row of `matrix` the shape of a row of `x`."""
    return matrix if x.dim() == 2 else matrix.reshape(len(matrix), *x.shape[1:])
