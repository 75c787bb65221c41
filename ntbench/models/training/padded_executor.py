"""The execution of training steps as CUDA graphs, on padded batches."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.data.tasks.task import Task
from ntbench.models.core.determinism import is_out_of_memory
from ntbench.models.core.host_lock import release_host_lock
from ntbench.models.padding.layout import Layout, Shape
from ntbench.models.padding.padder import Padder
from ntbench.models.training.batch_loader import BatchLoader
from ntbench.models.training.capture import Recorder, Replay
from ntbench.models.training.capture_checks import CaptureError, check_padding, record_checked_step
from ntbench.models.training.executor import Examples, Executor
from ntbench.models.training.steps import Step
from ntbench.utils.progress import print_notice

# A chunk is the batches that are collated and copied to the device at a time. These limits bound its memory.
_MAX_CHUNK_SIZE = 128
_MAX_CHUNK_ELEMENT_COUNT = 2**23  # on all axes, if each batch were as large as the first
_TARGET_FIELD = "target_rows"


def should_pad(device: str) -> bool:
    """Return whether padding pays off on `device`. It adds work, and saves only the launches of kernels."""
    return device != "cpu"


class _PaddedBatch(NamedTuple):
    examples: Examples
    positions: np.ndarray
    layout: Layout
    shape: Shape
    packed_fields: Tensor  # on the device


class PaddedExecutor(Executor):
    """Records each step once per shape of batch, and replays it.

    If a check fails, the rest of the training run uses ordinary batches. All decisions depend on the run's own batches
    alone, so its result is repeatable.
    """

    def __init__(
        self, loader: BatchLoader, device: str, padder: Padder, module: nn.Module, task: Task, model_name: str
    ) -> None:
        super().__init__(loader, device)
        self._padder = padder
        self._module = module
        self._task = task
        self._model_name = model_name
        self._recorder = Recorder(device)
        self._layouts: dict[Examples, Layout] = {}
        self._target_tables: dict[Examples, Tensor] = {}  # Row 0 is a missing target, for the padding.
        self._replays: dict[tuple[Step, Layout, Shape], Replay] = {}
        self._is_capturable = True
        self._chunk_size = 0  # The first call of `collate` chooses it.

    def collate(self, examples: Examples, batch_positions: list[np.ndarray]) -> Iterator[Any]:
        self._chunk_size = self._chunk_size or self._choose_chunk_size(examples.items[batch_positions[0]])
        for chunk in batched(batch_positions, self._chunk_size):
            if self._is_capturable:
                with release_host_lock():
                    padded_batches = self._pad_batches(examples, chunk)
                yield from padded_batches
            else:
                yield from super().collate(examples, list(chunk))

    def run(self, step: Step, batches: Iterable[Any]) -> list[Tensor]:
        step.begin_pass()
        outputs = []
        for chunk in batched(batches, max(self._chunk_size, 1) if self._is_capturable else 1):
            if replays := self._get_replays(step, chunk):
                with release_host_lock():
                    outputs += list(map(_replay_batch, replays, chunk))
            else:
                outputs += [step(*self._get_ordinary_batch(batch)) for batch in chunk]
        return outputs

    def close(self) -> None:
        self._replays.clear()
        self._recorder.close()

    def _choose_chunk_size(self, batch_items: np.ndarray) -> int:
        ragged = self._padder.extract(batch_items, np.array([len(batch_items)]))
        element_count = sum(axis.sizes.item() for axis in ragged.axes.values())
        return min(max(_MAX_CHUNK_ELEMENT_COUNT // element_count, 1), _MAX_CHUNK_SIZE)

    def _pad_batches(self, examples: Examples, batch_positions: Sequence[np.ndarray]) -> list[_PaddedBatch]:
        if examples not in self._target_tables:
            missing_row = torch.full_like(examples.targets[:1], self._task.missing_target)
            self._target_tables[examples] = torch.cat([missing_row, examples.targets]).to(
                self.device, non_blocking=True
            )
        positions = np.concatenate(batch_positions)
        ragged = self._padder.extract(examples.items[positions], np.array(list(map(len, batch_positions))))
        ragged.add_values(_TARGET_FIELD, self._padder.item_axis, positions + 1)

        layout = self._layouts.get(examples)
        if layout is None or not layout.can_hold(ragged):
            layout = self._layouts[examples] = Layout(ragged, self.device, previous=layout)
        shapes, packed_batches = layout.pack(ragged)
        return [
            _PaddedBatch(examples, positions, layout, shape, packed_fields)
            for positions, shape, packed_fields in zip(batch_positions, shapes, packed_batches, strict=True)
        ]

    def _get_replays(self, step: Step, batches: Sequence[_PaddedBatch]) -> list[Replay]:
        """Return the replay of `step` for each batch, or an empty list if the network cannot be captured."""
        if not self._is_capturable:
            return []
        try:
            return [self._get_replay(step, batch) for batch in batches]
        except Exception as error:  # If the cause is not the padding or the capture, an ordinary step raises it again.
            if is_out_of_memory(error):  # That depends on other jobs, so it must not change this one's result.
                raise
            self._is_capturable = False
            _report_eager_steps(self._model_name, _describe_error(error))
            return []

    def _get_replay(self, step: Step, batch: _PaddedBatch) -> Replay:
        key = step, batch.layout, batch.shape
        if key not in self._replays:
            batch.layout.load(batch.packed_fields)
            fields = batch.layout.get_fields(batch.shape)
            if not self._replays:
                ordinary_batch, _ = self._get_ordinary_batch(batch)
                check_padding(self._module, ordinary_batch, partial(self._padder.assemble, fields))
            target_table = self._target_tables[batch.examples]

            def call_step() -> Tensor:
                return step(self._padder.assemble(fields), target_table.index_select(0, fields[_TARGET_FIELD]))

            self._replays[key] = record_checked_step(self._recorder, step, call_step)
        return self._replays[key]

    def _get_ordinary_batch(self, batch: Any) -> tuple[Any, Tensor]:
        return self._collate_batch(batch.examples, batch.positions) if isinstance(batch, _PaddedBatch) else batch


def _replay_batch(replay: Replay, batch: _PaddedBatch) -> Tensor:
    """Return a copy of the step's result, without the rows of the padding."""
    batch.layout.load(batch.packed_fields)
    output = replay()
    return (output[: len(batch.positions)] if output.dim() else output).clone()


def _describe_error(error: Exception) -> str:
    if isinstance(error, CaptureError):
        return str(error)
    first_line, _, _ = str(error).partition("\n")
    return f"recording it raised {type(error).__name__} ({first_line})"


@cache
def _report_eager_steps(model_name: str, reason: str) -> None:
    """Print each reason once per process."""
    print_notice(f"{model_name} trains without CUDA graphs, which is several times slower: {reason}.")
