"""The structure and data of device graphs, compared with stock DGL graphs."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from ntbench import NtbenchError
from ntbench.backend import (
    DGLGraph,
    add_self_loops,
    build_heterograph,
    dgl,
    get_destination_count,
    get_edge_count,
    get_edge_data,
    get_edges,
    get_node_count,
    get_node_data,
    get_relation_graph,
    is_device_graph,
    move_graph,
    override_out_degrees,
    to_plain_graph,
)
from tests.helpers.sparse_graphs import BIPARTITE_EDGES, HOMOGENEOUS_EDGES, sample_edges

FIRST_RELATION = "c", "first", "a"
SECOND_RELATION = "a", "second", "b"
LOOP_RELATION = "b", "loop", "b"


def describe_graph(graph):
    """Return the structure and all features of `graph`, read through DGL's public interface."""
    return {
        "node_counts": {node_type: graph.num_nodes(node_type) for node_type in graph.ntypes},
        "side_counts": [graph.num_src_nodes(), graph.num_dst_nodes()],
        "node_data": {node_type: dict(graph.nodes[node_type].data) for node_type in graph.ntypes},
        "edge_data": {edge_type: dict(graph.edges[edge_type].data) for edge_type in graph.etypes},
        "edges": {edge_type: graph.edges("all", etype=edge_type) for edge_type in graph.etypes},
        "in_degrees": {edge_type: graph.in_degrees(etype=edge_type) for edge_type in graph.etypes},
        "out_degrees": {edge_type: graph.out_degrees(etype=edge_type) for edge_type in graph.etypes},
    }


def assert_graphs_equal(actual, expected):
    assert actual.canonical_etypes == expected.canonical_etypes
    assert_close(describe_graph(actual), describe_graph(expected), rtol=0, atol=0)


def build_three_relations(convert):
    """Return a heterograph whose arrays are the results of `convert` on NumPy arrays."""
    nodes = {"c": (3, {"x": convert(np.eye(3))}), "a": (2, {}), "b": (4, {}), "unused": (7, {})}
    relations = {
        FIRST_RELATION: ([2, 0, 1], [1, 1, 0]),
        SECOND_RELATION: ([1, 0], [3, 3]),
        LOOP_RELATION: ([0], [2]),
    }
    edges = {
        relation: (*(convert(np.array(ids)) for ids in endpoints), {"w": convert(np.array(endpoints[0]) + 0.5)})
        for relation, endpoints in relations.items()
    }
    return build_heterograph(nodes, edges)


@given(sample_edges())
def test_device_graph_matches_stock_graph(edges):
    expected = edges.build_stock_graph()
    assert_graphs_equal(edges.build_device_graph(), expected)
    assert_graphs_equal(move_graph(expected, "cpu"), expected)
    assert_graphs_equal(copy.deepcopy(edges.build_device_graph()), expected)


@pytest.mark.parametrize("is_moved", [False, True])
def test_heterograph_and_its_slices_match_ordinary_graph(is_moved):
    expected = to_plain_graph(build_three_relations(np.asarray))
    actual = move_graph(build_three_relations(np.asarray), "cpu") if is_moved else build_three_relations(torch.tensor)
    assert is_device_graph(actual)
    assert_graphs_equal(actual, expected)
    assert_graphs_equal(actual.cpu(), expected)
    assert type(to_plain_graph(actual)) is DGLGraph
    for key in (FIRST_RELATION, "second", LOOP_RELATION):
        assert_graphs_equal(actual[key], expected[key])
        assert_graphs_equal(actual[key].cpu(), expected[key])
    for relation in (FIRST_RELATION, SECOND_RELATION):
        assert_graphs_equal(get_relation_graph(actual, relation), expected[relation])
        moved_slice = move_graph(get_relation_graph(build_three_relations(np.asarray), relation), "cpu")
        assert_graphs_equal(moved_slice.cpu(), expected[relation])


def test_accessors_return_the_given_tensors():
    sources, destinations, x, w = (torch.empty(size, dtype=torch.int64, device="meta") for size in (6, 6, 3, 6))
    graph = build_heterograph({"c": (3, {"x": x}), "a": (2, {})}, {FIRST_RELATION: (sources, destinations, {"w": w})})
    block = get_relation_graph(graph, FIRST_RELATION)
    assert block.device == torch.device("meta")
    assert get_edges(block)[0] is sources
    assert get_edges(block)[1] is destinations
    assert get_node_data(graph, "c", "x") is x
    assert get_edge_data(block, "w") is w
    assert (get_node_count(graph, "c"), get_destination_count(block), get_edge_count(block)) == (3, 2, 6)
    assert move_graph(block, "meta") is block


def test_results_follow_changes_of_the_edge_tensors():
    graph = BIPARTITE_EDGES.build_device_graph()
    x = BIPARTITE_EDGES.draw_rows("u", 2)
    dgl.ops.copy_u_mean(graph, x)
    changed_edges = BIPARTITE_EDGES._replace(destinations=[1, 1, 1, 0, 3, 3])
    get_edges(graph)[1].copy_(torch.tensor(changed_edges.destinations))
    assert_close(dgl.ops.copy_u_mean(graph, x), dgl.ops.copy_u_mean(changed_edges.build_stock_graph(), x))


@pytest.mark.parametrize("source_offset", [0, 5])
def test_add_self_loops_matches_ordinary_graph(source_offset):
    actual = add_self_loops(BIPARTITE_EDGES.build_device_graph(), source_offset)
    assert is_device_graph(actual)
    assert_graphs_equal(actual, add_self_loops(BIPARTITE_EDGES.build_stock_graph(), source_offset))


def test_override_out_degrees_applies_in_either_order_with_move_graph():
    degrees = torch.arange(5)
    graph = BIPARTITE_EDGES.build_device_graph()
    assert_close(override_out_degrees(graph, degrees).local_var().out_degrees(), degrees)
    assert graph.out_degrees().tolist() == [2, 2, 1, 1, 0]
    moved_graph = move_graph(override_out_degrees(BIPARTITE_EDGES.build_stock_graph(), degrees), "cpu")
    assert_close(moved_graph.out_degrees(), degrees)


@pytest.mark.parametrize(
    "query",
    [
        lambda graph: graph.in_degrees(2),
        lambda graph: graph.out_degrees([1, 4]),
        lambda graph: graph.edges(order="srcdst"),
        lambda graph: graph.find_edges(torch.tensor([5, 0])),
        lambda graph: graph.find_edges(1),
        lambda graph: graph.in_edges(torch.tensor([2, 0]), form="all"),
        lambda graph: graph.successors(0),
        lambda graph: graph.has_edges_between(3, 2),
        lambda graph: graph.adj_tensors("csc"),
        lambda graph: [graph.batch_num_nodes(), graph.batch_num_edges(), graph.batch_size],
    ],
)
def test_query_matches_stock_graph(query):
    assert_close(query(HOMOGENEOUS_EDGES.build_device_graph()), query(HOMOGENEOUS_EDGES.build_stock_graph()))


@pytest.mark.parametrize(
    "transform",
    [
        dgl.add_self_loop,
        dgl.remove_self_loop,
        lambda graph: dgl.add_nodes(graph, 2),
        lambda graph: dgl.remove_nodes(graph, torch.tensor([1])),
        lambda graph: graph.subgraph([0, 2]),
        lambda graph: graph.edge_subgraph(torch.tensor([0, 4])),
        lambda graph: graph.reverse(),
        lambda graph: graph.clone(),
    ],
)
def test_transform_matches_stock_graph_and_preserves_its_input(transform):
    expected = HOMOGENEOUS_EDGES.build_stock_graph()
    expected.ndata["x"] = torch.randn(5, 2)
    expected.edata["w"] = torch.randn(6)
    graph = move_graph(expected, "cpu")
    actual = transform(graph)
    assert is_device_graph(actual)
    assert_graphs_equal(actual, transform(expected))
    assert_graphs_equal(graph, expected)


def test_move_graph_preserves_a_block():
    expected = dgl.create_block(([0, 2], [1, 1]), num_src_nodes=3, num_dst_nodes=2)
    for actual in (move_graph(expected, "cpu"), move_graph(expected, "cpu").cpu()):
        assert actual.is_block
        assert (actual.num_src_nodes(), actual.num_dst_nodes()) == (3, 2)
        assert_close(dgl.ops.copy_u_sum(actual, torch.eye(3)), dgl.ops.copy_u_sum(expected, torch.eye(3)))


@pytest.mark.parametrize(
    "operation",
    [
        dgl.reverse,
        lambda graph: dgl.batch([graph, graph]),
        lambda graph: dgl.khop_graph(graph, 2),
        lambda graph: graph.formats("csr"),
        lambda graph: graph.pull([0], dgl.function.copy_u("x", "m"), dgl.function.sum("m", "x")),
    ],
)
def test_unsupported_operation_names_the_remedy(operation):
    with pytest.raises(NtbenchError, match=r"not available.*graph\.cpu\(\)"):
        operation(HOMOGENEOUS_EDGES.build_device_graph())


def test_update_all_on_several_edge_types_names_the_remedy():
    graph = build_three_relations(torch.tensor)
    with pytest.raises(NtbenchError, match="not available"):
        graph.update_all(dgl.function.copy_e("w", "m"), dgl.function.sum("m", "y"))
