"""BREC's paired test: its statistic, training, bounds, record and outputs."""

import copy
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import stats

import ntbench
from ntbench import NtbenchError, measure_expressivity
from ntbench.expressivity.paired.bounds import evaluate_bound
from ntbench.expressivity.paired.job import PairJob, compute_t_squared
from ntbench.expressivity.paired.results import T_SQUARED_THRESHOLD, PairOutcome
from ntbench.expressivity.paired.sampling import sample_outputs, train_with_cosine_loss
from ntbench.models.core.params import TrainingParams
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, build_graph_set, generate_molecules
from tests.helpers.models import MODELS

PAPER_PAIR_COUNT = 3


@pytest.fixture(autouse=True)
def disable_mlflow_logging(request, monkeypatch):
    """Skip MLflow, which is slow to start, unless the test is marked `with_mlflow`."""
    if not request.node.get_closest_marker("with_mlflow"):
        monkeypatch.setattr("ntbench.workflows.paired_test.log_paired_test_results", lambda *arguments: None)


def run_paired_test(model_name, graphs="paper", **options):
    """Return the JSON summary of one model, by default a small one that is trained for one epoch."""
    options = {"epochs": 1, "jobs": 1, "set": {"width": 8, "depth": 3}} | options
    return measure_expressivity(graphs, models=model_name, **options)["results"][model_name]


def read_t_squared_values(workspace):
    (path,) = Path(workspace).glob("expressivity/*/*.json")
    outcomes = json.loads(path.read_text())["outcomes"]
    return {pair_index: outcome["apart"] for pair_index, outcome in outcomes.items()}


def test_t_squared_matches_hotellings_statistic():
    differences = np.random.default_rng(0).normal(1, size=(32, 16))
    mean = differences.mean(axis=0)
    expected = mean @ np.linalg.inv(np.cov(differences.T)) @ mean
    assert compute_t_squared(differences) == pytest.approx(expected, rel=1e-4)


def test_t_squared_of_constant_differences_is_determined_by_ridge():
    assert compute_t_squared(np.full((32, 16), 1e-4)) == pytest.approx(16e-8 / 1e-7)


def test_threshold_is_95_percent_quantile_of_t_squared():
    expected = 31 * stats.f.ppf(0.95, 16, 16)
    assert abs(T_SQUARED_THRESHOLD - expected) <= 0.01


def test_pair_is_not_distinguished_if_graph_differs_from_itself():
    assert PairOutcome(apart=100, itself=1).is_distinguished
    assert not PairOutcome(apart=100, itself=80).is_distinguished


def test_train_with_cosine_loss_matches_torch_adam_with_plateau_schedule():
    epochs = 15
    params = TrainingParams(lr=0.01, weight_decay=0.1)
    # Equal rows have equal outputs, so the loss never improves.
    batch = torch.ones(2, 3)
    actual_network = torch.nn.Linear(3, 4)
    expected_network = copy.deepcopy(actual_network)

    train_with_cosine_loss(actual_network, [batch], params, epochs)

    optimizer = torch.optim.Adam(expected_network.parameters(), params.lr, weight_decay=params.weight_decay)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = torch.nn.CosineEmbeddingLoss()(*expected_network(batch), torch.tensor(-1))
        loss.backward()
        optimizer.step()
        scheduler.step(loss.item())
    assert scheduler.get_last_lr() == [pytest.approx(0.001)]
    torch.testing.assert_close(actual_network.weight, expected_network.weight, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["dag-mlp", "marked-dag-mlp", "gin"])
def test_rounding_error_varies_between_permutations_and_does_not_distinguish_copies(name):
    model = find_model(name)
    graph = add_labels(nx.gnm_random_graph(30, 90, seed=0))
    params = model.Params(width=8, depth=3, norm="none")
    samples = sample_outputs(model, params, build_graph_set([graph, graph]), epochs=1, rng=np.random.default_rng(0))
    # This scale makes the rounding error larger than the ridge.
    first, second, control = (1e5 * outputs for outputs in samples)
    for outputs in (first, second, control):
        assert len(np.unique(outputs, axis=0)) > 4
    assert compute_t_squared(first - second) < T_SQUARED_THRESHOLD
    assert compute_t_squared(first - control) < T_SQUARED_THRESHOLD


def test_model_with_graph_stage_permutes_children_and_keeps_the_trees_of_each_vertex():
    """A build sorts the children, so in a vertex-transitive graph their rounding error could otherwise be constant."""
    model = find_model("dag-mlp")
    params = model.Params(depth=3, graph_layers=1)
    graphs = build_graph_set([add_labels(nx.gnm_random_graph(12, 24, seed=0))])
    dag = next(model.iter_permuted(graphs, params, np.random.default_rng(0))).dag
    expected = model.build_dag(dag.data, params)
    assert not np.array_equal(dag.children, expected.children)
    assert np.array_equal(dag.pooled_roots, expected.pooled_roots)


def test_every_builtin_model_has_bound():
    pair = build_graph_set([add_labels(nx.path_graph(4)), add_labels(nx.star_graph(3))], edge_labels=None)
    for model in MODELS:
        assert evaluate_bound(model, model.Params(), pair).is_distinguished, model.name


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, ("wl", False)),
        ({"counts": "triangles"}, ("wl on its own features", True)),
        ({"random_ids": 2}, (None, None)),
        ({"virtual_node": True}, ("wl", False)),
        ({"positional_encoding": "rwse"}, (None, None)),
    ],
)
def test_bound_uses_features_that_model_receives(overrides, expected):
    # Both graphs are 3-regular, and only the second has triangles.
    pair = build_graph_set([add_labels(nx.complete_bipartite_graph(3, 3)), add_labels(nx.circular_ladder_graph(3))])
    model = find_model("gin")
    assert evaluate_bound(model, model.Params(**overrides), pair) == expected


def test_models_reach_their_bounds_on_paper_suite():
    expected_counts = {"gin": 1, "dag-mlp": 3, "wl-oa": 1, "nt-oa": 3}
    results = measure_expressivity("paper", models=list(expected_counts), set={"width": 16}, jobs=1)["results"]
    assert list(results) == list(expected_counts)
    for name, summary in results.items():
        assert summary["distinguished"] == expected_counts[name]
        assert summary["bound"]["distinguished"] == expected_counts[name]
        assert summary["unreliable"] == []
        assert summary["beyond_bound"] == []
        assert summary["failed"] == {}


def test_pairs_beyond_bound_are_reported_and_not_counted(monkeypatch, capsys):
    monkeypatch.setattr(find_model("ds-gnn"), "get_expressivity_bound", find_model("gin").get_expressivity_bound)
    summary = run_paired_test("ds-gnn", set={"width": 8}, epochs=20)
    assert summary["distinguished"] == 1
    assert summary["beyond_bound"] == [0, 1]
    assert "This is a bug" in capsys.readouterr().err


def test_oversized_pairs_are_reported_and_not_counted(capsys):
    summary = run_paired_test("ppgn", set={"max_batch_gb": 1e-6})
    assert summary["distinguished"] == 0
    assert len(summary["failed"]) == PAPER_PAIR_COUNT
    assert summary["bound"]["distinguished"] == PAPER_PAIR_COUNT
    assert "no result on 3 pairs" in capsys.readouterr().err


def test_plugin_gives_same_result_on_workers():
    ntbench.register_backbone("mine")(lambda width: ntbench.backend.dgl.nn.SAGEConv(width, width, "mean"))
    for jobs, workspace in [(1, "inline"), (2, "workers")]:
        summary = run_paired_test("dag-mine", jobs=jobs, workspace=workspace, epochs=2)
        assert summary["bound"]["test"] == "nt k=1 depth=3"
    assert read_t_squared_values("workers") == read_t_squared_values("inline")


def test_rerun_retries_pairs_whose_workers_died(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(PairJob, "__call__", lambda job, worker: PairOutcome(reason="The worker died.", is_lost=True))
        assert len(run_paired_test("gin")["failed"]) == PAPER_PAIR_COUNT
    assert run_paired_test("gin")["failed"] == {}


def test_rerun_after_interrupt_skips_finished_pairs(monkeypatch):
    started_pairs = []
    run_job = PairJob.__call__

    def interrupt_third_job(job, worker):
        started_pairs.append(job.graph_indices)
        if len(started_pairs) == 3:
            raise KeyboardInterrupt
        return run_job(job, worker)

    monkeypatch.setattr(PairJob, "__call__", interrupt_third_job)
    with pytest.raises(KeyboardInterrupt):
        run_paired_test("gin")
    run_paired_test("gin")
    assert started_pairs == [(0, 1), (2, 3), (4, 5), (4, 5)]


def test_qualified_override_replaces_value_that_only_model_accepts():
    overrides = {"k": 0, "k-wl.k": 3, "width": 8, "depth": 2}
    results = measure_expressivity("paper", "k-wl", models="dag-mlp", set=overrides, epochs=1, jobs=1)["results"]
    assert results["k-wl"]["k"] == 3
    assert results["dag-mlp"]["params"]["k"] == 0


@pytest.mark.with_mlflow
def test_command_runs_tests_beside_models_and_writes_mlflow_run_and_report(run_cli):
    from mlflow import MlflowClient

    arguments = ["expressivity", "paper", "--test=nt", "--model=gin", "--epochs=5", "--jobs=1"]
    arguments += ["--set=k=0", "--set=depth=2", "--set=width=8"]
    output = json.loads(run_cli(*arguments, "--json").out)
    assert output["results"]["nt"]["depth"] == 2
    assert output["results"]["gin"]["params"]["depth"] == 2
    assert "Exact test" in run_cli(*arguments).out

    client = MlflowClient("sqlite:///ntbench-runs/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("paper (expressivity)").experiment_id])
    assert run.data.metrics["distinguished"] == 1
    assert run.data.metrics["bound"] == 1
    assert run.data.params["lr"] == "0.0001"

    expected_row = "| gin | depth=2 width=8 epochs=5 seed=0 | 1 | 1 | wl | 0 |"
    for report_path in (output["report"], ntbench.write_report()):
        assert expected_row in Path(report_path).with_suffix(".md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"widht": 8}}, "Did you mean 'width'"),
        ({"set": {"patience": 3}}, "so it has no patience"),
        ({"graphs": build_graph_set(generate_molecules(101)[0])}, "has 5,050; the limit is 5,000"),
    ],
)
def test_invalid_options_are_rejected_before_training(options, message):
    with pytest.raises(NtbenchError, match=message):
        run_paired_test("gin", **options)
    assert not Path("ntbench-runs").exists()
