"""Random permutations of the vertices within each graph."""

import numpy as np
from numba import njit

from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.graphset import GraphSet


def permute_vertices(data: GraphSet, rng: np.random.Generator) -> GraphSet:
    """Return isomorphic graphs with the vertices in random order. Only the structure and the features are kept."""
    vertex_order = permute_within_ranges(data.graph_offsets, rng)
    arcs, destinations = expand_ranges(data.edge_offsets, vertex_order)
    sources = np.argsort(vertex_order)[data.neighbours[arcs]]
    arc_order = np.lexsort((sources, destinations))
    return GraphSet(
        name=data.name,
        graph_offsets=data.graph_offsets,
        edge_offsets=np.r_[0, np.diff(data.edge_offsets)[vertex_order].cumsum()],
        neighbours=sources[arc_order].astype(np.int32),
        vertex_features=data.vertex_features.take(vertex_order),
        edge_features=data.edge_features.take(arcs[arc_order]),
    )


def permute_within_ranges(offsets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation of `range(offsets[-1])` that keeps each index between its two offsets."""
    return _shuffle_ranges(offsets.astype(np.int64), rng.random(offsets[-1]))


@njit(cache=True, nogil=True)
def _shuffle_ranges(offsets: np.ndarray, uniform_samples: np.ndarray) -> np.ndarray:
    """Run the Fisher-Yates shuffle on each range, with one sample from [0, 1) per index."""
    order = np.arange(len(uniform_samples))
    for range_index in range(len(offsets) - 1):
        start = offsets[range_index]
        for index in range(start + 1, offsets[range_index + 1]):
            other = start + int(uniform_samples[index] * (index - start + 1))
            order[index], order[other] = order[other], order[index]
    return order
