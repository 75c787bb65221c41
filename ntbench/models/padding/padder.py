"""The interface between a type of batch and its padded form."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from ntbench.models.padding.ragged import RaggedBatches

type Fields = Mapping[str, Tensor]


class Padder(ABC):
    """Collates in two stages: `extract` runs on the host for many batches, and `assemble` within a recorded step.

    Attributes:
        item_axis: the axis that has one element per row of the network's output.
    """

    item_axis = "items"

    @abstractmethod
    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        """Return the batches that consist of consecutive ranges of `items`. Several threads may call this at once."""

    @abstractmethod
    def assemble(self, fields: Fields) -> Any:
        """Return the network's input for the padded `fields` of one batch, without reading their values on the host."""
