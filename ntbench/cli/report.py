"""`ntbench report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ntbench
from ntbench.cli.options import JsonOption, WorkspaceOption
from ntbench.cli.output import print_json
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE


def run_report_command(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Experiment names. Default: all finished experiments.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="The output directory. Default: under the workspace's reports/."),
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Write tables and figures for finished experiments.

    The report is one self-contained HTML page. Its contents are also written as Markdown, LaTeX, CSV, SVG and PDF.
    """
    from ntbench.cli.results import print_summary
    from ntbench.workflows.summarize import find_stored_summary

    report_path = ntbench.write_report(names or [], out=output_directory, workspace=workspace)
    summary = find_stored_summary(names or [], workspace)
    if as_json:
        print_json({"report": str(report_path), "across_datasets": summary.to_dict() if summary else None})
        return
    if summary:
        print_summary(summary)
    print(f"Report: {report_path}\nThe Markdown, LaTeX, CSV and figure files are in the same directory.")
