"""The search space of a model: its default ranges, overridden by a recipe, the user's ranges and fixed values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from math import prod
from typing import Any, cast

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError
from ntbench.experiment.search.recipe_entries import RecipeEntries, check_recipe_keys, select_recipe_entries
from ntbench.experiment.search.recipe_files import Recipe
from ntbench.experiment.search.space_entries import group_entries_by_model, parse_param_value, parse_space_entry
from ntbench.experiment.search.space_files import load_packaged_space
from ntbench.models.core.model import Model
from ntbench.models.core.params import GRAPH_LEVEL_PARAM_NAMES

# The packaged space for tasks that split the vertices or edges of one large graph.
_SINGLE_GRAPH_SPACE_NAME = "one-graph"
# On a vertex or an edge task, these are searched only on request: they enlarge batches that may span a large graph.
_GRAPH_LEVEL_RANGE_NAMES = frozenset({"closure_labels", "graph_layers"})

# The checks try this many integers from the lower bound of a range, because a layer may need a divisor of another
# hyperparameter, as the head count divides the width.
_LOWEST_INTEGER_COUNT = 3
_MAX_ENUMERATED_CONFIGURATIONS = 100_000
_DISCRETIZED_VALUE_COUNT = 4  # The default range of `weight_decay` spans this many powers of ten.


@dataclass(frozen=True)
class SearchSpace:
    """The fixed values and the searched distributions of a model. Other hyperparameters keep their defaults."""

    fixed: dict[str, Any]
    searched: dict[str, BaseDistribution]
    task_defaults: dict[str, Any] = field(default_factory=dict)  # they override the model's defaults for this task
    packaged_names: frozenset[str] = frozenset()  # the searched hyperparameters whose ranges ntbench chose
    recipe_values: dict[str, Any] = field(default_factory=dict)  # those that the user did not override

    @property
    def base_params(self) -> dict[str, Any]:
        """The values that replace the model's defaults, unless a trial or a grid cell has its own."""
        return self.task_defaults | self.recipe_values | self.fixed

    def with_choices(self, choices: Mapping[str, Sequence[Any]]) -> SearchSpace:
        """Return a copy that also searches `choices`, such as the axes of a grid."""
        distributions = {name: CategoricalDistribution(values) for name, values in choices.items()}
        return replace(self, searched=self.searched | distributions)

    def to_ranges(self) -> dict[str, Any]:
        """Return the searched distributions in the format of a search space file."""
        return {name: _serialize_distribution(distribution) for name, distribution in self.searched.items()}

    def get_initial_params(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Return the searched values of a study's first trial: the defaults, clipped to their distributions."""
        values = {**defaults, **self.base_params}
        return {name: _clip_to_distribution(values[name], distribution) for name, distribution in self.searched.items()}

    def count_configurations(self) -> int | None:
        """Return the number of combinations of the searched values, or None if a range is continuous."""
        value_lists = [list_values(distribution) for distribution in self.searched.values()]
        return None if None in value_lists else prod(len(values or ()) for values in value_lists)

    def iter_configurations(self) -> Iterator[dict[str, Any]]:
        """Yield every combination of the searched values, or nothing if there are too many."""
        configuration_count = self.count_configurations()
        if configuration_count and configuration_count <= _MAX_ENUMERATED_CONFIGURATIONS:
            for values in product(*(list_values(distribution) or () for distribution in self.searched.values())):
                yield dict(zip(self.searched, values, strict=True))

    def iter_pairwise_params(self, names: Sequence[str], defaults: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield distinct configurations for all-pairs testing of the searched hyperparameters among `names`.

        The first configuration is that of the first trial. The others change two hyperparameters at a time, so that
        every pair of boundary values occurs.
        """
        initial_params = self.base_params | self.get_initial_params(defaults)
        boundary_values = {name: _get_boundary_values(self.searched[name]) for name in names if name in self.searched}
        distinct_params = {tuple(initial_params.values()): initial_params}
        for varied_names in combinations(boundary_values, min(2, len(boundary_values))):
            for values in product(*(boundary_values[name] for name in varied_names)):
                params = initial_params | dict(zip(varied_names, values, strict=True))
                distinct_params[tuple(params.values())] = params
        yield from distinct_params.values()


def resolve_spaces(
    models: Sequence[Model],
    search: bool,
    ranges: Mapping[str, Any],
    ranges_source: str,
    fixed: Mapping[str, Any],
    task: Task | None = None,
    recipe: Recipe | None = None,
    grid_keys: Iterable[str] = (),
) -> dict[str, SearchSpace]:
    """Return the search space of each model, by name, after checking that the model accepts its configurations.

    Args:
        models: The models of the run.
        search: Whether to start from the models' default ranges.
        ranges: The user's search space, which overrides the default ranges.
        ranges_source: The file or keyword that `ranges` came from, for error messages.
        fixed: The values of `--set`, which override `ranges`.
        task: The task that the default ranges are adapted to.
        recipe: The recipe, which overrides the models' defaults and the packaged ranges, but nothing of the user's.
        grid_keys: The keys of `--grid`, which override `recipe`.
    """
    ranges_by_model = group_entries_by_model(ranges, models, ranges_source)
    fixed_by_model = group_entries_by_model(fixed, models, "--set")
    grid_by_model = group_entries_by_model({key: {} for key in grid_keys}, models, "--grid")
    if recipe:
        check_recipe_keys(recipe, models)
    spaces = {}
    for model in models:
        user_entries = {}
        for name, entry in ranges_by_model[model.name].items():
            user_entries[name] = parse_space_entry(model, name, entry, ranges_source)
        for name, value in fixed_by_model[model.name].items():
            user_entries[name] = parse_param_value(model, name, value, "--set")
        space = _build_space(model, search, task, recipe, user_entries, grid_by_model[model.name])
        _check_param_combinations(model, space)
        spaces[model.name] = space
    return spaces


def list_values(distribution: BaseDistribution) -> Sequence[Any] | None:
    """Return all values of `distribution`, or None if it is continuous."""
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    return None if isinstance(distribution, FloatDistribution) else _get_choices(distribution)


def _build_space(
    model: Model,
    search: bool,
    task: Task | None,
    recipe: Recipe | None,
    user_entries: Mapping[str, Any],
    grid_names: Collection[str],
) -> SearchSpace:
    """Merge the packaged ranges, `recipe`, a plug-in's ranges and the parsed `user_entries`, in this order."""
    task_ranges = _get_single_graph_ranges(model, task)
    task_defaults = {name: entry["low"] if isinstance(entry, dict) else entry[0] for name, entry in task_ranges.items()}
    plugin_names = _get_plugin_range_names(model) if search else set()
    explicit_names = plugin_names.union(user_entries, grid_names)
    recipe_values, recipe_ranges = select_recipe_entries(recipe, model, task) if recipe else RecipeEntries({}, {})
    if "width" in explicit_names:
        recipe_values.pop("max_parameters", None)
        recipe_ranges.pop("max_parameters", None)

    entries = {}
    if search:
        for name, entry in (_get_default_ranges(model, task) | task_ranges).items():
            entries[name] = parse_space_entry(model, name, entry, f"The space of {model.name}")
        for name in recipe_ranges.keys() - plugin_names:
            entries[name] = parse_space_entry(model, name, recipe_ranges[name], "The recipe")
    entries |= user_entries

    # With a parameter budget, trials that differ only in `width` would train the same network.
    has_budget = "max_parameters" in grid_names or {**recipe_values, **user_entries}.get("max_parameters")
    if has_budget and "max_parameters" not in model.own_param_names:
        if "width" in user_entries or "width" in grid_names:
            raise NtbenchError(
                f"{model.name} has both width and max_parameters, which selects the width. Remove one of them, "
                "or restrict each to one model, as in MODEL.width."
            )
        entries.pop("width", None)
        recipe_values.pop("width", None)
    if recipe:
        initial_params = model.Params().model_dump() | task_defaults | recipe_values
        for name in entries.keys() - explicit_names:
            entries[name] = _extend_to_value(entries[name], initial_params[name])

    # Sorted, so that the sampled values do not depend on the order of the entries.
    searched = {name: entries[name] for name in sorted(entries) if isinstance(entries[name], BaseDistribution)}
    fixed = {name: value for name, value in entries.items() if name not in searched}
    overridden_names = {*user_entries.keys() - searched.keys(), *grid_names}
    recipe_values = {name: value for name, value in recipe_values.items() if name not in overridden_names}
    return SearchSpace(fixed, searched, task_defaults, frozenset(searched) - explicit_names, recipe_values)


def _extend_to_value(entry: Any, value: Any) -> Any:
    """Return a parsed entry that allows `value` and the values of `entry`.

    A range that cannot be extended to `value`, as a logarithmic one to 0, becomes a list of evenly spaced choices.
    """
    if not isinstance(entry, BaseDistribution):
        return entry if entry == value else CategoricalDistribution([value, entry])
    if not isinstance(entry, IntDistribution | FloatDistribution):
        return CategoricalDistribution(list(dict.fromkeys([*_get_choices(entry), value])))
    if isinstance(value, int | float) and (value > 0 or not entry.log):
        return type(entry)(min(entry.low, value), max(entry.high, value), log=entry.log)  # type: ignore[arg-type]
    points = (np.geomspace if entry.log else np.linspace)(entry.low, entry.high, _DISCRETIZED_VALUE_COUNT).tolist()
    choices = [round(point) if isinstance(entry, IntDistribution) else float(f"{point:.3g}") for point in points]
    return CategoricalDistribution(list(dict.fromkeys([value, *choices])))


def _check_param_combinations(model: Model, space: SearchSpace) -> None:
    """Raise an NtbenchError if a value of one hyperparameter rules out a value of another."""
    for params in space.iter_pairwise_params(list(space.searched), model.Params().model_dump()):
        model.Params.parse(params, model.name)


def _get_default_ranges(model: Model, task: Task | None) -> dict[str, Any]:
    """Merge the ranges in `model.space`, without the hyperparameters that the model or the task does not use."""
    param_names = set(model.Params.model_fields)
    if task and task.level != "graph":
        param_names -= GRAPH_LEVEL_PARAM_NAMES | (_GRAPH_LEVEL_RANGE_NAMES - _get_plugin_range_names(model))
    merged_ranges: dict[str, Any] = {}
    for ranges in model.space:
        if isinstance(ranges, str):
            plugin_names = model.Params.get_plugin_param_names()
            ranges = {name: entry for name, entry in load_packaged_space(ranges).items() if name not in plugin_names}
        merged_ranges.update(ranges)
    return {name: entry for name, entry in merged_ranges.items() if name in param_names}


def _get_single_graph_ranges(model: Model, task: Task | None) -> dict[str, Any]:
    """Return the ranges for a task on one large graph. They replace packaged ranges, but not those of a plug-in."""
    if not task or task.unit == "graph":
        return {}
    replaceable_names = _get_default_ranges(model, task).keys() - _get_plugin_range_names(model)
    single_graph_ranges = load_packaged_space(_SINGLE_GRAPH_SPACE_NAME)
    return {name: entry for name, entry in single_graph_ranges.items() if name in replaceable_names}


def _get_plugin_range_names(model: Model) -> set[str]:
    """Return the hyperparameters for which the model's registration gives a range of its own."""
    return {name for ranges in model.space if not isinstance(ranges, str) for name in ranges}


def _serialize_distribution(distribution: BaseDistribution) -> list[Any] | dict[str, Any]:
    if isinstance(distribution, IntDistribution | FloatDistribution):
        return {"low": distribution.low, "high": distribution.high, "log": distribution.log}
    return _get_choices(distribution)


def _clip_to_distribution(value: Any, distribution: BaseDistribution) -> Any:
    """Return `value` if `distribution` contains it, and else the nearest bound or the first choice.

    For a range, a non-numeric value such as k="full" becomes the upper bound.
    """
    if isinstance(distribution, IntDistribution | FloatDistribution):
        if not isinstance(value, int | float):
            return distribution.high
        return min(max(value, distribution.low), distribution.high)
    choices = _get_choices(distribution)
    return value if value in choices else choices[0]


def _get_boundary_values(distribution: BaseDistribution) -> list[Any]:
    """Return the values that the checks try: all choices, or the bounds of a range and its lowest integers."""
    if isinstance(distribution, IntDistribution):
        lowest_integers = range(distribution.low, distribution.high)[:_LOWEST_INTEGER_COUNT]
        return [*lowest_integers, distribution.high]
    if isinstance(distribution, FloatDistribution):
        return [distribution.low, distribution.high]
    return _get_choices(distribution)


def _get_choices(distribution: BaseDistribution) -> list[Any]:
    """Return the choices of a distribution that is not a range."""
    return list(cast(CategoricalDistribution, distribution).choices)
