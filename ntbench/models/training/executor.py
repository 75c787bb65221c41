"""The execution of training steps on ordinary batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
from torch import Tensor

from ntbench.models.training.batch_loader import BatchLoader
from ntbench.models.training.steps import Step


@dataclass(frozen=True, eq=False)
class Examples:
    """The training or the validation set."""

    items: np.ndarray
    targets: Tensor  # encoded, on the CPU


class Executor:
    """Collates batches and runs steps on them. The type of a collated batch is private to the executor."""

    def __init__(self, loader: BatchLoader, device: str) -> None:
        self.loader = loader
        self.device = device

    def collate(self, examples: Examples, batch_positions: list[np.ndarray]) -> Iterator[Any]:
        """Lazily collate one batch for each array of positions in `examples`."""
        return (self._collate_batch(examples, positions) for positions in batch_positions)

    def run(self, step: Step, batches: Iterable[Any]) -> list[Tensor]:
        """Return the result of `step` for each of `batches`."""
        step.begin_pass()
        return list(starmap(step, batches))

    def close(self) -> None:
        """Release the device's resources."""

    def _collate_batch(self, examples: Examples, positions: np.ndarray) -> tuple[Any, Tensor]:
        batch = self.loader.collate(examples.items[positions])
        return batch, examples.targets[positions].to(self.device, non_blocking=True)
