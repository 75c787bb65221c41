"""The number of cliques and cycles that contain each vertex. Directions and self loops are ignored."""

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.structure import limits
from ntbench.structure.adjacency import build_simple_adjacency

_MIN_SIZE = 3


def count_cliques(data: GraphSet, max_size: int) -> np.ndarray:
    """Count complete subgraphs, maximal or not. Return [vertices, sizes from 3 to `max_size`]."""
    return _count_substructures(data, max_size, is_clique=True)


def count_cycles(data: GraphSet, max_size: int) -> np.ndarray:
    """Count chordless cycles. Return [vertices, lengths from 3 to `max_size`]."""
    return _count_substructures(data, max_size, is_clique=False)


def _count_substructures(data: GraphSet, max_size: int, *, is_clique: bool) -> np.ndarray:
    counts = np.zeros((data.num_vertices, max_size + 1), np.int64)
    offsets, neighbors = build_simple_adjacency(data)
    failed_graph = _enumerate_substructures(data.graph_offsets, offsets, neighbors, is_clique, limits.MAX_STEPS, counts)
    if failed_graph >= 0:
        operation = f"Counting {'cliques' if is_clique else 'cycles'} of up to {max_size} vertices"
        raise limits.make_step_limit_error(data, failed_graph, operation, "Choose another value for `counts`.")
    return counts[:, _MIN_SIZE:]


@njit(cache=True, nogil=True)
def _enumerate_substructures(
    graph_offsets: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    is_clique: bool,
    max_steps: int,
    counts: np.ndarray,
) -> int:
    """Add 1 to `counts[v, size]` for every vertex v of every substructure.

    A depth-first search extends a path from the substructure's smallest vertex. Bit i of `adjacency_masks[v]` is set
    if v is adjacent to `path[i]`. Each substructure is found once: a clique in ascending order, and a cycle in the
    direction that ends at the larger neighbor of its start. Return the graph that exceeds `max_steps`, or -1.
    """
    max_size = counts.shape[1] - 1
    path = np.empty(max_size, np.int64)
    next_edges = np.empty(max_size, np.int64)  # for each vertex of `path`, where its scan of neighbors resumes
    adjacency_masks = np.zeros(len(counts), np.int64)
    for graph in range(len(graph_offsets) - 1):
        step_count = 0
        for start in range(graph_offsets[graph], graph_offsets[graph + 1]):
            path[0] = start
            next_edges[0] = offsets[start]
            last = 0  # the index of the last vertex of `path`
            while last >= 0:
                edge_start = offsets[path[last]]
                edge_stop = offsets[path[last] + 1]
                edge = next_edges[last]
                if edge == edge_start:
                    for index in range(edge_start, edge_stop):
                        adjacency_masks[neighbors[index]] |= 1 << last
                    step_count += 3 * (edge_stop - edge_start)  # to set the bit, to scan, and to clear the bit
                    if step_count > max_steps:
                        return graph
                extends_path = False
                while edge < edge_stop and not extends_path:
                    candidate = neighbors[edge]
                    mask = adjacency_masks[candidate]
                    edge += 1
                    if is_clique:
                        extends_path = candidate > path[last] and mask == (2 << last) - 1
                        is_complete = extends_path and last > 0
                    else:
                        extends_path = candidate > start and mask == 1 << last
                        is_complete = last > 0 and candidate > path[1] and mask == (1 << last) | 1
                    size = last + 2
                    if is_complete:
                        counts[candidate, size] += 1
                        for index in range(last + 1):
                            counts[path[index], size] += 1
                    extends_path = extends_path and size < max_size
                if extends_path:
                    next_edges[last] = edge
                    last += 1
                    path[last] = candidate
                    next_edges[last] = offsets[candidate]
                else:
                    for index in range(edge_start, edge_stop):
                        adjacency_masks[neighbors[index]] &= ~(1 << last)
                    last -= 1
    return -1
