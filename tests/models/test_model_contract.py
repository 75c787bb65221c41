"""The properties that every built-in model must have. A new built-in model is tested automatically."""

import random
from functools import cache

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import ntbench
from ntbench import Encoding
from ntbench.data.splitting.kfold import make_stratified_folds
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.higher_order.model import HigherOrderModel
from ntbench.models.neural.neural_model import NeuralModel
from tests.helpers.experiments import write_splits_file
from tests.helpers.graphs import add_labels, build_graph_set, depths, generate_molecules, graph_lists, readouts
from tests.helpers.models import MODELS, REPRESENTATIVE_MODELS, every_model, every_network
from tests.helpers.networks import OUTPUT_SIZE, filter_params, fit_model, randomize_module

MUTAG_MAJORITY_RATE = 125 / 188


@cache
def fit_on_molecules(model):
    """Fit each model once for all tests that only read the result."""
    return fit_model(model, build_graph_set(*generate_molecules(90)), epochs=12, depth=2, width=16, lr=0.02)


def shuffle_vertices(graph, rng):
    return nx.relabel_nodes(graph, dict(enumerate(rng.sample(range(len(graph)), len(graph)))))


def get_rng_states():
    return {
        "torch": torch.get_rng_state().tolist(),
        "numpy": np.random.get_state()[1].tolist(),
        "python": random.getstate(),
    }


@pytest.fixture
def two_torch_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@every_model
def test_model_has_citation_and_builtin_baseline(model):
    assert model.citation
    assert model.baseline in [None, *(other.name for other in MODELS)]


@every_model
def test_model_passes_plugin_checks(model):
    ntbench.check_model(model.name, **filter_params(model, {"width": 32, "estimators": 30}))


@every_network
@settings(max_examples=6)
@given(graphs=graph_lists, depth=depths, readout=readouts, counts=st.sampled_from(["none", "all"]), rng=st.randoms())
def test_evaluation_output_is_independent_of_vertex_order_and_batch(model, graphs, depth, readout, counts, rng):
    values = {"depth": depth, "readout": readout, "width": 8, "dropout": 0.5, "counts": counts}
    params = model.Params(**filter_params(model, values))
    prepared = preprocess(model, build_graph_set(graphs), params)
    graph_indices = np.arange(len(graphs))
    network = model.build_network(Encoding.fit(prepared.data, graph_indices), OUTPUT_SIZE, params)
    network = randomize_module(network).eval()

    def evaluate_alone(graph):
        return network(model.collate_graphs(preprocess(model, build_graph_set([graph]), params), np.arange(1)))

    expected = torch.cat([evaluate_alone(shuffle_vertices(graph, rng)) for graph in graphs])
    actual = network(model.collate_graphs(prepared, graph_indices))
    assert_close(actual, expected)


@every_model
def test_fit_learns_synthetic_molecules(model):
    assert fit_on_molecules(model).selected_epoch.validation_score > 0.8


@every_model
def test_predict_reproduces_score_and_loss_of_selected_epoch(model):
    fit = fit_on_molecules(model)
    targets = fit.context.validation.targets
    accuracy = np.mean(fit.predictions.argmax(1) == targets)
    cross_entropy = -np.log(fit.predictions[np.arange(len(targets)), targets]).mean()
    assert accuracy == fit.selected_epoch.validation_score
    assert cross_entropy == pytest.approx(fit.selected_epoch.validation_loss, rel=1e-4)


@every_model
def test_fit_returns_weights_that_need_no_pickle(model):
    for array in fit_on_molecules(model).fitted.weights.values():
        assert type(array) is np.ndarray
        assert array.dtype != object


@pytest.mark.parametrize("model", REPRESENTATIVE_MODELS, ids=lambda model: model.name)
def test_train_beats_majority_rate_on_mutag(model, real_data):
    data = ntbench.load_dataset("MUTAG")
    params = {}
    if isinstance(model, NeuralModel):
        params |= {"width": 32, "lr": 0.01, "depth": 3, "batch_size": 32}
    if isinstance(model, HigherOrderModel):
        params |= {"width": 16, "depth": 2}
    result = ntbench.train(
        data,
        models=[model.name],
        set=filter_params(model, params),
        splits=write_splits_file(make_stratified_folds(data.targets, 2, 0)[:1]),
        epochs=12,
        no_baseline=True,
        repeats=1,
        jobs=1,
    )
    assert result.summary["mean"][0] > MUTAG_MAJORITY_RATE + 0.03


@every_network
@pytest.mark.parametrize("graph", [nx.cycle_graph(8), nx.empty_graph(3)], ids=["cycles", "no edges"])
def test_deep_network_stays_finite_when_all_vertices_are_equivalent(model, graph):
    data = build_graph_set([add_labels(graph)] * 12, np.arange(12) % 2)
    fit = fit_model(model, data, epochs=3, depth=10, width=32)
    # Training stops at the first epoch whose loss is not finite.
    assert len(fit.curve) == 3


@every_model
def test_fit_restores_thread_count_and_rng_states(model, two_torch_threads):
    expected_states = get_rng_states()
    fit_model(model, build_graph_set(*generate_molecules(12)), epochs=1, depth=2, width=8, dropout=0.5, random_ids=2)
    assert torch.get_num_threads() == 2
    assert get_rng_states() == expected_states
