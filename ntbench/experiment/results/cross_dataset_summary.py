"""One verdict across several datasets, with each model's mean score and mean rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from ntbench.data.catalog.cards import PublishedScore
from ntbench.data.tasks.task import Task
from ntbench.experiment.results import formatting
from ntbench.experiment.results.cross_dataset_statistics import (
    FriedmanTest,
    SignedRankComparison,
    compare_across_datasets,
    compute_ranks,
    run_friedman_test,
)
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.utils.text import join_words

_MIN_FRIEDMAN_MODELS = 3


@dataclass(frozen=True, repr=False)
class CrossDatasetSummary:
    """The results of two or more datasets together. Each dataset has the same weight."""

    evaluations: tuple[Evaluation, ...]  # one per dataset

    def __repr__(self) -> str:
        return self.verdict or f"No model ran on all {len(self.evaluations)} datasets with the same metric."

    @property
    def model_names(self) -> list[str]:
        """The models that ran on every dataset."""
        first, *others = self.evaluations
        return [name for name in first.models if all(name in evaluation.models for evaluation in others)]

    @property
    def shared_task(self) -> Task | None:
        """A task with the metric of every dataset, or None if their metrics differ."""
        titles = {formatting.format_metric_title(evaluation.task) for evaluation in self.evaluations}
        return self.evaluations[0].task if len(titles) == 1 else None

    @property
    def means(self) -> dict[str, float]:
        """The mean test score of each model that ran on every dataset. It is empty if the metrics differ."""
        if not self.shared_task:
            return {}
        return {
            name: fmean(evaluation.models[name].mean for evaluation in self.evaluations) for name in self.model_names
        }

    @property
    def constant_mean(self) -> float | None:
        """The mean test score of the constant predictor, or None if the metrics differ or a record lacks it."""
        scores = [evaluation.constant.mean for evaluation in self.evaluations if evaluation.constant]
        return fmean(scores) if self.shared_task and len(scores) == len(self.evaluations) else None

    @property
    def published_means(self) -> list[PublishedScore]:
        """The mean of each published score that the cards of all datasets have. It is empty if the metrics differ."""
        if not self.shared_task:
            return []
        first, *others = score_tables = [
            {(published.model, published.source): published.score for published in evaluation.data.published}
            for evaluation in self.evaluations
        ]
        return [
            PublishedScore(model=model, source=source, score=fmean(scores[model, source] for scores in score_tables))
            for model, source in first
            if all((model, source) in scores for scores in others)
        ]

    @cached_property
    def comparisons(self) -> list[SignedRankComparison]:
        """The signed-rank test of each `(model, baseline)` pair."""
        return compare_across_datasets(self.evaluations)

    @cached_property
    def ranks(self) -> dict[str, np.ndarray]:
        """Each model's rank on each dataset, where 1 is best. It is empty unless two models ran on all of them."""
        return compute_ranks(self.evaluations, self.model_names) if len(self.model_names) > 1 else {}

    @property
    def mean_ranks(self) -> dict[str, float]:
        """Each model's mean rank, starting with the best."""
        mean_ranks = {name: float(ranks.mean()) for name, ranks in self.ranks.items()}
        return dict(sorted(mean_ranks.items(), key=lambda entry: entry[1]))

    @cached_property
    def friedman(self) -> FriedmanTest | None:
        """The test of the mean ranks, or None if fewer than three models have one."""
        return run_friedman_test(self.ranks) if len(self.ranks) >= _MIN_FRIEDMAN_MODELS else None

    @property
    def is_quick(self) -> bool:
        """Whether any of the experiments is a pilot."""
        return any(evaluation.protocol.quick for evaluation in self.evaluations)

    @property
    def verdict(self) -> str:
        """One line with the mean scores, if there are any, and one for each comparison."""
        lines = [_format_comparison(comparison) for comparison in self.comparisons]
        if self.shared_task and self.means:
            lines.insert(0, _format_means(self.means, self.shared_task, len(self.evaluations)))
        prefix = formatting.PILOT_PREFIX if self.is_quick else ""
        return "\n".join(prefix + line for line in lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints as `across_datasets`. docs/commands.md describes the keys."""
        return {
            "datasets": [evaluation.data.name for evaluation in self.evaluations],
            "experiments": [evaluation.experiment for evaluation in self.evaluations],
            "metric": self.shared_task.metric if self.shared_task else None,
            "quick": self.is_quick,
            "means": self.means,
            "constant_mean": self.constant_mean,
            "published_means": [published.model_dump() for published in self.published_means],
            "mean_ranks": self.mean_ranks,
            "friedman": asdict(self.friedman) if self.friedman else None,
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "verdict": self.verdict,
        }


def summarize_evaluations(evaluations: Sequence[Evaluation]) -> CrossDatasetSummary | None:
    """Return the summary of `evaluations`, or None if they cover fewer than two datasets.

    A dataset counts once, by its latest evaluation, and by a pilot only if there is no other. Scores play no role.
    """
    by_priority = sorted(evaluations, key=lambda evaluation: (not evaluation.protocol.quick, evaluation.finished))
    preferred = {evaluation.data.bare_fingerprint: evaluation for evaluation in by_priority}
    selected = [evaluation for evaluation in evaluations if evaluation is preferred[evaluation.data.bare_fingerprint]]
    return CrossDatasetSummary(tuple(selected)) if len(selected) > 1 else None


def _format_means(means: dict[str, float], task: Task, dataset_count: int) -> str:
    scores = [f"{formatting.format_score(mean, task)} for {name}" for name, mean in means.items()]
    return f"The mean {formatting.format_metric_heading(task)} over {dataset_count} datasets is {join_words(scores)}."


def _format_comparison(comparison: SignedRankComparison) -> str:
    """Return one sentence that states which model leads by the signed ranks, and whether that is significant."""
    leader, follower, wins, losses = comparison.model, comparison.baseline, comparison.wins, comparison.losses
    if comparison.rank_biserial < 0:
        leader, follower, wins, losses = follower, leader, losses, wins
    ranking = f"{leader} is ahead of {follower}" if comparison.rank_biserial else f"{leader} is tied with {follower}"
    outcomes = f"{wins} won, {comparison.ties} tied, {losses} lost"
    lead_text = f"Across {comparison.dataset_count} datasets, {ranking} ({outcomes})"
    if wins + losses < comparison.required_datasets:
        return (
            f"{lead_text}, but that is too few: the signed-rank test needs at least {comparison.required_datasets} "
            "datasets without a tie to be significant."
        )
    significance = "significant" if comparison.is_significant else "not significant"
    p_value_text = formatting.format_p_value_clause(comparison.p_value)
    return f"{lead_text}, which is {significance} (Wilcoxon signed-rank test, {p_value_text})."
