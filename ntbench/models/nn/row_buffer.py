"""The matrix that collects the outputs of a DAG's levels, from which each level reads its children."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from ntbench.models.nn import ops, ops_numba
from ntbench.models.nn.array_function import check_backward_call, to_array

# A read function is an array function whose first input is a matrix of rows. Its backward function takes the gradient
# of the output and that of the rows, adds to the latter in place, and returns the gradients of the other inputs.
type ReadBackward = Callable[[np.ndarray, np.ndarray], Sequence[np.ndarray]]
type ReadFunction = Callable[..., tuple[np.ndarray, ReadBackward]]


class RowBuffer:
    """An append-only matrix that can be read between appends, without the copies of a repeated `torch.cat`.

    One tensor holds all `capacity` rows, and one their gradients, for any number of appends. Writes are deferred:
    construction and each `append` must be followed by exactly one read, which writes the pending rows.
    """

    def __init__(self, capacity: int, first: Tensor) -> None:
        self._buffer = first.new_empty(capacity, first.shape[1])
        self._pending_rows = first
        self._pending_offset = 0

    def append(self, rows: Tensor) -> None:
        self._pending_offset += self._pending_rows.shape[0]
        self._pending_rows = rows

    def read(self, function: ReadFunction, *inputs: Tensor) -> Tensor:
        """Return the output of `function` on all rows and `inputs`. The rows must satisfy `ops.has_kernels`."""
        self._buffer, output = _WriteAndRead.apply(
            self._buffer, self._pending_offset, self._pending_rows, function, *inputs
        )
        return output

    def take(self, index: Tensor) -> Tensor:
        """Return the rows at `index`, which may refer to any row appended so far."""
        if not ops.has_kernels(self._buffer):
            index = index.to(self._buffer.device, non_blocking=True)
            self._buffer, rows = _WriteAndGather.apply(self._buffer, self._pending_offset, self._pending_rows, index)
            return rows
        indices = index.numpy()

        def backward(grad_output: np.ndarray, grad_rows: np.ndarray) -> list[np.ndarray]:
            ops_numba.add_rows(grad_rows, indices, grad_output, np.arange(len(indices)))
            return []

        return self.read(lambda rows: (rows.take(indices, axis=0), backward))

    def get_all_rows(self) -> Tensor:
        """Return all rows.

        Use the result once, in `pool_depths` or `gather_rows`. These allocate a new gradient tensor, which is required
        because the buffer's backward pass modifies it in place.
        """
        self.take(torch.empty(0, dtype=torch.int64, device=self._buffer.device))
        return self._buffer


class BufferRows(NamedTuple):
    """The value of `buffer.take(indices)`, for a kernel that calls `buffer.read` instead, and so copies no row."""

    buffer: RowBuffer
    indices: Tensor


# In both backward passes, only the next call has consumed the buffer, so `grad_buffer` is not shared and can be
# modified in place. The backward passes of earlier calls add only to earlier rows, so the returned slice is final.


class _WriteAndRead(Function):
    """Write `rows` into `buffer` at `offset`, in place, and return `(buffer, function(buffer, *inputs))`."""

    @staticmethod
    def forward(
        ctx: Any, buffer: Tensor, offset: int, rows: Tensor, function: ReadFunction, *inputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        ctx.written_range = slice(offset, offset + rows.shape[0])
        ctx.mark_dirty(buffer)
        ctx.save_for_backward(*inputs)
        buffer[ctx.written_range] = rows  # Under `torch.autocast`, this converts the dtype.
        output, ctx.compute_grads = function(buffer.numpy(), *map(to_array, inputs))
        return buffer, torch.from_numpy(output)

    @staticmethod
    def backward(ctx: Any, grad_buffer: Tensor, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        check_backward_call(ctx)
        input_grads = ctx.compute_grads(to_array(grad_output), grad_buffer.numpy())
        return grad_buffer, None, grad_buffer[ctx.written_range], None, *map(torch.from_numpy, input_grads)


class _WriteAndGather(Function):
    """Write `rows` into `buffer` at `offset`, in place, and return `(buffer, buffer[index])`, on any device."""

    @staticmethod
    def forward(ctx: Any, buffer: Tensor, offset: int, rows: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        ctx.written_range = slice(offset, offset + rows.shape[0])
        ctx.index = index
        buffer[ctx.written_range] = rows
        ctx.mark_dirty(buffer)
        return buffer, buffer.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, grad_buffer: Tensor, grad_gathered: Tensor) -> tuple[Tensor, None, Tensor, None]:
        if len(ctx.index):
            ops.add_rows(grad_buffer[: ctx.written_range.stop], ctx.index, grad_gathered, None)
        return grad_buffer, None, grad_buffer[ctx.written_range], None
