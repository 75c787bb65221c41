"""`ntbench propagation`."""

from __future__ import annotations

from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ntbench.cli.options import (
    DATA_HELP,
    JobsOption,
    JsonOption,
    SeedOption,
    StringList,
    WorkspaceOption,
    add_options,
    declare_load_options,
)
from ntbench.cli.output import print_json, print_table
from ntbench.cli.signals import handle_stop_signals
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.expressivity.propagation.results import PropagationResult, Shares, TransferAccuracies

_DEPTH_HELP = "The maximum depth. Default: 6, or 4 for a single graph."
_K_HELP = "A redundancy to compare with GIN. Repeatable. Default: 0, 1, 2 and full."
_OUT_HELP = "The output directory. Default: under propagation/ in the workspace."


@add_options(declare_load_options)
def run_propagation_command(
    data: Annotated[str, Argument(metavar="DATA", help=DATA_HELP)],
    depth: Annotated[int | None, Option(metavar="N", help=_DEPTH_HELP)] = None,
    k: Annotated[StringList, Option("--k", metavar="N|full", help=_K_HELP)] = None,
    transfer: Annotated[bool, Option("--transfer", help="Also train on RingTransfer and NeighborsMatch.")] = False,
    repeats: Annotated[int | None, Option(metavar="N", help="Fits per model with --transfer. Default: 3.")] = None,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help=_OUT_HELP)] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Plot oversquashing and oversmoothing by k and depth, compared with GIN."""
    options |= {
        "depth": depth,
        "k": k,
        "transfer": transfer,
        "repeats": repeats,
        "seed": seed,
        "jobs": jobs,
        "out": out,
        "workspace": workspace,
    }
    specified_options = {name: value for name, value in options.items() if value is not None}
    with handle_stop_signals():
        from ntbench.expressivity.propagation.options import PropagationOptions
        from ntbench.workflows.propagation import run_propagation_study

        result = run_propagation_study(data, PropagationOptions.parse(specified_options))

    if as_json:
        print_json(result.to_dict())
        return
    _print_measurements(result)
    for task_name, accuracies in result.transfer.items():
        _print_transfer_accuracies(task_name, accuracies)
    print(f"\nPlots: {result.report_path}")


def _print_measurements(result: PropagationResult) -> None:
    """Print the values at the largest depth at which some root has a vertex at that distance."""
    depth = result.max_distance
    norms = list(dict.fromkeys(norm for model in result.models.values() for norm in model.energies))
    rows = []
    for name, model in result.models.items():
        row = [name, _format_farthest_share(model.node_shares, depth)]
        if model.energies:
            row += [_format_farthest_share(model.sensitivity_shares[norm], depth) for norm in norms]
            row += [f"{model.energies[norm][depth]:.3f}" for norm in norms]
        else:
            row += [""] * (2 * len(norms))
        rows.append(row)

    number_titles = ["Nodes", *(f"Gradient {norm}" for norm in norms), *(f"Energy {norm}" for norm in norms)]
    print(
        f"{result.dataset_name} at depth {depth}: the share (%) of the farthest vertices. "
        "Gradients and energies are from untrained networks, by norm.\n"
    )
    print_table(["Model", *number_titles], rows, "l" + "r" * len(number_titles))


def _format_farthest_share(shares: Shares, depth: int) -> str:
    if depth == 0 or not shares[depth - 1]:
        return ""
    return f"{100 * shares[depth - 1][depth]:.3g}"


def _print_transfer_accuracies(task_name: str, accuracies: TransferAccuracies) -> None:
    radii = list(accuracies["gin"])
    rows = []
    for name, scores in accuracies.items():
        cells = [f"{100 * mean(scores[radius]):.1f}" if scores[radius] else "" for radius in radii]
        rows.append([name, *cells])
    print(f"\n{task_name}: test accuracy (%) by radius\n")
    print_table(["Model", *map(str, radii)], rows, "l" + "r" * len(radii))
