"""The record of a hyperparameter search that an earlier version wrote is still readable."""

import json
import shutil

import optuna
import pytest

import ntbench
from ntbench.experiment.results.runs import Trial
from tests.stored import archives

NEWER_FORMAT = archives.LATEST_FORMAT + 1
NEWER_FORMAT_ERROR = f"written by a newer ntbench: it has format {NEWER_FORMAT}"


@pytest.fixture(scope="module", params=archives.FORMATS)
def workspace(request, tmp_path_factory):
    """Unpack the search archive of each format once."""
    return archives.unpack_archive(archives.SEARCH_ARCHIVE.format(request.param), tmp_path_factory.mktemp("search"))


@pytest.fixture(scope="module")
def expected(workspace):
    """Return each model's mean score and predictions, as they were when the archive was written."""
    return archives.read_json(workspace / "expected.json")


@pytest.fixture(scope="module")
def mixed_workspace(tmp_path_factory):
    """Return a workspace with the record `stored`, and a record `newer` of an unsupported format."""
    filename = archives.SEARCH_ARCHIVE.format(archives.LATEST_FORMAT)
    workspace = archives.unpack_archive(filename, tmp_path_factory.mktemp("mixed"))
    record = shutil.copytree(workspace / "experiments/stored", workspace / "experiments/newer")
    (record / "settings.json").write_text(json.dumps({"format": NEWER_FORMAT}))
    return workspace


def get_states(workspace):
    """Return the state of each experiment in `workspace`, keyed by name."""
    return {experiment["name"]: experiment["state"] for experiment in ntbench.list_experiments(workspace)}


def test_train_writes_the_latest_archived_format():
    result = ntbench.train("CSL", models=["wl-subtree"], set={"depth": 1}, folds=2, repeats=1, jobs=1)
    assert archives.read_json(result.folder / "settings.json")["format"] == archives.LATEST_FORMAT


def test_list_experiments_shows_stored_search_as_finished(workspace):
    assert get_states(workspace) == {"stored": "finished"}


def test_write_report_reproduces_stored_means(workspace, expected, tmp_path):
    page = ntbench.write_report(workspace=workspace, out=tmp_path / "report")
    rows = archives.read_csv_rows(page.with_name("models.csv"))
    actual_means = {row["model"]: float(row["mean"]) for row in rows}
    assert actual_means == {model: outputs["mean"] for model, outputs in expected.items()}


@pytest.mark.parametrize("model", ["dag-mlp", "gin", "nt-oa", "morgan-forest"])
def test_predict_reproduces_stored_probabilities(workspace, expected, model):
    frame = ntbench.predict("stored", workspace / "rings.csv", model=model, workspace=workspace)
    assert frame.p_polar.tolist() == pytest.approx(expected[model]["p_polar"], abs=1e-4)


def test_trial_schema_accepts_stored_optuna_trials(workspace):
    storage = f"sqlite:///{workspace / 'experiments/stored/optuna.db'}"
    study = optuna.load_study(study_name="gin/fold-1", storage=storage)
    trials = [Trial.model_validate(trial.user_attrs["ntbench"]) for trial in study.trials]
    assert [len(trial.curve) for trial in trials] == [3, 3]


def test_write_report_rejects_newer_format(mixed_workspace):
    with pytest.raises(ntbench.NtbenchError, match=NEWER_FORMAT_ERROR):
        ntbench.write_report("newer", workspace=mixed_workspace)


def test_predict_rejects_newer_format(mixed_workspace):
    with pytest.raises(ntbench.NtbenchError, match=NEWER_FORMAT_ERROR):
        ntbench.predict("newer", mixed_workspace / "rings.csv", workspace=mixed_workspace)


def test_train_rejects_newer_format(mixed_workspace):
    with pytest.raises(ntbench.NtbenchError, match=NEWER_FORMAT_ERROR):
        ntbench.train("CSL", name="newer", workspace=mixed_workspace)


def test_predict_reads_record_beside_newer_format(mixed_workspace):
    frame = ntbench.predict("stored", mixed_workspace / "rings.csv", workspace=mixed_workspace)
    assert len(frame) == 16


def test_list_experiments_marks_only_newer_format_unreadable(mixed_workspace):
    assert get_states(mixed_workspace) == {"stored": "finished", "newer": "unreadable"}
