"""Instances of a model on the sample graphs: an untrained network, or a fit of any other model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from ntbench.data.graphs.encoding import Encoding
from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.errors import NtbenchError
from ntbench.models.checks.gradients import randomize_zero_parameters
from ntbench.models.checks.sample_graphs import (
    CLASS_COUNT,
    TEST_START,
    VALIDATION_START,
    get_sample_graphs,
    get_sample_indices,
)
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import FitContext, Fitted, Model
from ntbench.models.core.params import ModelParams
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.neural.neural_model import NeuralModel

# Maps a result of `Model.prepare` and graph indices to validated outputs `[graphs, CLASS_COUNT]`.
Predictor = Callable[[Any, np.ndarray], Tensor]


def prepare_sample_graphs(model: Model, params: ModelParams, *, shuffled: bool = False, relabeled: bool = False) -> Any:
    """Return the result of `model.prepare` for `get_sample_graphs(shuffled=shuffled, relabeled=relabeled)`."""
    graphs = get_sample_graphs(shuffled=shuffled, relabeled=relabeled)
    return preprocess(model, graphs.without_targets(), params)


def build_sample_network(model: NeuralModel, params: ModelParams, prepared: Any) -> nn.Module:
    """Build a new network of `model` for the sample graphs, with no parameter left at zero."""
    network = model.build_network(Encoding.fit(prepared.data, get_sample_indices()), CLASS_COUNT, params)
    if any(is_lazy(parameter) for parameter in network.parameters()):
        raise NtbenchError(
            "The network has lazy parameters, but the optimizer needs all parameters before the first batch. "
            "Specify the input sizes of its layers."
        )
    return randomize_zero_parameters(network)


def create_network_predictor(model: NeuralModel, network: nn.Module) -> Predictor:
    """Return a predictor that calls `network`, in whichever mode it is in at the time."""

    def predict_graphs(prepared: Any, graphs: np.ndarray) -> Tensor:
        outputs = network(model.collate_graphs(prepared, graphs))
        return _validate_outputs(outputs, len(graphs), "The network")

    return predict_graphs


def fit_predictor(model: Model, params: ModelParams, prepared: Any, *, class_shift: int = 0) -> Predictor:
    """Fit `model` on the sample graphs, with their classes rotated by `class_shift`, and return its predictor."""
    context = _build_fit_context(class_shift)
    curve: list[Epoch] = []
    with deterministic_context(0, "cpu"):
        fitted = model.fit(prepared, params, context, curve.append)
    _check_fit_result(fitted, len(curve))

    def predict_graphs(prepared: Any, graphs: np.ndarray) -> Tensor:
        predictions = model.predict(prepared, params, fitted.weights, context.task, graphs)
        return _validate_outputs(torch.tensor(predictions, dtype=torch.float64), len(graphs), "`predict`")

    return predict_graphs


def _build_fit_context(class_shift: int) -> FitContext:
    graphs = get_sample_graphs()
    assert graphs.targets is not None
    targets = (graphs.targets + class_shift) % CLASS_COUNT
    train_items = np.arange(VALIDATION_START)
    validation_items = np.arange(VALIDATION_START, TEST_START)
    return FitContext(
        graphs.get_task(),
        train=LabeledSubset(train_items, targets[train_items]),
        validation=LabeledSubset(validation_items, targets[validation_items]),
        epochs=2,
        seed=0,
    )


def _check_fit_result(fitted: Fitted, epoch_count: int) -> None:
    if not 1 <= fitted.epoch <= epoch_count:
        raise NtbenchError(
            f"`fit` selected epoch {fitted.epoch}, but reported {epoch_count} epoch(s). Call `on_epoch` at least once, "
            "and count epochs from 1."
        )
    for key, array in fitted.weights.items():
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise NtbenchError(f"The weight '{key}' should be a numeric NumPy array, because records hold no pickles.")


def _validate_outputs(outputs: object, graph_count: int, source: str) -> Tensor:
    """Return `outputs` if it is a finite tensor `[graph_count, CLASS_COUNT]`. `source` names what returned it."""
    expected_shape = [graph_count, CLASS_COUNT]
    if not isinstance(outputs, Tensor) or list(outputs.shape) != expected_shape:
        actual = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        message = (
            f"{source} returns the wrong shape: {actual} for {graph_count} graphs and {CLASS_COUNT} outputs. "
            f"It should be {expected_shape}, one row per graph."
        )
        if actual == [1, CLASS_COUNT]:
            message += (
                " Transforms such as `dgl.add_self_loop` drop the batch information, so pool over the input graph."
            )
        raise NtbenchError(message)
    if not outputs.isfinite().all():
        raise NtbenchError(
            "The output is not finite. Look for a division by 0 at a vertex without neighbors, or on a single row."
        )
    return outputs
