"""`predict` for every kind of task, from Python and from the command line."""

import csv
import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import ntbench
from ntbench import NtbenchError
from ntbench.data.graphs.folds import read_splits
from ntbench.experiment.inference import ensemble
from tests.helpers.experiments import read_fit_arrays
from tests.helpers.graphs import build_graph_set
from tests.helpers.tasks import GRAPHS, LARGE_GRAPH, TASKS, make_edge_targets, make_vertex_targets

FOLD_COUNT = 2
BUDGET = {"folds": FOLD_COUNT, "repeats": 1, "epochs": 2, "jobs": 1}
SMALL_PARAMS = {"width": 8, "depth": 2}

DATASETS = {name: task[0] for name, task in TASKS.items()}
DATASETS["edges of one graph"] = build_graph_set([LARGE_GRAPH], make_edge_targets([LARGE_GRAPH]) / 3, level="edge")

PLUGIN_SOURCE = (Path(__file__).parents[2] / "examples/whole_model.py").read_text()
PLUGIN_OPTIONS = {"models": "appnp", "plugins": "plugin.py", "no_baseline": True, **BUDGET}

# Rings of 3 to 10 carbon atoms, each with three different side chains.
MOLECULES = [(f"C1{'C' * size}C1{chain}", size + len(chain) / 4) for size in range(1, 9) for chain in ("", "O", "CN")]
TRAINING_CSV = "id,smiles,logp\n" + "".join(
    f"m{index},{smiles},{target}\n" for index, (smiles, target) in enumerate(MOLECULES)
)
NEW_CSV = "Name;Structure\n=cmd;OC1CC1\ninvalid;C1CC\n007;C1CC1[Se]C\n"  # OC1CC1 is the training molecule m1


@pytest.fixture(scope="module")
def logp_workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("logp")


@pytest.fixture
def run_predict(run_cli, logp_workspace):
    """A function that runs `ntbench predict` for an experiment on training.csv. Only the first test trains it."""
    Path("training.csv").write_text(TRAINING_CSV)
    Path("new.csv").write_text(NEW_CSV)
    workspace_arguments = ["--workspace", str(logp_workspace)]
    budget_arguments = [f"--{name}={value}" for name, value in BUDGET.items()]
    task_arguments = ["--target", "logp", "--metric", "mae"]
    run_cli("train", "training.csv", "--name", "logp", *task_arguments, *budget_arguments, *workspace_arguments)
    return lambda *arguments, **options: run_cli("predict", "logp", *arguments, *workspace_arguments, **options)


def get_prediction_matrix(frame):
    """Return the class probabilities in `frame`, or if it has none, the predicted values."""
    probabilities = frame.filter(regex="^p_")
    columns = frame.filter(regex="^prediction") if probabilities.columns.empty else probabilities
    return columns.to_numpy(float)


def read_lines(path):
    return Path(path).read_text().splitlines()


def write_tables(directory_name, node_lines, edge_lines):
    directory = Path(directory_name)
    directory.mkdir(exist_ok=True)
    (directory / "nodes.csv").write_text("\n".join(node_lines) + "\n")
    (directory / "edges.csv").write_text("\n".join(edge_lines) + "\n")
    return directory


def write_risk_tables():
    """Write path graphs with a text column `element`, a numeric column `size`, and a vertex target `risk`."""
    graph_indices = np.repeat(np.arange(len(GRAPHS)), [len(graph) for graph in GRAPHS])
    node_lines = ["graph,id,element,size,risk"]
    edge_lines = ["source,target"]
    for vertex, label in enumerate(make_vertex_targets(GRAPHS)):
        element = "CNO"[label]
        size = (vertex % 4) / 2
        risk = "l" if vertex % 9 == 0 else "lmh"[label]  # with noise, so that `element` is not a copy of the target
        node_lines.append(f"g{graph_indices[vertex]},v{vertex},{element},{size},{risk}")
        if vertex > 0 and graph_indices[vertex - 1] == graph_indices[vertex]:
            edge_lines.append(f"v{vertex - 1},v{vertex}")
    return write_tables("training", node_lines, edge_lines)


@pytest.mark.parametrize("task_name", DATASETS)
def test_predict_reproduces_recorded_predictions_and_averages_folds(task_name, monkeypatch):
    monkeypatch.setattr(ensemble, "_INDUCTIVE_CHUNK_SIZE", 100)
    monkeypatch.setattr(ensemble, "_TRANSDUCTIVE_CHUNK_SIZE", 100)
    data = DATASETS[task_name]
    result = ntbench.train(data, against=["nt-oa", "morgan-forest"], set=SMALL_PARAMS | {"estimators": 5}, **BUDGET)

    # The test sets partition the graphs, or the items of a single graph.
    unit_count = len(data) if len(data) > 1 else data.num_items
    folds = read_splits(result.folder / "splits.json", unit_count)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(unit_count))

    # A single fit reproduces its recorded test predictions.
    fold_predictions = {name: [] for name in result.models}
    for name, model in result.models.items():
        for fold_index, fold in enumerate(model.folds):
            arrays = read_fit_arrays(result, name, fold_index, repeat=0)
            test_items = arrays[data.task.item_noun]
            actual = get_prediction_matrix(ntbench.predict(result, data, model=name, fold=fold_index))
            np.testing.assert_allclose(actual[test_items], arrays["predictions"], rtol=1e-4, atol=1e-5)
            column_scores = data.task.score_columns(arrays["predictions"], data.targets[test_items])
            if data.task.standardized:
                column_scores /= np.nanstd(data.targets[folds[fold_index].train], axis=0)
            assert fold.test == pytest.approx(column_scores.mean(), rel=1e-12)
            fold_predictions[name].append(actual)

    # The default is the ensemble of the model that is best on validation.
    select_best = min if data.task.kind == "regression" else max
    expected_name = select_best(result.models, key=lambda name: result.models[name].validation)
    expected_mean = np.mean(fold_predictions[expected_name], axis=0)
    expected_std = np.std(fold_predictions[expected_name], axis=0, ddof=1)
    if data.classes:
        expected_std = np.take_along_axis(expected_std, expected_mean.argmax(axis=1, keepdims=True), axis=1)
    frame = ntbench.predict(result.experiment, data)
    assert frame.attrs["model"] == expected_name
    np.testing.assert_allclose(get_prediction_matrix(frame), expected_mean)
    np.testing.assert_allclose(frame.filter(like="spread"), expected_std, atol=1e-12)


def test_predict_matches_columns_by_name_and_reads_them_with_training_types():
    result = ntbench.train(
        write_risk_tables(), target="risk", inputs=["element", "size"], against=["wl-oa"], set=SMALL_PARAMS, **BUDGET
    )
    same_layout = write_tables("same", ["graph,id,element,size", "1,x,O,1", "1,z,C,0", "2,y,N,0.5"], ["x,z"])
    header = "id,Size,note,graph,element"
    new_layout = write_tables("new", [header, "x,1,a,p,O", "y,0,,q,Xe", "z,0,c,p,C"], ["from,to", "x,z"])

    for name in result.models:
        expected = ntbench.predict(result, same_layout, model=name)
        actual = ntbench.predict(result, new_layout, model=name)
        assert actual.graph.tolist() == ["p", "q", "p"]
        assert actual.id.tolist() == ["x", "y", "z"]
        assert actual.unseen_labels.tolist() == [0, 1, 0]
        assert set(actual.prediction) <= {"h", "l", "m"}
        np.testing.assert_allclose(
            get_prediction_matrix(actual.query("id != 'y'")),
            get_prediction_matrix(expected.query("id != 'y'")),
            rtol=1e-5,
        )

    text_sizes = write_tables("bad", [header, "x,big,a,p,O", "z,small,c,p,C"], ["from,to", "x,z"])
    with pytest.raises(NtbenchError, match="reads 'size' as a number, but bad has text there"):
        ntbench.predict(result, text_sizes)
    with pytest.raises(NtbenchError, match="reads 'element' with 1 value"):
        ntbench.predict(result, ntbench.from_networkx(nx.path_graph(3)))


def test_predict_command_keeps_input_rows_and_reports_problems(run_predict):
    output = run_predict("new.csv", "--out", "out.csv")
    valid_row, invalid_row, selenium_row = csv.DictReader(read_lines("out.csv"))
    assert valid_row["id"] == "'=cmd"  # escaped, so that a spreadsheet does not evaluate it
    assert valid_row["unseen_labels"] == "0"
    assert invalid_row["id"] == "invalid"
    assert invalid_row["prediction"] == ""
    assert invalid_row["problem"] == "new.csv, line 3: 'C1CC' is not a valid SMILES."
    assert selenium_row["id"] == "007"
    assert selenium_row["unseen_labels"] == "2"  # the Se atom, and the ring atom that it is bonded to
    assert "2 of 9 vertices have a label that did not occur in training" in output.err


def test_predict_command_gives_same_predictions_in_file_stdout_and_json(run_predict):
    run_predict("new.csv", "--out", "out.csv")
    assert run_predict("new.csv").out.splitlines() == read_lines("out.csv")

    csv_row = next(csv.DictReader(read_lines("out.csv")))
    json_row = json.loads(run_predict("training.csv", "--json").out)["predictions"][1]
    assert json_row["prediction"] == pytest.approx(float(csv_row["prediction"]), rel=1e-5)


def test_predict_command_overwrites_earlier_predictions_through_symlink(run_predict):
    run_predict("new.csv", "--out", "out.csv")
    Path("link.csv").symlink_to("out.csv")
    run_predict("training.csv", "--out", "link.csv")
    assert Path("link.csv").is_symlink()
    assert len(read_lines("out.csv")) == 1 + len(MOLECULES)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["new.csv", "--out", "training.csv"], "holds no earlier predictions"),
        (["new.csv", "--out", "pipe"], "should name a CSV file"),
        (["new.csv", "--model", "gni"], "Did you mean 'gin'?"),
        (["new.csv", "--fold", "2"], "has folds 0 to 1"),
        (["CSL"], "was trained on 'atoms' and 'bonds'"),
    ],
)
def test_predict_command_rejects_invalid_arguments(run_predict, arguments, expected_message):
    os.mkfifo("pipe")
    assert expected_message in run_predict(*arguments, status=2).err
    assert Path("training.csv").read_text() == TRAINING_CSV


def test_train_rejects_plugin_that_does_not_support_task_level():
    Path("plugin.py").write_text(PLUGIN_SOURCE)
    with pytest.raises(NtbenchError, match="appnp cannot learn targets on vertices"):
        ntbench.train(DATASETS["vertices of one graph"], **PLUGIN_OPTIONS)


def test_predict_rejects_plugin_that_changed_since_training():
    data = DATASETS["regression"]
    Path("plugin.py").write_text(PLUGIN_SOURCE)
    result = ntbench.train(data, **PLUGIN_OPTIONS)
    assert len(ntbench.predict(result, data, plugins="plugin.py")) == len(data)

    Path("plugin.py").write_text(PLUGIN_SOURCE.replace(".relu()", ".tanh()"))
    with pytest.raises(NtbenchError, match="no longer computes the same outputs"):
        ntbench.predict(result, data, plugins="plugin.py")
