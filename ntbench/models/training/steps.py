"""The three things that training does with a batch. None of them synchronizes with the device."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from ntbench.models.nn.batch_norm import find_batch_norm_layers, has_torch_batch_norm, override_momentum
from ntbench.models.training.losses import Loss
from ntbench.models.training.optimizer import Adam


class Step(ABC):
    """A function of a batch and its targets, which an `Executor` applies to a sequence of batches."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    @property
    def state(self) -> list[Tensor]:
        """The tensors that a call may modify."""
        return list(self.module.buffers())

    def begin_pass(self) -> None:
        """Prepare for a sequence of batches."""
        self.module.train()

    @abstractmethod
    def __call__(self, batch: Any, targets: Tensor) -> Tensor:
        """Return a scalar, or one row per item of `batch`."""


class TrainingStep(Step):
    """Takes one optimizer step, and returns the loss."""

    def __init__(self, module: nn.Module, optimizer: Adam, loss: Loss) -> None:
        super().__init__(module)
        self._optimizer = optimizer
        self._loss = loss

    @property
    def state(self) -> list[Tensor]:
        return [*super().state, *self.module.parameters(), *self._optimizer.state]

    def __call__(self, batch: Any, targets: Tensor) -> Tensor:
        loss = self._loss.compute_loss(self.module(batch), targets)
        loss.backward()
        self._optimizer.step()
        return loss.detach()


class FrozenNormTrainingStep(TrainingStep):
    """A training step in which batch normalization uses its running statistics, and does not update them.

    Batch statistics make each output depend on the rest of its batch. In a precise regression, that noise exceeds the
    error that is left to remove (Wu and Johnson, "Rethinking 'Batch' in BatchNorm", 2021).
    """

    def begin_pass(self) -> None:
        super().begin_pass()
        for layer in find_batch_norm_layers(self.module):
            layer.eval()


class StatisticsStep(Step):
    """Sets the running statistics of all batch-norm layers to their means over the batches of a pass.

    Averaged weights need this. Running statistics are also inaccurate if an epoch has few steps.
    """

    def __init__(self, module: nn.Module, device: str) -> None:
        super().__init__(module)
        self._layers = find_batch_norm_layers(module)
        # A captured step can count only on the device. torch's layers take no tensor, but are never captured.
        count_device = "cpu" if has_torch_batch_norm(module) else device
        self._batch_count = torch.zeros((), device=count_device)

    @property
    def has_layers(self) -> bool:
        return bool(self._layers)

    @property
    def state(self) -> list[Tensor]:
        return [*super().state, self._batch_count]

    def begin_pass(self) -> None:
        super().begin_pass()
        self._batch_count.zero_()

    @torch.no_grad()
    def __call__(self, batch: Any, targets: Tensor | None = None) -> Tensor:
        count = self._batch_count.add_(1)
        momentum = 1 / count.item() if count.is_cpu else count.reciprocal()  # a cumulative mean
        with override_momentum(self._layers, momentum):
            return self.module(batch)


class EvaluationStep(Step):
    """Returns the outputs in evaluation mode."""

    def begin_pass(self) -> None:
        self.module.eval()

    @torch.no_grad()
    def __call__(self, batch: Any, targets: Tensor) -> Tensor:
        return self.module(batch)
