"""Exact tests that color tuples of vertices.

A graph with n vertices has an array of colors with one axis of length n per tuple position. Its `arc_matrix` has the
shape [n, n], and holds the arc's label plus one at [source, destination], or 0 if there is no such arc.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.expressivity.exact.color_refinement import ColorTable, refine_colors

MAX_TUPLES = 50_000_000  # summed over the graphs that are compared at once

# Maps `(table, colors, arc_matrix)` of one graph to a new color for each tuple.
type ColorUpdate = Callable[[ColorTable, np.ndarray, np.ndarray], np.ndarray]


def classify_by_folklore_wl(graphs: GraphSet, depth: int | None) -> np.ndarray:
    """Run 2-FWL, which is equivalent to 3-WL."""
    _check_tuple_count(graphs, tuple_size=2, max_array_rank=3)
    return _classify_by_tuple_refinement(graphs, 2, _update_pair_colors, depth)


def classify_by_oblivious_wl(graphs: GraphSet, k: int, depth: int | None) -> np.ndarray:
    """Run k-WL: for each position, a tuple aggregates the tuples that have any vertex at that position."""
    _check_tuple_count(graphs, tuple_size=k, max_array_rank=k)
    return _classify_by_tuple_refinement(graphs, k, partial(_update_by_position, _aggregate_all_vertices), depth)


def classify_by_local_wl(graphs: GraphSet, k: int, depth: int | None) -> np.ndarray:
    """Run δ-k-LWL (Morris et al. 2020), which is k-WL with a vertex replaced only by its in-neighbors."""
    _check_tuple_count(graphs, tuple_size=k, max_array_rank=k)
    return _classify_by_tuple_refinement(graphs, k, partial(_update_by_position, _aggregate_in_neighbors), depth)


def _update_pair_colors(table: ColorTable, colors: np.ndarray, arc_matrix: np.ndarray) -> np.ndarray:
    """Combine the color of each pair (u, v) with the multiset of (color of (u, w), color of (w, v)) over all w."""
    return table.color_multisets(colors, colors[:, None, :], tags=colors.T[None, :, :])


def _update_by_position(
    aggregate_last_axis: ColorUpdate, table: ColorTable, colors: np.ndarray, arc_matrix: np.ndarray
) -> np.ndarray:
    """Combine the color of each tuple with one aggregate per tuple position."""
    aggregates = []
    for position in range(colors.ndim):
        aggregate = aggregate_last_axis(table, np.moveaxis(colors, position, -1), arc_matrix)
        aggregates.append(np.moveaxis(aggregate, -1, position))
    return table.color_multisets(colors, np.stack(aggregates, axis=-1), tags=np.arange(colors.ndim))


def _aggregate_all_vertices(table: ColorTable, colors: np.ndarray, arc_matrix: np.ndarray) -> np.ndarray:
    """Color the multiset of tuples in which the last vertex is replaced by any vertex."""
    multiset_colors = table.color_multisets(0, colors).reshape(*colors.shape[:-1], 1)
    return np.broadcast_to(multiset_colors, colors.shape)


def _aggregate_in_neighbors(table: ColorTable, colors: np.ndarray, arc_matrix: np.ndarray) -> np.ndarray:
    """Color the multiset of tuples in which the last vertex is replaced by an in-neighbor, with the arc labels."""
    vertex_count = len(arc_matrix)
    destinations, sources = np.nonzero(arc_matrix.T)
    in_degrees = np.bincount(destinations, minlength=vertex_count)
    multiset_sizes = np.tile(in_degrees, colors.size // vertex_count)
    offsets = np.cumulative_sum(multiset_sizes, include_initial=True)
    multiset_colors = table.color_multisets(0, colors[..., sources], arc_matrix[sources, destinations], offsets)
    return multiset_colors.reshape(colors.shape)


def _check_tuple_count(graphs: GraphSet, tuple_size: int, max_array_rank: int) -> None:
    """Limit the tuples of all graphs, and the largest array of one update, which has `max_array_rank` axes."""
    vertex_counts = np.diff(graphs.graph_offsets).astype(float)
    tuple_count = (vertex_counts**tuple_size).sum()
    max_array_size = vertex_counts.max() ** max_array_rank
    if max(tuple_count, max_array_size) > MAX_TUPLES:
        raise TooLargeError(
            f"{graphs.name} has more than {MAX_TUPLES:,} tuples of {max_array_rank} vertices. "
            "Use a lower k or smaller graphs."
        )


def _classify_by_tuple_refinement(
    graphs: GraphSet, tuple_size: int, update_colors: ColorUpdate, max_rounds: int | None
) -> np.ndarray:
    """Refine the tuple colors, and return a class id for each graph's multiset of them."""
    table = ColorTable()
    tuple_offsets = np.cumulative_sum(np.diff(graphs.graph_offsets) ** tuple_size, include_initial=True)
    labels_by_graph = np.split(graphs.vertex_features.labels, graphs.graph_offsets[1:-1])
    arc_matrices = _build_arc_matrices(graphs)

    def update_all_graphs(colors: np.ndarray) -> np.ndarray:
        new_colors = []
        for graph_colors, arc_matrix in zip(np.split(colors, tuple_offsets[1:-1]), arc_matrices, strict=True):
            shape = (len(arc_matrix),) * tuple_size
            new_colors.append(update_colors(table, graph_colors.reshape(shape), arc_matrix))
        return np.concatenate(new_colors)

    initial_colors = [
        _color_atomic_types(table, labels, arc_matrix, tuple_size)
        for labels, arc_matrix in zip(labels_by_graph, arc_matrices, strict=True)
    ]
    final_colors = refine_colors(np.concatenate(initial_colors), update_all_graphs, max_rounds)
    return table.color_multisets(0, final_colors, offsets=tuple_offsets)


def _build_arc_matrices(graphs: GraphSet) -> list[np.ndarray]:
    sources, destinations = graphs.get_arcs()
    matrices = []
    for start, stop in pairwise(graphs.graph_offsets):
        arcs = slice(graphs.edge_offsets[start], graphs.edge_offsets[stop])
        matrix = np.zeros((stop - start, stop - start), np.int64)
        matrix[sources[arcs] - start, destinations[arcs] - start] = graphs.edge_features.labels[arcs] + 1
        matrices.append(matrix)
    return matrices


def _color_atomic_types(table: ColorTable, labels: np.ndarray, arc_matrix: np.ndarray, tuple_size: int) -> np.ndarray:
    """Color each tuple by the labeled subgraph that it induces, and by which of its vertices are equal."""
    vertices_by_position = np.indices((len(labels),) * tuple_size, sparse=True)
    properties = []
    for u in vertices_by_position:
        properties += [labels[u], arc_matrix[u, u]]
    for u, v in combinations(vertices_by_position, 2):
        properties += [u == v, arc_matrix[u, v], arc_matrix[v, u]]
    property_colors = np.broadcast_arrays(*map(table.color_labels, properties))
    return table.color_multisets(0, np.stack(property_colors, axis=-1), tags=np.arange(len(properties)))
