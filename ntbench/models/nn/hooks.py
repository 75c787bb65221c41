"""The detection of code that a user has attached to a module. A fast path must not bypass such code."""

from torch import nn


def has_hooks(module: nn.Module) -> bool:
    """Return whether a call of `module` runs a hook, or a `forward` that was assigned to the instance."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in vars(module)
    )
