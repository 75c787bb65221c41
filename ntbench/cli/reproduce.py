"""`ntbench reproduce`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ntbench.cli.options import (
    DeviceOption,
    DryRunOption,
    JobsOption,
    JsonOption,
    SchedulerOption,
    SeedOption,
    StringList,
    WorkspaceOption,
    add_options,
)
from ntbench.cli.output import print_json, print_table
from ntbench.cli.signals import handle_stop_signals
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.reproduction.results import ReproductionResult

_TABLE_HELP = "table1 or table2 (accuracies); table3, table4 or table5 (sizes)."
_DATA_HELP = "Use only this dataset, or its NAME-cleaned version. Repeatable."
_OUT_HELP = "The output directory. Default: under reproduce/ in the workspace."


def _declare_reproduction_options(
    *,
    data: Annotated[StringList, Option(metavar="NAME", help=_DATA_HELP)] = None,
    depth: Annotated[StringList, Option(metavar="VALUES", help="Use only these depths, such as 2,5 or 2..4.")] = None,
    k: Annotated[StringList, Option("--k", metavar="VALUES", help="Use only these values of k, such as 0..2.")] = None,
    runs: Annotated[int | None, Option("--runs", "--repeats", metavar="N", help="Fits per fold. Default: 3.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Epochs per fit. Default: 500.")] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    scheduler: SchedulerOption = None,
    dry_run: DryRunOption = False,
    device: DeviceOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT_HELP)] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Declare the fields of `ReproductionOptions` for `add_options`, which reads only the signature."""


@add_options(_declare_reproduction_options)
def run_reproduce_command(
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLE_HELP)], as_json: JsonOption = False, **options: Any
) -> None:
    """Recompute a table of the paper, and print the measured values beside the published ones."""
    for name in ("depth", "k"):
        # These options are repeatable, so `--depth 2 --depth 4..5` means `--depth 2,4..5`.
        if options[name]:
            options[name] = ",".join(options[name])
    specified_options = {name: value for name, value in options.items() if value is not None}
    with handle_stop_signals():
        from ntbench.reproduction.options import ReproductionOptions
        from ntbench.reproduction.results import ReproductionEstimate
        from ntbench.workflows.reproduce import reproduce_table

        result = reproduce_table(table, ReproductionOptions.parse(specified_options))

    if as_json:
        print_json(result.to_dict())
    elif isinstance(result, ReproductionEstimate):
        print(*result.estimates, sep="\n")
    else:
        _print_result(result)


def _print_result(result: ReproductionResult) -> None:
    from ntbench.report.reproduction import build_table_block

    block = build_table_block(result.table)
    print(f"{block.caption}\n")
    print_table(block.header, block.rows, block.align)
    print()
    for note in block.notes:
        print(note)
    print(f"Report: {result.report_path}")
    print(f"\n{result.table.verdict}")
