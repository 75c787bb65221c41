"""Which entries of a recipe apply to which model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.search.recipe_files import SIZE_PARAM_NAMES, Recipe, override_entries
from ntbench.experiment.search.space_entries import parse_param_value
from ntbench.models.core.model import Model
from ntbench.models.core.params import GRAPH_LEVEL_PARAM_NAMES, ModelParams, TrainingParams
from ntbench.models.plugins.registry import list_models

# The other fields of `TrainingParams` change a network's inputs or its size.
_TRAINING_PARAM_NAMES = TrainingParams.model_fields.keys() - {*ModelParams.model_fields, "random_ids", "max_parameters"}


class RecipeEntries(NamedTuple):
    """The part of a recipe that applies to one model, by hyperparameter."""

    values: dict[str, Any]  # validated
    ranges: dict[str, Any]  # as in a search space file


def check_recipe_keys(recipe: Recipe, models: Sequence[Model]) -> None:
    """Raise an NtbenchError if `recipe` has an entry that can apply to no registered model, nor to one of `models`."""
    models_by_name = {model.name: model for model in (*list_models(installed=False), *models)}
    shared_names = {name for model in models_by_name.values() for name in _get_shared_param_names(model)}
    for key in (*recipe.params, *recipe.space):
        model_name, _, param_name = key.rpartition(".")
        if model_name and model_name not in models_by_name:
            raise NtbenchError(
                f"Recipe {recipe.name}: '{model_name}' is not a model.{format_suggestion(model_name, models_by_name)}"
            )
        allowed_names = set(models_by_name[model_name].Params.model_fields) if model_name else shared_names
        if param_name not in allowed_names:
            owner = f"of {model_name}" if model_name else "that networks share"
            remedy = "" if model_name else " Put a hyperparameter of one model under that model's name."
            raise NtbenchError(
                f"Recipe {recipe.name}: '{param_name}' is not a hyperparameter {owner}."
                f"{format_suggestion(param_name, sorted(allowed_names))}{remedy}"
            )


def select_recipe_entries(recipe: Recipe, model: Model, task: Task | None) -> RecipeEntries:
    """Return the entries of `recipe` for `model`: the shared ones that suit it, overridden by those under its name."""
    values = _select_entries(recipe.params, model, task)
    source = f"Recipe {recipe.name}"
    parsed_values = {name: parse_param_value(model, name, value, source) for name, value in values.items()}
    return RecipeEntries(parsed_values, _select_entries(recipe.space, model, task))


def _select_entries(entries: Mapping[str, Any], model: Model, task: Task | None) -> dict[str, Any]:
    shared_names = _get_shared_param_names(model)
    if task and task.level != "graph":
        shared_names -= GRAPH_LEVEL_PARAM_NAMES
    shared_entries = {name: entry for name, entry in entries.items() if name in shared_names}
    prefix = f"{model.name}."
    model_entries = {key.removeprefix(prefix): entry for key, entry in entries.items() if key.startswith(prefix)}
    return override_entries(shared_entries, model_entries)


def _get_shared_param_names(model: Model) -> set[str]:
    """Return the hyperparameters of `model` that a recipe can set without naming the model.

    An architecture that suits a stack of backbone layers can be far too expensive for another network, and a kernel's
    `depth` has another meaning.
    """
    if not issubclass(model.Params, TrainingParams):
        return set()
    fields = model.Params.model_fields
    if model.has_backbone:
        names = set(fields)
    else:
        names = {name for name in _TRAINING_PARAM_NAMES if fields[name].default == _get_common_default(name)}
    own_names = set(model.own_param_names)
    if "width" in own_names:
        own_names |= SIZE_PARAM_NAMES
    return names - own_names


def _get_common_default(name: str) -> Any:
    return TrainingParams.model_fields[name].default
