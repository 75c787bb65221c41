"""The split files of OGB and Geom-GCN."""

import os
import re
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import torch

from ntbench import NtbenchError, load_dataset
from tests.helpers.dataset_contents import list_folds
from tests.helpers.file_variants import write_files
from tests.helpers.graphs import zip_directory

OGB = {
    "raw/num-node-list.csv": "2\n" * 4,
    "raw/num-edge-list.csv": "1\n" * 4,
    "raw/edge.csv": "0,1\n" * 4,
    "raw/graph-label.csv": "1\n0\n1\n0\n",
}
SPLIT = {"train": [3, 0], "valid": [2], "test": [1]}
OGB_FOLDS = [[[0, 3], [2], [1]]]
CORNELL_FOLD = [[0], [1], [2]]
TEXAS_FOLD = [[2], [1], [0]]


def serialize_split(split, convert=list):
    buffer = BytesIO()
    torch.save({key: convert(indices) for key, indices in split.items()}, buffer)
    return buffer.getvalue()


def convert_to_numpy_1(content):
    buffer = BytesIO()
    with zipfile.ZipFile(BytesIO(content)) as original, zipfile.ZipFile(buffer, "w") as converted:
        for name in original.namelist():
            converted.writestr(name, original.read(name).replace(b"numpy._core", b"numpy.core"))
    return buffer.getvalue()


def make_index_files(directory, split):
    return {f"{directory}/{key}.csv": "".join(f"{index}\n" for index in indices) for key, indices in split.items()}


def make_graph_files(directory):
    return {
        f"{directory}/out1_node_feature_label.txt": "node_id\tfeature\tlabel\n0\t1,0\t0\n1\t0,1\t1\n2\t1,1\t0\n",
        f"{directory}/out1_graph_edges.txt": "node_id\tnode_id\n0\t1\n2\t1\n",
    }


def make_mask_file(prefix, fold, vertex_count=3):
    train, validation, test = (np.isin(np.arange(vertex_count), subset) for subset in fold)
    buffer = BytesIO()
    np.savez(buffer, train_mask=train, val_mask=validation, test_mask=test)
    return {f"{prefix}_split_0.6_0.2_0.npz": buffer.getvalue()}


def load_folds(path, **options):
    return list_folds(load_dataset(path, **options).split_config.folds)


@pytest.mark.parametrize(
    "content",
    [
        serialize_split(SPLIT),
        serialize_split(SPLIT, torch.tensor),
        serialize_split(SPLIT, np.array),
        serialize_split(SPLIT, lambda indices: np.array(indices, np.uint32)[:, None]),
        convert_to_numpy_1(serialize_split(SPLIT, np.array)),
    ],
    ids=["lists", "tensors", "arrays", "columns", "NumPy 1"],
)
def test_ogb_reader_prefers_split_dictionary(content):
    index_files = make_index_files("split/time", {"train": [1], "valid": [2], "test": [3]})
    assert load_folds(write_files("toy", OGB | index_files | {"split/time/split_dict.pt": content})) == OGB_FOLDS


def test_ogb_reader_runs_no_code_from_split_dictionary():
    class DirectoryMaker:
        def __reduce__(self):
            return os.mkdir, ("marker",)

    content = serialize_split(SPLIT, lambda indices: DirectoryMaker())
    with pytest.raises(NtbenchError, match=r"Replace the file with train\.csv"):
        load_dataset(write_files("toy", OGB | {"split/time/split_dict.pt": content}))
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"split_dict.pt": serialize_split(SPLIT)[:-30]}, "expected a dictionary"),
        ({"split_dict.pt": serialize_split({"train": [0], "test": [1]})}, "expected a dictionary"),
        ({"split_dict.pt": serialize_split(SPLIT, lambda indices: np.array(indices, object))}, "integer arrays"),
        ({"split_dict.pt": serialize_split(SPLIT | {"test": [1.5]})}, "integer arrays"),
        ({"split_dict.pt": serialize_split(SPLIT | {"test": [1, 4]})}, "test[1]: the graph index must be between"),
        ({"split_dict.pt": serialize_split(SPLIT | {"test": [3]})}, "index 3 is in train and test"),
        (make_index_files("split/a", SPLIT) | make_index_files("split/b", SPLIT), "has 2 splits (split/a, split/b)"),
        (make_index_files("split/a", {"valid": [2], "test": [1]}), "lacks split/a/train.csv.gz"),
    ],
)
def test_ogb_reader_rejects_unusable_split_unless_disabled(files, message):
    directory = write_files("toy", OGB | files)
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_dataset(directory)
    assert load_folds(directory, split_column="none") == []


@pytest.mark.parametrize("path", ["toy", "toy/raw"])
def test_ogb_reader_selects_leaderboard_split(path):
    random_files = make_index_files("split/random", {"train": [1], "valid": [2], "test": [3]})
    write_files("toy", OGB | random_files | make_index_files("split/species", SPLIT))
    assert load_folds(path) == OGB_FOLDS


@pytest.mark.parametrize(
    ("data_directory", "mask_directory", "path"),
    [
        ("new_data/{}", "splits", "new_data/{}"),
        ("{}", "splits", "{}"),
        ("{}", "{}", "{}"),
        ("new_data/{}", "splits", "."),
        ("{}/geom_gcn/raw", "{}/geom_gcn/raw", "{}/geom_gcn/raw"),
        ("WebKB-{} (1)", "splits", "WebKB-{} (1)"),
    ],
)
@pytest.mark.parametrize(("name", "fold"), [("cornell", CORNELL_FOLD), ("Texas", TEXAS_FOLD)])
def test_webkb_reader_selects_masks_by_name(data_directory, mask_directory, path, name, fold):
    files = make_graph_files(data_directory.format(name))
    files |= make_mask_file(f"{mask_directory.format(name)}/cornell", CORNELL_FOLD)
    files |= make_mask_file(f"{mask_directory.format(name)}/texas", TEXAS_FOLD)
    assert load_folds(write_files("root", files) / path.format(name)) == [fold]


def test_webkb_reader_finds_film_masks_next_to_actor_archive():
    files = make_graph_files("Actor") | make_mask_file("splits/film", TEXAS_FOLD)
    assert load_folds(zip_directory(write_files("root", files) / "Actor")) == [TEXAS_FOLD]


@pytest.mark.parametrize(
    ("name", "prefixes"),
    [
        ("cornell", ["cornell/texas"]),
        ("cornell", ["splits/texas"]),
        ("copy", ["copy/cornell", "copy/texas"]),
        ("copy", ["splits/texas"]),
    ],
)
def test_webkb_reader_rejects_masks_of_another_name_unless_disabled(name, prefixes):
    files = make_graph_files(name)
    for prefix in prefixes:
        files |= make_mask_file(prefix, TEXAS_FOLD)
    directory = write_files("root", files) / name
    with pytest.raises(NtbenchError, match=f"texas, but the directory of the graph is named '{name}'"):
        load_dataset(directory)
    assert load_folds(directory, split_column="none") == []


def test_webkb_reader_ignores_shared_masks_of_other_graphs():
    files = make_graph_files("own") | make_mask_file("splits/texas", TEXAS_FOLD, vertex_count=183)
    assert load_folds(write_files("root", files) / "own") == []
