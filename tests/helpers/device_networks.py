"""Small instances of the registered networks, for comparing one device with another."""

import copy

import numpy as np
import pytest
from torch.testing import assert_close

from ntbench import Encoding
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.models import HIGHER_ORDER_MODEL_NAMES, NEURAL_MODELS, REPRESENTATIVE_MODELS
from tests.helpers.networks import OUTPUT_SIZE, compute_gradients, filter_params, randomize_module
from tests.helpers.tasks import make_vertex_targets

_GRAPHS, _CLASSES = generate_molecules(3)
# The two datasets differ in their edge features too, so that the layers run with and without them.
_DATASETS = {
    "graph": build_graph_set(_GRAPHS, _CLASSES),
    "vertex": build_graph_set(_GRAPHS, make_vertex_targets(_GRAPHS), level="vertex", edge_labels=None),
}
_SMALL_PARAMS = {"width": 8, "depth": 2, "dropout": 0.0}

# The layers of a higher-order network do not depend on the level, so one network per base class runs on vertices.
every_network_and_level = pytest.mark.parametrize(
    ("name", "level"),
    [
        (model.name, level)
        for model in NEURAL_MODELS
        for level in _DATASETS
        if level == "graph" or model.name not in HIGHER_ORDER_MODEL_NAMES or model in REPRESENTATIVE_MODELS
    ],
)


def build_training_network_and_batch(name, level, **params):
    """Return a randomized float64 network in training mode, and a batch of graphs or of some of their vertices."""
    model = find_model(name)
    params = model.Params.parse(filter_params(model, _SMALL_PARAMS) | params)
    prepared = preprocess(model, _DATASETS[level].without_targets(), params)
    encoding = Encoding.fit(prepared.data, np.arange(len(_GRAPHS)))
    if level == "graph":
        network = model.build_network(encoding, OUTPUT_SIZE, params)
        items = np.arange(len(_GRAPHS))
    else:
        network = model.build_vertex_network(encoding, OUTPUT_SIZE, params)
        items = np.array([9, 0, 4, 12])
    return randomize_module(network).train(), model.create_loader(prepared, params).collate(items)


def run_network_copy(network, batch, device):
    """Return the outputs, the gradients and the updated state of a copy of `network` on `device`."""
    network = copy.deepcopy(network).to(device)
    outputs = network(batch)
    assert outputs.device.type == device
    return outputs.detach(), compute_gradients(network, outputs), network.state_dict()


def assert_runs_match(actual, expected):
    """Compare two results of `run_network_copy`."""
    assert_close(actual, expected, check_device=False, rtol=1e-6, atol=1e-6)
