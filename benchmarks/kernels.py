"""DAG-MLP's training step, with each of ntbench's custom components replaced by torch in turn."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.inputs import split_batches
from benchmarks.measurement import Row, run_in_worker, time_call, time_interleaved
from benchmarks.trainer import NetworkTrainer
from ntbench import load_dataset
from ntbench.backend import DGLGraph, get_edges
from ntbench.models.builtin import dag_mlp
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.nn import batch_norm, ops
from ntbench.models.nn.messages import SourceRows
from ntbench.models.nn.row_buffer import BufferRows
from ntbench.models.training.optimizer import Adam

_DATASETS = ("MUTAG", "NCI1")
_MAX_BATCH_COUNT = 20
_ROUND_COUNT = 9


class _TorchAdam(Adam):
    """Adapts `torch.optim.Adam(fused=True)` to the interface of ntbench's optimizer."""

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float) -> None:
        self._optimizer = torch.optim.Adam(parameters, lr, weight_decay=weight_decay, fused=True)

    def step(self) -> None:
        self._optimizer.step()
        self._optimizer.zero_grad()


@dataclass(frozen=True)
class _Variant:
    """An optimizer class, and a context in which ntbench's Numba kernels are replaced."""

    optimizer_class: type[Adam] = Adam
    replace_kernels: Callable[[], AbstractContextManager[object]] = nullcontext


def measure_kernels() -> list[Row]:
    """Time a step of dag-mlp at its defaults, including collation, with one component at a time replaced by torch."""
    rows: dict[str, Row] = {title: {"variant": title} for title in _VARIANTS}
    for name, step_seconds in run_in_worker(_time_all_datasets).items():
        for title, seconds in step_seconds.items():
            rows[title][f"{name} ms/step"] = 1e3 * seconds
            rows[title][f"{name} ratio"] = seconds / step_seconds["ntbench"]
    for title in ("ntbench", "torch.optim.Adam"):
        optimizer_class = _VARIANTS[title].optimizer_class
        rows[title]["first optimizer s"] = run_in_worker(_time_optimizer_construction, optimizer_class)
    return list(rows.values())


def _time_all_datasets() -> dict[str, dict[str, float]]:
    with deterministic_context(0, "cpu"):
        return {name: _time_variants(name) for name in _DATASETS}


def _time_variants(dataset_name: str) -> dict[str, float]:
    """Return the seconds per step of each variant. All start from the same weights and train on the same batches."""
    data = load_dataset(dataset_name)
    shuffled_graphs = np.random.default_rng(0).permutation(len(data))
    epoch_functions = []
    for variant in _VARIANTS.values():
        torch.manual_seed(0)
        trainer = NetworkTrainer(data, "dag-mlp", {})
        params = trainer.params
        trainer.optimizer = variant.optimizer_class(trainer.network.parameters(), params.lr, params.weight_decay)
        batches = split_batches(shuffled_graphs, params.batch_size)[:_MAX_BATCH_COUNT]
        epoch_functions.append(partial(_train_variant_epoch, variant, trainer, batches))
    epoch_seconds = time_interleaved(*epoch_functions, round_count=_ROUND_COUNT)
    return {title: seconds / len(batches) for title, seconds in zip(_VARIANTS, epoch_seconds, strict=True)}


def _train_variant_epoch(variant: _Variant, trainer: NetworkTrainer, batches: list[np.ndarray]) -> None:
    with variant.replace_kernels():
        loss = trainer.train_epoch(batches)
    if not math.isfinite(loss):
        raise AssertionError(f"Expected a finite loss for {variant}, got {loss}.")


def _time_optimizer_construction(optimizer_class: type[Adam]) -> float:
    parameters = list(nn.Linear(1, 1).parameters())
    return time_call(lambda: optimizer_class(parameters, lr=1e-3, weight_decay=0.0))


@contextmanager
def _replace_functions(owner: object, **replacements: Callable[..., Tensor]) -> Iterator[None]:
    """Replace attributes of `owner`. Raise an AssertionError if the block calls none of the replacements."""
    call_count = 0

    def call_and_count(function: Callable[..., Tensor], *args: Any) -> Tensor:
        nonlocal call_count
        call_count += 1
        return function(*args)

    wrappers: dict[str, Any] = {name: partial(call_and_count, function) for name, function in replacements.items()}
    with patch.multiple(owner, **wrappers):
        yield
    if call_count == 0:
        raise AssertionError(f"The network called none of {list(replacements)} in {owner}.")


def _apply_native_mlp(
    x: Tensor, weights: Tensor, affine: Tensor, running: Tensor, momentum: float, multiplicities: None
) -> Tensor:
    """Compute `BatchNormMLP` with torch's native batch norm, which has no special case for a batch of equal rows."""
    for weight, (scale, shift), (mean, variance) in zip(weights, affine, running, strict=True):
        x = nn.functional.batch_norm(x @ weight, mean, variance, scale, shift, len(x) > 1, momentum).relu_()
    return x


def _add_messages(
    scale: Tensor, x_dst: ops.Rows, block: DGLGraph, x_src: SourceRows, x_edge: ops.Rows | None
) -> Tensor:
    """Compute `messages.add_messages` with torch operations."""
    sources, destinations = get_edges(block)
    if isinstance(x_src, BufferRows):
        x_src = x_src.buffer.take(x_src.indices)
    messages = x_src.index_select(0, sources)
    if x_edge is not None:
        messages = (messages + ops.to_tensor(x_edge)).relu_()
    return (scale * ops.to_tensor(x_dst)).index_add_(0, destinations, messages)


_VARIANTS = {
    "ntbench": _Variant(),
    "torch.optim.Adam": _Variant(optimizer_class=_TorchAdam),
    "torch MLP": _Variant(
        replace_kernels=partial(_replace_functions, batch_norm, _apply_fused_mlp=batch_norm._apply_mlp)
    ),
    "torch MLP, native batch norm": _Variant(
        replace_kernels=partial(_replace_functions, batch_norm, _apply_fused_mlp=_apply_native_mlp)
    ),
    "torch neighbor sums": _Variant(replace_kernels=partial(_replace_functions, dag_mlp, add_messages=_add_messages)),
}
