"""A plug-in's hyperparameter keeps its meaning if ntbench has a common one of the same name."""

import cloudpickle
import pytest
from numpy.testing import assert_array_equal

import ntbench
from ntbench.backend import dgl
from ntbench.experiment.search import space
from ntbench.models.core.params import SHADOWABLE_PARAM_NAMES
from ntbench.models.plugins.registry import find_model, list_models
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.networks import fit_model

MOLECULES = build_graph_set(*generate_molecules(12))


def build_sage(width):
    return dgl.nn.SAGEConv(width, width, "mean")


def register_shadowing_backbone():
    """Register a backbone that declares every shadowable name, and return the list of the arguments that it gets."""
    received_arguments = []

    @ntbench.register_backbone("shadowing")
    def build_layer(
        width,
        optimizer="adamw",
        lr_schedule="cosine",
        warmup_epochs=-1.5,
        max_grad_norm=1e-9,
        class_weight="balanced",
        max_parameters=3,
        skip_connections=True,
        feed_forward=True,
        virtual_node=True,
        positional_encoding="rwse",
        closure_labels="all",
        graph_layers=2,
        frozen_norm_fraction=0.5,
    ):
        received_arguments.append((optimizer, warmup_epochs, closure_labels, graph_layers))
        return build_sage(width)

    return received_arguments


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("prefix", ["", "dag-"])
def test_shadowing_parameters_reach_the_factory_and_change_nothing_else(prefix):
    received_arguments = register_shadowing_backbone()
    ntbench.register_backbone("plain")(build_sage)
    model = find_model(f"{prefix}shadowing")
    params = {"width": 8, "depth": 2, "weight_decay": 0.1}
    actual = fit_model(model, MOLECULES, epochs=2, **params)
    expected = fit_model(find_model(f"{prefix}plain"), MOLECULES, epochs=2, **params)
    assert model.Params.get_plugin_param_names() == SHADOWABLE_PARAM_NAMES
    assert set(received_arguments) == {("adamw", -1.5, "all", 2)}
    assert_array_equal(actual.predictions, expected.predictions)


def test_params_class_owns_the_names_that_it_declares_or_inherits_from_a_plugin():
    class BaseParams(ntbench.ModelParams):
        optimizer: str = "lbfgs"

    class Params(BaseParams):
        class_weight: float = 2.0
        alpha: float = 1.0

    copied_class = cloudpickle.loads(cloudpickle.dumps(Params))
    assert copied_class.get_plugin_param_names() == {"optimizer", "class_weight"}


def test_builtin_models_shadow_nothing():
    builtin_models = [model for model in list_models(installed=False) if model.is_builtin]
    assert {model.Params.get_plugin_param_names() for model in builtin_models} == {frozenset()}


def test_a_key_without_a_model_applies_only_to_the_plugin_that_declares_it():
    register_shadowing_backbone()
    models = [find_model("shadowing"), find_model("gin")]
    spaces = space.resolve_spaces(models, False, {}, "", {"optimizer": "sgd", "gin.warmup_epochs": 2})
    assert spaces["shadowing"].fixed == {"optimizer": "sgd"}
    assert spaces["gin"].fixed == {"warmup_epochs": 2}


def test_packaged_ranges_skip_a_shadowed_name(monkeypatch):
    register_shadowing_backbone()
    monkeypatch.setattr(space, "load_packaged_space", lambda name: {"optimizer": ["adam", "adamw"]})
    spaces = space.resolve_spaces([find_model("shadowing"), find_model("gin")], True, {}, "", {})
    assert list(spaces["shadowing"].searched) == []
    assert list(spaces["gin"].searched) == ["optimizer"]
