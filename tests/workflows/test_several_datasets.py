"""Several datasets on one worker pool, and suites."""

import json
import pickle
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

import pytest

import ntbench
from ntbench.data.catalog import cards
from ntbench.errors import NtbenchError
from ntbench.experiment.execution.early_processes import NO_EARLY_PROCESSES
from ntbench.experiment.execution.pool import InlinePool
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.planning import model_validation
from ntbench.experiment.planning.options import TrainOptions, TuneOptions
from ntbench.experiment.runner import shared_pool
from ntbench.experiment.runner.study import Study
from ntbench.workflows.benchmark import SuiteName, run_experiments
from ntbench.workflows.suite import expand_suites
from tests.helpers.experiments import get_reproducible_results, hook_training_results
from tests.helpers.graphs import build_graph_set, generate_molecules

DATASETS = [build_graph_set(*generate_molecules(20 + 4 * seed, seed=seed)) for seed in range(3)]
OPTIONS = {"models": "gin", "set": {"depth": 1, "width": 4}, "folds": 2, "repeats": 1, "epochs": 2, "jobs": 1}
MEMBER_NAMES = ("CSL", "RingTransfer")
SUITE_OPTIONS = OPTIONS | {"models": "wl-subtree", "no_baseline": True, "set": {"depth": 1}}


class TwoWorkerPool(InlinePool):
    """Accepts several jobs like a pool of two workers, and logs the dataset of each."""

    capacity = 16
    is_inline = False

    def __init__(self, context):
        super().__init__(context)
        self.dataset_indices = []

    def submit(self, job, on_report):
        self.dataset_indices.append(job.dataset_index)
        future = Future()
        future.set_result(job(self._context))
        return future

    def get_worker_count(self):
        return 2


@pytest.fixture
def opened_pools(monkeypatch):
    pools = []

    def open_pool(plan, early_processes, other_plans):
        other_graphs = [other_plan.data.without_targets() for other_plan in other_plans]
        pools.append(TwoWorkerPool(WorkerContext(plan.data.without_targets(), other_graphs=other_graphs)))
        return pools[-1]

    monkeypatch.setattr(shared_pool, "open_plan_pool", open_pool)
    return pools


@pytest.fixture
def toy_suite(monkeypatch):
    """Make `Toys` the name of a suite of two generated datasets."""
    monkeypatch.setattr("ntbench.workflows.suite.find_suite", {"Toys": MEMBER_NAMES}.get)
    card = cards.find_card("CSL").model_copy(update={"suite": "Toys"})
    monkeypatch.setattr("ntbench.workflows.suite.find_card", lambda name: card)
    monkeypatch.setattr("ntbench.report.outline.SECTIONS", {})  # Their figures take seconds.


def run_datasets(options_class=TrainOptions, **options):
    return run_experiments(DATASETS, options_class.parse(OPTIONS | options))


def get_states():
    return [experiment["state"] for experiment in sorted(ntbench.list_experiments(), key=lambda row: row["name"])]


def test_shared_worker_process_gives_the_results_of_separate_runs(monkeypatch):
    monkeypatch.setattr("ntbench.models.training.devices.get_available_cores", lambda: 1)  # A start takes seconds.
    shared_results = list(run_datasets(TuneOptions, trials=2, jobs=2))
    for data, actual in zip(DATASETS, shared_results, strict=True):
        expected = ntbench.tune(data, trials=2, workspace="separate", **OPTIONS)
        assert get_reproducible_results(actual) == get_reproducible_results(expected)


def test_next_dataset_starts_before_the_first_has_finished(opened_pools):
    results = run_datasets()
    next(results)
    (pool,) = opened_pools
    assert pool.dataset_indices[:4] == [0, 0, 1, 1]
    assert len(list(results)) == 2
    assert len(opened_pools) == 1


def test_finished_run_opens_no_pool(opened_pools):
    list(run_datasets())
    assert len(list(run_datasets())) == 3
    assert len(opened_pools) == 1


def test_failure_on_a_later_dataset_lets_the_earlier_one_finish(opened_pools, monkeypatch):
    record_result = Study.record_result

    def fail_on_second_dataset(study, job, result):
        if job.dataset_index == 1:
            raise NtbenchError("cannot be scored")
        return record_result(study, job, result)

    monkeypatch.setattr(Study, "record_result", fail_on_second_dataset)
    results = run_datasets()
    assert next(results).evaluation.data.graphs == len(DATASETS[0])
    with pytest.raises(NtbenchError, match="cannot be scored"):
        next(results)
    assert get_states().count("finished") == 1
    assert get_states().count("failed") == 1
    assert "running" not in get_states()


def test_interrupted_run_closes_every_record_and_resumes(opened_pools, monkeypatch):
    def interrupt(result_count):
        if result_count == 2:
            raise KeyboardInterrupt

    hook_training_results(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        list(run_datasets())
    assert get_states() == ["stopped", "stopped"]
    list(run_datasets())
    assert get_states() == ["finished"] * 3
    assert len(opened_pools[1].dataset_indices) < 6


def test_worker_receives_no_target_of_any_dataset(monkeypatch):
    def check_payload(worker_count, payload, fork_server):
        context = pickle.loads(payload.pickled_context)
        assert [context.select_dataset(index).graphs.targets for index in range(3)] == [None] * 3
        return InlinePool(context)

    monkeypatch.setattr("ntbench.experiment.execution.pool_factory.LocalPool", check_payload)
    monkeypatch.setattr("ntbench.models.training.devices.get_available_cores", lambda: 2)
    monkeypatch.setattr("ntbench.workflows.benchmark.open_early_processes", lambda *_: nullcontext(NO_EARLY_PROCESSES))
    assert len(list(run_datasets(jobs=2))) == 3


def test_model_is_checked_once_for_all_datasets(monkeypatch):
    checked_names = []

    def record_check(model, space, uses_workers):
        checked_names.append(model.name)
        return model_validation.PluginInfo()

    monkeypatch.setattr(model_validation, "validate_model", record_check)
    next(run_datasets())
    assert checked_names == ["gin"]


def test_suite_returns_every_result_and_one_report(toy_suite):
    suite = ntbench.train("Toys", **SUITE_OPTIONS)
    assert tuple(suite.results) == MEMBER_NAMES
    assert suite.summary.dataset.tolist() == list(MEMBER_NAMES)
    assert suite.across_datasets.means["wl-subtree"] == pytest.approx(suite.summary["mean"].mean())
    assert ntbench.write_report(suite.name) == suite.report
    assert ntbench.summarize_experiments(suite.name).verdict == suite.verdict
    with pytest.raises(NtbenchError, match="no finished experiment"):
        ntbench.predict(suite.name, "CSL")


def test_suite_name_selects_its_latest_run(toy_suite, run_cli):
    first_suite = ntbench.train("Toys", **SUITE_OPTIONS)
    arguments = ["--model=wl-subtree", "--no-baseline", "--folds=2", "--repeats=1", "--jobs=1", "--name=mine", "--json"]
    output = run_cli("train", "Toys", *arguments).out
    assert [json.loads(line)["experiment"] for line in output.splitlines()] == ["mine-CSL", "mine-RingTransfer"]
    assert ntbench.write_report("toys") == ntbench.write_report("mine")
    assert ntbench.write_report("toys") != first_suite.report


def test_dry_run_of_a_suite_gives_one_estimate(toy_suite):
    estimate = ntbench.train("Toys", dry_run=True, **SUITE_OPTIONS)
    assert estimate.experiment.startswith("Toys-train-")
    assert estimate.remaining == 2 * len(MEMBER_NAMES)


def test_type_annotation_lists_every_suite():
    assert get_args(SuiteName) == tuple(suite.summary.name for suite in cards.list_suites())


def test_suite_name_that_is_also_a_local_path_gets_a_notice(capsys):
    Path("moleculeace").mkdir()
    assert len(expand_suites(["moleculeace", "./moleculeace"])) == 31
    assert capsys.readouterr().err.count("To load the local path instead, write ./moleculeace") == 1
