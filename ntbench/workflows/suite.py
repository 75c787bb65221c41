"""Suites in the `data` argument of `tune` and `train`, and the conclusion of a suite's run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.data.catalog.cards import find_card, find_suite
from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary
from ntbench.experiment.results.result import Result
from ntbench.experiment.results.suite_result import SuiteResult
from ntbench.experiment.storage.suite_runs import SuiteRun, write_suite_run
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import print_notice
from ntbench.workflows.data_source import DataSource
from ntbench.workflows.report import write_report

if TYPE_CHECKING:
    from ntbench.experiment.planning.plan import Plan


def list_suite_members(data: DataSource) -> tuple[str, ...] | None:
    """Return the names of the datasets in `data`, or None if it is not the name of a suite."""
    return find_suite(data) if isinstance(data, str) else None


def expand_suites(datasets: Sequence[DataSource]) -> list[DataSource]:
    """Replace each name of a suite by the names of its datasets. It takes precedence over a local path."""
    expanded: list[DataSource] = []
    for data in datasets:
        member_names = list_suite_members(data)
        if member_names and Path(str(data)).exists():
            print_notice(f"Loading the suite '{data}' from the catalog. To load the local path instead, write ./{data}")
        expanded += member_names or [data]
    return expanded


def make_suite_run(plans: Sequence[Plan], name: str | None) -> SuiteRun:
    """Describe the run of `plans`, which are those of a suite's members. `name` is the value of --name."""
    card = find_card(plans[0].data.name)
    assert card is not None
    assert card.suite is not None
    experiment_names = [plan.name for plan in plans]
    default_name = f"{card.suite}-{plans[0].kind}-{digest_json(experiment_names)}"
    return SuiteRun(name=name or default_name, suite=card.suite, experiments=experiment_names)


def finish_suite_run(run: SuiteRun, results: Sequence[Result], workspace: Path) -> SuiteResult:
    """Store the list of the run's experiments, and write their combined report."""
    write_suite_run(workspace, run)
    return SuiteResult(
        name=run.name,
        results={result.evaluation.data.name: result for result in results},
        across_datasets=CrossDatasetSummary(tuple(result.evaluation for result in results)),
        report=write_report(run.experiments, workspace=workspace),
    )
