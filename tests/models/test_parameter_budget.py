"""`max_parameters`, compared with fits of an explicit width."""

import pytest
import torch
from numpy.testing import assert_array_equal

import ntbench
from ntbench import NtbenchError
from ntbench.backend import dgl
from ntbench.errors import TooLargeError
from ntbench.models.plugins.registry import find_model, list_models
from tests.helpers.experiments import DATA, run_small_train, run_small_tune
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model
from tests.helpers.tasks import TASKS

MOLECULES = build_graph_set(*generate_molecules(9))
BUDGET = 8000


def assert_fit_is_widest(model, data, width_step=1, **params):
    """Check that a fit within `BUDGET` equals that of its width, and that the next valid width exceeds it."""
    params = {"epochs": 1, "depth": 2} | params
    actual = fit_model(model, data, max_parameters=BUDGET, **params)
    width = actual.fitted.resolved_params["width"]
    assert actual.fitted.parameters <= BUDGET
    assert fit_model(model, data, width=width + width_step, **params).fitted.parameters > BUDGET
    assert_array_equal(actual.predictions, fit_model(model, data, width=width, **params).predictions)


@pytest.mark.parametrize("name", ["dag-mlp", "gin", "ppgn", "no-structure"])
def test_fit_uses_the_widest_network_within_the_budget(name):
    assert_fit_is_widest(find_model(name), MOLECULES)


@pytest.mark.parametrize("task_name", ["vertices of one graph", "edges of many graphs"])
def test_budget_counts_the_head_of_the_task(task_name):
    assert_fit_is_widest(find_model("gin"), TASKS[task_name].data)


@pytest.mark.parametrize("name", ["dag-gat", "graphormer-gd"])
def test_width_is_a_multiple_of_the_head_count(name):
    assert_fit_is_widest(find_model(name), MOLECULES, width_step=3, heads=3)


def test_width_skips_values_that_a_layer_rejects_only_when_called():
    ntbench.register_backbone("mine")(lambda width: dgl.nn.GATConv(width, width // 16, 16))
    assert_fit_is_widest(find_model("mine"), MOLECULES, width_step=16)


def test_fit_raises_the_error_of_a_network_that_fails_at_every_width():
    ntbench.register_backbone("mine")(lambda width: dgl.nn.SAGEConv(width, width + 1, "mean"))
    with pytest.raises(NtbenchError, match="returns the wrong shape"):
        fit_model(find_model("mine"), MOLECULES, epochs=1, depth=1, max_parameters=200)


def test_budget_is_a_limit_for_a_network_without_a_width():
    ntbench.register_model("mine")(lambda inputs, outputs: torch.nn.Linear(10, 10))
    with pytest.raises(TooLargeError, match="at least 110 parameters, over the limit max_parameters=109"):
        fit_model(find_model("mine"), MOLECULES, epochs=1, max_parameters=109)


def test_memory_check_uses_the_selected_width():
    params = {"epochs": 1, "depth": 1, "max_batch_gb": 0.001}
    fit_model(find_model("gin"), MOLECULES, **params)
    with pytest.raises(TooLargeError, match="max_batch_gb"):
        fit_model(find_model("gin"), MOLECULES, max_parameters=2_000_000, **params)


def test_planning_accepts_a_budget_for_every_builtin_network():
    for model in list_models(installed=False):
        if "max_parameters" in model.Params.model_fields:
            model.check_params(DATA.get_task(), model.Params(max_parameters=BUDGET))


def test_planning_rejects_a_budget_that_nothing_fits():
    with pytest.raises(TooLargeError, match=r"smallest network of dag-mlp has at least \d+ parameters"):
        run_small_train(set={"max_parameters": 10}, dry_run=True)


def test_tune_records_the_selected_width_and_does_not_search_it():
    result = run_small_tune(space={"depth": [1, 2]}, set={"max_parameters": BUDGET}, epochs=1)
    model = result.models["gin"]
    assert "width" not in model.searched
    for fold in model.folds:
        expected = fit_model(find_model("gin"), DATA, epochs=1, **fold.params | {"max_parameters": 0})
        assert fold.fits[0].parameters == expected.fitted.parameters
    assert result.trials["width"].between(10, 60).all()
    assert len(ntbench.predict(result.folder.name, DATA)) == len(DATA)


@pytest.mark.parametrize(
    "options",
    [{"set": {"max_parameters": BUDGET, "width": 8}}, {"set": {"max_parameters": BUDGET}, "grid": {"width": [8, 16]}}],
)
def test_planning_rejects_both_a_width_and_a_budget(options):
    with pytest.raises(NtbenchError, match="has both width and max_parameters"):
        run_small_train(dry_run=True, **options)
