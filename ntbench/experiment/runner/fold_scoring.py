"""Scoring predictions on a fold's test set. Only the driver has its targets."""

import math

import numpy as np

from ntbench.data.tasks.jackknife import Jackknife
from ntbench.data.tasks.scorer import Scorer
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.runs import HeldOutScores


class FoldScorer:
    """Scores models and the constant predictor in the same way on the test set of one fold."""

    def __init__(self, plan: Plan, fold_index: int) -> None:
        fold = plan.folds[fold_index]
        self._target_names = plan.task.columns
        self._scorer = Scorer(plan.task, plan.data.get_labeled_subset(fold.train))
        self._test = plan.data.get_labeled_subset(fold.test)
        self._is_exact = None if plan.data.censoring is None else plan.data.censoring[fold.test] == 0
        self._duplicate_mask = plan.duplicate_masks[fold_index] if plan.duplicate_masks else None

    @property
    def untrained_targets(self) -> list[str]:
        """The names of the target columns that have too few values in the training set, and are not scored."""
        return [self._target_names[column] for column in np.flatnonzero(~self._scorer.trained_mask)]

    def score_predictions(self, predictions: np.ndarray) -> HeldOutScores:
        """Score `predictions`, which have one row per test item."""
        return HeldOutScores(
            test=self._scorer.score(predictions, self._test),
            test_without_twins=self._score_without_duplicates(predictions),
            test_by_target=self._score_targets(predictions),
            test_without_bounds=self._score_without_bounds(predictions),
        )

    def score_constant_predictor(self) -> HeldOutScores:
        """Score the best constant prediction for the training set."""
        return self.score_predictions(self._scorer.predict_constant(len(self._test.items)))

    def create_jackknife(self, blocks: np.ndarray) -> Jackknife:
        """Return the jackknife of the test score. `blocks` has one index per test item."""
        return Jackknife(self._scorer, self._test, blocks)

    def _score_without_duplicates(self, predictions: np.ndarray) -> float | None:
        """Score the test items that have no duplicate in the training or validation set, if there are enough."""
        if self._duplicate_mask is None:
            return None
        is_unseen = ~self._duplicate_mask
        unseen = self._test.take(is_unseen)
        return self._scorer.score(predictions[is_unseen], unseen) if self._scorer.can_score(unseen) else None

    def _score_without_bounds(self, predictions: np.ndarray) -> float | None:
        if self._is_exact is None:
            return None
        exact = self._test.mask_targets(self._is_exact)
        return self._scorer.score(predictions, exact) if self._scorer.can_score(exact) else None

    def _score_targets(self, predictions: np.ndarray) -> dict[str, float]:
        if len(self._target_names) == 1:
            return {}
        scores = self._scorer.score_columns(predictions, self._test).tolist()
        return {name: score for name, score in zip(self._target_names, scores, strict=True) if not math.isnan(score)}
