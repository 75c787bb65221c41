"""`ntbench experiments`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import ntbench
from ntbench.cli.options import JsonOption, WorkspaceOption, get_workspace_arguments
from ntbench.cli.output import print_json, print_table
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.workflows.list_experiments import ExperimentSummary


def run_experiments_command(workspace: WorkspaceOption = DEFAULT_WORKSPACE, as_json: JsonOption = False) -> None:
    """List a workspace's experiments and their states."""
    experiments = ntbench.list_experiments(workspace)
    if as_json:
        print_json(experiments)
        return
    if not experiments:
        print(f"{workspace} has no experiments. Run `ntbench tune`, or pass another --workspace.")
        return

    header = ["Name", "Dataset", "State", "Training runs", "Updated", "Models"]
    print_table(header, map(_build_row, experiments), align="lllrll")
    for experiment in experiments:
        if experiment["error"]:
            print(f"\n{experiment['name']}: {experiment['error']}")
        if experiment["state"] in ("stopped", "damaged") and experiment["command"]:
            print(f"\n{experiment['name']} resumes with:\n  {_format_resume_command(experiment['command'], workspace)}")


def _build_row(experiment: ExperimentSummary) -> list[str]:
    update_minute = experiment["updated"][: len("YYYY-MM-DDTHH:MM")]
    return [
        experiment["name"],
        experiment["dataset"],
        experiment["state"],
        f"{experiment['done']:,} of {experiment['total']:,}",
        update_minute.replace("T", " "),
        ", ".join(experiment["models"]),
    ]


def _format_resume_command(command: str, workspace: Path) -> str:
    """Append the workspace to a recorded command line. A recorded Python call is returned unchanged."""
    workspace_arguments = get_workspace_arguments(workspace)
    if workspace_arguments and command.startswith("ntbench "):
        return f"{command} {shlex.join(workspace_arguments)}"
    return command
