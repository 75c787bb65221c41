"""The rows, columns and output file of `predict`, and its treatment of salts and unseen labels."""

import csv
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ntbench
from ntbench.data.graphs.features import Features
from ntbench.experiment.inference import ensemble
from ntbench.experiment.inference.feature_alignment import align_features
from tests.helpers.dataset_contents import list_feature_rows
from tests.helpers.file_variants import write_files

BUDGET = {"folds": 3, "repeats": 1, "jobs": 1, "no_baseline": True}
FOREST = {"models": "morgan-forest", "set": {"estimators": 5}, **BUDGET}
TRAINING_SMILES = [f"C1{'C' * size}C1{chain}" for size in range(1, 9) for chain in ("", "O", "CN", "CN.Cl")]
TRAINING_TARGETS = [len(smiles) / 3 for smiles in TRAINING_SMILES]
SALT_FORMS = ["C1CC1CN", "C1CC1CN.Cl", "[Cl-].[NH3+]CC1CC1", "Cc1ccc(S(=O)(=O)O)cc1.NCC1CC1"]
OUTPUT_COLUMNS = ["id", "smiles", "prediction", "spread", "unseen_labels"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("predict")


@pytest.fixture
def train_forest(workspace):
    """A function that trains the experiment `parents` or `fragments`, or resumes it."""

    def train(*, keep_fragments=False):
        data = ntbench.from_smiles(TRAINING_SMILES, TRAINING_TARGETS, keep_fragments=keep_fragments)
        return ntbench.train(data, name="fragments" if keep_fragments else "parents", workspace=workspace, **FOREST)

    return train


@pytest.fixture
def run_predict(run_cli, train_forest, workspace):
    if not (workspace / "experiments/parents").exists():
        train_forest()
    Path("new.csv").write_text("smiles\nC1CC1O\nC1CCC1\n")
    return lambda *arguments, **options: run_cli(
        "predict", "parents", *arguments, "--workspace", str(workspace), **options
    )


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("keep_fragments", [False, True])
def test_predict_treats_molecules_as_the_record_did(train_forest, keep_fragments):
    result = train_forest(keep_fragments=keep_fragments)
    Path("salts.smi").write_text("\n".join([*SALT_FORMS, "C1CC"]))
    expected = ntbench.predict(result, "salts.smi")
    assert (expected.prediction.nunique() > 1) == keep_fragments
    assert expected.smiles.tolist() == [*SALT_FORMS, "C1CC"]
    for loaded_with_fragments in (False, True):
        data = ntbench.from_smiles([*SALT_FORMS, "C1CC"], keep_fragments=loaded_with_fragments)
        actual = ntbench.predict(result, data)
        assert actual[OUTPUT_COLUMNS].equals(expected[OUTPUT_COLUMNS])


def test_predict_keeps_blank_rows(run_predict):
    Path("new.csv").write_text("smiles\nC1CC1O\n\nC1CCC1\n")
    run_predict("new.csv", "--out", "out.csv")
    rows = read_rows("out.csv")
    assert [row["smiles"] for row in rows] == ["C1CC1O", "", "C1CCC1"]
    assert [bool(row["prediction"]) for row in rows] == [True, False, True]


def test_predict_keeps_every_column_as_text(run_predict):
    Path("new.csv").write_text("Sample,SMILES,lot,lot,problem\nS1,C1CC1O,007,=1+1,none\nS2,C1CC,1.50,,odor\n")
    run_predict("new.csv", "--out", "out.csv")
    rows = read_rows("out.csv")
    input_columns = ["Sample", "SMILES", "lot", "lot.1", "input_problem"]
    assert list(rows[0]) == [*OUTPUT_COLUMNS, "problem", *input_columns]
    assert [rows[0][name] for name in input_columns] == ["S1", "C1CC1O", "007", "'=1+1", "none"]
    assert [rows[1][name] for name in input_columns] == ["S2", "C1CC", "1.50", "", "odor"]


def test_predict_keeps_columns_of_earlier_outputs(run_predict):
    Path("0.csv").write_text("SMILES\nC1CC1O\n")
    for index in range(3):
        run_predict(f"{index}.csv", "--out", f"{index + 1}.csv", "--fold", str(index))
    first, second, third = (read_rows(f"{index}.csv")[0] for index in (1, 2, 3))
    assert len(third) == len(first) + 6
    assert second["input_prediction"] == first["prediction"]
    assert third["input_prediction"] == first["prediction"]
    assert third["input_input_prediction"] == second["prediction"]


def test_out_replaces_only_untouched_output(run_predict):
    path = Path("out.csv")
    run_predict("new.csv", "--out", "out.csv")
    run_predict("new.csv", "--out", "out.csv")
    run_predict("new.csv", "--out", "out.csv", "--fold", "0")
    assert read_rows(path)[0]["spread"] == ""

    edited_text = path.read_text().replace("unseen_labels", "unseen_labels,notes")
    path.write_text(edited_text)
    assert "differs from every file that ntbench wrote" in run_predict("new.csv", "--out", "out.csv", status=2).err
    assert path.read_text() == edited_text


def test_out_expands_home_directory(run_predict, monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    run_predict("new.csv", "--out=~/out.csv")
    assert len(read_rows("home/out.csv")) == 2


@pytest.mark.parametrize("data", ["scores/out.csv", "link.csv", "scores"])
def test_out_never_replaces_the_input(run_predict, data):
    run_predict("new.csv", "--out", "scores/out.csv")
    Path("link.csv").symlink_to("scores/out.csv")
    expected = Path("scores/out.csv").read_bytes()
    assert "the input" in run_predict(data, "--out", "scores/out.csv", status=2).err
    assert Path("scores/out.csv").read_bytes() == expected


def test_ensemble_averages_only_members_that_have_a_value(train_forest, monkeypatch):
    result = train_forest()
    member_predictions = iter(np.array([[1, np.nan, np.nan], [np.nan, 5, np.nan], [3, np.nan, np.nan]])[:, :, None])
    monkeypatch.setattr(ensemble, "predict_items", lambda *arguments: next(member_predictions))
    frame = ntbench.predict(result, ntbench.from_smiles(["CC", "CO", "CN"]))
    np.testing.assert_allclose(frame.prediction, [2, 5, np.nan])
    np.testing.assert_allclose(frame.spread, [np.sqrt(2), np.nan, np.nan])


def write_paths(name, graph_count, *, flags=("True", "False"), last_bond="single"):
    """Write paths of 3 vertices, with a random target on each level."""
    rng = np.random.default_rng(0)
    nodes = ["graph,id,flag,vertex_y"]
    edges = ["source,target,bond,edge_y"]
    for graph in range(graph_count):
        nodes += [f"g{graph},v{graph}.{index},{flags[index % 2]},{rng.random()}" for index in range(3)]
        edges.append(f"v{graph}.1,v{graph}.2,{last_bond},{rng.random()}")
        edges.append(f"v{graph}.0,v{graph}.1,double,{rng.random()}")
    Path(name).mkdir()
    Path(name, "nodes.csv").write_text("\n".join(nodes))
    Path(name, "edges.csv").write_text("\n".join(edges))
    Path(name, "graphs.csv").write_text(
        "graph,graph_y\n" + "".join(f"g{i},{rng.random()}\n" for i in range(graph_count))
    )
    return name


@pytest.mark.parametrize(("level", "expected"), [("graph", [1]), ("vertex", [0, 1, 1]), ("edge", [1, 0])])
def test_unseen_labels_counts_edges_but_not_other_spellings(level, expected):
    result = ntbench.train(write_paths("training", 24), target=f"{level}_y", inputs=["flag", "bond"], **FOREST)
    frame = ntbench.predict(result, write_paths("new", 1, flags=("TRUE", "false"), last_bond="triple"))
    assert frame.unseen_labels.tolist() == expected
    assert frame.attrs["unseen_labels"] == 1

    file_name = {"graph": "graphs", "vertex": "nodes", "edge": "edges"}[level]
    assert frame[f"{level}_y"].tolist() == [row[f"{level}_y"] for row in read_rows(f"new/{file_name}.csv")]


def test_record_with_several_spellings_of_a_value_keeps_them_apart():
    def compute_stored_code(text):
        return 2**62 + int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])

    def build_stored_features(texts):
        return Features.from_columns(len(texts), np.array(list(map(compute_stored_code, texts))), None)

    # The vertices of the two graphs alternate, and each edge is listed one way.
    nodes = "graph,id,flag\ng,a,TRUE\nh,d,true\ng,b,True\nh,e,TRUE\ng,c,true\n"
    write_files("toy", {"nodes.csv": nodes, "edges.csv": "source,target,bond\nd,e,x y\nc,b,x y\na,b,x  y\n"})
    data = ntbench.load_dataset("toy", target=[], inputs=["flag", "bond"])
    stored = replace(
        data,
        vertex_features=build_stored_features(["TRUE", "True", "true", "true", "TRUE"]),
        edge_features=build_stored_features(["x  y", "x  y", "x y", "x y", "x y", "x y"]),
        task=ntbench.from_smiles(["C", "O"], [0.5, 1.5]).task,
    )
    aligned = align_features(data, stored)
    assert list_feature_rows(aligned.vertex_features) == list_feature_rows(stored.vertex_features)
    assert list_feature_rows(aligned.edge_features) == list_feature_rows(stored.edge_features)
