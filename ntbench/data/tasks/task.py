"""The `Task` type: what is predicted, what is split into folds, and the loss and metric that apply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ntbench.data.tasks.metrics import METRICS, Metric, TaskKind
from ntbench.data.tasks.objectives import OBJECTIVES

if TYPE_CHECKING:
    from torch import Tensor


TaskLevel = Literal["graph", "vertex", "edge"]
LEVEL_PLURALS: dict[TaskLevel, str] = {"graph": "graphs", "vertex": "vertices", "edge": "edges"}


@dataclass(frozen=True)
class Task:
    """A prediction task on *items*, which are graphs, vertices or edges. The field names are keys in stored records.

    | kind           | targets                                  | predictions                              |
    | classification | [item_count] class index, -1 if missing  | [item_count, class_count] probabilities  |
    | multi-label    | [item_count, column_count] 0, 1 or NaN   | [item_count, column_count] probabilities |
    | regression     | [item_count, column_count] floats or NaN | [item_count, column_count] floats        |

    A regression target can be *censored*: it is then only a bound on the true value. `censoring` is an int8 array of
    the targets' shape, with 1 if the true value is above the target, -1 if it is below, and 0 if the target is exact.
    """

    classes: tuple[str, ...] = ()  # in a binary task, the second is the positive class
    columns: tuple[str, ...] = ("target",)  # the names of the target columns
    kind: TaskKind = "classification"
    metric: str = "accuracy"  # a key of METRICS
    level: TaskLevel = "graph"  # the type of the items
    unit: TaskLevel = "graph"  # what folds and batches consist of: either `level` or "graph"
    one_way: bool = False  # edge items are directed, so an edge and its reverse are two items
    standardized: bool = False  # a `Scorer` divides the error of each column by its standard deviation in training

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def metric_spec(self) -> Metric:
        return METRICS[self.metric]

    @property
    def sign(self) -> int:
        """The factor, 1 or -1, that makes a score higher for the better model."""
        return -1 if self.metric_spec.is_error else 1

    @property
    def missing_target(self) -> float:
        """The encoded target that `compute_loss` ignores."""
        return OBJECTIVES[self.kind].missing_target

    @property
    def item_noun(self) -> str:
        """The plural of `level`."""
        return LEVEL_PLURALS[self.level]

    @property
    def unit_noun(self) -> str:
        """The plural of `unit`."""
        return LEVEL_PLURALS[self.unit]

    @property
    def title(self) -> str:
        """A description such as "binary classification of graphs"."""
        if self.kind == "regression":
            return f"regression of {self.item_noun}"
        if self.kind == "multi-label":
            return f"multi-label classification of {self.item_noun}"
        if self.num_classes == 2:
            return f"binary classification of {self.item_noun}"
        return f"multi-class classification of {self.item_noun}"

    def get_labeled_mask(self, targets: np.ndarray) -> np.ndarray:
        """Return a mask of the items that have at least one target. The other items are in no fold."""
        if self.classes:
            return targets >= 0
        return ~np.isnan(targets).all(axis=1)

    def fit_target_encoding(self, train_targets: np.ndarray, validation_targets: np.ndarray) -> np.ndarray:
        """Return the target encoding, which has one row per output of a model that is fitted on these targets."""
        return OBJECTIVES[self.kind].fit_encoding(train_targets, validation_targets)

    def encode_targets(
        self, targets: np.ndarray, target_encoding: np.ndarray, censoring: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `targets` in the form that `compute_loss` takes. A `censoring` is stacked on a new last axis."""
        encoded_targets = OBJECTIVES[self.kind].encode_targets(targets, target_encoding)
        return encoded_targets if censoring is None else np.stack([encoded_targets, censoring], axis=-1)

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor) -> Tensor:
        """Return the mean loss over the targets that are not missing."""
        return OBJECTIVES[self.kind].compute_loss(outputs, encoded_targets, self.metric)

    def decode_outputs(self, outputs: Tensor, target_encoding: np.ndarray) -> np.ndarray:
        """Convert a model's outputs to float64 predictions, as the class docstring describes them."""
        column_count = len(self.classes or self.columns)
        return OBJECTIVES[self.kind].decode_outputs(outputs.detach().cpu().double(), target_encoding, column_count)

    def get_scorable_mask(self, targets: np.ndarray) -> np.ndarray:
        """Return a mask of the columns of `targets` on which the metric is defined."""
        columns = targets[:, None] if targets.ndim == 1 else targets
        if self.metric_spec.is_ranking:
            return (columns == 0).any(axis=0) & (columns == 1).any(axis=0)
        return ~np.isnan(columns).all(axis=0)

    def can_score(self, targets: np.ndarray) -> bool:
        """Return whether the metric is defined on at least one column of `targets`."""
        return bool(self.get_scorable_mask(targets).any())

    def iter_scorable_columns(
        self, predictions: np.ndarray, targets: np.ndarray
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield `(column, targets, predictions)` for each scorable column, in the form that the metric takes."""
        is_scorable = self.get_scorable_mask(targets)
        if self.classes:
            targets = targets[:, None]
            predictions = predictions[:, 1:] if self.metric_spec.is_ranking else predictions.argmax(axis=1)[:, None]
        for column in np.flatnonzero(is_scorable).tolist():
            is_labeled = ~np.isnan(targets[:, column])
            yield column, targets[is_labeled, column], predictions[is_labeled, column]

    @staticmethod
    def resolve_bounds(predictions: np.ndarray, targets: np.ndarray, censoring: np.ndarray | None) -> np.ndarray:
        """Return `targets` with each bound that its prediction satisfies replaced by that prediction."""
        if censoring is None:
            return targets
        return np.where(censoring * (predictions - targets) > 0, predictions, targets)

    def score_columns(
        self, predictions: np.ndarray, targets: np.ndarray, censoring: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the metric of each column, or NaN where it is undefined. A prediction within a bound has no error."""
        targets = self.resolve_bounds(predictions, targets, censoring)
        scores = np.full(1 if self.classes else targets.shape[1], np.nan)
        for column, column_targets, column_predictions in self.iter_scorable_columns(predictions, targets):
            scores[column] = self.metric_spec.compute_score(column_targets, column_predictions)
        return scores

    def score(self, predictions: np.ndarray, targets: np.ndarray, censoring: np.ndarray | None = None) -> float:
        """Return the mean of the metric over the scorable columns, in their own units. Experiments use a `Scorer`."""
        return float(np.mean(self.score_columns(predictions, targets, censoring)[self.get_scorable_mask(targets)]))
