"""DGL's operations and stock layers on a device graph on the CPU, compared with DGL's own kernels."""

from functools import partial
from itertools import permutations

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ntbench import NtbenchError
from ntbench.backend import HeteroGraphConv, add_self_loops, dgl, get_relation_graph, kernel_dispatch, move_graph
from ntbench.models.nn import ops
from tests.helpers.sparse_graphs import (
    BIPARTITE,
    BIPARTITE_EDGES,
    EDGE_LAYERS,
    HOMOGENEOUS_EDGES,
    NODE_LAYERS,
    POOLING_LAYERS,
    STOCK_LAYERS,
    WIDTH,
    SampleEdges,
    build_batched_graph,
    compute_output_and_gradients,
    draw_layer_inputs,
    run_layer,
    run_relational_layer,
    sample_edges,
)

NO_EDGES = SampleEdges(BIPARTITE, 2, 3, [], [])
NO_NODES = SampleEdges(BIPARTITE, 0, 0, [], [])
ARITHMETIC_OPERATORS = ["add", "sub", "mul", "div"]

# The shapes of one row of each operand.
operand_shapes = st.sampled_from(
    [((), ()), ((3,), (3,)), ((3,), (1,)), ((3,), ()), ((2, 3), (2, 1)), ((2, 1), (1, 3)), ((3,), (2, 3))]
)


def assert_matches_dgl(function, edges, inputs):
    """Assert that `function(graph, *inputs)` has the same output and gradients on both kinds of graph."""
    expected = compute_output_and_gradients(partial(function, edges.build_stock_graph()), inputs)
    actual = compute_output_and_gradients(partial(function, edges.build_device_graph()), inputs)
    assert_close(actual, expected)


def run_gspmm(operator, reducer, graph, x_src, x_edge):
    """Return the result with zeros for infinities, whose gradient DGL would send to the first row."""
    output = dgl.ops.gspmm(graph, operator, reducer, x_src, x_edge)
    return output.masked_fill(output.isinf(), 0)


@pytest.mark.parametrize("reducer", ["sum", "mean", "max", "min"])
@settings(max_examples=25)
@given(sample_edges(1), st.sampled_from([*ARITHMETIC_OPERATORS, "copy_lhs", "copy_rhs"]), operand_shapes)
def test_gspmm_matches_dgl(reducer, edges, operator, shapes):
    inputs = list(map(lambda target, shape: edges.draw_rows(target, *shape), "ue", shapes))
    assert_matches_dgl(partial(run_gspmm, operator, reducer), edges, inputs)


@pytest.mark.parametrize("reducer", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("edges", [BIPARTITE_EDGES, NO_EDGES, NO_NODES])
def test_gspmm_matches_dgl_for_nodes_without_in_edges(edges, reducer):
    x = edges.draw_rows("u", 3).requires_grad_()
    actual = dgl.ops.gspmm(edges.build_device_graph(), "copy_lhs", reducer, x, None)
    assert_close(actual, dgl.ops.gspmm(edges.build_stock_graph(), "copy_lhs", reducer, x, None))
    (gradient,) = torch.autograd.grad(actual.sum(), x)
    assert gradient.isfinite().all()


@given(sample_edges(1), st.sampled_from(["copy_lhs", "copy_rhs"]), st.sampled_from(["max", "min"]))
def test_gspmm_sends_the_gradient_of_a_tie_to_the_same_edge_as_dgl(edges, operator, reducer):
    inputs = [edges.draw_rows(target, 3).sign() for target in "ue"]
    assert_matches_dgl(partial(run_gspmm, operator, reducer), edges, inputs)


@pytest.mark.parametrize("operator", [*ARITHMETIC_OPERATORS, "dot"])
@settings(max_examples=20)
@given(sample_edges(1), st.sampled_from(list(permutations("uve", 2))), operand_shapes)
def test_gsddmm_matches_dgl(operator, edges, targets, shapes):
    if operator == "dot":
        shapes = [(*shape, 2) for shape in shapes]
    inputs = [edges.draw_rows(target, *shape) for target, shape in zip(targets, shapes, strict=True)]
    assert_matches_dgl(lambda graph, lhs, rhs: dgl.ops.gsddmm(graph, operator, lhs, rhs, *targets), edges, inputs)


@pytest.mark.parametrize("edges", [BIPARTITE_EDGES, NO_EDGES, NO_NODES])
def test_copies_and_scalar_dot_match_dgl(edges):
    assert_matches_dgl(dgl.ops.copy_u, edges, [edges.draw_rows("u", 2, 3)])
    assert_matches_dgl(dgl.ops.copy_v, edges, [edges.draw_rows("v")])
    assert_matches_dgl(dgl.ops.u_dot_v, edges, [edges.draw_rows("u"), edges.draw_rows("v")])


@given(sample_edges(1), st.sampled_from([(), (2,), (2, 1)]), st.sampled_from(["dst", "src"]), st.sampled_from([1, 1e3]))
def test_edge_softmax_matches_dgl(edges, shape, norm_by, scale):
    logits = scale * edges.draw_rows("e", *shape)
    expected = dgl.ops.edge_softmax(edges.build_stock_graph(), logits, norm_by=norm_by)
    assert_close(dgl.ops.edge_softmax(edges.build_device_graph(), logits, norm_by=norm_by), expected)
    if shape:  # DGL's backward pass needs a feature dimension.
        assert_matches_dgl(partial(dgl.ops.edge_softmax, norm_by=norm_by), edges, [logits])


def test_edge_softmax_on_some_edges_matches_dgl():
    logits = torch.randn(3, 2, dtype=torch.float64)
    assert_matches_dgl(partial(dgl.ops.edge_softmax, eids=torch.tensor([3, 1, 0])), BIPARTITE_EDGES, [logits])


@pytest.mark.parametrize(
    ("function", "message"),
    [(dgl.ops.copy_u_sum, "source node"), (dgl.ops.copy_v, "destination node"), (dgl.ops.edge_softmax, "edge")],
)
def test_operations_reject_a_wrong_row_count(function, message):
    with pytest.raises(NtbenchError, match=f"one row per {message}"):
        function(BIPARTITE_EDGES.build_device_graph(), torch.zeros(1, 2))


def test_ordinary_graphs_use_the_kernels_of_dgl(monkeypatch):
    monkeypatch.delattr(ops, "scatter_sum")
    monkeypatch.delattr(ops, "gather_rows")
    layer = STOCK_LAYERS["GATConv"]().double()
    output, _ = run_layer(layer, BIPARTITE_EDGES.build_stock_graph(), draw_layer_inputs("GATConv", BIPARTITE_EDGES))
    assert output.isfinite().all()


@pytest.fixture
def force_kernels(monkeypatch):
    """A function after whose call the operations that select a kernel by device use ntbench's on the CPU."""
    return partial(monkeypatch.setattr, kernel_dispatch, "_lacks_kernels", lambda x: True)


@pytest.mark.parametrize("name", STOCK_LAYERS)
@settings(max_examples=4)
@given(sample_edges(1))
@example(BIPARTITE_EDGES)
def test_stock_layer_matches_dgl(name, edges):
    layer = STOCK_LAYERS[name]().double()
    inputs = draw_layer_inputs(name, edges)
    expected = run_layer(layer, edges.build_stock_graph(), inputs)
    assert_close(run_layer(layer, edges.build_device_graph(), inputs), expected)


@pytest.mark.filterwarnings("ignore:The input graph for the user-defined edge function")
@pytest.mark.parametrize("name", ["GINConv", "GINEConv", "SAGEConv-pool", "GATConv", "GraphConv", "EdgeConv"])
def test_stock_layer_matches_dgl_without_edges(name):
    layer = STOCK_LAYERS[name]().double()
    x_src, x_dst, *x_edge = inputs = draw_layer_inputs(name, NO_EDGES)
    actual, _ = run_layer(layer, NO_EDGES.build_device_graph(), inputs)
    assert_close(actual, layer(NO_EDGES.build_stock_graph(), (x_src, x_dst), *x_edge))


@pytest.mark.parametrize(
    "build_layer",
    [
        lambda: dgl.nn.PNAConv(WIDTH, WIDTH, ["mean", "max"], ["identity", "amplification"], delta=1.0),
        lambda: dgl.nn.APPNPConv(2, 0.1),
        lambda: dgl.nn.TAGConv(WIDTH, WIDTH),
        lambda: dgl.nn.GatedGraphConv(WIDTH, WIDTH, 2, 1),
    ],
)
def test_homogeneous_layer_matches_dgl(build_layer, force_kernels):
    layer = build_layer()
    inputs = [HOMOGENEOUS_EDGES.draw_rows("u", WIDTH).float()]
    expected = compute_output_and_gradients(partial(layer, HOMOGENEOUS_EDGES.build_stock_graph()), inputs)
    force_kernels()
    assert_close(compute_output_and_gradients(partial(layer, HOMOGENEOUS_EDGES.build_device_graph()), inputs), expected)


@pytest.mark.parametrize("width", [4, 12])  # DGL calls `gather_mm` up to a width of 8, and otherwise `segment_mm`.
def test_relational_layer_matches_dgl(width, force_kernels):
    layer = dgl.nn.RelGraphConv(width, width, num_rels=3).double()
    x = HOMOGENEOUS_EDGES.draw_rows("u", width)
    expected = run_relational_layer(layer, HOMOGENEOUS_EDGES.build_stock_graph(), x)
    force_kernels()
    assert_close(run_relational_layer(layer, HOMOGENEOUS_EDGES.build_device_graph(), x), expected)


def test_edge_weight_norm_matches_dgl():
    assert_matches_dgl(dgl.nn.EdgeWeightNorm(), HOMOGENEOUS_EDGES, [HOMOGENEOUS_EDGES.draw_rows("e").exp()])


@pytest.mark.parametrize("graph_sizes", [[3], [1, 4, 2], [0, 2, 0, 3]], ids=str)
@pytest.mark.parametrize("name", [*POOLING_LAYERS, "SortPooling"])
def test_pooling_layer_matches_dgl(name, graph_sizes, force_kernels):
    layer = POOLING_LAYERS.get(name, partial(dgl.nn.SortPooling, 2))().double()
    inputs = [torch.randn(sum(graph_sizes), WIDTH, dtype=torch.float64)]
    if name == "MaxPooling":
        inputs = [inputs[0].sign()]  # with ties
    expected = compute_output_and_gradients(partial(layer, build_batched_graph(graph_sizes)), inputs)
    force_kernels()
    graph = move_graph(build_batched_graph(graph_sizes), "cpu")
    assert_close(compute_output_and_gradients(partial(layer, graph), inputs), expected)


def test_broadcast_nodes_rejects_a_wrong_row_count():
    with pytest.raises(NtbenchError, match="each of the 2 graphs"):
        dgl.broadcast_nodes(move_graph(build_batched_graph([1, 2]), "cpu"), torch.zeros(3, 1))


class RejectHostTensors(TorchDispatchMode):
    """Fail on any operation that reads or creates a CPU tensor other than a scalar."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **(kwargs or {}))
        tensors = [value for value in tree_leaves([args, kwargs, output]) if isinstance(value, torch.Tensor)]
        assert not any(tensor.is_cpu and tensor.dim() for tensor in tensors), function
        return output


# Reading a value of a meta tensor raises an error, so these tests show that nothing synchronizes.


@pytest.mark.parametrize("name", NODE_LAYERS | EDGE_LAYERS)
def test_stock_layer_never_involves_the_host(name):
    step = HeteroGraphConv({"edges": STOCK_LAYERS[name]()}).to("meta", torch.float64)
    graph = BIPARTITE_EDGES.build_device_graph("meta")
    x_src, x_dst, *x_edge = (x.to("meta").requires_grad_() for x in draw_layer_inputs(name, BIPARTITE_EDGES))
    add_self_loops(graph, 0)  # The first use of a schema builds an empty graph on the CPU.
    get_relation_graph(graph, BIPARTITE)
    with RejectHostTensors():
        block = get_relation_graph(graph, BIPARTITE)
        if not x_edge:
            block = add_self_loops(block, 0)
        outputs = step(block, ({"parents": x_src}, {"children": x_dst}), {"edges": x_edge})
        outputs["children"].sum().backward()
    assert x_src.grad.shape == x_src.shape


@pytest.mark.parametrize("name", POOLING_LAYERS)
def test_pooling_layer_never_involves_the_host(name):
    layer = POOLING_LAYERS[name]().to("meta")
    graph = build_batched_graph([1, 4, 2]).to("meta")
    x = torch.empty(7, WIDTH, device="meta", requires_grad=True)
    with RejectHostTensors():
        output = layer(graph, x)
        output.sum().backward()
    assert len(output) == 3
