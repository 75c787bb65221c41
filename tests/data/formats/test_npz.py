"""One graph as a NumPy archive."""

import re
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from ntbench import NtbenchError, load_dataset

SUBSETS = np.array([[0, 0, 1, 2], [2, 1, 0, 0]])
ARRAYS = {
    "node_features": np.array([[0.5, 1], [2, 3], [4, 5], [6, 7]], np.float32),
    "node_labels": np.array([0, 1, 1, 0]),
    "edges": np.array([[0, 1], [1, 2], [3, 2]]),
    "train_masks": SUBSETS == 0,
    "val_masks": SUBSETS == 1,
    "test_masks": SUBSETS == 2,
}
NO_MASKS = {"train_masks": None, "val_masks": None, "test_masks": None}


def load_arrays(changes=None, name="toy.npz", **options):
    """Load `ARRAYS` with `changes`, in which None removes an array."""
    np.savez(name, **{key: array for key, array in (ARRAYS | (changes or {})).items() if array is not None})
    return load_dataset(name, **options)


def test_reader_returns_graph_features_and_splits():
    data = load_arrays()
    features = data.vertex_features
    assert sorted(zip(*data.get_arcs(), strict=True)) == [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]
    np.testing.assert_array_equal(features.attributes[features.labels], ARRAYS["node_features"])
    assert features.num_columns == 2
    assert data.targets.tolist() == [0, 1, 1, 0]
    assert data.task.metric == "roc_auc"
    assert [fold.validation.tolist() for fold in data.split_config.folds] == [[2], [1]]
    assert [fold.test.tolist() for fold in data.split_config.folds] == [[3], [0]]


@pytest.mark.parametrize(
    "changes",
    [
        {"edges": ARRAYS["edges"].T},
        {"edges": ARRAYS["edges"].astype(">u2")},
        {"edges": ARRAYS["edges"].astype(float)},
        {"node_features": np.asfortranarray(ARRAYS["node_features"], np.float16)},
        {"node_labels": ARRAYS["node_labels"][:, None]},
        {"unused": np.array([{}])},
    ],
)
def test_reader_accepts_equivalent_arrays(changes):
    data = load_arrays(changes)
    assert data.fingerprint == load_arrays().fingerprint
    assert data.task == load_arrays().task


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [("toy_directed.npz", {}, True), ("toy_undirected.npz", {}, False), ("toy.npz", {"directed": True}, True)],
)
def test_edges_are_directed_by_name_or_option(name, options, expected):
    assert load_arrays(name=name, **options).directed == expected


@pytest.mark.parametrize(
    ("labels", "metric"),
    [
        ([0, 1, 2, 2], "accuracy"),
        ([0.5, 1.5, 2.25, 3], "rmse"),
        ([-1, 1, 1, -1], "roc_auc"),
        ([0, 1, -1, 0], "roc_auc"),
        ([0.0, 1.0, np.nan, 0.0], "roc_auc"),
    ],
)
def test_metric_follows_labels(labels, metric):
    assert load_arrays({"node_labels": np.array(labels)}).task.metric == metric


def test_masks_are_optional():
    assert load_arrays(NO_MASKS).split_config.folds == ()
    assert load_arrays({"val_masks": None}).split_config.folds[0].validation.size == 0
    assert load_arrays({"test_masks": None}, split_column="none").split_config.folds == ()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": None}, "toy.npz lacks the array edges. Its arrays are: node_features, node_labels"),
        ({"edges": np.array([[0, 1], [1, 4], [1, 2]])}, "toy.npz, edges[1]: vertex 4 does not exist"),
        ({"edges": np.array([[0, 1.5]])}, "edges[0]: vertex 1.5 does not exist"),
        ({"edges": np.eye(4)}, "edges has the shape (4, 4); expected (edge_count, 2)"),
        ({"node_features": np.array(1)}, "node_features has the shape ()"),
        ({"node_features": np.empty((0, 2))}, "node_labels has the shape (4,); expected (0,)"),
        ({"node_features": np.empty((10**12, 0)), "node_labels": None}, "has the shape (1000000000000, 0)"),
        ({"node_features": np.array([[1], [np.inf], [1], [1]])}, "toy.npz, node_features[1]"),
        ({"node_features": np.array([{}] * 4)}, "cannot read node_features (Object arrays cannot be loaded"),
        ({"node_labels": np.array(list("abab"))}, "node_labels must contain real numbers, but its dtype is <U1"),
        ({"train_masks": ARRAYS["train_masks"].T}, "train_masks has the shape (4, 2); expected (split_count, 4)"),
        ({"train_masks": np.array([0, 1, 2, 3])}, "train_masks must contain only True and False"),
        ({"train_masks": np.zeros((3, 4))}, "the masks differ in shape"),
        ({"test_masks": ARRAYS["train_masks"]}, "index 0 is in train and test, which would leak"),
        (NO_MASKS | {"train_mask": SUBSETS[0] == 0}, "lacks the array train_masks"),
        ({"val_masks": None, "valid_masks": SUBSETS == 1}, "lacks the array val_masks"),
    ],
)
def test_reader_names_malformed_array(changes, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_arrays(changes)


def test_reader_rejects_truncated_file():
    np.savez("toy.npz", **ARRAYS)
    Path("toy.npz").write_bytes(Path("toy.npz").read_bytes()[:300])
    with pytest.raises(NtbenchError, match="is not a valid NumPy archive"):
        load_dataset("toy.npz")


@pytest.mark.parametrize("row_count", [10**3, 10**15, 10**30])
def test_reader_rejects_array_that_declares_more_than_its_content(row_count):
    header = BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (row_count, 2)})
    with zipfile.ZipFile("toy.npz", "w") as archive:
        archive.writestr("node_features.npy", header.getvalue())
    with pytest.raises(NtbenchError, match="cannot read node_features"):
        load_dataset("toy.npz")


def test_reader_loads_published_file(real_data):
    data = load_dataset(real_data / "heterophilous/chameleon_filtered.npz")
    assert data.get_counts() == {"graphs": 1, "vertices": 890, "edges": 8_854, "classes": 5}
    assert data.task.metric == "accuracy"
    assert len(data.split_config.folds) == 10
