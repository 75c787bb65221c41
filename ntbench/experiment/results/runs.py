"""The stored result of one training run: a `Trial` of a search, or a `Fit` that is scored on the test set.

The field names of these classes are keys in stored records.
"""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from ntbench.data.tasks.epoch import Epoch
from ntbench.utils.validation import FrozenModel

RunState = Literal["complete", "pruned", "diverged", "too large", "crashed"]


class RunSummary(FrozenModel):
    """The hyperparameters and the cost of a training run."""

    params: dict[str, Any]  # every hyperparameter, defaults included
    seconds: float  # total duration, including the DAG build
    dag: tuple[int, int] | None = None  # (node_count, edge_count), for a network on trees
    # The values that training determined, such as `width` from `max_parameters`. They do not identify a configuration.
    resolved_params: dict[str, Any] = Field(default_factory=dict)

    @property
    def effective_params(self) -> dict[str, Any]:
        """The hyperparameters to display."""
        return self.params | self.resolved_params


class Run(RunSummary):
    """A training run with its learning curve."""

    curve: list[Epoch]
    started: float  # Unix timestamp
    seconds_per_epoch: float = 0.0  # the median, including validation
    epoch: int = 0  # the epoch selected on validation, counted from 1; 0 if the run did not complete
    parameters: int = 0  # the parameter count

    @property
    def selected_epoch(self) -> Epoch:
        return self.curve[self.epoch - 1]


class RunOutcome(FrozenModel):
    """The final state of a training run or a grid cell."""

    state: RunState = "complete"
    reason: str = ""  # the error message, if it failed


class Trial(Run, RunOutcome):
    """A training run within an Optuna study. It is scored on validation data only."""

    number: int  # the index in the study, as in Optuna


class TrialSummary(RunSummary, RunOutcome):
    """A trial without its learning curve."""

    number: int
    validation: float | None  # the best validation score; None if no epoch finished
    # The best score before any trial can be pruned, which unlike `validation` is comparable between all trials.
    first_rung_validation: float | None = None
    epochs: int

    @property
    def comparable_validation(self) -> float | None:
        """The validation score by which charts compare trials. Records of median pruning have no first rung."""
        return self.validation if self.first_rung_validation is None else self.first_rung_validation


class HeldOutScores(FrozenModel):
    """The scores of one predictor on the test set of one fold."""

    test: float
    # The score on the test items without a duplicate. None if there are too few, or duplicates were not counted.
    test_without_twins: float | None
    # With several target columns, the score of each in its own unit, by name. Columns that were not scored are absent.
    test_by_target: dict[str, float] = Field(default_factory=dict)
    # The score on the test targets that are not bounds. None if the dataset has no bound, or the test set only bounds.
    test_without_bounds: float | None = None


class Fit(Run, HeldOutScores):
    """A training run of a selected or fixed configuration, with its test scores."""

    repeat: int
    device: str
    reused_trial: int | None = None  # the number of the trial whose training this fit shares, which saves only time


class GridCell(RunOutcome):
    """One configuration that `train` fits on every fold. Without a grid there is one cell, with empty `values`."""

    values: dict[str, Any]  # the values of the grid's hyperparameters
    params: dict[str, Any]  # every hyperparameter
    same_dag: dict[str, Any] | None = None  # the `values` of an earlier cell with an identical DAG
    same_model: bool = False  # whether that cell also pools the same trees, so that this one reuses its fits

    @property
    def is_trained(self) -> bool:
        """Whether this cell has its own training runs."""
        return self.state == "complete" and not self.same_model

    @property
    def requested_params(self) -> dict[str, Any]:
        """The hyperparameters that the grid requested. With `same_model`, `params` holds those of the earlier cell."""
        return self.params | self.values

    @property
    def title(self) -> str:
        return format_params(self.values)


def format_params(params: Mapping[str, Any]) -> str:
    """Format hyperparameters as in "k=1 depth=4"."""
    return " ".join(f"{name}={format_param_value(value)}" for name, value in params.items())


def format_param_value(value: object) -> str:
    """Format a hyperparameter value. A float has up to 12 significant digits."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def get_value_sort_key(value: object) -> tuple[bool, float | str]:
    """Return a sort key that puts numbers before other values, so that "full" follows every numeric k."""
    if isinstance(value, int | float):
        return False, value
    return True, str(value)
