"""`DagMLP`, compared with Equation 5 on explicit trees and with DGL's stock layers."""

import copy
import weakref

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from ntbench import DagMLP, Encoding, NtbenchError, build_dag
from ntbench.backend import GINConv, HeteroGraphConv, dgl
from ntbench.models.builtin.dag_mlp import DagMLPConv
from ntbench.models.nn import ops
from ntbench.models.nn.batch_norm import BatchNormMLP
from tests.helpers.graphs import (
    add_labels,
    build_graph_set,
    build_graph_set_with_optional_edge_labels,
    depths,
    generate_molecules,
    graph_lists,
    readouts,
    redundancies,
)
from tests.helpers.networks import OUTPUT_SIZE, compute_gradients, embed_labels, get_level_layers, randomize_module
from tests.helpers.oracles import (
    build_neighborhood_tree,
    compute_top_down_levels,
    get_all_subtrees,
    get_canonical_form,
    get_height,
)

norms = st.sampled_from(["batch", "layer", "none"])
poolings = st.sampled_from(["sum", "mean"])


def build_dag_mlp(data, **architecture):
    return randomize_module(DagMLP(Encoding.fit(data, range(len(data))), OUTPUT_SIZE, width=8, **architecture))


def build_molecule_set(graph_count):
    graphs, _ = generate_molecules(graph_count)
    return build_graph_set(graphs)


def clear_edge_labels(graph):
    return add_labels(graph, [graph.nodes[vertex]["label"] for vertex in range(len(graph))])


def evaluate_equation_5(network, graph, k, *, top_down=False):
    """Return the output for one graph, by recursion over each explicit tree."""
    depth = network.architecture.depth
    heights = range(depth + 1) if network.architecture.readout == "all" else [depth]
    trees_by_vertex = [
        [get_canonical_form(build_neighborhood_tree(graph, vertex, height, k), int) for height in heights]
        for vertex in range(len(graph))
    ]
    get_level = compute_top_down_levels(get_all_subtrees(trees_by_vertex)).get if top_down else get_height
    layers = get_level_layers(network)

    def compute_message(edge_label, child):
        if not network.embed_edges:
            return embed_tree(child)
        return (embed_tree(child) + embed_labels(network.embed_edges, [edge_label])).relu()

    def embed_tree(tree):
        vertex, edges = tree
        x_0 = embed_labels(network.embed, [graph.nodes[vertex]["label"]])
        if not edges:
            return x_0
        layer = layers[get_level(tree) - 1]
        return layer.mlp((1 + layer.eps) * x_0 + sum(compute_message(label, child) for label, child in edges))

    x = torch.cat([torch.cat([embed_tree(tree) for tree in trees], dim=1) for trees in trees_by_vertex])
    return network.head.linear(x.sum(0) if network.architecture.pooling == "sum" else x.mean(0))


@given(graph_lists, depths, redundancies, readouts, poolings, norms, st.booleans(), st.booleans())
def test_dag_mlp_matches_equation_5_on_explicit_trees(graphs, depth, k, readout, pooling, norm, top_down, with_edges):
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    if not data.edge_features.num_columns:
        graphs = [clear_edge_labels(graph) for graph in graphs]
    network = build_dag_mlp(data, depth=depth, readout=readout, pooling=pooling, norm=norm).eval()
    dag_options = {"merge": "vertex", "levels": "top-down"} if top_down else {}
    actual = network(build_dag(data, depth=depth, k=k, readout=readout, **dag_options).heterograph())
    expected = torch.stack([evaluate_equation_5(network, graph, k, top_down=top_down) for graph in graphs])
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected))


@pytest.mark.parametrize("readout", ["last", "all"])
def test_dag_mlp_runs_levels_above_nine_in_numerical_order(readout):
    path = add_labels(nx.path_graph(13), [0, 1, 2] * 4 + [1])
    data = build_graph_set([path])
    network = build_dag_mlp(data, depth=12, readout=readout).eval()
    batch = build_dag(data, depth=12, k=0, readout=readout).heterograph()
    assert batch.num_nodes("nodes_12") == 2
    assert_close(network(batch)[0], evaluate_equation_5(network, path, k=0))


@given(graph_lists, depths, redundancies, readouts, norms, st.booleans(), st.booleans())
def test_dag_mlp_matches_stock_gin_or_gine_layers(graphs, depth, k, readout, norm, training, with_edges):
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    network = build_dag_mlp(data, depth=depth, readout=readout, norm=norm).train(training)
    reference = copy.deepcopy(network)
    conv_class = dgl.nn.GINEConv if network.embed_edges else GINConv
    for index, layer in enumerate(get_level_layers(reference)):
        conv = conv_class(layer.mlp, learn_eps=True)
        conv.eps = layer.eps
        reference.steps[index] = HeteroGraphConv({f"level_{index + 1}": conv})
    batch = build_dag(data, depth=depth, k=k, readout=readout).heterograph()
    actual = network(batch)
    expected = reference(batch)
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(reference, expected))


@given(graph_lists, depths, redundancies, readouts, st.booleans(), st.booleans())
def test_dag_mlp_with_numba_kernels_matches_torch_fallback(graphs, depth, k, readout, training, with_edges):
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    network = build_dag_mlp(data, depth=depth, readout=readout).train(training)
    reference = copy.deepcopy(network)
    batch = build_dag(data, depth=depth, k=k, readout=readout).heterograph()
    actual = network(batch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ops, "has_kernels", lambda tensor: False)
        expected = reference(batch)
        expected_gradients = compute_gradients(reference, expected)
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), expected_gradients, rtol=1e-6, atol=1e-6)
    assert_close(network.state_dict(), reference.state_dict())


def test_dag_mlp_trains_on_another_device_with_batch_on_cpu():
    data = build_molecule_set(6)
    network = build_dag_mlp(data, depth=3, readout="all", pooling="mean").to("meta")
    outputs = network(build_dag(data, depth=3, readout="all").heterograph())
    outputs.sum().backward()
    assert outputs.shape == (6, OUTPUT_SIZE)
    assert {parameter.grad.device.type for parameter in network.parameters()} == {"meta"}


@given(graph_lists, depths, redundancies, readouts)
def test_evaluation_output_is_independent_of_merge_mode(graphs, depth, k, readout):
    data = build_graph_set(graphs)
    network = build_dag_mlp(data, depth=depth, readout=readout).eval()
    merged_by_label = build_dag(data, depth=depth, k=k, readout=readout, merge="label")
    merged_by_vertex = build_dag(data, depth=depth, k=k, readout=readout, merge="vertex")
    assert_close(network(merged_by_label.heterograph()), network(merged_by_vertex.heterograph()))


def test_training_normalizes_each_reachable_node_once():
    graphs, _ = generate_molecules(12)
    data = build_graph_set(graphs)
    network = build_dag_mlp(data, depth=3).train()
    mlp_row_counts = []
    for layer in get_level_layers(network):
        layer.mlp.register_forward_pre_hook(lambda mlp, inputs: mlp_row_counts.append(len(inputs[0])))
    outputs = network(build_dag(data, depth=3, k=1).heterograph([4, 7, 4]))
    two_graph_dag = build_dag(build_graph_set([graphs[4], graphs[7]]), depth=3, k=1)
    assert mlp_row_counts == np.bincount(two_graph_dag.levels)[1:].tolist()
    assert_close(outputs[:2], network(two_graph_dag.heterograph()))


@pytest.mark.parametrize(
    "graph", [nx.empty_graph(3), nx.path_graph(2), nx.cycle_graph(5)], ids=["height 0", "height 1", "height 2"]
)
def test_training_matches_evaluation_when_levels_have_at_most_one_node(graph):
    data = build_graph_set([add_labels(graph)])
    network = build_dag_mlp(data, depth=4)
    batch = build_dag(data, depth=4, k=0).heterograph()
    assert max(batch.num_nodes(f"nodes_{level}") for level in range(5)) == 1
    assert batch.num_nodes("nodes_4") == 0
    training_outputs = network.train()(batch)
    assert compute_gradients(network, training_outputs)[0].abs().sum() > 0
    assert_close(training_outputs, network.eval()(batch))


def test_second_backward_pass_gives_same_gradients():
    data = build_molecule_set(1)
    network = build_dag_mlp(data, depth=3, readout="all").eval()
    outputs = network(build_dag(data, depth=3, readout="all").heterograph())
    first_gradients = compute_gradients(network, outputs)
    assert_close(compute_gradients(network, outputs), first_gradients)


@pytest.mark.parametrize("with_edges", [False, True])
def test_autograd_graph_is_freed_with_the_outputs(with_edges):
    graphs, _ = generate_molecules(2)
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    network = build_dag_mlp(data, depth=3)
    first_mlp = get_level_layers(network)[0].mlp
    nodes = []
    first_mlp.register_forward_hook(lambda mlp, inputs, output: nodes.append(weakref.ref(output.grad_fn)))
    outputs = network(build_dag(data, depth=3).heterograph())
    (node,) = nodes
    assert node() is not None
    del outputs
    assert node() is None


@pytest.mark.parametrize("with_edges", [False, True])
def test_hooks_on_every_module_receive_tensors(with_edges):
    graphs, _ = generate_molecules(2)
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    network = build_dag_mlp(data, depth=2).eval()
    batch = build_dag(data, depth=2).heterograph()
    expected = network(batch)
    expected_gradients = compute_gradients(network, expected)
    calls = []
    for module in [*network.embed.modules(), network.steps[1], *get_level_layers(network)]:
        calls.clear()
        with module.register_forward_pre_hook(lambda module, inputs: calls.append(inputs)):
            actual = network(batch)
        (inputs,) = calls
        leaves = tree_leaves(inputs, is_leaf=lambda value: type(value) not in (tuple, dict))
        assert {type(leaf) for leaf in leaves if not isinstance(leaf, dgl.DGLGraph)} == {torch.Tensor}
        assert_close(actual, expected)
        assert_close(compute_gradients(network, actual), expected_gradients)


def test_subclass_of_the_layer_receives_tensors():
    class AveragingConv(DagMLPConv):
        def forward(self, block, features):
            x_src, x_dst = features
            return (super().forward(block, features) + super().forward(block, (x_src.clone(), x_dst.clone()))) / 2

    graphs, _ = generate_molecules(2)
    data = build_graph_set(graphs, edge_labels=None)
    network = build_dag_mlp(data, depth=2).eval()
    batch = build_dag(data, depth=2).heterograph()
    expected = compute_gradients(network, network(batch))
    for layer in get_level_layers(network):
        layer.__class__ = AveragingConv
    assert_close(compute_gradients(network, network(batch)), expected)


def test_replaced_module_of_the_input_mlp_is_called():
    input_mlp = build_dag_mlp(build_molecule_set(2), depth=1).embed
    input_mlp.mlp[-1] = torch.nn.LogSigmoid()
    assert embed_labels(input_mlp, [0, 1]).max() < 0


def test_dag_mlp_trains_under_autocast():
    data = build_molecule_set(2)
    network = build_dag_mlp(data, depth=2, norm="layer").float()
    batch = build_dag(data, depth=2).heterograph()
    with torch.autocast("cpu"):
        actual = network(batch)
    assert_close(actual.float(), network(batch), rtol=0.05, atol=0.05)
    assert all(gradient.isfinite().all() for gradient in compute_gradients(network, actual))


def test_second_derivatives_are_rejected():
    data = build_molecule_set(2)
    network = build_dag_mlp(data, depth=2)
    embeddings = network.embed_vertices(build_dag(data, depth=2).heterograph())
    with pytest.raises(NtbenchError, match="create_graph=True"):
        torch.autograd.grad(embeddings.sum(), get_level_layers(network)[0].eps, create_graph=True)


def test_embed_vertices_pools_to_graph_output():
    data = build_molecule_set(1)
    network = build_dag_mlp(data, depth=3, readout="all").eval()
    batch = build_dag(data, depth=3, readout="all").heterograph()
    expected = network(batch)
    actual = network.head.linear(network.embed_vertices(batch).sum(0).flatten())[None]
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected))


def test_dag_mlp_is_sequence_of_hetero_graph_conv_steps():
    network = build_dag_mlp(build_molecule_set(2), depth=3)
    assert [type(step) for step in network.steps] == [dgl.nn.HeteroGraphConv] * 3
    assert all(isinstance(layer.mlp, BatchNormMLP) for layer in get_level_layers(network))


@pytest.mark.parametrize(
    "build_batch",
    [
        pytest.param(lambda data: build_dag(data, depth=4).heterograph(), id="other depth"),
        pytest.param(lambda data: build_dag(data, depth=3, readout="all").heterograph(), id="other readout"),
        pytest.param(
            lambda data: dgl.batch([build_dag(data, depth=3).heterograph([index]) for index in range(2)]),
            id="dgl.batch",
        ),
        pytest.param(lambda data: dgl.graph(([0], [1])), id="homogeneous graph"),
    ],
)
def test_dag_mlp_rejects_mismatched_batch(build_batch):
    data = build_molecule_set(2)
    network = build_dag_mlp(data, depth=3)
    batch = build_batch(data)
    with pytest.raises(NtbenchError, match="depth=3, readout='last' and closure_labels=False"):
        network(batch)
