"""Sum aggregation of messages, with or without edge features.

The message on an edge (u, v) is x_src(u), or ReLU(x_src(u) + x_edge(u, v)) if there are edge features.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ntbench.backend import DGLGraph, get_destination_count, get_edge_arrays, get_edges
from ntbench.models.nn import ops, ops_numba
from ntbench.models.nn.array_function import Backward, apply_array_function
from ntbench.models.nn.ops import IndexedRows, Rows
from ntbench.models.nn.row_buffer import BufferRows, ReadBackward, ReadFunction

type SourceRows = Tensor | BufferRows


class MessageGraph(NamedTuple):
    """A graph to pass messages on, and its embedded edge features if it has any."""

    graph: DGLGraph
    x_edge: Tensor | None = None  # [edge_count, width]


def sum_messages(block: DGLGraph, x_src: Tensor, x_edge: Rows | None) -> Tensor:
    """Return the sum of the messages on the in-edges of each destination of `block`, as [dst_count, width]."""
    destination_count = get_destination_count(block)
    if not ops.has_kernels(x_src):
        sources, destinations = get_edges(block)
        if x_edge is None:
            return ops.scatter_sum(x_src, sources, destinations, destination_count)
        messages = (ops.gather_rows(x_src, sources) + ops.to_tensor(x_edge)).relu()
        return ops.pool_rows(messages, destinations, destination_count)

    edges, edge_tables = _get_edges(block, x_src, x_edge)

    def forward(x_src: np.ndarray, *edge_tables: np.ndarray) -> tuple[np.ndarray, ReadBackward]:
        out = ops_numba.allocate_zeros(destination_count, x_src)
        return out, _add_message_arrays(out, edges, x_src, *edge_tables)

    return _read_sources(forward, x_src, *edge_tables)


def add_messages(scale: Tensor, x_dst: Rows, block: DGLGraph, x_src: SourceRows, x_edge: Rows | None) -> Tensor:
    """Return `scale * x_dst + sum_messages(block, x_src, x_edge)`, for a `scale` of shape [1]."""
    if isinstance(x_src, Tensor) and not ops.has_kernels(x_src):
        return torch.addcmul(sum_messages(block, x_src, x_edge), scale, ops.to_tensor(x_dst))

    dst_table, dst_index = _split_rows(x_dst)
    edges, edge_tables = _get_edges(block, x_src, x_edge)

    def forward(
        x_src: np.ndarray, scale: np.ndarray, dst_table: np.ndarray, *edge_tables: np.ndarray
    ) -> tuple[np.ndarray, ReadBackward]:
        out = ops_numba.gather_scaled_rows(scale.item(), dst_table, dst_index)
        backward_messages = _add_message_arrays(out, edges, x_src, *edge_tables)

        def backward(grad_output: np.ndarray, grad_src: np.ndarray) -> tuple[np.ndarray, ...]:
            grad_scaled = grad_output
            if isinstance(x_dst, IndexedRows):
                grad_scaled = ops_numba.sum_rows(len(dst_table), dst_index, grad_output, None)
            return *ops_numba.scale_backward(grad_scaled, scale, dst_table), *backward_messages(grad_output, grad_src)

        return out, backward

    return _read_sources(forward, x_src, scale, dst_table, *edge_tables)


class _Edges(NamedTuple):
    """The rows that each edge refers to."""

    sources: np.ndarray  # in `x_src`, or in its buffer
    destinations: np.ndarray
    labels: np.ndarray | None = None  # in the table of `x_edge`


def _get_edges(block: DGLGraph, x_src: SourceRows, x_edge: Rows | None) -> tuple[_Edges, list[Tensor]]:
    """Return the edges of `block`, and a list that holds the table of `x_edge` if there is one."""
    sources, destinations = get_edge_arrays(block)
    if isinstance(x_src, BufferRows):
        sources = x_src.indices.numpy().take(sources)
    if x_edge is None:
        return _Edges(sources, destinations), []
    table, labels = _split_rows(x_edge)
    assert len(labels) == len(sources)  # The kernels do not check bounds.
    return _Edges(sources, destinations, labels), [table]


def _split_rows(rows: Rows) -> tuple[Tensor, np.ndarray]:
    """Return `(table, index)`, such that `table[index]` equals `rows`."""
    if isinstance(rows, IndexedRows):
        return rows.table, rows.indices.numpy()
    return rows, np.arange(rows.shape[0])


def _read_sources(function: ReadFunction, x_src: SourceRows, *inputs: Tensor) -> Tensor:
    """Return the output of `function` on `x_src`, or on its buffer, and on `inputs`."""
    if isinstance(x_src, BufferRows):
        return x_src.buffer.read(function, *inputs)

    def forward(rows: np.ndarray, *arrays: np.ndarray) -> tuple[np.ndarray, Backward]:
        out, add_grads = function(rows, *arrays)

        def backward(grad_output: np.ndarray) -> tuple[np.ndarray, ...]:
            grad_rows = ops_numba.allocate_zeros(len(rows), rows)
            return grad_rows, *add_grads(grad_output, grad_rows)

        return out, backward

    return apply_array_function(forward, x_src, *inputs)


def _add_message_arrays(
    out: np.ndarray, edges: _Edges, x_src: np.ndarray, edge_table: np.ndarray | None = None
) -> ReadBackward:
    """Add the messages to `out`. Return the backward function for `x_src`, and for `edge_table` if there is one."""
    sources, destinations, labels = edges
    if edge_table is not None and labels is not None:
        arguments = destinations, x_src, sources, edge_table, labels
        ops_numba.add_messages(out, *arguments)
        return lambda grad_output, grad_src: [ops_numba.add_messages_backward(grad_output, grad_src, *arguments)]

    def backward(grad_output: np.ndarray, grad_src: np.ndarray) -> list[np.ndarray]:
        ops_numba.add_rows(grad_src, sources, grad_output, destinations)
        return []

    ops_numba.add_rows(out, destinations, x_src, sources)
    return backward
