"""The selection of an epoch on validation data, and early stopping."""

import math
from typing import NamedTuple

from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task
from ntbench.models.core.params import TrainingParams
from ntbench.models.training.weight_averaging import StateDict


class Checkpoint(NamedTuple):
    """The state of a network after an epoch."""

    epoch: int  # counted from 1
    state: StateDict


class EpochSelector:
    """Track the validation results of one training run.

    `checkpoint` is the latest epoch whose score is within `params.epoch_tolerance` standard errors of the best score.
    On a small validation set the best score is mostly due to noise, and often occurs early.
    """

    def __init__(self, task: Task, params: TrainingParams) -> None:
        self.checkpoint: Checkpoint | None = None
        self._task = task
        self._params = params
        self._best_key = (-math.inf, -math.inf)
        self._min_signed_score = -math.inf  # the lowest `task.sign * score` within the tolerance
        self._best_loss = math.inf
        self._epochs_without_improvement = 0

    @property
    def should_stop(self) -> bool:
        """Whether neither the validation score nor the validation loss has improved for `params.patience` epochs."""
        return self._params.stops_early and self._epochs_without_improvement >= self._params.patience

    def add_epoch(self, metrics: Epoch, standard_error: float, checkpoint: Checkpoint) -> None:
        """Add an epoch, with the `standard_error` of its validation score."""
        self._epochs_without_improvement += 1
        tolerance = self._params.epoch_tolerance
        key = metrics.get_selection_key(self._task)
        signed_score = self._task.sign * metrics.validation_score
        if key > self._best_key:
            self._best_key = key
            self._min_signed_score = signed_score - tolerance * standard_error
            self._epochs_without_improvement = 0
            self.checkpoint = checkpoint
        elif tolerance > 0 and signed_score >= self._min_signed_score:
            self.checkpoint = checkpoint
        if metrics.validation_loss < self._best_loss:
            self._best_loss = metrics.validation_loss
            self._epochs_without_improvement = 0
