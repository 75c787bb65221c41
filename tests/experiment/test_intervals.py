"""The agreement of a comparison's interval, p-value and sign, in numbers and in text."""

import re

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ntbench.data.tasks.task import Task
from ntbench.experiment.results import formatting
from ntbench.experiment.results.statistics import Comparison, compare_models

ACCURACY = Task(classes=("0", "1"))
RMSE = Task(kind="regression", metric="rmse")
FOLD_COUNT = 10
FOLD_SIZES = [(10, 90)] * FOLD_COUNT
VERDICT_PATTERN = re.compile(
    r"(?P<leader>\w+) is ahead of \w+ by (?P<lead>\S+) .* which is (?P<negation>not )?significant "
    r"\(m\d minus baseline: (?P<difference>\S+), "
    r"95% interval (?P<low>\S+) to (?P<high>\S+), p [=<] (?P<p_value>\S+)\)\."
)

# With 9 degrees of freedom, the critical values of one to six tests lie between 2.26 and 3.37.
t_values = st.builds(
    lambda magnitude, sign: sign * magnitude, st.floats(2.2, 3.4) | st.floats(0.001, 20), st.sampled_from([-1, 1])
)
t_value_lists = st.lists(t_values, min_size=1, max_size=6)


def compare_differences(differences):
    """Compare one model per row of `differences`, named "m0" and so on, with a baseline that scores 0.5."""
    scores = {f"m{index}": 0.5 + row for index, row in enumerate(differences)}
    pairs = [(name, "baseline") for name in scores]
    return compare_models(scores | {"baseline": np.full(FOLD_COUNT, 0.5)}, pairs, FOLD_SIZES)


def make_differences(t_statistics, standard_error):
    """Return differences of shape [test_count, FOLD_COUNT] that have these corrected t statistics."""
    noise = np.linspace(-1, 1, FOLD_COUNT)
    noise /= noise.std(ddof=1) * np.sqrt(1 / 10 + 10 / 90)
    return standard_error * (np.array(t_statistics)[:, None] + noise)


@settings(max_examples=300)
@given(t_value_lists, st.sampled_from([1e-6, 1e-4, 0.01]), st.sampled_from([ACCURACY, RMSE]))
@example([2.5, 0.1], 0.01, ACCURACY)  # significant only without the adjustment
@example([2.263], 0.01, ACCURACY)  # p rounds to 0.050, and the lower bound to 0.0
@example([-2.263], 0.01, RMSE)
def test_interval_p_value_and_sign_agree_in_numbers_tables_and_verdict(t_statistics, standard_error, task):
    comparisons = compare_differences(make_differences(t_statistics, standard_error))
    for t_statistic, comparison in zip(t_statistics, comparisons, strict=True):
        table_bounds = formatting.format_interval(comparison, task).split(" to ")
        table_difference = formatting.format_difference(comparison.difference, task)
        table_p_value = formatting.format_p_value(comparison.p_value).removeprefix("<")
        verdict = VERDICT_PATTERN.fullmatch(formatting.format_verdict(comparison, task, FOLD_COUNT))
        presentations = [
            (comparison.difference, *comparison.interval, comparison.p_value),
            (table_difference, *table_bounds, table_p_value),
            verdict.group("difference", "low", "high", "p_value"),
        ]
        is_significant = verdict["negation"] is None
        for presentation in presentations:
            difference, low, high, p_value = map(float, presentation)
            assert low <= difference <= high
            assert (low > 0 or high < 0) == is_significant
            assert (p_value < 0.05) == is_significant
        assert np.sign(float(table_difference)) == np.sign(t_statistic)
        assert verdict.group("difference", "low", "high") == (table_difference, *table_bounds)
        assert float(verdict["lead"]) == abs(float(table_difference))
        model_is_better = t_statistic < 0 if task is RMSE else t_statistic > 0
        assert (verdict["leader"] == comparison.model) == model_is_better


@given(t_value_lists)
def test_interval_holds_exactly_the_differences_that_adjusted_test_does_not_reject(t_statistics):
    differences = make_differences(t_statistics, standard_error=0.01)
    low, high = compare_differences(differences)[0].interval
    hypotheses = {low - 1e-7: True, low + 1e-7: False, high - 1e-7: False, high + 1e-7: True}
    for hypothesis, expected_rejection in hypotheses.items():
        shifted_differences = np.vstack([differences[0] - hypothesis, differences[1:]])
        assert (compare_differences(shifted_differences)[0].p_value < 0.05) == expected_rejection


@pytest.mark.parametrize("true_differences", [(0, 0, 0, 0), (0, 0, 0.01, -0.03)])
def test_intervals_have_nominal_coverage_and_family_wise_error_rate(true_differences):
    """The folds have the correlation of 0.1 that the corrected variance assumes, so the test is exact."""
    simulation_count = 1500
    max_error_rate = 0.05 + 2 * np.sqrt(0.05 * 0.95 / simulation_count)  # plus two standard errors of the simulation
    truth = np.array(true_differences)
    rng = np.random.default_rng(0)
    shared_noise = np.sqrt(0.1) * rng.normal(size=(simulation_count, len(truth), 1))
    fold_noise = np.sqrt(0.9) * rng.normal(size=(simulation_count, len(truth), FOLD_COUNT))
    families = map(compare_differences, truth[:, None] + 0.01 * (shared_noise + fold_noise))
    intervals = np.array([[comparison.interval for comparison in family] for family in families])

    misses_truth = (truth < intervals[..., 0]) | (truth > intervals[..., 1])
    assert misses_truth.mean(axis=0).max() <= max_error_rate
    assert 0.03 <= misses_truth[:, truth == 0].any(axis=1).mean() <= max_error_rate


def test_format_verdict_adds_decimals_instead_of_rounding_to_a_threshold():
    comparison = Comparison("a", "b", difference=0.01, interval=(0.00002, 0.01998), p_value=0.0497)
    assert formatting.format_verdict(comparison, ACCURACY, FOLD_COUNT).endswith("+0.002 to +2.0, p = 0.0497).")
