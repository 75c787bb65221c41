"""The higher-order models: subgraph sampling, size limits, edge features and devices."""

import math
from fractions import Fraction

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import ntbench
from ntbench import NtbenchError
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.nn import ops
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, build_graph_set, generate_molecules
from tests.helpers.models import HIGHER_ORDER_MODEL_NAMES
from tests.helpers.networks import OUTPUT_SIZE, build_network_and_batch, compute_gradients, fit_model

SAMPLE_FRACTION = Fraction(3, 10)

every_higher_order_model = pytest.mark.parametrize("name", HIGHER_ORDER_MODEL_NAMES)


def build_ds_gnn(graphs, sample=1):
    # Layer normalization makes the training and evaluation modes differ only in the sampling.
    return build_network_and_batch("ds-gnn", graphs, norm="layer", sample=float(sample))


@pytest.fixture(scope="module")
def molecules_with_large_graph():
    graphs, targets = generate_molecules(20)
    return build_graph_set([*graphs, add_labels(nx.path_graph(2000))], [*targets, 0])


def test_evaluation_uses_all_subgraphs():
    graphs, _ = generate_molecules(2)
    full_network, batch = build_ds_gnn(graphs)
    sampling_network, _ = build_ds_gnn(graphs, SAMPLE_FRACTION)
    assert_close(sampling_network(batch), full_network(batch))


def test_subgraph_sample_size_is_rounded_up_per_graph():
    graphs, _ = generate_molecules(2)
    network, batch = build_ds_gnn(graphs, SAMPLE_FRACTION)
    subgraphs = batch.embed(network.train().embed, network.params)
    assert len(subgraphs.union.roots) == sum(math.ceil(SAMPLE_FRACTION * len(graph)) for graph in graphs)


def test_subgraph_sample_is_unbiased():
    draw_count = 200
    graphs, _ = generate_molecules(2)
    full_network, batch = build_ds_gnn(graphs)
    sampling_network, _ = build_ds_gnn(graphs, SAMPLE_FRACTION)
    sampling_network.train()
    torch.manual_seed(0)
    with torch.no_grad():
        draws = torch.stack([sampling_network(batch) for _ in range(draw_count)])
    standard_error = draws.std(0) / math.sqrt(draw_count)
    assert ((draws.mean(0) - full_network(batch)).abs() < 4 * standard_error).all()


def test_marked_dag_mlp_row_counts_equal_node_counts_of_batches():
    model = find_model("marked-dag-mlp")
    params = model.Params(readout="all")
    graphs, _ = generate_molecules(5)
    prepared = preprocess(model, build_graph_set(graphs), params)
    batches = [model.collate_graphs(prepared, [index]).trees for index in range(len(graphs))]
    expected = [sum(batch.num_nodes(f"nodes_{level}") for level in range(params.depth + 1)) for batch in batches]
    assert prepared.row_counts.tolist() == expected


@every_higher_order_model
def test_fit_rejects_too_large_graph_outside_training_set(name):
    graphs = [add_labels(nx.path_graph(3))] * 5 + [add_labels(nx.gnm_random_graph(40, 80, seed=0))]
    expected_message = rf"{name} on graph 5 of .*\(40 vertices, .* GB.*max_batch_gb=0\.001\. Lower depth"
    with pytest.raises(NtbenchError, match=expected_message):
        fit_model(find_model(name), build_graph_set(graphs, [0, 1] * 3), epochs=1, max_batch_gb=0.001)


@pytest.mark.parametrize("workflow", ["train", "tune"])
def test_workflow_rejects_too_large_graph_before_training(workflow, molecules_with_large_graph):
    with pytest.raises(NtbenchError, match=r"graph 20 .*2,000 vertices"):
        getattr(ntbench, workflow)(molecules_with_large_graph, models=["gin", "ppgn"], dry_run=True)


def test_predict_rejects_too_large_graph(molecules_with_large_graph):
    data = build_graph_set(*generate_molecules(20))
    result = ntbench.train(data, models="ign", no_baseline=True, folds=2, repeats=1, epochs=1, jobs=1)
    with pytest.raises(NtbenchError, match="2,000 vertices"):
        ntbench.predict(result, molecules_with_large_graph)


@every_higher_order_model
def test_output_depends_on_edge_labels(name):
    graphs = [add_labels(nx.cycle_graph(4)) for _ in range(2)]
    nx.set_edge_attributes(graphs[1], 1, "label")
    network, batch = build_network_and_batch(name, graphs, with_edges=True, depth=2)
    first_output, second_output = network(batch)
    assert (first_output - second_output).abs().max() > 1e-6


@every_higher_order_model
def test_network_trains_on_another_device_with_batch_on_cpu(name):
    """The `meta` device computes nothing, but like a GPU it rejects a tensor that was left on the CPU."""
    graphs, _ = generate_molecules(3)
    network, batch = build_network_and_batch(name, graphs, with_edges=True, depth=1, pooling="mean")
    outputs = network.train().to("meta")(batch)
    assert outputs.shape == (len(graphs), OUTPUT_SIZE)
    assert outputs.is_meta
    assert all(gradient.is_meta for gradient in compute_gradients(network, outputs))


@every_higher_order_model
def test_torch_fallback_matches_numba_kernels(name, monkeypatch):
    graphs, _ = generate_molecules(3)
    network, batch = build_network_and_batch(name, graphs, with_edges=True, depth=2)
    expected = compute_gradients(network, network(batch))
    monkeypatch.setattr(ops, "has_kernels", lambda tensor: False)
    assert_close(compute_gradients(network, network(batch)), expected)
