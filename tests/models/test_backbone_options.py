"""Skip connections, feed-forward blocks, closure labels and the graph stage, compared with their equations."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import ntbench
from ntbench import DagMLP, Encoding, NtbenchError, build_dag
from ntbench.backend import dgl
from ntbench.expressivity.paired.bounds import evaluate_bound
from ntbench.models.checks.model import find_violations
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model
from ntbench.structure.positional_encodings import compute_positional_encoding
from tests.helpers.graphs import add_labels, build_graph_set, graph_lists, readouts
from tests.helpers.networks import (
    ALL_BACKBONE_OPTIONS,
    OUTPUT_SIZE,
    backbone_options,
    build_network_and_batch,
    compute_gradients,
    embed_labels,
    filter_params,
    get_level_layers,
    randomize_module,
)
from tests.helpers.oracles import build_canonical_trees, get_height


class ReferenceNetwork:
    """Evaluates the equations of `network` on one NetworkX graph, vertex by vertex, with the modules of `network`."""

    def __init__(self, network, graph):
        self.network = network
        self.graph = graph
        self.params = network.architecture

    def predict(self, on_trees):
        x_by_depth = self.embed_trees() if on_trees else [embed_labels(self.network.embed, self.get_vertex_labels())]
        params = self.params
        if not on_trees or params.graph_layers or params.virtual_node or params.positional_encoding != "none":
            x_by_depth = self.apply_graph_stage(sum(x_by_depth), first_index=params.depth if on_trees else 0)
        pooled = x_by_depth if params.readout == "all" else x_by_depth[-1:]
        return self.network.head.linear(torch.cat(pooled, dim=1).sum(0))

    def get_vertex_labels(self):
        return [label for _, label in sorted(self.graph.nodes(data="label"))]

    def embed_trees(self):
        params = self.params
        heights = range(params.depth + 1) if params.readout == "all" else [params.depth]
        trees = build_canonical_trees([self.graph], heights, params.k, closure_labels=params.closure_labels)
        return [torch.cat([self.embed_tree(tree) for tree in column]) for column in zip(*trees, strict=True)]

    def embed_tree(self, tree):
        label, edges = tree
        if self.params.closure_labels:
            label, pair = label
            inputs = [count >= 1 for count in pair] + [count >= 2 for count in pair] + list(map(math.log1p, pair))
            x_0 = embed_labels(self.network.embed, [label])
            x_0 = x_0 + x_0.new_tensor(inputs) @ self.network.embed_closures.weight
        else:
            x_0 = embed_labels(self.network.embed, [label])
        if not edges:
            return x_0
        index = get_height(tree) - 1
        neighbors = [(edge_label, self.embed_tree(child)) for edge_label, child in edges]
        return self.apply_layer(index, get_level_layers(self.network)[index], x_0, neighbors)

    def apply_layer(self, index, layer, x_own, neighbors):
        total = (1 + layer.eps) * x_own
        for edge_label, x in neighbors:
            embed_edges = self.network.embed_edges
            total = total + ((x + embed_labels(embed_edges, [edge_label])).relu() if embed_edges else x)
        mlp = layer.mlp if hasattr(layer, "mlp") else layer.apply_func
        x = mlp(total) + (x_own if self.params.skip_connections else 0)
        if self.params.feed_forward:
            block = self.network.feed_forwards[index]
            x = x + block.project(block.activation(block.expand(x)))
        return x

    def apply_graph_stage(self, x, first_index):
        if self.params.positional_encoding != "none":
            encodings = compute_positional_encoding(build_graph_set([self.graph]), self.params.positional_encoding)
            x = x + self.network.embed_positions(torch.tensor(encodings))
        if not self.network.layers:
            x = self.add_virtual_node(0, x)
            return [x + self.network.vertex_mlp(x)]
        x_by_depth = [x]
        for index, layer in enumerate(self.network.layers):
            rows = self.add_virtual_node(index, x_by_depth[-1]).split(1)
            outputs = []
            for vertex, row in enumerate(rows):
                neighbors = [(label, rows[source]) for source, _, label in self.graph.in_edges(vertex, data="label")]
                outputs.append(self.apply_layer(first_index + index, layer, row, neighbors))
            x_by_depth.append(torch.cat(outputs))
        return x_by_depth

    def add_virtual_node(self, index, x):
        return x + self.network.virtual_nodes[index].mlp(x.mean(0)) if self.params.virtual_node else x


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
@settings(max_examples=15)
@given(graphs=graph_lists, k=st.sampled_from([0, 1, "full"]), readout=readouts, options=backbone_options)
def test_network_matches_its_equations(name, graphs, k, readout, options):
    params = filter_params(find_model(name), {"depth": 2, "k": k, "readout": readout, **options})
    network, batch = build_network_and_batch(name, graphs, with_edges=True, **params)
    expected = torch.stack([ReferenceNetwork(network, graph).predict(name == "dag-mlp") for graph in graphs])
    actual = network(batch)
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected))


@pytest.mark.parametrize("name", ["dag-mlp", "gin", "dag-gcn", "gcn"])
@settings(max_examples=8)
@given(graphs=graph_lists, options=backbone_options, draws=st.lists(st.integers(0, 99), min_size=1, max_size=3))
def test_vertex_outputs_add_up_to_the_graph_output_in_any_batch(name, graphs, options, draws):
    graphs = [*graphs, add_labels(nx.lollipop_graph(3, 7), [0, 1] * 5)]
    model = find_model(name)
    params = model.Params(**filter_params(model, options), depth=2, width=8, mlp_head=False)
    prepared = preprocess(model, build_graph_set(graphs), params)
    graph_indices = np.arange(len(graphs))
    network = model.build_vertex_network(Encoding.fit(prepared.data, graph_indices), OUTPUT_SIZE, params)
    network = randomize_module(network).eval()
    vertices = np.arange(prepared.data.num_vertices)
    roots = np.array(draws) % len(vertices)

    outputs = network(model.collate_vertices(prepared, vertices, params))
    assert_close(network(model.collate_vertices(prepared, roots, params)), outputs[roots])
    bias = network.head.linear.bias
    sums = torch.stack([part.sum(0) for part in (outputs - bias).split(list(map(len, graphs)))])
    assert_close(network(model.collate_graphs(prepared, graph_indices)), sums + bias)


@pytest.mark.parametrize("name", ["dag-pna", "pna", "dag-gat", "mixhop", "spn", "graphsnn", "unfolding-mpnn"])
def test_model_passes_the_contract_checks_with_all_options(name):
    model = find_model(name)
    fixed = filter_params(model, ALL_BACKBONE_OPTIONS)
    assert find_violations(model, model.Params(**fixed, depth=2, width=8)) == []


def test_graph_layers_count_in_the_depth_of_the_baseline():
    graphs = [add_labels(nx.path_graph(9), [0, 1, 2] * 3)]
    expected_network, expected_batch = build_network_and_batch("gin", graphs, depth=5, readout="all")
    network, batch = build_network_and_batch("gin", graphs, depth=3, graph_layers=2, readout="all")
    assert_close(network(batch), expected_network(expected_batch))


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_model_with_positional_encoding_claims_no_expressivity_bound(name):
    model = find_model(name)
    graphs = build_graph_set([add_labels(nx.cycle_graph(6))])
    assert model.get_expressivity_bound(graphs, model.Params()) is not None
    assert model.get_expressivity_bound(graphs, model.Params(positional_encoding="rwse")) is None


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("gin", {"graph_layers": 2}, [False, True]),
        ("dag-mlp", {}, [False, False]),
        ("dag-mlp", {"graph_layers": 2}, [False, True]),
        ("dag-mlp", {"closure_labels": True}, [True, False]),
    ],
)
def test_network_with_virtual_node_reaches_its_expressivity_bound(name, options, expected):
    """WL does not distinguish the first pair. The second has equal trees of depth 1, but not of depth 2."""
    triangle_pair = [nx.cycle_graph(6), nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))]
    path_pair = [nx.disjoint_union(*map(nx.path_graph, sizes)) for sizes in [(3, 5), (4, 4)]]
    model = find_model(name)
    params = {"depth": 1, "width": 32, "virtual_node": True, **options}
    for pair, is_distinguished in zip([triangle_pair, path_pair], expected, strict=True):
        graphs = list(map(add_labels, pair))
        network, batch = build_network_and_batch(name, graphs, **params)
        assert (
            evaluate_bound(model, model.Params(**params), build_graph_set(graphs)).is_distinguished == is_distinguished
        )
        assert torch.allclose(*network(batch), rtol=1e-12, atol=0) != is_distinguished


@pytest.mark.usefixtures("isolated_registry")
def test_plugin_parameter_with_the_name_of_an_option_does_not_enable_the_option():
    received = []

    @ntbench.register_backbone("own-options")
    def build_conv(width, virtual_node: bool = True, graph_layers: str = "two", closure_labels: int = 3):
        received.append((virtual_node, graph_layers, closure_labels))
        return dgl.nn.GINConv(nn.Linear(width, width))

    network, batch = build_network_and_batch("dag-own-options", [add_labels(nx.cycle_graph(4))], depth=2)
    assert set(received) == {(True, "two", 3)}
    assert isinstance(batch, dgl.DGLGraph)
    assert {key.split(".")[0] for key in network.state_dict()} == {"embed", "steps", "activations", "head"}


@pytest.mark.parametrize("closure_labels", [False, True])
def test_dag_mlp_refuses_a_dag_that_differs_in_closure_labels(closure_labels):
    data = build_graph_set([add_labels(nx.cycle_graph(4))])
    network = DagMLP(Encoding.fit(data, [0]), OUTPUT_SIZE, closure_labels=closure_labels)
    assert network(build_dag(data, closure_labels=closure_labels).heterograph()).shape == (1, OUTPUT_SIZE)
    with pytest.raises(NtbenchError, match=f"closure_labels={closure_labels}"):
        network(build_dag(data, closure_labels=not closure_labels).heterograph())
