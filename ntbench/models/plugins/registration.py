"""The decorators that register models. Plug-ins and the built-in models both use them."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from torch import nn

from ntbench.errors import NtbenchError, format_suggestion
from ntbench.models.core.model import Model, Ranges
from ntbench.models.core.params import SHADOWABLE_PARAM_NAMES, ModelParams, NetworkParams
from ntbench.models.neural import tree_model
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.custom_model import CustomNetworkModel
from ntbench.models.neural.factory import ModuleFactory
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.neural.tree_model import TreeModel, TreeParams
from ntbench.models.plugins.registry import add_models

_MODEL_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_+-]{0,59}"

# Result tables and MLflow list these keys together with the hyperparameters.
_RESULT_COLUMNS = {
    "baseline",
    "epochs",
    "fold",
    "folds",
    "model",
    "repeats",
    "seconds",
    "state",
    "test",
    "trial",
    "trials",
    "validation",
}
_TREE_PARAM_NAMES = set(TreeParams.model_fields) - set(NetworkParams.model_fields) - SHADOWABLE_PARAM_NAMES


def register_backbone[Definition: Callable[..., Any]](
    name: str,
    *,
    space: Ranges | None = None,
    citation: str = "",
    on_graphs: Callable[..., nn.Module] | None = None,
    tree_name: str | None = None,
    activate: bool = True,
    self_loops: bool = False,
    edge_rows: bool = True,
    dgl_kernels: bool = True,
) -> Callable[[Definition], Definition]:
    """Register a function that returns one layer, as `dag-NAME` on trees and as its baseline `NAME` on graphs.

    The function's parameters are hyperparameters, of which `width` is the embedding size. The layer is called as
    `layer(graph, (x_src, x_dst))`. If it requires a third argument, that receives the embedded edge features.

    Args:
        name: The name of the model on graphs.
        space: The ranges to search, which override the common ranges.
        citation: The citation that `ntbench models` shows.
        on_graphs: A function with the same parameters that builds a different layer for the baseline.
        tree_name: The name of the model on trees, instead of `dag-NAME`.
        activate: Whether normalization (`norm`) and ReLU follow the layer. Disable it if the layer includes them.
        self_loops: Whether every node is also its own child, and every vertex its own neighbor.
        edge_rows: Whether the layer may store an activation per edge, so that `max_batch_gb` counts edges.
        dgl_kernels: Whether the layer's graph must be on the device of its inputs, as DGL's operations require.
    """
    _check_decorator_call(name, "register_backbone")
    name = _normalize_name(name)
    ranges = _get_inline_ranges(space)
    layer_options = {"activate": activate, "self_loops": self_loops, "edge_rows": edge_rows}

    def register_definition(definition: Definition) -> Definition:
        tree_backbone = Backbone.from_factory(definition, ranges, dgl_kernels=dgl_kernels, **layer_options)
        graph_backbone = Backbone.from_factory(on_graphs, ranges, **layer_options) if on_graphs else tree_backbone
        model: TreeModel = TreeModel(tree_backbone)
        baseline: GraphModel = GraphModel(graph_backbone)
        if baseline.factory.fields != model.factory.fields:
            raise NtbenchError(
                f"{name}: on_graphs should have the parameters and defaults of {model.factory.function_name}."
            )
        _check_factory_parameters(model.factory, reserved_names=_TREE_PARAM_NAMES)
        _set_metadata(baseline, definition, name=name, citation=citation, baseline=None, space=space)
        _set_metadata(
            model,
            definition,
            name=_normalize_name(tree_name or f"dag-{name}"),
            citation=f"{tree_model.CITATION}, with the layer of {name}",
            baseline=name,
            space=space,
        )
        _check_hyperparameters(model, ranges)
        add_models(model, baseline)
        return definition

    return register_definition


def register_model[Definition: Callable[..., Any]](
    name: str,
    *,
    space: Ranges | None = None,
    citation: str = "",
    baseline: str | None = "gin",
    reads_labels: bool = True,
) -> Callable[[Definition], Definition]:
    """Register a whole model: a function that returns a network, or a subclass of `ntbench.Model`.

    The function receives `inputs`, the size of a vertex's features, and `outputs`, the size of a graph's output. Its
    other parameters are hyperparameters. The network is called as `network(batched_graph, x)`, with `x` of shape
    `[vertices, inputs]`, and returns `[graphs, outputs]`.

    A function with a `level` parameter also supports targets on vertices and edges. For `level="vertex"`, its network
    must return `[vertices, outputs]`.

    Args:
        name: The name of the model.
        space: The ranges to search. For a network, they override the common ranges of its hyperparameters.
        citation: The citation that `ntbench models` shows.
        baseline: The name of the model to compare it with, or None for no comparison.
        reads_labels: Whether it uses the vertex features. Disable it for a control that intentionally ignores them.
    """
    _check_decorator_call(name, "register_model")
    name = _normalize_name(name)
    ranges = _get_inline_ranges(space)

    def register_definition(definition: Definition) -> Definition:
        model: Model
        if inspect.isclass(definition) and issubclass(definition, Model):
            model = definition()
        else:
            model = CustomNetworkModel(cast(Callable[..., nn.Module], definition), ranges)
            _check_factory_parameters(model.factory)
        baseline_name = baseline.lower() if baseline else baseline
        _set_metadata(model, definition, name=name, citation=citation, baseline=baseline_name, space=space)
        model.reads_labels = reads_labels
        _check_hyperparameters(model, ranges)
        add_models(model)
        return definition

    return register_definition


def _set_metadata(
    model: Model, definition: object, *, name: str, citation: str, baseline: str | None, space: Ranges | None
) -> None:
    model.name = name
    model.citation = citation
    model.baseline = baseline
    model.module_name = str(definition.__module__)
    model.space = (*model.space, space) if space else model.space


def _check_decorator_call(name: object, decorator_name: str) -> None:
    """Detect a decorator that is used without arguments, in which case `name` is the decorated function."""
    if callable(name):
        raise NtbenchError(f'{decorator_name} requires a model name: @ntbench.{decorator_name}("my-name").')


def _normalize_name(name: object) -> str:
    """Validate a model name, and return it in lowercase."""
    if not isinstance(name, str) or not re.fullmatch(_MODEL_NAME_PATTERN, name):
        raise NtbenchError(
            "A model name should have up to 60 letters, digits, '-', '_' and '+', and start with a letter or digit, "
            f"got {name!r:.70}."
        )
    return name.lower()


def _get_inline_ranges(space: object) -> Mapping[str, Any]:
    """Return `space` if it is a mapping, and no ranges if it is None or the name of a packaged search space."""
    if isinstance(space, Mapping):
        return space
    if space is None or isinstance(space, str):
        return {}
    raise NtbenchError(f'space should map names to ranges, such as {{"heads": [1, 2]}}, got {space!r:.60}.')


def _check_factory_parameters(factory: ModuleFactory, reserved_names: Collection[str] = ()) -> None:
    """Reject the parameters in `reserved_names`, and those that cannot become a field of the `Params` class."""
    for key in factory.fields:
        shadows_attribute = hasattr(TreeParams, key) and key not in TreeParams.model_fields
        if key in reserved_names or key.startswith("_") or shadows_attribute:
            raise NtbenchError(
                f"{factory.function_name} has the parameter '{key}', a name that ntbench reserves. Rename it."
            )


def _check_hyperparameters(model: Model, ranges: Mapping[str, Any]) -> None:
    """Validate the names and defaults in `model.Params`, and check that `ranges` refers only to those names."""
    if not issubclass(model.Params, ModelParams):
        raise NtbenchError(f"The Params of {model.name} should derive from ntbench.ModelParams.")
    fields = model.Params.model_fields
    for key in fields:
        if key in _RESULT_COLUMNS:
            raise NtbenchError(f"{model.name} has the hyperparameter '{key}', a name that ntbench reserves. Rename it.")
    for key in ranges:
        if key not in fields:
            raise NtbenchError(
                f"The space of {model.name} has '{key}', which is not one of its hyperparameters."
                f"{format_suggestion(key, fields)} "
                "A hyperparameter is a parameter whose default is a number, a string, a bool or None."
            )
    defaults = {key: field.default for key, field in fields.items() if not field.is_required()}
    model.Params.parse(defaults, f"The defaults of {model.name}")
