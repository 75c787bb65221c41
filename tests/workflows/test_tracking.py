"""The runs that `tune` and `train` log to MLflow."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from mlflow import MlflowClient

from tests.helpers.experiments import (
    DATA,
    FOLDS,
    get_reproducible_results,
    read_stored_trials,
    run_small_train,
    run_small_tune,
    write_splits_file,
)

pytestmark = pytest.mark.with_mlflow


def read_runs(tracking_uri, experiment_name):
    """Return an experiment's runs by name, and assert that the names are unique."""
    client = MlflowClient(tracking_uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment_name).experiment_id])
    runs_by_name = {run.info.run_name: run for run in runs}
    assert len(runs_by_name) == len(runs)
    return runs_by_name


def read_summary_runs(result):
    return read_runs(result.tracking_uri, result.experiment)


def read_training_runs(result):
    return read_runs(result.tracking_uri, f"{result.experiment} (trials)")


def read_metric_history(result, run, key):
    return [point.value for point in MlflowClient(result.tracking_uri).get_metric_history(run.info.run_id, key)]


def get_run_ids(runs):
    return {name: run.info.run_id for name, run in runs.items()}


def test_tune_logs_run_for_each_trial_and_fit_and_summary_for_each_model():
    result = run_small_tune()
    training_runs = read_training_runs(result)
    runs_per_study = 2 + 1  # trials and fits
    assert len(training_runs) == len(result.models) * len(FOLDS) * runs_per_study
    for model_name in ("dag-mlp", "gin"):
        for fold_index in range(len(FOLDS)):
            for trial in read_stored_trials(result, model_name, fold_index):
                run = training_runs[f"{model_name} fold {fold_index} trial {trial.number}"]
                expected_params = {key: str(value) for key, value in trial.params.items()}
                assert expected_params.items() <= run.data.params.items()
                expected_curve = [epoch.validation_loss for epoch in trial.curve]
                assert read_metric_history(result, run, "curve/validation_loss") == expected_curve
                assert not any("test" in metric for metric in run.data.metrics)

    summary_runs = read_summary_runs(result)
    actual_scores = {run.data.params["model"]: run.data.metrics["test_accuracy"] for run in summary_runs.values()}
    assert actual_scores == dict(result.summary[["model", "mean"]].values)
    assert summary_runs["dag-mlp, 2 trials"].data.metrics["difference"] == result.comparisons[0].difference
    assert sorted(path.name for path in Path().iterdir()) == ["folds-3.json", "ntbench-runs"]


def test_all_runs_have_provenance_tags():
    result = run_small_tune(seed=3, splits=write_splits_file(FOLDS[:1]))
    for run in [*read_summary_runs(result).values(), *read_training_runs(result).values()]:
        assert run.data.tags["fingerprint"] == DATA.fingerprint
        assert run.data.tags["seed"] == "3"
        assert run.data.tags["torch"] == version("torch")
        assert run.data.tags["command"].startswith("ntbench.tune(data, ")


def test_rerun_adds_no_run_and_repairs_unfinished_run_and_deleted_experiment():
    result = run_small_train()
    original_runs = read_training_runs(result)
    client = MlflowClient(result.tracking_uri)
    client.update_run(original_runs["gin fold 0 repeat 0"].info.run_id, status="RUNNING")
    client.delete_experiment(read_summary_runs(result)["gin"].info.experiment_id)

    repaired_runs = read_training_runs(run_small_train())
    assert get_run_ids(repaired_runs) == get_run_ids(original_runs)
    assert len(read_metric_history(result, repaired_runs["gin fold 0 repeat 0"], "curve/train_loss")) == 3
    assert {run.info.status for run in repaired_runs.values()} == {"FINISHED"}
    assert set(read_summary_runs(result)) == {"dag-mlp", "gin"}


def test_each_trial_budget_keeps_its_summary_and_comparison():
    splits = write_splits_file(FOLDS[:2])
    run_small_tune(trials=2, splits=splits, no_baseline=True)
    with_baseline = run_small_tune(trials=2, splits=splits)
    run_small_tune(trials=2, splits=splits, no_baseline=True)
    summary_runs = read_summary_runs(run_small_tune(trials=1, splits=splits, no_baseline=True))
    assert set(summary_runs) == {"dag-mlp, 2 trials", "gin, 2 trials", "dag-mlp, 1 trial"}
    assert summary_runs["dag-mlp, 2 trials"].data.metrics["difference"] == with_baseline.comparisons[0].difference
    assert len(list(with_baseline.folder.glob("results/*.json"))) == 3


@pytest.mark.with_report
def test_summary_is_replaced_by_later_evaluation_but_keeps_its_report():
    run_small_train(models="wl-oa")
    with_report = run_small_train(against="wl-oa")
    summary_runs = read_summary_runs(run_small_train(models="gin"))
    assert len(summary_runs) == 3
    for run in summary_runs.values():
        (report_path,) = Path("ntbench-runs/artifacts").glob(f"*/{run.info.run_id}/artifacts/report.html")
        assert report_path.read_text() == with_report.report.read_text()


@pytest.mark.with_report
def test_tracking_uri_variable_selects_the_store(empty_mlflow_database, monkeypatch, tmp_path):
    shutil.copyfile(empty_mlflow_database, "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    result = run_small_train()
    summary_runs = read_summary_runs(result)
    assert result.tracking_uri.endswith("team.db")
    assert set(summary_runs) == {"dag-mlp", "gin"}
    assert not Path("ntbench-runs/mlflow.db").exists()
    report_path = MlflowClient(result.tracking_uri).download_artifacts(summary_runs["gin"].info.run_id, "report.html")
    assert Path(report_path).read_text() == result.report.read_text()


def test_unreachable_server_loses_nothing_and_its_password_is_redacted(monkeypatch, closed_port, capsys):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{closed_port}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        offline = run_small_train()
    stderr = capsys.readouterr().err
    (evaluation_path,) = offline.folder.glob("results/*")
    assert "The experiment continues" in stderr
    assert "secret" not in stderr
    assert "secret" not in evaluation_path.read_text()
    assert "secret" not in offline.tracking_uri

    rerun = run_small_train()
    assert get_reproducible_results(rerun) == get_reproducible_results(offline)
    assert len(read_training_runs(rerun)) == len(rerun.models) * len(FOLDS)
