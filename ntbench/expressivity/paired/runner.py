"""Running the paired test of each model on every pair of a suite. An interrupted run resumes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ntbench.errors import NtbenchError
from ntbench.experiment.execution.job_loop import JobHandler, JobLoop, RunningJob
from ntbench.experiment.execution.pool import WorkerPool
from ntbench.experiment.execution.pool_factory import open_worker_pool
from ntbench.experiment.execution.versions import get_code_versions
from ntbench.experiment.planning.model_validation import validate_model
from ntbench.experiment.search.space import SearchSpace, resolve_spaces
from ntbench.expressivity.exact.measures import count_pairs
from ntbench.expressivity.paired.job import PAIRED_TEST_DEFAULT_PARAMS, PairJob
from ntbench.expressivity.paired.results import PairedTestResult, PairOutcome, read_paired_test_result
from ntbench.expressivity.suites import Suite
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.core.model import Model
from ntbench.models.core.params import TRAINING_LOOP_PARAM_NAMES
from ntbench.models.training.devices import LocalWorkers, get_local_worker_count
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import ProgressBar, print_notice

MAX_PAIRS = 5000
_SAVE_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class PairedTestModel:
    """A model that has been validated for the paired test."""

    model: Model
    output_checksum: OutputChecksum | None  # None for a built-in model
    record: PairedTestResult  # the test's settings, without outcomes


def plan_paired_tests(
    suite: Suite, models: Sequence[Model], overrides: Mapping[str, Any], epochs: int, seed: int, jobs: int | None
) -> list[PairedTestModel]:
    """Validate the suite's size, the models and their hyperparameter `overrides`, before anything is trained."""
    pair_count = count_pairs(suite)
    if pair_count > MAX_PAIRS:
        raise NtbenchError(
            f"A model is trained for each pair, and {suite.graphs.name} has {pair_count:,}; the limit is "
            f"{MAX_PAIRS:,}. Choose fewer graphs, or run the model's exact test with --test."
        )
    spaces = resolve_spaces(models, search=False, ranges={}, ranges_source="", fixed=overrides)
    return [_plan_model(suite, model, spaces[model.name], epochs, seed, uses_workers=jobs != 1) for model in models]


def _plan_model(
    suite: Suite, model: Model, space: SearchSpace, epochs: int, seed: int, *, uses_workers: bool
) -> PairedTestModel:
    if "graph" not in model.task_levels or "classification" not in model.task_kinds:
        raise NtbenchError(f"{model.name} does not support graph classification, which the paired test requires.")
    plugin_info = validate_model(model, space, uses_workers)
    unused_names = sorted((TRAINING_LOOP_PARAM_NAMES - model.Params.get_plugin_param_names()) & space.fixed.keys())
    if unused_names:
        raise NtbenchError(
            f"--set: the paired test has its own training loop, with one pair per step, so it has no {unused_names[0]}."
        )
    defaults = {key: value for key, value in PAIRED_TEST_DEFAULT_PARAMS.items() if key in model.Params.model_fields}
    record = PairedTestResult(
        suite=suite.graphs.name,
        fingerprint=digest_json([suite.graphs.name, suite.graphs.fingerprint, suite.categories]),
        model=model.name,
        code=plugin_info.code,
        params=model.Params.parse(defaults | space.fixed, model.name).model_dump(),
        changed=space.fixed,
        epochs=epochs,
        seed=seed,
        versions=get_code_versions(),
        categories=suite.categories or ["all"] * count_pairs(suite),
    )
    return PairedTestModel(model, plugin_info.output_checksum, record)


def train_on_pairs(
    suite: Suite, models: Sequence[PairedTestModel], workspace: Path, jobs: int | None
) -> list[PairedTestResult]:
    """Run the paired test of each model in turn, on one worker pool, and return their records."""
    pairs = _list_pairs(suite)
    checksums = {planned.model.name: planned.output_checksum for planned in models}
    with open_worker_pool(suite.graphs, checksums, LocalWorkers(get_local_worker_count(jobs))) as pool:
        return [_run_model(planned, pairs, pool, workspace) for planned in models]


def _list_pairs(suite: Suite) -> list[tuple[int, int]]:
    """Return the graph indices of each pair: consecutive graphs if the suite has categories, or else all pairs."""
    graph_count = len(suite.graphs)
    if suite.categories:
        return [(index, index + 1) for index in range(0, graph_count, 2)]
    return list(combinations(range(graph_count), 2))


def _run_model(
    planned: PairedTestModel, pairs: list[tuple[int, int]], pool: WorkerPool[PairOutcome], workspace: Path
) -> PairedTestResult:
    """Run the pairs that have no stored outcome, or whose workers died in an earlier run."""
    record = planned.record
    if record.get_path(workspace).exists():
        record = read_paired_test_result(record.get_path(workspace))
        print_notice(f"{record.model}: {len(record.outcomes)} of {len(pairs)} pairs are in the record.")
    jobs = []
    for pair_index, pair in enumerate(pairs):
        outcome = record.outcomes.get(pair_index)
        if outcome is None or outcome.is_lost:
            seed = int(np.random.SeedSequence([record.seed, pair_index]).generate_state(1)[0])
            jobs.append((pair_index, PairJob(planned.model, record.params, pair, record.epochs, seed)))

    record.save(workspace)  # If the workspace is not writable, this fails before any training.
    with ProgressBar(record.model, len(jobs)) as progress:
        try:
            JobLoop(pool, _OutcomeRecorder(record, workspace, progress)).run_jobs(jobs)
        finally:
            record.save(workspace)
    return record


class _OutcomeRecorder(JobHandler[int, PairJob, PairOutcome]):
    """Adds each pair's outcome to `record`, and saves it every `_SAVE_INTERVAL_SECONDS`."""

    def __init__(self, record: PairedTestResult, workspace: Path, progress: ProgressBar) -> None:
        self._record = record
        self._progress = progress
        self._workspace = workspace
        self._save_time = time.monotonic()

    def record_result(self, pair_index: int, job: PairJob, result: PairOutcome) -> list[tuple[int, PairJob]]:
        self._record.outcomes[pair_index] = result
        self._progress.advance()
        return []

    def make_crash_result(self, pair_index: int, job: PairJob, reason: str) -> PairOutcome:
        return PairOutcome(reason=reason, is_lost=True)

    def end_iteration(self, running_jobs: Sequence[RunningJob[int, PairJob]]) -> None:
        if time.monotonic() - self._save_time > _SAVE_INTERVAL_SECONDS:
            self._record.save(self._workspace)
            self._save_time = time.monotonic()
