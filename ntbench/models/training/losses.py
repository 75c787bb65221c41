"""The losses of `class_weight=balanced`, which give every class the same total weight on the training set."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ntbench.data.tasks.objectives import average_loss
from ntbench.data.tasks.task import Task


class Loss(Protocol):
    """A `Task`, or a `BalancedLoss`."""

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor) -> Tensor:
        """Return the mean loss over the targets that are not missing, without synchronizing with the device."""


class BalancedLoss(ABC):
    """Weights each target as scikit-learn's `class_weight="balanced"` does.

    A batch's loss is divided by its number of targets. Dividing by their total weight, as torch does, would reduce the
    weight of a class that most batches lack.

    Args:
        class_counts: the training set's counts, with the classes on the first axis. An absent class has weight 1.
    """

    def __init__(self, class_counts: Tensor, device: str) -> None:
        is_present = class_counts > 0
        mean_count = class_counts.sum(dim=0) / is_present.sum(dim=0)
        weights = torch.where(is_present, mean_count / class_counts, 1.0)
        self._log_weights = weights.log()  # on the CPU
        self._weights = weights.to(device, non_blocking=True)

    @abstractmethod
    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor) -> Tensor:
        """Return the mean weighted loss over the targets that are not missing."""

    @abstractmethod
    def remove_weights(self, outputs: Tensor) -> Tensor:
        """Convert logits on the CPU that minimize the weighted loss to those that minimize the unweighted loss."""


class _BalancedClassificationLoss(BalancedLoss):
    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor) -> Tensor:
        total_loss = cross_entropy(outputs, encoded_targets, self._weights.to(outputs.dtype), reduction="sum")
        return total_loss / (encoded_targets >= 0).sum()

    def remove_weights(self, outputs: Tensor) -> Tensor:
        return outputs - self._log_weights


class _BalancedMultiLabelLoss(BalancedLoss):
    """Balances the negative and positive targets of each column. The weights are [2, column_count]."""

    def compute_loss(self, outputs: Tensor, encoded_targets: Tensor) -> Tensor:
        negative_weights, positive_weights = self._weights.to(outputs.dtype)
        weight = torch.where(encoded_targets == 1, positive_weights, negative_weights)
        return average_loss(partial(binary_cross_entropy_with_logits, weight=weight), outputs, encoded_targets)

    def remove_weights(self, outputs: Tensor) -> Tensor:
        return outputs - (self._log_weights[1] - self._log_weights[0])


def create_balanced_loss(task: Task, train_targets: Tensor, output_size: int, device: str) -> BalancedLoss | None:
    """Return the loss for the encoded `train_targets`, or None if `task` has no classes."""
    if task.kind == "classification":
        return _BalancedClassificationLoss(train_targets.bincount(minlength=output_size), device)
    if task.kind == "multi-label":
        class_counts = torch.stack([(train_targets == label).sum(dim=0) for label in (0, 1)])
        return _BalancedMultiLabelLoss(class_counts, device)
    return None
