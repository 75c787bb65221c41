"""The checks that a network computes the same with padding and as a recording. They leave its state unchanged."""

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.dropout import _DropoutNd

from ntbench.models.core.params import SCALAR_TYPES
from ntbench.models.nn.batch_norm import has_torch_batch_norm
from ntbench.models.training.capture import Recorder, Replay
from ntbench.models.training.steps import Step
from ntbench.models.training.streams import wait_for_stream
from ntbench.models.training.weight_averaging import copy_tensors

# The relative error of the outputs. Padding changes the order of sums, and batch normalization amplifies the rounding.
_PADDING_TOLERANCE = 1e-3
_REPLAY_TOLERANCE = 1e-5  # A replay runs the same kernels, so only a plug-in's atomic sums can differ.
_PERTURBATION = 0.02


class CaptureError(Exception):
    """A network must train on ordinary batches. The message says why."""


@torch.no_grad()
def check_padding(module: nn.Module, batch: Any, assemble_padded_batch: Callable[[], Any]) -> None:
    """Raise a CaptureError unless `module` has the same outputs in training for `batch` and for its padded form."""
    if has_torch_batch_norm(module):
        raise CaptureError("torch's batch normalization would count the padding")
    parameters: list[Tensor] = [parameter for parameter in module.parameters() if parameter.requires_grad]
    with _preserve_state(module, [*parameters, *module.buffers()]):
        # A weight that starts at 0 could hide a part of a layer. Offsets of one sign could make the outputs overflow.
        for parameter in parameters:
            parameter.add_(torch.where(parameter < 0, -_PERTURBATION, _PERTURBATION))
        for submodule in module.modules():
            submodule.training = not isinstance(submodule, _DropoutNd)
        expected = module(batch)
        actual = module(assemble_padded_batch())[: len(expected)]
    wait_for_stream(expected.device)
    if not (actual - expected).norm() <= _PADDING_TOLERANCE * expected.norm():
        raise CaptureError("padding changes its outputs, or they are random")


def record_checked_step(recorder: Recorder, step: Step, call_step: Replay) -> Replay:
    """Record `call_step`, which calls `step`. Raise a CaptureError unless a replay has the same effect as a call."""
    state = step.state

    def observe_effect(function: Replay) -> Tensor:
        with _preserve_state(step.module, state):
            output = function()
            with torch.no_grad():
                return torch.cat([tensor.flatten() for tensor in (output, *state)])

    def call_step_without_host_effects() -> Tensor:
        host_state = _get_host_state(step.module)
        output = call_step()
        if _get_host_state(step.module) != host_state:
            raise CaptureError("it changes its Python attributes, or draws random numbers on the CPU")
        return output

    with recorder.forbid_synchronization():
        expected = observe_effect(call_step_without_host_effects)
        replay = recorder.record(call_step)
        actual = observe_effect(replay)
    wait_for_stream(recorder.device)
    if not torch.allclose(actual, expected, rtol=_REPLAY_TOLERANCE, atol=_REPLAY_TOLERANCE**2):
        raise CaptureError("a replay differs from the step that was recorded, or is not finite")
    return replay


@contextmanager
def _preserve_state(module: nn.Module, tensors: Sequence[Tensor]) -> Iterator[None]:
    """On exit, restore `tensors` and their GPU's generator, and the bindings of `module`. Clear its gradients."""
    bindings = [
        (submodule, _get_scalar_attributes(submodule), dict(submodule._buffers)) for submodule in module.modules()
    ]
    values = [tensor.detach() for tensor in tensors]
    saved_values = copy_tensors(values)
    try:
        with torch.random.fork_rng(devices={value.device for value in values if value.is_cuda}):
            yield
    finally:
        torch._foreach_copy_(values, saved_values)
        module.zero_grad()
        for submodule, attributes, buffers in bindings:
            vars(submodule).update(attributes)
            submodule._buffers.update(buffers)


def _get_scalar_attributes(module: nn.Module) -> dict[str, object]:
    """Return the attributes of `module` itself, such as `training`, whose values are of `SCALAR_TYPES`."""
    return {name: value for name, value in vars(module).items() if isinstance(value, SCALAR_TYPES)}


def _get_host_state(module: nn.Module) -> list[object]:
    """Return the state that a replay cannot update: CPU generators, scalar attributes and the identities of buffers."""
    attributes = list(map(_get_scalar_attributes, module.modules()))
    generators = random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().numpy().tobytes()
    return [*generators, attributes, [id(buffer) for buffer in module.buffers()]]
