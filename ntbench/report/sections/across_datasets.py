"""The opening section of a report on several datasets: one verdict, the mean scores and the signed-rank tests."""

from collections.abc import Iterator, Sequence

from ntbench.experiment.results.cross_dataset_summary import summarize_evaluations
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.report.document import Block, Paragraph
from ntbench.report.tables.cross_dataset import build_mean_table, build_signed_rank_table


def build_blocks(evaluations: Sequence[Evaluation]) -> Iterator[Block]:
    """Yield the verdict and the tables that apply, if `evaluations` cover at least two datasets."""
    summary = summarize_evaluations(evaluations)
    if summary is None:
        return
    for sentence in summary.verdict.splitlines():
        yield Paragraph(sentence, prominent=True)
    if len(summary.evaluations) < len(evaluations):
        yield Paragraph(
            "In the verdict, means and ranks, a dataset with several experiments counts once, by its latest one that "
            "is not a pilot, if any."
        )
    if mean_table := build_mean_table(summary):
        yield mean_table
    if summary.comparisons:
        yield build_signed_rank_table(summary)
