"""The hyperparameters, search spaces and errors of `register_backbone` and `register_model`."""

import inspect
import threading
import typing
from typing import Literal

import pytest
import torch
from optuna.distributions import CategoricalDistribution

import ntbench
from ntbench import NtbenchError
from ntbench.backend import dgl
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.models.plugins.registry import find_model
from tests.helpers.experiments import DATA, SPACE, run_small_train, run_small_tune


def build_sage(width: int, aggregator: Literal["mean", "pool"] = "mean", bias=True, activation=torch.relu):
    return dgl.nn.SAGEConv(width, width, aggregator, bias=bias, activation=activation)


@pytest.mark.parametrize(
    "name", ["register_backbone", "register_model", "list_models", "check_backbone", "check_model"]
)
def test_public_function_has_resolvable_annotations(name):
    function = getattr(ntbench, name)
    assert set(typing.get_type_hints(function)) == {*inspect.signature(function).parameters, "return"}


def test_register_backbone_returns_the_decorated_function():
    assert ntbench.register_backbone("mine")(build_sage) is build_sage


def test_register_backbone_gives_both_models_the_same_space_except_for_the_trees():
    ntbench.register_backbone("Mine", space={"aggregator": ["mean", "pool"], "k": [0, 3]})(build_sage)
    plan = make_plan(DATA, TuneOptions(models=["dag-mine"], set={"bias": "false"}, jobs=1))
    tree_space, graph_space = (planned_model.space for planned_model in plan.models)
    assert plan.pairs == [("dag-mine", "mine")]
    tree_ranges = {"k": CategoricalDistribution([0, 3]), "closure_labels": CategoricalDistribution([False, True])}
    assert tree_space.searched == graph_space.searched | tree_ranges
    assert {"aggregator", "depth", "lr"} <= set(graph_space.searched)
    assert tree_space.fixed == {"bias": False}
    assert graph_space.fixed == {"bias": False}


def test_tune_passes_the_searched_values_to_the_factory():
    received_arguments = set()

    @ntbench.register_backbone("mine", space={"slope": [0.1, 0.3]})
    def build_layer(width, slope, dropout):
        received_arguments.add((width, slope, dropout))
        return dgl.nn.GATConv(width, width, 1, negative_slope=slope, residual=True)

    space = SPACE | {"dropout": [0.0, 0.5]}
    trials = run_small_tune(models=["dag-mine"], space=space, trials=3, epochs=1, no_baseline=True).trials
    assert set(zip(trials.width, trials.slope, trials.dropout, strict=True)) <= received_arguments
    assert set(trials.slope) == {0.1, 0.3}


def test_register_backbone_skips_non_scalar_parameters_and_widens_an_int_default_to_float():
    @ntbench.register_backbone("mine", space={"drop": [0, 0.2]})
    def build_layer(
        width: int,
        activation: torch.nn.Module | None = None,
        aggregator: Literal["mean"] = "mean",
        drop=0,
        unused: Undefined = 1,  # noqa: F821
    ):
        return dgl.nn.SAGEConv(width, width, aggregator, drop, activation=activation)

    model = find_model("mine")
    assert model.specific_param_names == ["width", "aggregator", "drop", "unused"]
    assert model.Params.model_fields["aggregator"].annotation == Literal["mean"]
    assert model.Params.model_fields["drop"].annotation is float
    ntbench.check_backbone("mine", width=8)


def test_undefined_annotations_work_unless_the_model_is_sent_to_a_worker():
    """Such annotations name what is imported only for type checkers."""

    class Layer(dgl.nn.SAGEConv):
        def forward(self, graph: Graph, features: Pair) -> Output:  # noqa: F821
            return super().forward(graph, features)

    @ntbench.register_backbone("mine")
    def build_layer(
        width,
        aggregator: Literal["mean"] = "mean",
        drop: Probability | None = 0.0,  # noqa: F821
        bias: Maybe[bool] = True,  # noqa: F821
    ) -> Module:  # noqa: F821
        return Layer(width, width, aggregator, feat_drop=drop, bias=bias)

    fields = find_model("mine").Params.model_fields
    assert fields["aggregator"].annotation == Literal["mean"]
    assert fields["drop"].annotation is float
    assert fields["bias"].annotation is bool
    assert list(run_small_train(models=["dag-mine"], epochs=1, jobs=1).models) == ["dag-mine", "mine"]
    with pytest.raises(NtbenchError, match=r"'Probability' is not defined.*annotation.* in quotes"):
        run_small_train(models=["dag-mine"], jobs=2)


def test_whole_network_has_only_the_architecture_parameters_that_it_declares():
    names = set(find_model("no-structure").Params.model_fields)
    assert {"width", "lr"} <= names
    assert names.isdisjoint({"depth", "readout"})


@pytest.mark.parametrize(
    ("name", "options", "factory", "message"),
    [
        ("gin", {}, build_sage, "already the name of a built-in model"),
        ("mlp", {}, build_sage, "'dag-mlp' is already the name"),
        ("../up", {}, build_sage, "letters, digits"),
        (build_sage, {}, build_sage, "register_backbone requires a model name"),
        ("mine", {"space": {"agregator": ["mean"]}}, build_sage, "Did you mean 'aggregator'"),
        ("mine", {"space": {"activation": [torch.relu]}}, build_sage, "not one of its hyperparameters"),
        ("mine", {"space": [1, 2]}, build_sage, "space should map"),
        ("mine", {}, lambda hidden: None, "takes 'hidden', for which ntbench has no value"),
        ("mine", {}, lambda width, k=2: None, "'k', a name that ntbench reserves"),
        ("mine", {}, lambda width, test=2: None, "'test', a name that ntbench reserves"),
        ("mine", {}, lambda width, norm="both": None, "norm should be 'batch', 'layer' or 'none'"),
        ("mine", {"on_graphs": lambda width: None}, build_sage, "on_graphs should have the parameters"),
    ],
)
def test_invalid_registration_raises_and_registers_nothing(name, options, factory, message):
    expected = ntbench.list_models()
    with pytest.raises(NtbenchError, match=message):
        ntbench.register_backbone(name, **options)(factory)
    assert ntbench.list_models() == expected


def test_check_backbone_rejects_a_range_that_violates_the_annotation():
    ntbench.register_backbone("mine", space={"aggregator": ["mean", "max"]})(build_sage)
    with pytest.raises(NtbenchError, match="The space of dag-mine: aggregator should be 'mean' or 'pool'"):
        ntbench.check_backbone("mine")


def test_check_backbone_rejects_a_factory_that_returns_no_module():
    ntbench.register_backbone("mine")(lambda width: dgl.nn.SAGEConv)
    with pytest.raises(NtbenchError, match=r"should return a torch\.nn\.Module"):
        ntbench.check_backbone("mine")


def test_unpicklable_plugin_trains_only_without_workers():
    lock = threading.Lock()

    @ntbench.register_backbone("mine")
    def build_layer(width):
        with lock:
            return build_sage(width)

    with pytest.raises(NtbenchError, match="cannot be sent to a worker"):
        run_small_train(models=["mine"], jobs=2)
    assert list(run_small_train(models=["mine"], epochs=1, jobs=1).models) == ["mine"]
