"""Scores within a fold: bounds, scales, untrained columns, constant predictions and standard errors."""

import numpy as np
import pytest
import torch
from scipy.special import ndtri
from sklearn import metrics

from ntbench.data.tasks.scorer import Scorer
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task

SIMULATION_COUNT = 200


def make_subset(targets, censoring=None):
    censoring = None if censoring is None else np.array(censoring, np.int8)
    return LabeledSubset(np.arange(len(targets)), np.array(targets), censoring)


@pytest.mark.parametrize(
    ("metric", "score", "loss", "gradients"),
    [("rmse", (14 / 5) ** 0.5, 14 / 5, [0, 2, 0, -4, 6]), ("mae", 6 / 5, 6 / 5, [0, 1, 0, -1, 1])],
)
def test_score_and_loss_are_one_sided_on_bounds(metric, score, loss, gradients):
    task = Task(kind="regression", metric=metric)
    subset = make_subset([[6.0]] * 5, [[-1], [-1], [1], [1], [0]])
    predictions = np.array([[2.0], [7], [9], [4], [9]])
    assert Scorer(task, subset).score(predictions, subset) == pytest.approx(score)

    outputs = torch.tensor(predictions, requires_grad=True)
    encoded_targets = task.encode_targets(subset.targets, np.array([[0, 1]]), subset.censoring)
    actual_loss = task.compute_loss(outputs, torch.from_numpy(encoded_targets))
    actual_loss.backward()
    assert actual_loss.item() == pytest.approx(loss)
    assert (5 * outputs.grad[:, 0]).tolist() == pytest.approx(gradients)


def test_columns_are_scaled_by_training_set_and_untrained_ones_are_not_scored():
    task = Task(columns=("a", "b", "c"), kind="regression", metric="mae", standardized=True)
    scorer = Scorer(task, make_subset([[-1, -100, np.nan], [1, 100, np.nan]]))
    test = make_subset([[3.0, 100, 301], [3, 100, 306]])
    predictions = np.tile([0, 0, np.nan], (2, 1))
    np.testing.assert_array_equal(scorer.score_columns(predictions, test), [3, 100, np.nan])
    assert scorer.score(predictions, test) == (3 / 1 + 100 / 100) / 2
    assert not scorer.can_score(make_subset([[np.nan, np.nan, 301]]))


@pytest.mark.parametrize("unit", [1, 1000])
def test_column_without_training_variance_does_not_enter_standardized_score(unit):
    task = Task(columns=("a", "b"), kind="regression", metric="mae", standardized=True)
    scorer = Scorer(task, make_subset([[-1, 30 * unit], [1, np.nan]]))
    assert scorer.score(np.array([[0, 30.0 * unit]]), make_subset([[3.0, 5 * unit]])) == 3


@pytest.mark.parametrize(("censoring", "expected"), [([1, 1], np.nan), ([1, 0], 47), ([1, -1], 47)])
def test_column_with_bounds_in_one_direction_only_is_not_scored(censoring, expected):
    task = Task(columns=("a", "b"), kind="regression", metric="mae", standardized=True)
    scorer = Scorer(task, make_subset([[-1.0, -1], [1, 1]]))
    test = make_subset([[1, 6], [1, 6], [1, np.nan]], np.c_[[0, 0, 0], [*censoring, 0]])
    predictions = np.tile([0.0, 100], (3, 1))
    np.testing.assert_array_equal(scorer.score_columns(predictions, test), [1, expected])
    assert scorer.score_with_standard_error(predictions, test)[0] == np.nanmean([1, expected])


@pytest.mark.parametrize(
    ("task", "train", "expected"),
    [
        (Task(classes=("a", "b", "c")), make_subset([0, 1, 1, 1]), [0.25, 0.75, 0]),
        (Task(kind="regression", metric="rmse"), make_subset([[1], [2], [9], [np.nan]]), [4]),
        (Task(kind="regression", metric="mae"), make_subset([[1.0], [2], [9]]), [2]),
        (Task(kind="regression", metric="rmse"), make_subset([[1.0], [2], [9]], [[0], [0], [-1]]), [1.5]),
        (Task(kind="multi-label", metric="roc_auc"), make_subset([[0, np.nan], [1, np.nan]]), [0.5, np.nan]),
    ],
)
def test_constant_predictor_minimizes_training_loss(task, train, expected):
    np.testing.assert_allclose(Scorer(task, train).predict_constant(2), [expected] * 2, rtol=1e-6)


def test_balanced_accuracy_matches_scikit_learn():
    rng = np.random.default_rng(0)
    targets = rng.choice(3, 200, p=[0.9, 0.07, 0.03])
    predictions = rng.random((200, 3))
    actual = Task(classes=("a", "b", "c"), metric="balanced_accuracy").score(predictions, targets)
    assert actual == pytest.approx(metrics.balanced_accuracy_score(targets, predictions.argmax(axis=1)))


def simulate_scores(task, subset, draw_predictions):
    """Return the standard deviation of simulated scores, and the mean of their estimated standard errors."""
    scorer = Scorer(task, subset)
    results = [scorer.score_with_standard_error(draw_predictions(), subset) for _ in range(SIMULATION_COUNT)]
    scores, standard_errors = np.transpose(results)
    return scores.std(), standard_errors.mean()


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc", "average_precision"])
@pytest.mark.parametrize(("item_count", "positive_count", "separation"), [(4113, 81, 1.2), (200, 100, 2)])
def test_classification_standard_error_matches_simulation(metric, item_count, positive_count, separation):
    rng = np.random.default_rng(0)
    targets = (np.arange(item_count) < positive_count).astype(int)

    def draw_predictions():
        margins = rng.normal(separation * (targets - 0.5))
        return np.c_[-margins, margins]

    expected, actual = simulate_scores(Task(classes=("0", "1"), metric=metric), make_subset(targets), draw_predictions)
    assert actual == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_standard_error_of_sparse_columns_matches_simulation(metric):
    rng = np.random.default_rng(0)
    scales = np.array([1, 1000])
    targets = rng.normal(size=(400, 2)) * scales
    targets[30:, 1] = np.nan
    task = Task(columns=("a", "b"), kind="regression", metric=metric, standardized=True)
    expected, actual = simulate_scores(task, make_subset(targets), lambda: rng.normal(targets, scales))
    assert actual == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(("separation", "expected"), [(ndtri(0.8) * 2**0.5, 0.024), (100, 0)])
def test_roc_auc_standard_error_depends_on_positive_count(separation, expected):
    targets = np.repeat([0, 1], [4032, 81])
    quantiles = np.concatenate([(np.arange(count) + 0.5) / count for count in (4032, 81)])
    margins = ndtri(quantiles) + separation * targets
    subset = make_subset(targets)
    scorer = Scorer(Task(classes=("0", "1"), metric="roc_auc"), subset)
    _, standard_error = scorer.score_with_standard_error(np.c_[-margins, margins], subset)
    assert standard_error == pytest.approx(expected, abs=0.001)
