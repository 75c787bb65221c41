"""Conversion between flat rows and zero-padded tensors, with one tensor per bucket of graphs of similar size."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ntbench.models.nn import ops

# If a bucket's smallest graph has n vertices, its largest has at most _MAX_SIZE_RATIO * n + _MAX_SIZE_MARGIN.
_MAX_SIZE_RATIO = 1.2
_MAX_SIZE_MARGIN = 4


class Padding(NamedTuple):
    """The layout of a batch's rows in its buckets."""

    shapes: list[tuple[int, ...]]  # of each bucket's tensor, without the feature dimension
    padded_index: Tensor  # [row_count]: each row's index in the concatenation of the flattened buckets

    def pad(self, x: Tensor) -> list[Tensor]:
        """Convert [row_count, width] to one tensor [*shape, width] per bucket."""
        bucket_sizes = [math.prod(shape) for shape in self.shapes]
        buckets = ops.pool_rows(x, self.padded_index, sum(bucket_sizes)).split(bucket_sizes)
        return [bucket.unflatten(0, shape) for bucket, shape in zip(buckets, self.shapes, strict=True)]

    def unpad(self, buckets: Iterable[Tensor]) -> Tensor:
        """Convert one tensor [*shape, width] per bucket to [row_count, width]."""
        return ops.gather_rows(torch.cat([bucket.flatten(0, -2) for bucket in buckets]), self.padded_index)


def build_padding(graph_sizes: np.ndarray, graph_index: np.ndarray, *row_vertices: np.ndarray) -> Padding:
    """Lay out rows that each belong to a tuple of vertices of one graph.

    Args:
        graph_sizes: [graph_count], the vertex count of each graph.
        graph_index: [vertex_count], the graph of each vertex, in ascending order.
        row_vertices: for each position in the tuple, [row_count] vertex indices. With one position, a bucket has the
            shape [graphs, n], and with two [graphs, n, n], where n is the size of its largest graph.
    """
    tuple_size = len(row_vertices)
    size_order = np.argsort(graph_sizes, kind="stable")
    buckets = _split_into_buckets(graph_sizes[size_order])
    shapes = [(graph_count, *[padded_size] * tuple_size) for graph_count, padded_size in buckets]

    graph_counts, bucket_padded_sizes = zip(*buckets, strict=True)
    padded_sizes = np.empty_like(graph_sizes)
    padded_sizes[size_order] = np.repeat(bucket_padded_sizes, graph_counts)
    padded_row_counts = padded_sizes[size_order] ** tuple_size
    padded_starts = np.empty_like(graph_sizes)
    padded_starts[size_order] = padded_row_counts.cumsum() - padded_row_counts

    # Within a graph, the index is row-major: the vertex at each position has a stride that is a power of n.
    local_index = np.arange(len(graph_index)) - (graph_sizes.cumsum() - graph_sizes)[graph_index]
    vertex_offsets = [local_index * padded_sizes[graph_index] ** power for power in reversed(range(tuple_size))]
    padded_index = (padded_starts[graph_index] + vertex_offsets[0])[row_vertices[0]]
    for offsets, vertices in zip(vertex_offsets[1:], row_vertices[1:], strict=True):
        padded_index += offsets[vertices]
    return Padding(shapes, torch.from_numpy(padded_index))


def _split_into_buckets(sorted_sizes: np.ndarray) -> list[tuple[int, int]]:
    """Return `(graph_count, padded_size)` for each bucket of consecutive graphs."""
    buckets = []
    start = 0
    while start < len(sorted_sizes):
        max_size = _MAX_SIZE_RATIO * sorted_sizes[start] + _MAX_SIZE_MARGIN
        stop = int(np.searchsorted(sorted_sizes, max_size, side="right"))
        buckets.append((stop - start, int(sorted_sizes[stop - 1])))
        start = stop
    return buckets
