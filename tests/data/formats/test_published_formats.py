"""The OGB, WebKB, LINQS and graph6 readers."""

import gzip
import re
from io import BytesIO
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

from ntbench import NtbenchError, load_dataset
from ntbench.data.splitting.partition import make_partition
from tests.helpers.dataset_contents import list_arcs, list_feature_rows, list_folds
from tests.helpers.file_variants import TABLE_VARIANTS, load_mutants, write_files, zip_like_macos


def serialize_masks(masks):
    buffer = BytesIO()
    np.savez(buffer, train_mask=masks[0], val_mask=masks[1], test_mask=masks[2])
    return buffer.getvalue()


OGB = {
    "raw/num-node-list.csv": "2\n3\n1\n2\n",
    "raw/num-edge-list.csv": "1\n2\n0\n1\n",
    "raw/edge.csv": "0,1\n0,2\n2,1\n1,0\n",
    "raw/node-feat.csv": "".join(f"{vertex}.5,1\n" for vertex in range(8)),
    "raw/graph-label.csv": "1,0\n0,\n,1\n0,0\n",
    "split/random/train.csv": "3\n0\n",
    "split/random/valid.csv": "2\n",
    "split/random/test.csv": "1\n",
}
GZIPPED_OGB = {f"{name}.gz": gzip.compress(text.encode(), mtime=0) for name, text in OGB.items()}
WEBKB = {
    "out1_node_feature_label.txt": "node_id\tfeature\tlabel\n1\t0,1,1\t4\n0\t1,0,0\t2\n2\t0,0,1\t2\n",
    "out1_graph_edges.txt": "node_id\tnode_id\n0\t1\n1\t1\n2\t1\n",
    "toy_split_0.6_0.2_0.npz": serialize_masks(np.eye(3, dtype=np.uint8)),
    "toy_split_0.6_0.2_1.npz": serialize_masks(np.eye(3, dtype=bool)[::-1]),
}
VERTEX_FILE = "out1_node_feature_label.txt"
ACTOR = WEBKB | {VERTEX_FILE: "node_id\tfeature(feature_amount:4)\tlabel\n1\t4,0,4\t3\n0\t2\t1\n2\t1,3\t1\n"}
LINQS = {"toy.content": "31,0,1,Theory\npaper-b,1,1,Rules\n7,0,0,Theory\n", "toy.cites": "31,paper-b\n31,7\n"}
GRAPH6 = {"toy.g6": "DQc 1.5\nA_ -2.25\n@ 0.5\n"}

# `TABLE_VARIANTS` rewrites commas. In OGB's targets, an added empty row could be a graph with missing targets.
COMMA_SEPARATED_FORMATS = {
    "OGB": OGB | {"raw/graph-label.csv": "1,0\n0,1\n1,1\n0,0\n"},
    "WebKB": WEBKB | {"out1_graph_edges.txt": WEBKB["out1_graph_edges.txt"].replace("\t", ",")},
    "LINQS": LINQS,
    "graph6": {"toy.g6": GRAPH6["toy.g6"].replace(" ", ",")},
}


def test_ogb_reader_offsets_vertices_and_adds_reverse_edges():
    dataset = load_dataset(write_files("toy", GZIPPED_OGB))
    assert list_arcs(dataset) == [(0, 1), (1, 0), (2, 4), (3, 4), (4, 2), (4, 3), (6, 7), (7, 6)]


def test_ogb_reader_loads_targets_and_split():
    dataset = load_dataset(write_files("toy", GZIPPED_OGB))
    assert dataset.task.kind == "multi-label"
    assert dataset.task.metric == "roc_auc"
    np.testing.assert_array_equal(dataset.targets, [[1, 0], [0, np.nan], [np.nan, 1], [0, 0]])
    assert list_folds(dataset.split_config.folds) == [[[0, 3], [2], [1]]]


@pytest.mark.parametrize("first_line", ["", '""', "nan", '\n""'])
def test_ogb_reader_accepts_missing_first_target(first_line):
    dataset = load_dataset(write_files("toy", OGB | {"raw/graph-label.csv": f"{first_line}\n1.5\n2.5\n3\n"}))
    np.testing.assert_array_equal(dataset.targets[:, 0], [np.nan, 1.5, 2.5, 3])


def test_webkb_reader_keeps_direction_and_sorts_vertices_by_id():
    dataset = load_dataset(write_files("toy", WEBKB))
    assert list_arcs(dataset) == [(0, 1), (1, 1), (2, 1)]
    assert list_feature_rows(dataset.vertex_features) == [[1, 0, 0], [0, 1, 1], [0, 0, 1]]
    assert dataset.classes == ("2", "4")
    assert dataset.targets.tolist() == [0, 1, 0]
    assert list_folds(dataset.split_config.folds) == [[[0], [1], [2]], [[2], [1], [0]]]


@pytest.mark.parametrize("declaration", ["(feature_amount:4)", ""])
def test_webkb_reader_expands_index_lists(declaration):
    text = ACTOR[VERTEX_FILE].replace("(feature_amount:4)", declaration)
    dataset = load_dataset(write_files("toy", ACTOR | {VERTEX_FILE: text}))
    assert list_feature_rows(dataset.vertex_features) == [[0, 0, 1, 0, 0], [1, 0, 0, 0, 1], [0, 1, 0, 1, 0]]
    assert dataset.targets.tolist() == [0, 1, 0]


def test_linqs_reader_reports_citations_of_unlisted_papers():
    dataset = load_dataset(write_files("toy", LINQS | {"toy.cites": "8,7\n31,paper-b\n31,lost\n31,7\n"}))
    assert list_arcs(dataset) == [(0, 1), (0, 2), (1, 0), (2, 0)]
    assert dataset.provenance.problems == (
        "toy.cites, line 1: vertex '8' is not listed in toy.content, so the citation is dropped.",
        "toy.cites, line 3: vertex 'lost' is not listed in toy.content, so the citation is dropped.",
    )


@pytest.mark.parametrize(
    ("directory", "metric"),
    [
        ("ogbg-molpcba", "average_precision"),
        ("ogbg_molmuv_pyg", "average_precision"),
        ("pcba", "average_precision"),
        ("ogbg_moltox21", "roc_auc"),
        ("pcbas", "roc_auc"),
    ],
)
def test_ogb_directory_name_selects_leaderboard_metric(directory, metric):
    path = write_files(directory, OGB)
    assert load_dataset(path).task.metric == metric
    assert load_dataset(path / "raw").task.metric == metric
    assert load_dataset(zip_like_macos(path)).task.metric == metric
    assert load_dataset(path, metric="roc_auc").task.metric == "roc_auc"
    assert load_dataset(path, task="regression").task.metric == "rmse"


def test_linqs_reader_loads_undirected_graph_with_vertex_targets():
    dataset = load_dataset(write_files("toy", LINQS, TABLE_VARIANTS["tabs"]))
    assert list_arcs(dataset) == [(0, 1), (0, 2), (1, 0), (2, 0)]
    assert list_feature_rows(dataset.vertex_features) == [[0, 1], [1, 1], [0, 0]]
    assert dataset.level == "vertex"
    assert dataset.classes == ("Rules", "Theory")
    assert dataset.targets.tolist() == [1, 0, 1]


def test_linqs_reader_directs_edges_from_citing_to_cited_paper():
    assert list_arcs(load_dataset(write_files("toy", LINQS), directed=True)) == [(1, 0), (2, 0)]


@pytest.mark.parametrize("edge_probability", [0, 0.3, 1])
def test_graph6_reader_matches_networkx(edge_probability):
    vertex_counts = [9, 1, 62, 2, 63, 1, 5, 70, 4]  # From 63 vertices on, the count takes four characters.
    graphs = [nx.gnp_random_graph(count, edge_probability, seed=count) for count in vertex_counts]
    Path("toy.g6").write_bytes(b"".join(map(nx.to_graph6_bytes, graphs)))
    dataset = load_dataset("toy.g6")
    assert np.diff(dataset.graph_offsets).tolist() == vertex_counts
    assert list_arcs(dataset) == sorted(nx.disjoint_union_all(graphs).to_directed().edges)


@pytest.mark.parametrize("format_name", COMMA_SEPARATED_FORMATS)
def test_reader_accepts_variants(format_name, subtests):
    files = {name.upper(): content for name, content in COMMA_SEPARATED_FORMATS[format_name].items()}
    expected = load_dataset(write_files("original", files))
    for variant, transform in TABLE_VARIANTS.items():
        if variant.endswith("header"):  # Letter case matters in graph6 codes and LINQS ids.
            continue
        with subtests.test(variant):
            actual = load_dataset(zip_like_macos(write_files("variant", files, transform)))
            assert actual.fingerprint == expected.fingerprint
            assert list_folds(actual.split_config.folds) == list_folds(expected.split_config.folds)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (OGB | {"raw/edge.csv": "0,1\n0,3\n2,1\n1,0\n"}, "edge.csv, line 2: vertex 3 does not exist; for its graph"),
        (OGB | {"raw/edge.csv": "0,1\n0,2\n"}, "lists 4 edges; the last row is edge.csv, line 2"),
        (OGB | {"raw/graph-label.csv": "1\n0\n1\n0\n1\n"}, "4 graphs; the first extra row is graph-label.csv, line 5"),
        (OGB | {"raw/node-feat.csv": "1\n" * 7 + "nan\n"}, "node-feat.csv, line 8: nan is not a finite number"),
        (
            OGB | {"raw/num-node-list.csv": "2\n3\n0\n2\n"},
            "num-node-list.csv, line 3: the vertex count must be between 1 and 1,000,000,000, got 0",
        ),
        (OGB | {"raw/num-node-list.csv": "2\n3\n999999999\n2\n"}, "the limit is 100,000,000"),
        (OGB | {"split/random/test.csv": "4\n"}, "test.csv, line 1: the graph index must be between 0 and 3, got 4"),
        (OGB | {"split/random/test.csv": "3\n"}, "index 3 is in train and test, which would leak"),
        (GZIPPED_OGB | {"raw/edge.csv.gz": GZIPPED_OGB["raw/edge.csv.gz"][:-9]}, "edge.csv.gz is corrupt or truncated"),
        (WEBKB | {"out1_graph_edges.txt": "a\tb\n0\t3\n"}, "out1_graph_edges.txt, line 2: vertex 3 does not exist"),
        (WEBKB | {"toy_split_0.6_0.2_1.npz": serialize_masks(np.eye(3, 4))}, "shape (4,), but the graph has 3"),
        (WEBKB | {"toy_split_0.6_0.2_1.npz": b"PK\3\4"}, "_1.npz is not a valid NumPy archive"),
        (
            LINQS | {"toy.cites": "31,7\n31,8\n9,7\n"},
            "toy.cites, line 2: vertex '8' is not listed in toy.content. 2 of 3 citations",
        ),
        (ACTOR | {VERTEX_FILE: ACTOR[VERTEX_FILE] + "3\t2,x\t1\n"}, "line 5: expected a vertex id, comma-separated"),
        (ACTOR | {VERTEX_FILE: ACTOR[VERTEX_FILE] + "3\t2,3\n"}, "line 5: expected a vertex id, comma-separated"),
        (ACTOR | {VERTEX_FILE: ACTOR[VERTEX_FILE] + "3\t999999999\t1\n"}, "the limit is 300,000,000 values"),
        (WEBKB | {VERTEX_FILE: "0\t5,0,7\t1\n1\t3,2\t1\n2\t1,1,9\t0\n"}, "line 2: expected 5 value(s)"),
        (LINQS | {"toy.content": LINQS["toy.content"] + "9,1\n"}, "toy.content, line 4: a value is missing"),
        ({"toy.g6": "DQc\nDQ\n"}, "toy.g6, line 2: expected a graph6 code with at least one vertex, got 'DQ'"),
        ({"toy.g6": "DQ 1\nDQc 0\n"}, "toy.g6, line 1: expected a graph6 code with at least one vertex, got 'DQ 1'"),
        ({"notes.pdf": "?"}, "is not in a supported format"),
    ],
)
def test_reader_locates_error(files, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_dataset(write_files("toy", files))


@pytest.mark.parametrize("files", [OGB, WEBKB, ACTOR, LINQS, GRAPH6], ids=["OGB", "WebKB", "Actor", "LINQS", "graph6"])
def test_mutated_file_loads_or_is_rejected(files):
    load_mutants(write_files("toy", files), 60)


def test_mutated_gzip_file_loads_unchanged_or_is_rejected():
    directory = write_files("toy", GZIPPED_OGB)
    datasets, _ = load_mutants(directory, 60)
    assert {dataset.fingerprint for dataset in datasets} == {load_dataset(directory).fingerprint}


@pytest.mark.parametrize(
    ("path", "counts", "metric", "fold_sizes"),
    [
        ("molecules/ogbg_molbace", (1513, 51577, 55768, 2), "roc_auc", [(1210, 151, 152)]),
        ("molecules/ogbg_molesol", (1128, 14991, 15428, 0), "rmse", [(902, 113, 113)]),
        ("node/texas", (1, 183, 325, 5), "balanced_accuracy", [(87, 59, 37)] * 10),
        ("node/cornell", (1, 183, 298, 5), "balanced_accuracy", [(87, 59, 37)] * 10),
    ],
)
def test_real_dataset_has_published_counts_and_splits(real_data, path, counts, metric, fold_sizes):
    dataset = load_dataset(real_data / path)
    folds = make_partition(dataset, None, None, 10, 0).folds
    assert tuple(dataset.get_counts().values()) == counts
    assert dataset.task.metric == metric
    assert [tuple(map(len, subsets)) for subsets in list_folds(folds)] == fold_sizes


def test_cora_has_published_counts(real_data):
    dataset = load_dataset(real_data / "node/cora")
    assert dataset.get_counts() == {"graphs": 1, "vertices": 2708, "edges": 5278, "classes": 7}
    assert dataset.vertex_features.num_columns == 1433
    # The features take most of the loading time, and do not affect the edges.
    assert load_dataset(real_data / "node/cora", directed=True, inputs=[]).num_edges == 5429


def test_graph8c_has_published_graph_count(real_data):
    assert len(load_dataset(real_data / "expressivity/graph8c.g6")) == 11_117
