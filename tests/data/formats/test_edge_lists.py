"""Irregular rows in tables of vertices and edges: reverse edges, parallel edges and summary rows."""

import numpy as np
import pytest

from ntbench import NtbenchError, describe, load_dataset
from tests.helpers.dataset_contents import list_feature_rows, list_input_names
from tests.helpers.vertex_tables import build_path_edges, write_tables

EDGES = build_path_edges(1, 101)
COLUMNS = {"y": np.resize(["a", "b"], 101), "size": np.arange(101) % 7 + 0.5}


def write_with_reverses(reverse_count):
    return write_tables(COLUMNS, np.r_[EDGES, EDGES[:reverse_count, ::-1]])


@pytest.mark.parametrize(
    ("reverse_count", "expected"), [(0, False), (1, False), (40, True), (90, True), (99, False), (100, False)]
)
def test_direction_follows_share_of_edges_with_reverse(reverse_count, expected):
    assert load_dataset(write_with_reverses(reverse_count)).directed == expected


@pytest.mark.parametrize("reverse_count", [6, 19])
def test_ambiguous_direction_needs_option(reverse_count):
    directory = write_with_reverses(reverse_count)
    with pytest.raises(NtbenchError, match=f"lists {reverse_count} of 100 edges both ways.*--undirected"):
        load_dataset(directory)
    assert load_dataset(directory, directed=True).num_edges == 100 + reverse_count


@pytest.mark.parametrize(
    ("file_name", "rows"),
    [
        ("nodes.csv", "Total,,12"),
        ("nodes.csv", ",Grand total:,12"),
        ("nodes.csv", f"Gesamt,,{COLUMNS['size'].sum()}"),
        ("nodes.csv", "Sum,,12\nMean,,3"),
        ("edges.csv", "Total,"),
    ],
)
def test_summary_rows_are_not_data(file_name, rows):
    directory = write_tables(COLUMNS, EDGES)
    expected = load_dataset(directory)
    with (directory / file_name).open("a") as file:
        file.write(rows)
    assert load_dataset(directory).fingerprint == expected.fingerprint


@pytest.mark.parametrize(("last_id", "edges"), [("Total", [["Shell", "Total"]]), ("Eni", [["Shell", "BP"]])])
def test_last_vertex_is_kept_if_it_has_edge_or_ordinary_id(last_id, edges):
    directory = write_tables({"id": ["Shell", "BP", last_id], "y": [0, 1, None]}, edges)
    assert load_dataset(directory).num_vertices == 3


def test_parallel_edges_get_mean_weight():
    data = load_dataset(write_tables(COLUMNS, [[0, 1], [1, 2], [0, 1], [0, 1]], {"weight": [1, 7, 2, 6]}))
    assert list_feature_rows(data.edge_features) == [[3], [3], [7], [7]]
    assert list_input_names(data, "vertex") == ["size"]


def test_parallel_edges_with_different_categories_are_rejected():
    with pytest.raises(NtbenchError, match=r"line 3: .* another category in 'kind'.*--input"):
        load_dataset(write_tables(COLUMNS, [[0, 1], [0, 1]], {"kind": ["road", "rail"]}))


def test_data_for_prediction_keeps_input_tables():
    tables = load_dataset(write_tables(COLUMNS, EDGES), target=()).provenance.input_tables
    assert tables["vertex"]["y"].tolist() == COLUMNS["y"].tolist()
    assert list(tables["edge"]) == ["source", "target"]


def test_describe_loads_path_with_options():
    assert describe(write_tables(COLUMNS, EDGES), target="size")["task"] == "regression of vertices"


@pytest.mark.parametrize("labels", [{1: "Total"}, {30: "Subtotal", 60: "Subtotal"}, {102: "Total (n=101)"}], ids=str)
def test_total_rows_at_any_position_are_not_vertices(labels):
    directory = write_tables(COLUMNS, EDGES)
    expected = load_dataset(directory)
    lines = (directory / "nodes.csv").read_text().splitlines()
    for line_index, label in labels.items():
        lines.insert(line_index, f"{label},,12")
    (directory / "nodes.csv").write_text("\n".join(lines))
    assert load_dataset(directory).fingerprint == expected.fingerprint


def test_isolated_last_vertex_with_class_is_kept():
    directory = write_tables({"id": ["Ann", "Bob", "Eve", "Max"], "y": list("abab")}, [["Ann", "Bob"]])
    assert load_dataset(directory).num_vertices == 4


def test_parallel_edges_may_differ_in_ignored_text():
    edges = np.r_[EDGES, EDGES[:5]]
    subjects = [f"subject {index % 90}" for index in range(len(edges))]
    data = load_dataset(write_tables(COLUMNS, edges, {"subject": subjects}))
    assert list_input_names(data, "edge") == []
