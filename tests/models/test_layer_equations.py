"""The built-in message-passing layers, compared with their equations on dense matrices or explicit trees.

A *node equation* maps `(layer, x_src, x_dst)` to one node's new row, where `x_src` is [neighbor_count, width] and
`x_dst` is [width]. A *graph equation* maps `(layer, graph, x)` to the new rows of all vertices.
"""

from functools import partial

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from ntbench.backend import dgl
from ntbench.models.builtin.gatedgcn import GatedGCNEdgeConv
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, redundancies, small_graphs, to_dgl
from tests.helpers.networks import (
    build_network_and_batch,
    compute_gradients,
    embed_labels,
    get_level_layers,
    randomize_module,
)
from tests.helpers.oracles import build_neighborhood_tree, get_canonical_form, get_children, get_height

OVERLAP_POWER = 2


def apply_tree_gcn(layer, x_src, x_dst):
    return torch.cat([x_src, x_dst[None]]).mean(0) @ layer.weight + layer.bias


def apply_sage(layer, x_src, x_dst):
    return layer.fc_self(x_dst) + layer.fc_neigh(x_src.sum(0) / max(1, len(x_src)))


def apply_gat(layer, x_src, x_dst):
    head_shape = (4, 2)  # four heads at width 8
    projected_src = layer.fc(torch.cat([x_src, x_dst[None]])).view(-1, *head_shape)
    projected_dst = layer.fc(x_dst).view(head_shape)
    logits = (projected_src * layer.attn_l + projected_dst * layer.attn_r).sum(-1)
    attention = torch.nn.functional.leaky_relu(logits, negative_slope=0.2).softmax(0)
    return (attention[..., None] * projected_src).sum(0).flatten() + layer.bias


def apply_pna(layer, x_src, x_dst):
    if not len(x_src):
        return layer.update_own(x_dst)
    messages = layer.from_source(x_src) + layer.from_own(x_dst)
    std = (messages.var(0, correction=0) + 1e-5).sqrt()
    aggregates = torch.cat([messages.mean(0), messages.max(0).values, messages.min(0).values, std])
    scale = np.log(len(x_src) + 1) / layer.delta
    scaled_aggregates = torch.cat([aggregates, aggregates * scale, aggregates / scale])
    return layer.update_own(x_dst) + scaled_aggregates @ torch.cat(layer.update.weight.chunk(3), dim=1).T


def apply_gru(layer, x_src, x_dst):
    dst_z, dst_r, dst_h = layer.w(x_dst).chunk(3)
    z = (dst_z + layer.u_z(x_src.sum(0))).sigmoid()
    r = (dst_r + layer.u_r(x_src)).sigmoid()
    return z * x_src.sum(0) + (1 - z) * (dst_h + layer.u_h((r * x_src).sum(0))).tanh()


def apply_gatedgcn(layer, x_src, x_dst):
    gates = (layer.d(x_src) + layer.e(x_dst)).sigmoid()
    return layer.a(x_dst) + (gates / (gates.sum(0) + 1e-6) * layer.b(x_src)).sum(0)


def build_adjacency(graph):
    """Return the matrix whose entry [v, u] is 1 if there is an arc from u to v."""
    return torch.tensor(nx.to_numpy_array(graph)).T


def build_normalized_adjacency(graph):
    matrix = build_adjacency(graph) + torch.eye(len(graph))
    return matrix / (matrix.sum(1)[:, None] * matrix.sum(0)).sqrt()


def apply_graph_gcn(layer, graph, x):
    return build_normalized_adjacency(graph) @ x @ layer.weight + layer.bias


def apply_mixhop(layer, graph, x):
    adjacency = build_normalized_adjacency(graph)
    weights = layer.linear.weight.split([2, 3, 3])  # the powers 0 to 2 share width 8
    outputs = [adjacency.matrix_power(power) @ x @ weight.T for power, weight in enumerate(weights)]
    return torch.cat(outputs, dim=1) + layer.bias


def apply_spn(layer, graph, x):
    distances = torch.tensor(nx.floyd_warshall_numpy(graph)).T
    alphas = layer.logits.softmax(0)
    neighbor_sum = sum(alpha * ((distances == hop).double() @ x) for hop, alpha in enumerate(alphas, start=1))
    return layer.mlp((1 + layer.eps) * x + neighbor_sum)


def apply_graphsnn(layer, graph, x):
    simple_graph = nx.Graph([(u, v) for u, v in graph.edges if u != v])
    simple_graph.add_nodes_from(graph)
    weights = torch.zeros(len(graph), len(graph), dtype=x.dtype)
    for u, v in graph.edges:
        overlap = simple_graph.subgraph({u, *simple_graph[u]} & {v, *simple_graph[v]})
        weights[v, u] = nx.density(overlap) / 2 * len(overlap) ** OVERLAP_POWER
    coefficients = (weights / weights.sum(1, keepdim=True)).nan_to_num()
    self_term = layer.gamma * (1 + coefficients.sum(1, keepdim=True)) * x
    return layer.mlp(self_term + (coefficients + build_adjacency(graph)) @ x)


def apply_to_each_vertex(node_equation, layer, graph, x):
    return torch.stack([node_equation(layer, x[list(graph.predecessors(vertex))], x[vertex]) for vertex in graph])


SHARED_NODE_EQUATIONS = {
    "sage": apply_sage,
    "gat": apply_gat,
    "pna": apply_pna,
    "gru": apply_gru,
    "gatedgcn": apply_gatedgcn,
}
TREE_EQUATIONS = {"gcn": apply_tree_gcn} | SHARED_NODE_EQUATIONS
GRAPH_EQUATIONS = {"gcn": apply_graph_gcn, "mixhop": apply_mixhop, "spn": apply_spn, "graphsnn": apply_graphsnn}
GRAPH_EQUATIONS |= {name: partial(apply_to_each_vertex, equation) for name, equation in SHARED_NODE_EQUATIONS.items()}


def embed_vertex_labels(network, graph, vertices):
    return embed_labels(network.embed, [graph.nodes[vertex]["label"] for vertex in vertices])


def assert_network_matches(network, batch, expected_vertex_embeddings):
    """Compare the output for one graph, and its gradients, with those of the pooled `expected_vertex_embeddings`."""
    actual = network(batch)
    expected = network.head.linear(expected_vertex_embeddings.sum(0))[None]
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", TREE_EQUATIONS)
@settings(max_examples=15)
@given(graph=small_graphs(), depth=st.integers(1, 3), k=redundancies)
def test_tree_network_matches_recursion_of_its_equation(name, graph, depth, k):
    network, batch = build_network_and_batch(f"dag-{name}", [graph], depth=depth, k=k)
    layers = get_level_layers(network)

    def embed_tree(tree):
        vertex, _ = tree
        (x_dst,) = embed_vertex_labels(network, graph, [vertex])
        level = get_height(tree)
        if level == 0:
            return x_dst
        x_src = torch.stack([embed_tree(child) for child in get_children(tree)])
        output = TREE_EQUATIONS[name](layers[level - 1], x_src, x_dst)
        return network.activations[level - 1](output[None])[0]

    trees = [get_canonical_form(build_neighborhood_tree(graph, vertex, depth, k), int) for vertex in graph]
    assert_network_matches(network, batch, torch.stack([embed_tree(tree) for tree in trees]))


@pytest.mark.parametrize("name", GRAPH_EQUATIONS)
@settings(max_examples=15)
@given(graph=small_graphs(), depth=st.integers(1, 3))
def test_graph_network_matches_its_equation(name, graph, depth):
    params = {"overlap_power": OVERLAP_POWER} if name == "graphsnn" else {}
    network, batch = build_network_and_batch(name, [graph], depth=depth, **params)
    x = embed_vertex_labels(network, graph, graph.nodes)
    for layer_index, layer in enumerate(network.layers):
        x = GRAPH_EQUATIONS[name](layer, graph, x)
        if network.activations:
            x = network.activations[layer_index](x)
    assert_network_matches(network, batch, x)


def test_pna_delta_is_mean_log_degree_of_training_graphs():
    graph = add_labels(nx.karate_club_graph())
    network, _ = build_network_and_batch("pna", [graph], depth=1)
    expected = np.log1p([degree for _, degree in graph.in_degree]).mean()
    assert network.layers[0].delta == pytest.approx(expected)


def test_pna_conv_matches_tower_of_dgl_pna_conv():
    graph = add_labels(nx.karate_club_graph())
    network, _ = build_network_and_batch("pna", [graph], depth=1)
    (layer,) = network.layers
    aggregators = ["mean", "max", "min", "std"]
    scalers = ["identity", "amplification", "attenuation"]
    (tower,) = dgl.nn.PNAConv(8, 8, aggregators, scalers, layer.delta).double().eval().towers
    message_weight = torch.cat([layer.from_source.weight, layer.from_own.weight], dim=1)
    update_weight = torch.cat([layer.update_own.weight, *layer.update.weight.chunk(3)], dim=1)
    tower.M.load_state_dict({"weight": message_weight, "bias": layer.from_own.bias})
    tower.U.load_state_dict({"weight": update_weight, "bias": layer.update_own.bias})
    dgl_graph = dgl.from_networkx(graph)
    x = torch.randn(len(graph), 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    # DGL divides by the square root of the vertex count, and adds a smaller constant to the variance.
    expected = tower(dgl_graph, x) * len(graph) ** 0.5
    assert_close(layer(dgl_graph, (x, x)), expected, rtol=1e-3, atol=0.03)


@settings(max_examples=15)
@given(graph=small_graphs())
def test_gatedgcn_edge_conv_matches_node_output_of_dgl_gated_gcn_conv(graph):
    layer = randomize_module(GatedGCNEdgeConv(8))
    stock_layer = dgl.nn.GatedGCNConv(8, 8, 8, batch_norm=False, residual=False, activation=None).double()
    for name, linear in layer.named_children():
        bias = torch.zeros(8) if linear.bias is None else linear.bias
        stock_layer.get_submodule(name.upper()).load_state_dict({"weight": linear.weight, "bias": bias})
    dgl_graph = to_dgl(graph)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(dgl_graph.num_nodes(), 8, dtype=torch.float64, generator=generator)
    x_edge = torch.randn(dgl_graph.num_edges(), 8, dtype=torch.float64, generator=generator)

    expected, _ = stock_layer(dgl_graph, x, x_edge)
    assert_close(layer(dgl_graph, (x, x), x_edge), expected)


@pytest.mark.parametrize("name", ["gatedgcn", "dag-gatedgcn"])
def test_gatedgcn_reads_edge_labels(name):
    graphs = [add_labels(nx.path_graph(3), [0, 1, 2]) for _ in range(2)]
    graphs[1].edges[0, 1]["label"] = 1
    network, batch = build_network_and_batch(name, graphs, with_edges=True, depth=1)
    assert not torch.allclose(*network(batch))


def test_id_gnn_fast_appends_closed_walk_counts():
    graphs = [add_labels(nx.cycle_graph(3)), add_labels(nx.cycle_graph(6))]
    _, batch = build_network_and_batch("id-gnn-fast", graphs, walks=4)
    _, attributes = batch.vertices.table
    walk_counts = attributes[batch.vertices.labels].expm1().round()
    assert walk_counts.tolist() == [[0, 2, 2, 6]] * 3 + [[0, 2, 0, 6]] * 6


def test_unfolding_mpnn_matches_equation_4():
    graph = add_labels(nx.lollipop_graph(4, 3), [0, 1, 0, 2, 1, 0, 0])
    network, batch = build_network_and_batch("unfolding-mpnn", [graph], depth=3)
    x_0 = embed_vertex_labels(network, graph, graph.nodes)
    x = x_0
    for layer in get_level_layers(network):
        x = layer.mlp((1 + layer.eps) * x_0 + build_adjacency(graph) @ x)
    assert_network_matches(network, batch, x)


def test_unfolding_mpnn_has_no_k():
    assert "k" not in find_model("unfolding-mpnn").Params.model_fields
