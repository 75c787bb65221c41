"""Asynchronous successive halving (Li et al. 2020), which stops the trials that are unlikely to be selected."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task

REDUCTION_FACTOR = 3  # A rung passes one in this many trials, and the next rung has this many times the epochs.
_MIN_RUNG_EPOCHS = 3

type _RungKey = tuple[float, float]


def get_rung_epochs(max_epochs: int) -> list[int]:
    """Return the ascending epoch counts after which a trial of up to `max_epochs` epochs can be pruned."""
    rung_epochs = []
    epoch_count = max_epochs // REDUCTION_FACTOR
    while epoch_count >= _MIN_RUNG_EPOCHS:
        rung_epochs.append(epoch_count)
        epoch_count //= REDUCTION_FACTOR
    return rung_epochs[::-1]


def _get_rung_key(curve: Sequence[Epoch], task: Task) -> _RungKey:
    """Return a key that is higher for the curve with the lower validation loss. The score breaks ties.

    The loss varies less by chance than the score, especially early in training and on a small validation set.
    """
    return max((-epoch.validation_loss, task.sign * epoch.validation_score) for epoch in curve)


@dataclass(frozen=True)
class Pruner:
    """Prunes a trial that, at a rung, is not in the best third of itself and the earlier trials that got there.

    Attributes:
        thresholds: By a rung's epoch count, the key that a trial must exceed there.
    """

    task: Task
    thresholds: dict[int, _RungKey]

    @staticmethod
    def from_curves(earlier_curves: Sequence[Sequence[Epoch]], task: Task, max_epochs: int) -> Pruner:
        thresholds = {}
        for epoch_count in get_rung_epochs(max_epochs):
            keys = [_get_rung_key(curve[:epoch_count], task) for curve in earlier_curves if len(curve) >= epoch_count]
            if keys:
                passing_count = math.ceil((len(keys) + 1) / REDUCTION_FACTOR)
                thresholds[epoch_count] = sorted(keys, reverse=True)[passing_count - 1]
        return Pruner(task, thresholds)

    def should_prune(self, curve: Sequence[Epoch]) -> bool:
        """Return whether to stop the trial. Call it after every epoch, with the learning curve so far."""
        threshold = self.thresholds.get(len(curve))
        return threshold is not None and _get_rung_key(curve, self.task) <= threshold
