"""The one autograd node through which the CPU kernels run.

On a small batch, dispatching a torch operation takes longer than its arithmetic. An *array function* does the work of
several operations on NumPy arrays. It returns its output, and a function that maps the gradient of that output to the
gradients of its inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from ntbench.errors import NtbenchError

type Backward = Callable[[np.ndarray], Sequence[np.ndarray]]
type ArrayFunction = Callable[..., tuple[np.ndarray, Backward]]


def apply_array_function(function: ArrayFunction, *inputs: Tensor, is_linear: bool = False) -> Tensor:
    """Call `function` on `inputs` as C-contiguous arrays, and return its output as a differentiable tensor.

    The backward pass must not read the output, which may be modified in place. With `is_linear`, it does not read the
    inputs either.
    """
    if not torch.is_grad_enabled():
        output, _ = function(*map(to_array, inputs))
        return torch.from_numpy(output)
    return _ArrayFunctionNode.apply(function, is_linear, *inputs)


def to_array(tensor: Tensor) -> np.ndarray:
    """Return `tensor` as a C-contiguous array. Gradient mode must be disabled."""
    return tensor.contiguous().numpy()


def check_backward_call(ctx: Any) -> None:
    """Raise if a backward pass on arrays, which autograd cannot track, would give a wrong gradient."""
    if torch.is_grad_enabled():
        raise NtbenchError("ntbench's CPU kernels have no second derivatives, so create_graph=True is not supported.")
    _ = ctx.saved_tensors  # This raises if an input has been modified in place.


class _ArrayFunctionNode(Function):
    @staticmethod
    def forward(ctx: Any, function: ArrayFunction, is_linear: bool, *inputs: Tensor) -> Tensor:
        if not is_linear:
            ctx.save_for_backward(*inputs)
        output, ctx.compute_grads = function(*map(to_array, inputs))
        return torch.from_numpy(output)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        check_backward_call(ctx)
        return None, None, *map(torch.from_numpy, ctx.compute_grads(to_array(grad_output)))
