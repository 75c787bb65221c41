"""Fixtures that control MLflow tracking."""

import shutil

import pytest


def disable_tracking(monkeypatch):
    """Make the experiments in this process use the null tracker, until `monkeypatch` is undone."""
    from ntbench.experiment.runner import driver
    from ntbench.experiment.runner.tracker import NullTracker

    monkeypatch.setattr(driver, "MlflowTracker", lambda plan: NullTracker())


@pytest.fixture(scope="session")
def empty_mlflow_database(tmp_path_factory):
    """The path of an MLflow database without runs. Copying it is much faster than running MLflow's migrations."""
    from mlflow import MlflowClient

    from ntbench.experiment.storage.sqlite import create_database

    path = tmp_path_factory.mktemp("mlflow") / "empty.db"
    create_database(path, lambda uri: MlflowClient(uri).search_experiments())
    return path


@pytest.fixture(autouse=True)
def no_mlflow_unless_marked(request, monkeypatch):
    """Track only the tests marked `with_mlflow`. Their workspaces start with a copy of `empty_mlflow_database`."""
    if not request.node.get_closest_marker("with_mlflow"):
        disable_tracking(monkeypatch)
        return
    template = request.getfixturevalue("empty_mlflow_database")

    def copy_database(path, create_schema):
        if not path.exists():
            shutil.copyfile(template, path)

    monkeypatch.setattr("ntbench.experiment.tracking.store.create_database", copy_database)
