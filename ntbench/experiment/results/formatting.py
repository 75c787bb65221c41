"""The text formats of scores and comparisons, which the terminal, MLflow and reports share."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import GridCell, format_params
from ntbench.experiment.results.score_summary import ConstantResult, ScoreStatistics, ScoreSummary
from ntbench.experiment.results.statistics import ALPHA, Comparison
from ntbench.utils.text import pluralize

# An error whose magnitude is outside this range is shown in scientific notation.
_MIN_FIXED_POINT = 1e-4
_MAX_FIXED_POINT = 1e9

_MIN_DISPLAYED_P_VALUE = 0.001

PILOT_PREFIX = "Quick pilot, not for publication: "


def get_display_scale(task: Task) -> int:
    """Return the factor for displaying scores: fractions are shown in percent, and errors as they are."""
    return 1 if task.metric_spec.is_error else 100


def format_metric_title(task: Task) -> str:
    """Return the title of the task's score, such as "accuracy" or "standardized RMSE"."""
    title = task.metric_spec.title
    return f"standardized {title}" if task.standardized else title


def format_metric_heading(task: Task) -> str:
    """Return the metric's title, with "(%)" if its scores are shown in percent."""
    title = format_metric_title(task)
    return title if task.metric_spec.is_error else f"{title} (%)"


def format_score(value: float | None, task: Task, digits: int = 4) -> str:
    """Format a fraction in percent with one decimal, or an error with `digits` significant digits."""
    if value is None:
        return ""
    if not task.metric_spec.is_error:
        return f"{100 * value:.1f}"
    if value == 0:
        return "0"
    if not _MIN_FIXED_POINT <= abs(value) < _MAX_FIXED_POINT:
        return f"{value:.{digits - 1}e}"
    exponent = int(np.floor(np.log10(abs(value))))
    decimal_count = max(0, digits - 1 - exponent)
    return f"{value:.{decimal_count}f}"


def format_mean_and_std(scores: ScoreStatistics | ScoreSummary, task: Task) -> str:
    """Format the test score as "mean ± std", with the same number of decimals in both."""
    mean_text = format_score(scores.mean, task)
    std = scores.std
    if std is None:
        return mean_text
    is_scientific = "e" in mean_text
    if is_scientific:
        return f"{mean_text} ± {format_score(std, task, digits=2)}"
    decimal_count = len(mean_text.partition(".")[2])
    return f"{mean_text} ± {get_display_scale(task) * std:.{decimal_count}f}"


def format_difference(value: float, task: Task) -> str:
    """Format a difference of scores with its sign. Only zero is shown as zero."""
    if value == 0 or not task.metric_spec.is_error:
        return format_points(value)
    text = format_score(value, task, digits=3)
    return f"+{text}" if value > 0 else text


def format_points(difference: float) -> str:
    """Format a difference of fractions in percentage points, with its sign. Only zero is shown as zero."""
    if difference == 0:
        return "0.0"
    text = _format_preserving(100 * difference, min_decimal_count=1, predicate=lambda number: number == 0)
    return f"+{text}" if difference > 0 else text


def _format_preserving(value: float, min_decimal_count: int, predicate: Callable[[float], bool]) -> str:
    """Format `value` with the fewest decimals at which rounding does not change the result of `predicate`."""
    texts = (f"{value:.{decimal_count}f}" for decimal_count in count(min_decimal_count))
    return next(text for text in texts if predicate(float(text)) == predicate(value))


def format_interval(comparison: Comparison, task: Task) -> str:
    if comparison.interval is None:
        return "none"
    low, high = comparison.interval
    return f"{format_difference(low, task)} to {format_difference(high, task)}"


def format_p_value(p_value: float | None) -> str:
    """Format a p-value with three decimals, or more if it would otherwise round up to `ALPHA`."""
    if p_value is None:
        return "no test"
    if p_value < _MIN_DISPLAYED_P_VALUE:
        return f"< {_MIN_DISPLAYED_P_VALUE}"
    return _format_preserving(p_value, min_decimal_count=3, predicate=lambda number: number < ALPHA)


def format_p_value_clause(p_value: float) -> str:
    """Format a p-value as in "p = 0.030" or "p < 0.001"."""
    text = format_p_value(p_value)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def format_fold_count(model: ModelResult, params: dict[str, Any]) -> str:
    """Format the number of folds that selected the values of `params`, as in "3 of 10 folds"."""
    return f"{model.count_folds_with(params)} of {pluralize(len(model.folds), 'fold')}"


def format_same_dag(cell: GridCell) -> str:
    """Name the earlier cell whose DAG is identical to that of `cell`. Return "" if there is none."""
    if not cell.same_dag:
        return ""
    title = format_params(cell.same_dag)
    return f"{title} (not trained again)" if cell.same_model else title


def format_verdict(comparison: Comparison, task: Task, fold_count: int, repeat_count: int = 1) -> str:
    """Return one sentence that states which model is better, by how much, and whether that is significant."""
    lead_text = _format_lead(comparison, task)
    if comparison.p_value is None:
        if fold_count > 1:
            return f"{lead_text} on each of the {fold_count} folds; a constant difference allows no significance test."
        if repeat_count == 1:
            return f"{lead_text}, but a single split allows no significance test with one seed. Raise --repeats."
        return f"{lead_text}, but this single split allows no significance test: it gives no estimate of the variance."

    difference_text = (
        f"{comparison.model} minus {comparison.baseline}: {format_difference(comparison.difference, task)}, "
        f"95% interval {format_interval(comparison, task)}"
    )
    significance = "significant" if comparison.is_significant else "not significant"
    scope = " on this split" if fold_count == 1 else ""
    return (
        f"{lead_text}, which is {significance}{scope} ({difference_text}, {format_p_value_clause(comparison.p_value)})."
    )


def format_constant_verdict(constant: ConstantResult, task: Task) -> str:
    """Return the sentence for an evaluation in which no model has a better mean score than `constant`."""
    score = format_score(constant.mean, task) + ("" if task.metric_spec.is_error else "%")
    return f"No model beats the constant predictor, whose {format_metric_title(task)} is {score}."


def _format_lead(comparison: Comparison, task: Task) -> str:
    """Return the clause of the verdict that names the better model and the absolute difference."""
    title = format_metric_title(task)
    if comparison.difference == 0:
        return f"{comparison.model} and {comparison.baseline} are tied in {title}"

    if task.sign * comparison.difference > 0:
        ranking = f"{comparison.model} is ahead of {comparison.baseline}"
    else:
        ranking = f"{comparison.baseline} is ahead of {comparison.model}"
    unit = "in" if task.metric_spec.is_error else "points of"
    lead = format_difference(abs(comparison.difference), task).removeprefix("+")
    return f"{ranking} by {lead} {unit} {title}"
