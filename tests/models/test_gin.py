"""The `gin` baseline, compared with stock DGL and with DAG-MLP."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from ntbench import Encoding
from ntbench.backend import dgl
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import (
    build_graph_set,
    build_graph_set_with_optional_edge_labels,
    depths,
    generate_molecules,
    graph_lists,
    readouts,
    to_dgl,
)
from tests.helpers.networks import compute_gradients, randomize_module

GIN = find_model("gin")
DAG_MLP = find_model("dag-mlp")


def embed_labels(input_mlp, labels):
    return input_mlp(labels[:, None], torch.empty(len(labels), 0))


def apply_with_stock_dgl(network, graphs, params):
    """Apply the layers of `network` to `dgl.batch` of the NetworkX `graphs`, and pool with DGL's `SumPooling`."""
    batch = dgl.batch([to_dgl(graph) for graph in graphs])
    edge_arguments = []
    if network.embed_edges is not None:
        edge_labels = torch.tensor([label for graph in graphs for _, _, label in graph.edges(data="label")])
        edge_arguments.append(embed_labels(network.embed_edges, edge_labels))
    x_by_depth = [embed_labels(network.embed, batch.ndata["label"])]
    for layer in network.layers:
        x_by_depth.append(layer(batch, x_by_depth[-1], *edge_arguments))
    x = torch.cat(x_by_depth, dim=1) if params.readout == "all" else x_by_depth[-1]
    pooled = dgl.nn.SumPooling()(batch, x)
    if params.mlp_head:
        linear, norm = network.head.hidden
        pooled = torch.nn.functional.batch_norm(linear(pooled), *norm.running, *norm.affine).relu()
    return network.head.linear(pooled)


def get_parameter_sizes(model, encoding):
    network = model.build_network(encoding, 2, model.Params())
    return [parameter.numel() for parameter in network.parameters()]


@given(graph_lists, depths, readouts, st.booleans(), st.booleans())
def test_gin_matches_stock_layers_on_a_stock_batch(graphs, depth, readout, with_edges, mlp_head):
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    indices = np.arange(len(graphs))[::-1]
    params = GIN.Params(depth=depth, readout=readout, width=8, dropout=0, mlp_head=mlp_head)
    network = randomize_module(GIN.build_network(Encoding.fit(data, indices), 3, params))
    network.train(not mlp_head)  # the reference computes the head's batch normalization in evaluation mode

    has_edge_features = with_edges and data.num_edges > 0
    expected_type = dgl.nn.GINEConv if has_edge_features else dgl.nn.GINConv
    assert [type(layer) for layer in network.layers] == [expected_type] * depth
    assert (network.embed_edges is not None) == has_edge_features

    actual = network(GIN.collate_graphs(GIN.prepare(data, GIN.structure(params)), indices))
    expected = apply_with_stock_dgl(network, [graphs[index] for index in indices], params)
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected), rtol=1e-6, atol=1e-6)


def test_gin_has_the_defaults_of_dag_mlp():
    assert GIN.Params().model_dump().items() <= DAG_MLP.Params().model_dump().items()


def test_gin_has_the_parameter_sizes_of_dag_mlp():
    graphs, _ = generate_molecules(4)
    encoding = Encoding.fit(build_graph_set(graphs), range(4))
    assert get_parameter_sizes(GIN, encoding) == get_parameter_sizes(DAG_MLP, encoding)
