"""The protocol of `tune` and `train`: studies, scores and failed trials."""

import re
import time
from types import SimpleNamespace

import numpy as np
import optuna
import pytest
from sklearn.metrics import accuracy_score, root_mean_squared_error

import ntbench
from ntbench import NtbenchError
from ntbench.experiment.execution import jobs
from ntbench.experiment.storage.record_reader import read_evaluations
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.plugins.registry import find_model
from tests.helpers import tasks
from tests.helpers.experiments import (
    DATA,
    FOLDS,
    TARGETS,
    read_fit_arrays,
    run_small_train,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.graphs import build_graph_set

REPEAT_COUNT = 2
TRAIN_OPTIONS = {"repeats": REPEAT_COUNT, "epochs": 2, "set": {"depth": 2}}


@pytest.fixture(scope="module")
def train_workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("train")


@pytest.fixture
def train_result(train_workspace):
    """The result of one `train` call. Only the first test trains; later ones read the record."""
    return run_small_train(workspace=train_workspace, **TRAIN_OPTIONS)


def run_single_study(**options):
    """Search one model on one fold. Six random trials are enough to sample both of two choices."""
    return run_small_tune(splits=write_splits_file(FOLDS[:1]), no_baseline=True, trials=6, epochs=1, **options)


def get_trial_states(result, param_name):
    """Return the distinct `(value, state)` pairs of the trials, for the values of one hyperparameter."""
    return set(zip(result.trials[param_name], result.trials.state, strict=True))


def test_tune_runs_one_study_per_fold_and_retrains_its_best_trial():
    fold_count = 2
    trial_count = 3
    result = run_small_tune(splits=write_splits_file(FOLDS[:fold_count]), trials=trial_count, repeats=2, epochs=2)
    storage = optuna.storages.RDBStorage(f"sqlite:///{result.folder}/optuna.db")
    assert len(optuna.get_all_study_names(storage)) == len(result.models) * fold_count
    assert result.summary.trials.tolist() == [fold_count * trial_count, fold_count * trial_count]

    for (name, fold_index), trial_rows in result.trials.groupby(["model", "fold"]):
        study = optuna.load_study(study_name=f"{name}/fold-{fold_index}", storage=storage)
        fold = result.models[name].folds[fold_index]
        assert [trial.value for trial in study.trials] == pytest.approx(trial_rows.validation.tolist(), abs=1e-14)
        assert study.best_params.items() <= fold.params.items()
        first_fit, second_fit = fold.fits
        assert first_fit.curve != second_fit.curve

    # Every study starts with the defaults, and then samples independently of the other folds.
    sampled_trials = result.trials.query("model == 'gin' and trial > 0")
    assert sampled_trials.lr.nunique() == fold_count * (trial_count - 1)


def test_train_uses_one_seed_per_fold_and_repeat_for_both_models(monkeypatch):
    original_fit = NeuralModel.fit
    seeds = {"dag-mlp": [], "gin": []}

    def record_seed(model, prepared, params, context, on_epoch):
        seeds[model.name].append(context.seed)
        return original_fit(model, prepared, params, context, on_epoch)

    monkeypatch.setattr(NeuralModel, "fit", record_seed)
    run_small_train(splits=write_splits_file(FOLDS[:2]), repeats=2, epochs=1, set={"depth": 1})
    assert len(seeds["gin"]) == 4
    assert len(set(seeds["gin"])) == 4
    assert sorted(seeds["dag-mlp"]) == sorted(seeds["gin"])


def test_reported_scores_match_recorded_predictions(train_result):
    expected_means = {}
    for name, reported in train_result.to_dict()["models"].items():
        expected_scores = []
        for fold_index, fold in enumerate(FOLDS):
            fits = [read_fit_arrays(train_result, name, fold_index, repeat) for repeat in range(REPEAT_COUNT)]
            accuracies = [accuracy_score(TARGETS[fold.test], fit["predictions"].argmax(axis=1)) for fit in fits]
            expected_scores.append(np.mean(accuracies))
        expected_means[name] = np.mean(expected_scores)
        assert [fold["test"] for fold in reported["folds"]] == pytest.approx(expected_scores)
        assert reported["mean"] == pytest.approx(expected_means[name])
        assert reported["std"] == pytest.approx(np.std(expected_scores, ddof=1))
    assert train_result.summary.difference[0] == pytest.approx(expected_means["dag-mlp"] - expected_means["gin"])


@pytest.mark.parametrize("model_name", ["dag-mlp", "gin"])
def test_recorded_weights_reproduce_recorded_predictions(train_result, model_name):
    fold_index = len(FOLDS) - 1
    arrays = read_fit_arrays(train_result, model_name, fold_index, repeat=0)
    weights = {key.removeprefix("weights/"): array for key, array in arrays.items() if key.startswith("weights/")}
    model = find_model(model_name)
    params = model.Params.parse(train_result.to_dict()["models"][model_name]["folds"][fold_index]["params"])

    prepared = model.prepare(DATA, model.structure(params))
    actual = model.predict(prepared, params, weights, DATA.task, arrays["graphs"])

    np.testing.assert_array_equal(actual, arrays["predictions"])


def test_train_result_equals_stored_evaluation(train_result):
    assert read_evaluations(train_result.folder) == [train_result.evaluation]


def test_train_result_has_fold_rows_and_no_trial_rows(train_result):
    assert len(train_result.folds) == len(train_result.models) * len(FOLDS)
    assert len(train_result.trials) == 0


def test_seconds_per_epoch_excludes_build_and_first_epoch(monkeypatch):
    clock_readings = iter([0, 100, 101, 103, 106])  # after the build, then after each epoch
    monkeypatch.setattr(jobs, "time", SimpleNamespace(time=time.time, perf_counter=clock_readings.__next__))
    result = run_small_train(splits=write_splits_file(FOLDS[:1]), no_baseline=True, epochs=4)
    assert result.models["dag-mlp"].seconds_per_epoch == 2


@pytest.mark.with_report
def test_tune_minimizes_error_metric_and_reports_std_over_repeats_of_single_split():
    targets = tasks.TASKS["regression"][0].targets[:, 0]
    data = build_graph_set(tasks.GRAPHS, targets, split=np.resize(["train", "test", "train"], len(targets)))
    space = {"lr": [1e-9, 0.03], "width": 16, "depth": 1, "batch_size": 16, "pooling": "mean"}
    result = ntbench.tune(data, trials=3, repeats=3, epochs=4, jobs=1, space=space)

    for name, model in result.models.items():
        trials = result.trials[result.trials.model == name]
        selected_lr = model.folds[0].params["lr"]
        assert selected_lr == trials.lr[trials.validation.idxmin()]
        assert selected_lr != trials.lr[trials.validation.idxmax()]
        assert model.std == pytest.approx(np.std([fit.test for fit in model.fits], ddof=1))

    gin = result.models["gin"]
    arrays = read_fit_arrays(result, "gin", fold_index=0, repeat=0)
    assert gin.fits[0].test == root_mean_squared_error(data.targets[arrays["graphs"]], arrays["predictions"])
    best_name = min(result.models, key=lambda name: result.models[name].mean)
    assert re.match(f"{best_name} is ahead of .* in RMSE, which is .*significant on this split", result.verdict)

    markdown = result.report.with_suffix(".md").read_text()
    assert "comes from repeated seeds" in markdown
    assert "over 3 seeds on the one split" in markdown
    assert f"{gin.mean:.4g}" in markdown
    assert "(%)" not in markdown


def test_tune_on_single_graph_searches_shallow_trees_and_no_pooling():
    data = tasks.TASKS["vertices of one graph"][0]
    result = ntbench.tune(data, no_baseline=True, trials=1, folds=2, repeats=1, epochs=1, jobs=1)
    model = result.models["dag-mlp"]
    assert model.searched["depth"] == {"low": 2, "high": 4, "log": False}
    assert model.searched["k"] == [0, 1]
    assert "pooling" not in model.searched
    assert model.folds[0].params.items() >= {"depth": 2, "k": 0, "batch_size": 256}.items()


@pytest.mark.parametrize("model_name", ["dag-mlp", "gin"])
def test_search_continues_after_batch_exceeds_memory_limit(model_name):
    result = run_single_study(models=[model_name], space={"width": [1024, 8]}, set={"max_batch_gb": 0.005})
    assert get_trial_states(result, "width") == {(1024, "too large"), (8, "complete")}


def test_search_continues_after_dag_exceeds_size_limit():
    result = run_single_study(space={"depth": [4, 1]}, set={"max_dag_size": 500, "width": 8})
    assert get_trial_states(result, "depth") == {(4, "too large"), (1, "complete")}


def test_search_continues_after_trial_diverges():
    result = run_single_study(space={"lr": [1e30, 0.01]}, set={"norm": "none", "width": 8, "depth": 2})
    assert get_trial_states(result, "lr") == {(1e30, "diverged"), (0.01, "complete")}
    assert result.folds.lr.tolist() == [0.01]


def test_search_raises_if_all_trials_fail():
    with pytest.raises(NtbenchError, match=r"All 6 trials of dag-mlp on fold 0 failed.*Lower depth or k"):
        run_single_study(set={"max_dag_size": 5})
