"""Batches of vertices and edges, and how items are split into batches."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from ntbench import Encoding, GraphSet
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.batch_loader import BatchLoader
from tests.helpers.graphs import add_labels, build_graph_set, depths, generate_molecules, graph_lists, readouts
from tests.helpers.models import every_network
from tests.helpers.networks import OUTPUT_SIZE, compute_gradients, filter_params, fit_model, randomize_module
from tests.helpers.tasks import TASKS

vertex_draws = st.lists(st.integers(0, 99), min_size=1, max_size=3)


@every_network
@settings(max_examples=5)
@given(graphs=graph_lists, depth=depths, readout=readouts, draws=vertex_draws)
def test_vertex_batch_matches_batch_of_whole_graphs(model, graphs, depth, readout, draws):
    graphs = [*graphs, add_labels(nx.lollipop_graph(3, 5), [0, 1] * 4)]
    graph_indices = np.arange(len(graphs))
    values = {"depth": depth, "readout": readout, "width": 8, "pooling": "sum", "mlp_head": depth % 2 == 0}
    params = model.Params(**filter_params(model, values))
    prepared = preprocess(model, build_graph_set(graphs), params)
    network = model.build_vertex_network(Encoding.fit(prepared.data, graph_indices), OUTPUT_SIZE, params)
    network = randomize_module(network).eval()
    all_vertices = np.arange(prepared.data.num_vertices)
    roots = np.array(draws) % len(all_vertices)

    all_outputs = network(model.collate_vertices(prepared, all_vertices, params))
    expected = all_outputs[roots]
    actual = network(model.collate_vertices(prepared, roots, params))
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected), rtol=1e-6, atol=1e-6)

    has_linear_head = not getattr(params, "mlp_head", True)
    if has_linear_head:
        # Apart from the bias, a graph's output is then the sum of its vertices' outputs.
        bias = network.head.linear.bias
        graph_index = torch.from_numpy(prepared.data.get_vertex_graphs(all_vertices))
        vertex_sums = all_outputs.new_zeros(len(graphs), OUTPUT_SIZE).index_add(0, graph_index, all_outputs - bias)
        assert_close(network(model.collate_graphs(prepared, graph_indices)), vertex_sums + bias)


@pytest.mark.parametrize("name", ["dag-mlp", "gcn", "no-structure"])
def test_vertex_batch_size_is_independent_of_graph_size(name):
    model = find_model(name)
    params = model.Params()

    def count_activations_in_ring(vertex_count):
        vertices = np.arange(vertex_count)
        edges = np.column_stack([vertices, np.roll(vertices, 1)])
        data = GraphSet.from_edges(edges, np.zeros(vertex_count), vertex_attributes=vertices, directed=False)
        batch = model.collate_vertices(preprocess(model, data, params), np.array([3, 50]), params)
        return model.count_activations(batch, params)

    assert count_activations_in_ring(1000) == count_activations_in_ring(100)


def test_prediction_for_undirected_edge_is_independent_of_endpoint_order():
    model = find_model("gin")
    data, _ = TASKS["edges of many graphs"]
    fit = fit_model(model, data, epochs=1)
    reversed_edges = data.edge_items._replace(endpoints=data.edge_items.endpoints[:, ::-1])
    prepared = preprocess(model, replace(data, edge_items=reversed_edges), model.Params())
    actual = model.predict(prepared, model.Params(), fit.fitted.weights, fit.context.task, fit.context.validation.items)
    np.testing.assert_allclose(actual, fit.predictions, atol=1e-6)


def test_split_batches_keeps_vertices_of_a_graph_together_and_counts_graphs():
    data, _ = TASKS["vertices of many graphs"]
    batch_size = 7
    items = np.random.default_rng(0).permutation(data.num_items)[:-20]
    batches = BatchLoader(data, None).split_batches(items, batch_size, np.random.default_rng(0))
    graph_counts = [len(set(data.get_item_graphs(items[positions]))) for positions in batches]
    assert sorted(np.concatenate(batches)) == list(range(len(items)))
    assert sum(graph_counts) == len(data)
    assert max(graph_counts) == batch_size


@pytest.mark.parametrize("level", ["graph", "vertex"])
def test_split_batches_exceeds_max_rows_only_for_a_single_graph(level):
    graph_count = 50
    max_rows = 100
    graphs, _ = generate_molecules(graph_count)
    item_count = graph_count if level == "graph" else sum(map(len, graphs))
    data = build_graph_set(graphs, np.arange(item_count) % 2, level=level)
    rng = np.random.default_rng(0)
    row_counts = np.r_[5 * max_rows, rng.integers(1, 60, size=graph_count - 1)]
    items = rng.permutation(item_count)

    batches = BatchLoader(data, None, row_counts=row_counts, max_rows=max_rows).split_batches(items, 16, rng)

    graphs_by_batch = [np.unique(data.get_item_graphs(items[positions])) for positions in batches]
    oversized_batches = [indices.tolist() for indices in graphs_by_batch if row_counts[indices].sum() > max_rows]
    assert sorted(np.concatenate(batches)) == list(range(item_count))
    assert sorted(np.concatenate(graphs_by_batch)) == list(range(graph_count))
    assert oversized_batches == [[0]]
    assert len(batches) < 2 * row_counts.sum() / max_rows
