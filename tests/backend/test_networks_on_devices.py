"""Every network's code path for a GPU, without a GPU: its devices on `meta`, and its values on CPU device graphs."""

import runpy
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ntbench.backend import is_device_graph, kernel_dispatch, move_graph
from ntbench.models.builtin.dag_mlp import DAG_MLP_BACKBONE, GIN_BACKBONE
from ntbench.models.neural import custom_model
from ntbench.models.neural.backbone import Backbone
from ntbench.models.nn import ops
from tests.helpers.device_networks import (
    assert_runs_match,
    build_training_network_and_batch,
    every_network_and_level,
    run_network_copy,
)
from tests.helpers.sparse_graphs import BIPARTITE_EDGES

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
# CUDA accepts tensors on the CPU only in these operations. Some other operations accept them on `meta`.
CROSS_DEVICE_OPERATIONS = {"_index_put_impl_", "_to_copy", "copy_", "index", "index_put", "index_put_"}


class RejectMixedDevices(TorchDispatchMode):
    """Fail on an operation whose inputs are on different devices, as CUDA would."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [value for value in tree_leaves([args, kwargs]) if isinstance(value, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.dim() or not tensor.is_cpu}
        assert len(devices) <= 1 or function.overloadpacket.__name__ in CROSS_DEVICE_OPERATIONS, function
        return function(*args, **(kwargs or {}))


def use_gpu_code_on_the_cpu(monkeypatch):
    """Give the layers device graphs, and replace the Numba kernels with torch."""
    prepare_block = Backbone.prepare_block
    monkeypatch.setattr(
        Backbone, "prepare_block", lambda self, block, *args: prepare_block(self, move_graph(block, "cpu"), *args)
    )
    monkeypatch.setattr(custom_model, "_copy_graph", move_graph)
    monkeypatch.setattr(kernel_dispatch, "_lacks_kernels", lambda x: True)
    monkeypatch.setattr(ops, "has_kernels", lambda x: False)


def check_network(monkeypatch, name, level, **params):
    """Check that the network mixes no devices and reads no value on the host, and that its values are DGL's."""
    network, batch = build_training_network_and_batch(name, level, **params)
    expected = run_network_copy(network, batch, "cpu")
    with RejectMixedDevices():
        run_network_copy(network, batch, "meta")
    use_gpu_code_on_the_cpu(monkeypatch)
    assert_runs_match(run_network_copy(network, batch, "cpu"), expected)


@every_network_and_level
def test_network_runs_on_another_device(monkeypatch, name, level):
    check_network(monkeypatch, name, level)


@pytest.mark.parametrize(
    ("name", "params"),
    [("sage", {"aggregator": "pool"}), ("dag-sage", {"aggregator": "pool"}), ("no-structure", {"pooling": "mean"})],
)
def test_network_with_other_primitives_runs_on_another_device(monkeypatch, name, params):
    check_network(monkeypatch, name, "graph", **params)


def test_sampled_subgraphs_run_on_another_device():
    network, batch = build_training_network_and_batch("dss-gnn", "graph", sample=0.5)
    with RejectMixedDevices():
        run_network_copy(network, batch, "meta")


@pytest.mark.parametrize("name", ["my-gat", "dag-my-gat", "gated", "dag-gated"])
def test_example_backbone_runs_on_another_device(monkeypatch, name):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "backbone.py"))
    check_network(monkeypatch, name, "graph")


def test_example_network_runs_on_another_device(monkeypatch):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "whole_model.py"))
    network, batch = build_training_network_and_batch("appnp", "graph")
    network.float()  # `APPNPConv` creates float32 edge weights.
    expected, _, _ = run_network_copy(network, batch, "cpu")
    with RejectMixedDevices():
        run_network_copy(network, batch, "meta")
    use_gpu_code_on_the_cpu(monkeypatch)
    actual, _, _ = run_network_copy(network, batch, "cpu")
    torch.testing.assert_close(actual, expected)


def test_prepare_block_moves_an_ordinary_graph_only_for_dgl_kernels():
    meta = torch.device("meta")
    graph = BIPARTITE_EDGES.build_stock_graph()
    assert GIN_BACKBONE.prepare_block(graph, meta).device == meta
    assert GIN_BACKBONE.prepare_block(graph, torch.device("cpu")) is graph
    assert not is_device_graph(DAG_MLP_BACKBONE.prepare_block(graph, meta))


@pytest.mark.parametrize("backbone", [GIN_BACKBONE, DAG_MLP_BACKBONE])
def test_prepare_block_passes_a_device_graph_through(backbone):
    graph = BIPARTITE_EDGES.build_device_graph("meta")
    assert backbone.prepare_block(graph, graph.device) is graph
