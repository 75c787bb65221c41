"""Comparisons of padded batches and recorded steps with ordinary ones, and layers that cannot be recorded."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ntbench
from ntbench import Encoding
from ntbench.backend import dgl
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.neural import neural_model
from ntbench.models.padding.layout import Layout
from ntbench.models.plugins.registry import find_model
from ntbench.models.training import padded_executor
from tests.helpers.networks import OUTPUT_SIZE, compute_gradients, filter_params, randomize_module


class PaddedNetwork:
    """A randomized float64 network of the model `name` on `data`, with its ordinary and its padded collation."""

    def __init__(self, name, data, device, **params):
        model = find_model(name)
        params = model.Params.parse(filter_params(model, {"width": 8, "dropout": 0.0} | params))
        prepared = preprocess(model, data.without_targets(), params)
        encoding = Encoding.fit_on_items(prepared.data, np.arange(data.num_items))
        self.device = device
        self.network = randomize_module(model._build_task_network(data.get_task(), encoding, OUTPUT_SIZE, params))
        self.collate = model.create_loader(prepared, params).collate
        with pytest.MonkeyPatch.context() as patch:
            force_padding(patch)
            self.padder = model._create_task_padder(prepared, params, encoding, device)

    def iter_padded_batches(self, item_batches):
        """Yield the padded form of each of `item_batches`. They share one buffer."""
        ragged = self.padder.extract(np.concatenate(item_batches), np.array(list(map(len, item_batches))))
        layout = Layout(ragged, self.device)
        for shape, packed_fields in zip(*layout.pack(ragged), strict=True):
            layout.load(packed_fields)
            yield self.padder.assemble(layout.get_fields(shape))


def force_padding(monkeypatch):
    monkeypatch.setattr(neural_model, "should_pad", lambda device: True)


def collect_fallback_reasons(monkeypatch):
    """Return a list that receives the reason whenever a training run gives up its recorded steps."""
    reasons = []
    monkeypatch.setattr(padded_executor, "_report_eager_steps", lambda model_name, reason: reasons.append(reason))
    return reasons


def assert_padding_changes_nothing(padded, item_batches, is_training, enter_padded_context=None):
    """Compare outputs, gradients and running statistics with those of ordinary batches on the CPU's kernels."""
    expected_network = padded.network.train(is_training)
    actual_network = copy.deepcopy(expected_network).to(padded.device)
    tolerances = {"check_device": False, "rtol": 1e-6, "atol": 1e-6}
    for items, batch in zip(item_batches, padded.iter_padded_batches(item_batches), strict=True):
        expected = expected_network(padded.collate(items))
        expected_gradients = compute_gradients(expected_network, expected)
        with pytest.MonkeyPatch.context() as patch:
            if enter_padded_context:
                enter_padded_context(patch)
            actual = actual_network(batch)[: len(items)]
            actual_gradients = compute_gradients(actual_network, actual)
        assert_close(actual, expected, **tolerances)
        assert_close(actual_gradients, expected_gradients, **tolerances)
        assert_close(actual_network.state_dict(), expected_network.state_dict(), **tolerances)


def get_losses(curve):
    return [loss for epoch in curve for loss in (epoch.train_loss, epoch.validation_loss)]


class FaultyConv(nn.Module):
    """A sum layer with one property that a padded or a recorded step cannot reproduce."""

    def __init__(self, width, fault="none"):
        super().__init__()
        self.fault = fault
        self.linear = nn.Linear(width, width)
        self.norm = nn.BatchNorm1d(width) if fault == "batch norm" else nn.Identity()
        self.gate = nn.Parameter(torch.zeros(1))
        self.step_count = 0
        self.is_initialized = False
        self.scale = nn.Buffer(torch.ones(1))

    def forward(self, block, features):
        x_src, x_dst = features
        x = self.norm(self.linear(x_dst + dgl.ops.copy_u_sum(block, x_src)))
        if not self.training:
            return x
        if self.fault == "gated batch mean":
            return x - self.gate * 10 * x.mean(0)
        if self.fault == "division by degree":
            return x / block.in_degrees()[:, None]
        if self.fault == "counter":
            self.step_count += 1
            return x * min(self.step_count / 10, 1)
        if self.fault == "rebound buffer":
            self.scale = 0.9 * self.scale
            return x * self.scale
        if self.fault == "initialization" and not self.is_initialized:
            nn.init.constant_(self.linear.bias, 1)
            self.is_initialized = True
        if self.fault == "host generator":
            np.random.random()
        if self.fault == "synchronization":
            x.sum().item()
        if self.fault == "device synchronization" and x.is_cuda:
            torch.cuda.synchronize()
        if self.fault == "host tensor":
            return x + torch.zeros(x.shape[1]).to(x, non_blocking=True)
        return x


def register_faulty_backbone():
    """Register `FaultyConv` without normalization of its outputs, and return its model on trees."""
    ntbench.register_backbone("faulty", activate=False)(FaultyConv)
    return find_model("dag-faulty")
