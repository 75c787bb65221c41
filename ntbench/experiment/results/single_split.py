"""The paired test of two models on one split, over the test items and the seeds together.

The difference of the mean scores varies with the sample of test items, which a jackknife measures, and with the seeds,
which the repeats measure. The two variances are estimated with very different precision. Each therefore gets its own t
quantile, since pooled degrees of freedom (Welch-Satterthwaite) give too many false positives with few seeds.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ntbench.experiment.results.statistics import PairedTest, compute_mean_difference, get_tolerance

_MIN_P_VALUE = 1e-30  # A smaller p-value is reported as this one.


@dataclass(frozen=True)
class _VarianceComponents:
    """The variances of the mean difference, with their degrees of freedom."""

    items: float
    seeds: float
    interaction: float  # the part that both include: a seed's errors on individual items
    item_degrees_of_freedom: float
    seed_degrees_of_freedom: int

    def compute_margin(self, level: float) -> float:
        """Return the half-width of the interval at the significance `level`. The interaction counts once."""
        item_quantile = stdtrit(self.item_degrees_of_freedom, level / 2)
        seed_quantile = stdtrit(self.seed_degrees_of_freedom, level / 2)
        seed_excess = seed_quantile**2 * self.seeds - item_quantile**2 * self.interaction
        return math.sqrt(item_quantile**2 * self.items + max(0, seed_excess))

    def compute_p_value(self, difference: float) -> float:
        """Return the significance level at which the interval around `difference` ends at zero."""
        from scipy.optimize import brentq  # This import is slow, and cross-validation does not need it.

        def compute_gap(log_level: float) -> float:
            return self.compute_margin(math.exp(log_level)) - abs(difference)

        if compute_gap(0) >= 0:
            return 1.0
        if compute_gap(math.log(_MIN_P_VALUE)) <= 0:
            return _MIN_P_VALUE
        return math.exp(brentq(compute_gap, math.log(_MIN_P_VALUE), 0))


def run_single_split_test(
    scores: np.ndarray, baseline_scores: np.ndarray, jackknife_scores: np.ndarray, baseline_jackknife_scores: np.ndarray
) -> PairedTest | None:
    """Test the mean difference of two models. Return None if it varies with neither the items nor the seeds.

    Args:
        scores, baseline_scores: The test score of each of at least two repeats. Repeats are paired by their seed.
        jackknife_scores, baseline_jackknife_scores: `[repeat_count, block_count]` scores, each without one block of
            the test items.
    """
    variances = _estimate_variances(scores - baseline_scores, jackknife_scores - baseline_jackknife_scores)
    tolerance = get_tolerance(scores.tolist(), baseline_scores.tolist())
    if math.sqrt(variances.items + variances.seeds) <= tolerance:
        return None
    difference = compute_mean_difference(scores.tolist(), baseline_scores.tolist())
    return PairedTest(variances.compute_p_value(difference), variances.compute_margin)


def _estimate_variances(differences: np.ndarray, jackknife_differences: np.ndarray) -> _VarianceComponents:
    repeat_count, block_count = jackknife_differences.shape
    deviations = jackknife_differences - jackknife_differences.mean(axis=1, keepdims=True)
    block_effects = deviations.mean(axis=0)
    item_variance = (block_count - 1) * np.mean(block_effects**2)
    interaction_variance = (block_count - 1) * deviations.var(axis=0, ddof=1).mean() / repeat_count
    return _VarianceComponents(
        items=float(item_variance),
        seeds=float(differences.var(ddof=1) / repeat_count),
        interaction=float(min(interaction_variance, item_variance)),
        item_degrees_of_freedom=_estimate_degrees_of_freedom(block_effects),
        seed_degrees_of_freedom=repeat_count - 1,
    )


def _estimate_degrees_of_freedom(block_effects: np.ndarray) -> float:
    """Return the degrees of freedom of the chi-squared distribution that has the precision of the effects' variance.

    They are few if a few blocks dominate it, as with rare positives, outliers or one large group.
    """
    block_count = len(block_effects)
    if not block_effects.any():
        return block_count - 1
    squares = (block_effects / np.abs(block_effects).max()) ** 2
    relative_variance = squares.var() / squares.mean() ** 2  # the kurtosis minus 1, which is 2 for normal effects
    return float(min(block_count - 1, 2 * block_count / max(relative_variance, 2)))
