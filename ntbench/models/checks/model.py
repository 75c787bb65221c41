"""The checks of a whole model, for one hyperparameter configuration."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.data.graphs.encoding import Encoding
from ntbench.errors import NtbenchError
from ntbench.models.checks.gradients import find_gradient_violations, get_trainable_parameters
from ntbench.models.checks.layer import find_layer_violations
from ntbench.models.checks.sample_graphs import DEGENERATE_GRAPH_COUNT, get_sample_indices
from ntbench.models.checks.sample_models import (
    Predictor,
    build_sample_network,
    create_network_predictor,
    fit_predictor,
    prepare_sample_graphs,
)
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams, NetworkParams
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.neural.tree_model import TreeModel, TreeParams

_STD_TOLERANCE = 1e-3  # relative to the standard deviation of the outputs between graphs
_ROUNDING_TOLERANCE = 1e-5  # relative to the largest output
_MIN_LABEL_EFFECT = 1e-6  # relative to the largest output

_SHARED_WEIGHTS = (
    "Two networks share weights, so one fold would start from weights that another fold trained on its test graphs. "
    "Construct every module inside the registered function."
)
_NO_PARAMETERS = "The network has no trainable parameter. Store its modules in attributes or a `torch.nn.ModuleList`."
_INCOMPLETE_STATE_DICT = (
    "A second network with the first one's `state_dict` gives different outputs, so the tested network would not be "
    "the trained one. Store tensors in parameters or with `register_buffer`, store modules in a `torch.nn.ModuleList`, "
    "and do not count calls."
)
_DEPENDENT_FITS = (
    "One fit changes another, or is not repeatable, so a fold could learn from its test graphs. Return everything "
    "that `predict` needs as weights, store nothing on the model or in `prepared`, and use the context's `seed`."
)
_NOT_REPEATABLE = (
    "The output in evaluation mode is not repeatable. Apply dropout or other noise only if `self.training`."
)
_IGNORES_LABELS = (
    "No vertex label reaches the output: it stays the same when a graph's labels change. If a whole model is meant to "
    "use only the graph structure, register it with `reads_labels=False`."
)
_DEPENDS_ON_VERTEX_ORDER = (
    "The output depends on the vertex order, which is arbitrary. Aggregate with a sum, mean or maximum, not "
    "sequentially (as an LSTM does), and do not use vertex indices."
)
_DEPENDS_ON_MERGING = (
    "The output depends on merging: a subtree's embedding changes with the number of parents that share it. Use "
    "neither out-degrees (for GraphConv, choose norm='right') nor the number of nodes or edges."
)
_DEPENDS_ON_BATCH = (
    "A graph's output depends on the other graphs in its batch, so information would leak between test graphs. In "
    "evaluation mode, compute no mean, norm or count across rows. Batch normalization must use its running statistics."
)


def find_violations(model: Model, params: ModelParams) -> list[str]:
    """Return one message, which includes the fix, for each property that `model` violates with `params`.

    A violation that prevents the other checks from running, such as a wrong output shape, raises an NtbenchError.
    """
    with deterministic_context(0, "cpu"):
        prepared = prepare_sample_graphs(model, params)
        if isinstance(model, NeuralModel):
            return _find_network_violations(model, params, prepared)
        return _find_fit_violations(model, params, prepared)


def _find_network_violations(model: NeuralModel, params: ModelParams, prepared: Any) -> list[str]:
    network = build_sample_network(model, params, prepared)
    second_network = build_sample_network(model, params, prepared)
    if _get_weight_ids(network) & _get_weight_ids(second_network):
        raise NtbenchError(_SHARED_WEIGHTS)
    if not get_trainable_parameters(network):
        raise NtbenchError(_NO_PARAMETERS)

    violations = _find_training_violations(model, params, prepared, network)
    network.eval()
    second_network.eval()
    second_network.load_state_dict(network.state_dict())
    predict = create_network_predictor(model, network)
    predict_reloaded = create_network_predictor(model, second_network)
    graphs = get_sample_indices()
    with torch.no_grad():
        output_violations = _find_output_violations(model, params, prepared, predict)
        reloaded_outputs = predict_reloaded(prepared, graphs)
        if not output_violations and _outputs_differ(predict(prepared, graphs), reloaded_outputs):
            violations.append(_INCOMPLETE_STATE_DICT)
    return violations + output_violations


def _get_weight_ids(network: nn.Module) -> set[int]:
    return {id(tensor) for tensor in chain(get_trainable_parameters(network).values(), network.buffers())}


def _find_training_violations(model: NeuralModel, params: ModelParams, prepared: Any, network: nn.Module) -> list[str]:
    """Check one layer of a model on trees, and then the gradients of `network`. Stop at the first check that fails."""
    if isinstance(model, TreeModel):
        assert isinstance(params, NetworkParams)
        layer = model.backbone.build_layer(params, Encoding.fit(prepared.data, get_sample_indices()))
        if violations := find_layer_violations(model.backbone, layer, params.width):
            return violations

    predict = create_network_predictor(model, network)
    parameters = get_trainable_parameters(network)
    degenerate_batches = [np.array([graph]) for graph in range(DEGENERATE_GRAPH_COUNT)]
    for graphs in [get_sample_indices(), *degenerate_batches]:
        if violations := find_gradient_violations(partial(predict, prepared, graphs), parameters):
            return violations
    return []


def _find_fit_violations(model: Model, params: ModelParams, prepared: Any) -> list[str]:
    """Check a model that is not a network. A fit on other targets must change neither an earlier nor a later fit."""
    graphs = get_sample_indices()
    predict = fit_predictor(model, params, prepared)
    expected = predict(prepared, graphs)
    fit_predictor(model, params, prepared, class_shift=1)
    earlier_fit_outputs = predict(prepared, graphs)
    predict_refitted = fit_predictor(model, params, prepared)
    later_fit_outputs = predict_refitted(prepared, graphs)
    if _outputs_differ(expected, earlier_fit_outputs) or _outputs_differ(expected, later_fit_outputs):
        return [_DEPENDENT_FITS]
    return _find_output_violations(model, params, prepared, predict)


def _find_output_violations(model: Model, params: ModelParams, prepared: Any, predict: Predictor) -> list[str]:
    """Check that the outputs are repeatable, depend on the labels, and are invariant to what they should ignore."""
    graphs = get_sample_indices()
    expected = predict(prepared, graphs)
    if _outputs_differ(expected, predict(prepared, graphs)):
        return [_NOT_REPEATABLE]

    violations = []
    if model.reads_labels:
        relabeled_outputs = predict(prepare_sample_graphs(model, params, relabeled=True), graphs)
        if (relabeled_outputs - expected).abs().max() <= _MIN_LABEL_EFFECT * expected.abs().max():
            violations.append(_IGNORES_LABELS)

    shuffled_outputs = predict(prepare_sample_graphs(model, params, shuffled=True), graphs)
    if _outputs_differ(expected, shuffled_outputs):
        violations.append(_DEPENDS_ON_VERTEX_ORDER)

    if isinstance(model, TreeModel) and isinstance(params, TreeParams) and params.levels == "height":
        other_merge = "vertex" if params.merge == "label" else "label"
        other_params = params.model_copy(update={"merge": other_merge})
        if _outputs_differ(expected, predict(prepare_sample_graphs(model, other_params), graphs)):
            violations.append(_DEPENDS_ON_MERGING)

    unbatched_outputs = torch.cat([predict(prepared, np.array([graph])) for graph in graphs])
    if _outputs_differ(expected, unbatched_outputs):
        violations.append(_DEPENDS_ON_BATCH)
    return violations


def _outputs_differ(expected: Tensor, actual: Tensor) -> bool:
    tolerance = _STD_TOLERANCE * expected.std(0).max() + _ROUNDING_TOLERANCE * expected.abs().max()
    return bool((actual - expected).abs().max() > tolerance)
