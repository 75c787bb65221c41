"""MLflow writes that fail, and experiments that were deleted, in a store that is not the workspace's."""

import shutil
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities import ViewType

from tests.helpers.experiments import FOLDS, hook_training_results, run_small_train, write_splits_file

pytestmark = pytest.mark.with_mlflow

MODELS = ("wl-subtree", "wl-oa")
COMPLETE_RUNS = {
    **{name: ["report.html"] for name in MODELS},
    **{f"{name} fold 0 repeat 0": [] for name in MODELS},
}


@pytest.fixture
def client(sandbox, no_report_unless_marked, empty_mlflow_database, monkeypatch):
    """A client of the shared store that experiments log to. Their report is a small file."""
    shutil.copyfile(empty_mlflow_database, "team.db")
    uri = f"sqlite:///{Path('team.db').resolve()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    report_path = Path("report.html")
    report_path.write_text("report")
    monkeypatch.setattr("ntbench.workflows.benchmark.write_run_report", lambda evaluation, directory: report_path)
    return MlflowClient(uri)


def run_experiment():
    return run_small_train(name="mine", models=MODELS, no_baseline=True, splits=write_splits_file(FOLDS[:1]))


def inject_fault(monkeypatch, method_name, should_fail, *, is_response_lost=False):
    """Make the calls of a client method fail for which `should_fail(call_number, arguments)` is true."""
    original_method = getattr(MlflowClient, method_name)
    calls = []

    def call_with_fault(self, *arguments, **options):
        calls.append(arguments)
        if not should_fail(len(calls), arguments):
            return original_method(self, *arguments, **options)
        if is_response_lost:
            original_method(self, *arguments, **options)
        raise OSError("injected fault")

    monkeypatch.setattr(MlflowClient, method_name, call_with_fault)
    return calls


def read_artifacts_by_run(client):
    """Return the artifact names of each active run. Assert that no run is unfinished, empty or duplicated."""
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    artifacts_by_run = {}
    for run in client.search_runs(experiment_ids, run_view_type=ViewType.ALL):
        assert run.info.status != "RUNNING"
        if run.info.lifecycle_stage == "active":
            assert run.info.run_name not in artifacts_by_run
            assert "test_accuracy" in run.data.metrics
            artifacts_by_run[run.info.run_name] = [file.path for file in client.list_artifacts(run.info.run_id)]
    return artifacts_by_run


@pytest.mark.parametrize(
    ("method_name", "failing_call", "is_response_lost"),
    [
        ("create_experiment", 2, False),
        ("create_run", 1, True),
        ("log_batch", 3, False),
        ("set_terminated", 3, False),
        ("set_experiment_tag", 1, False),
        ("log_artifact", 1, False),
        ("set_tag", 1, True),
    ],
)
def test_one_failed_write_loses_nothing(client, monkeypatch, method_name, failing_call, is_response_lost):
    calls = inject_fault(
        monkeypatch, method_name, lambda number, arguments: number == failing_call, is_response_lost=is_response_lost
    )
    assert run_experiment().address
    assert len(calls) >= failing_call
    assert read_artifacts_by_run(client) == COMPLETE_RUNS


def test_failing_uploads_cost_only_the_reports_and_rerun_adds_them(client, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        inject_fault(patch, "log_artifact", lambda number, arguments: True)
        assert run_experiment().address
    assert capsys.readouterr().err.count("injected fault") == 1
    assert read_artifacts_by_run(client) == {name: [] for name in COMPLETE_RUNS}

    uploads = inject_fault(monkeypatch, "log_artifact", lambda number, arguments: False)
    for _ in range(2):
        run_experiment()
        assert read_artifacts_by_run(client) == COMPLETE_RUNS
        assert len(uploads) == len(MODELS)


def test_rejected_summary_costs_no_other_and_rerun_adds_it(client, monkeypatch):
    with monkeypatch.context() as patch:
        inject_fault(
            patch, "log_batch", lambda number, arguments: client.get_run(arguments[0]).info.run_name == "wl-oa"
        )
        run_experiment()
    assert COMPLETE_RUNS.keys() - read_artifacts_by_run(client).keys() == {"wl-oa"}
    run_experiment()
    assert read_artifacts_by_run(client) == COMPLETE_RUNS


def test_deleted_experiment_in_shared_store_is_not_restored(client, monkeypatch, capsys):
    experiment_id = client.create_experiment("mine", Path("artifacts").resolve().as_uri())
    client.delete_experiment(experiment_id)
    result = run_experiment()
    assert client.get_experiment(experiment_id).lifecycle_stage == "deleted"
    assert f"mlflow experiments restore --experiment-id {experiment_id}" in capsys.readouterr().err
    assert result.address is None
    assert set(result.models) == set(MODELS)

    client.restore_experiment(experiment_id)
    training_results = hook_training_results(monkeypatch, lambda count: None)
    run_experiment()
    assert training_results == []
    assert read_artifacts_by_run(client) == COMPLETE_RUNS
