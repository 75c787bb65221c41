"""Validation of the entries of a search space, `--set` or `--grid` against the hyperparameters of the models.

An entry maps a hyperparameter to a value, a list of choices or a range. In every function, `source` names the file or
option that the entry came from, and starts the error message.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import TypeAdapter

from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.search.value_parsing import normalize_number
from ntbench.models.core.model import Model
from ntbench.models.core.params import SCALAR_TYPES
from ntbench.models.plugins.registry import is_registered
from ntbench.utils.validation import FrozenModel, translate_validation_error


class _RangeEntry(FrozenModel):
    """The keys of a range. The types of the bounds depend on the hyperparameter."""

    low: Any
    high: Any
    log: bool = False


class _ScopedEntry(NamedTuple):
    """An entry and the model that it applies to."""

    model_name: str  # "" for every model that has the hyperparameter
    param_name: str
    entry: Any


def group_entries_by_model(
    entries: Mapping[str, Any], models: Sequence[Model], source: str
) -> dict[str, dict[str, Any]]:
    """Return `{model_name: {param_name: entry}}` for all `models`.

    A key `PARAM` applies to every model that has this hyperparameter. A key `MODEL.PARAM`, or a section `MODEL`,
    applies to one model and takes precedence.
    """
    scoped_entries = _flatten_entries(entries, models, source)
    scoped_entries.sort(key=lambda scoped: bool(scoped.model_name))  # model-specific entries come last, and overwrite
    entries_by_model: dict[str, dict[str, Any]] = {model.name: {} for model in models}
    for scoped in scoped_entries:
        for model in _find_matching_models(scoped, models, source):
            entries_by_model[model.name][scoped.param_name] = scoped.entry
    return entries_by_model


def parse_param_value(model: Model, name: str, value: object, source: str) -> Any:
    """Validate one value of hyperparameter `name`, and convert it to the type that `model` declares."""
    field = model.Params.model_fields[name]
    if isinstance(value, bool) and field.annotation not in (bool, bool | None, Any):
        raise NtbenchError(f"{source}: {name} is not a boolean hyperparameter, got {value}.")
    if field.annotation is not str:
        value = normalize_number(value)
    with translate_validation_error(source, name=name):
        adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation(), config={"allow_inf_nan": False})
        value = adapter.validate_python(value)
    if not isinstance(value, SCALAR_TYPES):
        raise NtbenchError(f"{source}: {name} must be a number, a string, a bool or None, got {value!r:.60}.")
    return value


def parse_space_entry(model: Model, name: str, entry: object, source: str) -> Any:
    """Return an Optuna distribution for a range or a list, or the value itself if `entry` allows only one."""
    if isinstance(entry, Mapping):
        return _parse_range(model, name, entry, source)
    if isinstance(entry, tuple) and len(entry) == 2:
        raise NtbenchError(
            f"{source}: {entry} for {name} could be a range or two choices. "
            "Pass a dict with 'low' and 'high', or a list."
        )
    if isinstance(entry, list | tuple | range):
        return _parse_choices(model, name, entry, source)
    return parse_param_value(model, name, entry, source)


def _parse_range(model: Model, name: str, entry: Mapping[str, Any], source: str) -> Any:
    bounds = _RangeEntry.parse(entry, f"{source}, range of {name}")
    low = parse_param_value(model, name, bounds.low, source)
    high = parse_param_value(model, name, bounds.high, source)
    if not isinstance(low, int | float) or not isinstance(high, int | float):
        raise NtbenchError(
            f"{source}: the range of {name} needs numeric bounds, got low {low!r} and high {high!r}. "
            "Write other values as a list of choices: [a, b]."
        )
    if low > high:
        raise NtbenchError(f"{source}: the range of {name} has low {low} above high {high}.")
    if bounds.log and low <= 0:
        raise NtbenchError(f"{source}: the range of {name} is logarithmic, so low must be above 0, got {low}.")
    if low == high:
        return low
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log=bounds.log)
    return FloatDistribution(low, high, log=bounds.log)


def _parse_choices(model: Model, name: str, entry: Sequence[object], source: str) -> Any:
    choices = list(dict.fromkeys(parse_param_value(model, name, choice, source) for choice in entry))
    if not choices:
        raise NtbenchError(f"{source}: the list for {name} is empty. Give at least one choice.")
    return CategoricalDistribution(choices) if len(choices) > 1 else choices[0]


def _flatten_entries(entries: Mapping[str, Any], models: Sequence[Model], source: str) -> list[_ScopedEntry]:
    """Expand the model sections of `entries`, and split the keys of the form `MODEL.PARAM`."""
    param_names = _collect_param_names(models)
    scoped_entries = []
    for key, entry in entries.items():
        is_model_section = is_registered(key) and key not in param_names
        if not is_model_section:
            model_name, _, param_name = key.rpartition(".")
            scoped_entries.append(_ScopedEntry(model_name.lower(), param_name, entry))
        elif isinstance(entry, Mapping):
            scoped_entries += [_ScopedEntry(key.lower(), str(name), value) for name, value in entry.items()]
        else:
            raise NtbenchError(f"{source}: '{key}' is a model, so it takes hyperparameters, got {entry!r:.60}.")
    return scoped_entries


def _find_matching_models(scoped: _ScopedEntry, models: Sequence[Model], source: str) -> list[Model]:
    """Return the models that `scoped` applies to. Raise an NtbenchError if there is none."""
    candidates = [model for model in models if scoped.model_name in ("", model.name)]
    if not candidates:
        model_names = ", ".join(model.name for model in models)
        raise NtbenchError(f"{source}: '{scoped.model_name}' is not among this run's models, which are {model_names}.")
    matches = [model for model in candidates if scoped.param_name in model.Params.model_fields]
    if not matches:
        candidate_names = " or ".join(model.name for model in candidates)
        param_names = sorted(_collect_param_names(candidates))
        raise NtbenchError(
            f"{source}: '{scoped.param_name}' is not a hyperparameter of {candidate_names}."
            f"{format_suggestion(scoped.param_name, param_names)} The choices are {', '.join(param_names)}."
        )
    # A plug-in's own hyperparameter is not the common one of the same name, so an entry cannot be meant for both.
    return [model for model in matches if scoped.param_name in model.Params.get_plugin_param_names()] or matches


def _collect_param_names(models: Sequence[Model]) -> set[str]:
    return {name for model in models for name in model.Params.model_fields}
