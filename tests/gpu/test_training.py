"""Padded batches and CUDA graphs on a GPU, compared with the CPU."""

import numpy as np
import pytest
import torch

from ntbench.models.neural import neural_model
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.capture import Recorder
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model
from tests.helpers.padding import (
    PaddedNetwork,
    assert_padding_changes_nothing,
    collect_fallback_reasons,
    get_losses,
    register_faulty_backbone,
)
from tests.helpers.tasks import LARGE_GRAPH, TASKS, make_vertex_targets

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

MOLECULES = build_graph_set(*generate_molecules(45))
PARAMS = {"depth": 2, "width": 32, "dropout": 0.0, "batch_size": 8, "halve_lr_every": 1, "weight_decay": 0.01}


def assert_fit_matches_cpu(model, data, **params):
    params |= {"lr": 3e-4}  # At the default, training amplifies float32 rounding to 3% of the loss, also on the CPU.
    expected = fit_model(model, data, epochs=2, **PARAMS, **params)
    actual = fit_model(model, data, epochs=2, device="cuda", **PARAMS, **params)
    assert get_losses(actual.curve) == pytest.approx(get_losses(expected.curve), rel=0.005)


def assert_equal_fits(actual, expected):
    assert actual.curve == expected.curve
    np.testing.assert_equal(actual.fitted.weights, expected.fitted.weights)


@pytest.mark.parametrize("is_training", [True, False])
@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_padding_changes_no_output_gradient_or_statistic(name, is_training):
    padded = PaddedNetwork(name, MOLECULES, "cuda", depth=3, pooling="mean")
    assert_padding_changes_nothing(padded, np.array_split(np.arange(45), 4), is_training)


@pytest.mark.parametrize(
    ("name", "task_name"),
    [
        *((name, task_name) for name in ("dag-mlp", "gin") for task_name in TASKS),
        *((name, "regression") for name in ("dag-gat", "dag-pna", "dag-gru", "gcn", "sage", "spn", "mixhop")),
        *((name, "regression") for name in ("dag-gatedgcn", "gatedgcn")),
    ],
)
def test_recorded_fit_matches_cpu(monkeypatch, name, task_name):
    reasons = collect_fallback_reasons(monkeypatch)
    assert_fit_matches_cpu(find_model(name), TASKS[task_name].data)
    assert reasons == []


@pytest.mark.parametrize("is_padded", [True, False])
def test_bag_of_words_matches_cpu(monkeypatch, is_padded):
    monkeypatch.setattr(neural_model, "should_pad", lambda device: is_padded and device != "cpu")
    words = np.random.default_rng(0).random((len(LARGE_GRAPH), 400)) < 0.02
    data = build_graph_set([LARGE_GRAPH], make_vertex_targets([LARGE_GRAPH]), level="vertex", vertex_attributes=words)
    assert_fit_matches_cpu(find_model("dag-mlp"), data)


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_replays_with_dropout_equal_calls_bit_for_bit(monkeypatch, name):
    reasons = collect_fallback_reasons(monkeypatch)
    options = {"epochs": 3, "device": "cuda", **PARAMS, "dropout": 0.5}
    rng_state = torch.cuda.get_rng_state()
    actual = fit_model(find_model(name), MOLECULES, **options)
    monkeypatch.setattr(Recorder, "record", lambda recorder, function: function)
    expected = fit_model(find_model(name), MOLECULES, **options)
    assert reasons == []
    assert_equal_fits(actual, expected)
    assert torch.equal(torch.cuda.get_rng_state(), rng_state)


@pytest.mark.parametrize("fault", ["batch norm", "synchronization", "host tensor", "device synchronization"])
def test_a_layer_that_cannot_be_recorded_trains_on_ordinary_batches(monkeypatch, fault):
    reasons = collect_fallback_reasons(monkeypatch)
    options = {"epochs": 1, "device": "cuda", **PARAMS, "dropout": 0.5}
    expected = fit_model(find_model("gin"), MOLECULES, **options)
    assert_fit_matches_cpu(register_faulty_backbone(), MOLECULES, fault=fault)
    assert_equal_fits(fit_model(find_model("gin"), MOLECULES, **options), expected)
    assert len(reasons) == 1


@pytest.mark.parametrize("fault", ["host tensor", "device synchronization"])
def test_a_failed_recording_leaves_the_generator_and_the_allocator_usable(monkeypatch, fault):
    model = register_faulty_backbone()
    options = {"epochs": 1, "device": "cuda", "fault": fault, **PARAMS, "dropout": 0.5}
    actual = fit_model(model, MOLECULES, **options)
    monkeypatch.setattr(neural_model, "should_pad", lambda device: False)
    assert_equal_fits(actual, fit_model(model, MOLECULES, **options))

    torch.empty(2**28, device="cuda")
    reserved_bytes = torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved_bytes - 2**30
