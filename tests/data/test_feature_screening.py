"""The screen that leaves out columns which reveal the target or only number the rows."""

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chatterjeexi

from ntbench import NtbenchError, from_networkx, load_dataset
from ntbench.data.schema.dependence import CodedColumn, compute_dependence
from ntbench.experiment.inference.feature_alignment import align_features, load_for_prediction
from tests.helpers.dataset_contents import list_input_names
from tests.helpers.vertex_tables import build_path_edges, write_tables

ROW_COUNT = 400
ROWS = np.arange(ROW_COUNT)
EDGES = build_path_edges(1, ROW_COUNT)


def replace_share(values, share, replacement, rng):
    return np.where(rng.random(len(values)) < share, replacement, values)


def assert_only_features_are_kept(y, features, leaks, capsys):
    data = load_dataset(write_tables({"y": y, **features, **leaks}, EDGES))
    assert set(list_input_names(data, "vertex")) == set(features)
    notices = capsys.readouterr().err
    assert [name for name in leaks if f"'{name}'" not in notices] == []


@pytest.mark.parametrize("seed", range(3))
def test_screen_separates_leaks_from_features_of_classes(seed, capsys):
    rng = np.random.default_rng(seed)
    score = np.sort(rng.normal(size=ROW_COUNT))
    classes = np.digitize(score, [-0.5, 0.5])
    y = np.array(["low", "mid", "high"])[classes]
    features = {
        "element": np.array(["C", "N", "O"])[replace_share(classes, 0.3, rng.integers(3, size=ROW_COUNT), rng)],
        "measurement": score + 0.3 * rng.normal(size=ROW_COUNT),
        "population": rng.choice(10**6, ROW_COUNT, replace=False),
        "age_band": rng.choice(["<18", "18-25", "26-40", "65+"], ROW_COUNT),
        "constant": np.ones(ROW_COUNT),
    }
    leaks = {
        "one_empty": np.where(ROWS == 5, "", y),
        "mostly_empty": replace_share(y, 0.8, "", rng),
        "partly_unknown": replace_share(y, 0.4, "pending", rng),
        "noisy_renamed": replace_share(classes + 10, 0.06, rng.integers(10, 13, size=ROW_COUNT), rng),
        "subclass": classes * 4 + rng.integers(4, size=ROW_COUNT),
        "one_hot": classes == 1,
        "filled_if_high": np.where(y == "high", "checked", ""),
        "score": score,
        "line": ROWS,
        "shuffled": 1000 + rng.permutation(ROW_COUNT),
        "patientId": rng.choice(10**6, ROW_COUNT, replace=False),
        "code": [f"P{row}" for row in rng.permutation(ROW_COUNT)],
        "Other_Mask": rng.integers(2, size=ROW_COUNT),
        "notes": [""] * ROW_COUNT,
    }
    assert_only_features_are_kept(y, features, leaks, capsys)


@pytest.mark.parametrize("seed", range(3))
def test_screen_separates_leaks_from_features_of_quantity(seed, capsys):
    rng = np.random.default_rng(seed)
    elements = rng.integers(4, size=ROW_COUNT)
    y = 2 + elements + 0.12 * rng.normal(size=ROW_COUNT)
    features = {"element": np.array(list("CNOS"))[elements], "measurement": y + 0.3 * rng.normal(size=ROW_COUNT)}
    leaks = {
        "log": np.log(y),
        "reciprocal": 1 / y,
        "deviation": abs(y - np.median(y)),
        "rounded": y.round(2),
        "noisy": y + 0.02 * rng.normal(size=ROW_COUNT),
        "with_placeholder": replace_share(y, 0.5, -999, rng),
        "active": y > 3,
    }
    assert_only_features_are_kept(y, features, leaks, capsys)


def test_dependence_matches_scipy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = x**2 + rng.normal(size=2000)
    actual = compute_dependence(CodedColumn(x, x), CodedColumn(y, y))
    assert actual == pytest.approx(chatterjeexi(x, y).statistic, abs=0.002)


def test_screen_keeps_perfect_feature_of_few_rows():
    columns = {"y": [0, 0, 0, 0, 0, 1, 1, 1, 1, 1], "size": np.linspace(0.5, 3, 10), "color": list("rrrrrbbbbb")}
    assert list_input_names(load_dataset(write_tables(columns, build_path_edges(1, 10))), "vertex") == ["color", "size"]


def test_screen_keeps_element_that_all_rare_positives_have():
    elements = np.where(ROWS % 10 == 0, "N", "C")
    data = load_dataset(write_tables({"y": (ROWS % 30 == 0).astype(int), "element": elements}, EDGES))
    assert list_input_names(data, "vertex") == ["element"]


@pytest.mark.parametrize("has_graph_column", [True, False])
def test_screen_counts_graph_with_constant_target_once(has_graph_column):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=40)
    per_graph = {"y": y, "temperature": rng.normal(size=40), "copy": 5 - y, "smiles": [f"C{i}" for i in range(40)]}
    if has_graph_column:
        per_graph["graph"] = np.arange(40)
    directory = write_tables(
        {name: np.repeat(values, 30) for name, values in per_graph.items()}, build_path_edges(40, 30)
    )
    data = load_dataset(directory, graph_column=None if has_graph_column else "none")
    assert list_input_names(data, "vertex") == ["temperature"]


def test_screen_compares_edge_columns_with_targets_of_endpoints():
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b"], ROW_COUNT)
    edge_columns = {"to_class": y[EDGES[:, 1]], "weight": rng.random(len(EDGES)), "n": np.arange(len(EDGES))}
    assert list_input_names(load_dataset(write_tables({"y": y}, EDGES, edge_columns)), "edge") == ["weight"]


def test_screen_applies_to_networkx_attributes():
    graph = nx.path_graph(50)
    rng = np.random.default_rng(0)
    for vertex, y in enumerate(rng.random(50)):
        graph.nodes[vertex].update(y=y, squared=y**2, size=rng.random())
    assert list_input_names(from_networkx(graph), "vertex") == ["size"]


@pytest.mark.parametrize("options", [{"inputs": ["line"]}, {"inputs": ["vertex.line"], "target": ()}, {"target": ()}])
def test_requested_columns_and_data_for_prediction_are_not_screened(options):
    directory = write_tables({"y": ROWS // 200, "line": ROWS}, EDGES)
    assert list_input_names(load_dataset(directory, **options), "vertex") == ["line"]


def test_screen_leaves_out_functions_of_count(capsys):
    rng = np.random.default_rng(0)
    counts = rng.integers(10, size=ROW_COUNT)
    features = {"estimate": counts + rng.integers(-2, 3, size=ROW_COUNT)}
    leaks = {"high": counts > 4, "binned": counts // 3}
    data = load_dataset(write_tables({"y": counts, **features, **leaks}, EDGES), task="regression")
    assert list_input_names(data, "vertex") == ["estimate"]
    assert "'high' and 'binned' may leak" in capsys.readouterr().err


def test_screen_leaves_out_perfect_separators_of_rare_class(capsys):
    rng = np.random.default_rng(0)
    score = rng.normal(size=ROW_COUNT)
    is_positive = score >= np.sort(score)[-5]
    features = {"measurement": score + 0.5 * rng.normal(size=ROW_COUNT)}
    leaks = {"score": score, "copy": np.where(is_positive, "fraud", "ok")}
    assert_only_features_are_kept(is_positive.astype(int), features, leaks, capsys)


def test_screen_keeps_y_only_as_coordinate():
    x, y = np.random.default_rng(0).normal(size=(2, ROW_COUNT))

    def list_features(columns):
        return list_input_names(load_dataset(write_tables(columns, EDGES), target="part"), "vertex")

    assert list_features({"x": x, "y": y, "part": ROWS % 2}) == ["x", "y"]
    assert list_features({"size": x, "y": y, "part": ROWS % 2}) == ["size"]
    assert list_features({"x": x, "y": ROWS % 3, "part": ROWS % 2}) == ["x"]
    assert list_features({"x": x, "y": y, "part": y > 0}) == ["x"]


@pytest.mark.parametrize(
    "names", [["0", "0", "1", "2", "3+"], ["<50", ">=50"], ["(0, 10]", "(10, 20]"], ["1st", "2nd"]]
)
def test_few_repeated_texts_that_start_like_numbers_are_categories(names):
    bands = np.random.default_rng(0).choice(names, ROW_COUNT)
    features = load_dataset(write_tables({"y": ROWS % 2, "band": bands}, EDGES)).vertex_features
    assert features.categories.shape == (len(set(names)), 1)


def test_single_text_among_integers_is_rejected():
    with pytest.raises(NtbenchError, match="line 7: '1o' is not"):
        load_dataset(write_tables({"y": ROWS % 2, "count": np.where(ROWS == 5, "1o", (ROWS % 3).astype(str))}, EDGES))


def test_text_feature_may_be_empty_in_data_for_prediction():
    training_data = load_dataset(write_tables({"y": ROWS % 2, "note": np.resize(["", "a", "b"], ROW_COUNT)}, EDGES))
    data = load_for_prediction(write_tables({"note": [""] * ROW_COUNT}, EDGES), training_data)
    expected = training_data.vertex_features.categories[training_data.vertex_features.labels[0]]
    assert align_features(data, training_data).vertex_features.categories.tolist() == [expected.tolist()]
