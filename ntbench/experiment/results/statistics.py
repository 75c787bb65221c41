"""The paired comparison of two models over the same folds, and Holm's adjustment of several comparisons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ntbench.data.graphs.folds import FoldSizes

ALPHA = 0.05

# Scores that are equal to this many decimals, relative to their magnitude, are tied. The rest is rounding error.
TIE_DECIMALS = 12

# A smaller difference is rounding error. It is relative to the largest score, since an error metric has any unit.
_RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Comparison:
    """The result of a paired test. `interval` and `p_value` are None if no test is possible.

    `interval` holds the differences that the adjusted test would not reject, so it excludes zero exactly if
    `is_significant`.
    """

    model: str
    baseline: str
    difference: float  # model minus baseline, averaged over the folds
    interval: tuple[float, float] | None  # the 95% confidence interval of `difference`, Holm-adjusted
    p_value: float | None  # two-sided, Holm-adjusted

    @property
    def is_significant(self) -> bool:
        return self.p_value is not None and self.p_value < ALPHA


class PairedTest(NamedTuple):
    """The outcome of one paired test, before Holm's adjustment."""

    p_value: float  # two-sided
    compute_margin: Callable[[float], float]  # maps a significance level to the half-width of the interval


def compare_models(
    scores: Mapping[str, Sequence[float]], pairs: Sequence[tuple[str, str]], sizes: FoldSizes
) -> list[Comparison]:
    """Run a corrected resampled t-test for each pair, and apply Holm's adjustment to the p-values and intervals.

    A pair whose differences have no variance does not count as a test.

    Args:
        scores: The test score of each fold, by model name.
        pairs: The `(model, baseline)` names to compare.
        sizes: The `(test_size, non_test_size)` of each fold.
    """
    tests = [_run_corrected_t_test(scores[model], scores[baseline], sizes) for model, baseline in pairs]
    return build_comparisons(scores, pairs, tests)


def build_comparisons(
    scores: Mapping[str, Sequence[float]], pairs: Sequence[tuple[str, str]], tests: Sequence[PairedTest | None]
) -> list[Comparison]:
    """Apply Holm's adjustment to the p-values and intervals of `tests`, which has None for a pair without a test."""
    p_values = np.array([test.p_value for test in tests if test])
    adjusted_tests = zip(adjust_p_values(p_values), compute_rejection_levels(p_values), strict=True)

    comparisons = []
    for (model, baseline), test in zip(pairs, tests, strict=True):
        mean = compute_mean_difference(scores[model], scores[baseline])
        if test is None:
            comparisons.append(Comparison(model, baseline, mean, interval=None, p_value=None))
            continue
        p_value, level = next(adjusted_tests)
        margin = test.compute_margin(level)
        comparisons.append(Comparison(model, baseline, mean, (mean - margin, mean + margin), float(p_value)))
    return comparisons


def compute_mean_difference(scores: Sequence[float], baseline_scores: Sequence[float]) -> float:
    """Return the mean of `scores` minus that of `baseline_scores`, or 0 if they differ only by rounding error."""
    mean = float(np.subtract(scores, baseline_scores).mean())
    return mean if abs(mean) > get_tolerance(scores, baseline_scores) else 0.0


def get_tolerance(scores: Sequence[float], baseline_scores: Sequence[float]) -> float:
    """Return the largest difference of these scores that is rounding error."""
    return _RELATIVE_TOLERANCE * float(np.abs([scores, baseline_scores]).max())


def _run_corrected_t_test(
    scores: Sequence[float], baseline_scores: Sequence[float], sizes: FoldSizes
) -> PairedTest | None:
    """Test the mean difference over the folds. Return None if the differences have no variance.

    The J folds share training graphs, so their differences are correlated, and s²/J underestimates the variance of the
    mean. This function uses the estimate of Nadeau and Bengio (2003): (1/J + n_test/n_non_test) s².
    """
    test_sizes, non_test_sizes = np.transpose(sizes)
    differences = np.subtract(scores, baseline_scores)
    mean = compute_mean_difference(scores, baseline_scores)

    # A lead of one graph on every fold is constant too, although it varies as a fraction of 18 or 19 test graphs.
    size_weighted_differences = differences * test_sizes / test_sizes.max()
    has_variance = min(np.ptp(differences), np.ptp(size_weighted_differences)) > get_tolerance(scores, baseline_scores)
    if not has_variance:
        return None

    variance_factor = 1 / len(differences) + test_sizes.sum() / non_test_sizes.sum()
    standard_error = float(np.sqrt(variance_factor * differences.var(ddof=1)))
    degrees_of_freedom = len(sizes) - 1
    return PairedTest(
        p_value=float(2 * stdtr(degrees_of_freedom, -abs(mean) / standard_error)),
        compute_margin=lambda level: float(stdtrit(degrees_of_freedom, 1 - level / 2)) * standard_error,
    )


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's step-down adjustment."""
    order = np.argsort(p_values)
    remaining_test_counts = np.arange(len(p_values), 0, -1)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(remaining_test_counts * p_values[order])
    return adjusted.clip(max=1)


def compute_rejection_levels(p_values: np.ndarray) -> list[float]:
    """Return, for each test, the unadjusted p-value below which Holm's procedure rejects it, given the other tests.

    With m tests, the procedure steps through the levels ALPHA/m, ALPHA/(m-1), and so on. A test's level is the one at
    which it would stop if that test came last. No level exceeds `ALPHA`, so each interval has at least 95% coverage.
    """
    step_levels = ALPHA / np.arange(len(p_values), 0, -1)
    levels = []
    for index in range(len(p_values)):
        ranked_p_values = np.append(np.sort(np.delete(p_values, index)), 1)
        stop_index = np.argmax(ranked_p_values >= step_levels)
        levels.append(float(step_levels[stop_index]))
    return levels
