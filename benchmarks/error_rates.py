"""The error rates of the paired test on one split, on simulated predictions: `python -m benchmarks.error_rates`.

A prediction's noise has a part that all models share, one of its model, and one of its seed. A seed also scales the
last two, so some seeds are better than others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.measurement import Row, format_table
from ntbench.data.tasks.jackknife import MAX_BLOCK_COUNT, assign_blocks
from ntbench.data.tasks.metrics import METRICS
from ntbench.experiment.results.single_split import run_single_split_test
from ntbench.experiment.results.statistics import ALPHA

METRIC_NAMES = ("mae", "accuracy", "roc_auc")
SEED_SPREADS = {"small": 0.01, "large": 0.2}  # the standard deviation of the logarithm of a seed's noise scale

_ITEM_COUNT = 1000
_POPULATION_SIZE = 500_000
_POSITIVE_RATES = {"accuracy": 0.5, "roc_auc": 0.03}
_CLASS_DISTANCE = 2.0
_SEED_NOISE_SCALE = 0.5
_BASELINE_NOISE_SCALE = 1.5


class ErrorRates(NamedTuple):
    """Fractions of the simulated experiments."""

    false_positives: float  # significant, for two equally good models
    coverage: float  # with the true difference in the interval, for a model and a worse, deterministic one
    power: float  # significant, for that same pair


@dataclass(frozen=True)
class _TestSet:
    """Random test items. Residuals of MAE follow a t distribution with 3 degrees of freedom, and others are normal."""

    metric: str
    rng: np.random.Generator
    targets: np.ndarray
    shared_noise: np.ndarray

    def predict(self, noise: np.ndarray) -> np.ndarray:
        outputs = _CLASS_DISTANCE * self.targets + self.shared_noise + noise
        return (outputs > _CLASS_DISTANCE / 2).astype(int) if self.metric == "accuracy" else outputs

    def draw_noise(self) -> np.ndarray:
        return _draw_noise(self.metric, self.rng, len(self.targets))

    def predict_seeds(self, noise_scales: np.ndarray) -> list[np.ndarray]:
        """Return the predictions of a new model for each of its seeds."""
        model_noise = self.draw_noise()
        return [self.predict(scale * (model_noise + _SEED_NOISE_SCALE * self.draw_noise())) for scale in noise_scales]

    def predict_baseline(self) -> np.ndarray:
        return self.predict(_BASELINE_NOISE_SCALE * self.draw_noise())


def _draw_noise(metric: str, rng: np.random.Generator, item_count: int) -> np.ndarray:
    return rng.standard_t(3, item_count) if metric == "mae" else rng.normal(size=item_count)


def _draw_test_set(metric: str, rng: np.random.Generator, item_count: int) -> _TestSet:
    targets = (rng.random(item_count) < _POSITIVE_RATES.get(metric, 0)).astype(int)
    return _TestSet(metric, rng, targets, _draw_noise(metric, rng, item_count))


def _compute_true_difference(metric: str, seed_spread: float, rng: np.random.Generator) -> float:
    """Return the model's expected score minus the baseline's, on a large population and by quadrature over seeds."""
    population = _draw_test_set(metric, rng, _POPULATION_SIZE)
    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    compute_score = METRICS[metric].compute_score
    seed_predictions = population.predict_seeds(np.exp(seed_spread * nodes))
    scores = [compute_score(population.targets, predictions) for predictions in seed_predictions]
    return np.average(scores, weights=weights) - compute_score(population.targets, population.predict_baseline())


def _score_seeds(test_set: _TestSet, seed_predictions: list[np.ndarray], blocks: np.ndarray) -> np.ndarray:
    """Return `[seed_count, block_count + 1]` scores. The last block is empty, so its column has the test scores."""
    jackknife = METRICS[test_set.metric].jackknife
    return np.array([jackknife(test_set.targets, row, blocks, MAX_BLOCK_COUNT + 1) for row in seed_predictions])


def simulate_error_rates(
    metric: str, seed_spread: float, seed_counts: Sequence[int], experiment_count: int
) -> dict[int, ErrorRates]:
    """Return the rates for each of `seed_counts`. Every experiment has new test items and new seeds."""
    rng = np.random.default_rng(0)
    true_difference = _compute_true_difference(metric, seed_spread, rng)
    blocks = assign_blocks(np.arange(_ITEM_COUNT))
    outcomes: dict[int, list[tuple[bool, bool, bool]]] = {seed_count: [] for seed_count in seed_counts}
    for _ in range(experiment_count):
        test_set = _draw_test_set(metric, rng, _ITEM_COUNT)
        noise_scales = np.exp(seed_spread * rng.normal(size=(2, max(seed_counts))))
        model, equal_model = (_score_seeds(test_set, test_set.predict_seeds(row), blocks) for row in noise_scales)
        baseline = _score_seeds(test_set, [test_set.predict_baseline()], blocks)
        for seed_count in seed_counts:
            null_difference, null_margin = _estimate_difference(model[:seed_count], equal_model[:seed_count])
            difference, margin = _estimate_difference(model[:seed_count], baseline.repeat(seed_count, axis=0))
            is_covered = abs(difference - true_difference) <= margin
            outcomes[seed_count].append((abs(null_difference) > null_margin, is_covered, abs(difference) > margin))
    return {seed_count: ErrorRates(*np.mean(rows, axis=0).tolist()) for seed_count, rows in outcomes.items()}


def _estimate_difference(scores: np.ndarray, baseline_scores: np.ndarray) -> tuple[float, float]:
    """Return the mean difference of two results of `_score_seeds`, and the half-width of its 95% interval."""
    test = run_single_split_test(scores[:, -1], baseline_scores[:, -1], scores[:, :-1], baseline_scores[:, :-1])
    assert test is not None
    return float(np.mean(scores[:, -1] - baseline_scores[:, -1])), test.compute_margin(ALPHA)


def main() -> None:
    rows: list[Row] = []
    for metric, (spread_name, seed_spread) in product(METRIC_NAMES, SEED_SPREADS.items()):
        rates_by_seed_count = simulate_error_rates(metric, seed_spread, (2, 3, 4, 10), experiment_count=2000)
        for seed_count, rates in rates_by_seed_count.items():
            percentages = {name: f"{rate:.1%}" for name, rate in rates._asdict().items()}
            rows.append({"metric": metric, "seed variance": spread_name, "seeds": seed_count, **percentages})
    print(format_table(rows))


if __name__ == "__main__":
    main()
