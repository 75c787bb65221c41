"""The paired comparison of models, and the verdict that summarizes it."""

import numpy as np
import pytest
from scipy import stats

from ntbench.data.graphs.folds import get_fold_sizes
from ntbench.data.splitting.kfold import make_stratified_folds
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.formatting import format_verdict
from ntbench.experiment.results.statistics import Comparison, compare_models

TASK = Task(classes=("0", "1"))
FOLD_SIZES = get_fold_sizes(make_stratified_folds(np.arange(100) % 2, 10, 0))  # 10 test and 90 other graphs


def compare_pair(model_scores, baseline_scores, fold_sizes=FOLD_SIZES):
    (comparison,) = compare_models({"a": model_scores, "b": baseline_scores}, [("a", "b")], fold_sizes)
    return comparison


def score_nearest_centroid(features, targets, fold):
    """Return the test accuracy for each dataset in `features`, of shape [dataset_count, item_count, width]."""
    distances = []
    for class_index in (0, 1):
        class_items = fold.train[targets[fold.train] == class_index]
        centroids = features[:, class_items].mean(axis=1, keepdims=True)
        distances.append(np.linalg.norm(features[:, fold.test] - centroids, axis=2))
    predictions = np.argmin(distances, axis=0)
    return (predictions == targets[fold.test]).mean(axis=1)


def test_compare_models_matches_paired_t_test_with_nadeau_bengio_variance():
    rng = np.random.default_rng(0)
    model_scores = rng.normal(0.8, 0.02, 10)
    baseline_scores = rng.normal(0.78, 0.02, 10)
    uncorrected = stats.ttest_rel(model_scores, baseline_scores)
    error_inflation = np.sqrt((1 / 10 + 10 / 90) / (1 / 10))
    expected_difference = np.mean(model_scores - baseline_scores)
    expected_p_value = 2 * stats.t.sf(abs(uncorrected.statistic) / error_inflation, df=9)
    expected_margins = (np.array(uncorrected.confidence_interval()) - expected_difference) * error_inflation

    actual = compare_pair(model_scores, baseline_scores)

    assert actual.difference == pytest.approx(expected_difference)
    assert actual.p_value == pytest.approx(expected_p_value)
    assert actual.interval == pytest.approx(expected_difference + expected_margins)


@pytest.mark.parametrize("fold_count", [3, 10])
def test_compare_models_has_false_positive_rate_of_at_most_alpha(fold_count):
    """On each of 1,000 datasets, two classifiers use different features that are equally informative."""
    targets = np.arange(200) % 2
    folds = make_stratified_folds(targets, fold_count, 0)
    features = np.random.default_rng(0).normal(size=(1000, 2, len(targets), 10)) + 0.3 * targets[:, None]
    model_scores = np.column_stack([score_nearest_centroid(features[:, 0], targets, fold) for fold in folds])
    baseline_scores = np.column_stack([score_nearest_centroid(features[:, 1], targets, fold) for fold in folds])

    fold_sizes = get_fold_sizes(folds)
    comparisons = [compare_pair(*scores, fold_sizes) for scores in zip(model_scores, baseline_scores, strict=True)]
    assert np.mean([comparison.is_significant for comparison in comparisons]) <= 0.05

    # As a control, the uncorrected t-test exceeds that rate.
    has_variance = np.ptp(model_scores - baseline_scores, axis=1) > 1e-9
    uncorrected = stats.ttest_rel(model_scores[has_variance], baseline_scores[has_variance], axis=1)
    assert np.sum(uncorrected.pvalue < 0.05) / len(features) > 0.05


def test_compare_models_skips_test_for_one_graph_lead_on_unequal_folds():
    fold_sizes = get_fold_sizes(make_stratified_folds(np.arange(188) % 2, 10, 0))
    test_sizes = np.array([test_size for test_size, _ in fold_sizes])
    assert set(test_sizes) == {18, 19}

    actual = compare_pair(16 / test_sizes, 15 / test_sizes, fold_sizes)

    assert actual.p_value is None
    assert not actual.is_significant


def test_compare_models_applies_holm_adjustment_to_p_values():
    noise = np.sin(np.arange(10)) / 50
    scores = {"best": noise + 0.03, "second": noise + 0.0101, "third": noise + 0.01, "tied": np.zeros(10)}
    baseline_scores = np.zeros(10)
    unadjusted = {name: compare_pair(model_scores, baseline_scores) for name, model_scores in scores.items()}
    expected_p_values = {
        "best": 3 * unadjusted["best"].p_value,
        "second": 2 * unadjusted["second"].p_value,
        "third": 2 * unadjusted["second"].p_value,  # adjusted p-values are monotonic
        "tied": None,
    }

    pairs = [(name, "baseline") for name in ("second", "best", "third", "tied")]
    actual = compare_models(scores | {"baseline": baseline_scores}, pairs, FOLD_SIZES)

    assert {comparison.model: comparison.p_value for comparison in actual} == pytest.approx(expected_p_values)


@pytest.mark.parametrize(("fold_count", "expected_reason"), [(1, "a single split"), (10, "a constant difference")])
def test_constant_difference_has_no_test_and_verdict_gives_reason(fold_count, expected_reason):
    baseline_scores = np.linspace(0.1, 0.7, fold_count)  # adding 0.1 gives each a different rounding error
    comparison = compare_pair(baseline_scores + 0.1, baseline_scores, FOLD_SIZES[:fold_count])
    assert comparison.interval is None
    assert comparison.p_value is None

    verdict = format_verdict(comparison, TASK, fold_count)
    assert verdict.startswith("a is ahead of b by 10.0 points of accuracy")
    assert expected_reason in verdict


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (
            Comparison("a", "b", difference=0.021, interval=(0.003, 0.039), p_value=0.03),
            "a is ahead of b by 2.1 points of accuracy, which is significant "
            "(a minus b: +2.1, 95% interval +0.3 to +3.9, p = 0.030).",
        ),
        (
            Comparison("a", "b", difference=0.021, interval=(0.02, 0.022), p_value=1e-5),
            "a is ahead of b by 2.1 points of accuracy, which is significant "
            "(a minus b: +2.1, 95% interval +2.0 to +2.2, p < 0.001).",
        ),
        (
            Comparison("a", "b", difference=-0.01, interval=(-0.05, 0.03), p_value=0.6),
            "b is ahead of a by 1.0 points of accuracy, which is not significant "
            "(a minus b: -1.0, 95% interval -5.0 to +3.0, p = 0.600).",
        ),
        (
            Comparison("a", "b", difference=0.0, interval=(-0.02, 0.02), p_value=1.0),
            "a and b are tied in accuracy, which is not significant "
            "(a minus b: 0.0, 95% interval -2.0 to +2.0, p = 1.000).",
        ),
    ],
    ids=["model better", "small p-value", "baseline better", "tie"],
)
def test_format_verdict_states_better_model_difference_and_significance(comparison, expected):
    assert format_verdict(comparison, TASK, fold_count=10) == expected
