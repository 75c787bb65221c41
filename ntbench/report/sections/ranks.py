"""The section with the models' mean ranks over several datasets."""

from collections.abc import Iterator, Sequence

import numpy as np

from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary, summarize_evaluations
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.report import charts
from ntbench.report.critical_difference import plot_critical_difference
from ntbench.report.document import Block, Chart, Heading, Paragraph, ReportTable
from ntbench.report.tables.overview import MAX_EXPERIMENT_COLUMNS
from ntbench.report.tables.scores import get_experiment_titles
from ntbench.utils.text import pluralize


def build_blocks(evaluations: Sequence[Evaluation]) -> Iterator[Block]:
    """Yield a heading, a table and charts of the ranks, if `evaluations` cover at least two datasets."""
    summary = summarize_evaluations(evaluations)
    if summary is None:
        return
    yield Heading("Mean ranks", 2)
    if not summary.ranks:
        yield Paragraph("There are no ranks, since fewer than two models were run on all of these datasets.")
        return
    if summary.friedman:
        yield plot_critical_difference(summary.mean_ranks, summary.friedman)
    yield _build_rank_table(summary, evaluations)
    yield _plot_ranks(summary.ranks, list(summary.mean_ranks))


def _build_rank_table(summary: CrossDatasetSummary, evaluations: Sequence[Evaluation]) -> ReportTable:
    """Build a table of the mean ranks and, for a few datasets, the rank on each."""
    header = ["Model", "Mean rank"]
    rows = [[name, f"{mean_rank:.2f}"] for name, mean_rank in summary.mean_ranks.items()]
    if len(summary.evaluations) <= MAX_EXPERIMENT_COLUMNS:
        titles = dict(zip(map(id, evaluations), get_experiment_titles(evaluations), strict=True))
        header += [titles[id(evaluation)] for evaluation in summary.evaluations]
        rows = [[name, mean_rank, *(f"{rank:g}" for rank in summary.ranks[name])] for name, mean_rank in rows]
    caption = (
        f"Ranks by test score on {pluralize(len(summary.evaluations), 'dataset')}, for the models that ran on all of "
        "them. 1 is best, and ties share a rank. A rank does not show whether a difference is significant."
    )
    return ReportTable("ranks", caption, header, rows, align="l" + "r" * (len(header) - 1))


def _plot_ranks(ranks: dict[str, np.ndarray], sorted_names: list[str]) -> Chart:
    model_count = len(ranks)
    colors = charts.assign_colors(ranks)
    figure, (axes,) = charts.create_panels(row_height=0.7 + 0.3 * model_count)
    for row_index, name in enumerate(sorted_names):
        # Each dataset has its own height, so that equal ranks do not overlap.
        dataset_y = row_index + np.linspace(-0.25, 0.25, len(ranks[name]))
        axes.plot(ranks[name], dataset_y, "o", color=colors[name], markersize=3.5, alpha=0.6)
        axes.plot(ranks[name].mean(), row_index, "D", color="black", markersize=5)
    axes.set_yticks(range(model_count), sorted_names)
    axes.set(xlabel="Rank", xticks=range(1, model_count + 1), ylim=(model_count - 0.5, -0.5))
    return Chart("ranks", "Each dot is one dataset, and the diamond is the mean rank.", figure)
