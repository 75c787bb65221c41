"""Find the graphs of a dataset that are isomorphic, features included.

Each stage handles only the graphs that the previous one left undecided:

1. Color refinement, and then short cycles, separate nearly all graphs that are not isomorphic.
2. Marking vertices until all colors are distinct gives nearly all isomorphic graphs the same vertex order.
3. A search with backtracking compares the few graphs that have equal colors but differ in that order.

Colors are hashes, so they only exclude pairs and guide the search. Two graphs are duplicates only after a bijection
between them has been verified.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.structure import limits
from ntbench.structure.adjacency import build_simple_adjacency
from ntbench.structure.refinement import Topology, compute_local_colors, count_classes, mark_and_refine, refine_colors

_REFINEMENT_ROUNDS = 8  # enough for nearly all graphs that color refinement can distinguish
_NO_VERTICES = np.empty(0, np.int64)


class _Graph(NamedTuple):
    """One graph, with vertices numbered from 0, and the steps that the current stage may still spend on it."""

    labels: np.ndarray
    topology: Topology
    colors: np.ndarray  # Corresponding vertices of isomorphic graphs have equal colors.
    step_budget: np.ndarray

    @property
    def has_steps(self) -> bool:
        return self.step_budget[0] >= 0

    def mark(self, colors: np.ndarray, vertices: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
        return mark_and_refine(self.topology, colors, vertices, self.step_budget)


class _Ordering(NamedTuple):
    """A graph with its vertices in an order that marks have determined."""

    color_sums: list[int]  # after each mark
    vertices: np.ndarray
    serialized: bytes  # Two graphs have equal values only if their `vertices` correspond under an isomorphism.


class _GraphStore:
    """The graphs of a dataset, and the colors that the stages have computed so far."""

    def __init__(self, data: GraphSet) -> None:
        self._data = data
        self._labels = data.vertex_features.labels.astype(np.int64)
        self._arcs = np.column_stack([*data.get_arcs(), data.edge_features.labels])
        offsets, neighbors = build_simple_adjacency(data) if data.directed else (data.edge_offsets, self._arcs[:, 0])
        self._offsets = offsets.astype(np.int64)
        self._neighbors = neighbors
        self._colors = refine_colors(self._arcs, self._labels, _REFINEMENT_ROUNDS)

    def iter_collisions(self) -> Iterator[list[int]]:
        """Yield the ascending indices of each set of several graphs with the same color sum."""
        color_sums = np.diff(np.r_[0, self._colors.cumsum()][self._data.graph_offsets])
        order = color_sums.argsort(stable=True)
        _, starts, sizes = np.unique(color_sums[order], return_index=True, return_counts=True)
        for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
            yield order[start : start + size].tolist()

    @contextmanager
    def open_graph(self, graph_index: int) -> Iterator[_Graph]:
        """Yield a graph whose `colors` is a writable view. Raise TooLargeError on exit if it has no steps left."""
        start, stop = self._data.graph_offsets[graph_index : graph_index + 2].tolist()
        arcs = self._arcs[self._data.edge_offsets[start] : self._data.edge_offsets[stop]] - [start, start, 0]
        offsets = self._offsets[start : stop + 1]
        topology = arcs, offsets - offsets[0], self._neighbors[offsets[0] : offsets[-1]] - start
        graph = _Graph(self._labels[start:stop], topology, self._colors[start:stop], np.array([limits.MAX_STEPS]))
        yield graph
        if not graph.has_steps:
            operation = "Searching for isomorphic graphs"
            raise limits.make_step_limit_error(self._data, graph_index, operation, "Duplicates are not counted.")


def find_first_duplicates(data: GraphSet) -> np.ndarray:
    """For each graph, return the index of the first graph that is isomorphic to it, which may be its own."""
    store = _GraphStore(data)
    for graph_indices in store.iter_collisions():
        for graph_index in graph_indices:
            with store.open_graph(graph_index) as graph:
                graph.colors[:] = compute_local_colors(graph.topology, graph.colors, graph.step_budget)

    first_duplicates = np.arange(len(data))
    for graph_indices in store.iter_collisions():
        first_indices: dict[bytes, int] = {}
        for graph_index in graph_indices:
            with store.open_graph(graph_index) as graph:
                ordering = _order_vertices(graph, graph.colors)
            first_duplicates[graph_index] = first_indices.setdefault(ordering.serialized, graph_index)
        if len(first_indices) > 1:
            undecided_indices = list(first_indices.values())
            first_duplicates[undecided_indices] = _search_first_duplicates(store, undecided_indices)
    return first_duplicates[first_duplicates]


def _search_first_duplicates(store: _GraphStore, graph_indices: list[int]) -> list[int]:
    """For each of the ascending `graph_indices`, return the first of them whose graph is isomorphic to it."""
    first_duplicates = []
    representatives: dict[int, dict[int, _Ordering]] = defaultdict(dict)  # by color sum and graph index
    for graph_index in graph_indices:
        with store.open_graph(graph_index) as graph:
            colors = _compute_marked_colors(graph)
            candidates = representatives[colors.sum()]
            matches = (index for index, ordering in candidates.items() if _has_ordering(graph, colors, ordering))
            first_index = next(matches, graph_index)
            if first_index == graph_index:
                candidates[graph_index] = _order_vertices(graph, colors)
        first_duplicates.append(first_index)
    return first_duplicates


def _order_vertices(graph: _Graph, colors: np.ndarray) -> _Ordering:
    """Mark the first vertex of the smallest class until all colors are distinct, and order the vertices by color."""
    colors, color_sum, smallest_class = graph.mark(colors, _NO_VERTICES)
    color_sums = [color_sum]
    while len(smallest_class) and graph.has_steps:
        colors, color_sum, smallest_class = graph.mark(colors, smallest_class[:1])
        color_sums.append(color_sum)
    vertices = colors.argsort()
    return _Ordering(color_sums, vertices, _serialize_graph(graph, vertices))


def _has_ordering(graph: _Graph, colors: np.ndarray, ordering: _Ordering) -> bool:
    """Search, with backtracking, for marks in `graph` that lead to the serialized form of another's `ordering`."""
    # Each level of the stack has a coloring, and the alternatives for its next mark that have not been tried.
    stack = [(colors, iter([_NO_VERTICES]))]
    while stack and graph.has_steps:
        colors, alternatives = stack[-1]
        marked_vertices = next(alternatives, None)
        if marked_vertices is None:
            stack.pop()
            continue
        colors, color_sum, smallest_class = graph.mark(colors, marked_vertices)
        if color_sum != ordering.color_sums[len(stack) - 1]:
            continue
        if len(stack) < len(ordering.color_sums):
            stack.append((colors, iter(smallest_class.reshape(-1, 1))))
        elif _serialize_graph(graph, colors.argsort()) == ordering.serialized:
            return True
    return False


def _compute_marked_colors(graph: _Graph) -> np.ndarray:
    """Color each vertex that shares its color by the graph's color sum when that vertex is marked.

    A vertex that an automorphism maps to an earlier one has the same sum, and is skipped. Looking for automorphisms
    takes at most about as many marks as it can save.
    """
    _, class_sizes = count_classes(graph.colors)
    shared_vertices = np.flatnonzero(class_sizes > 1)
    remaining_mark_count = len(shared_vertices)
    marked_colors = graph.colors.copy()
    orbits = np.arange(len(graph.colors))  # the lowest vertex that each vertex is known to map to
    vertex_orders: dict[bytes, np.ndarray] = {}
    for vertex in shared_vertices:
        if orbits[vertex] < vertex or not graph.has_steps:
            continue
        colors, marked_colors[vertex], _ = graph.mark(graph.colors, np.array([vertex]))
        if remaining_mark_count > 0:
            ordering = _order_vertices(graph, colors)
            remaining_mark_count -= len(ordering.color_sums)
            earlier_vertices = vertex_orders.setdefault(ordering.serialized, ordering.vertices)
            _merge_orbits(orbits, earlier_vertices, ordering.vertices)
    return marked_colors[orbits]


@njit(cache=True)
def _merge_orbits(orbits: np.ndarray, vertices: np.ndarray, images: np.ndarray) -> None:
    """Merge the orbit of each `vertices[i]` with that of `images[i]`. `orbits` maps a vertex to its orbit's lowest."""
    for index in range(len(vertices)):
        first = vertices[index]
        second = images[index]
        while orbits[first] != orbits[second]:  # Rem's union-find algorithm, with splicing
            if orbits[first] < orbits[second]:
                first, second = second, first
            parent = orbits[first]
            orbits[first] = orbits[second]
            first = parent
    for vertex in range(len(orbits)):
        orbits[vertex] = orbits[orbits[vertex]]


def _serialize_graph(graph: _Graph, vertices: np.ndarray) -> bytes:
    """Return the vertex count, vertex labels and labeled arcs as bytes, with `vertices[i]` renumbered to `i`."""
    arcs, _, _ = graph.topology
    new_ids = vertices.argsort()
    arc_keys = new_ids[arcs[:, 0]] * len(vertices) + new_ids[arcs[:, 1]]
    arc_order = arc_keys.argsort()
    return np.concatenate([[len(vertices)], graph.labels[vertices], arc_keys[arc_order], arcs[arc_order, 2]]).tobytes()
