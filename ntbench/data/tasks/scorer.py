"""The `Scorer` type, which scores predictions within one fold."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores the predictions of models that were trained on `train`. Nothing else determines its scales.

    Arrays of columns follow `task.columns`. A column outside `trained_mask` is never scored.
    """

    task: Task
    train: LabeledSubset

    @cached_property
    def trained_mask(self) -> np.ndarray:
        """A mask of the columns that have a training value, or two distinct ones if `task.standardized`."""
        if self.task.classes:
            return np.ones(1, bool)
        if self.task.standardized:
            # A constant column has no scale, so its error would enter the mean in its own unit.
            return np.fmax.reduce(self.train.targets) > np.fmin.reduce(self.train.targets)
        return ~np.isnan(self.train.targets).all(axis=0)

    @cached_property
    def scales(self) -> np.ndarray:
        """The divisor of each column's score: its standard deviation in training if `task.standardized`, or else 1."""
        if not self.task.standardized:
            return np.ones(len(self.trained_mask))
        _, scales = self.task.fit_target_encoding(self.train.targets, self.train.targets).T
        return scales

    def mask_untrained_targets(self, subset: LabeledSubset) -> LabeledSubset:
        """Return `subset` with NaN in the columns outside `trained_mask`."""
        return subset.mask_targets(self.trained_mask)

    def get_scorable_mask(self, subset: LabeledSubset) -> np.ndarray:
        """Return a mask of the trained columns on which the metric is defined for `subset`."""
        return self.trained_mask & self.task.get_scorable_mask(subset.targets) & subset.two_sided_mask

    def can_score(self, subset: LabeledSubset) -> bool:
        return bool(self.get_scorable_mask(subset).any())

    def score_columns(self, predictions: np.ndarray, subset: LabeledSubset) -> np.ndarray:
        """Return the score of each column in its own unit, or NaN if the column is not scorable."""
        return self.task.score_columns(predictions, self._get_scorable_targets(subset), subset.censoring)

    def score(self, predictions: np.ndarray, subset: LabeledSubset) -> float:
        """Return the mean of the scorable columns' scores, each divided by its scale."""
        return self._average_scores(self.score_columns(predictions, subset), subset)

    def score_with_standard_error(self, predictions: np.ndarray, subset: LabeledSubset) -> tuple[float, float]:
        """Return `(score, standard_error)`. The columns are treated as independent."""
        scores = self.score_columns(predictions, subset)
        estimate_error = self.task.metric_spec.estimate_standard_error
        errors = [
            estimate_error(scores[column], targets, column_predictions) / self.scales[column]
            for column, targets, column_predictions in self.task.iter_scorable_columns(
                predictions, self._get_scorable_targets(subset)
            )
        ]
        return self._average_scores(scores, subset), math.hypot(*errors) / len(errors)

    def predict_constant(self, item_count: int) -> np.ndarray:
        """Return the predictions of the best constant for `train`: class frequencies, means, or medians for MAE."""
        if self.task.classes:
            constants = np.bincount(self.train.targets, minlength=self.task.num_classes) / len(self.train.targets)
        else:
            constants = np.full(len(self.trained_mask), np.nan)
            for column in np.flatnonzero(self.trained_mask).tolist():
                constants[column] = self._fit_constant(column)
        return np.tile(constants, (item_count, 1))

    def _get_scorable_targets(self, subset: LabeledSubset) -> np.ndarray:
        return subset.targets if self.task.classes else subset.mask_targets(self.get_scorable_mask(subset)).targets

    def _average_scores(self, scores: np.ndarray, subset: LabeledSubset) -> float:
        return float(np.mean((scores / self.scales)[self.get_scorable_mask(subset)]))

    def _fit_constant(self, column: int) -> float:
        """Return the constant with the lowest training loss on `column`, which is one-sided for bounds."""
        train = self.train.take(~np.isnan(self.train.targets[:, column]))
        targets = train.targets[:, [column]]
        if train.censoring is None or not train.censoring[:, column].any():
            return float(np.median(targets) if self.task.metric == "mae" else np.mean(targets))

        from scipy.optimize import minimize_scalar

        censoring = train.censoring[:, [column]]

        def compute_error(fraction: float) -> float:
            constant = targets.min() + fraction * np.ptp(targets)
            return self.task.score(np.full(targets.shape, constant), targets, censoring)

        best_fraction = minimize_scalar(compute_error, bounds=(0, 1), options={"xatol": 1e-12}).x
        return float(targets.min() + best_fraction * np.ptp(targets))
