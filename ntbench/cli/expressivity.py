"""`ntbench expressivity`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ntbench.cli.options import (
    JobsOption,
    JsonOption,
    PluginsOption,
    SeedOption,
    StringList,
    WorkspaceOption,
    add_options,
    declare_load_options,
    parse_assignment,
)
from ntbench.cli.output import print_json, print_table, redirect_stdout_to_stderr
from ntbench.cli.signals import handle_stop_signals
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.expressivity.results import ExpressivityResult

_GRAPHS_HELP = "brec, exp, csl, sr25, graph8c, biconnectivity or paper; or any dataset, such as a graph6 file."
_TEST_HELP = "wl, nt, marked-nt, spd-wl, rd-wl, gd-wl, 3-wl, k-wl, delta-k-lwl, marked-wl or deleted-wl. Repeatable."
_MODEL_HELP = "A model to train on each pair. Repeatable."
_SET_HELP = "A test's k, depth or closure_labels, or a model's hyperparameter. Repeatable."
_EVERY_HELP = "Use only every Nth listed pair, or every Nth graph."


@add_options(declare_load_options)
def run_expressivity_command(
    graphs: Annotated[str, Argument(metavar="SUITE|DATA", help=_GRAPHS_HELP)],
    tests: Annotated[StringList, Option("--test", metavar="NAME", help=_TEST_HELP)] = None,
    models: Annotated[StringList, Option("--model", metavar="NAME", help=_MODEL_HELP)] = None,
    assignments: Annotated[StringList, Option("--set", metavar="[NAME.]KEY=VALUE", help=_SET_HELP)] = None,
    draw: Annotated[Path | None, Option(metavar="FILE", help="For two graphs, draw trees that differ.")] = None,
    every: Annotated[int, Option(metavar="N", help=_EVERY_HELP)] = 1,
    plugins: PluginsOption = None,
    epochs: Annotated[int, Option(metavar="N", help="Epochs per pair. An epoch has four steps.")] = 20,
    seed: SeedOption = 0,
    jobs: JobsOption = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Count the graph pairs that exact tests or trained models distinguish."""
    options |= {
        "tests": tests or (),
        "models": models or (),
        "set": dict(parse_assignment("--set", assignment, "4") for assignment in assignments or []),
        "draw": draw,
        "every": every,
        "plugins": plugins or (),
        "epochs": epochs,
        "seed": seed,
        "jobs": jobs,
        "workspace": workspace,
    }
    # Only training has workers to stop and a record to save.
    signal_context = handle_stop_signals() if models else nullcontext()
    with signal_context, redirect_stdout_to_stderr():
        from ntbench.expressivity.options import ExpressivityOptions
        from ntbench.workflows.expressivity import run_expressivity_study

        result = run_expressivity_study(graphs, ExpressivityOptions.parse(options))

    if as_json:
        print_json(result.to_dict())
        return
    _print_pair_counts(result)
    if result.models:
        _print_bounds(result)
    _print_best_accuracies(result)
    if result.is_single_pair:
        _print_separation(result)


def _print_pair_counts(result: ExpressivityResult) -> None:
    from ntbench.expressivity.exact.registry import format_test_params

    # A single category would repeat the column "All".
    category_sizes = result.category_sizes if len(result.category_sizes) > 1 else {}

    def build_row(name: str, params: str, by_category: dict[str, int], total: int, seconds: float) -> list[str | int]:
        category_counts = [by_category[category] for category in category_sizes]
        return [name, params, *category_counts, total, result.pair_count - total, f"{seconds:.2f}"]

    rows = []
    for name, test in result.tests.items():
        params = format_test_params(test.params)
        rows.append(build_row(name, params, test.counts.by_category, test.counts.total, test.seconds))
    for name, model in result.models.items():
        counts = model.distinguished_by_category
        rows.append(build_row(name, model.formatted_overrides, counts, model.distinguished_count, model.seconds))

    label_titles = ["Test or model" if result.models else "Test", "Configuration"]
    category_titles = [f"{category} ({size})" for category, size in category_sizes.items()]
    number_titles = [*category_titles, "All", "Undistinguished", "Seconds"]
    print(f"{result.suite_name}: {result.graph_count:,} graphs; distinguished pairs out of {result.pair_count:,}\n")
    print_table(label_titles + number_titles, rows, "l" * len(label_titles) + "r" * len(number_titles))


def _print_bounds(result: ExpressivityResult) -> None:
    from ntbench.report.paired_test import format_bound

    rows = []
    for name, model in result.models.items():
        test_title = model.bound.test_title if model.bound else ""
        bound = format_bound(model.bound)
        rows.append([name, test_title, bound, len(model.unreliable_pairs), len(model.failure_reasons)])
    print()
    print_table(["Model", "Exact test", "Bound", "Unreliable pairs", "Failed pairs"], rows, "llrrr")
    print(f"\nA model's seconds are summed over the workers. Report: {result.report_path}")


def _print_best_accuracies(result: ExpressivityResult) -> None:
    title = "The best accuracy (%) that each test allows on these graphs, by depth"
    tests = result.tests
    _print_accuracy_table(title, {name: test.best_accuracy for name, test in tests.items() if test.best_accuracy})
    _print_accuracy_table(
        f"{title}, with degrees as vertex labels as in training",
        {name: test.best_accuracy_with_degrees for name, test in tests.items() if test.best_accuracy_with_degrees},
    )


def _print_accuracy_table(title: str, accuracies_by_test: dict[str, dict[str, float]]) -> None:
    """Print one row per test and one column per depth, or nothing if there is no test."""
    if not accuracies_by_test:
        return
    depths = list(dict.fromkeys(depth for accuracies in accuracies_by_test.values() for depth in accuracies))
    rows = []
    for name, accuracies in accuracies_by_test.items():
        cells = [f"{100 * accuracies[depth]:.1f}" if depth in accuracies else "" for depth in depths]
        rows.append([name, *cells])
    print(f"\n{title}\n")
    print_table(["Test", *depths], rows, "l" + "r" * len(depths))


def _print_separation(result: ExpressivityResult) -> None:
    from ntbench.expressivity.exact.measures import MAX_SEPARATION_K

    separation = result.separation
    qualifier = " with closure labels" if result.separation_uses_closure_labels else ""
    if separation:
        print(f"\nTrees{qualifier} first distinguish the graphs at k={separation.k}, depth {separation.depth}.")
        return
    k_range = (
        f"0 to {MAX_SEPARATION_K}" if result.separation_uses_closure_labels else f"0 to {MAX_SEPARATION_K} or full"
    )
    print(f"\nNo trees{qualifier} distinguish the graphs at any depth, for k from {k_range}.")
