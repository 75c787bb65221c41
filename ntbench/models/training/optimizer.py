"""A minimal Adam and AdamW optimizer, with gradient clipping."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

_NORM_EPSILON = 1e-6  # as in `clip_grad_norm_`


class ParameterGroup(ABC):
    """Parameters of one device and dtype, which are updated together."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        for parameter in parameters:
            # The fused kernel ignores strides, and Muon needs a view. Both can update a transposed matrix in place.
            if not (parameter.is_contiguous() or (parameter.dim() == 2 and parameter.mT.is_contiguous())):
                parameter.data = parameter.detach().contiguous()
        self._parameters = parameters
        self._weight_decay = weight_decay
        # A captured step would keep the value of a float, but it reads a tensor anew. Adam's CUDA kernel reads it as
        # float32, whatever the default dtype.
        first = parameters[0]
        self._lr: float | Tensor = first.new_zeros((), dtype=torch.float32) if first.is_cuda else 0.0

    @property
    @abstractmethod
    def state(self) -> list[Tensor]:
        """The tensors that `step` modifies, apart from the parameters."""

    @abstractmethod
    def step(self, grad_scale: Tensor | None) -> None:
        """Update the parameters that have a gradient, which is divided by `grad_scale`, and clear it."""

    def set_learning_rate(self, lr: float) -> None:
        if isinstance(self._lr, Tensor):
            self._lr.fill_(lr)
        else:
            self._lr = lr

    def get_grads(self) -> list[Tensor]:
        return [grad for parameter in self._parameters if (grad := parameter.grad) is not None]

    def _pop_grads(self) -> tuple[list[int], list[Tensor]]:
        """Clear the gradients. Return the indices of the parameters that had one, and their gradients."""
        indices = []
        grads = []
        for index, parameter in enumerate(self._parameters):
            if (grad := parameter.grad) is not None:
                indices.append(index)
                grads.append(grad)
                parameter.grad = None
        return indices, grads


class Adam:
    """The equivalent of `torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)`.

    It calls torch's fused kernel directly. Constructing a `torch.optim.Optimizer` imports `torch._dynamo`, which
    delays the start of every worker process, and its per-step overhead is significant for a small network.

    Args:
        decoupled_weight_decay: whether to be `torch.optim.AdamW` instead.
        max_grad_norm: if positive, each step has the effect of `clip_grad_norm_(parameters, max_grad_norm)` first.
    """

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float,
        weight_decay: float,
        *,
        decoupled_weight_decay: bool = False,
        max_grad_norm: float = 0.0,
    ) -> None:
        kernel = torch._fused_adamw_ if decoupled_weight_decay else torch._fused_adam_
        self._max_grad_norm = max_grad_norm
        parameters_by_type = defaultdict(list)
        for parameter in parameters:
            parameters_by_type[parameter.device, parameter.dtype].append(parameter)
        self._groups: list[ParameterGroup] = [
            _AdamGroup(group, weight_decay, kernel) for group in parameters_by_type.values()
        ]
        self.set_learning_rate(lr)

    @property
    def state(self) -> list[Tensor]:
        """The tensors that `step` modifies, apart from the parameters."""
        return [tensor for group in self._groups for tensor in group.state]

    def set_learning_rate(self, lr: float) -> None:
        for group in self._groups:
            group.set_learning_rate(lr)

    def step(self) -> None:
        """Update the parameters that have a gradient, and clear it. The parameters of an empty level have none."""
        grad_scale = self._compute_grad_scale() if self._max_grad_norm else None
        for group in self._groups:
            group.step(grad_scale)

    def _compute_grad_scale(self) -> Tensor | None:
        """Return the divisor that clips the gradients. The kernel applies it, which saves a pass over them."""
        grads = [grad for group in self._groups for grad in group.get_grads()]
        if not grads:
            return None
        total_norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
        return ((total_norm + _NORM_EPSILON) / self._max_grad_norm).clamp(min=1).float()


class _AdamState(NamedTuple):
    value: Tensor  # the parameter, detached, so that updating it needs no `torch.no_grad()`
    exp_avg: Tensor
    exp_avg_sq: Tensor
    step: Tensor


class _AdamGroup(ParameterGroup):
    """Parameters that one call of the fused `kernel` updates."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float, kernel: Callable[..., None]) -> None:
        super().__init__(parameters, weight_decay)
        self._kernel = kernel
        # Each state's `step` is a view of this tensor, so one operation can increment all of them. The CUDA kernel
        # reads them as float32.
        self._steps = torch.zeros(len(parameters), dtype=torch.float32, device=parameters[0].device)
        self._states = [
            _AdamState(parameter.detach(), torch.zeros_like(parameter), torch.zeros_like(parameter), step)
            for parameter, step in zip(parameters, self._steps, strict=True)
        ]

    @property
    def state(self) -> list[Tensor]:
        return [self._steps, *(moment for state in self._states for moment in (state.exp_avg, state.exp_avg_sq))]

    def step(self, grad_scale: Tensor | None) -> None:
        indices, grads = self._pop_grads()
        if not indices:
            return
        values, exp_avgs, exp_avg_sqs, steps = zip(*(self._states[index] for index in indices), strict=True)
        if len(steps) == len(self._states):
            self._steps += 1
        else:
            torch._foreach_add_(steps, 1)
        self._kernel(
            values,
            grads,
            exp_avgs,
            exp_avg_sqs,
            [],  # max_exp_avg_sqs
            steps,
            lr=self._lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            grad_scale=grad_scale,
        )
