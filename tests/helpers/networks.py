"""Networks with random weights, on which an error in an equation shows, and fitting outside an experiment."""

from typing import NamedTuple

import numpy as np
import torch
from hypothesis import strategies as st

from ntbench import Encoding, Epoch, Fitted
from ntbench.models.core.model import FitContext
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import build_graph_set_with_optional_edge_labels

OUTPUT_SIZE = 3
ALL_BACKBONE_OPTIONS = {
    "closure_labels": True,
    "skip_connections": True,
    "feed_forward": True,
    "graph_layers": 2,
    "virtual_node": True,
    "positional_encoding": "rwse",
}

backbone_options = st.fixed_dictionaries(
    {
        **dict.fromkeys(["closure_labels", "skip_connections", "feed_forward", "virtual_node"], st.booleans()),
        "graph_layers": st.integers(0, 2),
        "positional_encoding": st.sampled_from(["none", "rwse", "laplacian"]),
    }
)


class ValidatedFit(NamedTuple):
    """The result of `fit_model`."""

    fitted: Fitted
    curve: list[Epoch]
    context: FitContext
    predictions: np.ndarray  # for the validation items

    @property
    def selected_epoch(self):
        return self.curve[self.fitted.epoch - 1]


def randomize_module(module):
    """Convert `module` to float64, and leave no parameter or running statistic at a neutral 0 or 1."""
    generator = torch.Generator().manual_seed(0)
    module = module.double()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.uniform_(-0.4, 0.6, generator=generator)
        for buffer in module.buffers():
            buffer.uniform_(0.3, 1.5, generator=generator)
    return module


def compute_gradients(module, outputs):
    """Return the gradient of a fixed weighted sum of `outputs` for each parameter of `module`."""
    weights = torch.arange(1.0, outputs.numel() + 1, dtype=outputs.dtype).view(outputs.shape).sin().to(outputs)
    loss = (weights * outputs).sum()
    return torch.autograd.grad(loss, list(module.parameters()), retain_graph=True, materialize_grads=True)


def embed_labels(input_mlp, labels):
    """Apply an `InputMLP` to a list of discrete labels, and return [len(labels), width]."""
    return input_mlp(torch.tensor(labels)[:, None], torch.empty(len(labels), 0))


def get_level_layers(tree_network):
    """Return the layer of each level, from level 1 on."""
    return [layer for step in tree_network.steps for layer in step.mods.values()]


def filter_params(model, params):
    """Return the entries of `params` that are hyperparameters of `model`."""
    return {name: value for name, value in params.items() if name in model.Params.model_fields}


def build_network_and_batch(name, graphs, with_edges=False, **params):
    """Return a randomized plain network of width 8 in evaluation mode, and a batch of all `graphs`."""
    model = find_model(name)
    params = model.Params.parse(filter_params(model, PLAIN_NETWORK_PARAMS) | {"width": 8} | params)
    prepared = preprocess(model, build_graph_set_with_optional_edge_labels(graphs, with_edges), params)
    graph_indices = np.arange(len(graphs))
    network = model.build_network(Encoding.fit(prepared.data, graph_indices), OUTPUT_SIZE, params)
    return randomize_module(network).eval(), model.collate_graphs(prepared, graph_indices)


def fit_model(model, data, epochs, device="cpu", **params):
    """Train on the first two thirds of the items, and validate and predict on the rest.

    Entries of `params` that `model` does not have are ignored.
    """
    params = model.Params.parse(filter_params(model, params))
    prepared = preprocess(model, data.without_targets(), params)
    train_items, validation_items = np.split(np.arange(data.num_items), [2 * data.num_items // 3])
    train = data.get_labeled_subset(train_items)
    validation = data.get_labeled_subset(validation_items)
    context = FitContext(data.get_task(), train, validation, epochs, seed=0, device=device)
    curve = []
    fitted = model.fit(prepared, params, context, curve.append)
    predictions = model.predict(prepared, params, fitted.weights, context.task, validation_items)
    return ValidatedFit(fitted, curve, context, predictions)
