"""Dry runs, the list of experiments, and the number of workers."""

import json
import os
import shlex
from pathlib import Path

import pytest

from ntbench.experiment.execution.jobs import TrialJob, TrialOutput
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.runner import estimate
from ntbench.experiment.runner.record_writer import open_record
from ntbench.models.training import devices
from ntbench.utils import resources
from tests.helpers.experiments import DATA, FOLDS, hook_training_results, run_small_train, run_small_tune

# This command has two training runs.
TRAIN_ARGUMENTS = shlex.split("train toy --folds 2 --repeats 1 --epochs 1 --jobs 1 --no-baseline")


def interrupt_at_result(monkeypatch, interrupt_count):
    """Raise KeyboardInterrupt in place of recording that result, counted from 1. Return the list of all results."""

    def interrupt(result_count):
        if result_count == interrupt_count:
            raise KeyboardInterrupt

    return hook_training_results(monkeypatch, interrupt)


def test_dry_run_writes_nothing_and_counts_remaining_runs(monkeypatch):
    initial_estimate = run_small_tune(dry_run=True, repeats=2)
    assert not Path("ntbench-runs").exists()
    assert initial_estimate.trainings == 24
    assert initial_estimate.remaining == 24

    results = interrupt_at_result(monkeypatch, 15)
    with pytest.raises(KeyboardInterrupt):
        run_small_tune(repeats=2)
    assert run_small_tune(dry_run=True, repeats=2).remaining == 24 - 14

    assert run_small_tune(repeats=2).experiment == initial_estimate.experiment
    assert len(results) == 24 + 1  # The interrupted run was repeated.
    assert repr(run_small_tune(dry_run=True, repeats=2)).endswith("24 training runs, 0 remaining.")


def test_dry_run_scales_timed_epochs_to_whole_experiment(monkeypatch):
    run_trial_job = TrialJob.__call__

    def run_at_one_second_per_graph(job, worker):
        trial = run_trial_job(job, worker).trial
        return TrialOutput(trial.model_copy(update={"seconds_per_epoch": len(job.context.train.items)}))

    monkeypatch.setattr(TrialJob, "__call__", run_at_one_second_per_graph)
    monkeypatch.setattr(estimate, "_TIMED_UNIT_COUNT", 10)
    actual = run_small_train(dry_run=True, epochs=100, repeats=2, set={"patience": 10}, jobs=2)
    fit_count = 2 * len(FOLDS) * 2  # models, folds and repeats
    seconds_per_epoch = fit_count * len(FOLDS[0].train) / actual.workers
    lower, upper = actual.seconds
    assert upper == pytest.approx(2 * lower)
    overhead_seconds = 10 + 0.08 * fit_count / actual.workers  # the start-up, and the logging
    assert (lower * upper) ** 0.5 == pytest.approx(20 * seconds_per_epoch + overhead_seconds)  # twice patience


def test_dry_run_command_prints_json(run_cli):
    assert json.loads(run_cli(*TRAIN_ARGUMENTS, "--dry-run", "--json").out)["trainings"] == 2


def test_experiments_command_lists_state_and_progress(run_cli, monkeypatch):
    assert "has no experiment" in run_cli("experiments").out
    run_cli(*TRAIN_ARGUMENTS, "--name", "complete")
    interrupt_at_result(monkeypatch, 2)
    run_cli(*TRAIN_ARGUMENTS, "--name", "interrupted", status=130)
    with open_record(make_plan(DATA, TrainOptions(name="locked"))):
        experiments = json.loads(run_cli("experiments", "--json").out)
    actual = {experiment["name"]: [experiment[key] for key in ("state", "done", "total")] for experiment in experiments}
    assert actual == {"complete": ["finished", 2, 2], "interrupted": ["stopped", 1, 2], "locked": ["running", 0, 0]}


def test_experiments_command_prints_command_that_resumes_in_moved_workspace(run_cli, monkeypatch):
    interrupt_at_result(monkeypatch, 2)
    output = run_cli(*TRAIN_ARGUMENTS, "--name", "first attempt", status=130)
    assert output.err.endswith("--no-baseline --name 'first attempt'\n")

    Path("ntbench-runs").rename("moved")
    listing = run_cli("experiments", "--workspace", "moved").out
    resume_command = listing.partition("first attempt resumes with:\n")[2].splitlines()[0]
    run_cli(*shlex.split(resume_command)[1:], "--jobs", "1")
    assert len(list(Path("moved").glob("experiments/first*/results/*"))) == 1
    assert not Path("ntbench-runs").exists()


@pytest.mark.parametrize(("jobs", "expected"), [(1, None), (3, 3), (64, 4)])
def test_worker_count_is_limited_by_cores(monkeypatch, jobs, expected):
    monkeypatch.setattr(devices, "get_available_cores", lambda: 4)
    assert devices.get_local_worker_count(jobs) == expected


def test_worker_count_above_cores_prints_notice(monkeypatch, capsys):
    monkeypatch.setattr(devices, "get_available_cores", lambda: 4)
    devices.get_local_worker_count(64)
    assert "--jobs is 64, but this process may use 4" in capsys.readouterr().err


def test_default_worker_count_is_limited_by_memory(monkeypatch):
    monkeypatch.setattr(devices, "get_available_cores", lambda: 4)
    monkeypatch.setattr(devices, "get_available_memory", lambda: 3.5e9)
    assert devices.get_local_worker_count(None) == 2


@pytest.mark.parametrize(
    ("membership_line", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
    ids=["cgroup v2", "cgroup v1"],
)
def test_available_memory_respects_cgroup_limit(monkeypatch, membership_line, limit_file):
    cgroup_root = Path("cgroups")
    limit_path = cgroup_root / limit_file
    limit_path.parent.mkdir(parents=True)
    limit_path.write_text("123456\n")
    (cgroup_root / "memory.max").write_text("max\n")
    membership_path = Path("membership")
    membership_path.write_text(f"2:cpu:/\n{membership_line}\n")
    monkeypatch.setattr(resources, "_CGROUPS", cgroup_root)
    monkeypatch.setattr(resources, "_MEMBERSHIP", membership_path)
    assert resources.get_available_memory() == 123456


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Only Linux has CPU affinity.")
def test_available_cores_respect_cpu_affinity():
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(original_affinity)])
    try:
        assert resources.get_available_cores() == 1
        assert devices.get_local_worker_count(8) == 1
    finally:
        os.sched_setaffinity(0, original_affinity)
