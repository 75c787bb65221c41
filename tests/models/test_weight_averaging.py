"""The weights and the batch-norm statistics that `WeightAverager` produces."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from ntbench.models.training.steps import StatisticsStep
from ntbench.models.training.weight_averaging import WeightAverager, copy_state
from tests.helpers.graphs import generate_molecules
from tests.helpers.networks import build_network_and_batch


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=8), st.sampled_from([0, 0.5, 1]))
def test_average_weights_epochs_by_span_and_restores_the_module(values, span):
    module = nn.Linear(1, 1, bias=False).double()
    averager = WeightAverager(module, span)
    for value in values:
        module.weight.data.fill_(value)
        with averager.load_updated_average():
            state = copy_state(module)
        assert module.weight.item() == value

    epochs = np.arange(1, len(values) + 1)
    epoch_weights_by_span = {0: epochs == len(values), 0.5: epochs, 1: np.ones(len(values))}
    expected = np.average(values, weights=epoch_weights_by_span[span])
    assert state["weight"].item() == pytest.approx(expected, abs=1e-9)


def test_average_has_statistics_of_the_averaged_weights():
    linear = nn.Linear(1, 1, bias=False)
    norm = nn.BatchNorm1d(1)
    module = nn.Sequential(linear, norm)
    # Interpolation would fail on an integer tensor, and would turn an infinite value into NaN.
    module.register_parameter("index", nn.Parameter(torch.tensor([3]), requires_grad=False))
    module.register_buffer("mask", torch.tensor([0, -torch.inf]))
    averager = WeightAverager(module, span=1)
    x = torch.tensor([[1.0], [3.0]])
    for weight in (3, -1):  # the average is 1
        linear.weight.data.fill_(weight)
        module(x)
        with averager.load_updated_average():
            StatisticsStep(module, "cpu")(x)
            state = copy_state(module)

    assert_close(state["1.running_var"], x.var(0))
    assert state["mask"].tolist() == [0, -torch.inf]
    # The module's running mean has seen only the two training steps, whose batch means are 6 and -2.
    assert norm.running_mean.item() == pytest.approx(0.9 * 0.1 * 6 + 0.1 * -2)
    assert norm.momentum == pytest.approx(0.1)


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_average_gives_training_outputs_in_evaluation_after_one_step(name):
    """Running statistics would still be near their initial values, which harms GIN far more than DAG-MLP."""
    graphs, _ = generate_molecules(12)
    network, batch = build_network_and_batch(name, graphs, mlp_head=True)
    with WeightAverager(network, span=0.2).load_updated_average():
        StatisticsStep(network.train(), "cpu")(batch)
        actual = network.eval()(batch)
        expected = network.train()(batch)
    assert_close(actual, expected)
