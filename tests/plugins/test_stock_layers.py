"""DGL's layers as backbones, without a wrapper."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch import nn
from torch.testing import assert_close

import ntbench
from ntbench.backend import dgl
from ntbench.models.nn.graph_batch import GraphBatcher
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, build_graph_set, redundancies, small_graphs
from tests.helpers.networks import build_network_and_batch, compute_gradients, fit_model
from tests.helpers.oracles import build_neighborhood_tree, get_canonical_form, get_height


def build_batch_norm_mlp(width):
    return nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU())


FACTORIES = {
    "GINConv": lambda width: dgl.nn.GINConv(build_batch_norm_mlp(width)),
    "GINEConv": lambda width: dgl.nn.GINEConv(build_batch_norm_mlp(width)),
    "SAGEConv gcn": lambda width: dgl.nn.SAGEConv(width, width, "gcn"),
    "EdgeConv": lambda width: dgl.nn.EdgeConv(width, width, batch_norm=True),
    "GATConv": lambda width: dgl.nn.GATConv(width, width // 4, 4, feat_drop=0.2, residual=True),
    "GATv2Conv, averaged heads": lambda width: dgl.nn.GATv2Conv(width, width, 3, residual=True),
    "EdgeGATConv": lambda width: dgl.nn.EdgeGATConv(width, width, width // 2, 2),
    "NNConv": lambda width=8: dgl.nn.NNConv(width, width, nn.Linear(width, width * width), residual=True),
    "GMMConv": lambda width: dgl.nn.GMMConv(width, width, width, 2, residual=True),
}
SELF_LOOP_FACTORIES = {
    "GraphConv": lambda width: dgl.nn.GraphConv(width, width, norm="right"),
    "DotGatConv": lambda width: dgl.nn.DotGatConv((width, width), width // 2, 2),
    "AGNNConv": lambda width: dgl.nn.AGNNConv(),
    "EGATConv": lambda width: dgl.nn.EGATConv((width, width), width, width // 2, 4, 2),
}


class EdgeSumNetwork(nn.Module):
    """A whole network that reads the edge features."""

    def __init__(self, inputs, edge_inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(inputs + edge_inputs, outputs)

    def forward(self, graph, x, x_edge):
        graph.ndata["x"] = x
        graph.edata["x"] = x_edge
        return self.linear(torch.cat([dgl.mean_nodes(graph, "x"), dgl.sum_edges(graph, "x")], dim=1))


def register_linear_gine():
    ntbench.register_backbone("gine", activate=False)(lambda width: dgl.nn.GINEConv(nn.Linear(width, width)))


def embed_label(input_mlp, label):
    return input_mlp(torch.tensor([[label]]), torch.empty(1, 0))[0]


def apply_gine(network, layer, x_dst, in_edges):
    """Compute GINE's update of one node, from its `in_edges` as `(edge_label, x_src)` pairs."""
    message_sum = sum((x_src + embed_label(network.embed_edges, label)).relu() for label, x_src in in_edges)
    return layer.apply_func((1 + layer.eps) * x_dst + message_sum)


@pytest.mark.parametrize("name", FACTORIES | SELF_LOOP_FACTORIES)
def test_check_backbone_accepts_a_stock_layer(name):
    factory = (FACTORIES | SELF_LOOP_FACTORIES)[name]
    ntbench.register_backbone("stock", self_loops=name in SELF_LOOP_FACTORIES)(factory)
    ntbench.check_backbone("stock", width=16)


@pytest.mark.parametrize(
    ("factory", "options", "message"),
    [
        (lambda width: dgl.nn.GATConv(width, width // 2, 2), {}, "own label.*residual=True"),
        (lambda width: dgl.nn.GATv2Conv(width, width // 2, 2), {}, "ignores x_dst of a node with one child"),
        (lambda width: dgl.nn.GraphConv(width, width, norm="right"), {}, "own label.*self_loops=True"),
        (lambda width: dgl.nn.GraphConv(width, width), {"self_loops": True}, "depends on merging"),
        (lambda width: dgl.nn.SAGEConv(width, width, "lstm"), {}, "depends on the vertex order"),
        (lambda width: dgl.nn.PNAConv(width, width, ["mean"], ["identity"], 1), {}, "(?s)pnaconv.py.*no such pair"),
    ],
)
def test_check_backbone_rejects_a_stock_layer_that_does_not_suit_trees(factory, options, message):
    ntbench.register_backbone("stock", **options)(factory)
    with pytest.raises(ntbench.NtbenchError, match=message):
        ntbench.check_backbone("stock")


@settings(max_examples=30)
@given(graph=small_graphs(), k=redundancies)
def test_tree_network_passes_each_edge_label_to_the_layer(graph, k):
    register_linear_gine()
    network, batch = build_network_and_batch("dag-gine", [graph], with_edges=True, depth=2, k=k)

    def embed_tree(tree):
        vertex, children = tree
        x_dst = embed_label(network.embed, graph.nodes[vertex]["label"])
        if not children:
            return x_dst
        (layer,) = network.steps[get_height(tree) - 1].mods.values()
        return apply_gine(network, layer, x_dst, [(label, embed_tree(child)) for label, child in children])

    trees = [get_canonical_form(build_neighborhood_tree(graph, vertex, 2, k), int) for vertex in graph]
    expected = network.head.linear(sum(embed_tree(tree) for tree in trees))
    assert_close(network(batch)[0], expected)


@settings(max_examples=30)
@given(graph=small_graphs())
def test_graph_network_passes_each_edge_label_to_the_layer(graph):
    register_linear_gine()
    network, batch = build_network_and_batch("gine", [graph], with_edges=True, depth=2)
    x = [embed_label(network.embed, graph.nodes[vertex]["label"]) for vertex in graph]
    for layer in network.layers:
        in_edges = [[(label, x[source]) for source, _, label in graph.in_edges(vertex, "label")] for vertex in graph]
        x = [apply_gine(network, layer, x[vertex], in_edges[vertex]) for vertex in graph]
    assert_close(network(batch)[0], network.head.linear(sum(x)))


@pytest.mark.parametrize("name", ["dag-gine", "gine", "edge-sum"])
@pytest.mark.parametrize(
    ("data_options", "expected_accuracy"),
    [pytest.param({}, 1.0, id="edge labels"), pytest.param({"edge_labels": None}, 0.5, id="no edge labels")],
)
def test_fit_learns_a_class_that_only_edge_labels_determine(name, data_options, expected_accuracy):
    ntbench.register_backbone("gine")(FACTORIES["GINEConv"])
    ntbench.register_model("edge-sum")(EdgeSumNetwork)
    graphs = [add_labels(nx.cycle_graph(4 + index % 3)) for index in range(48)]
    targets = np.arange(48) % 2
    for graph, target in zip(graphs, targets, strict=True):
        nx.set_edge_attributes(graph, target, "label")
    data = build_graph_set(graphs, targets, **data_options)
    _, curve, *_ = fit_model(find_model(name), data, 30, depth=2, width=8, lr=0.03)
    assert max(epoch.validation_score for epoch in curve) == pytest.approx(expected_accuracy, abs=0.13)


@pytest.mark.parametrize("name", ["edge", "dag-edge"])
def test_max_aggregation_trains_on_graphs_without_edges(name):
    ntbench.register_backbone("edge")(FACTORIES["EdgeConv"])
    data = build_graph_set([add_labels(nx.empty_graph(3))] * 6, np.arange(6) % 2)
    _, curve, *_ = fit_model(find_model(name), data, 2)
    assert len(curve) == 2


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("name", ["linear GINEConv", "NNConv"])
def test_layer_with_edge_features_runs_on_a_batch_without_edges(name, self_loops):
    factories = FACTORIES | {"linear GINEConv": lambda width: dgl.nn.GINEConv(nn.Linear(width, width))}
    ntbench.register_backbone("plug-in", self_loops=self_loops)(factories[name])
    graphs = [add_labels(nx.empty_graph(2), [0, 1]), add_labels(nx.path_graph(3))]
    graphs[1].edges[0, 1]["label"] = 1
    network, full_batch = build_network_and_batch("plug-in", graphs, with_edges=True)
    actual = network(find_model("plug-in").collate_graphs(GraphBatcher(build_graph_set(graphs)), np.array([0])))
    expected = network(full_batch)[:1]
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected))


def test_whole_network_receives_a_graph_that_dgl_can_save():
    class SavingNetwork(EdgeSumNetwork):
        def forward(self, graph, x, x_edge):
            dgl.save_graphs("batch.bin", [graph])
            return super().forward(graph, x, x_edge)

    ntbench.register_model("saving")(SavingNetwork)
    model = find_model("saving")
    data = build_graph_set([add_labels(nx.path_graph(3))])
    network = model.build_network(ntbench.Encoding.fit(data, [0]), 1, model.Params())
    network(model.collate_graphs(GraphBatcher(data), np.array([0])))
    (graph,), _ = dgl.load_graphs("batch.bin")
    assert graph.num_edges() == 4
