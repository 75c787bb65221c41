"""Shortest-path distances by breadth-first search."""

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError

MAX_PAIRS = 100_000_000


def find_pairs_within(
    data: GraphSet, hops: int, *, max_pairs: int = MAX_PAIRS, param_name: str = "hops"
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each vertex, find the other vertices from which a path of at most `hops` arcs leads to it.

    Return the CSR arrays `(offsets, sources, distances)`. Above `max_pairs` pairs, raise a TooLargeError that calls
    `hops` by its `param_name`.
    """
    offsets = np.zeros(data.num_vertices + 1, np.int64)
    no_output = np.empty(0, np.int32)
    if not _search_all_vertices(data.edge_offsets, data.neighbours, hops, max_pairs, offsets, no_output, no_output):
        raise TooLargeError(
            f"{data.name} has more than {max_pairs:,} pairs of vertices within {hops} hops. Lower {param_name}."
        )
    sources = np.empty(offsets[-1], np.int32)
    distances = np.empty(offsets[-1], np.int32)
    _search_all_vertices(data.edge_offsets, data.neighbours, hops, max_pairs, offsets, sources, distances)
    return offsets, sources, distances


@njit(cache=True, nogil=True)
def _search_all_vertices(
    edge_offsets: np.ndarray,
    neighbors: np.ndarray,
    hops: int,
    max_pairs: int,
    offsets: np.ndarray,
    sources: np.ndarray,
    distances: np.ndarray,
) -> bool:
    """Fill `offsets`, and `sources` and `distances` unless they are empty. Return False above `max_pairs` pairs."""
    vertex_count = len(offsets) - 1
    queue = np.empty(vertex_count, np.int32)
    root_distances = np.full(vertex_count, -1, np.int32)  # -1 for a vertex that the current search has not reached
    for root in range(vertex_count):
        queue[0] = root
        root_distances[root] = 0
        head = 0
        tail = 1
        while head < tail and root_distances[queue[head]] < hops:
            vertex = queue[head]
            head += 1
            for neighbor in neighbors[edge_offsets[vertex] : edge_offsets[vertex + 1]]:
                if root_distances[neighbor] < 0:
                    root_distances[neighbor] = root_distances[vertex] + 1
                    queue[tail] = neighbor
                    tail += 1
        offsets[root + 1] = offsets[root] + tail - 1
        if offsets[root + 1] > max_pairs:
            return False
        for index in range(tail):
            if index > 0 and len(sources) > 0:
                sources[offsets[root] + index - 1] = queue[index]
                distances[offsets[root] + index - 1] = root_distances[queue[index]]
            root_distances[queue[index]] = -1
    return True
