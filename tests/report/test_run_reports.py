"""Reports of experiments that are actually trained."""

import inspect
import shutil
import typing
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import ntbench
from ntbench import NtbenchError
from tests.helpers.evaluations import MARKUP_NAME
from tests.helpers.experiments import FOLDS, GRAPHS, TARGETS, run_small_train, run_small_tune, write_splits_file
from tests.helpers.graphs import build_graph_set


@pytest.mark.with_report
def test_tune_writes_report_that_matches_result_and_is_reproducible_from_moved_record():
    result = run_small_tune(trials=4, name=MARKUP_NAME)
    report_directory = result.report.parent
    for file_name, expected in (("folds.csv", result.folds), ("trials.csv", result.trials)):
        actual = pd.read_csv(report_directory / file_name)
        assert actual.validation.tolist() == pytest.approx(expected.validation.tolist(), abs=1e-12)
    repeats = pd.read_csv(report_directory / "repeats.csv")
    fold_means = repeats.groupby(["model", "fold"], sort=False).test.mean()
    assert fold_means.tolist() == pytest.approx(result.folds.test.tolist(), abs=1e-12)
    (row,) = pd.read_csv(report_directory / "comparisons.csv").itertuples()
    assert (row.interval_low, row.interval_high) == pytest.approx(result.comparisons[0].interval)
    chart_names = ["differences", "k-by-depth", "history", "importance", "learning-curves", "score-by-time", "dag-size"]
    chart_names.append("validation-by-time")
    expected_files = {f"{name}.{extension}" for name in chart_names for extension in ("svg", "pdf")}
    assert {path.name for path in report_directory.glob("figures/*")} == expected_files

    expected_html = result.report.read_text()
    shutil.move("ntbench-runs", "moved")
    assert ntbench.write_report(MARKUP_NAME, workspace="moved").read_text() == expected_html


def test_recorded_dag_sizes_match_build_dag():
    data = build_graph_set(GRAPHS, TARGETS).without_edge_features()
    result = run_small_train(grid={"k": "0,2", "depth": "2,3"}, epochs=1, no_baseline=True)
    for cell in result.models["dag-mlp"].cells:
        dag = ntbench.build_dag(data, readout="all", **cell.values)
        assert cell.fits[0].dag == (dag.num_nodes, dag.num_edges)


def find_test_duplicates(graphs, fold):
    """Return whether each test graph is isomorphic to a training or validation graph of `fold`, labels included."""
    seen_graphs = [graphs[index] for index in (*fold.train, *fold.validation)]
    return np.array(
        [
            any(nx.is_isomorphic(graphs[index], seen_graph, node_match=dict.__eq__) for seen_graph in seen_graphs)
            for index in fold.test
        ]
    )


def test_duplicate_fraction_and_score_without_duplicates_match_networkx():
    graphs = [GRAPHS[index % 44] for index in range(len(GRAPHS))]
    result = run_small_train(build_graph_set(graphs, TARGETS), no_baseline=True)

    duplicate_masks = [find_test_duplicates(graphs, fold) for fold in FOLDS]
    expected_fraction = np.concatenate(duplicate_masks).mean()
    expected_scores = []
    for fold_index, (fold, is_duplicate) in enumerate(zip(FOLDS, duplicate_masks, strict=True)):
        predictions = np.load(next(result.folder.glob(f"fits/*/fold-{fold_index}/*.npz")))["predictions"]
        is_correct = predictions.argmax(axis=1) == TARGETS[fold.test]
        expected_scores.append(is_correct[~is_duplicate].mean())

    assert expected_fraction > 0
    assert result.to_dict()["twins"] == pytest.approx(expected_fraction)
    assert result.summary.without_twins[0] == pytest.approx(np.mean(expected_scores))
    assert f"{100 * expected_fraction:.1f}% of the test graphs" in ntbench.write_report().read_text()


@pytest.mark.with_report
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"models": "nt-oa"}, id="kernel"),
        pytest.param({"models": "no-structure"}, id="no depth"),
        pytest.param({"grid": {"pooling": "sum,mean"}}, id="grid without k"),
    ],
)
def test_train_writes_report_for_one_split_and_one_epoch(options):
    result = run_small_train(splits=write_splits_file(FOLDS[:1]), epochs=1, **options)
    assert "A single split allows no significance test with one seed." in result.report.read_text()


def test_write_report_rejects_unknown_name_unwritable_directory_and_corrupt_record():
    result = run_small_train(name="mine", epochs=1, no_baseline=True)
    with pytest.raises(NtbenchError, match="Did you mean 'mine'"):
        ntbench.write_report("mime")

    Path("regular-file").touch()
    with pytest.raises(NtbenchError, match="Cannot write"):
        ntbench.write_report(out="regular-file")

    next(result.folder.glob("results/*")).write_text("{}")
    with pytest.raises(NtbenchError, match=r"Cannot read .*results"):
        ntbench.write_report()


@pytest.mark.parametrize("function_name", ["write_report", "draw_trees"])
def test_public_function_has_resolvable_annotations(function_name):
    function = getattr(ntbench, function_name)
    assert set(typing.get_type_hints(function)) == {*inspect.signature(function).parameters, "return"}
