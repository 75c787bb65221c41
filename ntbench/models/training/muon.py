"""The Muon optimizer (Jordan et al. 2024), which replaces the update of a weight matrix by a nearly orthogonal one."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from ntbench.models.training.optimizer import Adam, ParameterGroup

# These are the values of `torch.optim.Muon`.
_MOMENTUM = 0.95
_POLYNOMIAL_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_ITERATION_COUNT = 5
_MIN_NORM = 1e-7
_UPDATE_RMS = 0.2  # about that of an AdamW update, so both can share a learning rate

# Narrower parameters are output layers, or stacks of vectors such as the scales and shifts of a normalization.
_MIN_MATRIX_SIDE = 16


class Muon(Adam):
    """`torch.optim.Muon(adjust_lr_fn="match_rms_adamw")` for the weight matrices, and AdamW for other parameters.

    A parameter with more than two dimensions is a stack of matrices. Unlike in torch, matrices of equal shape are
    updated together, and in their own dtype: most CPUs have no fast bfloat16 product.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float, *, max_grad_norm: float = 0.0
    ) -> None:
        matrices_by_type = defaultdict(list)
        other_parameters = []
        for parameter in parameters:
            if parameter.dim() >= 2 and min(parameter.shape[-2:]) >= _MIN_MATRIX_SIDE:
                matrices_by_type[parameter.device, parameter.dtype, parameter.shape[-2:]].append(parameter)
            else:
                other_parameters.append(parameter)
        super().__init__(other_parameters, lr, weight_decay, decoupled_weight_decay=True, max_grad_norm=max_grad_norm)
        self._groups += [_MatrixGroup(matrices, weight_decay) for matrices in matrices_by_type.values()]
        self.set_learning_rate(lr)


class _MatrixGroup(ParameterGroup):
    """Matrices of one shape."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float) -> None:
        super().__init__(parameters, weight_decay)
        self._shape = parameters[0].shape[-2:]
        # Each parameter's value and momentum, as [matrix_count, rows, columns].
        self._values = [parameter.detach().view(-1, *self._shape) for parameter in parameters]
        self._momenta = list(map(torch.zeros_like, self._values))

    @property
    def state(self) -> list[Tensor]:
        return self._momenta

    def step(self, grad_scale: Tensor | None) -> None:
        indices, grads = self._pop_grads()
        if not indices:
            return
        values = [self._values[index] for index in indices]
        momenta = [self._momenta[index] for index in indices]
        matrix_counts = list(map(len, values))

        grad = torch.cat([grad.reshape(-1, *self._shape) for grad in grads])
        if grad_scale is not None:
            grad /= grad_scale
        torch._foreach_lerp_(momenta, grad.split(matrix_counts), 1 - _MOMENTUM)
        update = orthogonalize_matrices(grad.lerp_(torch.cat(momenta), _MOMENTUM))  # Nesterov's momentum
        update *= self._lr * (_UPDATE_RMS * max(self._shape) ** 0.5)
        torch._foreach_mul_(values, 1 - self._lr * self._weight_decay)
        torch._foreach_sub_(values, update.split(matrix_counts))


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Move the singular values of each of `matrices` close to 1, with a Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:  # The transpose has the smaller Gram matrix.
        return orthogonalize_matrices(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL_COEFFICIENTS
    x = matrices / torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=_MIN_NORM)
    for _ in range(_ITERATION_COUNT):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
