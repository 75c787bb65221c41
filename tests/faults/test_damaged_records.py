"""Rerunning a command repairs a record whose files were deleted, emptied, truncated or swapped."""

import shutil
import sqlite3
import zipfile
from contextlib import chdir, closing
from pathlib import Path

import pytest

import ntbench
from ntbench import NtbenchError
from tests.helpers.experiments import (
    DATA,
    FOLDS,
    GRAPHS,
    TARGETS,
    get_reproducible_results,
    hook_training_results,
    read_fit_arrays,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.graphs import build_graph_set
from tests.helpers.tracking_fixtures import disable_tracking

RECORD = Path("ntbench-runs/experiments/mine")
MODEL = "wl-subtree"
OTHER_DATA = build_graph_set(GRAPHS[::-1], 1 - TARGETS[::-1])
FIT_ARRAYS = f"fits/{MODEL}/fold-0/*.npz"

# The number of training runs that replace each file. The record has two folds, each with one trial and one fit.
RETRAINED_COUNTS = {
    "settings.json": 0,
    "splits.json": 0,
    "graphs.npz": 0,
    "optuna.db": 2,
    f"fits/{MODEL}/fold-0/*.json": 1,
    FIT_ARRAYS: 1,
    "results/*.json": 0,
    "status.json": 0,
}
UNUSED_BY_PREDICT = {"optuna.db", f"fits/{MODEL}/fold-0/*.json", "status.json"}

DAMAGES = {
    "deleted": lambda content, other_content: None,
    "emptied": lambda content, other_content: b"",
    "halved": lambda content, other_content: content[: len(content) // 2],
    "last byte lost": lambda content, other_content: content[:-1],
    "swapped": lambda content, other_content: other_content,
}


def run_experiment(data=DATA, folds=FOLDS[:2], **options):
    defaults = {"name": "mine", "models": MODEL, "no_baseline": True, "trials": 1, "space": {"depth": [1, 2]}}
    return run_small_tune(data, splits=write_splits_file(folds), **defaults | options)


def get_path(record_directory, pattern):
    (path,) = record_directory.glob(pattern)
    return path


def get_summary():
    (summary,) = ntbench.list_experiments()
    return summary


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Return the intact record, its results and predictions, and a record of other data under the same name."""
    with pytest.MonkeyPatch.context() as monkeypatch, chdir(tmp_path_factory.mktemp("records")):
        disable_tracking(monkeypatch)
        monkeypatch.setattr("ntbench.workflows.benchmark.write_run_report", lambda evaluation, directory: None)
        result = run_experiment()
        other_result = run_experiment(OTHER_DATA, FOLDS[1:], workspace="other")
        return {
            "record": result.folder.resolve(),
            "other_record": other_result.folder.resolve(),
            "results": get_reproducible_results(result),
            "predictions": ntbench.predict("mine", DATA),
        }


@pytest.fixture(autouse=True)
def record_copy(sandbox, originals):
    shutil.copytree(originals["record"], RECORD)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", RETRAINED_COUNTS)
def test_rerun_repairs_damaged_file(pattern, damage, originals, monkeypatch):
    path = get_path(RECORD, pattern)
    content = DAMAGES[damage](path.read_bytes(), get_path(originals["other_record"], pattern).read_bytes())
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    user_file = RECORD / "results/notes.json"
    user_file.write_text("[1]")

    if pattern in UNUSED_BY_PREDICT:
        assert get_summary()["state"] == "finished"
        assert ntbench.predict("mine", DATA).equals(originals["predictions"])
    else:
        summary = get_summary()
        assert summary["state"] in ("damaged", "unreadable")
        assert path.name in summary["error"]
        is_only_evaluation_deleted = path.parent.name == "results" and content is None
        with pytest.raises(NtbenchError, match="no finished experiment" if is_only_evaluation_deleted else path.name):
            ntbench.predict("mine", DATA)

    training_results = hook_training_results(monkeypatch, lambda count: None)
    assert get_reproducible_results(run_experiment()) == originals["results"]
    assert len(training_results) == RETRAINED_COUNTS[pattern]
    assert get_summary()["state"] == "finished"
    assert ntbench.predict("mine", DATA).equals(originals["predictions"])
    assert user_file.read_text() == "[1]"
    if content is not None and pattern != "status.json":
        assert (RECORD / "damaged/1" / path.relative_to(RECORD)).read_bytes() == content


@pytest.mark.parametrize("content", [None, b"", b"[]"])
@pytest.mark.parametrize("change", [{"data": OTHER_DATA}, {"seed": 1}], ids=["data", "seed"])
def test_record_without_settings_refuses_other_experiment(content, change):
    (RECORD / "settings.json").unlink()
    if content is not None:
        (RECORD / "settings.json").write_bytes(content)
    contents = {path: path.read_bytes() for path in RECORD.rglob("*.*")}
    with pytest.raises(NtbenchError, match=r"settings\.json is missing or corrupt.* Choose another --name"):
        run_experiment(**change)
    assert {path: path.read_bytes() for path in RECORD.rglob("*.*")} == contents


def test_fits_that_were_swapped_between_folds_are_retrained(originals):
    for suffix in ("json", "npz"):
        source, destination = (get_path(RECORD, f"fits/{MODEL}/fold-{index}/*.{suffix}") for index in (1, 0))
        shutil.copyfile(source, destination)
    result = run_experiment()
    assert get_reproducible_results(result) == originals["results"]
    assert read_fit_arrays(result, MODEL, 0, 0)["graphs"].tolist() == FOLDS[0].test.tolist()


def test_damaged_fit_of_earlier_run_is_listed_with_that_runs_command():
    command = get_summary()["command"]
    get_path(RECORD, FIT_ARRAYS).unlink()
    run_experiment(models="wl-oa")
    assert get_summary()["state"] == "damaged"
    assert get_summary()["command"] == command


def test_copied_settings_do_not_hide_the_record_that_they_name(originals):
    other_record = shutil.copytree(originals["other_record"], RECORD.with_name("other"), copy_function=shutil.copyfile)
    shutil.copyfile(RECORD / "settings.json", other_record / "settings.json")
    assert ntbench.predict("mine", DATA).equals(originals["predictions"])
    states = {summary["name"]: summary["state"] for summary in ntbench.list_experiments()}
    assert states == {"mine": "finished", "other": "damaged"}


def test_locked_database_is_not_taken_for_a_damaged_one(monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda path: connect(path, timeout=0))
    with closing(connect(RECORD / "optuna.db")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(NtbenchError, match=r"optuna\.db: database is locked"):
            run_experiment()
    assert not (RECORD / "damaged").exists()


def test_resuming_and_listing_read_no_array(monkeypatch):
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda *arguments, **options: pytest.fail("An array was read."))
    run_experiment()
    assert get_summary()["state"] == "finished"
    assert not (RECORD / "damaged").exists()
