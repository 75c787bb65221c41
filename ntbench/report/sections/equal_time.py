"""The section that compares each network with its baseline at equal training time, on validation scores."""

import math
from collections.abc import Iterator
from statistics import median_low

import numpy as np
from matplotlib.axes import Axes

from ntbench.experiment.results import equal_time
from ntbench.experiment.results.equal_time import EqualTimeComparison
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_metric_heading, format_score, get_display_scale
from ntbench.report import charts
from ntbench.report.document import Block, Chart, ReportTable
from ntbench.report.experiment import ExperimentReport
from ntbench.report.tables.models import build_gpu_time_notes
from ntbench.utils.text import format_duration

_MAX_PLOTTED_TIMES = 500


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield a table and a chart, if both models of some pair trained for more than one epoch."""
    evaluation = experiment.evaluation
    comparisons = equal_time.compare_at_equal_time(evaluation)
    if comparisons:
        yield _build_table(evaluation, comparisons)
        yield _plot_validation_by_time(evaluation, comparisons)


def _build_table(evaluation: Evaluation, comparisons: list[EqualTimeComparison]) -> ReportTable:
    rows = []
    for comparison in comparisons:
        seconds = comparison.seconds
        rows.append(_build_row(evaluation, comparison.model, comparison.baseline, seconds, comparison.validation))
        rows.append(
            _build_row(evaluation, comparison.baseline, comparison.model, seconds, comparison.baseline_validation)
        )
    caption = (
        f"{evaluation.data.name}: the best validation {format_metric_heading(evaluation.task)} within the median "
        "training time of the faster model of each pair, as a mean over the fits. These are not test scores, and their "
        "difference is not tested."
    )
    notes = [
        "The slower model is cut short, which is a disadvantage: its learning rate schedule was set for the whole fit, "
        "and its best score may be taken from fewer epochs. For a conclusive comparison, set its schedule to that "
        "time.",
        "Times are epoch counts times the median epoch time. They include validation, but not the search, the DAG "
        "build or other preprocessing.",
        *build_gpu_time_notes(evaluation),
    ]
    return ReportTable.from_rows("equal-time", caption, rows, {"Paired with"}, *notes)


def _build_row(
    evaluation: Evaluation, name: str, paired_name: str, seconds: float, validation: float | None
) -> dict[str, str]:
    model = evaluation.models[name]
    task = evaluation.task
    finished_epochs = median_low(int(equal_time.count_finished_epochs(fit, np.array(seconds))) for fit in model.fits)
    total_epochs = median_low(len(fit.curve) for fit in model.fits)
    return {
        "Model": name,
        "Paired with": paired_name if len(evaluation.pairs) > 1 else "",
        "Parameters": f"{model.parameters:,}",
        "Time": format_duration(seconds),
        "Epochs": f"{finished_epochs:,} of {total_epochs:,}",
        "Validation in that time": "none yet" if validation is None else format_score(validation, task),
        "Validation in the whole fit": format_score(equal_time.get_best_validation(model, task, math.inf), task),
    }


def _plot_validation_by_time(evaluation: Evaluation, comparisons: list[EqualTimeComparison]) -> Chart:
    task = evaluation.task
    figure, (axes,) = charts.create_panels(row_height=2.5)
    colors = charts.assign_colors(evaluation.models)
    names = dict.fromkeys(name for comparison in comparisons for name in (comparison.model, comparison.baseline))
    for name in names:
        _plot_model(axes, evaluation, name, colors[name])
    for seconds in {comparison.seconds for comparison in comparisons}:
        axes.axvline(seconds, color=charts.GRAY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Training seconds", ylabel=charts.format_score_label("Best validation", task))
    axes.set_xlim(left=0)
    if task.metric_spec.is_error:
        charts.limit_error_axis(axes, max(evaluation.models[name].validation for name in names))
    charts.add_legend(figure)
    caption = "The best validation score so far, as a mean over the fits. A dashed line marks a time in the table."
    return Chart("validation-by-time", caption, figure)


def _plot_model(axes: Axes, evaluation: Evaluation, name: str, color: str) -> None:
    model = evaluation.models[name]
    end_times = np.unique(np.concatenate([equal_time.get_epoch_end_times(fit) for fit in model.fits]))
    seconds = np.unique(np.quantile(end_times, np.linspace(0, 1, _MAX_PLOTTED_TIMES), method="nearest"))
    scores = equal_time.compute_best_validation_curve(model, evaluation.task, seconds)
    label = f"{name}\n{model.parameters:,} parameters"
    axes.step(seconds, get_display_scale(evaluation.task) * scores, where="post", color=color, label=label, lw=1.2)
