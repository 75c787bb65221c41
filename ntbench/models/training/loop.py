"""The training loop of all networks. It is independent of the batch type."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.data.tasks.epoch import Epoch
from ntbench.errors import DivergedError
from ntbench.models.core.model import FitContext
from ntbench.models.core.params import TrainingParams
from ntbench.models.training.batch_loader import BatchLoader
from ntbench.models.training.epoch_selection import Checkpoint, EpochSelector
from ntbench.models.training.executor import Examples, Executor
from ntbench.models.training.losses import create_balanced_loss
from ntbench.models.training.lr_schedule import LearningRateSchedule
from ntbench.models.training.muon import Muon
from ntbench.models.training.optimizer import Adam
from ntbench.models.training.steps import EvaluationStep, FrozenNormTrainingStep, StatisticsStep, TrainingStep
from ntbench.models.training.streams import wait_for_stream
from ntbench.models.training.weight_averaging import WeightAverager, copy_state

# Evaluation stores no activations, so larger batches fit in the same memory.
_EVALUATION_BATCH_SIZE_FACTOR = 2

# The batch-norm statistics of the averaged weights are computed on the last quarter of an epoch, within these limits.
_MIN_STATISTICS_BATCH_COUNT = 4
_MAX_STATISTICS_BATCH_COUNT = 16


def train_network(
    module: nn.Module,
    executor: Executor,
    params: TrainingParams,
    context: FitContext,
    target_encoding: np.ndarray,
    on_epoch: Callable[[Epoch], None],
) -> Checkpoint:
    """Train `module` with early stopping. Return the epoch that `EpochSelector` selects, with its averaged weights.

    A non-finite loss ends training. If that happens in the first epoch, raise a DivergedError.
    """
    params = params.get_common_params()
    task = context.task
    rng = np.random.default_rng(context.seed)
    train, validation = (
        Examples(subset.items, torch.from_numpy(task.encode_targets(subset.targets, target_encoding, subset.censoring)))
        for subset in (context.train, context.validation)
    )
    validation_positions, validation_order = _split_evaluation_batches(executor.loader, validation.items, params)
    validation_batches = list(executor.collate(validation, validation_positions))  # collated once for all epochs
    optimizer = _create_optimizer(module, params)
    schedule = LearningRateSchedule(params, context.epochs)
    balanced_loss = None
    if params.class_weight == "balanced":
        balanced_loss = create_balanced_loss(task, train.targets, len(target_encoding), context.device)
    training_step = TrainingStep(module, optimizer, balanced_loss or task)
    frozen_norm_step = FrozenNormTrainingStep(module, optimizer, balanced_loss or task)
    last_unfrozen_epoch = context.epochs - int(params.frozen_norm_fraction * context.epochs)
    statistics_step = StatisticsStep(module, context.device)
    evaluation_step = EvaluationStep(module)
    averager = WeightAverager(module, params.weight_averaging)
    selector = EpochSelector(task, params)

    for epoch in range(1, context.epochs + 1):
        optimizer.set_learning_rate(schedule.lr)
        batch_positions = executor.loader.split_batches(train.items, params.batch_size, rng)
        last_batches: deque[Any] = deque(maxlen=_count_statistics_batches(len(batch_positions)))
        is_norm_frozen = epoch > last_unfrozen_epoch
        step = frozen_norm_step if is_norm_frozen else training_step
        losses = executor.run(step, _append_each(executor.collate(train, batch_positions), last_batches))
        mean_loss = torch.stack(losses).mean()

        if epoch == last_unfrozen_epoch + 1 and statistics_step.has_layers:
            # Earlier weights were not trained for the frozen statistics, so the average restarts without them.
            averager = WeightAverager(module, params.weight_averaging)
        with averager.load_updated_average():
            if params.weight_averaging and statistics_step.has_layers and not is_norm_frozen:
                executor.run(statistics_step, last_batches)
            checkpoint = Checkpoint(epoch, copy_state(module))
            outputs = torch.cat(executor.run(evaluation_step, validation_batches))

        wait_for_stream(outputs.device)  # This is the only synchronization of an epoch.
        outputs = outputs.cpu()[validation_order]
        train_loss = mean_loss.item()
        # Pruning compares validation losses between trials, so they must not depend on the class weights.
        unweighted_outputs = balanced_loss.remove_weights(outputs) if balanced_loss else outputs
        validation_loss = task.compute_loss(unweighted_outputs, validation.targets).item()
        if not math.isfinite(train_loss + validation_loss):
            break
        predictions = task.decode_outputs(outputs, target_encoding)
        validation_score, standard_error = context.scorer.score_with_standard_error(predictions, context.validation)
        metrics = Epoch(train_loss, validation_loss, validation_score)
        selector.add_epoch(metrics, standard_error, checkpoint)
        schedule.step(validation_loss)
        on_epoch(metrics)
        if selector.should_stop:
            break

    if selector.checkpoint is None:
        raise DivergedError(f"The loss was not finite after the first epoch. Lower lr, which is {params.lr:g}.")
    return selector.checkpoint


@torch.no_grad()
def compute_outputs(module: nn.Module, loader: BatchLoader, items: np.ndarray, params: TrainingParams) -> Tensor:
    """Switch `module` to evaluation mode, and return its outputs for `items`, on the CPU."""
    batch_positions, order = _split_evaluation_batches(loader, items, params)
    module.eval()
    return torch.cat([module(batch) for batch in loader.iter_batches(items, batch_positions)]).cpu()[order]


def _create_optimizer(module: nn.Module, params: TrainingParams) -> Adam:
    arguments = module.parameters(), params.lr, params.weight_decay
    if params.optimizer == "muon":
        return Muon(*arguments, max_grad_norm=params.max_grad_norm)
    return Adam(*arguments, decoupled_weight_decay=params.optimizer == "adamw", max_grad_norm=params.max_grad_norm)


def _split_evaluation_batches(
    loader: BatchLoader, items: np.ndarray, params: TrainingParams
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return `(batch_positions, order)`, where row `order[i]` of the concatenated outputs belongs to `items[i]`."""
    batch_positions = loader.split_batches(items, _EVALUATION_BATCH_SIZE_FACTOR * params.batch_size)
    return batch_positions, np.concatenate(batch_positions).argsort()


def _count_statistics_batches(batch_count: int) -> int:
    return min(max(batch_count // 4, _MIN_STATISTICS_BATCH_COUNT), _MAX_STATISTICS_BATCH_COUNT)


def _append_each[ItemT](items: Iterable[ItemT], history: deque[ItemT]) -> Iterator[ItemT]:
    """Yield `items`, and append each to `history`."""
    for item in items:
        history.append(item)
        yield item
