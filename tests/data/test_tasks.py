"""Task inference, metrics, losses and target encodings."""

import re

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

from ntbench import NtbenchError
from ntbench.data.tasks.task import Task
from tests.helpers.graphs import build_single_vertex_graphs

COLUMNS = ("a", "b", "c")

seeds = st.integers(0, 999)
item_counts = st.integers(2, 30)


def sample_tied_scores(rng, shape):
    """Return random scores in [0, 1], rounded so that some of them tie."""
    return rng.random(shape).round(1)


def compute_roc_auc_naively(labels, scores):
    """Return the fraction of (positive, negative) pairs that `scores` orders correctly. A tie counts half."""
    differences = scores[labels == 1, None] - scores[labels == 0]
    return np.mean(differences > 0) + np.mean(differences == 0) / 2


@pytest.mark.parametrize(
    ("targets", "options", "kind", "metric", "classes"),
    [
        ([3, 1, 10, 3], {"task": "classification"}, "classification", "accuracy", ("1", "3", "10")),
        ([0.0, 1.0, np.nan], {}, "classification", "accuracy", ("0", "1")),
        ([True, False], {"task": "binary"}, "classification", "roc_auc", ("False", "True")),
        (
            ["Active", "inactive", "ACTIVE", None],
            {"metric": "AP"},
            "classification",
            "average_precision",
            ("inactive", "Active"),
        ),
        ([0.5, 1, 2], {}, "regression", "rmse", ()),
        ([120.0, 4500.0, 37.0], {}, "regression", "rmse", ()),
        ([0, 1, 2], {"task": "Regression"}, "regression", "rmse", ()),
        ([0, 1, 2], {"metric": "mae"}, "regression", "mae", ()),
        ([[0, 1], [1, np.nan]], {}, "multi-label", "roc_auc", ()),
        ([["yes", "No"], ["no", None]], {"task": "multilabel", "metric": "ROC-AUC"}, "multi-label", "roc_auc", ()),
        ([[0.5, 7], [1, np.nan]], {}, "regression", "rmse", ()),
    ],
)
def test_task_is_inferred_from_targets_and_options(targets, options, kind, metric, classes):
    task = build_single_vertex_graphs(targets, **options).task
    assert task.kind == kind
    assert task.metric == metric
    assert task.classes == classes


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([0, 1, 2], {"metric": "auc"}, "--metric is roc_auc, but there are 3 classes"),
        ([1, 1], {"metric": "auc"}, "--metric is roc_auc, but the only class is '1'"),
        ([0, 1, 2], {"task": "binary"}, "there are 3 classes"),
        ([0.5, 1], {"metric": "accuracy"}, "but the task is regression"),
        ([0, 1], {"metric": "rsme"}, "Did you mean 'rmse'?"),
        (["a", "b"], {"task": "regression"}, "targets[0]: 'a' is not a number"),
        (["safe", "toxic"], {"metric": "ap"}, "which of 'safe' and 'toxic' is the positive class"),
        ([[0, 1], [-1, 1], [1, 0]], {}, "neither all binary ('targets[0]' is not) nor all continuous"),
        ([[0, 1], [2, 1]], {"task": "multi-label"}, "targets[1]: 2 in 'targets[0]' is neither 0 nor 1"),
        ([f"name {index}" for index in range(30)], {}, "identifiers rather than classes"),
        ([np.nan, np.nan], {}, "All values of the target 'targets' are missing"),
    ],
)
def test_task_inference_rejects_unsuitable_targets(targets, options, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        build_single_vertex_graphs(targets, **options)


@pytest.mark.parametrize(
    ("metric", "compute_expected"),
    [("roc_auc", compute_roc_auc_naively), ("average_precision", metrics.average_precision_score)],
)
@given(seed=seeds, item_count=item_counts)
def test_multi_label_score_is_mean_over_scorable_columns(metric, compute_expected, seed, item_count):
    rng = np.random.default_rng(seed)
    shape = (item_count, len(COLUMNS))
    scores = sample_tied_scores(rng, shape)
    labels = rng.integers(2, size=shape)
    is_labeled = rng.random(shape) < 0.8

    column_scores = []
    for column in range(len(COLUMNS)):
        rows = is_labeled[:, column]
        if set(labels[rows, column]) == {0, 1}:
            column_scores.append(compute_expected(labels[rows, column], scores[rows, column]))
    assume(column_scores)

    task = Task(columns=COLUMNS, kind="multi-label", metric=metric)
    actual = task.score(scores, np.where(is_labeled, labels, np.nan))
    assert actual == pytest.approx(np.mean(column_scores))


@given(seeds, item_counts)
def test_regression_scores_match_scikit_learn(seed, item_count):
    predictions, targets = np.random.default_rng(seed).random((2, item_count, len(COLUMNS)))
    rmse = Task(columns=COLUMNS, kind="regression", metric="rmse").score(predictions, targets)
    mae = Task(columns=COLUMNS, kind="regression", metric="mae").score(predictions, targets)
    assert rmse == pytest.approx(metrics.root_mean_squared_error(targets, predictions))
    assert mae == pytest.approx(metrics.mean_absolute_error(targets, predictions))


@given(seeds, item_counts)
def test_binary_scores_match_scikit_learn(seed, item_count):
    rng = np.random.default_rng(seed)
    scores = sample_tied_scores(rng, item_count)
    targets = rng.integers(2, size=item_count)
    assume(set(targets) == {0, 1})

    probabilities = np.c_[1 - scores, scores]
    roc_auc = Task(classes=("0", "1"), metric="roc_auc").score(probabilities, targets)
    accuracy = Task(classes=("0", "1"), metric="accuracy").score(probabilities, targets)
    assert roc_auc == metrics.roc_auc_score(targets, scores)
    assert accuracy == metrics.accuracy_score(targets, probabilities.argmax(axis=1))


@pytest.mark.parametrize(
    ("kind", "metric", "expected"),
    [("multi-label", "roc_auc", np.log(2)), ("regression", "rmse", 2 / 3), ("regression", "mae", 2 / 3)],
)
def test_loss_and_gradient_ignore_missing_targets(kind, metric, expected):
    outputs = torch.tensor([[0.0, 50.0], [0.0, 0.0]], requires_grad=True)
    targets = torch.tensor([[1, np.nan], [0, 1]])
    loss = Task(columns=("a", "b"), kind=kind, metric=metric).compute_loss(outputs, targets)
    loss.backward()
    assert loss.item() == pytest.approx(expected)
    assert outputs.grad[0, 1].item() == 0
    assert outputs.grad.isfinite().all()


def test_regression_encoding_standardizes_on_training_targets_and_decodes_to_original_units():
    task = Task(kind="regression", metric="rmse")
    train_targets = np.array([[1e9], [1e9 + 2], [np.nan]])
    encoding = task.fit_target_encoding(train_targets, validation_targets=np.array([[5e12]]))
    assert task.encode_targets(train_targets[:2], encoding).tolist() == [[-1], [1]]
    assert task.decode_outputs(torch.tensor([[0.5]]), encoding).tolist() == [[1e9 + 1.5]]


def test_decode_outputs_preserves_order_of_confident_predictions():
    task = Task(classes=("0", "1"), metric="roc_auc")
    logits = torch.tensor([[0.0, 20.0], [0.0, 25.0]])  # in float32, both probabilities would be 1
    probabilities = task.decode_outputs(logits, target_encoding=np.array([0, 1]))
    assert task.score(probabilities, targets=np.array([0, 1])) == 1
