"""TU edge files that number the vertices of each graph from 1, although the format numbers them across all graphs."""

import numpy as np

from ntbench.data.graphs.array_ops import encode_vertex_pairs
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice


def convert_to_global_numbering(edges: np.ndarray, graph_index: np.ndarray, file_name: str) -> np.ndarray:
    """Return the zero-based `edges` with vertices numbered across all graphs. Most files already number them so."""
    vertex_counts = np.bincount(graph_index)
    if not _is_numbered_per_graph(edges, graph_index, vertex_counts):
        return edges
    edge_graphs = _find_edge_graphs(edges, vertex_counts)
    if edge_graphs is None:
        raise NtbenchError(
            f"{file_name} appears to number the vertices of each graph from 1: its largest id is {edges.max() + 1}, "
            f"but the {len(vertex_counts):,} graphs have {len(graph_index):,} vertices. The order of its lines does "
            "not show where each graph ends. Add to each id the number of vertices in all earlier graphs."
        )
    print_notice(f"{file_name} numbers the vertices of each graph from 1. Its edges are assigned to graphs in order.")
    vertex_offsets = vertex_counts.cumsum() - vertex_counts
    return np.argsort(graph_index, kind="stable")[edges + vertex_offsets[edge_graphs, None]]


def _is_numbered_per_graph(edges: np.ndarray, graph_index: np.ndarray, vertex_counts: np.ndarray) -> bool:
    """Return whether all ids fit the largest graph, and reading them as global ids gives implausible graphs."""
    if len(edges) == 0 or edges.max() >= vertex_counts.max():
        return False
    source_graphs, destination_graphs = graph_index[edges].T
    if (source_graphs != destination_graphs).any():
        return True
    lacks_edges = np.bincount(source_graphs, minlength=len(vertex_counts)) == 0
    if not (lacks_edges & (vertex_counts > 1)).any():
        return False
    return len(np.unique(encode_vertex_pairs(edges, len(graph_index)))) < len(edges)


def _find_edge_graphs(edges: np.ndarray, vertex_counts: np.ndarray) -> np.ndarray | None:
    """Return the graph of each edge, or None unless exactly one assignment fits.

    If each graph's edges are sorted by an endpoint, a new graph starts where that endpoint decreases. The assignment
    fits if it gives one run of edges per graph with several vertices, and each run's largest id is its last vertex.
    """
    graphs = np.flatnonzero(vertex_counts > 1)
    larger_endpoints = edges.max(axis=1)
    fitting_starts = []
    for sort_keys in (*edges.T, edges.min(axis=1), larger_endpoints):
        starts = np.r_[0, np.flatnonzero(np.diff(sort_keys) < 0) + 1]
        if np.array_equal(np.maximum.reduceat(larger_endpoints, starts) + 1, vertex_counts[graphs]):
            fitting_starts.append(starts)
    if not fitting_starts or len(np.unique(fitting_starts, axis=0)) > 1:
        return None
    return graphs.repeat(np.diff(fitting_starts[0], append=len(edges)))
