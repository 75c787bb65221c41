"""Training with padded batches and recorded steps, on the CPU, where a replay calls the recorded function."""

import numpy as np
import pytest

from ntbench.models.neural import neural_model
from ntbench.models.nn import ops
from ntbench.models.padding import layout
from ntbench.models.plugins.registry import find_model
from ntbench.models.training import padded_executor
from ntbench.models.training.capture import Recorder
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model
from tests.helpers.padding import collect_fallback_reasons, force_padding, get_losses, register_faulty_backbone
from tests.helpers.tasks import TASKS

MOLECULES = build_graph_set(*generate_molecules(45))
# Adam turns the rounding errors of zero gradients into full steps, and weight decay makes those gradients nonzero.
PARAMS = {"depth": 2, "width": 8, "dropout": 0.0, "batch_size": 8, "halve_lr_every": 1, "weight_decay": 0.01}


@pytest.fixture
def compare_fits(monkeypatch):
    """Return a function that checks a padded fit against an ordinary one, and returns its fallback reasons."""
    monkeypatch.setattr(ops, "has_kernels", lambda tensor: False)
    reasons = collect_fallback_reasons(monkeypatch)

    def compare(model, data, **params):
        expected = fit_model(model, data, epochs=2, **PARAMS, **params)
        force_padding(monkeypatch)
        actual = fit_model(model, data, epochs=2, **PARAMS, **params)
        assert get_losses(actual.curve) == pytest.approx(get_losses(expected.curve), rel=1e-3)
        assert actual.predictions == pytest.approx(expected.predictions, rel=1e-3, abs=1e-4)
        return reasons

    return compare


@pytest.fixture
def recorded_functions(monkeypatch):
    functions = []
    record = Recorder.record
    monkeypatch.setattr(Recorder, "record", lambda self, function: functions.append(function) or record(self, function))
    return functions


@pytest.mark.parametrize("task_name", TASKS)
@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_padded_fit_equals_ordinary_fit(compare_fits, recorded_functions, name, task_name):
    assert compare_fits(find_model(name), TASKS[task_name].data) == []
    assert len(recorded_functions) >= 3  # training, statistics and evaluation


def test_padded_fit_equals_ordinary_fit_with_all_training_options(compare_fits):
    params = {"lr_schedule": "cosine", "max_grad_norm": 0.1, "class_weight": "balanced", "max_parameters": 1000}
    params |= {"frozen_norm_fraction": 0.5}
    assert compare_fits(find_model("dag-mlp"), MOLECULES, **params) == []


def test_a_batch_that_does_not_fit_gets_a_larger_layout(compare_fits, recorded_functions, monkeypatch):
    monkeypatch.setattr(padded_executor, "_MAX_CHUNK_SIZE", 1)
    monkeypatch.setattr(layout, "_CAPACITY_FACTOR", 1)
    monkeypatch.setattr(layout, "_CAPACITY_MULTIPLE", 1)
    assert compare_fits(find_model("dag-mlp"), MOLECULES) == []
    assert len(recorded_functions) > 3


@pytest.mark.parametrize(("max_element_count", "expected_chunk_size"), [(1, 1), (2**23, 4)])
def test_large_batches_are_packed_in_smaller_chunks(compare_fits, monkeypatch, max_element_count, expected_chunk_size):
    chunk_sizes = []
    pack = layout.Layout.pack

    def pack_and_count(self, batches):
        chunk_sizes.append(len(batches.axes["items"].sizes))
        return pack(self, batches)

    monkeypatch.setattr(layout.Layout, "pack", pack_and_count)
    monkeypatch.setattr(padded_executor, "_MAX_CHUNK_ELEMENT_COUNT", max_element_count)
    assert compare_fits(find_model("gin"), MOLECULES) == []
    assert max(chunk_sizes) == expected_chunk_size


@pytest.mark.parametrize(
    ("fault", "expected_reason"),
    [
        ("batch norm", "torch's batch normalization"),
        ("gated batch mean", "padding changes its outputs"),
        ("division by degree", "not finite"),
        ("counter", "padding changes its outputs"),
        ("rebound buffer", "padding changes its outputs"),
        ("initialization", "padding changes its outputs"),
        ("host generator", "random numbers on the CPU"),
    ],
)
def test_a_layer_that_cannot_be_recorded_trains_on_ordinary_batches(compare_fits, fault, expected_reason):
    (reason,) = compare_fits(register_faulty_backbone(), MOLECULES, fault=fault)
    assert expected_reason in reason


def test_the_padding_check_does_not_overflow_without_normalization(monkeypatch):
    monkeypatch.setattr(ops, "has_kernels", lambda tensor: False)
    reasons = collect_fallback_reasons(monkeypatch)
    force_padding(monkeypatch)
    fit_model(find_model("gin"), MOLECULES, epochs=1, depth=24, width=256, norm="none", dropout=0.0, lr=1e-6)
    assert reasons == []


def test_a_plain_plugin_is_recorded(compare_fits, recorded_functions):
    assert compare_fits(register_faulty_backbone(), MOLECULES, fault="none") == []
    assert recorded_functions


@pytest.mark.parametrize("first_faulty_recording", [0, 1, 2])
def test_a_replay_that_differs_is_not_used(compare_fits, monkeypatch, first_faulty_recording):
    recording_count = 0

    def record_wrongly(recorder, function):
        nonlocal recording_count
        recording_count += 1
        return (lambda: 1.01 * function()) if recording_count > first_faulty_recording else function

    monkeypatch.setattr(Recorder, "record", record_wrongly)
    (reason,) = compare_fits(find_model("dag-mlp"), MOLECULES)
    assert "a replay differs" in reason


def test_random_ids_train_on_ordinary_batches(monkeypatch):
    force_padding(monkeypatch)
    monkeypatch.setattr(neural_model, "PaddedExecutor", None)
    assert np.isfinite(fit_model(find_model("gin"), MOLECULES, epochs=1, random_ids=2).predictions).all()
