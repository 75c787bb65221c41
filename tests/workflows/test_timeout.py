"""Searches with a time limit, on a simulated clock on which each epoch takes one second."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

from ntbench import NtbenchError
from ntbench.errors import DivergedError
from ntbench.experiment.execution import jobs
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.runner import driver, time_limit
from ntbench.workflows import benchmark
from tests.helpers.experiments import (
    FOLDS,
    get_reproducible_results,
    hook_training_results,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.scripted_model import register_scripted_model

SCORES = [0.25, 0.5, 0.75, 0.75, 0.75]
FOLD_COUNT = 2
REPEAT_COUNT = 2


@pytest.fixture
def clock(monkeypatch, isolated_registry):
    clock = SimpleNamespace(seconds=0.0)

    def read_clock():
        return clock.seconds

    def advance_clock(epoch):
        clock.seconds += 1

    for module in (benchmark, time_limit, jobs):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(monotonic=read_clock, perf_counter=read_clock, time=read_clock)
        )
    register_scripted_model(monkeypatch, SCORES, advance_clock)
    return clock


def tune_scripted_model(**options):
    defaults = {
        "models": "scripted",
        "space": {"offset": {"low": 0.0, "high": 0.2}},
        "splits": write_splits_file(FOLDS[:FOLD_COUNT]),
        "trials": None,
        "repeats": REPEAT_COUNT,
        "epochs": len(SCORES),
    }
    return run_small_tune(**defaults | options)


@pytest.mark.parametrize(("timeout", "expected_trial_counts"), [(45, [1]), (100, range(4, 8))])
def test_result_arrives_in_time_and_equals_that_of_its_trial_count(clock, timeout, expected_trial_counts):
    result = tune_scripted_model(timeout=timeout)
    assert clock.seconds <= timeout
    trial_count = result.evaluation.protocol.trials
    assert trial_count in expected_trial_counts
    (command,) = result.evaluation.commands
    assert f"trials={trial_count}" in command
    assert "timeout" not in command

    expected = tune_scripted_model(trials=trial_count, name="fresh")
    assert get_reproducible_results(result) == get_reproducible_results(expected)


@pytest.mark.with_mlflow
def test_logged_runs_use_no_time_in_later_phases_or_runs(clock, monkeypatch):
    # The time for logging the trials again would exceed that for the fits.
    monkeypatch.setattr(time_limit, "LOGGING_SECONDS_PER_RUN", 3)
    first_trial_count = tune_scripted_model(timeout=150, name="mine").evaluation.protocol.trials
    assert first_trial_count >= 7
    result = tune_scripted_model(timeout=110, name="mine")
    trial_count = result.evaluation.protocol.trials
    assert trial_count >= first_trial_count + 3

    client = MlflowClient(result.tracking_uri)
    training_runs = client.search_runs([client.get_experiment_by_name("mine (trials)").experiment_id])
    trial_names = [run.info.run_name for run in training_runs if run.data.tags["kind"] == "trial"]
    assert len(trial_names) == len(set(trial_names)) >= FOLD_COUNT * trial_count
    latest_summary, _ = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    assert f"trials={trial_count}" in latest_summary.data.tags["command"]


def test_time_is_reserved_for_preparing_the_graphs_again(clock, monkeypatch):
    get_prepared = WorkerContext.get_prepared

    def prepare_slowly(worker, model, params):
        if not hasattr(worker, "is_warm"):
            worker.is_warm = True
            clock.seconds += 20
        return get_prepared(worker, model, params)

    monkeypatch.setattr(WorkerContext, "get_prepared", prepare_slowly)
    assert tune_scripted_model(timeout=150).evaluation.protocol.trials > 1
    assert clock.seconds <= 150


def test_time_for_gpu_fits_includes_the_start_of_a_worker_and_follows_the_concurrency(clock, monkeypatch):
    def measure_first_phase_seconds(name):
        clock.seconds = 0
        phase_start_times.clear()
        tune_scripted_model(timeout=70, name=name)
        return phase_start_times[1]

    def open_pool(*arguments):
        phase_start_times.append(clock.seconds)
        return open_plan_pool(*arguments)

    phase_start_times = []
    open_plan_pool = driver.open_plan_pool
    monkeypatch.setattr(driver, "open_plan_pool", open_pool)
    cpu_seconds = measure_first_phase_seconds("cpu")

    # A GPU's worker takes 15 s to start, and a CPU's 2 s.
    monkeypatch.setattr(Plan, "uses_gpu_pool", lambda plan, model: True)
    sequential_seconds = measure_first_phase_seconds("sequential")
    assert cpu_seconds - sequential_seconds == 13

    # Trials with equal start times were concurrent. Of the 4 fits, with 6.5 s each, 3 are divided by the trial count.
    summarize_run = jobs._Trainer.summarize_run
    monkeypatch.setattr(
        jobs._Trainer, "summarize_run", lambda *arguments: summarize_run(*arguments).model_copy(update={"started": 0})
    )
    concurrent_seconds = measure_first_phase_seconds("concurrent")
    trial_count = concurrent_seconds // len(SCORES)
    assert concurrent_seconds - sequential_seconds == pytest.approx(3 * 6.5 * (1 - 1 / trial_count), abs=1)


def test_trial_count_limits_a_search_with_time_to_spare(clock):
    result = tune_scripted_model(timeout="8h", trials=2)
    assert result.summary.trials.tolist() == [2 * FOLD_COUNT]
    assert clock.seconds == (2 + REPEAT_COUNT) * FOLD_COUNT * len(SCORES)


def test_finite_space_ends_a_search_with_time_to_spare(clock):
    result = tune_scripted_model(timeout="8h", space={"offset": [0.0, 0.1]})
    assert result.evaluation.protocol.trials == 2


def test_timeout_that_is_too_short_fails_and_the_next_run_continues(clock):
    with pytest.raises(NtbenchError, match=r"timeout expired.*--trials 1 reports them after 3 more fits"):
        tune_scripted_model(timeout=25)
    assert clock.seconds <= 25
    assert tune_scripted_model(timeout=25).evaluation.protocol.trials == 1


def test_timeout_names_the_cause_if_every_trial_fails(clock, monkeypatch):
    def diverge(worker, model, params):
        clock.seconds += 5
        raise DivergedError("Lower the offset.")

    monkeypatch.setattr(WorkerContext, "get_prepared", diverge)
    with pytest.raises(NtbenchError, match=r"timeout expired.*nothing to report.*Lower the offset"):
        tune_scripted_model(timeout=30)


def test_stopped_search_has_advanced_evenly_and_names_its_trial_count(clock, monkeypatch, capsys):
    def interrupt_eighth_result(result_count):
        if result_count == 8:
            raise KeyboardInterrupt

    hook_training_results(monkeypatch, interrupt_eighth_result)
    with pytest.raises(KeyboardInterrupt):
        tune_scripted_model(trials=20)
    assert "--trials 3 reports them after 4 more fits" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("timeout", "expected"),
    [("90s", 90), ("30m", 1800), ("8H", 28800), ("1h 30min", 5400), ("1.5", 1.5), (2, 2), (timedelta(days=1), 86400)],
)
def test_timeout_accepts_durations(timeout, expected):
    assert TuneOptions.parse({"timeout": timeout}).timeout == expected


@pytest.mark.parametrize("timeout", ["", "8 hours ago", "-5m", "0s", "1,5h", "1h30", float("nan")])
def test_timeout_rejects_other_values(timeout):
    with pytest.raises(NtbenchError, match="timeout"):
        TuneOptions.parse({"timeout": timeout})
