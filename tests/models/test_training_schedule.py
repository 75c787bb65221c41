"""Early stopping and the learning rate schedule, as `NeuralModel.fit` applies them."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from ntbench.models.core.params import TrainingParams
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.lr_schedule import LearningRateSchedule
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_fit_stops_after_patience_epochs_without_improvement(name):
    max_epochs = 200
    patience = 4
    graphs, _ = generate_molecules(60)
    random_targets = np.random.default_rng(0).integers(2, size=60)
    curve = fit_model(
        find_model(name), build_graph_set(graphs, random_targets), max_epochs, lr=0.01, patience=patience
    ).curve

    selection_keys = [(epoch.validation_score, -epoch.validation_loss) for epoch in curve]
    best_score_index = selection_keys.index(max(selection_keys))
    best_loss_index = np.argmin([epoch.validation_loss for epoch in curve])
    last_improved_epoch = max(best_score_index, best_loss_index) + 1
    assert len(curve) == last_improved_epoch + patience
    assert len(curve) < max_epochs


@pytest.mark.parametrize(
    ("halve_lr_every", "expected_by_epoch"),
    [(0, [0.008, 0.008, 0.008, 0.008, 0.008]), (2, [0.008, 0.008, 0.004, 0.004, 0.002])],
)
def test_fit_halves_learning_rate_on_schedule(monkeypatch, halve_lr_every, expected_by_epoch):
    actual_by_step = []
    original_step = torch._fused_adam_

    def record_step(*tensors, **options):
        actual_by_step.append(options["lr"])
        original_step(*tensors, **options)

    monkeypatch.setattr(torch, "_fused_adam_", record_step)
    data = build_graph_set(*generate_molecules(12))
    fit_model(find_model("dag-mlp"), data, epochs=5, lr=0.008, batch_size=4, halve_lr_every=halve_lr_every)
    steps_per_epoch = 2  # eight training graphs in batches of four
    assert actual_by_step == pytest.approx(np.repeat(expected_by_epoch, steps_per_epoch))


def list_rates(losses, **params):
    """Return the learning rate of each epoch of a run with the validation losses `losses`."""
    schedule = LearningRateSchedule(TrainingParams(lr=1.0, **params), max_epochs=len(losses))
    rates = []
    for loss in losses:
        rates.append(schedule.lr)
        schedule.step(loss)
    return rates


@pytest.mark.parametrize(("max_epochs", "expected_warmup_epochs"), [(40, 5), (12, 3), (4, 1)])
def test_warmup_and_cosine_match_torch_within_the_epoch_limit(max_epochs, expected_warmup_epochs):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    warmup = lr_scheduler.LinearLR(optimizer, 1 / (expected_warmup_epochs + 1), total_iters=expected_warmup_epochs)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, max_epochs - expected_warmup_epochs)
    reference = lr_scheduler.SequentialLR(optimizer, [warmup, cosine], [expected_warmup_epochs])
    expected = []
    for _ in range(max_epochs):
        expected += reference.get_last_lr()
        optimizer.step()
        reference.step()
    assert list_rates([1.0] * max_epochs, lr_schedule="cosine", warmup_epochs=5) == pytest.approx(expected)


@pytest.mark.parametrize("lr_schedule", ["constant", "cosine", "plateau"])
def test_a_single_epoch_has_the_full_rate(lr_schedule):
    assert list_rates([1.0], lr_schedule=lr_schedule, warmup_epochs=5) == [1.0]


def test_plateau_matches_torch():
    losses = (np.random.default_rng(0).random(100) + np.linspace(1, 0, 100)).tolist()
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    reference = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=4, eps=0)
    expected = []
    for loss in losses:
        expected += reference.get_last_lr()
        reference.step(loss)
    assert expected[-1] < 0.1
    assert list_rates(losses, lr_schedule="plateau", patience=20) == expected


def test_plateau_ignores_the_warmup_and_combines_with_halve_lr_every():
    actual = list_rates([1.0] * 12, lr_schedule="plateau", patience=10, warmup_epochs=3, halve_lr_every=11)
    assert actual == [0.25, 0.5, 0.75, 1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.125]


def test_fit_with_adamw_clips_and_completes_the_cosine_schedule(monkeypatch):
    options_by_step = []
    # Without updates, the validation loss never improves.
    monkeypatch.setattr(torch, "_fused_adamw_", lambda *tensors, **options: options_by_step.append(options))
    params = {"optimizer": "adamw", "lr_schedule": "cosine", "max_grad_norm": 1e-3, "patience": 1, "norm": "none"}
    data = build_graph_set(*generate_molecules(12))
    fit_model(find_model("gin"), data, epochs=4, lr=1.0, warmup_epochs=1, **params)
    assert [options["lr"] for options in options_by_step] == pytest.approx([0.5, 1, 0.75, 0.25])
    assert min(options["grad_scale"] for options in options_by_step) > 1


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_frozen_epochs_train_the_weights_and_keep_the_statistics(name):
    data = build_graph_set(generate_molecules(60)[0], np.linspace(0, 1, 60))
    params = {"weight_averaging": 0, "epoch_tolerance": 1e9, "batch_size": 8}
    unfrozen = fit_model(find_model(name), data, 2, **params)
    frozen = fit_model(find_model(name), data, 4, frozen_norm_fraction=0.5, **params)
    assert (unfrozen.fitted.epoch, frozen.fitted.epoch) == (2, 4)
    assert frozen.curve[:2] == unfrozen.curve

    keys = {key for key in frozen.fitted.weights if key.startswith("module.")}
    unchanged_keys = {key for key in keys if np.array_equal(frozen.fitted.weights[key], unfrozen.fitted.weights[key])}
    assert unchanged_keys == {key for key in keys if key.endswith(".running")}
    assert unchanged_keys


def test_frozen_epochs_average_no_weights_from_before_the_freeze():
    """Earlier weights were trained for other statistics than the frozen ones."""
    data = build_graph_set(generate_molecules(60)[0], np.linspace(0, 1, 60))
    params = {"frozen_norm_fraction": 0.4, "batch_size": 8, "dropout": 0}
    unaveraged = fit_model(find_model("gin"), data, 5, weight_averaging=0, **params).curve
    averaged = fit_model(find_model("gin"), data, 5, weight_averaging=1, **params).curve
    is_equal = [
        first.validation_loss == second.validation_loss for first, second in zip(averaged, unaveraged, strict=True)
    ]
    assert is_equal[2:] == [False, True, False]
