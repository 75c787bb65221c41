"""The fixed positions of a padded batch's fields in one buffer on the device.

Every axis has at least two elements of padding. Padded sources refer to the second to last element of their target, and
padded destinations to the last. So nothing reads what the padding sums up, and its values stay bounded at any depth.
"""

from __future__ import annotations

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from ntbench.models.nn.ops import mark_sorted
from ntbench.models.padding.ragged import Field, RaggedBatches

type Shape = tuple[int, ...]  # the padded size of each axis

_MIN_PADDING = 2
# A batch that does not fit needs a new recording. With this margin over the largest batch so far, that is rare.
_CAPACITY_FACTOR = 1.15
_CAPACITY_MULTIPLE = 32


class _Slot(NamedTuple):
    """The position of a field in the buffer."""

    start: int
    axis_index: int
    row_shape: tuple[int, ...]
    is_sorted: bool


class Layout:
    """A buffer with room for each of `batches`, and for all that `previous` could hold."""

    def __init__(self, batches: RaggedBatches, device: str, previous: Layout | None = None) -> None:
        self._capacities = {name: _choose_capacity(axis.sizes) for name, axis in batches.axes.items()}
        if previous:
            self._capacities = {name: max(size, previous._capacities[name]) for name, size in self._capacities.items()}
        fields = batches.fields.values()
        lengths = [self._capacities[field.axis] * math.prod(field.values.shape[1:]) for field in fields]
        *starts, buffer_length = accumulate(lengths, initial=0)
        self._slots = {
            name: _Slot(start, list(batches.axes).index(field.axis), field.values.shape[1:], field.is_destination)
            for (name, field), start in zip(batches.fields.items(), starts, strict=True)
        }
        self._buffer = torch.empty(buffer_length, dtype=torch.int64, device=device)

    def can_hold(self, batches: RaggedBatches) -> bool:
        return all(axis.sizes.max() + _MIN_PADDING <= self._capacities[name] for name, axis in batches.axes.items())

    def pack(self, batches: RaggedBatches) -> tuple[list[Shape], tuple[Tensor, ...]]:
        """Return the shape of each batch, and its argument for `load`. The copy to the device is asynchronous."""
        padded_sizes = {
            name: self._capacities[name] * ((axis.sizes > 0) | (not axis.is_optional))
            for name, axis in batches.axes.items()
        }
        shapes = [tuple(shape) for shape in np.column_stack(list(padded_sizes.values())).tolist()]
        packed = torch.empty(len(shapes), len(self._buffer), dtype=torch.int32, pin_memory=self._buffer.is_cuda)
        for name, field in batches.fields.items():
            self._pack_field(packed.numpy(), self._slots[name], field, batches, padded_sizes)
        return shapes, packed.to(self._buffer.device, non_blocking=True).unbind()

    def load(self, packed_fields: Tensor) -> None:
        """Make the tensors of `get_fields` show one batch of `pack`."""
        self._buffer.copy_(packed_fields)

    def get_fields(self, shape: Shape) -> dict[str, Tensor]:
        """Return views of the buffer, for the batches of `shape`."""
        fields = {}
        for name, (start, axis_index, row_shape, is_sorted) in self._slots.items():
            size = shape[axis_index]
            view = self._buffer[start : start + size * math.prod(row_shape)].view(size, *row_shape)
            fields[name] = mark_sorted(view) if is_sorted else view
        return fields

    def _pack_field(
        self, packed: np.ndarray, slot: _Slot, field: Field, batches: RaggedBatches, padded_sizes: dict[str, np.ndarray]
    ) -> None:
        axis = batches.axes[field.axis]
        row_length = math.prod(slot.row_shape)
        # Both are [target axes, batches]. An index in `limits[i - 1]:limits[i]` moves by `shifts[i]`.
        limits = shifts = np.zeros((1, len(packed)), np.int64)
        fill_value = 0
        if field.target_axes:
            sizes = np.array([batches.axes[name].sizes for name in field.target_axes])
            paddings = np.array([padded_sizes[name] for name in field.target_axes]) - sizes
            limits = sizes.cumsum(axis=0)
            shifts = paddings.cumsum(axis=0) - paddings
            if field.is_global:
                (target_axis,) = field.target_axes
                shifts -= batches.axes[target_axis].starts
            fill_value = self._capacities[field.target_axes[0]] - (1 if field.is_destination else 2)
        values = np.ascontiguousarray(field.values, np.int64).ravel()
        stop = slot.start + self._capacities[field.axis] * row_length
        ranges = axis.starts * row_length, axis.sizes * row_length
        _write_padded_ranges(packed, slot.start, stop, values, *ranges, limits, shifts, fill_value)


def _choose_capacity(sizes: np.ndarray) -> int:
    min_capacity = _CAPACITY_FACTOR * sizes.max() + _MIN_PADDING
    return _CAPACITY_MULTIPLE * math.ceil(min_capacity / _CAPACITY_MULTIPLE)


@njit(cache=True, nogil=True)
def _write_padded_ranges(
    packed: np.ndarray,
    start: int,
    stop: int,
    values: np.ndarray,
    value_starts: np.ndarray,
    sizes: np.ndarray,
    limits: np.ndarray,
    shifts: np.ndarray,
    fill_value: int,
) -> None:
    """Set `packed[b, start:stop]` to the shifted values of each batch b, followed by `fill_value`."""
    for batch in range(len(packed)):
        for position in range(sizes[batch]):
            value = values[value_starts[batch] + position]
            target = 0
            for limit_index in range(len(limits) - 1):
                target += value >= limits[limit_index, batch]
            packed[batch, start + position] = value + shifts[target, batch]
        for position in range(start + sizes[batch], stop):
            packed[batch, position] = fill_value
