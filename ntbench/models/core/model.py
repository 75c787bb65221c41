"""The `Model` interface, through which the experiment layer uses every model, and the values that it exchanges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, get_args

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.metrics import TaskKind
from ntbench.data.tasks.scorer import Scorer
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task, TaskLevel
from ntbench.models.core.params import ModelParams, is_builtin_module
from ntbench.trees.dag import Dag

Weights = dict[str, np.ndarray]
Ranges = str | Mapping[str, Any]  # the name of a file in search_spaces/, or a mapping in the same format

ALL_TASK_LEVELS: tuple[TaskLevel, ...] = get_args(TaskLevel)
ALL_TASK_KINDS: tuple[TaskKind, ...] = get_args(TaskKind)


@dataclass(frozen=True, eq=False)
class FitContext:
    """The task, data split and budget of one call to `Model.fit`. It holds no test targets."""

    task: Task
    train: LabeledSubset
    validation: LabeledSubset
    epochs: int
    seed: int
    device: str = "cpu"

    def __post_init__(self) -> None:
        # A column without a training value must affect neither the validation loss nor a plug-in's own score.
        object.__setattr__(self, "validation", self.scorer.mask_untrained_targets(self.validation))

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer of this fold, as in `scorer.score(predictions, validation)`."""
        return Scorer(self.task, self.train)


@dataclass(frozen=True, eq=False)
class Fitted:
    """The result of `Model.fit`.

    Attributes:
        weights: everything that `Model.predict` needs, as NumPy arrays by name.
        epoch: the epoch that the weights are from, counted from 1.
        parameters: the number of learned parameters.
        resolved_params: the hyperparameter values that the fit determined, such as `width` from `max_parameters`.
    """

    weights: Weights
    epoch: int
    parameters: int
    resolved_params: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ExpressivityBound:
    """An upper bound on the pairs of graphs that a model can distinguish.

    If the exact test `test`, run on `graphs` with these test parameters, does not distinguish two undirected graphs,
    the model gives them the same output.
    """

    test: str
    graphs: GraphSet
    params: Mapping[str, Any] = field(default_factory=dict)


class Model[ParamsT: ModelParams, PreparedT](ABC):
    """The base class of all models. All trials share one instance, so a model must keep no state.

    `ParamsT` is the type of the hyperparameters, and `PreparedT` the return type of `prepare`. Both may be omitted.

    Attributes:
        Params: the hyperparameters, with their defaults and allowed values.
        space: the search ranges. Later entries override earlier ones, and keys that `Params` lacks are ignored.
        task_levels: the task levels that the model supports.
        task_kinds: the task kinds that the model supports.
        self_contained: the weights apply to any graphs. If False, new graphs are prepared together with the
            experiment's graphs, which come first.
        reads_attributes: the model takes continuous attributes. If False, it gets only discrete labels, which include
            the substructure counts that `counts` selects.
        reads_labels: the output depends on the vertex features.
        reads_bounds: `fit` uses the `censoring` of its subsets, and validates with `context.scorer`. If False, it
            trains on a bound as if it were exact.
        uses_gpu: the model can train on a GPU.
        is_iterative: `fit` runs epochs of mini-batches, so its time is proportional to items times epochs.
        has_backbone: the model stacks the layers of a backbone, so the architecture of a recipe applies to it.
        check_overrides: the hyperparameter values that the contract checks fix.
        error_hint: text that is appended to an exception that a plug-in raises during the contract checks.
        exact_test: the name of an exact test that distinguishes all graphs that the model can distinguish.
    """

    Params: type[ModelParams] = ModelParams
    space: tuple[Ranges, ...] = ()
    task_levels: tuple[TaskLevel, ...] = ("graph",)
    task_kinds: tuple[TaskKind, ...] = ("classification",)
    self_contained = False
    reads_attributes = True
    reads_labels = True
    reads_bounds = False
    uses_gpu = False
    is_iterative = False
    has_backbone = False
    check_overrides: Mapping[str, Any] = MappingProxyType({})
    error_hint = ""
    exact_test: str | None = None

    # The registration sets these.
    name: str
    citation: str
    baseline: str | None
    module_name: str  # the Python module that defines the model

    @property
    def is_builtin(self) -> bool:
        return is_builtin_module(self.module_name)

    @property
    def specific_param_names(self) -> list[str]:
        """The names of the hyperparameters that are passed to the model's own code."""
        return [name for name in self.Params.model_fields if name not in ModelParams.model_fields]

    @property
    def own_param_names(self) -> set[str]:
        """The hyperparameters that have the model's own meaning or default, which a recipe's shared values spare."""
        return set(self.Params.get_plugin_param_names())

    def structure(self, params: ParamsT) -> Hashable:
        """Return the hyperparameter values that `prepare` needs. Trials with equal values share its result."""
        return None

    def build_dag(self, graphs: GraphSet, params: ParamsT) -> Dag | None:
        """Return the DAG of merged trees if it is the model's only input, and otherwise None."""
        return None

    def get_dag_size(self, prepared: PreparedT) -> tuple[int, int] | None:
        """Return `(node_count, edge_count)` if the result of `prepare` is a DAG, and otherwise None."""
        return (prepared.num_nodes, prepared.num_edges) if isinstance(prepared, Dag) else None

    def check_buildable(self, params: ParamsT) -> None:  # noqa: B027
        """Raise an NtbenchError if the model's layers cannot be constructed with `params`."""

    def check_size(self, graphs: GraphSet, params: ParamsT) -> None:  # noqa: B027
        """Raise a TooLargeError if the sizes of `graphs` alone show that the model cannot run with `params`."""

    def check_params(self, task: Task, params: ParamsT) -> None:  # noqa: B027
        """Raise an NtbenchError if no dataset of `task` can be fitted with `params`. Planning calls this."""

    def get_expressivity_bound(self, graphs: GraphSet, params: ParamsT) -> ExpressivityBound | None:
        """Return the bound that `exact_test` gives, if there is one.

        Override this method if the test depends on `params`, or needs features that the model adds to `graphs`.
        """
        return ExpressivityBound(self.exact_test, graphs) if self.exact_test else None

    @abstractmethod
    def prepare(self, graphs: GraphSet, structure: Any) -> PreparedT:
        """Precompute the model's input from `graphs`, which have no targets, and the result of `self.structure`.

        Workers cache the result. If it has an attribute `nbytes`, that counts toward the size of the cache.
        """

    @abstractmethod
    def fit(
        self, prepared: PreparedT, params: ParamsT, context: FitContext, on_epoch: Callable[[Epoch], None]
    ) -> Fitted:
        """Train on `context.train`, and select the epoch on `context.validation`.

        Call `on_epoch` after each epoch. It may raise an exception to prune the trial.
        """

    @abstractmethod
    def predict(
        self, prepared: PreparedT, params: ParamsT, weights: Weights, task: Task, items: np.ndarray
    ) -> np.ndarray:
        """Return the predictions for the item indices `items`, in the format that `task.score` takes."""

    def predict_on_device(
        self, prepared: PreparedT, params: ParamsT, weights: Weights, task: Task, items: np.ndarray, device: str
    ) -> np.ndarray:
        """Return the result of `predict`. A model that sets `uses_gpu` may compute it on `device`."""
        return self.predict(prepared, params, weights, task, items)
