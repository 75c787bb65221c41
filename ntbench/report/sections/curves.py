"""The section with the learning curves of the fits."""

from collections.abc import Iterator
from statistics import median_high

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ntbench.experiment.results.formatting import get_display_scale
from ntbench.report import charts
from ntbench.report.document import Block, Chart
from ntbench.report.experiment import ExperimentReport


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield a chart of the training loss and validation score of the models that trained for more than one epoch."""
    evaluation = experiment.evaluation
    task = evaluation.task
    models = {name: model for name, model in evaluation.models.items() if any(len(fit.curve) > 1 for fit in model.fits)}
    if not models:
        return

    figure, (loss_axes, score_axes) = charts.create_panels(row_height=2.4, panel_count=2)
    colors = charts.assign_colors(evaluation.models)
    scale = get_display_scale(task)
    for name, model in models.items():
        losses = [[epoch.train_loss for epoch in fit.curve] for fit in model.fits]
        scores = [[scale * epoch.validation_score for epoch in fit.curve] for fit in model.fits]
        _plot_quartiles(loss_axes, losses, colors[name], label=name)
        _plot_quartiles(score_axes, scores, colors[name], label=name)
    loss_axes.set_ylabel("Training loss")
    score_axes.set_ylabel(charts.format_score_label("Validation", task))
    for axes in (loss_axes, score_axes):
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    if task.metric_spec.is_error:
        charts.limit_error_axis(score_axes, max(model.validation for model in models.values()))
    charts.add_legend(figure)
    caption = "The median and interquartile range over the fits that are still training, until half have stopped."
    yield Chart("learning-curves", caption, figure)


def _plot_quartiles(axes: Axes, curves: list[list[float]], color: str, label: str) -> None:
    """Plot the median and interquartile range of `curves` by epoch, up to their median length."""
    epoch_count = median_high(map(len, curves))
    values = np.full((len(curves), epoch_count), np.nan)
    for row, curve in zip(values, curves, strict=True):
        row[: len(curve)] = curve[:epoch_count]
    lower_quartile, median, upper_quartile = np.nanpercentile(values, [25, 50, 75], axis=0)
    epochs = np.arange(1, epoch_count + 1)
    axes.fill_between(epochs, lower_quartile, upper_quartile, color=color, alpha=0.18, linewidth=0)
    axes.plot(epochs, median, color=color, label=label, linewidth=1.2)
