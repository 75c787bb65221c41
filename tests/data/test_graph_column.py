"""Finding the graph column by its behavior, and keeping components with a constant target in one fold."""

import networkx as nx
import numpy as np
import pytest

from ntbench import GraphSet, NtbenchError, from_networkx, load_dataset, train
from ntbench.data.splitting.partition import make_partition
from tests.helpers.dataset_contents import list_input_names
from tests.helpers.vertex_tables import build_path_edges, write_tables

MOLECULES = np.arange(90).repeat(8)
EDGES = build_path_edges(90, 8)
GRAPH_TARGETS = np.random.default_rng(0).integers(2, size=90)
COLUMNS = {"el": np.random.default_rng(1).choice(list("CNO"), len(MOLECULES)), "y": GRAPH_TARGETS[MOLECULES]}


def partition(data):
    return make_partition(data, None, None, default_fold_count=10, seed=0)


def load_reference():
    return load_dataset(write_tables({**COLUMNS, "graph": MOLECULES}, EDGES))


@pytest.mark.parametrize("options", [{}, {"graph_column": "Molecule"}])
@pytest.mark.parametrize("ids", [MOLECULES, [f"m{index}" for index in MOLECULES]], ids=["integers", "text"])
def test_graph_column_of_any_name_gives_same_graphs(ids, options):
    expected = load_reference()
    actual = load_dataset(
        write_tables({**COLUMNS, "molecule": ids}, EDGES, {"molecule": np.take(ids, EDGES[:, 0])}), **options
    )
    assert actual.level == "graph"
    assert actual.fingerprint == expected.fingerprint
    assert actual.provenance.graph_column == "molecule"


def test_graph_column_is_found_if_vertex_ids_repeat():
    expected = load_reference()
    columns = {"id": np.arange(720) % 8, "mol": MOLECULES, **COLUMNS}
    actual = load_dataset(write_tables(columns, EDGES % 8, {"mol": EDGES[:, 0] // 8}))
    assert actual.fingerprint == expected.fingerprint


@pytest.mark.parametrize("id_name", ["mol", "id"])
def test_graph_column_is_found_through_graph_table(id_name):
    expected = load_reference()
    graph_columns = {id_name: np.arange(90), "toxic": GRAPH_TARGETS}
    actual = load_dataset(write_tables({"el": COLUMNS["el"], "mol": MOLECULES}, EDGES, graph_columns=graph_columns))
    assert actual.fingerprint == expected.fingerprint


def test_graph_column_may_join_several_components():
    assert len(load_dataset(write_tables({**COLUMNS, "molecule": MOLECULES}, build_path_edges(360, 2)))) == 90


def test_graph_column_is_found_among_networkx_attributes():
    graph = nx.empty_graph(720)
    graph.add_edges_from(EDGES.tolist())
    for name, values in {**COLUMNS, "molecule": MOLECULES}.items():
        nx.set_node_attributes(graph, dict(enumerate(values.tolist())), name)
    assert from_networkx(graph).fingerprint == load_reference().fingerprint


def test_properties_of_components_stay_features():
    rng = np.random.default_rng(2)
    properties = {"solvent": rng.integers(12, size=90)[MOLECULES], "temperature": rng.random(90)[MOLECULES]}
    data = load_dataset(write_tables({**COLUMNS, **properties}, EDGES))
    assert len(data) == 1
    assert list_input_names(data, "vertex") == ["el", "solvent", "temperature"]


def test_copy_of_many_classes_is_not_graph_column():
    classes = np.array(list("abcdefghijkl"))[MOLECULES % 12]
    assert len(load_dataset(write_tables({"y": classes, "class_number": MOLECULES % 12}, EDGES))) == 1


def test_random_graph_targets_score_at_chance(capsys):
    directory = write_tables({**COLUMNS, "molecule": MOLECULES}, EDGES)
    result = train(directory, models="gin", no_baseline=True, folds=3, repeats=1, epochs=10, jobs=1, set={"depth": 2})
    assert result.evaluation.models["gin"].mean < 0.7
    assert "Vertex features: 'el'. Edge features: none." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "message"), [("el", "this edge joins two different graphs"), ("molecul", "Did you mean 'molecule'")]
)
def test_unsuitable_graph_column_is_rejected(name, message):
    with pytest.raises(NtbenchError, match=message):
        load_dataset(write_tables({**COLUMNS, "molecule": MOLECULES}, EDGES), graph_column=name)


@pytest.mark.parametrize(
    "load",
    [
        lambda: load_dataset(write_tables(COLUMNS, EDGES)),
        lambda: load_dataset(write_tables({**COLUMNS, "graph": MOLECULES}, EDGES), graph_column="none"),
        lambda: GraphSet.from_edges(EDGES, np.zeros(720), np.sin(MOLECULES), level="vertex"),
        lambda: GraphSet.from_edges(EDGES, np.zeros(720), np.sin(EDGES[:, 0] // 8), level="edge"),
    ],
    ids=["no column", "none", "regression", "edges"],
)
def test_components_with_constant_target_stay_in_one_subset(load):
    data = load()
    assert len(data) == 1
    item_molecules = np.arange(90).repeat(data.num_items // 90)
    for fold in partition(data).folds:
        assert sum(len(set(item_molecules[items])) for items in (fold.train, fold.validation, fold.test)) == 90


def test_inferred_split_must_not_divide_components_with_constant_target():
    directory = write_tables({**COLUMNS, "part": np.resize(["train", "train", "val", "test"], 720)}, EDGES)
    with pytest.raises(NtbenchError, match="divides 90 connected component"):
        partition(load_dataset(directory))
    assert partition(load_dataset(directory, split_column="part")).source == "given"


def test_giant_component_beside_small_ones_stays_transductive():
    components = np.r_[np.zeros(500, int), np.arange(1, 41).repeat(2)]
    y = np.r_[np.random.default_rng(0).integers(3, size=500), np.arange(40).repeat(2) % 3]
    edges = np.r_[build_path_edges(1, 500), 500 + build_path_edges(40, 2)]
    data = load_dataset(write_tables({"y": y, "component": components}, edges))
    assert len(data) == 1
    assert partition(data).source == "stratified"


@pytest.mark.parametrize("options", [{}, {"graph_column": "molecule"}])
def test_label_is_target_whether_graph_column_is_inferred_or_named(options):
    expected = load_reference()
    directory = write_tables({"el": COLUMNS["el"], "label": COLUMNS["y"], "molecule": MOLECULES}, EDGES)
    assert load_dataset(directory, **options).targets.tolist() == expected.targets.tolist()


def test_graph_table_with_total_row_identifies_graph_column():
    graph_columns = {"id": [*range(90), "Total"], "toxic": [*GRAPH_TARGETS, GRAPH_TARGETS.sum()]}
    data = load_dataset(write_tables({"el": COLUMNS["el"], "mol": MOLECULES}, EDGES, graph_columns=graph_columns))
    assert data.targets.tolist() == GRAPH_TARGETS.tolist()


def test_too_few_constant_components_are_rejected_with_reason():
    data = load_dataset(write_tables({"y": np.repeat(list("abc"), 40)}, build_path_edges(3, 40)))
    with pytest.raises(NtbenchError, match=r"3 connected components .* constant within components.*--splits"):
        partition(data)
