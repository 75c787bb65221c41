"""The scores that accompany a model's own: the constant predictor's, and those of each target column."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer

from ntbench.cli.results import print_result
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.runs import HeldOutScores
from ntbench.experiment.results.score_summary import ConstantResult
from ntbench.experiment.tracking.run_data import build_cell_run, build_model_run
from ntbench.report.formats.csv import build_csv_files
from ntbench.report.methods_paragraph import build_methods_paragraph
from ntbench.report.outline import build_document
from ntbench.report.tables.grid import build_grid_table
from ntbench.report.tables.models import build_model_table
from ntbench.report.tables.overview import build_overview_table
from ntbench.report.tables.targets import build_target_table
from tests.helpers.evaluations import CONSTANT_SCORES, NOISE, make_evaluation, make_experiments
from tests.helpers.experiments import DATA, FOLDS, read_fit_arrays, run_small_train

GIN_OPTIONS = {"models": ["gin"], "epochs": 1, "set": {"depth": 1, "width": 4}}
ITEM_COUNT = len(DATA)


def add_constant_result(evaluation, test_scores):
    folds = [HeldOutScores(test=score, test_without_twins=score) for score in test_scores]
    return evaluation.model_copy(update={"constant": ConstantResult(folds=folds)})


def read_csv_rows(evaluation, file_name):
    return list(csv.DictReader(build_csv_files([evaluation])[file_name].splitlines()))


def compute_rmse(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc", "average_precision"])
def test_constant_predictor_scores_like_dummy_classifier(metric):
    # The majority class of the first training set is the minority class of its test set.
    targets = np.zeros(ITEM_COUNT, int)
    targets[FOLDS[0].train[3:]] = 1
    for fold in FOLDS:
        targets[fold.test[:2]] = targets[fold.validation[:2]] = 0, 1
    features = np.zeros((ITEM_COUNT, 1))
    expected = []
    for fold in FOLDS:
        dummy = DummyClassifier().fit(features[fold.train], targets[fold.train])
        expected.append(get_scorer(metric)(dummy, features[fold.test], targets[fold.test]))

    result = run_small_train(DATA.with_task(Task(("0", "1"), metric=metric), targets), **GIN_OPTIONS)

    assert result.constant.test_scores == pytest.approx(expected)
    assert result.to_dict()["constant"]["mean"] == pytest.approx(np.mean(expected))
    assert result.summary.constant_mean.tolist() == pytest.approx([np.mean(expected)])
    assert result.folds.constant_test.tolist() == pytest.approx(expected)
    assert list(result.models) == result.summary.model.tolist() == ["gin"]


def test_grid_shows_constant_predictor_in_table_csv_and_mlflow():
    evaluation = run_small_train(**GIN_OPTIONS | {"set": {"depth": 1}, "grid": {"width": [4, 8]}}).evaluation
    expected = evaluation.constant.mean
    table = build_grid_table(evaluation)
    assert table.rows[-1][0] == "constant predictor"
    assert table.rows[-1][table.header.index("Test")].startswith(f"{100 * expected:.1f} ±")
    assert [float(row["constant_mean"]) for row in read_csv_rows(evaluation, "grid.csv")] == [expected] * 2
    for run in (
        build_model_run("gin", evaluation),
        build_cell_run("gin", evaluation.models["gin"].cells[0], evaluation),
    ):
        assert run.metrics["constant_accuracy"] == expected
        assert run.tags["constant"] == f"{100 * expected:.1f} %"


def test_tables_show_constant_predictor_only_if_record_has_it():
    without_constant = make_evaluation({"a": CONSTANT_SCORES}, dataset="OLD")
    with_constant = add_constant_result(make_evaluation({"a": CONSTANT_SCORES}), [0.6] * 10)
    assert build_model_table(with_constant).rows[-1][:2] == ["constant predictor", "60.0 ± 0.0"]
    assert build_overview_table([without_constant, with_constant]).rows[1] == ["constant predictor", "", "60.0 ± 0.0"]
    assert "constant predictor" not in str(list(build_document(make_experiments(without_constant))))


@pytest.mark.parametrize(
    ("task", "constant_score", "expected"),
    [
        (Task(("0", "1")), 0.69, ""),
        (Task(("0", "1")), 0.7 - 1e-15, "No model beats the constant predictor, whose accuracy is 70.0%."),
        (Task(("0", "1")), 0.8, "No model beats the constant predictor, whose accuracy is 80.0%."),
        (Task(kind="regression", metric="mae"), 0.69, ""),
        (Task(kind="regression", metric="mae"), 0.5, "No model beats the constant predictor, whose MAE is 0.5000."),
    ],
)
def test_verdict_states_that_no_model_beats_constant_predictor(task, constant_score, expected):
    evaluation = make_evaluation({"a": CONSTANT_SCORES, "b": 0.6 + NOISE}).model_copy(update={"task": task})
    assert add_constant_result(evaluation, [constant_score] * 10).verdict == expected


def test_each_target_is_reported_in_its_own_unit_and_only_where_trained(capsys):
    targets = np.random.default_rng(0).normal([5, 3000], [1, 1000], size=(ITEM_COUNT, 2))
    targets[FOLDS[0].train, 1] = np.nan
    task = Task(columns=("logp", "mass"), kind="regression", metric="rmse", standardized=True)

    result = run_small_train(DATA.with_task(task, targets), **GIN_OPTIONS)

    expected_scores = np.full((len(FOLDS), 2), np.nan)
    for fold_index, fold in enumerate(FOLDS):
        errors = read_fit_arrays(result, "gin", fold_index, 0)["predictions"] - targets[fold.test]
        for column in np.flatnonzero(np.isfinite(targets[fold.train]).any(axis=0) & np.isfinite(errors).any(axis=0)):
            expected_scores[fold_index, column] = compute_rmse(errors[np.isfinite(errors[:, column]), column])
    expected_means = np.nanmean(expected_scores, axis=0)
    assert result.targets["mean"].tolist() == pytest.approx(expected_means)
    assert result.targets.scored_folds.tolist() == np.isfinite(expected_scores).sum(axis=0).tolist()
    assert result.folds.test[0] == pytest.approx(expected_scores[0, 0] / targets[FOLDS[0].train, 0].std())

    json_rows = json.loads(json.dumps(result.to_dict(), allow_nan=False))["targets"]
    csv_rows = read_csv_rows(result.evaluation, "targets.csv")
    for rows in (json_rows, csv_rows):
        assert [float(row["mean"]) for row in rows] == pytest.approx(expected_means)
    assert build_target_table(result.evaluation).rows[1][-1].startswith("1 fold with too few training values")
    assert "which affected 'mass'" in build_methods_paragraph(result.evaluation).text
    print_result(result, result.folder)
    output = capsys.readouterr().out
    assert "Test standardized RMSE" in output
    assert f"{expected_means[1]:.0f}" in output
    assert "in the target's units" not in output


def test_censored_targets_are_scored_one_sided_and_counted():
    # All predictions are near the exact values, so they satisfy the bounds "> -100" and "< 100".
    targets = np.random.default_rng(0).normal(size=(ITEM_COUNT, 1))
    censoring = np.zeros((ITEM_COUNT, 1), np.int8)
    censoring[::10] = 1
    censoring[5::10] = -1
    targets = np.where(censoring, -100.0 * censoring, targets)
    data = replace(DATA.with_task(Task(kind="regression", metric="rmse"), targets), censoring=censoring)

    result = run_small_train(data, **GIN_OPTIONS)

    exact_scores = []
    for fold_index, fold in enumerate(FOLDS):
        errors = read_fit_arrays(result, "gin", fold_index, 0)["predictions"] - targets[fold.test]
        exact_scores.append(compute_rmse(errors[censoring[fold.test] == 0]))
        expected = compute_rmse(np.where(censoring[fold.test], 0, errors))
        assert result.folds.test[fold_index] == pytest.approx(expected)
    assert result.constant.mean < 2
    assert result.summary.without_bounds.tolist() == pytest.approx([np.mean(exact_scores)])
    table = build_model_table(result.evaluation)
    model_cell, constant_cell = (float(row[table.header.index("Without bounds")]) for row in table.rows)
    assert model_cell == pytest.approx(np.mean(exact_scores), rel=1e-3)
    assert constant_cell > result.constant.mean
    assert "12 censored target values as bounds" in build_methods_paragraph(result.evaluation).text
    assert any("one-sided for 12" in note for note in build_model_table(result.evaluation).notes)


def test_stored_cell_comparisons_are_derived_again_from_scores():
    evaluation = run_small_train(grid={"depth": [1, 2]}, set={"width": 4}, epochs=1).evaluation
    stored = json.loads(evaluation.model_dump_json())
    stored["models"]["dag-mlp"]["cells"][0]["comparison"]["interval"] = [1, 2]
    assert Evaluation.model_validate_json(json.dumps(stored)) == evaluation
