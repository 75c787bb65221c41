"""`class_weight=balanced`, compared with scikit-learn's weights."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from ntbench import NtbenchError
from ntbench.data.tasks.task import Task
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.losses import create_balanced_loss
from tests.helpers.experiments import run_small_train
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model
from tests.helpers.tasks import TASKS

CLASSIFICATION = Task(classes=("a", "b", "c", "d"))
MULTI_LABEL = Task(kind="multi-label", metric="roc_auc")


def test_classification_loss_matches_scikit_learn_and_ignores_padding():
    rng = np.random.default_rng(0)
    targets = rng.choice(3, size=50, p=[0.7, 0.2, 0.1])  # The fourth class is absent.
    outputs = torch.from_numpy(rng.normal(size=(52, 4)))
    padded_targets = torch.tensor([*targets, CLASSIFICATION.missing_target, CLASSIFICATION.missing_target])
    loss = create_balanced_loss(CLASSIFICATION, torch.from_numpy(targets), 4, "cpu")
    weights = compute_sample_weight("balanced", targets)
    expected = log_loss(targets, outputs[:50].softmax(dim=1), sample_weight=weights, labels=range(4))
    assert loss.compute_loss(outputs, padded_targets).item() == pytest.approx(expected)


def test_multi_label_loss_matches_scikit_learn_on_the_labeled_targets_of_each_column():
    rng = np.random.default_rng(0)
    targets = (rng.random((60, 4)) < [0.1, 0.7, 0, 0]).astype(float)
    targets[rng.random(targets.shape) < [0.3, 0.1, 0.2, 1]] = np.nan
    outputs = torch.from_numpy(rng.normal(size=targets.shape))
    expected_total = 0
    for column, probabilities in zip(targets.T[:3], outputs.sigmoid().numpy().T[:3], strict=True):
        labels = column[~np.isnan(column)]
        weights = compute_sample_weight("balanced", labels)
        labeled_probabilities = probabilities[~np.isnan(column)]
        expected_total += log_loss(labels, labeled_probabilities, sample_weight=weights, labels=[0, 1], normalize=False)
    loss = create_balanced_loss(MULTI_LABEL, torch.from_numpy(targets), 4, "cpu")
    actual = loss.compute_loss(outputs, torch.from_numpy(targets)).item()
    assert actual == pytest.approx(expected_total / np.isfinite(targets).sum())


@pytest.mark.parametrize(("task", "targets"), [(CLASSIFICATION, [0, 1, 1]), (MULTI_LABEL, [[0.0, 1.0]] * 3)])
def test_balanced_loss_reads_no_value_on_the_host(task, targets):
    targets = torch.tensor(targets)
    loss = create_balanced_loss(task, targets, 2, "meta")
    assert loss.compute_loss(torch.empty(3, 2, device="meta"), targets.to("meta")).is_meta


@pytest.mark.parametrize("column_count", [0, 2])
def test_fit_on_identical_graphs_predicts_one_half_and_reports_the_unweighted_loss(column_count):
    graphs, _ = generate_molecules(2)
    labels = np.array([1, 0, 0, 0, 0] * 2 + [1, 1, 0, 0, 0])  # The validation set has another class ratio.
    targets = np.tile(labels[:, None], column_count).astype(float) if column_count else labels
    data = build_graph_set(graphs[:1] * len(labels), targets)
    params = {"depth": 1, "width": 4, "norm": "none", "dropout": 0.0, "lr": 0.02, "lr_schedule": "cosine"}
    fit = fit_model(find_model("gin"), data, epochs=60, class_weight="balanced", epoch_tolerance=1e6, **params)
    assert fit.predictions == pytest.approx(0.5, abs=0.02)
    assert fit.curve[-1].validation_loss == pytest.approx(log_loss(labels[10:], [0.2] * 5), abs=0.02)


def test_train_rejects_class_weights_for_regression():
    with pytest.raises(NtbenchError, match="class_weight=balanced needs classes"):
        run_small_train(TASKS["regression"].data, splits=None, set={"class_weight": "balanced"}, dry_run=True)
