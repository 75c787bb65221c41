"""`reproduce`: the published values, the paper's plan, the accuracy tables and their verdicts."""

import csv
import inspect
import json
from dataclasses import replace
from pathlib import Path
from typing import get_type_hints

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import ntbench
from ntbench.experiment.execution.jobs import FitJob
from ntbench.report.reproduction import build_table_block
from ntbench.reproduction.accuracies import LAST_EPOCH, Accuracy, AccuracyRow, TableCell, apply_epoch_rules
from ntbench.reproduction.options import ReproductionKeywords, ReproductionOptions
from ntbench.reproduction.paper import load_published_tables
from ntbench.reproduction.plan import make_paper_plan
from ntbench.reproduction.results import AccuracyTable, DatasetSummary
from ntbench.reproduction.subset import select_table_subset
from ntbench.reproduction.verdict import format_accuracy_verdict

SMALL_RUN = {"data": "mutag-cleaned", "depth": 2, "runs": 1, "epochs": 3, "jobs": 1}

# Correct predictions out of ten, by fold, run and epoch.
correct_count_arrays = arrays(
    int, st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(1, 6)), elements=st.integers(0, 10)
)


def read_report_csv(output, file_name):
    with Path(output["report"]).with_name(file_name).open() as file:
        return list(csv.DictReader(file))


def list_fit_paths(model_name="*"):
    return sorted(Path("ntbench-runs/reproduce").glob(f"experiments/*/fits/{model_name}/*/*.json"))


def plan_table(table_name, dataset_name, **keywords):
    options = ReproductionOptions(**keywords)
    return make_paper_plan(dataset_name, select_table_subset(table_name, options), options)


def make_row(depth, k, published, measured, difference=None, p_value=None):
    cell = TableCell(dataset="D", depth=depth, model="gin" if k is None else "dag-mlp", k=k)
    return AccuracyRow(cell, Accuracy(published, 0), {LAST_EPOCH: Accuracy(measured, 0)}, difference, p_value)


@given(correct_count_arrays)
def test_apply_epoch_rules_matches_definitions(correct_counts):
    fold_count, run_count, epoch_count = correct_counts.shape
    scores = apply_epoch_rules(correct_counts / 10)
    for fold, run in np.ndindex(fold_count, run_count):
        curve = correct_counts[fold, run] / 10
        common_epoch = max(range(epoch_count), key=lambda epoch: sum(correct_counts[:, run, epoch]))
        assert scores["last_epoch"][fold, run] == curve[-1]
        assert scores["optimistic_common_epoch"][fold, run] == curve[common_epoch]
        assert scores["optimistic_epoch_per_fold"][fold, run] == max(curve)


def test_accuracy_table_notes_that_duplicates_were_not_counted():
    dataset = DatasetSummary("MUTAG", graph_count=188, duplicate_fraction=None, split_source="stratified")
    rows = [make_row(depth=2, k=0, published=0.9, measured=0.8)]
    table = AccuracyTable("table1", rows, cell_scores=[], datasets=[dataset], run_count=1, epoch_count=1, params={})
    assert build_table_block(table).notes[-1] == "MUTAG: 188 graphs in stratified folds; duplicates were not counted."


def test_published_tables_1_and_2_agree_on_mutag_at_k_0():
    tables = load_published_tables()
    for depth in range(2, 9):
        _, dag_mlp_accuracy = tables["table2"]["MUTAG"][depth]
        assert tables["table1"][depth][0] == dag_mlp_accuracy


@pytest.mark.parametrize(("table_name", "value_count"), [("table3", 36), ("table4", 42), ("table5", 42)])
def test_size_table_matches_every_published_value(real_data, table_name, value_count):
    output = ntbench.reproduce(table_name)
    assert [row["agrees"] for row in output["rows"]] == [True] * value_count
    assert len(read_report_csv(output, "table.csv")) == value_count


def test_table4_does_not_match_on_uncleaned_mutag(real_data, run_cli):
    stdout = run_cli("reproduce", "table4", "--data", "MUTAG", "--depth", "2", "--depth", "4..5").out
    assert "0 of 14 values match" in stdout
    assert "53.8 (56.6) !" in stdout  # three levels of 17.93 vertices


def test_table3_diameter_matches_networkx(real_data):
    union = nx.Graph(zip(*ntbench.load_dataset("MUTAG-cleaned").get_arcs(), strict=True))
    expected = max(nx.diameter(union.subgraph(component)) for component in nx.connected_components(union))
    rows = ntbench.reproduce("table3", data="MUTAG-cleaned")["rows"]
    (actual,) = [row["ours"] for row in rows if row["figure"] == "diameter"]
    assert actual == expected


def test_paper_plan_trains_on_nine_folds_with_published_configuration(real_data):
    plan = plan_table("table1", "MUTAG")
    assert len(plan.folds) == 10
    assert plan.repeats == 3
    assert plan.epochs == 500

    all_graphs = list(range(188))
    assert sorted(np.concatenate([fold.test for fold in plan.folds])) == all_graphs
    for fold in plan.folds:
        assert sorted([*fold.train, *fold.test]) == all_graphs

    expected_params = {
        "merge": "vertex",
        "levels": "top-down",
        "width": 64,
        "batch_size": 32,
        "lr": 0.001,
        "halve_lr_every": 50,
        "weight_decay": 5e-4,
    }
    cells = plan.models[0].cells
    assert len(cells) == 42
    for cell in cells:
        assert {name: cell.params[name] for name in expected_params} == expected_params


@pytest.mark.parametrize(
    ("table_name", "dataset_name", "keywords", "expected"),
    [
        # The diameter of these graphs is at most 2, so their 0-NTs are the same at every depth.
        ("table2", "IMDB-MULTI-cleaned", {"depth": 4}, [(2, 0)]),
        ("table2", "IMDB-MULTI-cleaned", {"depth": np.arange(3, 6)}, [(2, 0)]),
        ("table1", "MUTAG-cleaned", {"k": {8}}, [(8, 8)]),
    ],
)
def test_paper_plan_trains_only_first_equivalent_cell_of_whole_table(
    real_data, table_name, dataset_name, keywords, expected
):
    cells = plan_table(table_name, dataset_name, **keywords).models[0].cells
    actual = [(cell.params["depth"], cell.params["k"]) for cell in cells if cell.is_trained]
    assert actual == expected


@pytest.mark.with_mlflow
@pytest.mark.with_report
def test_table2_scores_match_stored_fits_and_are_hidden_from_other_commands(real_data):
    output = ntbench.reproduce("table2", **SMALL_RUN)
    gin_row, dag_row = output["rows"]
    assert {row["model"]: row["paper"] for row in output["rows"]} == {"gin": 0.8304, "dag-mlp": 0.9099}
    assert dag_row["difference"] == pytest.approx(dag_row["last_epoch"] - gin_row["last_epoch"])

    fold_scores = [float(row["last_epoch"]) for row in read_report_csv(output, "folds.csv")]
    gin_scores, dag_scores = np.reshape(fold_scores, (2, 10))
    # Nadeau and Bengio add n_test / n_train = 1/9 to the variance factor 1/10.
    corrected_t = stats.ttest_rel(gin_scores, dag_scores).statistic * np.sqrt(0.1 / (0.1 + 1 / 9))
    assert dag_row["p_value"] == pytest.approx(2 * stats.t.sf(abs(corrected_t), df=9))

    fits = [json.loads(path.read_text()) for path in list_fit_paths("dag-mlp")]
    assert dag_scores.tolist() == [fit["curve"][2]["validation_score"] for fit in fits]
    # A fit's `test` score is computed independently, from the predictions of its saved weights.
    assert dag_row["optimistic_epoch_per_fold"] == pytest.approx(np.mean([fit["test"] for fit in fits]))

    page = Path(output["report"]).read_text()
    assert "Optimistic: each" in page
    assert "The paper uses 3 runs of 500 epochs" in page

    assert not list(Path().rglob("mlflow.db"))
    assert not ntbench.list_experiments()
    with pytest.raises(ntbench.NtbenchError):
        ntbench.write_report(workspace="ntbench-runs/reproduce")


def test_extended_run_reuses_fits_and_equals_fresh_run(real_data, run_cli):
    initial_run = SMALL_RUN | {"epochs": 1, "k": 0}
    extended_run = initial_run | {"k": "0,2", "runs": 2}
    assert "Nothing was tested" in ntbench.reproduce("table1", **initial_run)["verdict"]
    initial_fits = {path: path.read_bytes() for path in list_fit_paths()}

    (estimate,) = ntbench.reproduce("table1", **extended_run, dry_run=True)["estimates"]
    assert estimate["trainings"] == 40
    assert estimate["remaining"] == 30

    output = ntbench.reproduce("table1", **extended_run)
    assert {path: path.read_bytes() for path in initial_fits} == initial_fits
    assert {row["k"]: row["paper"] for row in output["rows"]} == {0: 0.9099, 2: 0.8723}
    pruned_row, unpruned_row = output["rows"]
    assert pruned_row["difference"] is not None
    assert unpruned_row["difference"] is None

    _, *arguments = output["command"].split()
    fresh_output = json.loads(run_cli(*arguments, "--workspace", "fresh", "--jobs", "1", "--json").out)
    assert fresh_output["rows"] == output["rows"]


def test_equivalent_cells_are_marked_and_count_as_one_test(real_data):
    output = ntbench.reproduce("table1", **SMALL_RUN)
    assert output["data"] == [{"name": "MUTAG-cleaned", "graphs": 135, "twins": 0, "splits": "stratified"}]
    k0_row, k1_row, _ = output["rows"]
    assert k1_row == k0_row | {"k": 1, "same_as": "depth=2 k=0"}

    k0_row_without_k1, _ = ntbench.reproduce("table1", **SMALL_RUN, k="0,2")["rows"]
    assert k0_row["p_value"] == k0_row_without_k1["p_value"]
    assert k0_row["p_value"] < 1


def test_fit_that_ends_early_has_no_last_epoch_score(real_data, monkeypatch):
    run_job = FitJob.__call__

    def run_one_epoch(job, worker):
        return run_job(replace(job, context=replace(job.context, epochs=1)), worker)

    monkeypatch.setattr(FitJob, "__call__", run_one_epoch)
    (row,) = ntbench.reproduce("table1", **SMALL_RUN, k=0)["rows"]
    assert row["last_epoch"] is None
    assert row["reason"] == "A loss was not finite in epoch 2."


def test_table2_verdict_compares_measured_and_published_leads():
    rows = [
        make_row(depth=2, k=None, published=0.8, measured=0.7),
        make_row(depth=2, k=0, published=0.9, measured=0.71, difference=0.01, p_value=0.5),
        make_row(depth=5, k=None, published=0.8, measured=0.7),
        make_row(depth=5, k=0, published=0.85, measured=0.6, difference=-0.1, p_value=0.01),
    ]
    assert format_accuracy_verdict("table2", rows) == (
        "D, last epoch: DAG-MLP's lead is +1.0 at depth 2 (paper: +10.0) and -10.0 at depth 5 (paper: +5.0). "
        "Significant among 2 differences from GIN: -10.0 at depth 5 and k=0."
    )


@pytest.mark.parametrize(("k0_accuracy", "k2_accuracy"), [(0.7, 0.8), (0.1 + 0.2, 0.3)], ids=["lower", "tied"])
def test_table1_verdict_counts_only_depths_at_which_small_k_is_strictly_best(k0_accuracy, k2_accuracy):
    rows = [
        make_row(depth=2, k=0, published=0.9, measured=k0_accuracy, difference=k0_accuracy - k2_accuracy, p_value=0.5),
        make_row(depth=2, k=2, published=0.8, measured=k2_accuracy),
    ]
    assert "at 0 of 1 depth (paper: 1)" in format_accuracy_verdict("table1", rows)


def test_unwritable_output_directory_is_rejected_before_training(real_data):
    Path("file").touch()
    with pytest.raises(ntbench.NtbenchError, match=r"Cannot write to .*file/table: Not a directory"):
        ntbench.reproduce("table1", **SMALL_RUN, out="file/table")
    assert not list_fit_paths()


@pytest.mark.parametrize(
    ("table_name", "options", "message"),
    [
        ("table6", {}, "Unknown table 'table6'"),
        ("table1", {"data": "NCI1"}, "table1 has no dataset 'NCI1'. Choose from MUTAG"),
        ("table2", {"k": 0}, "--k does not apply to table2"),
        ("table4", {"epochs": 5}, "--epochs does not apply to table4"),
        ("table4", {"device": "cuda"}, "--device does not apply to table4"),
        ("table1", {"depth": "1..3"}, "--depth must be from 2 to 8"),
        ("table1", {"depth": "2,"}, "--depth must be from 2 to 8"),
        ("table1", {"depth": 2, "k": 3}, "no cell whose k exceeds the depth"),
        ("table1", {"runs": 0}, "runs should be"),
    ],
)
def test_reproduce_rejects_selection_outside_paper(table_name, options, message):
    with pytest.raises(ntbench.NtbenchError, match=message):
        ntbench.reproduce(table_name, **options)


def test_reproduce_declares_every_option_as_typed_keyword():
    assert list(inspect.signature(ntbench.reproduce).parameters) == ["table", "options"]
    assert get_type_hints(ntbench.reproduce)["options"].__args__ == (ReproductionKeywords,)
    assert get_type_hints(ReproductionKeywords).keys() == ReproductionOptions.model_fields.keys()
