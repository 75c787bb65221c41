"""The layers on vertex pairs and on subgraphs, compared with their equations on one graph at a time."""

from typing import NamedTuple

import networkx as nx
import torch
from torch.testing import assert_close

from tests.helpers.graphs import add_labels
from tests.helpers.networks import build_network_and_batch

GRAPH_SIZES = (5, 14, 1, 7, 12)  # three buckets, of which two need padding


class LayerCase(NamedTuple):
    """The first layer of a network, and an input for it."""

    layer: torch.nn.Module
    embedded_batch: object
    x: torch.Tensor  # [pair_count, width]
    adjacencies: list[torch.Tensor]  # for each graph, [destination, source]


def build_layer_case(name, graph_sizes=GRAPH_SIZES):
    """Use random directed graphs, and random rows for their vertex pairs."""
    graphs = [add_labels(nx.gnp_random_graph(size, 0.4, seed=size, directed=True)) for size in graph_sizes]
    network, batch = build_network_and_batch(name, graphs, depth=1)
    pair_count = sum(size**2 for size in graph_sizes)
    x = torch.randn(pair_count, 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    adjacencies = [torch.tensor(nx.to_numpy_array(graph, weight=None).T) for graph in graphs]
    return LayerCase(network.layers[0], batch.embed(network.embed, network.params), x, adjacencies)


def assert_layer_matches(case, equation):
    """`equation(layer, adjacency, x)` takes and returns one graph's rows as [n, n, width], without padding."""
    x_by_graph = case.x.split([adjacency.numel() for adjacency in case.adjacencies])
    expected_by_graph = [
        equation(case.layer, adjacency, x.view(*adjacency.shape, -1)).flatten(0, 1)
        for adjacency, x in zip(case.adjacencies, x_by_graph, strict=True)
    ]
    assert_close(case.layer(case.embedded_batch, case.x), torch.cat(expected_by_graph))


def apply_rowwise(module, x):
    return module(x.flatten(0, -2)).view(x.shape)


def apply_gin(conv, adjacency, x):
    return apply_rowwise(conv.mlp, (1 + conv.eps) * x + adjacency @ x)


def apply_ppgn(layer, adjacency, x):
    left = apply_rowwise(layer.left, x).permute(2, 0, 1)
    right = apply_rowwise(layer.right, x).permute(2, 0, 1)
    mean_product = (left @ right).permute(1, 2, 0) / len(adjacency)
    return apply_rowwise(layer.activation, layer.kept(x) + layer.mixed(mean_product))


def apply_delta_lgnn(layer, adjacency, x):
    local_terms = layer.near[0](torch.einsum("uw,wvc->uvc", adjacency, x)) + layer.near[1](adjacency @ x)
    global_terms = layer.far[0](x.mean(0, keepdim=True)) + layer.far[1](x.mean(1, keepdim=True))
    return apply_rowwise(layer.mlp, layer.own(x) + local_terms + global_terms)


def apply_dss_gnn(layer, adjacency, x):
    return apply_gin(layer.within, adjacency, x) + apply_gin(layer.across, adjacency, x.mean(0))


def apply_sun(layer, adjacency, x):
    x_root = x.diagonal().T
    aggregated = (1 + layer.eps) * x + adjacency @ x
    subgraph_summary = torch.cat([x_root, x.mean(1)], dim=1)
    y = (
        apply_rowwise(layer.within, aggregated)
        + layer.of_copy(subgraph_summary)[:, None]
        + layer.of_vertex(x_root)
        + apply_gin(layer.across, adjacency, x.mean(0))
    )
    y_root = (
        layer.root_within(aggregated.diagonal().T)
        + layer.of_root(subgraph_summary)
        + apply_gin(layer.root_across, adjacency, x.mean(0))
    )
    return apply_rowwise(layer.activation, y.diagonal_scatter(y_root.T))


def test_pair_padding_buckets_graphs_by_size():
    padding = build_layer_case("ppgn").embedded_batch.batch.pair_padding
    assert padding.shapes == [(2, 5, 5), (2, 12, 12), (1, 14, 14)]


def test_ppgn_layer_matches_its_equation():
    assert_layer_matches(build_layer_case("ppgn"), apply_ppgn)


def test_delta_lgnn_layer_matches_its_equation():
    assert_layer_matches(build_layer_case("delta-lgnn"), apply_delta_lgnn)


def test_dss_gnn_layer_matches_its_equation():
    assert_layer_matches(build_layer_case("dss-gnn"), apply_dss_gnn)


def test_sun_layer_matches_its_equation():
    assert_layer_matches(build_layer_case("sun"), apply_sun)


def test_ign_layer_spans_all_15_equivariant_maps():
    layer, pairs, x, _ = build_layer_case("ign", graph_sizes=[5])
    layer.activation = torch.nn.Identity()
    linear_maps = []
    for _ in range(20):
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter.normal_()
        # The map from the first input channel to the first output channel.
        jacobian = torch.autograd.functional.jacobian(lambda x: layer(pairs, x)[:, 0], x)
        linear_maps.append(jacobian[..., 0].flatten())
    assert torch.linalg.matrix_rank(torch.stack(linear_maps)) == 15
