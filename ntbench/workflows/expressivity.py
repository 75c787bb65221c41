"""`expressivity`: count the graph pairs that exact tests and trained models distinguish."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ntbench.data.catalog.loader import load_dataset
from ntbench.data.converters.networkx import from_networkx
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions
from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.planning.options import StrPath
from ntbench.expressivity.exact.measures import (
    Separation,
    compute_best_accuracy,
    count_distinguished_pairs,
    count_pairs,
    find_minimal_separation,
)
from ntbench.expressivity.exact.registry import ExactTest, find_tests, select_test_overrides
from ntbench.expressivity.options import ExpressivityKeywords, ExpressivityOptions
from ntbench.expressivity.results import ExactTestResult, ExpressivityResult
from ntbench.expressivity.suites import SUITES, Suite
from ntbench.utils.progress import ProgressBar

# The iterable is a NetworkX graph, or a collection of them.
GraphSource = StrPath | GraphSet | Iterable[Any]

_ACCURACY_DEPTHS = (1, 2, 3, 4, 5, 6, 7, 8, None)  # None is the stable coloring
_TRAINING_OPTION_NAMES = {"plugins", "epochs", "seed"}


def measure_expressivity(
    graphs: GraphSource, tests: str | Sequence[str] = (), **options: Unpack[ExpressivityKeywords]
) -> dict[str, Any]:
    """Count the distinguished graph pairs, and return what `ntbench expressivity --json` prints.

    Args:
        graphs: the name of a suite. For a dataset name, a path, a GraphSet or NetworkX graphs, all pairs are compared.
        tests: the names of exact tests. The default is `wl`, and `nt` at k=0, 1 and 2 unless `set` configures `nt`.
            With `models`, no test runs by default.
        models: the models to train on each pair with BREC's paired test. They use `plugins`, `epochs`, `seed`, `jobs`
            and `workspace`.
        set: `k`, `depth` and `closure_labels` of tests, and hyperparameters of models. `KEY` applies to all that have
            it, and `NAME.KEY` to one.
        every: use only every Nth listed pair of a suite, or every Nth graph if all pairs are compared.
        draw: for two graphs, the image file in which to draw trees that differ.
        features, target and the other load options: as for `load_dataset`, if `graphs` is a dataset name or a path.
    """
    return run_expressivity_study(graphs, ExpressivityOptions.parse({"tests": tests, **options})).to_dict()


def run_expressivity_study(graphs: GraphSource, options: ExpressivityOptions) -> ExpressivityResult:
    """Validate all options, run the exact tests, and then train the models."""
    _check_training_options(options)
    test_names = options.tests or _get_default_test_names(options)
    test_overrides = select_test_overrides(test_names, options.set) if options.models else options.set
    tests = find_tests(test_names, test_overrides)
    suite = _load_suite(graphs, options).take_every(options.every)
    _check_graph_count(suite.graphs, options)
    if not options.models:
        return _run_exact_tests(suite, tests, options.draw)

    # This imports torch, which the exact tests do not need.
    from ntbench.workflows.paired_test import resolve_models, run_paired_test

    models = resolve_models(suite, options, test_overrides.keys())
    result = _run_exact_tests(suite, tests, options.draw)
    summaries, report_path = run_paired_test(suite, models, options)
    return replace(result, models=summaries, report_path=report_path)


def _check_training_options(options: ExpressivityOptions) -> None:
    changed_names = list(options.model_dump(include=_TRAINING_OPTION_NAMES, exclude_defaults=True))
    if changed_names and not options.models:
        raise NtbenchError(f"`{changed_names[0]}` applies only to trained models. Select one with --model.")


def _check_graph_count(graphs: GraphSet, options: ExpressivityOptions) -> None:
    if len(graphs) < 2:
        raise NtbenchError(f"{graphs.name} has only one graph, but a pair requires two.")
    if options.draw and len(graphs) > 2:
        raise NtbenchError(f"--draw requires exactly two graphs, but {graphs.name} has {len(graphs):,}.")


def _get_default_test_names(options: ExpressivityOptions) -> tuple[str, ...]:
    if options.models:
        return ()
    if options.set.keys() & {"k", "nt.k", "nt.depth", "nt.closure_labels"}:
        return ("wl", "nt")
    return ("wl", "0-nt", "1-nt", "2-nt")


def _load_suite(source: GraphSource, options: LoadOptions) -> Suite:
    if isinstance(source, str) and source.lower() in SUITES:
        _reject_load_options(options)
        return SUITES[source.lower()]()
    if not isinstance(source, str | os.PathLike):
        _reject_load_options(options)
        return Suite.from_graphs(source if isinstance(source, GraphSet) else from_networkx(source))
    try:
        return Suite.from_graphs(load_dataset(source, **options.get_load_options()))
    except NtbenchError as error:
        message = str(error)
        resembles_suite_name = bool(format_suggestion(str(source), SUITES))
        if resembles_suite_name:
            message += f" Available suites: {', '.join(SUITES)}."
        raise NtbenchError(message) from None


def _reject_load_options(options: LoadOptions) -> None:
    names = list(options.get_load_options())
    if names:
        raise NtbenchError(
            f"`{names[0]}` applies only to a dataset that is loaded by name or path, not to a suite or a graph object."
        )


def _run_exact_tests(suite: Suite, tests: dict[str, ExactTest], drawing_path: Path | None) -> ExpressivityResult:
    """Run `tests`. For a suite of two graphs, also find the smallest trees that differ, and optionally draw them."""
    graphs = suite.graphs
    test_results = {name: _run_exact_test(suite, test, name) for name, test in tests.items()}
    closure_labels = any(result.params.get("closure_labels") for result in test_results.values())
    separation = find_minimal_separation(graphs, closure_labels) if len(graphs) == 2 else None
    if drawing_path:
        _draw_separation(graphs, separation, closure_labels, drawing_path)
    return ExpressivityResult(
        suite_name=graphs.name,
        graph_count=len(graphs),
        pair_count=count_pairs(suite),
        category_sizes=dict(Counter(suite.categories)),
        tests=test_results,
        separation=separation,
        separation_uses_closure_labels=closure_labels,
    )


def _run_exact_test(suite: Suite, test: ExactTest, name: str) -> ExactTestResult:
    start_time = time.perf_counter()
    counts = count_distinguished_pairs(suite, test, name)
    result = ExactTestResult(counts, dict(test.params), seconds=time.perf_counter() - start_time)

    graphs = suite.graphs
    if not graphs.classes or graphs.level != "graph":
        return result
    result = replace(result, best_accuracy=_compute_best_accuracies(graphs, test, name))
    if graphs.uses_degrees:
        degree_labels = Features.from_columns(graphs.num_vertices, np.diff(graphs.edge_offsets), None)
        graphs_with_degrees = replace(graphs, vertex_features=degree_labels)
        result = replace(result, best_accuracy_with_degrees=_compute_best_accuracies(graphs_with_degrees, test, name))
    return result


def _compute_best_accuracies(graphs: GraphSet, test: ExactTest, name: str) -> dict[str, float]:
    """Return the accuracy bound at the test's depth if it has one, and otherwise at each of `_ACCURACY_DEPTHS`."""
    depths = (test.params.depth,) if test.params.depth else _ACCURACY_DEPTHS
    accuracies = {}
    with ProgressBar(f"Best accuracy of {name}", len(depths)) as progress:
        for depth in depths:
            test_at_depth = test.replace_params({"depth": depth}, name)
            accuracies[str(depth or "stable")] = compute_best_accuracy(graphs, test_at_depth)
            progress.advance()
    return accuracies


def _draw_separation(pair: GraphSet, separation: Separation | None, closure_labels: bool, path: Path) -> None:
    if separation is None:
        raise NtbenchError("No neighborhood trees distinguish these two graphs, so --draw has nothing to draw.")

    # This imports matplotlib, which only --draw needs.
    from ntbench.report.tree_drawing import draw_difference

    draw_difference(
        pair, path, separation.vertices, k=separation.k, depth=separation.depth, closure_labels=closure_labels
    )
