"""Experiments with one split, from the stored predictions to the verdict."""

import json

import numpy as np
import pytest

import ntbench
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.report.methods_paragraph import build_methods_paragraph
from tests.helpers.experiments import FOLDS, read_fit_arrays, run_small_train, write_splits_file
from tests.helpers.graphs import build_graph_set
from tests.helpers.tasks import GRAPHS, TASKS

KERNELS = {"models": "nt-oa", "against": "wl-subtree", "no_baseline": True}
SPLIT = np.array(["train", "validation", "test"]).repeat(15)


def test_jackknife_scores_match_stored_predictions_and_survive_resuming():
    targets = np.random.default_rng(0).normal(size=len(GRAPHS))
    data = build_graph_set(GRAPHS, targets, split=SPLIT, groups=np.arange(len(GRAPHS)) // 3, metric="mae")
    result = ntbench.train(data, repeats=2, epochs=1, jobs=1)

    arrays = read_fit_arrays(result, "gin", fold_index=0, repeat=1)
    group_errors = abs(arrays["predictions"][:, 0] - targets[arrays["graphs"]]).reshape(5, 3).mean(axis=1)
    expected = [np.delete(group_errors, group).mean() for group in range(5)]
    assert sorted(result.models["gin"].folds[0].jackknife.scores[1]) == pytest.approx(sorted(expected))
    assert "significant on this split" in result.verdict
    assert "a jackknife over 5 blocks" in build_methods_paragraph(result.evaluation).text
    assert ntbench.train(data, repeats=2, epochs=1, jobs=1).comparisons == result.comparisons


def test_vertices_of_one_graph_share_a_block():
    data = TASKS["vertices of many graphs"].data
    splits = write_splits_file([FOLDS[0].filter(np.arange(60) < len(data))])
    result = run_small_train(data, splits=splits, repeats=2, epochs=1)
    test_graph_count = len(json.loads(splits.read_text())[0]["test"])
    assert len(result.models["gin"].folds[0].jackknife.scores[0]) == test_graph_count


def test_grid_cells_are_tested_and_record_without_jackknife_has_no_test():
    result = run_small_train(splits=write_splits_file(FOLDS[:1]), repeats=2, epochs=1, grid={"depth": [1, 2]})
    assert all(cell.comparison.interval for cell in result.models["dag-mlp"].cells)

    stored = result.evaluation.model_dump()
    assert Evaluation.model_validate(stored).comparisons == result.comparisons
    for model in stored["models"].values():
        del model["folds"][0]["jackknife"]
    assert "allows no significance test" in Evaluation.model_validate(stored).verdict


@pytest.mark.parametrize(("repeats", "expected"), [(1, "Raise --repeats"), (2, "significant on this split")])
def test_kernels_are_tested_with_two_repeats(repeats, expected):
    data = build_graph_set(GRAPHS, np.random.default_rng(0).normal(size=len(GRAPHS)), split=SPLIT)
    assert expected in ntbench.train(data, repeats=repeats, jobs=1, **KERNELS).verdict
