"""The comparison of two networks at equal training time. It reads only validation scores.

A fit stores its median epoch time, so epoch `e` is taken to end after `e` times that.
"""

from dataclasses import dataclass
from statistics import median

import numpy as np

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import Fit


@dataclass(frozen=True)
class EqualTimeComparison:
    """The best validation scores that a model and its baseline had reached after the same training time."""

    model: str
    baseline: str
    seconds: float  # the median training time of the faster one's fits
    validation: float | None  # the mean over the fits; None if one of them had not finished an epoch
    baseline_validation: float | None


def compare_at_equal_time(evaluation: Evaluation) -> list[EqualTimeComparison]:
    """Compare each pair of which both models have timed learning curves. A kernel or a forest has none."""
    comparisons = []
    for model_name, baseline_name in evaluation.pairs:
        models = evaluation.models[model_name], evaluation.models[baseline_name]
        if all(map(_has_timed_curves, models)):
            seconds = min(median(map(get_training_seconds, model.fits)) for model in models)
            scores = [get_best_validation(model, evaluation.task, seconds) for model in models]
            comparisons.append(EqualTimeComparison(model_name, baseline_name, seconds, *scores))
    return comparisons


def get_training_seconds(fit: Fit) -> float:
    """Return the duration of the fit's epochs, which excludes preparation such as the DAG build."""
    return len(fit.curve) * fit.seconds_per_epoch


def get_epoch_end_times(fit: Fit) -> np.ndarray:
    return np.arange(1, len(fit.curve) + 1) * fit.seconds_per_epoch


def count_finished_epochs(fit: Fit, seconds: np.ndarray) -> np.ndarray:
    """Return the number of epochs that the fit had finished at each time in `seconds`."""
    return np.searchsorted(get_epoch_end_times(fit), seconds, side="right")


def compute_best_validation_curve(model: ModelResult, task: Task, seconds: np.ndarray) -> np.ndarray:
    """Return the mean over the fits of their best validation score at each time in `seconds`.

    It is NaN until every fit has finished an epoch.
    """
    scores_by_fit = []
    for fit in model.fits:
        best_scores = task.sign * np.maximum.accumulate([task.sign * epoch.validation_score for epoch in fit.curve])
        scores_by_fit.append(np.r_[np.nan, best_scores][count_finished_epochs(fit, seconds)])
    return np.mean(scores_by_fit, axis=0)


def get_best_validation(model: ModelResult, task: Task, seconds: float) -> float | None:
    """Return the value of `compute_best_validation_curve` at one time, or None if it has none yet."""
    (score,) = compute_best_validation_curve(model, task, np.array([seconds]))
    return None if np.isnan(score) else float(score)


def _has_timed_curves(model: ModelResult) -> bool:
    return any(len(fit.curve) > 1 for fit in model.fits) and all(fit.seconds_per_epoch > 0 for fit in model.fits)
