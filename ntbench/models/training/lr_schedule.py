"""The learning rate of each epoch."""

import math

from ntbench.models.core.params import TrainingParams

_MAX_WARMUP_FRACTION = 0.25  # of the epoch limit, so that a short trial still reaches the full learning rate
_PLATEAU_THRESHOLD = 1e-4  # the relative decrease of a loss that counts as an improvement
_PLATEAUS_PER_PATIENCE = 5  # The rate is halved several times before early stopping ends the run.


class PlateauDetector:
    """The criterion of `torch.optim.lr_scheduler.ReduceLROnPlateau(mode="min", patience=patience)`."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._best_loss = math.inf
        self._epochs_without_improvement = 0

    def add_loss(self, loss: float) -> bool:
        """Add the loss of an epoch, and return whether the learning rate should now be reduced."""
        if loss < self._best_loss * (1 - _PLATEAU_THRESHOLD):
            self._best_loss = loss
            self._epochs_without_improvement = 0
        else:
            self._epochs_without_improvement += 1
        is_plateau = self._epochs_without_improvement > self._patience
        if is_plateau:
            self._epochs_without_improvement = 0
        return is_plateau


class LearningRateSchedule:
    """A linear warm-up, followed by `params.lr_schedule`, for a run of at most `max_epochs` epochs.

    `params.halve_lr_every` applies in addition. The rate is constant within an epoch, and positive in every epoch.
    """

    def __init__(self, params: TrainingParams, max_epochs: int) -> None:
        self._params = params
        self._max_epochs = max_epochs
        self._warmup_epochs = min(params.warmup_epochs, int(_MAX_WARMUP_FRACTION * max_epochs))
        self._plateau_detector = PlateauDetector(max(params.patience // _PLATEAUS_PER_PATIENCE, 1))
        self._plateau_count = 0
        self._completed_epochs = 0

    @property
    def lr(self) -> float:
        """The learning rate of the next epoch."""
        halving_count = self._plateau_count
        if self._params.halve_lr_every:
            halving_count += self._completed_epochs // self._params.halve_lr_every
        return self._params.lr * 0.5**halving_count * self._compute_factor()

    def step(self, validation_loss: float) -> None:
        """Complete an epoch."""
        self._completed_epochs += 1
        if self._params.lr_schedule == "plateau" and self._completed_epochs > self._warmup_epochs:
            self._plateau_count += self._plateau_detector.add_loss(validation_loss)

    def _compute_factor(self) -> float:
        if self._completed_epochs < self._warmup_epochs:
            return (self._completed_epochs + 1) / (self._warmup_epochs + 1)
        if self._params.lr_schedule == "cosine":
            progress = (self._completed_epochs - self._warmup_epochs) / (self._max_epochs - self._warmup_epochs)
            return (1 + math.cos(math.pi * progress)) / 2
        return 1.0
