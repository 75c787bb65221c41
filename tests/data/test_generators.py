"""The synthetic datasets, checked against their definitions."""

import networkx as nx
import numpy as np
import pytest

from ntbench import NtbenchError, load_dataset
from ntbench.data.generators import transfer
from ntbench.data.generators.cuts import generate_cut_graphs
from ntbench.data.generators.graph_builders import build_example_c9, build_example_c10
from ntbench.data.splitting.partition import make_partition
from ntbench.expressivity.exact.vertex_tests import classify_by_wl

CUT_GRAPH_STRIDE = 7  # brute-force checks use every seventh graph


@pytest.fixture(scope="module")
def cut_vertices():
    return load_dataset("CutVertices")


@pytest.fixture(scope="module")
def cut_graph_groups():
    return np.array([graph.group for graph in generate_cut_graphs()])


@pytest.fixture
def few_trees(monkeypatch):
    """Make NeighborsMatch small. The catalog tests load it at its full size."""
    monkeypatch.setattr(transfer, "_TREE_COUNT", 200)


def to_networkx(data):
    """Return the disjoint union of the graphs of `data`, as an undirected graph."""
    return nx.Graph(np.column_stack(data.get_arcs()).tolist())


def iter_graphs(data, stride):
    """Yield `(index, graph)` for every `stride`-th graph. Vertices keep their indices in `data`."""
    union = to_networkx(data)
    for index in range(0, len(data), stride):
        vertices, _ = data.get_graph_vertices([index])
        yield index, nx.Graph(union.subgraph(vertices.tolist()))


def get_vertex_categories(data):
    return data.vertex_features.categories[data.vertex_features.labels]


def get_class_value(data, item):
    return int(data.classes[data.targets[item]])


def test_csl_has_ten_balanced_classes_of_circulant_graphs():
    data = load_dataset("csl")
    assert np.bincount(data.targets).tolist() == [15] * 10
    for index, graph in iter_graphs(data, stride=14):
        expected = nx.circulant_graph(41, [1, get_class_value(data, index)])
        assert nx.vf2pp_is_isomorphic(graph, expected)


def test_csl_graphs_have_distinct_vertex_orders():
    adjacency_lists = load_dataset("csl").neighbours.reshape(150, -1) % 41
    assert len(np.unique(adjacency_lists, axis=0)) == 150


def test_cut_vertices_target_is_whether_removal_disconnects_graph(cut_vertices):
    for _, graph in iter_graphs(cut_vertices, CUT_GRAPH_STRIDE):
        for vertex in graph:
            expected = not nx.is_connected(nx.restricted_view(graph, nodes=[vertex], edges=[]))
            assert cut_vertices.targets[vertex] == expected


def test_cut_edges_target_is_whether_removal_disconnects_graph():
    data = load_dataset("CutEdges")
    endpoints = data.edge_items.endpoints
    for _, graph in iter_graphs(data, CUT_GRAPH_STRIDE):
        for item in np.flatnonzero(np.isin(endpoints[:, 0], list(graph))):
            edge = tuple(endpoints[item].tolist())
            expected = not nx.is_connected(nx.restricted_view(graph, nodes=[], edges=[edge]))
            assert data.targets[item] == expected


def test_cut_graph_groups_are_wl_equivalence_classes(cut_vertices, cut_graph_groups):
    colors = classify_by_wl(cut_vertices, None)
    np.testing.assert_array_equal(cut_graph_groups[:, None] == cut_graph_groups, colors[:, None] == colors)


@pytest.mark.parametrize("requested_fold_count", [None, 3])
def test_cut_graph_folds_keep_groups_together(cut_vertices, cut_graph_groups, requested_fold_count):
    all_groups = np.unique(cut_graph_groups).tolist()
    for fold in make_partition(cut_vertices, None, requested_fold_count, default_fold_count=10, seed=0).folds:
        groups = fold.map(lambda items: np.unique(cut_graph_groups[cut_vertices.get_item_graphs(items)]))
        assert sorted([*groups.train, *groups.validation, *groups.test]) == all_groups


def test_example_c9_is_cycle_with_hub():
    expected = nx.cycle_graph(12)
    expected.add_edges_from(("hub", vertex) for vertex in range(0, 12, 3))
    actual, _ = build_example_c9(m=3, k=2)
    assert nx.is_isomorphic(nx.Graph(actual), expected)


def test_example_c10_is_two_cycles_with_bridge():
    _, actual = build_example_c10(m=3)
    assert nx.is_isomorphic(nx.Graph(actual), nx.barbell_graph(3, 0))


@pytest.mark.parametrize("radius", [2, 4])
def test_ring_transfer_target_is_label_at_radius(radius):
    data = load_dataset(f"ringtransfer-{radius}")
    graph = to_networkx(data)
    labels = get_vertex_categories(data)[:, 0]
    for root in np.flatnonzero(data.targets >= 0):
        (opposite_vertex,) = nx.descendants_at_distance(graph, root, radius)
        assert labels[opposite_vertex] == get_class_value(data, root) + 1


@pytest.mark.parametrize("radius", [2, 4])
def test_neighbors_match_target_is_value_of_matching_leaf_at_radius(few_trees, radius):
    data = load_dataset(f"NeighborsMatch-{radius}")
    graph = to_networkx(data)
    keys, values = get_vertex_categories(data).T
    for root in np.flatnonzero(data.targets >= 0):
        leaves = nx.descendants_at_distance(graph, root, radius)
        (matching_leaf,) = (leaf for leaf in leaves if keys[leaf] == keys[root])
        assert values[matching_leaf] == get_class_value(data, root) + 1


def test_neighbors_match_can_be_directed(few_trees):
    assert load_dataset("NeighborsMatch-2", directed=True).directed


def test_neighbors_match_rejects_radius_out_of_range():
    with pytest.raises(NtbenchError, match="must be from 2 to 8, got 30"):
        load_dataset("NeighborsMatch-30")


def count_cycles_through(graph, start, length):
    """Count the closed paths from `start` by depth-first search. Each cycle is found once per direction."""
    paths = [[start]]
    for _ in range(length - 1):
        paths = [[*path, vertex] for path in paths for vertex in graph[path[-1]] if vertex not in path]
    return sum(graph.has_edge(path[-1], start) for path in paths) // 2


def test_cycle_counts_match_definition():
    data = load_dataset("CycleCounts")
    for index, graph in iter_graphs(data, stride=37):
        expected = [[count_cycles_through(graph, vertex, length) for length in range(3, 7)] for vertex in sorted(graph)]
        assert data.targets[sorted(graph)].tolist() == expected
        assert nx.is_regular(graph) == (index % 2 == 0)


def test_cycle_counts_split_keeps_graphs_whole():
    data = load_dataset("CycleCounts")
    (fold,) = make_partition(data, None, None, default_fold_count=10, seed=0).folds
    graphs = fold.map(lambda vertices: np.unique(data.get_vertex_graphs(vertices)))
    assert [len(graphs.train), len(graphs.validation), len(graphs.test)] == [420, 60, 120]
    assert np.mean(graphs.test % 2) == 0.5


def test_cycle_counts_are_never_features():
    data = load_dataset("CycleCounts", features="all", target="cycles_3")
    assert data.task.columns == ("cycles_3",)
    assert data.uses_degrees
