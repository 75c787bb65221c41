"""Batch normalization for DAG levels, which may have very few rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ntbench.models.core.determinism import limit_blas_threads
from ntbench.models.nn import batch_norm_numba, ops
from ntbench.models.nn.array_function import Backward, apply_array_function
from ntbench.models.nn.batch_norm_numba import EPS

# A stock layer calls its MLP with the rows alone, so their multiplicities cannot be an argument.
_multiplicities: ContextVar[Tensor | None] = ContextVar("multiplicities", default=None)


class BatchNormBase(nn.Module):
    """A module with running statistics. In evaluation mode it passes a momentum of 0 to its implementation."""

    running: Tensor  # the running mean and variance in one buffer; the name is a stored key

    def __init__(self) -> None:
        super().__init__()
        self.momentum: float | Tensor = 0.1  # A captured step varies it through a positive scalar on the device.


class BatchNormReLU(BatchNormBase):
    """`nn.BatchNorm1d` followed by `nn.ReLU`, on `[rows, width]`.

    It differs from torch in two ways, which matter when a level has few distinct rows:

    - If all rows are equal, or there is only one, the variance is 0. Such a batch is normalized as in evaluation mode.
    - The running variance is the biased estimate that training divides by. torch stores the unbiased one, which is
      twice as large for two rows, so evaluation would compute a different function from training.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        zeros = torch.zeros(width)
        ones = torch.ones(width)
        self.affine = nn.Parameter(torch.stack([ones, zeros]))  # [scale or shift, width]
        self.register_buffer("running", torch.stack([zeros, ones]))  # [mean or variance, width]

    def forward(self, x: Tensor) -> Tensor:
        normalize = _apply_fused_batch_norm_relu if ops.has_kernels(x) else _apply_batch_norm_relu
        momentum = self.momentum if self.training else 0.0
        return normalize(x, self.affine, self.running, momentum, _multiplicities.get())


class BatchNormMLP(BatchNormBase):
    """Two layers, each an `nn.Linear` without bias followed by `BatchNormReLU`. One kernel computes both on the CPU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        zeros = torch.zeros(2, width)
        ones = torch.ones(2, width)
        bound = width**-0.5  # as in `nn.Linear`
        self.weights = nn.Parameter(torch.empty(2, width, width).uniform_(-bound, bound))  # [layer, input, output]
        self.affine = nn.Parameter(torch.stack([ones, zeros], dim=1))  # [layer, scale or shift, width]
        self.register_buffer("running", torch.stack([zeros, ones], dim=1))  # [layer, mean or variance, width]

    def forward(self, x: Tensor) -> Tensor:
        apply_mlp = _apply_fused_mlp if ops.has_kernels(x) else _apply_mlp
        momentum = self.momentum if self.training else 0.0
        return apply_mlp(x, self.weights, self.affine, self.running, momentum, _multiplicities.get())


@contextmanager
def weight_batch_statistics(multiplicities: Tensor | None) -> Iterator[None]:
    """In the `with` block, make this module's layers count row i `multiplicities[i]` times, or once if it is None."""
    token = _multiplicities.set(multiplicities)
    try:
        yield
    finally:
        _multiplicities.reset(token)


def find_batch_norm_layers(module: nn.Module) -> list[Any]:
    """Return ntbench's and torch's batch-norm layers in `module`."""
    return [layer for layer in module.modules() if isinstance(layer, BatchNormBase | _BatchNorm)]


def has_torch_batch_norm(module: nn.Module) -> bool:
    """Return whether `module` has one of torch's batch-norm layers, which cannot weight their rows."""
    return any(isinstance(layer, _BatchNorm) for layer in module.modules())


@contextmanager
def override_momentum(layers: Sequence[Any], momentum: float | Tensor) -> Iterator[None]:
    """Set the momentum of the batch-norm `layers` for the `with` block."""
    original_momenta = [layer.momentum for layer in layers]
    for layer in layers:
        layer.momentum = momentum
    try:
        yield
    finally:
        for layer, original_momentum in zip(layers, original_momenta, strict=True):
            layer.momentum = original_momentum


def allow_single_rows(layer: nn.Module) -> None:
    """If `layer` is an `nn.BatchNorm1d`, make it normalize a single row as in evaluation mode instead of raising."""
    if isinstance(layer, nn.BatchNorm1d):
        layer.register_forward_pre_hook(_disable_training_for_single_row, with_kwargs=True)
        layer.register_forward_hook(_restore_training_mode)


def _disable_training_for_single_row(layer: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> None:
    (x,) = args or kwargs.values()
    vars(layer)["was_training"] = layer.training
    if x.dim() >= 2 and x.numel() <= x.shape[1]:  # at most one value per channel
        layer.training = False


def _restore_training_mode(layer: nn.Module, args: tuple[Tensor, ...], output: Tensor) -> None:
    layer.training = vars(layer)["was_training"]


def _compute_moments(x: Tensor, multiplicities: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the mean and biased variance of each column, with torch operations."""
    if multiplicities is None:
        variance, mean = torch.var_mean(x, 0, correction=0)
        return mean, variance
    weights = multiplicities.to(x)[:, None]
    weights = weights / weights.sum()
    # Averaging differences from the first row gives equal rows a variance of exactly 0.
    origin = x[0].detach()
    mean = (weights * (x - origin)).sum(0) + origin
    return mean, (weights * (x - mean).square()).sum(0)


def _apply_batch_norm_relu(
    x: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
) -> Tensor:
    """Compute `BatchNormReLU` on any device: with Triton kernels on a GPU, and otherwise with torch operations."""
    if multiplicities is not None:
        assert len(multiplicities) == len(x)  # The kernels do not check bounds.
        multiplicities = multiplicities.to(x.device, non_blocking=True)
    if ops.has_triton_kernels(x):
        from ntbench.models.nn import batch_norm_triton

        return batch_norm_triton.apply_batch_norm_relu(x, affine, running, momentum, multiplicities)

    mean, variance = _compute_moments(x, multiplicities)
    # `torch.where` selects on the device, whereas a Python `if` would synchronize with it.
    uses_batch_moments = ~(variance.max() < EPS) & (momentum > 0)
    moments = torch.where(uses_batch_moments, torch.stack([mean, variance]), running)
    running += momentum * (moments.detach() - running)
    centered = x - moments[0]
    scale = affine[0] * (moments[1] + EPS).rsqrt()
    return torch.addcmul(affine[1], centered, scale).relu_()


def _apply_mlp(
    x: Tensor, weights: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
) -> Tensor:
    """Compute `BatchNormMLP` on any device."""
    for layer, (weight, layer_affine) in enumerate(zip(weights.unbind(), affine.unbind(), strict=True)):
        x = _apply_batch_norm_relu(x @ weight, layer_affine, running[layer], momentum, multiplicities)
    return x


def _get_multiplicity_array(x: np.ndarray, multiplicities: Tensor | None) -> np.ndarray:
    """Return one multiplicity per row of `x`. The kernels do not check bounds."""
    counts = np.ones(len(x), np.int64) if multiplicities is None else multiplicities.numpy()
    assert len(counts) == len(x)
    return counts


def _apply_fused_batch_norm_relu(
    x: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
) -> Tensor:
    """Compute `BatchNormReLU` with Numba kernels."""

    def forward(x: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, Backward]:
        counts = _get_multiplicity_array(x, multiplicities)
        out, transform = batch_norm_numba.batch_norm_relu_forward(x, affine, running.numpy(), float(momentum), counts)
        return out, lambda grad_output: batch_norm_numba.batch_norm_relu_backward(grad_output, x, counts, transform)

    return apply_array_function(forward, x, affine)


def _apply_fused_mlp(
    x: Tensor, weights: Tensor, affine: Tensor, running: Tensor, momentum: float | Tensor, multiplicities: Tensor | None
) -> Tensor:
    """Compute `BatchNormMLP` with Numba kernels."""

    def forward(x: np.ndarray, weights: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, Backward]:
        counts = _get_multiplicity_array(x, multiplicities)
        with limit_blas_threads():
            out, *state = batch_norm_numba.mlp_forward(x, weights, affine, running.numpy(), float(momentum), counts)

        def backward(grad_output: np.ndarray) -> tuple[np.ndarray, ...]:
            with limit_blas_threads():
                return batch_norm_numba.mlp_backward(grad_output, x, weights, counts, *state)

        return out, backward

    return apply_array_function(forward, x, weights, affine)
