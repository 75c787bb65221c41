"""The results of `tune` and `train` on standard output."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ntbench.cli.options import get_workspace_arguments
from ntbench.cli.output import print_table
from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary
from ntbench.experiment.results.result import Result
from ntbench.experiment.storage.workspace import is_server_uri
from ntbench.report.document import Bold, ReportTable
from ntbench.report.tables.cross_dataset import build_mean_table
from ntbench.report.tables.grid import build_grid_table
from ntbench.report.tables.models import build_model_table
from ntbench.report.tables.overview import build_overview_table
from ntbench.report.tables.targets import build_target_table

_BOLD_MARKER = "*"


def print_result(result: Result, workspace: Path) -> None:
    """Print an experiment's tables, the locations of its record, report and MLflow page, and its verdict."""
    evaluation = result.evaluation
    title = f"{evaluation.data.name}, {evaluation.protocol.title}"
    if evaluation.protocol.quick:
        title += " (quick pilot)"
    print(f"\n{title}\n")
    if evaluation.has_grid:
        _print_report_table(build_grid_table(evaluation))
    _print_report_table(build_model_table(evaluation))
    if evaluation.has_target_scores:
        _print_report_table(build_target_table(evaluation))
    _print_locations(result, workspace)
    if result.verdict:
        print(f"\n{result.verdict}", flush=True)


def print_overview(results: Sequence[Result], report_path: Path) -> None:
    """Print the table of models by dataset, the summary across them, and the path of the combined report."""
    print("\nAll datasets\n")
    _print_report_table(build_overview_table([result.evaluation for result in results], include_published=False))
    if summary := results[-1].across_datasets:
        print_summary(summary)
    print(f"Report: {report_path}")


def print_summary(summary: CrossDatasetSummary) -> None:
    """Print the mean scores over several datasets, and the verdict across them."""
    if mean_table := build_mean_table(summary):
        _print_report_table(mean_table)
    if summary.verdict:
        print(f"{summary.verdict}\n")


def _print_locations(result: Result, workspace: Path) -> None:
    workspace_arguments = get_workspace_arguments(workspace)
    report_command = shlex.join(["ntbench", "report", result.experiment, *workspace_arguments])
    print(f"Record: {result.folder}")
    print(f"Report: {result.report or report_command}")
    if not result.address:
        return
    if is_server_uri(result.tracking_uri):
        print(f"MLflow: {result.address}")
    else:
        ui_command = shlex.join(["ntbench", "ui", *workspace_arguments])
        print(f"MLflow: start `{ui_command}`, then open\n        {result.address}")


def _print_report_table(table: ReportTable) -> None:
    rows = [[f"{_BOLD_MARKER} {cell}" if isinstance(cell, Bold) else cell for cell in row] for row in table.rows]
    print_table(table.header, rows, table.align)
    for footnote in table.get_footnotes(_BOLD_MARKER):
        print(footnote)
    print()
