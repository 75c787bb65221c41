"""`ntbench tune` and `ntbench train`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ntbench.cli.options import (
    DATA_HELP,
    DeviceOption,
    DryRunOption,
    JobsOption,
    JsonOption,
    PluginsOption,
    SchedulerOption,
    SeedOption,
    StringList,
    WorkspaceOption,
    add_options,
    declare_load_options,
    parse_assignment,
)
from ntbench.cli.output import print_json, redirect_stdout_to_stderr
from ntbench.cli.signals import handle_stop_signals
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.experiment.planning.options import TrainOptions


def _declare_protocol_options(
    *,
    models: Annotated[
        StringList, Option("--model", metavar="NAME", help="A model to run. Repeatable. Default: dag-mlp.")
    ] = None,
    against: Annotated[
        StringList, Option(metavar="NAME", help="An additional model to compare with. Repeatable.")
    ] = None,
    plugins: PluginsOption = None,
    no_baseline: Annotated[bool, Option("--no-baseline", help="Do not add each model's baseline.")] = False,
    recipe: Annotated[
        str | None,
        Option(metavar="NAME|FILE|none", help="The recipe that supplies the defaults. Default: depends on DATA."),
    ] = None,
    set_assignments: Annotated[
        StringList, Option("--set", metavar="[MODEL.]KEY=VALUE", help="Fix a hyperparameter. Repeatable.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Run a pilot: 3 folds, 4 trials, 1 repeat, 30 epochs.")] = False,
    folds: Annotated[
        int | None, Option(metavar="N", help="The number of outer folds. Default: 10, the published ones if known.")
    ] = None,
    splits: Annotated[Path | None, Option(metavar="FILE", help="A JSON file with your own folds.")] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Fits per fold and model. Default: the recipe's, or 3.")
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="Maximum epochs per fit. Default: the recipe's, or 200.")
    ] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    dry_run: DryRunOption = False,
    device: DeviceOption = None,
    name: Annotated[
        str | None, Option(metavar="TEXT", help="The experiment's name. Default: derived from the options.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Declare the options that `tune` and `train` share. `add_options` reads only the signature."""


@add_options(_declare_protocol_options, declare_load_options)
def run_tune_command(
    data: Annotated[list[str] | None, Argument(metavar="[DATA]...", help=DATA_HELP)] = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="A YAML file with ranges that replace the default ones.")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="Trials per fold and model. Default: 20.")] = None,
    trial_epochs: Annotated[
        int | None, Option(metavar="N", help="Maximum epochs per trial. Default: 15% of --epochs, and at least 30.")
    ] = None,
    timeout: Annotated[
        str | None, Option(metavar="DURATION", help="Run as many trials as fit into this time, such as 90s, 30m or 8h.")
    ] = None,
    **options: Any,
) -> None:
    """Search hyperparameters and compare with the baseline.

    Each fold has its own search, scored on its validation set. Without DATA, a short search runs on generated graphs.
    """
    with handle_stop_signals():
        from ntbench.experiment.planning.options import TuneOptions

        as_json = options.pop("as_json")
        tune_options = _parse_options(
            TuneOptions, space=space, trials=trials, trial_epochs=trial_epochs, timeout=timeout, **options
        )
        _run_and_print(data or [], tune_options, as_json=as_json)


@add_options(_declare_protocol_options, declare_load_options)
def run_train_command(
    data: Annotated[list[str], Argument(metavar="DATA...", help=DATA_HELP)],
    grid: Annotated[
        StringList,
        Option(
            metavar="[MODEL.]KEY=VALUES",
            help="Train every combination of values, such as k=0,1,full or depth=2..8. Repeatable.",
        ),
    ] = None,
    **options: Any,
) -> None:
    """Compare with the baseline at fixed hyperparameters.

    This runs the protocol of `tune` without the search. Change the defaults with --set, or vary them with --grid.
    """
    with handle_stop_signals():
        from ntbench.experiment.planning.options import TrainOptions

        as_json = options.pop("as_json")
        train_options = _parse_options(TrainOptions, grid_assignments=grid, **options)
        _run_and_print(data, train_options, as_json=as_json)


def _parse_options(
    options_class: type[TrainOptions],
    set_assignments: StringList,
    grid_assignments: StringList = None,
    **options: Any,
) -> TrainOptions:
    """Validate the command-line options. One that is None was not passed, and gets the default of `options_class`."""
    values = {name: value for name, value in options.items() if value is not None}
    values["set"] = dict(parse_assignment("--set", text, example="4") for text in set_assignments or [])
    values["grid"] = _parse_grid(grid_assignments or [])
    return options_class.parse(values)


def _parse_grid(assignments: list[str]) -> dict[str, str]:
    """Map each key to its comma-separated values. The values of a repeated key are concatenated."""
    grid: dict[str, str] = {}
    for text in assignments:
        key, values = parse_assignment("--grid", text, example="2..8")
        grid[key] = f"{grid[key]},{values}" if key in grid else values
    return grid


def _run_and_print(datasets: list[str], options: TrainOptions, *, as_json: bool) -> None:
    """Run one experiment per dataset, and print each result when it is ready. Several results end in an overview."""
    from ntbench.cli.results import print_overview, print_result
    from ntbench.experiment.planning.command_format import format_command
    from ntbench.experiment.results.estimate import Estimate
    from ntbench.experiment.results.suite_result import SuiteResult
    from ntbench.workflows.benchmark import run_experiments
    from ntbench.workflows.report import write_report

    results = []
    report_path = None
    for output in _iterate_with_stdout_redirected(run_experiments(datasets, options, format_command)):
        if isinstance(output, Estimate):
            if as_json:
                print_json(asdict(output))
            else:
                print(output)
            continue
        if isinstance(output, SuiteResult):
            report_path = output.report
            continue
        results.append(output)
        if as_json:
            print_json(output.to_dict())
        else:
            print_result(output, options.workspace)

    if len(results) > 1:
        report_path = report_path or write_report(
            [result.experiment for result in results], workspace=options.workspace
        )
        with redirect_stdout_to_stderr() if as_json else nullcontext():
            print_overview(results, report_path)


def _iterate_with_stdout_redirected[Item](iterator: Iterator[Item]) -> Iterator[Item]:
    """Yield the items of `iterator`, with standard output redirected only while it computes them."""
    while True:
        with redirect_stdout_to_stderr():
            item = next(iterator, None)
        if item is None:
            return
        yield item
