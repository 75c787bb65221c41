"""Message passing on one row per color, compared in float64 with one row per vertex and with a stock DGL network."""

from copy import deepcopy
from functools import partial
from itertools import islice

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from ntbench import Encoding
from ntbench.backend import dgl
from ntbench.data.tasks.task import Task
from ntbench.models.checks.sample_graphs import get_sample_indices
from ntbench.models.checks.sample_models import prepare_sample_graphs
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.neural.local_layers import is_local_layer
from ntbench.models.nn import merged_batch, ops
from ntbench.models.nn.batch_norm import BatchNormMLP, weight_batch_statistics
from ntbench.models.nn.graph_batch import GraphBatcher
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import (
    add_labels,
    build_graph_set,
    build_graph_set_with_optional_edge_labels,
    depths,
    generate_molecules,
    graph_lists,
    readouts,
    to_dgl,
)
from tests.helpers.networks import OUTPUT_SIZE, compute_gradients, embed_labels, fit_model, randomize_module

GIN = find_model("gin")
WIDTH = 8
STAR = add_labels(nx.star_graph(3), [0, 1, 1, 2])  # has edges and equal colors, so a batch with it merges
assert_equal_to_rounding = partial(assert_close, rtol=1e-7, atol=1e-7)


def create_model(build_layer, **options):
    model = GraphModel(Backbone.from_factory(build_layer, **options))
    model.name = "plug-in"
    return model


def build_gin_conv(*modules, **options):
    return dgl.nn.GINConv(nn.Sequential(nn.Linear(WIDTH, WIDTH), *modules), **options)


MERGING_MODELS = {
    **{name: find_model(name) for name in ("gin", "gat", "sage", "gru", "pna", "gatedgcn", "id-gnn-fast")},
    "GINConv max": create_model(lambda: build_gin_conv(nn.GELU(), aggregator_type="max", activation=torch.tanh)),
    "GINEConv self loops": create_model(lambda: dgl.nn.GINEConv(nn.Linear(WIDTH, WIDTH)), self_loops=True),
    "GATv2Conv": create_model(lambda: dgl.nn.GATv2Conv(WIDTH, WIDTH // 2, 2, residual=True)),
    "GraphConv": create_model(lambda: dgl.nn.GraphConv(WIDTH, WIDTH, norm="right"), self_loops=True),
    "SAGEConv gcn": create_model(lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "gcn", norm=nn.LayerNorm(WIDTH))),
    "SAGEConv pool": create_model(lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "pool")),
}


@pytest.fixture
def always_merge(monkeypatch):
    monkeypatch.setattr(merged_batch, "is_merging_faster", lambda rows_by_layer: True)


def is_merged(batch):
    return getattr(batch, "endpoints", batch).is_merged


def run_network(network, batch):
    """Return the outputs, the parameter gradients and the updated buffers of a copy of `network`."""
    network = deepcopy(network)
    outputs = network(batch)
    return outputs, compute_gradients(network, outputs), dict(network.named_buffers())


def check_merged_matches_unmerged(model, data, draws, training, **values):
    """Compare a batch of the first item, whose graph must be `STAR`, and of the items that `draws` selects."""
    params = model.Params(width=WIDTH, dropout=0, **values)
    prepared = preprocess(model, data, params)
    items = np.array([0, *draws]) % data.num_items
    encoding = Encoding.fit_on_items(prepared.data, np.arange(data.num_items))
    network = randomize_module(model._build_task_network(data.task, encoding, OUTPUT_SIZE, params)).train(training)
    merged = model.create_loader(prepared, params).collate(items)
    unmerged = model.create_loader(GraphBatcher(prepared.data), params).collate(items)
    assert is_merged(merged)
    assert not is_merged(unmerged)

    actual = run_network(network, merged)
    getattr(network, "on_vertices", network).has_local_layers = False  # The reference runs on DGL's kernels.
    assert_equal_to_rounding(actual, run_network(network, unmerged))


@pytest.mark.parametrize("level", ["graph", "vertex", "edge"])
@pytest.mark.parametrize("name", MERGING_MODELS)
def test_merged_batch_matches_unmerged_batch(always_merge, name, level):
    @settings(max_examples=20 if name == "gin" else 3)
    @given(graph_lists, st.lists(st.integers(0, 99), min_size=2, max_size=8), st.data())
    def check(graphs, draws, data):
        dataset = build_graph_set_with_optional_edge_labels([STAR, *graphs], data.draw(st.booleans()))
        check_merged_matches_unmerged(
            MERGING_MODELS[name],
            dataset.with_task(Task(("a", "b", "c"), level=level)),
            draws,
            training=data.draw(st.sampled_from([True, True, False])),
            depth=data.draw(st.sampled_from([3, 1, 2, 5])),
            readout=data.draw(readouts),
            pooling=data.draw(st.sampled_from(["sum", "mean"])),
            norm=data.draw(st.sampled_from(["batch", "batch", "layer", "none"])),
            **data.draw(st.sampled_from([{}, {"skip_connections": True, "feed_forward": True, "graph_layers": 1}])),
        )

    check()


def apply_stock_gin(network, graphs, running):
    """Apply the weights of `network` with `dgl.batch` and torch's batch normalization, which updates `running`."""
    batch = dgl.batch([to_dgl(graph) for graph in graphs])
    edge_arguments = []
    if network.embed_edges is not None:
        edge_labels = [label for graph in graphs for _, _, label in graph.edges(data="label")]
        edge_arguments.append(embed_labels(network.embed_edges, edge_labels))
    x = embed_labels(network.embed, batch.ndata["label"].tolist())
    for layer, layer_running in zip(network.layers, running, strict=True):
        aggregate = type(layer)(nn.Identity(), learn_eps=True)
        aggregate.eps = layer.eps
        x = aggregate(batch, x, *edge_arguments)
        mlp = layer.apply_func
        for weight, affine, moments in zip(mlp.weights, mlp.affine, layer_running, strict=True):
            x = x @ weight
            # ntbench stores the biased variance, and normalizes equal rows as in evaluation mode.
            variance, mean = torch.var_mean(x.detach(), 0, correction=0)
            if network.training and variance.max() >= 1e-5:
                moments.lerp_(torch.stack([mean, variance]), mlp.momentum)
                x = nn.functional.batch_norm(x, None, None, *affine, training=True).relu()
            else:
                x = nn.functional.batch_norm(x, *moments, *affine).relu()
    return network.head.linear(dgl.nn.SumPooling()(batch, x))


@settings(max_examples=25)
@given(graph_lists, depths, st.booleans(), st.booleans(), st.booleans())
@example([add_labels(nx.empty_graph(3), [0, 0, 1])], 2, False, True, True)
@example([add_labels(nx.cycle_graph(5))], 2, False, True, False)
def test_merged_gin_matches_stock_dgl_network(always_merge, graphs, depth, with_edges, training, uses_kernels):
    graphs = [*graphs, graphs[0]]
    data = build_graph_set_with_optional_edge_labels(graphs, with_edges)
    indices = np.arange(len(graphs))
    params = GIN.Params(depth=depth, readout="last", width=WIDTH, dropout=0, mlp_head=False)
    network = randomize_module(GIN.build_network(Encoding.fit(data, indices), OUTPUT_SIZE, params)).train(training)
    expected_running = [layer.apply_func.running.clone() for layer in network.layers]
    expected = apply_stock_gin(network, graphs, expected_running)

    batch = GIN.collate_graphs(preprocess(GIN, data, params), indices)
    assert is_merged(batch) == (data.num_edges > 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ops, "has_kernels", lambda tensor: uses_kernels)
        actual = network(batch)
        actual_gradients = compute_gradients(network, actual)
    assert_equal_to_rounding(actual, expected)
    assert_equal_to_rounding(actual_gradients, compute_gradients(network, expected))
    assert_equal_to_rounding([layer.apply_func.running for layer in network.layers], expected_running)


@pytest.mark.parametrize("uses_kernels", [True, False], ids=["numba", "torch"])
def test_weighted_statistics_match_repeated_rows(monkeypatch, uses_kernels):
    monkeypatch.setattr(ops, "has_kernels", lambda tensor: uses_kernels)
    mlp = randomize_module(BatchNormMLP(WIDTH))
    reference = deepcopy(mlp)
    x = torch.randn(5, WIDTH, dtype=torch.float64, requires_grad=True)
    multiplicities = torch.tensor([3, 1, 40, 2, 1])
    rows = torch.arange(5).repeat_interleave(multiplicities)
    with weight_batch_statistics(multiplicities):
        actual = mlp(x)[rows]
    expected = reference(x[rows])
    grad_output = torch.randn_like(expected)
    assert_close(actual, expected)
    assert_close(mlp.running, reference.running)
    assert_close(torch.autograd.grad(actual, x, grad_output), torch.autograd.grad(expected, x, grad_output))


class _SizeNormalizedGINConv(dgl.nn.GINConv):
    def forward(self, graph, features):
        return super().forward(graph, features) / graph.num_dst_nodes()


def center_rows(x):
    return x - x.mean(0)


def build_hooked_layer():
    layer = build_gin_conv()
    layer.apply_func.register_forward_hook(lambda module, inputs, output: center_rows(output))
    return layer


def build_patched_layer():
    layer = build_gin_conv()
    layer.apply_func.forward = center_rows
    return layer


NON_LOCAL_LAYERS = {
    "torch batch norm": lambda: build_gin_conv(nn.BatchNorm1d(WIDTH)),
    "dropout": lambda: build_gin_conv(nn.Dropout(1e-9)),
    "attention dropout": lambda: dgl.nn.GATConv(WIDTH, WIDTH, 1, attn_drop=0.1),
    "out-degrees": lambda: dgl.nn.GraphConv(WIDTH, WIDTH, norm="both"),
    "left out-degrees": lambda: dgl.nn.GraphConv(WIDTH, WIDTH, norm="left"),
    "neighbor order": lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "lstm"),
    "node count in a subclass": _SizeNormalizedGINConv,
    "unknown function": lambda: dgl.nn.GINConv(center_rows),
    "softmax over rows": lambda: build_gin_conv(nn.Softmax(0)),
    "hook": build_hooked_layer,
    "replaced forward": build_patched_layer,
}


@pytest.mark.parametrize("name", NON_LOCAL_LAYERS)
def test_non_local_layer_is_not_merged(always_merge, name):
    build_layer = NON_LOCAL_LAYERS[name]
    assert not is_local_layer(build_layer())
    model = create_model(lambda: build_layer())
    prepared = preprocess(model, build_graph_set([STAR]), model.Params(width=WIDTH))
    assert not is_merged(model.collate_graphs(prepared, np.array([0])))


def test_layer_that_is_local_only_for_the_sample_encoding_gets_unmerged_rows(always_merge):
    model = create_model(lambda edge_inputs: build_gin_conv() if edge_inputs else _SizeNormalizedGINConv())
    data = build_graph_set([STAR, STAR], [0, 1], edge_labels=None)
    check_merged_matches_unmerged(model, data, [1], training=True)


def build_large_dataset(**options):
    graphs, classes = generate_molecules(20)
    return build_graph_set(graphs * 6, np.tile(classes, 6), **options)


def collate_all_graphs(prepared):
    return GIN.collate_graphs(prepared, np.arange(len(prepared.data)))


def test_batch_is_merged_only_if_it_saves_enough_rows():
    data = build_large_dataset()
    prepared = preprocess(GIN, data, GIN.Params())
    assert is_merged(collate_all_graphs(prepared))
    assert not is_merged(GIN.collate_graphs(prepared, np.arange(4)))

    # These attributes repeat, but no neighborhoods do.
    attributes = np.random.default_rng(0).integers(50, size=data.num_vertices) / 7
    continuous_data = build_large_dataset(vertex_attributes=attributes)
    assert not is_merged(collate_all_graphs(preprocess(GIN, continuous_data, GIN.Params())))


def test_random_ids_are_not_merged(always_merge):
    assert not is_merged(collate_all_graphs(preprocess(GIN, build_large_dataset(), GIN.Params(random_ids=2))))


def test_paired_test_is_not_merged(always_merge):
    permuted = GIN.iter_permuted(build_graph_set([STAR, STAR]), GIN.Params(), np.random.default_rng(0))
    assert not any(is_merged(collate_all_graphs(prepared)) for prepared in islice(permuted, 2))


def test_sample_graphs_are_not_merged_so_stored_checksums_keep_their_rounding():
    prepared = prepare_sample_graphs(GIN, GIN.Params(depth=1))
    assert not is_merged(GIN.collate_graphs(prepared, get_sample_indices()))


def test_memory_estimate_counts_merged_rows(always_merge):
    params = GIN.Params(depth=2, width=WIDTH)
    prepared = preprocess(GIN, build_graph_set([STAR] * 10, edge_labels=None), params)
    color_count = 3
    assert GIN.count_activations(collate_all_graphs(prepared), params) == 2 * color_count * WIDTH


def test_memory_estimate_counts_the_rows_of_the_last_layer(always_merge):
    params = GIN.Params(depth=1, width=WIDTH)
    prepared = preprocess(GIN, build_graph_set([add_labels(nx.star_graph(3))], edge_labels=None), params)
    color_count = 2  # after the layer, and 1 before it
    assert GIN.count_activations(collate_all_graphs(prepared), params) == color_count * WIDTH


def test_fit_on_merged_rows_matches_fit_on_unmerged_rows(monkeypatch):
    def fit_gin(merges):
        monkeypatch.setattr(merged_batch, "is_merging_faster", lambda rows_by_layer: merges)
        return fit_model(GIN, build_large_dataset(), epochs=2, width=WIDTH, mlp_head=False)

    actual = fit_gin(merges=True)
    expected = fit_gin(merges=False)
    assert actual.fitted.weights.keys() == expected.fitted.weights.keys()
    np.testing.assert_allclose(actual.predictions, expected.predictions, atol=1e-3)
