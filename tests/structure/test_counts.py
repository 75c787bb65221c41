"""Substructure counts, closed walks, distances and overlaps against NetworkX."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.errors import TooLargeError
from ntbench.structure import distances, limits
from ntbench.structure.counts import count_cliques, count_cycles
from ntbench.structure.overlaps import compute_overlap_sizes
from ntbench.structure.walks import count_closed_walks
from tests.helpers.graphs import add_labels, build_graph_set, graph_lists

medium_graphs = st.builds(nx.gnp_random_graph, st.integers(6, 11), st.floats(0.15, 0.9), st.integers(0, 999))
mixed_graph_lists = graph_lists | st.lists(medium_graphs.map(add_labels), min_size=1, max_size=2)


def build_simple_union(graphs):
    union = nx.disjoint_union_all(graphs).to_undirected()
    union.remove_edges_from(list(nx.selfloop_edges(union)))
    return union


def count_by_vertex_and_size(substructures, vertex_count, max_size):
    counts = np.zeros((vertex_count, max_size + 1), int)
    for members in substructures:
        if len(members) <= max_size:
            counts[members, len(members)] += 1
    return counts[:, 3:].tolist()


@pytest.mark.parametrize(
    ("count", "enumerate_substructures"),
    [(count_cliques, nx.enumerate_all_cliques), (count_cycles, nx.chordless_cycles)],
    ids=["cliques", "cycles"],
)
@given(graphs=mixed_graph_lists, max_size=st.integers(3, 7))
def test_substructure_counts_match_networkx(count, enumerate_substructures, graphs, max_size):
    union = build_simple_union(graphs)
    expected = count_by_vertex_and_size(enumerate_substructures(union), len(union), max_size)
    assert count(build_graph_set(graphs), max_size).tolist() == expected


@given(mixed_graph_lists, st.integers(1, 7))
def test_count_closed_walks_matches_the_diagonals_of_adjacency_powers(graphs, max_length):
    adjacency = nx.to_numpy_array(nx.disjoint_union_all(graphs))
    expected = [np.linalg.matrix_power(adjacency, length).diagonal().tolist() for length in range(1, max_length + 1)]
    assert count_closed_walks(build_graph_set(graphs), max_length).T.tolist() == expected


@given(mixed_graph_lists, st.integers(1, 5))
def test_find_pairs_within_matches_networkx(graphs, hops):
    expected = [
        (source, destination, length)
        for source, lengths in nx.all_pairs_shortest_path_length(nx.disjoint_union_all(graphs), hops)
        for destination, length in lengths.items()
        if length
    ]
    offsets, sources, lengths = distances.find_pairs_within(build_graph_set(graphs), hops)
    destinations = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    assert sorted(zip(sources, destinations, lengths, strict=True)) == sorted(expected)


@given(mixed_graph_lists)
def test_compute_overlap_sizes_matches_the_subgraph_of_common_closed_neighbors(graphs):
    data = build_graph_set(graphs)
    union = build_simple_union(graphs)
    overlaps = [union.subgraph({u, *union[u]} & {v, *union[v]}) for u, v in zip(*data.get_arcs(), strict=True)]
    vertex_counts, edge_counts = compute_overlap_sizes(data)
    assert vertex_counts.tolist() == [overlap.number_of_nodes() for overlap in overlaps]
    assert edge_counts.tolist() == [overlap.number_of_edges() for overlap in overlaps]


@pytest.mark.parametrize(
    ("algorithm", "arguments"),
    [(count_cliques, [5]), (count_cycles, [6]), (count_closed_walks, [6]), (compute_overlap_sizes, [])],
)
def test_step_limit_applies_per_graph_and_names_the_graph(algorithm, arguments, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 2000)
    cycles = [add_labels(nx.cycle_graph(5))] * 200
    algorithm(build_graph_set(cycles), *arguments)
    with pytest.raises(TooLargeError, match="more than 2,000 steps in graph 200"):
        algorithm(build_graph_set([*cycles, add_labels(nx.complete_graph(20))]), *arguments)


def test_find_pairs_within_rejects_too_many_pairs():
    with pytest.raises(TooLargeError, match="Lower hops"):
        distances.find_pairs_within(build_graph_set([add_labels(nx.star_graph(20))]), 2, max_pairs=100)
