"""The summary of finished experiments across their datasets."""

import os
from collections.abc import Sequence
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary, summarize_evaluations
from ntbench.experiment.results.evaluation import Evaluation, merge_evaluations
from ntbench.experiment.results.result import Result
from ntbench.experiment.storage.record_reader import find_experiments, list_finished_experiments, read_evaluations
from ntbench.experiment.storage.suite_runs import expand_suite_runs
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE


def summarize_experiments(
    experiments: str | Sequence[Result | str] = (), *, workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE
) -> CrossDatasetSummary:
    """Return one verdict across the datasets of finished experiments, with the mean scores and mean ranks.

    Args:
        experiments: Results of `train` or `tune`, or experiment names. The default is all finished experiments.
        workspace: The directory that holds the records of the named experiments.
    """
    experiments = [experiments] if isinstance(experiments, str) else list(experiments)
    names = [experiment for experiment in experiments if isinstance(experiment, str)]
    evaluations = [experiment.evaluation for experiment in experiments if not isinstance(experiment, str)]
    if names or not experiments:
        evaluations += _read_merged_evaluations(Path(workspace), names)
    summary = summarize_evaluations(evaluations)
    if summary is None:
        raise NtbenchError(
            f"A summary needs experiments on at least two datasets, but got only {evaluations[0].data.name}. "
            "For one dataset, use the verdict of its result."
        )
    return summary


def find_stored_summary(names: list[str], workspace: Path) -> CrossDatasetSummary | None:
    """Return the summary of the named or of all finished experiments, or None without two datasets."""
    if not list_finished_experiments(workspace):
        return None
    return summarize_evaluations(_read_merged_evaluations(workspace, names))


def _read_merged_evaluations(workspace: Path, names: list[str]) -> list[Evaluation]:
    directories = find_experiments(workspace, expand_suite_runs(workspace, names))
    return [merge_evaluations(read_evaluations(directory)) for directory in directories]
