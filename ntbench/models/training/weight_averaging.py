"""A running average of a network's weights (Izmailov et al. 2018). Training validates and stores the average."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

StateDict = dict[str, Tensor]


class WeightAverager:
    """Average the trainable parameters of `module` over epochs.

    Epoch t enters the average with weight `1 / (1 + span * (t - 1))`. A `span` of 0 keeps only the latest epoch, and
    1 weights all epochs equally. The average thus lags by a fixed fraction of the elapsed epochs, which suits both
    short and long training runs.

    Unlike torch's `AveragedModel`, this class does not copy `module`, which a plug-in may not support.
    """

    def __init__(self, module: nn.Module, span: float) -> None:
        self._module = module
        self._span = span
        self._epoch_count = 0
        self._trainable_parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self._average = [parameter.clone() for parameter in self._get_parameters()]

    @contextmanager
    def load_updated_average(self) -> Iterator[None]:
        """Add the current weights to the average, and load the average into the module for the `with` block.

        The block may change the module's buffers. On exit, they are restored too.
        """
        if self._span == 0:
            yield
            return
        current_state = copy_state(self._module)
        parameters = self._get_parameters()
        torch._foreach_lerp_(self._average, parameters, 1 / (1 + self._span * self._epoch_count))
        self._epoch_count += 1
        torch._foreach_copy_(parameters, self._average)
        yield
        torch._foreach_copy_(list(self._module.state_dict().values()), list(current_state.values()))

    def _get_parameters(self) -> list[Tensor]:
        return [parameter.detach() for parameter in self._trainable_parameters]


def copy_state(module: nn.Module) -> StateDict:
    """Return a copy of the state dict of `module`."""
    state = module.state_dict()
    return dict(zip(state, copy_tensors(list(state.values())), strict=True))


def copy_tensors(tensors: list[Tensor]) -> list[Tensor]:
    """Return a copy of each of `tensors`. On a GPU, one kernel copies them all if they have equal dtypes."""
    copies = [torch.empty_like(tensor) for tensor in tensors]
    torch._foreach_copy_(copies, tensors)
    return copies
