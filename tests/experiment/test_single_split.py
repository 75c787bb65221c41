"""The paired test over the test items and seeds of one split."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.error_rates import METRIC_NAMES, SEED_SPREADS, simulate_error_rates
from ntbench.experiment.results.single_split import run_single_split_test


def run_test_on_losses(losses, baseline_losses):
    """Test two `[repeat_count, item_count]` arrays whose mean is the score, with one block per item."""
    jackknife_scores = [
        (array.sum(axis=1, keepdims=True) - array) / (array.shape[1] - 1) for array in (losses, baseline_losses)
    ]
    return run_single_split_test(losses.mean(axis=1), baseline_losses.mean(axis=1), *jackknife_scores)


def assert_equals_t_test(test, expected):
    assert test.p_value == pytest.approx(expected.pvalue)
    assert 2 * test.compute_margin(0.01) == pytest.approx(np.ptp(expected.confidence_interval(0.99)))


def test_deterministic_models_get_paired_t_test_over_items():
    losses, baseline_losses = np.random.default_rng(0).random((2, 40)) * [[1], [0.1]] + [[0], [0.4]]
    test = run_test_on_losses(np.tile(losses, (3, 1)), np.tile(baseline_losses, (3, 1)))
    assert_equals_t_test(test, stats.ttest_rel(losses, baseline_losses))


def test_difference_that_depends_only_on_seed_gets_paired_t_test_over_seeds():
    scores, baseline_scores = np.random.default_rng(0).random((2, 4, 1))
    test = run_test_on_losses(np.tile(scores, 40), np.tile(baseline_scores, 40))
    assert_equals_t_test(test, stats.ttest_rel(scores[:, 0], baseline_scores[:, 0]))


def test_lead_on_four_items_is_not_significant():
    """A sign test gives p = 0.125, and a t-test with 199 degrees of freedom 0.045."""
    losses = np.zeros((2, 200))
    losses[:, :4] = 1
    assert run_test_on_losses(losses, np.zeros((2, 200))).p_value > 0.05


def test_equal_predictions_have_no_test():
    losses = np.random.default_rng(0).random((3, 40))
    assert run_test_on_losses(losses, losses) is None


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("shift", [0.01, 0.3])
def test_interval_ends_at_zero_at_level_of_p_value_in_any_unit(shift, scale):
    losses, baseline_losses = np.random.default_rng(0).random((2, 3, 40))
    test = run_test_on_losses(scale * (losses + shift), scale * baseline_losses)
    assert test.compute_margin(test.p_value) / scale == pytest.approx(abs(np.mean(losses + shift - baseline_losses)))


def test_tie_has_p_value_of_one():
    losses = np.tile(np.arange(10.0), (2, 1))
    assert run_test_on_losses(losses, losses[:, ::-1]).p_value == 1


@pytest.mark.parametrize("spread_name", SEED_SPREADS)
@pytest.mark.parametrize("metric", METRIC_NAMES)
def test_simulated_error_rates_are_at_most_alpha(metric, spread_name):
    """With 200 experiments, a rate of 5% exceeds 8.5% with probability 0.01."""
    for rates in simulate_error_rates(metric, SEED_SPREADS[spread_name], (2, 4), experiment_count=200).values():
        assert rates.false_positives <= 0.085
        assert rates.coverage >= 0.915
        assert rates.power > 0
