"""Grids: their values, the deduplication of cells, and the selection and comparison of cells."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch

import ntbench
from ntbench import NtbenchError
from ntbench.backend import dgl
from ntbench.data.graphs.folds import get_fold_sizes
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.results.statistics import compare_models
from ntbench.experiment.search.value_parsing import parse_grid_values
from ntbench.models.neural.neural_model import NeuralModel
from tests.helpers.experiments import DATA, FOLDS, GRAPHS, TARGETS, run_small_train, run_small_tune, write_splits_file
from tests.helpers.graphs import add_labels, build_graph_set

# Stars have diameter 2, like the IMDB graphs, so their 0-NTs stop growing at depth 2.
STARS = build_graph_set([add_labels(nx.star_graph(2 + index % 5)) for index in range(len(TARGETS))], TARGETS)


def plan_cells(data, **options):
    """Return the cells of the first model, by title."""
    plan = make_plan(data, TrainOptions.parse(options))
    return {cell.title: cell for cell in plan.models[0].cells}


def list_trained_titles(cells):
    return [title for title, cell in cells.items() if cell.is_trained]


def get_same_dag_links(cells):
    return {title: cell.same_dag for title, cell in cells.items() if cell.same_dag is not None}


@pytest.mark.parametrize("specification", ["full, 2..4,0", [0, "2..4", "full"], ("full", 4, 3, 2, 0)])
def test_parse_grid_values_expands_ranges_and_sorts(specification):
    actual = parse_grid_values("k", specification)
    assert [str(value) for value in actual] == ["0", "2", "3", "4", "full"]


def test_cells_with_identical_pooled_trees_are_trained_once():
    cells = plan_cells(STARS, grid={"depth": "1..4"}, set={"k": 0, "readout": "last"})
    assert get_same_dag_links(cells) == {"depth=3": {"depth": 2}, "depth=4": {"depth": 2}}
    assert list_trained_titles(cells) == ["depth=1", "depth=2"]


def test_cells_with_identical_pooled_trees_are_all_trained_under_a_parameter_budget():
    cells = plan_cells(STARS, grid={"depth": "2..3"}, set={"k": 0, "readout": "last", "max_parameters": 5000})
    assert get_same_dag_links(cells) == {"depth=3": {"depth": 2}}
    assert list_trained_titles(cells) == ["depth=2", "depth=3"]


def test_cell_with_same_dag_but_different_pooled_trees_is_trained():
    cell = plan_cells(STARS, grid={"depth": "2..3"}, set={"k": 0, "readout": "all"})["depth=3"]
    assert cell.same_dag == {"depth": 2}
    assert cell.is_trained


def test_cells_that_differ_in_dag_or_width_are_all_trained():
    cells = plan_cells(STARS, grid={"depth": "2..3", "width": "8,16"}, set={"k": 2})
    assert list_trained_titles(cells) == list(cells)


def test_kernel_cells_with_same_dag_and_depth_are_trained_once():
    cells = plan_cells(STARS, models="nt-oa", grid={"k": "0,1", "depth": "2,3"})
    assert list_trained_titles(cells) == ["k=0 depth=2", "k=0 depth=3"]


def test_backbone_that_reads_depth_is_trained_at_every_depth():
    @ntbench.register_backbone("scaled")
    def build_scaled_layer(width: int, depth: int):
        return dgl.nn.GINConv(torch.nn.Linear(width, width), init_eps=1 / depth)

    # With `readout="last"`, these two cells would be equivalent for a layer that does not read the depth.
    fixed_params = {"k": 0, "readout": "last", "width": 8}
    cells = plan_cells(STARS, models="dag-scaled", no_baseline=True, grid={"depth": "2,3"}, set=fixed_params, jobs=1)
    assert cells["depth=3"].is_trained


def test_imdb_cells_share_dag_once_trees_stop_growing(real_data):
    cells = plan_cells(ntbench.load_dataset("IMDB-BINARY"), grid={"k": "0,1", "depth": "2..4"})
    assert get_same_dag_links(cells) == {
        "k=0 depth=3": {"k": 0, "depth": 2},
        "k=0 depth=4": {"k": 0, "depth": 2},
        "k=1 depth=4": {"k": 1, "depth": 3},
    }


def test_grid_trains_distinct_cells_once_per_fold_and_baseline_once_per_depth(monkeypatch):
    original_fit = NeuralModel.fit
    fit_counts = Counter()

    def count_fit(model, prepared, params, *args):
        fit_counts[model.name, getattr(params, "k", None), params.depth] += 1
        return original_fit(model, prepared, params, *args)

    monkeypatch.setattr(NeuralModel, "fit", count_fit)
    folds = FOLDS[:2]
    options = {"grid": {"k": [0, 2, "full"], "depth": range(2, 4)}, "splits": write_splits_file(folds), "epochs": 1}
    dag_mlp_cells = [("dag-mlp", k, depth) for k, depth in [(0, 2), (0, 3), (2, 2), (2, 3), ("full", 3)]]
    gin_cells = [("gin", None, 2), ("gin", None, 3)]
    expected_counts = dict.fromkeys(dag_mlp_cells + gin_cells, len(folds))

    result = run_small_train(**options)
    assert fit_counts == expected_counts
    shared_cells = result.grid.query("same_model")[["k", "depth", "same_dag"]]
    assert shared_cells.to_dict("records") == [{"k": "full", "depth": 2, "same_dag": "k=2 depth=2"}]

    resumed_result = run_small_train(**options)
    assert resumed_result.grid.equals(result.grid)
    assert fit_counts == expected_counts


def test_cell_equals_separate_run_and_is_compared_with_baseline_at_same_depth():
    grid_result = run_small_train(grid={"k": "0,1", "depth": "1,2"}, epochs=1)
    separate_result = run_small_train(set={"k": 1, "depth": 2}, epochs=1)
    (separate_comparison,) = separate_result.comparisons

    cell = grid_result.models["dag-mlp"].cells[-1]
    assert cell.values == {"k": 1, "depth": 2}
    assert cell.test_scores == separate_result.models["dag-mlp"].test_scores
    assert cell.comparison.difference == pytest.approx(separate_comparison.difference)
    assert cell.comparison.interval is not None

    # At depth 1, k=0 and k=1 are equivalent, so Holm's adjustment counts three comparisons.
    scores = {
        f"{name} {model_cell.title}": model_cell.test_scores
        for name, model in grid_result.models.items()
        for model_cell in model.cells
    }
    pairs = [(f"dag-mlp k={k} depth={depth}", f"gin depth={depth}") for k, depth in [(0, 1), (0, 2), (1, 2)]]
    expected = compare_models(scores, pairs, get_fold_sizes(FOLDS))[-1]
    assert cell.comparison.p_value == expected.p_value
    assert cell.comparison.interval == expected.interval


def test_cell_is_not_compared_with_baseline_of_different_depth():
    grid = {"dag-mlp.depth": np.arange(1, 3)}
    result = run_small_train(grid=grid, set={"gin.depth": 2}, splits=write_splits_file(FOLDS[:1]), epochs=1)
    depth_1_cell, depth_2_cell = result.models["dag-mlp"].cells
    assert depth_1_cell.comparison is None
    assert depth_2_cell.comparison is not None
    assert "grid={'dag-mlp.depth': [1, 2]}" in result.evaluation.commands[0]


def test_fold_selects_cell_on_its_validation_set_only():
    options = {"grid": {"depth": "1..2", "lr": [0.001, 0.03]}, "no_baseline": True, "epochs": 2}
    result = run_small_train(**options)
    model = result.models["dag-mlp"]
    for fold_index, fold in enumerate(model.folds):
        candidates = [cell.folds[fold_index] for cell in model.cells]
        assert fold in candidates
        assert fold.validation == max(candidate.validation for candidate in candidates)
    assert any(fold.params != model.folds[0].params for fold in model.folds)
    (best_cell_score,) = result.grid.query("winner").validation
    assert best_cell_score == pytest.approx(result.grid.validation.max())

    flipped_targets = TARGETS.copy()
    flipped_targets[FOLDS[0].test] = 1 - TARGETS[FOLDS[0].test]
    flipped_data = build_graph_set(GRAPHS, flipped_targets)
    flipped_result = run_small_train(flipped_data, splits=write_splits_file(FOLDS[:1]), **options)
    (flipped_fold,) = flipped_result.models["dag-mlp"].folds
    assert flipped_fold.params == model.folds[0].params
    assert flipped_fold.test == pytest.approx(1 - model.folds[0].test)


@pytest.mark.with_report
def test_grid_continues_after_too_large_and_diverged_cells():
    grid = {"depth": "1,4", "lr": "0.01,1e30"}
    result = run_small_train(grid=grid, set={"max_dag_size": 500, "norm": "none"}, no_baseline=True)
    assert result.grid.state.tolist() == ["complete", "diverged", "too large", "too large"]
    assert result.grid["mean"].notna().tolist() == [True, False, False, False]
    assert result.grid.winner.tolist() == [True, False, False, False]
    report_html = result.report.read_text()
    assert "Lower depth or k" in report_html
    assert "grid (4 for dag-mlp)" in report_html
    assert "left out (3 for dag-mlp)" in report_html


def test_grid_raises_if_all_cells_fail():
    with pytest.raises(NtbenchError, match=r"All 2 cells of dag-mlp failed.*Lower depth or k"):
        run_small_train(grid={"depth": "4,5"}, set={"max_dag_size": 500}, no_baseline=True)


def test_tune_rejects_grid():
    with pytest.raises(NtbenchError, match="`grid` is an option of `train`"):
        run_small_tune(DATA, grid={"k": [0, 1]})
