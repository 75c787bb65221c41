"""The MLflow runs of training runs that are in progress."""

from collections import Counter
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from ntbench.experiment.runner import live_schedule
from ntbench.experiment.runner.tracker import MlflowTracker
from ntbench.experiment.storage.workspace import get_tracking_uri
from ntbench.experiment.tracking.run_data import RunData
from ntbench.experiment.tracking.writer import ExperimentWriter
from tests.helpers.experiments import FOLDS, run_small_train, run_small_tune, write_splits_file
from tests.helpers.scripted_model import register_scripted_model

pytestmark = pytest.mark.with_mlflow

WORKSPACE = Path("ntbench-runs")
SCORES = [0.25, 0.5, 0.75]
FULL_CURVE = [(1, 0.25), (2, 0.5), (3, 0.75)]


@pytest.fixture
def write_every_epoch(monkeypatch):
    monkeypatch.setattr(live_schedule, "_WRITE_INTERVAL_SECONDS", 0)


def read_training_runs(view_type=ViewType.ACTIVE_ONLY):
    client = MlflowClient(get_tracking_uri(WORKSPACE))
    experiment_id = client.get_experiment_by_name("mine (trials)").experiment_id
    return client.search_runs([experiment_id], run_view_type=view_type, order_by=["run_name"])


def read_curve(run):
    points = MlflowClient(get_tracking_uri(WORKSPACE)).get_metric_history(run.info.run_id, "curve/validation_score")
    return sorted((point.step, point.value) for point in points)


def train_one_fit():
    return run_small_train(name="mine", models="scripted", splits=write_splits_file(FOLDS[:1]))


def assert_only_run_is_complete():
    (run,) = read_training_runs()
    assert run.info.status == "FINISHED"
    assert read_curve(run) == FULL_CURVE
    assert "RUNNING" not in {run.info.status for run in read_training_runs(ViewType.ALL)}


@pytest.mark.usefixtures("write_every_epoch")
def test_curves_grow_in_running_runs_and_test_scores_appear_only_at_the_end(monkeypatch):
    observations = []

    def observe_runs(epoch):
        runs = read_training_runs()
        (live_run,) = [run for run in runs if run.info.status == "RUNNING"]
        metric_names = {name for run in runs for name in run.data.metrics}
        observations.append((epoch, live_run, read_curve(live_run), metric_names))

    register_scripted_model(monkeypatch, SCORES, observe_runs)
    options = {"trials": 1, "repeats": 3, "space": {"offset": [0.0]}, "splits": write_splits_file(FOLDS[:1])}
    result = run_small_tune(name="mine", models="scripted", **options)

    final_runs = {run.info.run_id: run for run in read_training_runs(ViewType.ALL)}
    assert {live_run.data.tags["kind"] for _, live_run, _, _ in observations} == {"trial", "fit"}
    for epoch, live_run, curve, metric_names in observations:
        assert curve == FULL_CURVE[:epoch]
        assert live_run.data.params.items() >= {"model": "scripted", "fold": "0", "offset": "0.0"}.items()
        assert not any("test" in name for name in metric_names)
        assert final_runs[live_run.info.run_id].data.tags["state"] == "complete"
    assert Counter(run.info.status for run in final_runs.values()) == {"FINISHED": 4}
    assert all(read_curve(run) == FULL_CURVE for run in final_runs.values())
    test_scores = [run.data.metrics.get("test_accuracy") for run in final_runs.values()]
    assert test_scores == [*(fit.test for fit in result.models["scripted"].folds[0].fits), None]

    run_small_tune(name="mine", models="scripted", **options)
    assert {run.info.run_id for run in read_training_runs(ViewType.ALL)} == final_runs.keys()


def test_short_training_has_no_live_run(monkeypatch):
    monkeypatch.setattr(live_schedule, "_WRITE_INTERVAL_SECONDS", 3600)
    run_counts = []
    register_scripted_model(monkeypatch, SCORES, lambda epoch: run_counts.append(len(read_training_runs())))
    train_one_fit()
    assert run_counts == [0, 0, 0]
    assert_only_run_is_complete()


@pytest.mark.usefixtures("write_every_epoch")
@pytest.mark.parametrize(("is_killed", "expected_statuses"), [(False, []), (True, ["RUNNING"])])
def test_stopped_driver_leaves_no_running_or_duplicate_run_after_resume(monkeypatch, is_killed, expected_statuses):
    interruptions = [KeyboardInterrupt]

    def interrupt_once(epoch):
        if epoch == 2 and interruptions:
            raise interruptions.pop()

    register_scripted_model(monkeypatch, SCORES, interrupt_once)
    with monkeypatch.context() as patch:
        if is_killed:
            patch.setattr(MlflowTracker, "close", lambda tracker: None)
        with pytest.raises(KeyboardInterrupt):
            train_one_fit()
    assert [run.info.status for run in read_training_runs()] == expected_statuses
    train_one_fit()
    assert_only_run_is_complete()


@pytest.mark.usefixtures("write_every_epoch")
@pytest.mark.parametrize("failing_calls", [{2}, {4}, {2, 3}])
def test_lost_response_to_live_write_duplicates_no_point(monkeypatch, failing_calls):
    log_batch = MlflowClient.log_batch
    calls = []

    def log_batch_and_fail(client, *arguments, **options):
        log_batch(client, *arguments, **options)
        calls.append(arguments)
        if len(calls) in failing_calls:
            raise OSError("injected fault")

    monkeypatch.setattr(MlflowClient, "log_batch", log_batch_and_fail)
    register_scripted_model(monkeypatch, SCORES, lambda epoch: None)
    train_one_fit()
    assert_only_run_is_complete()


@pytest.mark.parametrize("live_scores", [[0.25, 0.5], [0.25, 0.375]], ids=["same curve", "different curve"])
def test_live_run_of_pruned_trial_gets_final_name_and_curve(live_scores):
    def make_run_data(name, state, scores):
        return RunData(name, {}, {"state": state}, series={"curve/validation_score": scores}, first_step=1)

    WORKSPACE.mkdir()
    writer = ExperimentWriter(WORKSPACE, "mine (trials)", "owner")
    writer.update_live_run("live key", make_run_data("trial", "running", live_scores), {})
    writer.add_run("key", make_run_data("trial (pruned)", "pruned", SCORES), {}, "live key")
    (run,) = read_training_runs()
    assert run.info.run_name == "trial (pruned)"
    assert run.info.status == "KILLED"
    assert read_curve(run) == FULL_CURVE
