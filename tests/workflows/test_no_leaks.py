"""Model selection does not depend on the test set."""

from collections import namedtuple

import networkx as nx
import numpy as np
import pytest

import ntbench
from ntbench.experiment.search.sampler import RANDOM_TRIAL_COUNT
from ntbench.models.neural.tree_model import TreeModel
from tests.helpers import tasks
from tests.helpers.experiments import (
    FOLDS,
    GRAPHS,
    TARGETS,
    read_stored_trials,
    run_small_train,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.graphs import add_labels, build_graph_set

MethodCall = namedtuple("MethodCall", ["name", "args"])


def read_selection_history(result, model_name, fold_index):
    """Return the hyperparameters, the curve and the selected epoch of every trial and fit of one fold."""
    runs = read_stored_trials(result, model_name, fold_index) + result.models[model_name].folds[fold_index].fits
    return [run.model_dump(include={"params", "curve", "epoch"}) for run in runs]


def get_validation_losses(result, model_name):
    (fit,) = result.models[model_name].fits
    return [epoch.validation_loss for epoch in fit.curve]


def build_data_with_outliers(outlier_indices, has_attributes):
    """Replace some of `GRAPHS` with a graph of a different structure, with new labels and shifted attributes."""
    graphs = []
    attributes = []
    for index, original_graph in enumerate(GRAPHS):
        is_outlier = index in outlier_indices
        graph = add_labels(nx.wheel_graph(9), range(-4, 5)) if is_outlier else original_graph
        attribute_mean = 500 if is_outlier else 0
        graphs.append(graph)
        attributes.append(np.random.default_rng(index).normal(attribute_mean, 1, size=(len(graph), 2)))
    return build_graph_set(graphs, TARGETS, vertex_attributes=np.concatenate(attributes) if has_attributes else None)


def record_method_calls(monkeypatch, cls, method_names):
    """Return a list that collects the calls of these methods. `args` excludes `self`."""
    calls = []

    def patch_method(name):
        original_method = getattr(cls, name)

        def record_call(self, *args):
            calls.append(MethodCall(name, args))
            return original_method(self, *args)

        monkeypatch.setattr(cls, name, record_call)

    for name in method_names:
        patch_method(name)
    return calls


def test_search_does_not_depend_on_test_targets():
    test_items = FOLDS[0].test
    changed_targets = TARGETS.copy()
    changed_targets[test_items] = 1 - TARGETS[test_items]
    changed_targets[test_items[0]] = -5  # a new class, which also shifts the indices of the other classes
    changed_data = build_graph_set(GRAPHS, changed_targets, task="classification")

    # The last trial is the first that TPE samples from the earlier scores.
    options = {"trials": RANDOM_TRIAL_COUNT + 1, "epochs": 2, "splits": write_splits_file(FOLDS[:1])}
    original = run_small_tune(**options)
    changed = run_small_tune(changed_data, **options)
    for name in ("dag-mlp", "gin"):
        assert read_selection_history(changed, name, 0) == read_selection_history(original, name, 0)
        assert changed.models[name].mean != original.models[name].mean

    # As a control, fold 1 trains on the changed targets, so its history differs.
    options = {"trials": 1, "epochs": 1, "splits": write_splits_file(FOLDS[1:2])}
    original = run_small_tune(**options)
    changed = run_small_tune(changed_data, **options)
    for name in ("dag-mlp", "gin"):
        assert read_selection_history(changed, name, 0) != read_selection_history(original, name, 0)


@pytest.mark.parametrize(
    ("task_name", "graphs", "level"),
    [("regression", tasks.GRAPHS, "graph"), ("vertices of one graph", [tasks.LARGE_GRAPH], "vertex")],
    ids=["regression", "vertices of one graph"],
)
def test_learning_curve_does_not_depend_on_test_targets(task_name, graphs, level):
    targets = tasks.TASKS[task_name][0].targets
    split = np.resize(["train", "train", "validation", "test", "train"], len(targets))
    is_test = split == "test"
    changed_targets = targets.copy()
    changed_targets[is_test] = 7 * targets[is_test] + 1

    options = {"folds": 1, "repeats": 1, "epochs": 2, "jobs": 1, "set": {"width": 8, "depth": 2}}
    task = tasks.TASKS[task_name][0].task
    load_options = {"level": level, "split": split, "task": task.kind, "metric": task.metric}
    original = ntbench.train(build_graph_set(graphs, targets, **load_options), **options)
    changed = ntbench.train(build_graph_set(graphs, changed_targets, **load_options), **options)
    for name in original.models:
        assert changed.models[name].fits[0].curve == original.models[name].fits[0].curve
        assert changed.models[name].mean != original.models[name].mean


@pytest.mark.parametrize(
    ("has_attributes", "models", "extra_params"),
    [
        pytest.param(False, ["dag-mlp"], {}, id="labels"),
        pytest.param(True, ["dag-mlp"], {}, id="attributes"),
        pytest.param(
            True,
            ["dag-pna", "nt-oa", "nt-subtree", "id-gnn-fast"],
            {"counts": "all", "nt-subtree.normalise": False},
            id="dataset statistics",
        ),
    ],
)
def test_validation_loss_does_not_depend_on_test_graphs(has_attributes, models, extra_params):
    fold = FOLDS[0]
    params = {"depth": 3, "width": 16, "dropout": 0.2, "readout": "all"} | extra_params
    options = {"models": models, "set": params, "epochs": 2, "splits": write_splits_file([fold])}
    original = run_small_train(build_data_with_outliers([], has_attributes), **options)
    test_changed = run_small_train(build_data_with_outliers(fold.test, has_attributes), **options)
    train_changed = run_small_train(build_data_with_outliers(fold.train[:9], has_attributes), **options)
    for name in original.models:
        expected = get_validation_losses(original, name)
        assert get_validation_losses(test_changed, name) == pytest.approx(expected, rel=1e-4)
        assert get_validation_losses(train_changed, name) != pytest.approx(expected, rel=1e-3)  # the control


def test_model_receives_no_test_targets_and_predicts_only_after_search(monkeypatch):
    fold = FOLDS[0]
    calls = record_method_calls(monkeypatch, TreeModel, ["prepare", "fit", "predict_on_device"])
    run_small_tune(splits=write_splits_file([fold]), no_baseline=True, trials=3, repeats=2, epochs=1)

    trial_calls = ["fit", "fit", "fit"]
    repeat_calls = ["predict_on_device", "fit", "predict_on_device"]  # The best trial is the first repeat.
    assert [call.name for call in calls if call.name != "prepare"] == trial_calls + repeat_calls

    prepared_graph_sets = [call.args[0] for call in calls if call.name == "prepare"]
    assert {graphs.targets for graphs in prepared_graph_sets} == {None}

    for _, _, context, _ in (call.args for call in calls if call.name == "fit"):
        all_graphs = [*context.train.graphs, *context.validation.graphs, *fold.test]
        assert sorted(all_graphs) == list(range(len(GRAPHS)))
