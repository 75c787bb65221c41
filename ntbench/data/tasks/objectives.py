"""The target encoding, loss function and output decoding of each task kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ntbench.data.tasks.metrics import TaskKind

if TYPE_CHECKING:
    from torch import Tensor

# A standard deviation up to this fraction of the mean is rounding error, so the column counts as constant.
_RELATIVE_STD_TOLERANCE = 1e-12


class Objective(ABC):
    """Converts between a task's targets and a model's outputs.

    A target encoding is an array with one row per model output. It is fitted with the model and stored with its
    weights.
    """

    missing_target: float = np.nan  # the encoded target that `compute_loss` ignores

    @abstractmethod
    def fit_encoding(self, train_targets: np.ndarray, validation_targets: np.ndarray) -> np.ndarray:
        """Return the target encoding of a model that is trained and validated on these targets."""

    @abstractmethod
    def encode_targets(self, targets: np.ndarray, encoding: np.ndarray) -> np.ndarray:
        """Return `targets` in the form that `compute_loss` takes."""

    @abstractmethod
    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor, metric: str) -> Tensor:
        """Return the mean loss over the targets that are not missing."""

    @abstractmethod
    def decode_outputs(self, outputs: Tensor, encoding: np.ndarray, column_count: int) -> np.ndarray:
        """Return predictions of shape [item_count, column_count].

        `outputs` must be float64, because in float32 confident probabilities round to 1 and tie.
        """


class _ClassificationObjective(Objective):
    """Uses one logit per class of the training and validation targets.

    A class that occurs only in the test set has no logit, so it cannot change the model.
    """

    missing_target = -100  # the default `ignore_index` of `cross_entropy`

    def fit_encoding(self, train_targets: np.ndarray, validation_targets: np.ndarray) -> np.ndarray:
        return np.union1d(train_targets, validation_targets)

    def encode_targets(self, targets: np.ndarray, encoding: np.ndarray) -> np.ndarray:
        return np.searchsorted(encoding, targets)

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor, metric: str) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, encoded_targets)

    def decode_outputs(self, outputs: Tensor, encoding: np.ndarray, column_count: int) -> np.ndarray:
        predictions = np.zeros((len(outputs), column_count))
        predictions[:, encoding] = outputs.softmax(dim=1).numpy()
        return predictions


class _MultiLabelObjective(Objective):
    """Uses one logit per target column."""

    def fit_encoding(self, train_targets: np.ndarray, validation_targets: np.ndarray) -> np.ndarray:
        return np.arange(train_targets.shape[1])

    def encode_targets(self, targets: np.ndarray, encoding: np.ndarray) -> np.ndarray:
        return targets.astype(np.float32)

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor, metric: str) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return average_loss(binary_cross_entropy_with_logits, outputs, encoded_targets)

    def decode_outputs(self, outputs: Tensor, encoding: np.ndarray, column_count: int) -> np.ndarray:
        return outputs.sigmoid().numpy()


class _RegressionObjective(Objective):
    """Standardizes each target column on the training set. A row of the encoding is `(mean, scale)`."""

    def fit_encoding(self, train_targets: np.ndarray, validation_targets: np.ndarray) -> np.ndarray:
        masked_targets = np.ma.masked_invalid(train_targets)
        mean = masked_targets.mean(axis=0).filled(0)
        std = masked_targets.std(axis=0).filled(0)
        scale = np.where(std > _RELATIVE_STD_TOLERANCE * abs(mean), std, 1)
        return np.c_[mean, scale]

    def encode_targets(self, targets: np.ndarray, encoding: np.ndarray) -> np.ndarray:
        mean, scale = encoding.T
        return ((targets - mean) / scale).astype(np.float32)

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor, metric: str) -> Tensor:
        from torch.nn.functional import l1_loss, mse_loss

        if encoded_targets.dim() > outputs.dim():
            bounds, censoring = encoded_targets.to(outputs.dtype).unbind(dim=-1)
            # An output within its bound becomes its own target, so it has no loss.
            encoded_targets = outputs.detach().where(censoring * (outputs - bounds) > 0, bounds)
        loss_function = l1_loss if metric == "mae" else mse_loss
        return average_loss(loss_function, outputs, encoded_targets)

    def decode_outputs(self, outputs: Tensor, encoding: np.ndarray, column_count: int) -> np.ndarray:
        mean, scale = encoding.T
        return outputs.numpy() * scale + mean


def average_loss(loss_function: Callable[..., Tensor], outputs: Tensor, encoded_targets: Tensor) -> Tensor:
    """Return the mean loss over the targets that are not NaN. It masks them, since indexing synchronizes with a GPU."""
    is_missing = encoded_targets.isnan()
    targets = encoded_targets.to(outputs.dtype).masked_fill(is_missing, 0)
    losses = loss_function(outputs, targets, reduction="none").masked_fill(is_missing, 0)
    return losses.sum() / (~is_missing).sum()


OBJECTIVES: dict[TaskKind, Objective] = {
    "classification": _ClassificationObjective(),
    "multi-label": _MultiLabelObjective(),
    "regression": _RegressionObjective(),
}
