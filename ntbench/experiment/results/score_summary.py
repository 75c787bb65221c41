"""Test scores summarized over the folds, for a model or for the constant predictor."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from ntbench.experiment.results.runs import HeldOutScores
from ntbench.utils.validation import FrozenModel


class ScoreSummary(NamedTuple):
    """The mean of a score over the `fold_count` folds that have it, and its standard deviation."""

    mean: float
    std: float | None
    fold_count: int


class ScoreStatistics(FrozenModel):
    """The statistics of a predictor's test scores. Repeats are averaged within their fold first."""

    @abstractmethod
    def get_repeats_by_fold(self) -> Sequence[Sequence[HeldOutScores]]:
        """Return the scores of each repeat, for each fold."""

    @property
    def test_scores(self) -> list[float]:
        return [fmean(repeat.test for repeat in repeats) for repeats in self.get_repeats_by_fold()]

    @property
    def mean(self) -> float:
        """The mean test score."""
        return fmean(self.test_scores)

    @property
    def std(self) -> float | None:
        """The sample standard deviation of the test score over the folds, or over the repeats of a single split."""
        summary = self._summarize_scores(lambda repeat: repeat.test)
        return summary.std if summary else None

    @property
    def without_twins(self) -> float | None:
        """The mean score on the test graphs without a duplicate, over the folds that have such a score."""
        summary = self._summarize_scores(lambda repeat: repeat.test_without_twins)
        return summary.mean if summary else None

    @property
    def without_bounds(self) -> float | None:
        """The mean score on the test targets that are not bounds, or None if the dataset has no bound."""
        summary = self._summarize_scores(lambda repeat: repeat.test_without_bounds)
        return summary.mean if summary else None

    def summarize_target(self, target_name: str) -> ScoreSummary | None:
        """Summarize one of several target columns in its own unit. Return None if no fold scored it."""
        return self._summarize_scores(lambda repeat: repeat.test_by_target.get(target_name))

    def _summarize_scores(self, get_score: Callable[[HeldOutScores], float | None]) -> ScoreSummary | None:
        repeats_by_fold = self.get_repeats_by_fold()
        scores_by_fold = []
        for repeats in repeats_by_fold:
            scores = [score for score in map(get_score, repeats) if score is not None]
            if scores:
                scores_by_fold.append(scores)
        if not scores_by_fold:
            return None
        fold_means = [fmean(scores) for scores in scores_by_fold]
        sample = fold_means if len(repeats_by_fold) > 1 else scores_by_fold[0]
        return ScoreSummary(fmean(fold_means), stdev(sample) if len(sample) > 1 else None, len(fold_means))


class ConstantResult(ScoreStatistics):
    """The scores of the best constant prediction for each fold's training set. `folds` is a key in stored records."""

    folds: list[HeldOutScores]

    def get_repeats_by_fold(self) -> list[list[HeldOutScores]]:
        return [[fold] for fold in self.folds]
