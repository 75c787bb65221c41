"""The Typer application and the entry point of the `ntbench` command."""

import sys
from typing import Annotated

import typer

import ntbench
from ntbench.cli import (
    benchmark,
    datasets,
    experiments,
    expressivity,
    models,
    predict,
    propagation,
    report,
    reproduce,
    trees,
    ui,
)
from ntbench.cli.options import Command
from ntbench.errors import NtbenchError
from ntbench.utils.environment import raise_gc_threshold

# `--help` lists the commands in this order. A function's docstring is its command's help text.
COMMANDS: dict[str, Command] = {
    "tune": benchmark.run_tune_command,
    "train": benchmark.run_train_command,
    "predict": predict.run_predict_command,
    "report": report.run_report_command,
    "experiments": experiments.run_experiments_command,
    "trees": trees.run_trees_command,
    "expressivity": expressivity.run_expressivity_command,
    "propagation": propagation.run_propagation_command,
    "reproduce": reproduce.run_reproduce_command,
    "datasets": datasets.run_datasets_command,
    "models": models.run_models_command,
    "ui": ui.run_ui_command,
}

_USER_ERROR_EXIT_STATUS = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"ntbench {ntbench.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Compare GNN layers on neighborhood trees with ordinary message passing. Start with `ntbench tune`."""


def main() -> None:
    """Run the command in `sys.argv`. An `NtbenchError` prints one message and exits with status 2."""
    raise_gc_threshold()
    try:
        app(prog_name="ntbench")
    except NtbenchError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_USER_ERROR_EXIT_STATUS)
