"""Trials with constant learning curves."""

from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.runs import Trial

TASK = Task(classes=("0", "1"))


def make_curve(score, loss=1.0, epoch_count=30):
    return [Epoch(train_loss=1.0, validation_loss=loss, validation_score=score)] * epoch_count


def make_trial(number, score, params=None, loss=1.0, state="complete", **fields):
    """Return a trial that has `score` in every epoch, or no epoch if `score` is None."""
    curve = [] if score is None else make_curve(score, loss)
    epoch = 1 if state == "complete" else 0
    return Trial(
        number=number, state=state, params=params or {}, curve=curve, epoch=epoch, started=0, seconds=1, **fields
    )
