"""The sections of a report, and their order."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ntbench.report.document import Block, Chart, Heading, Paragraph, ReportTable
from ntbench.report.experiment import ExperimentReport
from ntbench.report.sections import (
    across_datasets,
    cost,
    curves,
    differences,
    duplicates,
    equal_time,
    grid,
    importance,
    k_and_depth,
    protocol,
    ranks,
    search,
)
from ntbench.report.tables.models import build_model_table
from ntbench.report.tables.overview import MAX_EXPERIMENT_COLUMNS, build_overview_table
from ntbench.report.tables.published import build_published_table
from ntbench.report.tables.scores import get_experiment_titles
from ntbench.report.tables.targets import build_target_table

# The sections of one experiment, by heading. A section that yields no block is omitted.
SECTIONS: dict[str, Callable[[ExperimentReport], Iterable[Block]]] = {
    "Paired differences": differences.build_blocks,
    "Effect of k and depth": k_and_depth.build_blocks,
    "Grid cells": grid.build_blocks,
    "Search progress": search.build_blocks,
    "Hyperparameter importance": importance.build_blocks,
    "Learning curves": curves.build_blocks,
    "Equal training time": equal_time.build_blocks,
    "Cost": cost.build_blocks,
    "Duplicate graphs": duplicates.build_blocks,
    "Protocol": protocol.build_blocks,
}

_MAX_FILE_PREFIX_LENGTH = 50

# With more experiments, each gets only these sections, since their figures would bury the summary.
_MAX_DETAILED_EXPERIMENTS = 10
_BRIEF_HEADINGS = ("Protocol",)


def build_document(experiments: Sequence[ExperimentReport]) -> Iterator[Block]:
    """Yield the blocks of a report. Several experiments are preceded by their summary, overview and ranks."""
    evaluations = [experiment.evaluation for experiment in experiments]
    if len(experiments) == 1:
        yield from _build_experiment_blocks(experiments[0], evaluations[0].data.name, SECTIONS, heading_level=1)
        return

    yield Heading(f"{len(experiments)} experiments", 1)
    yield from across_datasets.build_blocks(evaluations)
    yield build_overview_table(evaluations)
    yield Paragraph("Models are paired only within an experiment, on the same data and folds.")
    if len(evaluations) > MAX_EXPERIMENT_COLUMNS and any(evaluation.data.published for evaluation in evaluations):
        yield build_published_table(evaluations)
    headings: Iterable[str] = SECTIONS
    if len(experiments) > _MAX_DETAILED_EXPERIMENTS:
        headings = _BRIEF_HEADINGS
        yield Paragraph("For the figures of one experiment, run ntbench report with its name.")
    yield from ranks.build_blocks(evaluations)
    titles = get_experiment_titles(evaluations)
    for position, (experiment, title) in enumerate(zip(experiments, titles, strict=True), start=1):
        # All experiments have tables and figures of the same names, so their files need a prefix.
        file_prefix = re.sub(r"[^A-Za-z0-9]+", "-", f"{position}-{title}"[:_MAX_FILE_PREFIX_LENGTH]).strip("-")
        for block in _build_experiment_blocks(experiment, title, headings, heading_level=2):
            if isinstance(block, ReportTable | Chart):
                yield replace(block, name=f"{file_prefix}-{block.name}")
            else:
                yield block


def _build_experiment_blocks(
    experiment: ExperimentReport, title: str, headings: Iterable[str], heading_level: int
) -> Iterator[Block]:
    evaluation = experiment.evaluation
    yield Heading(f"{title} (quick pilot)" if evaluation.protocol.quick else title, heading_level)
    for sentence in evaluation.verdict.splitlines():
        yield Paragraph(sentence, prominent=True)
    yield build_model_table(evaluation)
    if evaluation.has_target_scores:
        yield build_target_table(evaluation)
    # A report of several experiments has the published scores in its shared overview.
    if heading_level == 1 and evaluation.data.published:
        yield build_overview_table([evaluation])
    for heading in headings:
        blocks = list(SECTIONS[heading](experiment))
        if blocks:
            yield Heading(heading, heading_level + 1)
            yield from blocks
