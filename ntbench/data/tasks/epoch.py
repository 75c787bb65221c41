"""The metrics that are recorded after each training epoch."""

from collections.abc import Sequence
from dataclasses import dataclass

from ntbench.data.tasks.task import Task


@dataclass(frozen=True)
class Epoch:
    """One point of a learning curve. The field names are keys in stored records."""

    train_loss: float
    validation_loss: float
    validation_score: float

    def get_selection_key(self, task: Task) -> tuple[float, float]:
        """Return a sort key that is higher for the better epoch.

        Scores on a small validation set often tie, so the validation loss breaks ties.
        """
        return task.sign * self.validation_score, -self.validation_loss


def get_best_score(curve: Sequence[Epoch], task: Task) -> float:
    """Return the highest validation score of `curve`, or the lowest if the task's metric is an error."""
    return task.sign * max(task.sign * epoch.validation_score for epoch in curve)
