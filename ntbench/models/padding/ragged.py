"""The index arrays of several batches, before padding.

An *axis* is a set of things that a batch has some number of, such as the nodes of one level or its edges. A *field*
has a value, or a row of values, for each element of an axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Axis(NamedTuple):
    """Batch b has `sizes[b]` elements, whose values start at `starts[b]` in the arrays of the axis's fields."""

    sizes: np.ndarray
    starts: np.ndarray
    is_optional: bool  # whether the axis stays empty in a batch that has no element on it


class Field(NamedTuple):
    """The values of all batches. If there are `target_axes`, they index the concatenation of those axes."""

    axis: str
    values: np.ndarray
    target_axes: Sequence[str] = ()
    is_destination: bool = False  # whether the padding writes to the target, instead of reading it
    is_global: bool = False  # whether the indices count from the start of the first batch, instead of their own


@dataclass
class RaggedBatches:
    """The axes and fields of some batches, by name."""

    axes: dict[str, Axis] = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)

    def add_axis(
        self, name: str, sizes: np.ndarray, starts: np.ndarray | None = None, is_optional: bool = False
    ) -> None:
        """Add an axis. By default, the values of consecutive batches are adjacent."""
        self.axes[name] = Axis(sizes, sizes.cumsum() - sizes if starts is None else starts, is_optional)

    def add_values(self, name: str, axis: str, values: np.ndarray) -> None:
        """Add a field that is no index into the batch. It is padded with 0."""
        self.fields[name] = Field(axis, values)

    def add_multiplicities(self, name: str, axis: str) -> None:
        """Add a field that is 1 for each element, and 0 for the padding."""
        sizes, starts, _ = self.axes[axis]
        self.add_values(name, axis, np.ones((starts + sizes).max(), np.int64))

    def add_sources(self, name: str, axis: str, values: np.ndarray, *target_axes: str, is_global: bool = False) -> None:
        """Add a field of indices from which the network reads."""
        self.fields[name] = Field(axis, values, target_axes, is_global=is_global)

    def add_destinations(
        self, name: str, axis: str, values: np.ndarray, target_axis: str, is_global: bool = False
    ) -> None:
        """Add a field of indices into which the network sums. Those of each batch must be non-decreasing."""
        self.fields[name] = Field(axis, values, [target_axis], is_destination=True, is_global=is_global)
