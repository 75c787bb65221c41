"""The overlap subgraph of an edge, which the common closed neighborhood of its endpoints induces.

Directions and self loops are ignored.
"""

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.structure import limits
from ntbench.structure.adjacency import build_simple_adjacency


def compute_overlap_sizes(data: GraphSet) -> tuple[np.ndarray, np.ndarray]:
    """Return `(vertex_counts, edge_counts)` of the overlap subgraph of each arc."""
    sizes = np.zeros((2, len(data.neighbours)), np.int64)
    offsets, neighbors = build_simple_adjacency(data)
    failed_graph = _fill_overlap_sizes(
        data.graph_offsets, data.edge_offsets, data.neighbours, offsets, neighbors, limits.MAX_STEPS, sizes
    )
    if failed_graph >= 0:
        raise limits.make_step_limit_error(data, failed_graph, "Measuring overlaps", "It is too dense for this model.")
    return sizes[0], sizes[1]


@njit(cache=True, nogil=True)
def _fill_overlap_sizes(
    graph_offsets: np.ndarray,
    arc_offsets: np.ndarray,
    sources: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    max_steps: int,
    sizes: np.ndarray,
) -> int:
    """Fill `sizes`, which is [vertices or edges, arcs]. Return the graph that exceeds `max_steps`, or -1.

    `last_destination[v]` is the latest destination that v is adjacent to, and `last_arc[v]` the latest arc whose
    endpoints v is both adjacent to, so nothing is reset between arcs.
    """
    last_destination = np.full(len(offsets), -1)
    last_arc = np.full(len(offsets), -1)
    for graph in range(len(graph_offsets) - 1):
        step_count = 0
        for destination in range(graph_offsets[graph], graph_offsets[graph + 1]):
            for neighbor in neighbors[offsets[destination] : offsets[destination + 1]]:
                last_destination[neighbor] = destination
            for arc in range(arc_offsets[destination], arc_offsets[destination + 1]):
                source = sources[arc]
                common_count = 0
                inner_edge_count = 0  # between two common neighbors
                for neighbor in neighbors[offsets[source] : offsets[source + 1]]:
                    if last_destination[neighbor] == destination:
                        for other in neighbors[offsets[neighbor] : offsets[neighbor + 1]]:
                            inner_edge_count += last_arc[other] == arc
                        last_arc[neighbor] = arc
                        common_count += 1
                        step_count += offsets[neighbor + 1] - offsets[neighbor]
                endpoint_count = 1 if source == destination else 2
                sizes[0, arc] = endpoint_count + common_count
                sizes[1, arc] = (endpoint_count - 1) + endpoint_count * common_count + inner_edge_count
                step_count += offsets[source + 1] - offsets[source]
                if step_count > max_steps:
                    return graph
    return -1
