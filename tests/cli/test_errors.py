"""Invalid input ends with exit status 2 and one error message, before any training."""

import socket
from pathlib import Path

import pytest

from ntbench.models.neural.neural_model import NeuralModel
from tests.helpers.graphs import generate_molecules, write_tu


@pytest.fixture
def invalid_input_files(run_cli):
    """Write a search space with an empty range, a dataset with a missing vertex, and a dataset with one class."""
    Path("bad.yaml").write_text("depth: {low: 4, high: 2}")
    graphs, targets = generate_molecules(30)
    broken_directory = write_tu("broken", graphs, targets)
    (broken_directory / "TOY_A.txt").write_text("1, 2\n2, 999\n")
    write_tu("one-class", graphs, [1] * len(graphs))


@pytest.mark.usefixtures("invalid_input_files")
@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("tune MUTGA", "Did you mean 'MUTAG'?"),
        ("tune toy MUTAG", "Save the file by hand as"),
        ("tune toy --model dagmlp", "Unknown model 'dagmlp'. Did you mean 'dag-mlp'?"),
        ("tune broken", "TOY_A.txt, line 2: vertex 999 does not exist"),
        ("tune toy --space bad.yaml", "bad.yaml: the range of depth has low 4 above high 2"),
        ("tune toy --space none.yaml", "Cannot read none.yaml"),
        ("tune toy --folds 31", "30 graphs are too few for 31 folds"),
        ("tune toy --folds 1", "at least 2 folds"),
        ("tune toy --trials 0", "trials should be greater than or equal to 1"),
        ("tune one-class", "training needs two classes"),
        ("train toy --set depth", "--set takes KEY=VALUE"),
        ("train toy --set widht=3", "Did you mean 'width'?"),
        ("train toy --set lr=fast", "lr should be a valid number"),
        ("train toy --features some", "features should be 'labels' or 'all'"),
        ("train toy --device tpu", "device should be 'cpu', 'cuda' or 'cuda:N'"),
        ("train toy --workspace bad.yaml", "Choose another --workspace"),
        ("train toy --grid depth", "--grid takes KEY=VALUE"),
        ("train toy --grid depth=", "a value for depth is missing"),
        ("train toy --grid depth=8..2", "two integers in ascending order"),
        ("train toy --grid depth=0..2", "depth should be greater than or equal to 1"),
        ("train toy --grid lr=0.1..0.5", "two integers in ascending order"),
        ("train toy --grid dept=2,3", "Did you mean 'depth'?"),
        ("train toy --grid depth=2..99999999999999", "more than 1,000 cells"),
        ("train toy --grid depth=1..40 --grid width=1..40", "more than 1,000 cells"),
        ("train toy --grid depth=2,3 --set depth=2", "has both --set and --grid"),
        ("train toy --grid levels=height,top-down", "needs merge=vertex"),
        ("train toy toy", "would both be the experiment"),
        ("report", "has no finished experiment"),
        ("trees toy --draw toy.gif", "must end in .svg, .pdf or .png"),
        ("trees toy --draw toy.svg --graph 30", "There is no graph 30"),
        ("trees toy --draw toy.svg --vertex 99", "There is no vertex 99"),
        ("trees toy --k some", "k should be a whole number from 0, or 'full'"),
        ("trees toy --max-dag-size 10", "Lower depth or k"),
        ("ui", "has no runs yet"),
    ],
)
def test_invalid_input_prints_one_error_before_training(run_cli, monkeypatch, command, expected_message):
    monkeypatch.setattr(NeuralModel, "fit", lambda *arguments: pytest.fail("training started"))
    output = run_cli(*command.split(), status=2)
    (error_line,) = (line for line in output.err.splitlines() if line.startswith("Error: "))
    assert expected_message in error_line
    assert output.out == ""
    assert not Path("ntbench-runs").exists()


def test_ui_rejects_port_in_use(run_cli):
    Path("ntbench-runs").mkdir()
    Path("ntbench-runs/mlflow.db").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert f"Port {port} is in use" in run_cli("ui", "--port", str(port), status=2).err
