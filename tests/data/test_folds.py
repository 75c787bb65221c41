"""Stratified folds, and the JSON files that store folds."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench import NtbenchError
from ntbench.data.graphs.folds import format_splits, read_splits
from ntbench.data.splitting.kfold import make_stratified_folds

CLASS_COUNT = 31


def make_splits_text(seed):
    return format_splits(make_stratified_folds(np.arange(40) % 2, fold_count=4, seed=seed))


def make_fold_entry(train=(0, 1), validation=(2,), test=(3,)):
    return {"test": test, "model_selection": [{"train": train, "validation": validation}]}


@given(st.lists(st.integers(0, CLASS_COUNT - 1), min_size=10, max_size=200), st.integers(2, 10), st.integers(0, 99))
def test_stratified_folds_partition_items_and_preserve_class_proportions(targets, fold_count, seed):
    targets = np.array(targets)
    all_items = list(range(len(targets)))

    def count_classes(items):
        return np.bincount(targets[items], minlength=CLASS_COUNT)

    folds = make_stratified_folds(targets, fold_count, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == all_items
    for fold in folds:
        non_test = [*fold.train, *fold.validation]
        assert sorted([*non_test, *fold.test]) == all_items
        assert len(fold.validation) > 0
        assert abs(len(fold.validation) - len(non_test) / 10) < 1
        assert abs(count_classes(fold.test) - count_classes(all_items) / fold_count).max() < 1
        assert abs(count_classes(fold.validation) - count_classes(non_test) / 10).max() < 1


def test_stratified_folds_are_determined_by_seed():
    assert make_splits_text(seed=0) == make_splits_text(seed=0)
    assert make_splits_text(seed=0) != make_splits_text(seed=1)


@pytest.mark.parametrize(("graph_count", "fold_count"), [(9, 10), (3, 3), (5, 2)])
def test_stratified_folds_reject_too_few_graphs(graph_count, fold_count):
    with pytest.raises(NtbenchError, match=f"{graph_count} graphs are too few for {fold_count} folds"):
        make_stratified_folds(np.arange(graph_count) % 2, fold_count, seed=0)


def test_read_splits_round_trips_file_with_byte_order_mark():
    expected = make_splits_text(seed=0)
    path = Path("folds.json")
    path.write_text(expected, encoding="utf-8-sig")
    assert format_splits(read_splits(path, unit_count=40)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([make_fold_entry(), make_fold_entry(test=[1])], "fold 1: graph 1 is in 'train' and again in 'test'"),
        ([make_fold_entry(validation=[3])], "graph 3 is in 'validation' and again in 'test'"),
        ([make_fold_entry(test=[4])], "graph 4 is out of range; expected 0 to 3"),
        ([make_fold_entry(test=[-1])], "graph -1 is out of range; expected 0 to 3"),
        ([make_fold_entry(validation=[])], "validation list should have at least 1 item"),
        ([make_fold_entry(test=[2.5])], "should be a valid integer"),
        ([{"test": [3]}], "'model_selection' is missing"),
        ([], "contains no folds"),
        ("[1,\n2", "line 2: not valid JSON"),
    ],
)
def test_read_splits_rejects_leaking_or_malformed_folds(content, message):
    path = Path("folds.json")
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(NtbenchError, match=message):
        read_splits(path, unit_count=4)
