"""Rank tests that take each dataset as one observation, as Demšar (2006) recommends.

`scipy.stats` is imported inside the functions, since it loads slowly and a single experiment does not need it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.statistics import ALPHA, TIE_DECIMALS, adjust_p_values, compute_rejection_levels


@dataclass(frozen=True)
class SignedRankComparison:
    """The Wilcoxon signed-rank test of a model and its baseline, over the datasets on which both ran."""

    model: str
    baseline: str
    wins: int  # the number of datasets on which the model has the better mean test score
    ties: int
    losses: int
    rank_biserial: float  # the signed ranks' sum over their absolute sum; from -1 to 1, and positive if the model leads
    p_value: float  # two-sided, Holm-adjusted
    required_datasets: int  # the fewest untied datasets on which the adjusted test can be significant

    @property
    def is_significant(self) -> bool:
        return self.p_value < ALPHA

    @property
    def dataset_count(self) -> int:
        return self.wins + self.ties + self.losses


@dataclass(frozen=True)
class FriedmanTest:
    """The Friedman test of three or more models, with the critical difference of the Nemenyi test."""

    p_value: float
    critical_difference: float  # of two mean ranks, at the level `ALPHA`

    @property
    def is_significant(self) -> bool:
        return self.p_value < ALPHA


def compare_across_datasets(evaluations: Sequence[Evaluation]) -> list[SignedRankComparison]:
    """Test each pair that an evaluation has, if both of its models ran on at least two datasets."""
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for evaluation in evaluations:
        for pair in evaluation.pairs:
            pairs.setdefault(frozenset(pair), pair)
    leads_by_pair = {}
    for pair in pairs.values():
        shared_evaluations = [evaluation for evaluation in evaluations if evaluation.models.keys() >= set(pair)]
        if len(shared_evaluations) > 1:
            leads_by_pair[pair] = _compute_leads(shared_evaluations, *pair)

    p_values = np.array([_compute_signed_rank_p_value(leads) for leads in leads_by_pair.values()])
    adjusted_tests = zip(adjust_p_values(p_values).tolist(), compute_rejection_levels(p_values), strict=True)
    return [
        SignedRankComparison(
            model=model,
            baseline=baseline,
            wins=int(np.count_nonzero(leads > 0)),
            ties=int(np.count_nonzero(leads == 0)),
            losses=int(np.count_nonzero(leads < 0)),
            rank_biserial=_compute_rank_biserial(leads),
            p_value=p_value,
            required_datasets=_count_required_datasets(level),
        )
        for ((model, baseline), leads), (p_value, level) in zip(leads_by_pair.items(), adjusted_tests, strict=True)
    ]


def has_absolute_differences(evaluations: Sequence[Evaluation]) -> bool:
    """Return whether all scores are fractions of one metric, so that their differences are comparable as they are."""
    metrics = {evaluation.task.metric for evaluation in evaluations}
    return len(metrics) == 1 and not evaluations[0].task.metric_spec.is_error


def compute_ranks(evaluations: Sequence[Evaluation], model_names: list[str]) -> dict[str, np.ndarray]:
    """Return each model's rank in each evaluation. 1 is best, and tied models share the mean of their ranks."""
    from scipy.stats import rankdata

    scores = np.array(  # [evaluations, models], higher is better
        [[evaluation.task.sign * evaluation.models[name].mean for name in model_names] for evaluation in evaluations]
    )
    magnitudes = np.abs(scores).max(axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    ranks = rankdata(-(scores / magnitudes).round(TIE_DECIMALS), axis=1)
    return dict(zip(model_names, ranks.T, strict=True))


def run_friedman_test(ranks: Mapping[str, np.ndarray]) -> FriedmanTest:
    """Test whether three or more models have the same mean rank. `ranks` is a result of `compute_ranks`."""
    from scipy.stats import friedmanchisquare, studentized_range

    rank_matrix = np.array(list(ranks.values()))
    model_count, dataset_count = rank_matrix.shape
    is_all_tied = np.ptp(rank_matrix) == 0  # The statistic would be 0/0.
    p_value = 1.0 if is_all_tied else float(friedmanchisquare(*rank_matrix).pvalue)
    critical_range = studentized_range.ppf(1 - ALPHA, model_count, math.inf)
    critical_difference = critical_range * math.sqrt(model_count * (model_count + 1) / (12 * dataset_count))
    return FriedmanTest(p_value, float(critical_difference))


def _compute_leads(evaluations: Sequence[Evaluation], model: str, baseline: str) -> np.ndarray:
    """Return the model's lead on each dataset, on a scale that all share. It is positive if the model is better.

    Errors can have any unit, so their difference is divided by their sum. That ranks like the logarithm of their ratio.
    """
    model_errors = np.array([_get_error(evaluation, model) for evaluation in evaluations])
    baseline_errors = np.array([_get_error(evaluation, baseline) for evaluation in evaluations])
    leads = baseline_errors - model_errors
    if not has_absolute_differences(evaluations):
        leads /= (baseline_errors + model_errors).clip(min=np.finfo(float).tiny)
    return leads.round(TIE_DECIMALS)


def _get_error(evaluation: Evaluation, model_name: str) -> float:
    """Return the mean test score if it is an error, and otherwise its distance from 1."""
    score = evaluation.models[model_name].mean
    return score if evaluation.task.metric_spec.is_error else 1 - score


def _compute_signed_rank_p_value(leads: np.ndarray) -> float:
    from scipy.stats import wilcoxon

    untied_leads = leads[leads != 0]
    return float(wilcoxon(untied_leads).pvalue) if len(untied_leads) > 1 else 1.0


def _compute_rank_biserial(leads: np.ndarray) -> float:
    from scipy.stats import rankdata

    untied_leads = leads[leads != 0]
    if len(untied_leads) == 0:
        return 0.0
    return float(np.average(np.sign(untied_leads), weights=rankdata(np.abs(untied_leads))))


def _count_required_datasets(level: float) -> int:
    """Return the fewest datasets on which winning all has a two-sided p-value below `level`."""
    return next(dataset_count for dataset_count in count(1) if 2 * 0.5**dataset_count < level)
