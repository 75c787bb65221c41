"""Finding the user's own split among the columns."""

import re
from pathlib import Path

import numpy as np
import pytest

from ntbench import NtbenchError, load_dataset
from ntbench.data.graphs.folds import Fold, format_splits
from ntbench.data.splitting.partition import make_partition
from tests.helpers.dataset_contents import list_folds, list_input_names
from tests.helpers.vertex_tables import build_path_edges, write_tables

SUBSETS = np.resize([0, 0, 0, 1, 2], 60)
EXPECTED_FOLDS = [[np.flatnonzero(subset == SUBSETS).tolist() for subset in range(3)]]
NAMES = np.array(["train", "val", "test"])[SUBSETS]


def load(columns, **options):
    columns = {"y": np.arange(60) % 2, "size": np.random.default_rng(0).random(60), **columns}
    return load_dataset(write_tables(columns, build_path_edges(1, 60)), **options)


def partition(data, splits_path=None):
    return make_partition(data, splits_path, None, default_fold_count=10, seed=0)


@pytest.mark.parametrize(
    "columns",
    [
        {"split": NAMES},
        {"Model": np.array(["Training set", "DEV", "hold-out"])[SUBSETS]},
        {"Train_Mask": SUBSETS == 0, "Val_Mask": SUBSETS == 1, "Test_Mask": SUBSETS == 2},
        {"isTrain": np.where(SUBSETS == 0, "yes", "no"), "isValid": np.where(SUBSETS == 1, "x", "")},
        {"part": np.array(["train", "eval", "test"])[SUBSETS]},
        {"train_idx": SUBSETS == 0, "val_idx": SUBSETS == 1, "test_idx": SUBSETS == 2},
        {"set": NAMES, "usage": NAMES, "train_mask": SUBSETS == 0},
    ],
    ids=" ".join,
)
def test_split_columns_are_default_split_and_no_features(columns):
    data = load(columns)
    assert list_folds(partition(data).folds) == EXPECTED_FOLDS
    assert list_input_names(data, "vertex") == ["size"]

    data = load(columns, split_column="none")
    assert partition(data).source == "stratified"
    assert list_input_names(data, "vertex") == ["size"]


@pytest.mark.parametrize(
    "columns",
    [
        {"cv_fold": np.arange(60) // 30 + 1},
        {"fold": np.repeat(["Fold 1", "Fold 2"], 30)},
        {"run1": np.repeat(["test", "train"], 30), "run2": np.repeat(["train", "test"], 30)},
        {"test_mask_0": np.arange(60) < 30, "test_mask_1": np.arange(60) >= 30},
    ],
    ids=" ".join,
)
def test_fold_ids_and_numbered_columns_define_several_folds(columns):
    assert [fold.test.tolist() for fold in partition(load(columns)).folds] == [list(range(30)), list(range(30, 60))]


@pytest.mark.parametrize(
    "columns",
    [
        {"vehicle": np.resize(["train", "bus", "car"], 60)},
        {"department": np.resize(["Training", "Dev", "Sales", "Legal", "Support"], 60)},
        {"arm": np.resize(["test", "control", ""], 60)},
        {"fold_change": np.resize([2, 4, 8], 60)},
        {"test": SUBSETS == 0},
        {"is_valid": SUBSETS == 0},
        {"is_Te": SUBSETS == 0},
    ],
    ids=" ".join,
)
def test_ordinary_columns_are_not_splits(columns):
    data = load(columns)
    assert partition(data).source == "stratified"
    assert set(list_input_names(data, "vertex")) == {"size", *columns}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"set": ["tset", *NAMES[1:]]}, "nodes.csv, line 2: expected train, validation or test, got 'tset'"),
        ({"random": NAMES, "temporal": NAMES[::-1]}, "'random' and 'temporal' define different splits"),
        ({"train": SUBSETS < 2, "test": SUBSETS > 0}, "line 5: this row is in 'train' and 'test'"),
        ({"part": np.resize(["train", "train", "test1", "test2"], 60)}, "got 'test1'"),
        ({"part": np.resize(["train", "test", "other", "other", "other"], 60)}, "got 'other'"),
        ({"part": np.where(SUBSETS == 2, "test", "")}, "has an empty training set"),
        ({"fold": np.resize(list("ABC"), 60)}, "has the values A, B, C, which do not identify"),
        ({"data_split": SUBSETS}, "has the values 0, 1, 2, which do not identify"),
        ({"split": SUBSETS}, "has the values 0, 1, 2, which do not identify"),
    ],
)
def test_ambiguous_split_is_rejected_unless_new_folds_are_requested(columns, message):
    with pytest.raises(NtbenchError, match=f"{re.escape(message)}.*--split-column none"):
        load(columns)
    assert partition(load(columns, split_column="none")).source == "stratified"


def test_splits_file_overrides_inferred_split():
    folds = [Fold(np.arange(40), np.arange(40, 50), np.arange(50, 60))]
    Path("folds.json").write_text(format_splits(folds))
    assert list_folds(partition(load({"set": NAMES}), Path("folds.json")).folds) == list_folds(folds)


def test_split_column_of_graph_table_is_not_target():
    graph_columns = {"graph": np.arange(60), "part": NAMES, "toxic": np.arange(60) % 2}
    directory = write_tables({"graph": np.arange(120) // 2}, build_path_edges(60, 2), graph_columns=graph_columns)
    data = load_dataset(directory)
    assert data.task.columns == ("toxic",)
    assert list_folds(partition(data).folds) == EXPECTED_FOLDS


def test_split_column_of_smiles_table_is_not_target():
    rows = [f"{'C' * (index + 1)},{name},{index / 7}" for index, name in enumerate(NAMES)]
    Path("assay.csv").write_text("\n".join(["smiles,part,potency", *rows]))
    data = load_dataset("assay.csv")
    assert data.task.columns == ("potency",)
    assert list_folds(partition(data).folds) == EXPECTED_FOLDS


def test_none_overrides_supplied_split():
    assert len(partition(load_dataset("RingTransfer")).folds) == 1
    assert len(partition(load_dataset("RingTransfer", split_column="none")).folds) == 10


def test_edge_column_does_not_split_vertices_of_single_graph():
    directory = write_tables({"y": np.arange(61) % 2}, build_path_edges(1, 61), {"is_train": SUBSETS == 0})
    assert partition(load_dataset(directory)).source == "stratified"
