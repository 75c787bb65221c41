"""Node shares, sensitivities and energies, and the `propagation` command."""

import inspect
import json
from collections import Counter
from pathlib import Path
from typing import get_type_hints

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ntbench
from ntbench.expressivity.propagation.options import PropagationKeywords, PropagationOptions
from ntbench.expressivity.propagation.probe import NetworkProbe, compute_dirichlet_energies
from ntbench.expressivity.propagation.shells import compute_mean_shares, compute_shells, count_tree_nodes
from ntbench.models.plugins.registry import find_model
from ntbench.structure.subgraph_bags import select_graphs
from ntbench.workflows.propagation import TransferTask
from tests.helpers.graphs import add_labels, build_graph_set, depths, generate_molecules, redundancies, small_graphs


def count_nodes_naively(graph, root, max_depth, k):
    """Grow the tree of `root`, and return its node counts by depth from 1 and by distance from 0."""
    distances = nx.shortest_path_length(graph, target=root)
    level = [root]
    counts = Counter([0])
    counts_by_depth = []
    for depth in range(1, max_depth + 1):
        children = [source for vertex in level for source in graph.predecessors(vertex)]
        if k == "gin":
            # Each node is also its own child, and only leaves count.
            level = children + level
            counts.clear()
        elif k == "full":
            level = children
        else:
            level = [vertex for vertex in children if depth <= distances[vertex] + k]
        counts.update(distances[vertex] for vertex in level)
        counts_by_depth.append([counts[distance] for distance in range(max_depth + 1)])
    return counts_by_depth


def create_single_root_probe(graphs, depth, k):
    roots = np.array([0])
    return NetworkProbe(graphs, roots[None], compute_shells(graphs, roots, depth), k)


def use_ring_transfer_task(monkeypatch, radius, epochs):
    tasks = {"RingTransfer": TransferTask("RingTransfer", radii=(radius,), epochs=epochs)}
    monkeypatch.setattr("ntbench.workflows.propagation.TRANSFER_TASKS", tasks)


@pytest.fixture
def skip_report(monkeypatch):
    """Skip the plots, which take longer than a small study."""
    monkeypatch.setattr("ntbench.workflows.propagation.write_blocks", lambda *arguments: None)


@given(small_graphs(), depths, redundancies | st.just("gin"))
def test_count_tree_nodes_matches_explicit_trees(graph, depth, k):
    graphs = build_graph_set([graph])
    counts = count_tree_nodes(graphs, compute_shells(graphs, np.arange(len(graph)), depth), k)
    for root in graph:
        assert counts[1:, root].tolist() == count_nodes_naively(graph, root, depth, k)


def test_node_share_of_farthest_vertices_on_nci1(real_data):
    graphs = select_graphs(ntbench.load_dataset("NCI1"), np.arange(150))
    shells = compute_shells(graphs, np.arange(graphs.num_vertices), 6)
    percentages = {}
    for k in (0, 1, 2, "full"):
        shares = compute_mean_shares(count_tree_nodes(graphs, shells, k), shells)
        percentages[k] = round(100 * shares[-1][-1], 1)
    assert percentages == {0: 17.1, 1: 16.0, 2: 3.6, "full": 1.5}


@pytest.mark.parametrize("k", [0, 2, "gin"])
def test_sensitivity_equals_node_share_if_layers_only_sum(monkeypatch, k):
    monkeypatch.setattr("ntbench.models.nn.batch_norm.BatchNormMLP.forward", lambda self, x: x)
    graphs = build_graph_set(generate_molecules(2)[0], edge_labels=None)
    root_batches = np.array([[0, 12], [3, 11]])
    shells = compute_shells(graphs, root_batches.ravel(), 3)
    sensitivities, _ = NetworkProbe(graphs, root_batches, shells, k).measure_networks("batch", seed=0)
    expected = compute_mean_shares(count_tree_nodes(graphs, shells, k), shells)
    actual = compute_mean_shares(sensitivities, shells)
    assert actual == [pytest.approx(row, rel=1e-4) for row in expected]


def test_dirichlet_energy_matches_laplacian_quadratic_form():
    graph = nx.petersen_graph()
    embeddings = torch.randn(len(graph), 1, 4)
    x = embeddings[:, 0].numpy()
    mean_squared_distance = np.trace(x.T @ nx.laplacian_matrix(graph) @ x) / graph.number_of_edges()
    expected = mean_squared_distance / (x**2).sum(axis=1).mean()
    actual = compute_dirichlet_energies(build_graph_set([add_labels(graph)]), embeddings)
    assert actual == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize("k", [0, 2, "gin"])
@pytest.mark.parametrize("graph", [nx.cycle_graph(30), nx.circular_ladder_graph(15)], ids=["cycle", "ladder"])
def test_energy_of_vertex_transitive_graph_is_zero_despite_rounding(graph, k):
    graphs = build_graph_set([add_labels(graph)], edge_labels=None)
    _, energies = create_single_root_probe(graphs, depth=7, k=k).measure_networks("batch", seed=0)
    assert energies == pytest.approx([0] * 8, abs=1e-9)


def test_calibrated_network_reproduces_its_embeddings_in_evaluation_mode():
    model = find_model("gin")
    params = model.Params(readout="all")
    graphs = build_graph_set(generate_molecules(6)[0], edge_labels=None)
    network, embeddings = create_single_root_probe(graphs, depth=4, k="gin").build_calibrated_network(params)
    prepared = model.prepare(graphs, model.structure(params))
    batch = model.collate_vertices(prepared, np.arange(graphs.num_vertices), params)
    torch.testing.assert_close(network(batch), embeddings)


def test_command_draws_every_plot(run_cli, monkeypatch):
    use_ring_transfer_task(monkeypatch, radius=2, epochs=30)
    arguments = ["--depth=3", "--k=0", "--k=full", "--out=plots", "--transfer", "--repeats=1", "--jobs=1", "--json"]
    output = json.loads(run_cli("propagation", "toy", *arguments).out)
    assert output["transfer"] == {"RingTransfer": {name: {"2": [1.0]} for name in ("k=0", "k=full", "gin")}}
    assert output["results"]["k=0"]["nodes"][-1][-1] > output["results"]["gin"]["nodes"][-1][-1]
    assert {path.stem for path in Path("plots/figures").iterdir()} == {"nodes", "sensitivity", "energy", "transfer"}


def test_command_prints_table_by_norm(run_cli, skip_report):
    assert "Gradient layer" in run_cli("propagation", "toy", "--depth=2", "--k=0").out


def test_command_rejects_invalid_k(run_cli):
    assert "k should be a whole number" in run_cli("propagation", "toy", "--k=x", status=2).err


def test_transfer_params_let_deep_gin_classify_learned_rings(monkeypatch, skip_report):
    use_ring_transfer_task(monkeypatch, radius=10, epochs=70)
    output = ntbench.measure_propagation("RingTransfer-2", depth=1, k=0, transfer=True, repeats=1, jobs=1)
    assert output["transfer"]["RingTransfer"]["gin"] == {"10": [1.0]}


def test_graphs_without_edges_have_empty_shares():
    graphs = build_graph_set([add_labels(nx.empty_graph(3))] * 2)
    results = ntbench.measure_propagation(graphs, depth=2, k=1)["results"]
    assert results["k=1"]["nodes"] == [[], []]
    assert results["gin"]["sensitivity"]["none"] == [[], []]


def test_measure_propagation_declares_every_option_as_typed_keyword():
    assert list(inspect.signature(ntbench.measure_propagation).parameters) == ["data", "options"]
    assert get_type_hints(ntbench.measure_propagation)["options"].__args__ == (PropagationKeywords,)
    assert get_type_hints(PropagationKeywords).keys() == PropagationOptions.model_fields.keys()
