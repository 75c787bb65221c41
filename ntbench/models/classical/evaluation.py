"""The metrics that a model without training epochs reports as its only epoch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.models.core.model import FitContext


def evaluate_single_epoch(
    context: FitContext, target_encoding: np.ndarray, compute_outputs: Callable[[np.ndarray], Tensor]
) -> Epoch:
    """Return the losses and the validation score of a fitted model.

    `compute_outputs` maps item indices to outputs in a network's format: logits, or standardized regression values.
    """
    task = context.task

    def compute_loss(outputs: Tensor, subset: LabeledSubset) -> float:
        targets = torch.from_numpy(task.encode_targets(subset.targets, target_encoding, subset.censoring))
        return task.compute_loss(outputs, targets).item()

    train_outputs = compute_outputs(context.train.items)
    validation_outputs = compute_outputs(context.validation.items)
    predictions = task.decode_outputs(validation_outputs, target_encoding)
    return Epoch(
        train_loss=compute_loss(train_outputs, context.train),
        validation_loss=compute_loss(validation_outputs, context.validation),
        validation_score=context.scorer.score(predictions, context.validation),
    )
