from collections import Counter
from functools import cache

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ntbench import GraphSet, NtbenchError, build_dag, load_dataset
from ntbench.errors import TooLargeError
from ntbench.trees import build_kernels, closure
from ntbench.trees.config import DagConfig, DagKeywords
from tests.helpers.graphs import (
    add_labels,
    build_graph_set,
    depths,
    generate_molecules,
    graph_lists,
    readouts,
    redundancies,
)
from tests.helpers.oracles import (
    build_canonical_trees,
    compute_top_down_levels,
    get_all_subtrees,
    get_children,
    get_height,
)

merge_modes = st.sampled_from(["label", "vertex"])

# (nodes, edges) at (depth 3, k 0), (depth 5, k 0) and (depth 5, k 1), from an independent plain-Python implementation.
EXPECTED_DAG_SIZES = {
    "MUTAG": [(732, 1_679), (2_989, 6_452), (3_106, 6_664)],
    "NCI1": [(25_496, 64_528), (109_513, 233_258), (117_730, 249_605)],
    "PROTEINS": [(51_041, 193_192), (155_020, 470_440), (303_742, 1_013_872)],
    "ENZYMES": [(22_032, 83_426), (56_590, 169_643), (124_688, 415_764)],
    "IMDB-BINARY": [(9_603, 140_427), (9_603, 140_427), (27_881, 422_810)],
    "IMDB-MULTI": [(5_290, 66_861), (5_290, 66_861), (14_687, 205_797)],
}


def unfold_nodes(dag):
    """Return the canonical form of every node's subtree."""
    vertex_labels = dag.data.vertex_features.categories[:, 0]
    if dag.config.closure_labels:
        vertex_labels = list(zip(vertex_labels[dag.vertex_labels], map(tuple, dag.closures), strict=True))
    edge_labels = dag.data.edge_features.categories[:, 0]

    @cache
    def unfold_node(node):
        edges = range(dag.offsets[node], dag.offsets[node + 1])
        children = sorted((edge_labels[dag.edge_labels[edge]], unfold_node(dag.children[edge])) for edge in edges)
        return vertex_labels[dag.labels[node]], tuple(children)

    return [unfold_node(node) for node in range(dag.num_nodes)]


def unfold_roots(dag):
    forms = unfold_nodes(dag)
    return [[forms[root] for root in roots] for roots in dag.pooled_roots]


def get_pooled_heights(depth, readout):
    return range(depth + 1) if readout == "all" else [depth]


def replace_vertices_by_labels(form, graph, closure_labels):
    node_label, edges = form
    children = sorted((label, replace_vertices_by_labels(child, graph, closure_labels)) for label, child in edges)
    if closure_labels:
        (_, vertex), pair = node_label
        return (graph.nodes[vertex]["label"], pair), tuple(children)
    _, vertex = node_label
    return graph.nodes[vertex]["label"], tuple(children)


@pytest.mark.parametrize("closure_labels", [False, True])
@settings(max_examples=300)
@given(graph_lists, depths, redundancies, merge_modes, readouts, st.integers(1, 3))
def test_build_dag_matches_definition_1(closure_labels, graphs, depth, k, merge, readout, threads):
    config = {"depth": depth, "k": k, "merge": merge, "readout": readout, "closure_labels": closure_labels}
    dag = build_dag(build_graph_set(graphs), threads=threads, **config)
    heights = get_pooled_heights(depth, readout)
    expected_nodes = get_all_subtrees(build_canonical_trees(graphs, heights, k, merge, closure_labels))
    assert unfold_roots(dag) == build_canonical_trees(graphs, heights, k, closure_labels=closure_labels)
    assert dag.num_nodes == len(expected_nodes)
    assert dag.num_edges == sum(len(get_children(form)) for form in expected_nodes)
    assert dag.levels.tolist() == [get_height(form) for form in unfold_nodes(dag)]


@given(graph_lists, depths, redundancies, readouts, st.booleans())
def test_top_down_levels_match_algorithm_2_on_each_graph(graphs, depth, k, readout, closure_labels):
    heights = get_pooled_heights(depth, readout)
    expected = Counter()
    for graph in graphs:
        forms = get_all_subtrees(build_canonical_trees([graph], heights, k, "vertex", closure_labels))
        for form, level in compute_top_down_levels(forms).items():
            expected[replace_vertices_by_labels(form, graph, closure_labels), level] += 1
    config = {"depth": depth, "k": k, "readout": readout, "closure_labels": closure_labels}
    dag = build_dag(build_graph_set(graphs), merge="vertex", levels="top-down", **config)
    assert Counter(zip(unfold_nodes(dag), dag.levels, strict=True)) == expected


@pytest.mark.parametrize(
    ("structure", "label_count", "depth"),
    [(nx.wheel_graph(150), 40, 2), (nx.path_graph(14), 2, 12)],
    ids=["high degree", "deep trees"],
)
def test_build_dag_matches_definition_1_on_extreme_graphs(structure, label_count, depth):
    graph = add_labels(structure, np.random.default_rng(0).integers(label_count, size=len(structure)).tolist())
    dag = build_dag(build_graph_set([graph]), depth=depth, k=1)
    assert unfold_roots(dag) == build_canonical_trees([graph], [depth], 1)
    assert len(set(unfold_nodes(dag))) == dag.num_nodes


@pytest.mark.parametrize("name", EXPECTED_DAG_SIZES)
def test_build_dag_has_the_expected_sizes_on_tu_datasets(real_data, name):
    data = load_dataset(name, features="labels")
    dags = [build_dag(data, depth=depth, k=k) for depth, k in [(3, 0), (5, 0), (5, 1)]]
    assert [(dag.num_nodes, dag.num_edges) for dag in dags] == EXPECTED_DAG_SIZES[name]


@given(st.integers(1, 12), st.integers(0, 99), depths, redundancies, merge_modes, readouts)
def test_closure_labels_do_not_change_the_dag_of_a_forest(vertex_count, seed, depth, k, merge, readout):
    forest = nx.random_labeled_rooted_forest(vertex_count, seed=seed)
    data = build_graph_set([add_labels(forest, [vertex % 2 for vertex in range(vertex_count)])])
    config = {"depth": depth, "k": k, "merge": merge, "readout": readout}
    plain_dag = build_dag(data, **config)
    dag = build_dag(data, closure_labels=True, **config)
    assert plain_dag.closures is None
    assert not dag.closures.any()
    assert (dag.num_nodes, dag.num_edges) == (plain_dag.num_nodes, plain_dag.num_edges)


def test_closure_pairs_are_not_capped():
    data = build_graph_set([add_labels(nx.complete_multipartite_graph(2, 1, 300))])
    dag = build_dag(data, depth=2, k=0, closure_labels=True)
    assert dag.closures.max(axis=0).tolist() == [300, 300]


def test_compute_radix_rejects_codes_that_would_overflow():
    data = build_graph_set([add_labels(nx.star_graph(3))])
    assert closure.compute_radix(data, label_count=2**58) == 4
    with pytest.raises(TooLargeError, match="do not fit in 64 bits"):
        closure.compute_radix(data, label_count=2**59)


def test_build_dag_does_not_merge_subtrees_whose_hashes_collide():
    # Among 400,000 hashes of 31 bits, about forty pairs are equal.
    leaf_count = 200_000
    leaves = np.arange(leaf_count)
    edges = np.column_stack([leaves, leaf_count + leaves])
    labels = np.concatenate([leaves + 1, np.zeros(leaf_count, int)])
    data = GraphSet.from_edges(edges, np.zeros(2 * leaf_count), vertex_labels=labels)
    assert build_dag(data, depth=1, k=0).num_nodes == 2 * leaf_count


def test_1_redundant_trees_distinguish_a_hexagon_from_two_triangles_but_unfolding_trees_do_not():
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    data = build_graph_set([add_labels(nx.cycle_graph(6)), add_labels(triangles)])
    assert len(set(build_dag(data, depth=3, k=1).roots)) == 2
    assert len(set(build_dag(data, depth=3, k="full").roots)) == 1


def test_unfolding_trees_partition_vertices_like_the_weisfeiler_leman_test():
    graphs, _ = generate_molecules(20)
    colors = [
        hashes[-1]
        for graph in graphs
        for hashes in nx.weisfeiler_lehman_subgraph_hashes(graph.to_undirected(), None, "label", 3).values()
    ]
    roots = build_dag(build_graph_set(graphs), depth=3, k="full").roots
    joint_class_count = len(set(zip(roots, colors, strict=True)))
    assert len(set(roots)) == joint_class_count
    assert len(set(colors)) == joint_class_count


@pytest.mark.parametrize(("k", "expected"), [(0, [1, 2, 4, 7, 9, 10, 10, 10]), (1, [1, 1, 3, 5, 9, 10, 10, 10])])
def test_trees_distinguish_the_expected_number_of_csl_classes_at_each_depth(k, expected):
    data = load_dataset("CSL")
    assert [len(set(build_dag(data, depth=depth, k=k).roots)) for depth in range(1, 9)] == expected


@pytest.mark.parametrize("k", [0, 2, "full"])
@pytest.mark.parametrize("is_single_graph", [False, True])
@pytest.mark.parametrize("closure_labels", [False, True])
def test_build_dag_does_not_depend_on_the_thread_count(k, is_single_graph, closure_labels):
    graphs = [add_labels(nx.barabasi_albert_graph(300, 2, seed=0))] if is_single_graph else generate_molecules(60)[0]
    data = build_graph_set(graphs)
    config = {"depth": 4, "k": k, "readout": "all", "closure_labels": closure_labels}
    expected = build_dag(data, threads=1, **config)
    # Under the tight limit, threads exceed their shares, so the main thread completes their shards.
    tight_limit = expected.num_nodes + expected.num_edges
    for threads, max_size in [(2, 10**8), (7, 10**8), (5, tight_limit)]:
        progress = []
        actual = build_dag(data, threads=threads, max_dag_size=max_size, on_progress=progress.append, **config)
        assert sum(progress) == data.num_vertices
        for name in (
            "labels",
            "levels",
            "offsets",
            "children",
            "edge_labels",
            "pooled_roots",
            "vertex_labels",
            "closures",
        ):
            assert_array_equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize("threads", [1, 3])
def test_build_dag_rejects_a_dag_above_max_dag_size(threads):
    data = build_graph_set(generate_molecules(60)[0])
    dag = build_dag(data, depth=4, k=2)
    with pytest.raises(TooLargeError, match="Lower depth or k"):
        build_dag(data, depth=4, k=2, threads=threads, max_dag_size=dag.num_nodes + dag.num_edges - 1)


def test_max_dag_size_bounds_the_memory_of_a_build(monkeypatch):
    build_trees = build_kernels.build_trees
    key_capacities = []

    def record_capacity(table, *arguments):
        *_, keys = table
        key_capacities.append(len(keys))
        return build_trees(table, *arguments)

    monkeypatch.setattr(build_kernels, "build_trees", record_capacity)
    data = build_graph_set([add_labels(nx.gnm_random_graph(2000, 8000, seed=0))])
    with pytest.raises(TooLargeError):
        build_dag(data, depth=8, k=3, max_dag_size=100_000)
    assert max(key_capacities) <= 200_000


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"depth": 0}, "depth should be greater than or equal to 1, got 0"),
        ({"k": -1}, "k should be a whole number from 0, or 'full', got -1"),
        ({"merge": "labels"}, "merge should be 'label' or 'vertex'"),
        ({"levels": "top-down"}, "needs merge=vertex"),
        ({"dept": 3}, "Did you mean 'depth'"),
        ({"threads": 0}, "threads should be an integer of at least 1, got 0"),
    ],
)
def test_build_dag_names_an_invalid_keyword(config, message):
    with pytest.raises(NtbenchError, match=message):
        build_dag(build_graph_set([add_labels(nx.path_graph(2))]), **config)


def test_dag_keywords_are_the_fields_of_dag_config():
    assert DagKeywords.__optional_keys__ == DagConfig.model_fields.keys()
