"""Training runs of a plug-in never count as results of an edited version."""

import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from ntbench import NtbenchError
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.plugins.plugin_files import load_plugin
from tests.helpers.experiments import (
    DATA,
    FOLDS,
    get_reproducible_results,
    run_small_train,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.plugin_sources import HELPERS, PLUGIN


@pytest.fixture(autouse=True)
def uncached_helpers(monkeypatch):
    """Prevent a stale my_helpers from being imported, from a bytecode file or by a later test."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("my_helpers", None)


def load_edited_plugin(old="", new=""):
    """Write the plug-in and its helper module, with `old` replaced by `new` in both, and load them."""
    assert old in PLUGIN + HELPERS
    sys.modules.pop("my_helpers", None)
    Path("my_helpers.py").write_text(HELPERS.replace(old, new))
    Path("layers.py").write_text(PLUGIN.replace(old, new))
    load_plugin(Path("layers.py"))


def run_tiny_experiment(run_experiment, **options):
    """Call `run_small_train` or `run_small_tune` with two folds and one small configuration."""
    return run_experiment(set={"width": 8, "depth": 1}, epochs=1, splits=write_splits_file(FOLDS[:2]), **options)


def compute_planned_digest():
    options = TrainOptions(models=["dag-mine"], no_baseline=True, jobs=1, set={"width": 8})
    return make_plan(DATA, options).models[0].code


def find_edits_that_change_the_digest(edits):
    """Return the keys of the `(old, new)` replacements in `edits` that give a different digest."""
    load_edited_plugin()
    original_digest = compute_planned_digest()
    descriptions = []
    for description, (old, new) in edits.items():
        load_edited_plugin(old, new)
        if compute_planned_digest() != original_digest:
            descriptions.append(description)
    return descriptions


def test_digest_changes_with_every_relevant_edit():
    edits = {
        "global tensor": ("1.5", "2.5"),
        "function with a computed name": ("0.25", "0.5"),
        "Numba function": ("return 1", "return 3"),
        "static method of a base class": ("tanh", "relu"),
        "imported module": ("copy_u_sum", "copy_u_mean"),
        "operator": ("x_dst +", "x_dst -"),
        "space": ("[1, 2]", "[1, 3]"),
        "default": ("unused=1", "unused=2"),
        "registration option": ("activate=True", "activate=False"),
    }
    assert find_edits_that_change_the_digest(edits) == list(edits)


def test_digest_ignores_comments_and_unused_code():
    edits = {
        "comment": ("class Layer", "# A comment.\n\nclass Layer"),
        "unused function": ("class Base", "def other(): ...\n\nclass Base"),
    }
    assert find_edits_that_change_the_digest(edits) == []


@pytest.mark.with_mlflow
def test_tune_retrains_an_edited_plugin_and_resumes_other_models(monkeypatch):
    trained_names = set()
    fit = NeuralModel.fit

    def record_fit(model, *arguments):
        trained_names.add(model.name)
        return fit(model, *arguments)

    def tune_after_edit(old="", new=""):
        load_edited_plugin(old, new)
        trained_names.clear()
        return run_tiny_experiment(run_small_tune, models=["dag-mine"], against=["gin"], trials=1)

    monkeypatch.setattr(NeuralModel, "fit", record_fit)
    original = tune_after_edit()
    assert trained_names == {"dag-mine", "mine", "gin"}
    edited = tune_after_edit("1.5", "2.5")
    assert trained_names == {"dag-mine", "mine"}
    restored = tune_after_edit()
    assert trained_names == set()
    assert get_reproducible_results(edited) != get_reproducible_results(original)
    assert get_reproducible_results(restored) == get_reproducible_results(original)

    client = MlflowClient(original.tracking_uri)
    summary_runs = client.search_runs([client.get_experiment_by_name(original.experiment).experiment_id])
    assert sorted(run.data.params["model"] for run in summary_runs) == ["dag-mine", "dag-mine", "gin", "mine", "mine"]


@pytest.mark.parametrize("run_experiment", [run_small_train, run_small_tune])
def test_named_experiment_rejects_an_edited_plugin(run_experiment):
    load_edited_plugin()
    run_tiny_experiment(run_experiment, models="mine", name="final")
    load_edited_plugin("1.5", "2.5")
    with pytest.raises(NtbenchError, match="the code of mine was edited"):
        run_tiny_experiment(run_experiment, models="mine", name="final")


def test_worker_rejects_a_module_that_was_edited_after_its_import(single_worker):
    load_edited_plugin('globals()["by_" + "name"]', "by_name")  # pickling by value follows only literal names
    Path("my_helpers.py").write_text(HELPERS.replace("copy_u_sum", "copy_u_mean"))
    with pytest.raises(NtbenchError, match="computes different outputs in a worker"):
        run_small_train(models=["mine"], plugins="layers.py", jobs=2)
