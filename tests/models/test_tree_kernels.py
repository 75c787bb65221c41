"""The kernel matrices of the tree kernels, compared with explicit histograms."""

from collections import Counter
from itertools import chain

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ntbench
from ntbench.errors import TooLargeError
from ntbench.models.classical import tree_histograms
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, build_graph_set, depths, generate_molecules, redundancies, small_graphs
from tests.helpers.kernels import compute_kernel_matrix, compute_kernel_parts
from tests.helpers.oracles import build_canonical_trees, build_neighborhood_tree, get_canonical_form


def compute_subtree_matrix(histograms):
    return [[sum(row[tree] * column[tree] for tree in row) for column in histograms] for row in histograms]


def compute_assignment_matrix(histograms):
    return [[(row & column).total() for column in histograms] for row in histograms]


def count_explicit_trees(graph, depth, k):
    labels = dict(graph.nodes(data="label"))
    graph = add_labels(graph, list(labels.values()))  # resets the edge labels, which the kernels ignore by default
    return Counter(
        (height, get_canonical_form(build_neighborhood_tree(graph, vertex, height, k), labels.get))
        for vertex in graph
        for height in range(depth + 1)
    )


def count_networkx_colors(graph, depth):
    colors_by_vertex = nx.weisfeiler_lehman_subgraph_hashes(
        graph.to_undirected(), node_attr="label", iterations=depth, include_initial_labels=True
    )
    return Counter((iteration, color) for colors in colors_by_vertex.values() for iteration, color in enumerate(colors))


@settings(max_examples=30)
@given(st.lists(small_graphs(), min_size=1, max_size=4), depths, redundancies)
def test_nt_kernels_match_histograms_of_explicit_trees(graphs, depth, k):
    data = build_graph_set(graphs)
    histograms = [count_explicit_trees(graph, depth, k) for graph in graphs]
    assert compute_kernel_matrix("nt-subtree", data, depth=depth, k=k).tolist() == compute_subtree_matrix(histograms)
    assert compute_kernel_matrix("nt-oa", data, depth=depth, k=k).tolist() == compute_assignment_matrix(histograms)


def count_vertex_features(graph, depth, k, closure_labels, pair_hops):
    """Return two lists with a Counter per vertex: of its trees, and of the pairs that end at it."""
    trees = build_canonical_trees([graph], range(depth + 1), k, closure_labels=closure_labels)
    tree_counts = [Counter(enumerate(vertex_trees)) for vertex_trees in trees]
    pair_counts = [
        Counter(
            (height, trees[vertex][height], trees[source][height], distance)
            for source, distance in nx.single_target_shortest_path_length(graph, vertex, pair_hops).items()
            for height in (0, 1)
        )
        for vertex in graph
    ]
    return tree_counts, pair_counts


@settings(max_examples=40)
@given(
    graphs=st.lists(small_graphs(), min_size=1, max_size=3),
    level=st.sampled_from(["graph", "vertex"]),
    depth=st.integers(1, 3),
    k=redundancies,
    closure_labels=st.booleans(),
    coarse_labels=st.booleans(),
    pair_hops=st.integers(1, 3),
)
def test_nt_kernels_with_edge_labels_and_pairs_match_explicit_histograms(
    graphs, level, depth, k, closure_labels, coarse_labels, pair_hops
):
    labels = np.array([label for graph in graphs for _, label in graph.nodes(data="label")])
    data = build_graph_set(
        graphs,
        np.arange(len(graphs) if level == "graph" else len(labels)) + 0.5,
        vertex_labels=np.column_stack(np.divmod(labels, 2)),
        level=level,
        task="regression",
    )
    coarse_graphs = [graph.copy() for graph in graphs]
    for graph in coarse_graphs:
        nx.set_node_attributes(graph, {vertex: label // 2 for vertex, label in graph.nodes(data="label")}, "label")
    params = {"depth": depth, "k": k, "closure_labels": closure_labels, "pair_hops": pair_hops}

    for name, compute_matrix in [("nt-subtree", compute_subtree_matrix), ("nt-oa", compute_assignment_matrix)]:
        expected = np.zeros((2, data.num_items, data.num_items))
        for labeled_graphs in [graphs, coarse_graphs] if coarse_labels else [graphs]:
            counts_by_graph = [count_vertex_features(graph, **params) for graph in labeled_graphs]
            for part, part_counts in enumerate(zip(*counts_by_graph, strict=True)):
                if level == "graph":
                    expected[part] += compute_matrix([sum(counts, Counter()) for counts in part_counts])
                else:
                    expected[part] += compute_matrix(list(chain.from_iterable(part_counts)))
        actual = compute_kernel_parts(name, data, edge_labels=True, coarse_labels=coarse_labels, **params)
        assert actual.tolist() == expected.tolist()


def test_edge_labels_exclude_edge_attributes():
    graphs = [add_labels(nx.path_graph(2))] * 2
    data = build_graph_set(graphs, edge_attributes=[0.5, 0.5, 1.5, 1.5])
    assert compute_kernel_matrix("wl-oa", data, depth=1, edge_labels=True).tolist() == [[4, 4], [4, 4]]


def test_pairs_distinguish_graphs_of_equal_colors_and_have_no_expressivity_bound():
    hexagon = add_labels(nx.cycle_graph(6))
    two_triangles = add_labels(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3)))
    data = build_graph_set([hexagon, two_triangles])
    _, pair_matrix = compute_kernel_parts("wl-oa", data, pair_hops=2)
    assert pair_matrix.tolist() == [[60, 36], [36, 36]]
    model = find_model("wl-oa")
    assert model.get_expressivity_bound(data, model.Params(pair_hops=2)) is None


@pytest.mark.parametrize(("level", "max_pairs"), [("graph", 19), ("edge", 20)])
def test_too_many_pairs_are_rejected(monkeypatch, level, max_pairs):
    monkeypatch.setattr(tree_histograms, "MAX_TREE_PAIRS", max_pairs)
    targets = np.full(1 if level == "graph" else 20, 0.5)
    data = build_graph_set([add_labels(nx.complete_graph(5))], targets, level=level, task="regression")
    with pytest.raises(TooLargeError, match=f"more than {max_pairs} pairs .* Lower pair_hops"):
        compute_kernel_parts("wl-oa", data, pair_hops=1)


def test_wl_kernels_match_histograms_of_networkx_colors():
    graphs, _ = generate_molecules(120)  # enough for both the sparse and the dense product
    data = build_graph_set(graphs)
    histograms = [count_networkx_colors(graph, depth=3) for graph in graphs]
    assert compute_kernel_matrix("wl-subtree", data, depth=3).tolist() == compute_subtree_matrix(histograms)
    assert compute_kernel_matrix("wl-oa", data, depth=3).tolist() == compute_assignment_matrix(histograms)


def test_wl_oa_ignores_attributes_and_uses_counts_as_labels():
    hexagon = add_labels(nx.cycle_graph(6))
    two_triangles = add_labels(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3)))
    data = build_graph_set([hexagon, two_triangles], vertex_attributes=np.arange(12.0))
    assert compute_kernel_matrix("wl-oa", data, depth=1).tolist() == [[12, 12], [12, 12]]
    assert compute_kernel_matrix("wl-oa", data, depth=1, counts="triangles").tolist() == [[12, 0], [0, 12]]


def test_wl_oa_reaches_its_known_accuracy_on_nci1(real_data):
    result = ntbench.train("NCI1", models=["wl-oa"], set={"depth": 6}, repeats=1, jobs=1)
    assert result.summary["mean"][0] == pytest.approx(0.856, abs=0.012)
