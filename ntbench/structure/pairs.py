"""The ordered pairs of vertices within each graph, and their distances.

Pairs are numbered graph by graph, and in row-major order within a graph.
"""

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.structure import limits
from ntbench.structure.adjacency import build_simple_adjacency
from ntbench.structure.distances import MAX_PAIRS, find_pairs_within

UNREACHABLE = -1  # the distance between two vertices that no path connects

_LAPACK_OPERATIONS_PER_STEP = 10


def get_pair_offsets(data: GraphSet) -> np.ndarray:
    """Return the index of each graph's first pair, as [graphs + 1]. Raise a TooLargeError above `MAX_PAIRS`."""
    offsets = np.r_[0, np.cumsum(np.diff(data.graph_offsets) ** 2)]
    if offsets[-1] > MAX_PAIRS:
        raise TooLargeError(
            f"{data.name} has {offsets[-1]:,} pairs of vertices; the limit is {MAX_PAIRS:,}. "
            "Use fewer or smaller graphs."
        )
    return offsets


def get_row_starts(graph_sizes: np.ndarray) -> np.ndarray:
    """Return `row_starts`, such that the pair (u, v) of batch-wide vertex indices has the index `row_starts[u] + v`."""
    row_lengths = graph_sizes.repeat(graph_sizes)
    first_pairs = row_lengths.cumsum() - row_lengths
    first_vertices = (graph_sizes.cumsum() - graph_sizes).repeat(graph_sizes)
    return first_pairs - first_vertices


def compute_shortest_distances(data: GraphSet) -> np.ndarray:
    """For each pair (u, v), return the length of the shortest path from v to u, or `UNREACHABLE`."""
    pair_distances = np.full(get_pair_offsets(data)[-1], UNREACHABLE, np.int32)
    offsets, sources, distances = find_pairs_within(data, data.num_vertices)
    row_starts = get_row_starts(np.diff(data.graph_offsets))
    pair_distances[row_starts + np.arange(data.num_vertices)] = 0
    pair_distances[row_starts.repeat(np.diff(offsets)) + sources] = distances
    return pair_distances


def compute_resistance_distances(data: GraphSet) -> np.ndarray:
    """For each pair, return the effective resistance with one ohm per undirected edge, or `UNREACHABLE`.

    The result is float32, which rounds away the dependence of the float64 computation on the vertex order.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    resistances = np.empty(get_pair_offsets(data)[-1], np.float32)
    graph_sizes = np.diff(data.graph_offsets)
    if float(graph_sizes.max()) ** 3 > _LAPACK_OPERATIONS_PER_STEP * limits.MAX_STEPS:
        largest_graph = int(graph_sizes.argmax())
        raise limits.make_step_limit_error(data, largest_graph, "Computing resistances", "Use --set resistance=false.")
    offsets, neighbors = build_simple_adjacency(data)
    shape = data.num_vertices, data.num_vertices
    adjacency = csr_array((np.ones(len(neighbors), bool), neighbors, offsets), shape=shape)
    _, components = connected_components(adjacency, directed=False)
    _fill_resistances(data.graph_offsets, offsets, neighbors, components, resistances)
    return resistances


@njit(cache=True, nogil=True)
def _fill_resistances(
    graph_offsets: np.ndarray, offsets: np.ndarray, neighbors: np.ndarray, components: np.ndarray, out: np.ndarray
) -> None:
    """Write R(u, v) = N[u, u] + N[v, v] - 2 N[u, v] to `out`.

    N is the inverse of the Laplacian plus a constant block for each connected component.
    """
    pair = 0
    for graph in range(len(graph_offsets) - 1):
        first_vertex = graph_offsets[graph]
        size = graph_offsets[graph + 1] - first_vertex
        graph_components = components[first_vertex : first_vertex + size]
        is_connected = graph_components[:, None] == graph_components[None, :]
        matrix = is_connected / size
        for v in range(size):
            for neighbor in neighbors[offsets[first_vertex + v] : offsets[first_vertex + v + 1]]:
                matrix[v, neighbor - first_vertex] -= 1
                matrix[v, v] += 1
        inverse = np.linalg.inv(matrix)
        for u in range(size):
            for v in range(size):
                out[pair] = inverse[u, u] + inverse[v, v] - 2 * inverse[u, v] if is_connected[u, v] else UNREACHABLE
                pair += 1
