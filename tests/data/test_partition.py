"""`make_partition`: grouped folds, split columns and split files."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench import GraphSet, NtbenchError
from ntbench.data.splitting.partition import make_partition
from tests.helpers.graphs import build_graph_set, build_single_vertex_graphs, generate_molecules

GRAPHS, _ = generate_molecules(20)
VERTEX_GRAPHS = np.arange(len(GRAPHS)).repeat([len(graph) for graph in GRAPHS])
VERTEX_TASK_DATA = build_graph_set(GRAPHS, np.arange(len(VERTEX_GRAPHS)) % 3, level="vertex")


@pytest.fixture(scope="module")
def grouped_data():
    """1,000 graphs in about 300 groups, a fifth of which are positive."""
    groups = np.random.default_rng(0).integers(300, size=1000)
    return build_single_vertex_graphs((groups % 5 == 0).astype(int), groups=groups)


@pytest.fixture(scope="module")
def five_positives():
    return build_single_vertex_graphs((np.arange(100) < 5).astype(int), task="binary")


def make_folds(data, fold_count=None, seed=0, splits_path=None):
    return make_partition(data, splits_path, fold_count, default_fold_count=10, seed=seed).folds


def get_sorted_indices(fold):
    return sorted([*fold.train, *fold.validation, *fold.test])


def assert_each_group_is_in_one_subset(fold, item_groups):
    fold_groups = fold.map(lambda items: np.unique(item_groups[items]))
    assert get_sorted_indices(fold_groups) == np.unique(item_groups).tolist()


@given(st.lists(st.integers(1, 12), min_size=12, max_size=60), st.integers(2, 6), st.integers(0, 99))
def test_grouped_folds_keep_groups_together_and_test_each_labeled_item_once(group_sizes, fold_count, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(len(group_sizes)).repeat(group_sizes))
    labeled_items = list(range(len(groups)))
    # One more item, in group 0, has no target.
    targets = np.append(rng.normal(size=len(groups)), np.nan)
    group_names = [f"site {group}" for group in [*groups, 0]]

    folds = make_folds(build_single_vertex_graphs(targets, groups=group_names), fold_count, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == labeled_items
    for fold in folds:
        assert get_sorted_indices(fold) == labeled_items
        assert_each_group_is_in_one_subset(fold, groups)


def test_grouped_folds_are_balanced_and_stratified(grouped_data):
    for fold in make_folds(grouped_data):
        assert len(fold.test) == pytest.approx(100, abs=2)
        assert len(fold.validation) == pytest.approx(90, abs=2)
        assert grouped_data.targets[fold.test].mean() == pytest.approx(grouped_data.targets.mean(), abs=0.015)


def test_grouped_folds_depend_on_seed(grouped_data):
    assert make_folds(grouped_data, seed=0)[0].test.tolist() != make_folds(grouped_data, seed=1)[0].test.tolist()


def test_roc_auc_folds_have_rare_class_in_every_subset(five_positives):
    for fold in make_folds(five_positives, fold_count=5):
        for items in (fold.train, fold.validation, fold.test):
            assert set(five_positives.targets[items]) == {0, 1}


def test_roc_auc_rejects_more_folds_than_positives(five_positives):
    with pytest.raises(NtbenchError, match=r"'test' has only one of them\. Lower --folds"):
        make_folds(five_positives, fold_count=10)


def test_vertex_task_on_many_graphs_is_split_by_graph():
    for fold in make_folds(VERTEX_TASK_DATA, fold_count=4):
        assert_each_group_is_in_one_subset(fold, VERTEX_GRAPHS)


def test_splits_file_of_vertex_task_on_many_graphs_lists_graphs():
    path = Path("splits.json")
    path.write_text(json.dumps({"test": [0], "model_selection": [{"train": [1, 2], "validation": [19]}]}))
    (fold,) = make_folds(VERTEX_TASK_DATA, splits_path=path)
    assert set(VERTEX_GRAPHS[fold.train]) == {1, 2}
    assert set(VERTEX_GRAPHS[fold.validation]) == {19}
    assert set(VERTEX_GRAPHS[fold.test]) == {0}


@pytest.mark.parametrize(
    ("targets", "item_count"),
    [
        pytest.param(np.tile(np.arange(30), 2) / 7, 30, id="equal targets on reverse edges"),
        pytest.param(np.arange(60) / 7, 60, id="different targets on reverse edges"),
    ],
)
def test_edge_task_on_one_graph_keeps_edge_and_reverse_together(targets, item_count):
    cycle = np.c_[np.arange(30), np.roll(np.arange(30), 1)]
    edges = np.concatenate([cycle, cycle[:, ::-1]])
    data = GraphSet.from_edges(edges, np.zeros(30), targets, level="edge")
    np.testing.assert_array_equal(data.edge_items.endpoints, edges[:item_count])
    np.testing.assert_array_equal(data.targets[:, 0], targets[:item_count])

    undirected_edge_ids = np.arange(item_count) % 30
    for fold in make_folds(data, fold_count=5):
        assert_each_group_is_in_one_subset(fold, undirected_edge_ids)


def test_split_column_of_subset_names_defines_one_fold():
    split = ["Train"] * 30 + ["VALID"] * 4 + [None] + ["test"] * 5
    (fold,) = make_folds(build_single_vertex_graphs(np.arange(40) % 2, split=split))
    assert fold.train.tolist() == list(range(30))
    assert fold.validation.tolist() == [30, 31, 32, 33]
    assert fold.test.tolist() == [35, 36, 37, 38, 39]


def test_split_column_of_fold_ids_holds_out_validation_sets():
    split = np.repeat([-1, 0, 1, 2], 10)
    folds = make_folds(build_single_vertex_graphs(np.arange(40) % 2, split=split))
    assert [fold.test.tolist() for fold in folds] == [list(range(10, 20)), list(range(20, 30)), list(range(30, 40))]
    for fold in folds:
        assert get_sorted_indices(fold) == list(range(40))
        assert 2 <= len(fold.validation) <= 4


@pytest.mark.parametrize(
    ("options", "fold_count", "message"),
    [
        (
            {"split": ["train"] * 10 + ["tset", "test"]},
            None,
            "split[10]: expected train, validation or test, got 'tset'",
        ),
        ({"split": ["train"] * 12}, None, "has an empty test set"),
        ({"split": np.arange(12) // 4}, 5, "--folds is 5, but the split column has 3"),
        ({"split": np.arange(12) // 4, "groups": np.arange(12) // 3}, None, "divides 1 of the groups of 'groups'"),
        ({"groups": np.arange(12) // 4}, 5, "3 groups of 'groups' are too few for 5 folds"),
        ({"groups": ["a"] * 11 + [None]}, 2, "groups[11]: the group id in column 'groups' is missing"),
    ],
)
def test_invalid_split_or_groups_are_rejected(options, fold_count, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        make_folds(build_single_vertex_graphs(np.arange(12) % 2, **options), fold_count)
