"""Subgraph bags, vertex pairs, tuple graphs and permutations against NetworkX and their definitions."""

import operator
from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench import NtbenchError
from ntbench.structure.pairs import UNREACHABLE, compute_resistance_distances, compute_shortest_distances
from ntbench.structure.permutations import permute_vertices, permute_within_ranges
from ntbench.structure.subgraph_bags import build_subgraph_bag
from ntbench.structure.tuples import enumerate_connected_three_sets, enumerate_ordered_pairs, enumerate_two_sets
from tests.helpers.graphs import add_labels, build_graph_set, graph_lists


def build_union(graphs):
    """Return the disjoint union, with the vertex indices of a GraphSet."""
    union = nx.DiGraph()
    for graph in graphs:
        union.update(nx.relabel_nodes(graph, {vertex: vertex + len(union) for vertex in graph}))
    return union


def get_vertex_ranges(graphs):
    return [range(start, stop) for start, stop in pairwise(np.cumsum([0, *map(len, graphs)]))]


def list_pairs(graphs):
    return [pair for vertices in get_vertex_ranges(graphs) for pair in product(vertices, repeat=2)]


def convert_to_networkx(data):
    vertex_labels = data.vertex_features.categories[data.vertex_features.labels, 0]
    edge_labels = data.edge_features.categories[data.edge_features.labels, 0]
    graph = nx.DiGraph()
    graph.add_nodes_from((vertex, {"label": label}) for vertex, label in enumerate(vertex_labels))
    for source, destination, label in zip(*data.get_arcs(), edge_labels, strict=True):
        graph.add_edge(source, destination, label=label)
    return graph


def list_members(tuples):
    return list(map(tuple, tuples.members.tolist()))


def list_tuple_arcs(tuples, *positions):
    members = list_members(tuples)
    arcs = zip(*tuples.build_graph(*positions).get_arcs(), strict=True)
    return sorted((members[source], members[destination]) for source, destination in arcs)


@given(graph_lists, st.sampled_from(["marking", "deletion", "ego"]), st.integers(1, 3))
def test_build_subgraph_bag_has_the_marked_subgraph_of_every_vertex(graphs, policy, hops):
    union = build_union(graphs)
    copies, original_vertices, distances = build_subgraph_bag(build_graph_set(graphs), policy, hops)
    all_copies = convert_to_networkx(copies)
    marks = copies.vertex_features.attributes[copies.vertex_features.labels, -1]
    for vertices in get_vertex_ranges(graphs):
        for root in vertices:
            expected_distances = {vertex: int(vertex != root) for vertex in vertices}
            if policy == "ego":
                expected_distances = nx.single_source_shortest_path_length(union.reverse(), root, hops)
            expected = union.subgraph(expected_distances).copy()
            if policy == "deletion":
                expected.remove_edges_from([*expected.in_edges(root), *expected.out_edges(root)])

            rows, _ = copies.get_graph_vertices([root])
            actual = nx.relabel_nodes(all_copies.subgraph(rows), original_vertices.item)
            assert nx.utils.graphs_equal(actual, expected)
            assert dict(zip(original_vertices[rows], distances[rows], strict=True)) == expected_distances
            assert (marks[rows] == (original_vertices[rows] == root)).all()


@given(graph_lists)
def test_compute_shortest_distances_matches_networkx(graphs):
    lengths = dict(nx.shortest_path_length(build_union(graphs)))
    expected = [lengths[v].get(u, UNREACHABLE) for u, v in list_pairs(graphs)]
    assert compute_shortest_distances(build_graph_set(graphs)).tolist() == expected


@given(graph_lists)
def test_compute_resistance_distances_matches_networkx(graphs):
    union = nx.Graph(build_union(graphs))
    union.remove_edges_from(list(nx.selfloop_edges(union)))
    resistances = {}
    for component in nx.connected_components(union):
        resistances |= nx.resistance_distance(union.subgraph(component))
    expected = [resistances[u].get(v, UNREACHABLE) for u, v in list_pairs(graphs)]
    np.testing.assert_allclose(compute_resistance_distances(build_graph_set(graphs)), expected, atol=1e-6)


@given(graph_lists, st.sampled_from([0, 1]))
def test_ordered_pairs_are_adjacent_if_one_member_moves_along_an_arc(graphs, position):
    union = build_union(graphs)
    pairs = list_pairs(graphs)
    fixed_position = 1 - position
    expected_arcs = [
        (source, destination)
        for source, destination in product(pairs, repeat=2)
        if source[fixed_position] == destination[fixed_position]
        and union.has_edge(source[position], destination[position])
    ]
    tuples = enumerate_ordered_pairs(build_graph_set(graphs))
    assert list_members(tuples) == pairs
    assert list_tuple_arcs(tuples, position) == expected_arcs


@pytest.mark.parametrize(("size", "enumerate_sets"), [(2, enumerate_two_sets), (3, enumerate_connected_three_sets)])
@given(graphs=graph_lists)
def test_vertex_sets_are_adjacent_if_one_member_moves_along_an_edge(size, enumerate_sets, graphs):
    union = nx.Graph(build_union(graphs))
    expected_sets = [members for vertices in get_vertex_ranges(graphs) for members in combinations(vertices, size)]
    if size == 3:
        expected_sets = [members for members in expected_sets if nx.is_connected(union.subgraph(members))]
    expected_arcs = []
    for source, destination in product(expected_sets, repeat=2):
        difference = set(source) ^ set(destination)
        if len(difference) == 2 and union.has_edge(*difference):
            expected_arcs.append((source, destination))
    tuples = enumerate_sets(build_graph_set(graphs))
    assert list_members(tuples) == expected_sets
    assert list_tuple_arcs(tuples, *range(size)) == expected_arcs


@given(graph_lists, st.integers(0, 9))
def test_permute_vertices_returns_isomorphic_graphs(graphs, seed):
    permuted = convert_to_networkx(permute_vertices(build_graph_set(graphs), np.random.default_rng(seed)))
    for graph, vertices in zip(graphs, get_vertex_ranges(graphs), strict=True):
        assert nx.is_isomorphic(permuted.subgraph(vertices), graph, node_match=operator.eq, edge_match=operator.eq)


def test_permute_within_ranges_is_uniform():
    permutations = permute_within_ranges(np.arange(0, 18_001, 3), np.random.default_rng(0)).reshape(-1, 3) % 3
    _, counts = np.unique(permutations, axis=0, return_counts=True)
    assert counts == pytest.approx([1000] * 6, rel=0.1)


@pytest.mark.parametrize(
    ("algorithm", "graph", "message"),
    [
        (enumerate_ordered_pairs, nx.path_graph(10_001), "100,020,001 pairs of vertices; the limit"),
        (enumerate_connected_three_sets, nx.star_graph(1000), "neighbors or more; the limit"),
        (compute_resistance_distances, nx.path_graph(3000), "resistance=false"),
    ],
)
def test_an_input_above_the_size_limit_is_rejected(algorithm, graph, message):
    with pytest.raises(NtbenchError, match=message):
        algorithm(build_graph_set([add_labels(graph)]))
