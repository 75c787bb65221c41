"""The options of `tune` and `train`: their static types as keywords, and the models that validate them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ntbench.data.schema.options import LoadKeywords, LoadOptions
from ntbench.data.splitting.partition import DEFAULT_FOLD_COUNT
from ntbench.experiment.search.recipe_files import Recipe
from ntbench.experiment.search.value_parsing import MAX_CELLS, Count
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.utils.durations import convert_to_seconds
from ntbench.utils.validation import ONE_OR_MANY, NameList

FULL_BUDGET = {"folds": DEFAULT_FOLD_COUNT, "trials": 20, "repeats": 3, "epochs": 200}
QUICK_BUDGET = {"folds": 3, "trials": 4, "repeats": 1, "epochs": 30}

# By default a trial has this fraction of the epochs of a fit, but no fewer than the minimum.
_TRIAL_EPOCH_FRACTION = 0.15
MIN_DEFAULT_TRIAL_EPOCHS = 30
_MAX_TRIALS_WITH_TIMEOUT = 1000


def _convert_iterable_to_list(values: object) -> object:
    """Convert an array, a set or a generator to a list of Python scalars. Leave strings, ranges and scalars unchanged.

    One value more than `MAX_CELLS` is enough to reject the grid, so no more are read.
    """
    if isinstance(values, str | range) or not isinstance(values, Iterable):
        return values
    return [value.item() if hasattr(value, "item") else value for value in islice(values, MAX_CELLS + 1)]


def _convert_path_to_string(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


GridValues = Annotated[Any, BeforeValidator(_convert_iterable_to_list)]  # the values of one hyperparameter
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(convert_to_seconds)]
StrPath = str | os.PathLike[str]


class TrainKeywords(LoadKeywords, total=False):
    """The fields of `TrainOptions` as users pass them. `dry_run` is separate, because it sets the return type."""

    models: str | Sequence[str]
    against: str | Sequence[str]
    plugins: StrPath | Sequence[StrPath]
    no_baseline: bool
    recipe: StrPath | None
    set: Mapping[str, Any]
    grid: Mapping[str, Any]
    quick: bool
    folds: int | None
    splits: StrPath | None
    repeats: int | None
    epochs: int | None
    seed: int
    jobs: int | None
    scheduler: Any
    device: str
    name: str | None
    workspace: StrPath


class TuneKeywords(TrainKeywords, total=False):
    """The fields of `TuneOptions` as users pass them, except `dry_run`."""

    space: Mapping[str, Any] | StrPath | None
    trials: int | None
    trial_epochs: int | None
    timeout: str | float | timedelta | None


class TrainOptions(LoadOptions):
    """The validated options of `ntbench.train`, which documents them. `get_budget` resolves counts that are None."""

    models: Annotated[NameList, Field(min_length=1)] = ("dag-mlp",)
    against: NameList = ()
    plugins: Annotated[tuple[Path, ...], ONE_OR_MANY] = ()
    no_baseline: bool = False
    recipe: Annotated[str, Field(min_length=1), BeforeValidator(_convert_path_to_string)] | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, GridValues] = Field(default_factory=dict)
    quick: bool = False
    folds: Count | None = None
    splits: Path | None = None
    repeats: Count | None = None
    epochs: Count | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    jobs: Count | None = None
    scheduler: Any = None  # a Dask client, or the address of a Dask scheduler
    dry_run: bool = False
    device: str = "cpu"
    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    workspace: Path = DEFAULT_WORKSPACE

    def get_budget(self, name: Literal["folds", "trials", "repeats", "epochs"], recipe: Recipe | None = None) -> int:
        """Return the option `name`, or if it is None, its default in the quick budget, `recipe` or the full budget."""
        default = QUICK_BUDGET[name] if self.quick else getattr(recipe, name, None) or FULL_BUDGET[name]
        return getattr(self, name) or default

    def get_trial_epochs(self, recipe: Recipe | None = None) -> int:
        """Return the epoch limit of a network's trial, which is at most that of a fit."""
        epochs = self.get_budget("epochs", recipe)
        default = max(MIN_DEFAULT_TRIAL_EPOCHS, round(_TRIAL_EPOCH_FRACTION * epochs))
        return min(epochs, getattr(self, "trial_epochs", None) or default)


class TuneOptions(TrainOptions):
    """The validated options of `ntbench.tune`."""

    space: Annotated[dict[str, Any] | Path, Field(union_mode="left_to_right")] | None = None
    trials: Count | None = None
    trial_epochs: Count | None = None
    timeout: Seconds | None = None

    def get_trial_count(self) -> int:
        """Return the maximum number of trials. A timeout replaces the default count, except in a pilot or a dry run."""
        if self.timeout and not (self.trials or self.quick or self.dry_run):
            return _MAX_TRIALS_WITH_TIMEOUT
        return self.get_budget("trials")
