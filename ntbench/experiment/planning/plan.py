"""A `Plan` is an experiment whose options are resolved and validated. Planning trains and writes nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ntbench.data.graphs.folds import Fold, format_splits
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.splitting.partition import Partition, make_partition
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, TooLargeError
from ntbench.experiment.execution.versions import get_code_versions
from ntbench.experiment.planning.model_validation import ModelValidator, check_size_limits, check_task_supported
from ntbench.experiment.planning.options import TrainOptions, TuneOptions
from ntbench.experiment.planning.target_validation import check_folds_scorable, print_censoring_notice
from ntbench.experiment.results.evaluation import format_storage_name
from ntbench.experiment.results.runs import GridCell
from ntbench.experiment.search.dag_budget import DagBudget
from ntbench.experiment.search.grid import Axes, make_cells, resolve_axes
from ntbench.experiment.search.recipe_files import Recipe, choose_recipe
from ntbench.experiment.search.space import SearchSpace, resolve_spaces
from ntbench.experiment.search.space_files import read_space
from ntbench.experiment.search.value_parsing import normalize_number, parse_grid_values
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.devices import LocalWorkers, choose_devices, plan_local_workers
from ntbench.structure.duplicates import find_first_duplicates
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import print_notice


@dataclass(frozen=True)
class PlannedModel:
    """A validated model, with the configurations to train and the device to train them on."""

    model: Model
    space: SearchSpace
    device: str
    dag_budget: DagBudget
    cells: list[GridCell]  # the configurations to fit; empty if a search selects them
    code: str | None = None  # the code digest of a plug-in
    output_checksum: OutputChecksum | None = None  # that of a plug-in
    modules: Sequence[ModuleType] = ()  # the user modules that a plug-in refers to

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The model's default hyperparameters."""
        return self.model.Params().model_dump()

    @cached_property
    def initial_params(self) -> ModelParams:
        """The hyperparameters without a search or a grid, or those of the first trial."""
        return self.model.Params.parse(self.space.base_params | self.space.get_initial_params(self.defaults))

    @property
    def storage_name(self) -> str:
        """The name under which the record stores this model's training runs."""
        return format_storage_name(self.model.name, self.code)


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that is needed to run one experiment on one dataset."""

    data: GraphSet
    task: Task
    options: TrainOptions
    recipe: Recipe | None
    ranges: dict[str, Any]  # the entries of the user's search space
    partition: Partition
    models: list[PlannedModel]
    pairs: list[tuple[str, str]]  # (model, baseline)
    trials: int  # per fold and model; 0 for no search
    repeats: int
    epochs: int
    trial_epochs: int  # the epoch limit of a network's trial
    format_command: Callable[[TrainOptions], str]  # returns the shell command or Python call that has these options
    workers: LocalWorkers  # empty for training in the driver process or on a cluster
    settings_overrides: Mapping[str, Any] = field(default_factory=dict)  # replaces entries of `settings`

    @property
    def command(self) -> str:
        return "tune" if self.trials else "train"

    @property
    def command_line(self) -> str:
        """The shell command or Python call that reproduces the run."""
        return self.format_command(self.options)

    @property
    def timeout(self) -> float | None:
        """The time limit of a search, in seconds."""
        return self.options.timeout if isinstance(self.options, TuneOptions) else None

    def uses_gpu_pool(self, model: Model) -> bool:
        """Return whether the training runs of `model` run concurrently in the worker processes of local GPUs."""
        return bool(self.workers.gpu_shares) and model.uses_gpu

    def with_trials(self, trial_count: int) -> Plan:
        """Return the plan of the same search with `trial_count` trials and no timeout."""
        options = self.options.model_copy(update={"trials": trial_count, "timeout": None})
        return replace(self, options=options, trials=trial_count)

    @property
    def folds(self) -> list[Fold]:
        return self.partition.folds

    @cached_property
    def splits_text(self) -> str:
        """The folds in the format of a `--splits` file, whose indices refer to the task's units."""
        if self.task.unit == self.task.level:
            return format_splits(self.folds)
        unit_folds = [fold.map(lambda items: np.unique(self.data.get_item_units(items))) for fold in self.folds]
        return format_splits(unit_folds)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that determines the results of a study, except its model and its trial count.

        The record stores these settings, and the default experiment name includes their digest.
        """
        grid_axes = [
            [key, *map(_format_normalized_value, parse_grid_values(key, specification))]
            for key, specification in self.options.grid.items()
        ]
        metric = f"standardized {self.task.metric}" if self.task.standardized else self.task.metric
        return {
            "command": self.command,
            **self.data.digests,
            "task": f"{self.task.title} by {metric}: {', '.join(self.task.columns)}",
            **({} if self.data.provenance.keeps_fragments else {"parent_molecules": True}),
            "inputs": digest_json(self.data.provenance.inputs),
            "splits": digest_json(self.splits_text),
            "repeats": self.repeats,
            "epochs": self.epochs,
            **({"trial_epochs": self.trial_epochs} if self.trials else {}),
            "seed": self.options.seed,
            "quick": self.options.quick,
            **({"recipe": self.recipe.model_dump(include={"name", "params", "space"})} if self.recipe else {}),
            "set": {key: _format_normalized_value(value) for key, value in self.options.set.items()},
            "grid": grid_axes,
            "space": {key: str(entry) for key, entry in self.ranges.items()},
            **get_code_versions(),
            **self.settings_overrides,
        }

    @property
    def name(self) -> str:
        """The experiment's name. The default derives from `settings`, so repeating a command resumes it."""
        if self.options.name:
            return self.options.name
        return f"{self.data.name}-{self.kind}-{digest_json(self.settings)}"

    @property
    def kind(self) -> str:
        """The part of a default name that tells a search from a grid, and marks a pilot."""
        kind = "grid" if self.options.grid else self.command
        return f"{kind}-quick" if self.options.quick else kind

    @cached_property
    def duplicate_masks(self) -> list[np.ndarray] | None:
        """For each fold, a mask of the test items whose graph is isomorphic to a training or validation graph.

        It is None if the folds do not consist of whole graphs, or if the isomorphism test exceeds its size limit.
        """
        if self.task.unit != "graph":
            return None
        try:
            graph_representatives = find_first_duplicates(self.data)
        except TooLargeError as error:
            print_notice(str(error))
            return None
        item_representatives = graph_representatives[self.data.get_item_graphs(np.arange(self.data.num_items))]
        return [np.isin(item_representatives[fold.test], item_representatives[fold.non_test]) for fold in self.folds]


def make_plan(
    data: GraphSet,
    options: TrainOptions,
    format_command: Callable[[TrainOptions], str] = lambda options: "",
    validator: ModelValidator | None = None,
) -> Plan:
    """Resolve `options` for `data`. Raise an NtbenchError if an option or a model is invalid."""
    task = data.get_task()
    models, pairs = _resolve_models(options)
    for model in models:
        check_task_supported(model, task)

    trial_count = options.get_trial_count() if isinstance(options, TuneOptions) else 0
    ranges, ranges_source = _load_user_ranges(options)
    recipe = choose_recipe(data, options.recipe)
    spaces = resolve_spaces(
        models,
        search=trial_count > 0,
        ranges=ranges,
        ranges_source=ranges_source,
        fixed=options.set,
        task=task,
        recipe=recipe,
        grid_keys=options.grid,
    )
    if trial_count > 0 and options.grid:
        raise NtbenchError("`grid` is an option of `train`. Pass the ranges of a search as `space`.")
    axes = resolve_axes(models, options.grid, spaces)

    partition = make_partition(data, options.splits, options.folds, options.get_budget("folds"), options.seed)
    check_folds_scorable(data, partition.folds)
    is_local = options.scheduler is None
    devices = choose_devices(models, options.device, is_local=is_local)
    validator = validator or ModelValidator()
    planned_models = [
        _plan_model(model, spaces[model.name], axes[model.name], devices[model.name], data, options, recipe, validator)
        for model in models
    ]
    print_censoring_notice(data, models)
    return Plan(
        data=data,
        task=task,
        options=options,
        recipe=recipe,
        ranges=ranges,
        partition=partition,
        models=planned_models,
        pairs=pairs,
        trials=trial_count,
        repeats=options.get_budget("repeats", recipe),
        epochs=options.get_budget("epochs", recipe),
        trial_epochs=options.get_trial_epochs(recipe),
        format_command=format_command,
        workers=plan_local_workers(models, options.device, options.jobs) if is_local else LocalWorkers(),
    )


def _resolve_models(options: TrainOptions) -> tuple[list[Model], list[tuple[str, str]]]:
    """Return the requested models followed by their baselines, and the `(model, baseline)` names to compare."""
    requested_models = [find_model(name) for name in options.models]
    extra_baseline_names = [find_model(name).name for name in options.against]

    # The keys are unordered: a pair named in both directions is one comparison, and counts once in Holm's adjustment.
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for model in requested_models:
        baseline_names = extra_baseline_names
        if model.baseline and not options.no_baseline:
            baseline_names = [model.baseline, *extra_baseline_names]
        for baseline_name in baseline_names:
            if baseline_name != model.name:
                pair = (model.name, baseline_name)
                pairs.setdefault(frozenset(pair), pair)

    names = [model.name for model in requested_models] + [baseline_name for _, baseline_name in pairs.values()]
    return [find_model(name) for name in dict.fromkeys(names)], list(pairs.values())


def _load_user_ranges(options: TrainOptions) -> tuple[dict[str, Any], str]:
    """Return the entries of the user's search space, and the name of their source for error messages."""
    space = options.space if isinstance(options, TuneOptions) else None
    if isinstance(space, Path):
        return read_space(space), str(space)
    return space or {}, "space"


def _plan_model(
    model: Model,
    space: SearchSpace,
    axes: Axes,
    device: str,
    data: GraphSet,
    options: TrainOptions,
    recipe: Recipe | None,
    validator: ModelValidator,
) -> PlannedModel:
    """Validate `model` over its search space and its grid axes, and list its cells."""
    space_with_axes = space.with_choices(axes)
    uses_workers = options.jobs != 1 or options.scheduler is not None
    plugin_info = validator.validate_model(model, space_with_axes, uses_workers)
    check_size_limits(model, space_with_axes, data)
    cells = [] if isinstance(options, TuneOptions) else make_cells(model, space, axes, data.without_targets())
    return PlannedModel(
        model,
        space,
        device,
        DagBudget(model, space, data, has_recipe=recipe is not None),
        cells,
        code=plugin_info.code,
        output_checksum=plugin_info.output_checksum,
        modules=plugin_info.modules,
    )


def _format_normalized_value(value: object) -> str:
    """Format a hyperparameter value so that equal numbers, such as "1e-3" and 0.001, give equal text."""
    return str(normalize_number(value))
