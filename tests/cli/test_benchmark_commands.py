"""`ntbench tune` and `ntbench train`. The fixture `run_cli` provides the TU dataset `toy`."""

import html
import json
import re
import shlex
from pathlib import Path

import pytest

import ntbench
from tests.helpers.graphs import generate_molecules, write_tu

SMALL_BUDGET = ["--folds", "2", "--repeats", "1", "--epochs", "2", "--jobs", "1"]


@pytest.fixture
def second_dataset(run_cli):
    write_tu("other", *generate_molecules(20, seed=1), name="OTHER")
    return "other"


def test_tune_json_prints_only_one_document_per_dataset(run_cli, second_dataset):
    options = ["--trials", "2", "--set", "depth=2", "--name", "both", "--json"]
    output = run_cli("tune", "toy", second_dataset, *options, *SMALL_BUDGET).out
    first, second = map(json.loads, output.splitlines())
    assert first["experiment"] == "both-TOY"
    assert second["experiment"] == "both-OTHER"
    assert first["across_datasets"] is None
    summary = second["across_datasets"]
    assert summary["means"]["gin"] == pytest.approx(
        (first["models"]["gin"]["mean"] + second["models"]["gin"]["mean"]) / 2
    )
    assert ntbench.summarize_experiments(["both-TOY", "both-OTHER"]).to_dict() == summary
    with pytest.raises(ntbench.NtbenchError, match="at least two datasets"):
        ntbench.summarize_experiments("both-TOY")
    assert first["metric"] == "accuracy"
    assert first["tracking_uri"].startswith("sqlite:///")

    models = first["models"]
    for model in models.values():
        assert model["trials"] == 4
        assert len(model["folds"]) == 2
        assert model["mean"] == pytest.approx(sum(fold["test"] for fold in model["folds"]) / 2)
        for fold in model["folds"]:
            assert set(fold) == {"test", "validation", "params"}
            assert fold["params"]["depth"] == 2
    (comparison,) = first["comparisons"]
    assert set(comparison) == {"model", "baseline", "difference", "interval", "p_value"}
    assert comparison["difference"] == pytest.approx(models["dag-mlp"]["mean"] - models["gin"]["mean"])


def test_tune_without_data_downloads_nothing_and_trees_beat_gin_on_csl(run_cli):
    result = json.loads(run_cli("tune", "--json", "--trials", "1", "--folds", "2", "--epochs", "25", "--jobs", "1").out)
    assert result["models"]["dag-mlp"]["mean"] > 0.8
    # GIN predicts one class for all graphs, and a fold of 75 graphs has 7 or 8 of each class.
    assert result["models"]["gin"]["mean"] == pytest.approx(0.1, abs=0.007)
    assert not Path("cache").exists()


def test_train_prints_model_table_and_pilot_verdict(run_cli):
    arguments = ["train", "toy", "--quick", "--set", "k=full", *SMALL_BUDGET]
    lines = run_cli(*arguments).out.splitlines()
    result = json.loads(run_cli(*arguments, "--json").out)
    (row,) = (line for line in lines if line.startswith("dag-mlp "))
    assert f"{100 * result['models']['dag-mlp']['mean']:.1f} ±" in row
    assert "k=full" in row
    assert lines[-1] == result["verdict"]
    assert lines[-1].startswith("Quick pilot")


def test_train_on_several_datasets_prints_overview_and_writes_combined_report(run_cli, second_dataset):
    output = run_cli("train", "toy", second_dataset, "--against", "no-structure", *SMALL_BUDGET).out
    header, _, *lines = output.partition("All datasets\n\n")[2].splitlines()
    assert header.split() == ["Model", "TOY", "OTHER"]
    assert [line.split()[0] for line in lines[:3]] == ["dag-mlp", "gin", "no-structure"]
    assert "Across 2 datasets" in lines[-3]
    assert "Mean ranks" in Path(lines[-1].removeprefix("Report: ")).read_text()


def test_command_in_report_repeats_run(run_cli):
    dataset_path = "my graphs; $(x)"
    write_tu(dataset_path, *generate_molecules(30))
    options = ["--grid", "k=full,0", "--grid", "k=1", "--set", "dag-mlp.depth=2", "--seed", "5", "--name", "it's"]
    expected = json.loads(run_cli("train", dataset_path, *options, "--no-baseline", "--json", *SMALL_BUDGET).out)
    assert [cell["k"] for cell in expected["grid"]] == [0, 1, "full"]

    report_path = Path(json.loads(run_cli("report", "it's", "--out", "out", "--json").out)["report"])
    command = html.unescape(re.search("<code>(.*)</code>", report_path.read_text())[1])
    _, *arguments = shlex.split(command)
    actual = json.loads(run_cli(*arguments, "--workspace", "fresh", "--jobs", "1", "--json").out)
    assert actual["experiment"] == "it's"
    assert actual["grid"] == expected["grid"]
    assert actual["models"] == expected["models"]


def test_no_baseline_omits_baseline(run_cli):
    result = json.loads(run_cli("train", "toy", "--no-baseline", "--json", *SMALL_BUDGET).out)
    assert list(result["models"]) == ["dag-mlp"]


def test_against_adds_comparison(run_cli):
    result = json.loads(run_cli("train", "toy", "--model", "GIN", "--against", "dag-mlp", "--json", *SMALL_BUDGET).out)
    (comparison,) = result["comparisons"]
    assert comparison["model"] == "gin"
    assert comparison["baseline"] == "dag-mlp"
