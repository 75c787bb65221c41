"""A wrapper for a function that builds a module, which turns the function's parameters into hyperparameters."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import PydanticSchemaGenerationError, TypeAdapter
from torch import nn
from typing_extensions import Format

from ntbench.errors import NtbenchError
from ntbench.models.core.params import SCALAR_TYPES, SHADOWABLE_PARAM_NAMES, NetworkParams
from ntbench.models.neural.stock_layers import allow_degenerate_inputs
from ntbench.utils.validation import FrozenModel

FieldDefinition = tuple[Any, Any]  # the annotation and the default, as `pydantic.create_model` takes them


class ModuleFactory:
    """Calls a function or class that builds a module, with the arguments that its signature names.

    Args:
        function: returns a `torch.nn.Module`.
        injectable_names: the parameter names whose values come from ntbench instead of from the hyperparameters.
        space: search ranges by name. A parameter without a default gets the first value of its range.

    Attributes:
        function_name: the function's name, for error messages.
        injected_parameters: those of `injectable_names` that the function takes.
        fields: the function's hyperparameters by name.
    """

    def __init__(
        self, function: Callable[..., nn.Module], injectable_names: set[str], space: Mapping[str, Any]
    ) -> None:
        self.function = function
        self.function_name: str = getattr(function, "__name__", type(function).__name__)
        self.injected_parameters: set[str] = set()
        self.fields: dict[str, FieldDefinition] = {}
        for name, parameter in _get_parameters(function).items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if name in injectable_names:
                self.injected_parameters.add(name)
            elif field := self._define_field(parameter, space):
                self.fields[name] = field

    @property
    def own_param_names(self) -> set[str]:
        """The hyperparameters that have a default in the signature, or that not all networks have."""
        parameters = _get_parameters(self.function)
        defaulted_names = {name for name in self.fields if parameters[name].default is not inspect.Parameter.empty}
        return defaulted_names | (self.fields.keys() - NetworkParams.model_fields.keys())

    def __call__(self, params: FrozenModel, **injectable_values: Any) -> nn.Module:
        """Build a module from the hyperparameters in `params` and those of `injectable_values` that it takes."""
        arguments = {name: getattr(params, name) for name in self.fields}
        arguments |= {name: injectable_values[name] for name in self.injected_parameters}
        module = self.function(**arguments)
        if not isinstance(module, nn.Module):
            raise NtbenchError(f"{self.function_name} should return a torch.nn.Module, but returned {module!r:.60}.")
        allow_degenerate_inputs(module)
        return module

    def _define_field(self, parameter: inspect.Parameter, space: Mapping[str, Any]) -> FieldDefinition | None:
        """Return the pydantic field for `parameter`, or None if it cannot be a hyperparameter."""
        common_field = NetworkParams.model_fields.get(parameter.name)
        if common_field and parameter.name not in SHADOWABLE_PARAM_NAMES:
            default = common_field.default if parameter.default is parameter.empty else parameter.default
            return common_field.rebuild_annotation(), default

        default = self._get_default(parameter, space)
        if not isinstance(default, SCALAR_TYPES):
            return None
        annotation = self._resolve_annotation(parameter)
        if annotation is not parameter.empty:
            try:
                # An adapter is incomplete if the annotation contains an undefined name.
                if TypeAdapter(annotation).pydantic_complete:
                    return annotation, default
            except PydanticSchemaGenerationError:
                # The annotation is a class such as a module or a tensor, which no hyperparameter can hold.
                return None
        return _infer_type(default, space.get(parameter.name)), default

    def _get_default(self, parameter: inspect.Parameter, space: Mapping[str, Any]) -> Any:
        if parameter.default is not parameter.empty:
            return parameter.default
        if parameter.name not in space:
            raise NtbenchError(
                f"{self.function_name} takes '{parameter.name}', for which ntbench has no value. Give it a default, "
                "or a range in `space`. The parameter for the embedding size must be named `width`."
            )
        values = _list_range_values(space[parameter.name])
        return values[0] if values else None

    def _resolve_annotation(self, parameter: inspect.Parameter) -> Any:
        """Return the annotation of `parameter`, or `parameter.empty` if it is a string with an undefined name.

        Each string is evaluated separately, because `typing.get_type_hints` fails if any annotation is undefined.
        """
        if not isinstance(parameter.annotation, str):
            return parameter.annotation
        function = getattr(self.function, "func", self.function)  # unwraps a `functools.partial`
        if inspect.isclass(function):
            function = function.__init__
        try:
            return eval(parameter.annotation, getattr(function, "__globals__", {}))
        except NameError:
            return parameter.empty


def requires_edge_features(module: nn.Module) -> bool:
    """Return whether `module.forward` requires a third argument, which by DGL's convention holds edge features."""
    required_parameters = [
        parameter
        for parameter in _get_parameters(module.forward).values()
        if parameter.default is parameter.empty
        and parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return len(required_parameters) >= 3


def _get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):
        # FORWARDREF tolerates annotations with names that are imported only for type checkers.
        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters


def _infer_type(default: object, search_range: Any) -> Any:
    """Return the type of a hyperparameter that has no usable annotation."""
    if default is None:
        return Any
    if type(default) is int and any(type(value) is float for value in _list_range_values(search_range)):
        return float
    return type(default)


def _list_range_values(search_range: Any) -> list[Any]:
    """Return the two bounds of a numeric range, the elements of a list of choices, or a single fixed value."""
    if isinstance(search_range, Mapping):
        return [search_range.get("low"), search_range.get("high")]
    if isinstance(search_range, list | tuple | range):
        return list(search_range)
    return [search_range]
