"""The weights and the epoch that the training loop selects."""

import numpy as np
import pytest

from ntbench.data.tasks.task import Task
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model

DAG_MLP = find_model("dag-mlp")


def test_weight_averaging_changes_validation_but_not_training():
    data = build_graph_set(*generate_molecules(45))
    _, plain_curve, *_ = fit_model(DAG_MLP, data, 5, weight_averaging=0, dropout=0, batch_size=8)
    _, averaged_curve, *_ = fit_model(DAG_MLP, data, 5, weight_averaging=0.5, dropout=0, batch_size=8)
    assert [epoch.train_loss for epoch in averaged_curve] == [epoch.train_loss for epoch in plain_curve]
    assert averaged_curve[-1].validation_loss != plain_curve[-1].validation_loss


@pytest.mark.parametrize("tolerance", [0, 1, 2])
@pytest.mark.parametrize(
    ("metric", "scores", "expected_epoch_by_tolerance"),
    [
        ("accuracy", [0.5, 0.8, 0.79, 0.71, 0.69, 0.61, 0.5], [2, 4, 6]),  # standard error sqrt(0.8 * 0.2 / 16) = 0.1
        ("rmse", [2.0, 1.0, 1.01, 1.17, 1.18, 1.35, 1.4], [2, 4, 6]),  # standard error 1 / sqrt(2 * 16) = 0.177
        ("accuracy", [0.5, 1.0, 0.95], [2, 2, 2]),  # standard error 0
    ],
)
def test_fit_selects_the_latest_epoch_within_the_tolerance(
    monkeypatch, metric, scores, expected_epoch_by_tolerance, tolerance
):
    graphs, classes = generate_molecules(48)  # 16 of them are validation graphs
    data = build_graph_set(graphs, classes if metric == "accuracy" else np.linspace(0, 1, 48))
    assert data.task.metric == metric
    remaining_scores = iter(scores)
    monkeypatch.setattr(Task, "score_columns", lambda *arguments: np.array([next(remaining_scores)]))
    fitted, *_ = fit_model(DAG_MLP, data, len(scores), epoch_tolerance=tolerance, width=4, depth=1)
    assert fitted.epoch == expected_epoch_by_tolerance[tolerance]
