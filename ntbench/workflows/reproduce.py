"""`reproduce`: recompute a table of the paper with the paper's configuration."""

import shlex
from dataclasses import replace
from typing import Any, Unpack

from ntbench.experiment.execution.versions import describe_machine, get_library_versions
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.runner.driver import run_untracked
from ntbench.experiment.runner.estimate import estimate_plan
from ntbench.models.training.devices import print_unused_gpu_notice
from ntbench.report.reproduction import build_blocks, format_csv_files
from ntbench.report.writer import check_writable, write_blocks
from ntbench.reproduction.accuracies import build_accuracy_rows, collect_cell_scores
from ntbench.reproduction.options import ReproductionKeywords, ReproductionOptions
from ntbench.reproduction.paper import ACCURACY_TABLES
from ntbench.reproduction.plan import PAPER_PARAMS, WORKSPACE_SUBDIRECTORY, make_paper_plan
from ntbench.reproduction.results import (
    AccuracyTable,
    DatasetSummary,
    ReproductionEstimate,
    ReproductionResult,
    SizeTable,
)
from ntbench.reproduction.sizes import build_size_rows
from ntbench.reproduction.subset import TableSubset, select_table_subset
from ntbench.utils.files import expand_user


def reproduce(table: str, **options: Unpack[ReproductionKeywords]) -> dict[str, Any]:
    """Recompute a table of the paper, write its report, and return what `ntbench reproduce --json` prints.

    Args:
        table: "table1" to "table5".
        data, depth, k: a subset of the table, such as `data="MUTAG", depth=[2, 5]`.
        runs, epochs: the fits per fold and the epochs per fit. The defaults are 3 and 500, as in the paper.
        out: the output directory. By default it is under `reproduce/` in the `workspace`.
        seed, jobs, scheduler, device: as for `train`.
        dry_run: whether to skip training and return `estimates`, one per dataset.
    """
    return reproduce_table(table, ReproductionOptions.parse(options)).to_dict()


def reproduce_table(table_name: str, options: ReproductionOptions) -> ReproductionResult | ReproductionEstimate:
    """Measure the selected cells and write the report, or only estimate the work if `options.dry_run` is set."""
    subset = select_table_subset(table_name, options)
    output_directory = expand_user(options.out or options.workspace / WORKSPACE_SUBDIRECTORY / subset.table_name)
    check_writable(output_directory)
    command = _format_command(subset, options)

    table: AccuracyTable | SizeTable
    if subset.table_name in ACCURACY_TABLES:
        plans = [make_paper_plan(name, subset, options) for name in subset.dataset_names]
        if "device" not in options.model_fields_set and options.scheduler is None:
            print_unused_gpu_notice(planned.model for plan in plans for planned in plan.models)
        if options.dry_run:
            return ReproductionEstimate(subset.table_name, command, [estimate_plan(plan) for plan in plans])
        table = _train_accuracy_table(subset.table_name, plans)
    else:
        table = SizeTable(subset.table_name, build_size_rows(subset))

    result = ReproductionResult(table, command, describe_machine(), get_library_versions())
    return replace(result, report_path=write_blocks(build_blocks(result), output_directory, format_csv_files(table)))


def _train_accuracy_table(table_name: str, plans: list[Plan]) -> AccuracyTable:
    """Run `plans`, one per dataset."""
    rows = []
    all_cell_scores = []
    datasets = []
    for plan in plans:
        evaluation = run_untracked(plan)
        cell_scores = collect_cell_scores(table_name, evaluation)
        assert evaluation.constant is not None
        rows += build_accuracy_rows(cell_scores, evaluation.protocol.sizes, evaluation.constant.mean)
        all_cell_scores += cell_scores
        dataset = evaluation.data
        datasets.append(DatasetSummary(dataset.name, dataset.graphs, dataset.twins, evaluation.protocol.splits))
    return AccuracyTable(
        name=table_name,
        rows=rows,
        cell_scores=all_cell_scores,
        datasets=datasets,
        run_count=plans[0].repeats,
        epoch_count=plans[0].epochs,
        params=PAPER_PARAMS,
    )


def _format_command(subset: TableSubset, options: ReproductionOptions) -> str:
    """Return the command line with the non-default options that affect the result."""
    arguments = ["ntbench", "reproduce", subset.table_name]
    if options.data:
        for name in subset.dataset_names:
            arguments += ["--data", name]
    if options.depth is not None:
        arguments += ["--depth", ",".join(map(str, subset.depths))]
    if options.k is not None:
        arguments += ["--k", ",".join(map(str, subset.ks))]
    training_options = options.model_dump(include={"runs", "epochs", "seed", "device"}, exclude_defaults=True)
    for name, value in training_options.items():
        arguments += [f"--{name}", str(value)]
    return shlex.join(arguments)
