"""The section that lists the cells of a grid."""

from collections.abc import Iterator

from ntbench.report.document import Block
from ntbench.report.experiment import ExperimentReport
from ntbench.report.tables.grid import build_grid_table


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield the table of cells, if the experiment has a grid."""
    if experiment.evaluation.has_grid:
        yield build_grid_table(experiment.evaluation)
