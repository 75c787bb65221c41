"""The undirected graphs that underlie a GraphSet."""

import numpy as np

from ntbench.data.graphs.graphset import GraphSet


def build_simple_adjacency(data: GraphSet) -> tuple[np.ndarray, np.ndarray]:
    """Return the CSR `(offsets, neighbors)` without directions and self loops. Each row is in ascending order."""
    sources, destinations = data.get_arcs()
    is_loop = sources == destinations
    return _symmetrize_arcs(sources[~is_loop], destinations[~is_loop], data.num_vertices)


def build_undirected_adjacency(data: GraphSet) -> tuple[np.ndarray, np.ndarray]:
    """Return the CSR `(offsets, neighbors)` without directions. A self loop occurs once in its vertex's row."""
    return _symmetrize_arcs(*data.get_arcs(), data.num_vertices)


def _symmetrize_arcs(sources: np.ndarray, destinations: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    keys = np.concatenate([destinations * vertex_count + sources, sources * vertex_count + destinations])
    sorted_keys = np.sort(keys)
    is_distinct = np.diff(sorted_keys, prepend=-1) > 0
    vertices, neighbors = np.divmod(sorted_keys[is_distinct], vertex_count)
    return np.searchsorted(vertices, np.arange(vertex_count + 1)), neighbors
