"""The section on paired differences: each comparison, fold by fold or seed by seed."""

from collections.abc import Iterator

import numpy as np

from ntbench.data.tasks.task import Task
from ntbench.experiment.results import formatting
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.statistics import TIE_DECIMALS, Comparison
from ntbench.report import charts
from ntbench.report.document import Block, Chart, ReportTable
from ntbench.report.experiment import ExperimentReport

_SINGLE_SPLIT_NOTE = (
    "The interval and p cover the sample of test items and the seeds. They do not cover other splits, another training "
    "sample, or the choice of hyperparameters."
)


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield the table of comparisons and, with more than one fold or repeat, the chart of their differences."""
    evaluation = experiment.evaluation
    comparisons = evaluation.comparisons
    if not comparisons:
        return
    yield _build_comparison_table(evaluation, comparisons)
    if evaluation.protocol.std_source:
        yield _plot_differences(evaluation, comparisons)


def _build_comparison_table(evaluation: Evaluation, comparisons: list[Comparison]) -> ReportTable:
    task = evaluation.task
    columns = {
        "Model": [comparison.model for comparison in comparisons],
        "Baseline": [comparison.baseline for comparison in comparisons],
        "Difference": [formatting.format_difference(comparison.difference, task) for comparison in comparisons],
        "95% interval": [formatting.format_interval(comparison, task) for comparison in comparisons],
        "p": [formatting.format_p_value(comparison.p_value) for comparison in comparisons],
        f"{_get_pairing_noun(evaluation).title()}s won, tied, lost": [
            _format_outcomes(evaluation, comparison) for comparison in comparisons
        ],
    }
    caption = (
        f"{evaluation.data.name}: {formatting.format_metric_title(task)} of the model minus that of the baseline, "
        f"in {_get_difference_unit(task)}."
    )
    if task.metric_spec.is_error:
        caption += " Below zero, the model is ahead."
    test_count = sum(comparison.p_value is not None for comparison in comparisons)
    if test_count > 1:
        caption += f" The interval and p are Holm-adjusted over the {test_count} tests."
    notes = [_SINGLE_SPLIT_NOTE] if test_count and evaluation.protocol.folds == 1 else []
    return ReportTable.from_columns("comparisons", caption, columns, {"Baseline"}, *notes)


def _format_outcomes(evaluation: Evaluation, comparison: Comparison) -> str:
    """Format the numbers of folds or seeds on which the model is ahead of, tied with and behind the baseline."""
    magnitude = max(abs(model.mean) for model in evaluation.models.values()) or 1
    relative_differences = _compute_paired_differences(evaluation, comparison) / magnitude
    leads = evaluation.task.sign * relative_differences.round(TIE_DECIMALS)
    return f"{sum(leads > 0)}, {sum(leads == 0)}, {sum(leads < 0)}"


def _plot_differences(evaluation: Evaluation, comparisons: list[Comparison]) -> Chart:
    task = evaluation.task
    scale = formatting.get_display_scale(task)
    colors = charts.assign_colors(evaluation.models)
    figure, (axes,) = charts.create_panels(row_height=0.75 + 0.55 * len(comparisons))
    axes.axvline(0, color=charts.GRAY, linewidth=0.8)
    for row_index, comparison in enumerate(comparisons):
        differences = _compute_paired_differences(evaluation, comparison)
        # Each fold has its own height, so that equal differences do not overlap.
        fold_y = row_index + np.linspace(-0.3, -0.05, len(differences))
        mean_y = row_index + 0.15
        axes.plot(scale * differences, fold_y, "o", color=colors[comparison.model], markersize=3.5, alpha=0.6)
        if comparison.interval:
            axes.plot(scale * np.array(comparison.interval), [mean_y, mean_y], "|-", color="black")
        axes.plot(scale * comparison.difference, mean_y, "D", color="black", markersize=5)
    row_labels = [f"{comparison.model}\nminus {comparison.baseline}" for comparison in comparisons]
    axes.set_yticks(range(len(comparisons)), row_labels)
    axes.set_xlabel(f"Difference in test {formatting.format_metric_title(task)} ({_get_difference_unit(task)})")
    axes.set_ylim(len(comparisons) - 0.5, -0.5)
    caption = f"Each dot is one {_get_pairing_noun(evaluation)}. Below the dots is their mean, with its 95% interval."
    return Chart("differences", caption, figure)


def _get_pairing_noun(evaluation: Evaluation) -> str:
    return "fold" if evaluation.protocol.folds > 1 else "seed"


def _compute_paired_differences(evaluation: Evaluation, comparison: Comparison) -> np.ndarray:
    """Return the model's test score minus the baseline's, for each fold or, with one split, for each repeat."""
    model = evaluation.models[comparison.model]
    baseline = evaluation.models[comparison.baseline]
    if evaluation.protocol.folds > 1:
        return np.subtract(model.test_scores, baseline.test_scores)
    return np.subtract([fit.test for fit in model.fits], [fit.test for fit in baseline.fits])


def _get_difference_unit(task: Task) -> str:
    if task.standardized:
        return "standard deviations of the targets"
    return "the target's units" if task.metric_spec.is_error else "points"
