import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ntbench import NtbenchError, build_dag
from ntbench.backend import dgl, get_destination_count, get_edges, get_node_count, get_node_data, get_relation_graph
from ntbench.data.graphs.features import Features
from ntbench.trees.batch import select_distinct_rows
from tests.helpers.graphs import (
    add_labels,
    build_graph_set,
    depths,
    generate_molecules,
    graph_lists,
    readouts,
    redundancies,
)
from tests.helpers.oracles import build_canonical_trees, get_all_subtrees

MOLECULES = build_graph_set(generate_molecules(5)[0])


def unfold_rows(batch):
    """Return the canonical form of every row's subtree, using only DGL's public interface."""
    label_data = batch.nodes["labels"].data
    label_table = label_data["categories"][:, 0].tolist()
    if "closure" in label_data:
        label_table = list(zip(label_table, map(tuple, label_data["closure"].tolist()), strict=True))
    edge_categories = batch.nodes["edge_labels"].data["categories"][:, 0]
    forms = []
    for level in range(len(batch.etypes) + 1):
        labels = [label_table[label] for label in batch.nodes[f"nodes_{level}"].data["label"].tolist()]
        children_by_parent = [[] for _ in labels]
        if level:
            sources, parents = batch.edges(etype=f"level_{level}")
            rows = batch.nodes[f"children_{level}"].data["row"][sources].tolist()
            edge_labels = edge_categories[batch.edges[f"level_{level}"].data["label"]].tolist()
            for row, parent, edge_label in zip(rows, parents.tolist(), edge_labels, strict=True):
                # This raises an IndexError unless the child is on a lower level.
                children_by_parent[parent].append((edge_label, forms[row]))
        forms += [(label, tuple(sorted(children))) for label, children in zip(labels, children_by_parent, strict=True)]
    return forms


def describe_relation_graph(graph):
    sources, destinations = graph.edges()
    return {
        "types": [graph.canonical_etypes, graph.srctypes, graph.dsttypes],
        "node_counts": [graph.num_src_nodes(), graph.num_dst_nodes()],
        "edges": [sources.tolist(), destinations.tolist()],
        "data": [graph.srcdata["row"].tolist(), graph.dstdata["id"].tolist(), graph.edata["label"].tolist()],
    }


@given(graph_lists, depths, redundancies, readouts, st.booleans(), st.data())
def test_heterograph_holds_exactly_the_trees_of_its_graphs(graphs, depth, k, readout, closure_labels, sampler):
    dag = build_dag(build_graph_set(graphs), depth=depth, k=k, readout=readout, closure_labels=closure_labels)
    for _ in range(2):  # The second batch reuses the scratch buffers of the first.
        graph_indices = sampler.draw(st.lists(st.integers(0, len(graphs) - 1), min_size=1, max_size=4))
        selected_graphs = [graphs[index] for index in graph_indices]
        expected_trees = build_canonical_trees(
            selected_graphs, dag.config.pooled_depths, k, closure_labels=closure_labels
        )
        expected_graph_index = [position for position, graph in enumerate(selected_graphs) for _ in graph]

        batch = dag.heterograph(graph_indices)
        forms = unfold_rows(batch)
        vertex_data = batch.nodes["vertices"].data
        assert [[forms[row] for row in rows] for rows in vertex_data["roots"].tolist()] == expected_trees
        assert vertex_data["graph"].tolist() == expected_graph_index
        assert sorted(forms) == sorted(get_all_subtrees(expected_trees))
        assert batch.num_nodes("graphs") == len(graph_indices)
        assert batch.num_nodes("labels") == len({label for label, _ in forms})


@given(graph_lists, depths)
def test_get_relation_graph_matches_dgl_slicing(graphs, depth):
    batch = build_dag(build_graph_set(graphs), depth=depth).heterograph()
    for relation in batch.canonical_etypes:
        _, edge_type, _ = relation
        expected = describe_relation_graph(batch[relation])
        actual = get_relation_graph(batch, relation)
        assert describe_relation_graph(actual) == expected
        assert describe_relation_graph(actual[relation]) == expected
        assert describe_relation_graph(actual[edge_type]) == expected


@pytest.mark.parametrize("depth", [1, 3, 12])
def test_heterograph_has_one_edge_type_per_level_even_if_it_is_empty(depth):
    dag = build_dag(MOLECULES, depth=depth, k=0)
    batch = dag.heterograph()
    expected_types = {(f"children_{level}", f"level_{level}", f"nodes_{level}") for level in range(1, depth + 1)}
    assert set(batch.canonical_etypes) == expected_types
    assert batch.num_edges() == dag.num_edges
    for level in range(depth + 1):
        assert sorted(batch.nodes[f"nodes_{level}"].data["id"].tolist()) == (dag.levels == level).nonzero()[0].tolist()


def test_heterograph_round_trips_through_save_graphs():
    batch = build_dag(MOLECULES, depth=11, k=1, readout="all").heterograph()
    dgl.save_graphs("dag.bin", [batch])
    (loaded,), _ = dgl.load_graphs("dag.bin")
    assert unfold_rows(loaded) == unfold_rows(batch)
    assert torch.equal(loaded.nodes["vertices"].data["roots"], batch.nodes["vertices"].data["roots"])


def test_heterograph_matches_one_built_by_dgl():
    batch = build_dag(MOLECULES, depth=11, k=1).heterograph([0, 1])
    edges = {relation: batch.edges(etype=relation) for relation in batch.canonical_etypes}
    expected = dgl.heterograph(edges, {node_type: batch.num_nodes(node_type) for node_type in batch.ntypes})
    assert batch.ntypes == expected.ntypes
    assert batch.canonical_etypes == expected.canonical_etypes
    assert batch.idtype == expected.idtype
    for relation in batch.canonical_etypes:
        assert torch.equal(batch.in_degrees(etype=relation), expected.in_degrees(etype=relation))
        assert torch.equal(torch.stack(get_edges(batch[relation])), torch.stack(expected.edges(etype=relation)))
    assert get_node_data(batch, "vertices", "roots") is batch.nodes["vertices"].data["roots"]


def test_heterographs_of_one_dag_share_no_state():
    dag = build_dag(MOLECULES, depth=11, k=1)
    first = dag.heterograph([0, 1])
    second = dag.heterograph([2])
    first.nodes["graphs"].data["y"] = torch.zeros(2)
    assert "y" not in second.nodes["graphs"].data
    assert first.batch_num_nodes("graphs").tolist() == [2]
    assert second.batch_num_nodes("graphs").tolist() == [1]


@pytest.mark.parametrize(
    ("graph_indices", "message"), [([1], "no graph 1"), ([-1], "no graph -1"), ([], "non-empty"), ([0.5], "list")]
)
def test_heterograph_rejects_invalid_graph_indices(graph_indices, message):
    with pytest.raises(NtbenchError, match=message):
        build_dag(build_graph_set([add_labels(nx.path_graph(2))])).heterograph(graph_indices)


@given(graph_lists, depths)
def test_lazy_heterograph_matches_plain_one(graphs, depth):
    dag = build_dag(build_graph_set(graphs), depth=depth)
    plain = dag.heterograph()
    lazy = dag.batcher.collate_graphs(range(len(graphs)))
    for relation in plain.canonical_etypes:
        _, _, parent_type = relation
        actual = get_relation_graph(lazy, relation)
        assert torch.equal(torch.stack(get_edges(actual)), torch.stack(plain.edges(etype=relation)))
        assert get_destination_count(actual) == get_node_count(lazy, parent_type) == plain.num_nodes(parent_type)
        assert describe_relation_graph(actual) == describe_relation_graph(plain[relation])
    assert "_graph" not in vars(lazy)
    assert unfold_rows(lazy) == unfold_rows(plain)


def test_lazy_heterograph_reflects_removed_edges():
    batch = build_dag(MOLECULES, depth=2).batcher.collate_graphs([0])
    relation = batch.to_canonical_etype("level_1")
    sources, _ = get_edges(get_relation_graph(batch, relation))
    batch.remove_edges([0], etype=relation)
    remaining_sources, _ = get_edges(get_relation_graph(batch, relation))
    assert remaining_sources.tolist() == sources[1:].tolist()


@given(st.lists(st.integers(0, 5), max_size=20))
def test_select_distinct_rows_lists_each_label_once(labels):
    features = Features.from_columns(6, np.arange(6) * 10, None)
    table, row_indices = select_distinct_rows(features, np.array(labels, np.int32))
    assert table["categories"][:, 0].tolist() == [10 * label for label in sorted(set(labels))]
    assert table["categories"][row_indices, 0].tolist() == [10 * label for label in labels]
