"""Graphs whose vertices are tuples or sets of vertices. Two are adjacent if one member moves along one edge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.structure.adjacency import build_simple_adjacency
from ntbench.structure.pairs import get_pair_offsets

MAX_CANDIDATE_ARCS = 200_000_000  # replacements of a member by a neighbor, over all tuples


@dataclass(frozen=True, eq=False)
class VertexTuples:
    """Tuples of vertices in lexicographic order, and so grouped by graph. A set is stored as its ascending tuple."""

    data: GraphSet
    members: np.ndarray  # [tuples, k]
    are_sets: bool

    def find_indices(self, members: np.ndarray) -> np.ndarray:
        """Return the index of each row of `members`. Every row must be one of the tuples."""
        return np.searchsorted(self._keys, _encode_tuples(members, _get_key_base(self.data)))

    def build_graph(self, *positions: int) -> GraphSet:
        """Build the graph on the tuples.

        A tuple's in-neighbors are the tuples that result from replacing its member at one of `positions` by an
        in-neighbor of that member. For sets, directions are ignored. A graph of the result may have no vertex.
        """
        data = self.data
        offsets, neighbors = build_simple_adjacency(data) if self.are_sets else (data.edge_offsets, data.neighbours)
        candidate_count = int(np.diff(offsets)[self.members[:, positions]].sum())
        _check_candidate_count(data, candidate_count)
        edge_offsets = np.zeros(len(self.members) + 1, np.int64)
        sources = np.empty(candidate_count, np.int32)
        tuple_offsets = np.searchsorted(self.members[:, 0], np.arange(data.num_vertices + 1))
        tuples = self.members, self._keys, tuple_offsets, _get_key_base(data), self.are_sets
        _fill_tuple_arcs(tuples, np.array(positions), offsets, neighbors.astype(np.int64), edge_offsets, sources)
        arc_count = edge_offsets[-1]
        return GraphSet(
            name=data.name,
            graph_offsets=tuple_offsets[data.graph_offsets],
            edge_offsets=edge_offsets,
            neighbours=sources[:arc_count].copy(),
            vertex_features=Features.create_empty(len(self.members)),
            edge_features=Features.create_empty(arc_count),
        )

    @cached_property
    def _keys(self) -> np.ndarray:
        return _encode_tuples(self.members, _get_key_base(self.data))


def enumerate_ordered_pairs(data: GraphSet) -> VertexTuples:
    """List all ordered pairs of vertices of the same graph, (v, v) included."""
    get_pair_offsets(data)  # It raises if there are too many.
    second, first = data.get_graph_vertices(np.arange(len(data)).repeat(np.diff(data.graph_offsets)))
    return VertexTuples(data, np.column_stack([first, second]), are_sets=False)


def enumerate_two_sets(data: GraphSet) -> VertexTuples:
    """List all sets of two vertices of the same graph."""
    members = enumerate_ordered_pairs(data).members
    return VertexTuples(data, members[members[:, 0] < members[:, 1]], are_sets=True)


def enumerate_connected_three_sets(data: GraphSet) -> VertexTuples:
    """List all sets of three vertices that induce a connected subgraph: a center and two of its neighbors."""
    offsets, neighbors = build_simple_adjacency(data)
    degrees = np.diff(offsets)
    _check_candidate_count(data, degrees.astype(float) ** 2 @ degrees / 2)  # a lower bound: replacing only the centers
    centers = np.arange(data.num_vertices).repeat(degrees)
    second_arcs, first_arcs = expand_ranges(offsets, centers)
    paths = np.column_stack([centers[first_arcs], neighbors[first_arcs], neighbors[second_arcs]])
    members = np.sort(paths[first_arcs < second_arcs])
    _, distinct_rows = np.unique(_encode_tuples(members, _get_key_base(data)), return_index=True)
    return VertexTuples(data, members[distinct_rows], are_sets=True)


def _check_candidate_count(data: GraphSet, candidate_count: float) -> None:
    if candidate_count > MAX_CANDIDATE_ARCS:
        raise TooLargeError(
            f"The vertex tuples of {data.name} have about {candidate_count:,.0f} neighbors or more; the limit is "
            f"{MAX_CANDIDATE_ARCS:,}. Use fewer, smaller or sparser graphs."
        )


def _get_key_base(data: GraphSet) -> int:
    return 2 * int(np.diff(data.graph_offsets).max())


@njit(cache=True, nogil=True)
def _encode_tuples(members: np.ndarray, base: int) -> np.ndarray:
    return np.array([_encode_tuple(row, base) for row in members], np.int64)


@njit(cache=True, inline="always")
def _encode_tuple(members: np.ndarray, base: int) -> int:
    """Return a key that preserves lexicographic order, given that the members differ by less than `base / 2`."""
    key = members[0]
    for position in range(1, len(members)):
        key = key * base + members[position] - members[0]
    return key


@njit(inline="always")
def _sort_members(members: np.ndarray) -> None:
    """Sort in place by insertion, which allocates nothing."""
    for end in range(1, len(members)):
        for index in range(end, 0, -1):
            smaller = min(members[index - 1], members[index])
            members[index] = max(members[index - 1], members[index])
            members[index - 1] = smaller


@njit(cache=True, nogil=True)
def _fill_tuple_arcs(
    tuples: tuple[np.ndarray, np.ndarray, np.ndarray, int, bool],
    positions: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    edge_offsets: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Write the CSR in-neighbors of the tuples to `edge_offsets` and `sources`.

    The tuples whose first member is v are those from `tuple_offsets[v]` to `tuple_offsets[v + 1]`.
    """
    members, keys, tuple_offsets, base, are_sets = tuples
    candidate = np.empty(members.shape[1], np.int64)
    arc_count = 0
    for row in range(len(members)):
        for position in positions:
            member = members[row, position]
            for arc in range(offsets[member], offsets[member + 1]):
                for index in range(len(candidate)):
                    candidate[index] = neighbors[arc] if index == position else members[row, index]
                if are_sets:
                    _sort_members(candidate)
                key = _encode_tuple(candidate, base)
                start = tuple_offsets[candidate[0]]
                stop = tuple_offsets[candidate[0] + 1]
                source = start + np.searchsorted(keys[start:stop], key)
                if source < stop and keys[source] == key:
                    sources[arc_count] = source
                    arc_count += 1
        edge_offsets[row + 1] = arc_count
