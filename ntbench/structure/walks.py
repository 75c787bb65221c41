"""The number of closed walks of each length through each vertex."""

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.structure import limits


def count_closed_walks(data: GraphSet, max_length: int) -> np.ndarray:
    """Return the diagonals of the adjacency matrix's powers, as [vertices, lengths from 1 to `max_length`] floats."""
    counts = np.zeros((data.num_vertices, max_length))
    failed_graph = _fill_walk_counts(data.graph_offsets, data.edge_offsets, data.neighbours, limits.MAX_STEPS, counts)
    if failed_graph >= 0:
        operation = f"Counting closed walks of up to {max_length} steps"
        raise limits.make_step_limit_error(data, failed_graph, operation, "Lower `walks`.")
    return counts


@njit(cache=True, nogil=True)
def _fill_walk_counts(
    graph_offsets: np.ndarray, offsets: np.ndarray, neighbors: np.ndarray, max_steps: int, counts: np.ndarray
) -> int:
    """Fill `counts`. Return the graph that exceeds `max_steps`, or -1.

    `walk_counts[length % 2, v]` is the number of walks of that length between the root and v, and
    `frontiers[length % 2]` lists the vertices at which it is not 0.
    """
    max_length = counts.shape[1]
    walk_counts = np.zeros((2, len(counts)))
    frontiers = np.empty((2, len(counts)), np.int64)
    for graph in range(len(graph_offsets) - 1):
        step_count = 0
        for root in range(graph_offsets[graph], graph_offsets[graph + 1]):
            walk_counts[0, root] = 1
            frontiers[0, 0] = root
            frontier_size = 1
            for length in range(max_length):
                parity = length % 2
                next_parity = 1 - parity
                next_size = 0
                for vertex in frontiers[parity, :frontier_size]:
                    for neighbor in neighbors[offsets[vertex] : offsets[vertex + 1]]:
                        if not walk_counts[next_parity, neighbor]:
                            frontiers[next_parity, next_size] = neighbor
                            next_size += 1
                        walk_counts[next_parity, neighbor] += walk_counts[parity, vertex]
                    walk_counts[parity, vertex] = 0
                    step_count += offsets[vertex + 1] - offsets[vertex]
                counts[root, length] = walk_counts[next_parity, root]
                frontier_size = next_size
            for vertex in frontiers[max_length % 2, :frontier_size]:
                walk_counts[max_length % 2, vertex] = 0
            if step_count > max_steps:
                return graph
    return -1
