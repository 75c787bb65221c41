"""The check that every tensor which affects the output receives a finite gradient."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch import Tensor, nn

_NEAR_ZERO_THRESHOLD = 0.01
_RANDOMIZED_PARAMETER_STD = 0.1

# A significant change exceeds this multiple of the drift between passes, plus this fraction of the largest output.
_DRIFT_FACTOR = 10
_RELATIVE_TOLERANCE = 1e-6


def randomize_zero_parameters(module: nn.Module) -> nn.Module:
    """Redraw the parameters that are initialized near zero, in place, and return `module`.

    Such a parameter would mask the errors of whatever it multiplies, until training moves it.
    """
    with torch.no_grad():
        for parameter in module.parameters():
            if (parameter.abs() < _NEAR_ZERO_THRESHOLD).all():
                parameter.normal_(0, _RANDOMIZED_PARAMETER_STD)
    return module


def get_trainable_parameters(module: nn.Module) -> dict[str, Tensor]:
    """Return the parameters that require a gradient, keyed by their descriptions for error messages."""
    return {f"the parameter {name}": tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def find_gradient_violations(compute_output: Callable[[], Tensor], inputs: Mapping[str, Tensor]) -> list[str]:
    """Report the first of `inputs` whose gradient is sparse, not finite, or missing although it affects the output.

    The keys of `inputs` describe the tensors in the message. The result has at most one element.
    """
    inputs_without_grad = {}
    for name, grad in zip(inputs, _compute_gradients(compute_output(), list(inputs.values())), strict=True):
        if grad is None:
            inputs_without_grad[name] = inputs[name]
        elif grad.is_sparse:
            return [f"The gradient of {name} is sparse, which the optimizers do not support. Remove `sparse=True`."]
        elif not grad.isfinite().all():
            return [
                f"The gradient of {name} is not finite. Look for a square root, logarithm or division at 0, for "
                "example at a node with at most one child, and add a small constant there."
            ]

    # Test them together first, because they are usually the unused parameters of empty levels.
    if not inputs_without_grad or not _affects_output(compute_output, inputs_without_grad.values()):
        return []
    for name, tensor in inputs_without_grad.items():
        if _affects_output(compute_output, [tensor]):
            return [
                f"No gradient reaches {name}, although the output depends on it. Look for `.detach()`, `.data`, "
                "`torch.no_grad()` or a conversion to NumPy."
            ]
    return []


def _compute_gradients(output: Tensor, inputs: list[Tensor]) -> tuple[Tensor | None, ...]:
    """Return the gradients of a random projection of `output`, with None for an input that autograd does not reach."""
    if not output.requires_grad:
        return tuple(None for _ in inputs)
    projection = (output * torch.randn_like(output)).sum()
    return torch.autograd.grad(projection, inputs, allow_unused=True)


@torch.no_grad()
def _affects_output(compute_output: Callable[[], Tensor], tensors: Collection[Tensor]) -> bool:
    """Return whether perturbing `tensors` changes the output significantly. Their values are restored afterwards.

    The output may drift between passes even without a perturbation, as it does under spectral normalization.
    """

    def compute_seeded_output() -> Tensor:
        with torch.random.fork_rng([]):  # the same dropout masks in every pass
            return compute_output()

    originals = [tensor.clone() for tensor in tensors]
    perturbations = [torch.randn_like(tensor) for tensor in tensors]
    first_output = compute_seeded_output()
    second_output = compute_seeded_output()
    for tensor, perturbation in zip(tensors, perturbations, strict=True):
        tensor.add_(perturbation)
    perturbed_output = compute_seeded_output()
    for tensor, original in zip(tensors, originals, strict=True):
        tensor.copy_(original)

    drift = (second_output - first_output).abs().max()
    change = (perturbed_output - second_output).abs().max()
    return bool(change > _DRIFT_FACTOR * drift + _RELATIVE_TOLERANCE * first_output.abs().max())
