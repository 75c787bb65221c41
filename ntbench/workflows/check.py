"""`check_backbone` and `check_model`, which run the contract checks without training."""

from collections.abc import Sequence
from typing import Any

from ntbench.experiment.planning.model_validation import check_model_over_space
from ntbench.experiment.search.space import resolve_spaces
from ntbench.models.core.model import Model
from ntbench.models.neural.tree_model import TreeModel
from ntbench.models.plugins.registry import find_model, list_models


def check_backbone(name: str, **fixed: Any) -> None:
    """Run `check_model` on both models of a backbone, the one on trees first. `name` is the name of either model."""
    named_model = find_model(name)
    graph_model = named_model
    if isinstance(named_model, TreeModel) and named_model.baseline:
        graph_model = find_model(named_model.baseline)
    tree_models = [model for model in list_models(installed=False) if _is_tree_model_of(model, graph_model)]
    distinct_models = list(dict.fromkeys([*tree_models, named_model, graph_model]))
    _check_models(distinct_models, fixed)


def check_model(name: str, **fixed: Any) -> None:
    """Check the model `name`, and raise an NtbenchError that lists each failed property and how to fix it.

    The checks run on small graphs, across the model's search space. They cover shapes, gradients, the use of labels,
    and invariance to vertex order, merging and the other graphs in a batch. `tune` and `train` run them on every
    plug-in. The keyword arguments fix hyperparameters, as `--set` does.
    """
    _check_models([find_model(name)], fixed)


def _is_tree_model_of(model: Model, graph_model: Model) -> bool:
    """Return whether `model` is the model on trees that was registered together with `graph_model`."""
    return (
        isinstance(model, TreeModel)
        and model.baseline == graph_model.name
        and model.module_name == graph_model.module_name
    )


def _check_models(models: Sequence[Model], fixed: dict[str, Any]) -> None:
    spaces = resolve_spaces(models, search=True, ranges={}, ranges_source="space", fixed=fixed)
    for model in models:
        check_model_over_space(model, spaces[model.name])
