"""Evaluation metrics, each with its standard error."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ntbench.data.tasks import jackknife_metrics, standard_errors
from ntbench.errors import NtbenchError, format_suggestion

TaskKind = Literal["classification", "multi-label", "regression"]


@dataclass(frozen=True)
class Metric:
    """A metric, with its display title and the task kinds that it applies to.

    Its functions take the `targets` and `predictions` of one column, without the missing targets.
    """

    title: str
    kinds: tuple[TaskKind, ...]
    compute_score: Callable[[np.ndarray, np.ndarray], float]  # takes (targets, predictions)
    estimate_standard_error: Callable[[float, np.ndarray, np.ndarray], float]  # takes (score, targets, predictions)
    jackknife: Callable[[np.ndarray, np.ndarray, np.ndarray, int], np.ndarray]  # a function of `jackknife_metrics`
    aliases: tuple[str, ...] = ()

    @property
    def is_error(self) -> bool:
        """Whether scores are in the target's units and lower is better. Otherwise they are fractions to maximize."""
        return "regression" in self.kinds

    @property
    def is_ranking(self) -> bool:
        """Whether the metric ranks positives against negatives, and therefore requires at least one of each."""
        return "multi-label" in self.kinds


def _compute_accuracy(targets: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.mean(predictions == targets))


def _compute_balanced_accuracy(targets: np.ndarray, predictions: np.ndarray) -> float:
    recalls, _ = standard_errors.compute_recalls(targets, predictions)
    return float(recalls.mean())


def _wrap_sklearn_metric(function_name: str) -> Callable[[np.ndarray, np.ndarray], float]:
    """Return a function of `sklearn.metrics`, which is imported on the first call. The accuracies do without it."""

    def compute_score(targets: np.ndarray, predictions: np.ndarray) -> float:
        from sklearn import metrics

        return getattr(metrics, function_name)(targets, predictions)

    return compute_score


METRICS = {
    "accuracy": Metric(
        "accuracy",
        ("classification",),
        _compute_accuracy,
        standard_errors.estimate_accuracy_error,
        jackknife_metrics.jackknife_accuracy,
        aliases=("acc",),
    ),
    "balanced_accuracy": Metric(
        "balanced accuracy",
        ("classification",),
        _compute_balanced_accuracy,
        standard_errors.estimate_balanced_accuracy_error,
        jackknife_metrics.jackknife_balanced_accuracy,
    ),
    "roc_auc": Metric(
        "ROC-AUC",
        ("classification", "multi-label"),
        _wrap_sklearn_metric("roc_auc_score"),
        standard_errors.estimate_roc_auc_error,
        jackknife_metrics.jackknife_roc_auc,
        aliases=("auc", "auroc"),
    ),
    "average_precision": Metric(
        "average precision",
        ("classification", "multi-label"),
        _wrap_sklearn_metric("average_precision_score"),
        standard_errors.estimate_average_precision_error,
        jackknife_metrics.jackknife_average_precision,
        aliases=("ap",),
    ),
    "rmse": Metric(
        "RMSE",
        ("regression",),
        _wrap_sklearn_metric("root_mean_squared_error"),
        standard_errors.estimate_residual_error,
        jackknife_metrics.jackknife_rmse,
    ),
    "mae": Metric(
        "MAE",
        ("regression",),
        _wrap_sklearn_metric("mean_absolute_error"),
        standard_errors.estimate_residual_error,
        jackknife_metrics.jackknife_mae,
    ),
}


def resolve_metric_name(name: str) -> str:
    """Return the key of `METRICS` for a name or alias, ignoring letter case and punctuation."""
    normalized_name = re.sub(r"[\W_]", "", name.lower())
    for key, metric in METRICS.items():
        if normalized_name == key.replace("_", "") or normalized_name in metric.aliases:
            return key
    raise NtbenchError(
        f"Unknown metric '{name}'.{format_suggestion(name, METRICS)} The metrics are {', '.join(METRICS)}."
    )
