"""Each contract check detects the violation that it is for, and its message gives the fix."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import ntbench
from ntbench import NtbenchError
from ntbench.backend import dgl
from ntbench.models.neural.neural_model import NeuralModel
from tests.helpers.experiments import GRAPHS, get_reproducible_results, run_small_train, run_small_tune
from tests.helpers.networks import build_network_and_batch


class FunctionConv(nn.Module):
    """A layer with one linear map, whose output is `update(layer, graph, x_src, x_dst)`."""

    def __init__(self, width, update):
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.update = update

    def forward(self, graph, features):
        return self.update(self, graph, *features)


class FunctionNetwork(nn.Module):
    """A whole network whose output is `readout(graph, linear(x))`."""

    def __init__(self, inputs, outputs, readout):
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.readout = readout

    def forward(self, graph, x):
        return self.readout(graph, self.linear(x))


class NearestCentroid(ntbench.Model):
    """Predict the class whose mean histogram of vertex labels is nearest."""

    def prepare(self, graphs, structure):
        graph_of_vertex = np.arange(len(graphs)).repeat(np.diff(graphs.graph_offsets))
        vertex_labels = graphs.vertex_features.categories[graphs.vertex_features.labels, 0]
        histograms = np.zeros((len(graphs), 3))
        np.add.at(histograms, (graph_of_vertex, vertex_labels), 1)
        return histograms

    def fit(self, prepared, params, context, on_epoch):
        histograms = prepared[context.train.graphs]
        classes = range(context.task.num_classes)
        centroids = np.array([histograms[context.train.targets == target].mean(axis=0) for target in classes])
        weights = {"centroids": centroids}
        predictions = self.predict(prepared, params, weights, context.task, context.validation.graphs)
        on_epoch(ntbench.Epoch(0, 0, context.task.score(predictions, context.validation.targets)))
        return ntbench.Fitted(weights, epoch=1, parameters=centroids.size)

    def predict(self, prepared, params, weights, task, graphs):
        squared_distances = np.square(prepared[graphs, None] - weights["centroids"]).sum(axis=2)
        return torch.tensor(-squared_distances).softmax(dim=1).numpy()


sum_neighbors = dgl.ops.copy_u_sum
sum_vertices = dgl.nn.SumPooling()


def update_with_sum(layer, graph, x_src, x_dst):
    """Compute an update that passes all checks."""
    return layer.linear(x_dst + sum_neighbors(graph, x_src))


def update_with_out_degrees(layer, graph, x_src, x_dst):
    return update_with_sum(layer, graph, x_src / graph.out_degrees().clamp(min=1)[:, None], x_dst)


def register_update(update):
    ntbench.register_backbone("mine")(lambda width: FunctionConv(width, update))


def register_readout(readout, **options):
    ntbench.register_model("mine", **options)(lambda inputs, outputs: FunctionNetwork(inputs, outputs, readout))


INVALID_UPDATE_BY_MESSAGE = {
    r"wrong shape: \[6, 63\].*should be \[6, 64\]": lambda *arguments: update_with_sum(*arguments)[:, 1:],
    r"wrong shape: \[7, 64\] for 6 destination nodes": lambda layer, graph, x_src, x_dst: layer.linear(x_src),
    "wrong shape: NoneType": lambda *arguments: None,
    "No gradient reaches x_src": lambda layer, graph, x_src, x_dst: update_with_sum(
        layer, graph, x_src.detach(), x_dst
    ),
    "No gradient reaches x_dst": lambda layer, graph, x_src, x_dst: update_with_sum(
        layer, graph, x_src, x_dst.detach()
    ),
    "No gradient reaches the parameter linear.weight": lambda layer, graph, x_src, x_dst: (
        (x_dst + sum_neighbors(graph, x_src)) @ layer.linear.weight.detach()
    ),
    "gradient of .* is not finite": lambda layer, graph, x_src, x_dst: (
        update_with_sum(layer, graph, x_src, x_dst) + (x_dst - x_dst).sqrt()
    ),
    "gradient of the parameter linear.weight is sparse": lambda layer, graph, x_src, x_dst: (
        x_dst
        + sum_neighbors(graph, x_src)
        + nn.functional.embedding(graph.in_degrees(), layer.linear.weight, sparse=True)
    ),
    "output is not finite": lambda layer, graph, x_src, x_dst: (
        x_dst + sum_neighbors(graph, x_src) / graph.in_degrees()[:, None]
    ),
    "own label does not reach": lambda layer, graph, x_src, x_dst: layer.linear(sum_neighbors(graph, x_src)),
    "not repeatable": lambda *arguments: nn.functional.dropout(update_with_sum(*arguments)),
    "depends on merging": update_with_out_degrees,
    "other graphs in its batch": lambda layer, graph, x_src, x_dst: (
        update_with_sum(layer, graph, x_src, x_dst) - x_dst.amax(0)
    ),
    "vertex order": lambda layer, graph, x_src, x_dst: (
        x_dst + dgl.ops.u_mul_e_sum(graph, x_src, torch.arange(graph.num_edges())[:, None] % 2.0)
    ),
}

INVALID_READOUT_BY_MESSAGE = {
    "one row per graph": lambda graph, x: x,
    "drop the batch information": lambda graph, x: x.sum(0, keepdim=True),
    "No gradient reaches the parameter network.linear.weight": lambda graph, x: sum_vertices(graph, x).detach(),
    "other graphs in its batch": lambda graph, x: sum_vertices(graph, x - x.mean(0)),
    "vertex order": lambda graph, x: sum_vertices(graph, x.cumsum(0)),
    "No vertex label reaches the output": lambda graph, x: sum_vertices(graph, 0 * x + 1),
}


@pytest.mark.parametrize("message", INVALID_UPDATE_BY_MESSAGE)
def test_check_backbone_names_the_violated_property(message):
    register_update(INVALID_UPDATE_BY_MESSAGE[message])
    with pytest.raises(NtbenchError, match=message):
        ntbench.check_backbone("mine")


@pytest.mark.parametrize("name", ["mine", "DAG-mine"])
def test_check_backbone_accepts_zero_initialized_and_unused_parameters(name):
    @ntbench.register_backbone("mine")
    def build_layer(width):
        layer = FunctionConv(width, update_with_sum)
        nn.init.zeros_(layer.linear.weight)
        layer.unused = nn.Linear(2, 2)
        return layer

    assert ntbench.check_backbone(name, width=8) is None


def test_check_backbone_accepts_spectral_normalization():
    @ntbench.register_backbone("mine")
    def build_layer(width):
        layer = FunctionConv(width, update_with_sum)
        nn.utils.parametrizations.spectral_norm(layer.linear)
        return layer

    ntbench.check_backbone("mine")


def test_check_backbone_detects_a_violation_behind_a_tiny_initial_scale():
    def update_with_scale(layer, graph, x_src, x_dst):
        return x_dst + layer.scale * update_with_out_degrees(layer, graph, x_src, x_dst)

    @ntbench.register_backbone("mine")
    def build_layer(width):
        layer = FunctionConv(width, update_with_scale)
        layer.scale = nn.Parameter(torch.full((width,), 1e-6))
        return layer

    with pytest.raises(NtbenchError, match="depends on merging"):
        ntbench.check_backbone("mine")


def test_check_backbone_rejects_a_tensor_outside_the_state_dict():
    @ntbench.register_backbone("mine")
    def build_layer(width):
        projection = torch.randn(width, width) / 8
        return FunctionConv(width, lambda *arguments: update_with_sum(*arguments) @ projection)

    with pytest.raises(NtbenchError, match="register_buffer"):
        ntbench.check_backbone("mine")


def test_check_backbone_rejects_a_layer_that_networks_share():
    shared_layer = FunctionConv(64, update_with_sum)
    ntbench.register_backbone("mine")(lambda: shared_layer)
    with pytest.raises(NtbenchError, match="share weights"):
        ntbench.check_backbone("mine")


def test_graph_network_keeps_srcdata_and_dstdata_separate():
    def update_with_shared_key(layer, graph, x_src, x_dst):
        graph.srcdata["h"] = layer.linear(x_src)
        graph.dstdata["h"] = x_dst
        graph.update_all(dgl.function.copy_u("h", "message"), dgl.function.sum("message", "sum"))
        return graph.dstdata["h"] + graph.dstdata["sum"]

    def compute_outputs(update):
        register_update(update)
        network, batch = build_network_and_batch("mine", GRAPHS[:4], width=32)
        return network(batch)

    expected = compute_outputs(lambda layer, graph, x_src, x_dst: x_dst + sum_neighbors(graph, layer.linear(x_src)))
    torch.testing.assert_close(compute_outputs(update_with_shared_key), expected)


def test_tune_checks_the_whole_space_before_training(monkeypatch):
    monkeypatch.setattr(NeuralModel, "fit", lambda *arguments: pytest.fail("training started"))

    @ntbench.register_backbone("mine", space={"heads": {"low": 1, "high": 8}})
    def build_gat(width, heads=2):
        return dgl.nn.GATConv(width, width // heads, heads, residual=True)

    with pytest.raises(NtbenchError, match=r"dag-mine \(width=\d+, heads=3\) fails its check"):
        run_small_tune(models=["dag-mine"])
    with pytest.raises(NtbenchError, match="heads should divide its width"):
        run_small_tune(models=["dag-gat"], set={"width": 12})


def test_plugin_traceback_has_no_ntbench_frame():
    register_update(lambda layer, graph, x_src, x_dst: x_dst + x_src)
    with pytest.raises(NtbenchError, match=r"(?s)x_dst \+ x_src.*RuntimeError") as error_info:
        run_small_train(models=["dag-mine"])
    frame_paths = [Path(path) for path in re.findall(r'File "(.+)", line', str(error_info.value))]
    package_directory = Path(ntbench.__file__).parent
    assert Path(__file__) in frame_paths
    assert [path for path in frame_paths if path.is_relative_to(package_directory)] == []


@pytest.mark.parametrize("message", INVALID_READOUT_BY_MESSAGE)
def test_check_model_names_the_property_that_a_whole_network_violates(message):
    register_readout(INVALID_READOUT_BY_MESSAGE[message])
    with pytest.raises(NtbenchError, match=message):
        ntbench.check_model("mine")


def test_check_model_accepts_a_control_that_ignores_labels():
    register_readout(lambda graph, x: sum_vertices(graph, 0 * x + 1), reads_labels=False)
    ntbench.check_model("mine")


def test_check_model_accepts_a_whole_network_with_stock_pna():
    @ntbench.register_model("stock-pna")
    class StockPNA(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.layer = dgl.nn.PNAConv(inputs, outputs, ["mean"], ["identity"], 1, residual=False)

        def forward(self, graph, x):
            return sum_vertices(graph, self.layer(graph, x))

    ntbench.check_model("stock-pna")


def test_tune_compares_a_model_subclass_with_gin():
    ntbench.register_model("centroids")(NearestCentroid)
    result = run_small_tune(models=["centroids"], trials=1, epochs=1)
    assert result.comparisons[0].baseline == "gin"
    assert result.summary["mean"][0] > 0.8


def test_check_model_rejects_a_model_subclass_that_depends_on_the_batch():
    @ntbench.register_model("centered")
    class BatchCentered(NearestCentroid):
        def predict(self, prepared, params, weights, task, graphs):
            return super().predict(prepared - prepared[graphs].mean(axis=0), params, weights, task, graphs)

    with pytest.raises(NtbenchError, match="other graphs in its batch"):
        ntbench.check_model("centered")


def test_check_model_rejects_a_model_subclass_that_keeps_state_between_fits():
    @ntbench.register_model("warm-start")
    class WarmStart(NearestCentroid):
        centroids = 0

        def fit(self, *arguments):
            fitted = super().fit(*arguments)
            self.centroids = (self.centroids + fitted.weights["centroids"]) / 2
            fitted.weights["centroids"] = self.centroids
            return fitted

    with pytest.raises(NtbenchError, match="One fit changes another"):
        ntbench.check_model("warm-start")


def test_train_seeds_the_global_numpy_rng_for_a_model_subclass():
    @ntbench.register_model("noisy", baseline=None)
    class Noisy(NearestCentroid):
        def fit(self, prepared, *arguments):
            return super().fit(prepared + np.random.normal(0, 2, prepared.shape), *arguments)

    def train_with_seed(seed, workspace):
        return get_reproducible_results(run_small_train(models=["noisy"], seed=seed, workspace=workspace))

    expected = train_with_seed(0, "first")
    assert train_with_seed(0, "same-seed") == expected
    assert train_with_seed(1, "other-seed") != expected
