"""A whole network in the style of stock DGL, which maps a batched graph and its vertex features to outputs."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, is_device_graph, move_graph, to_plain_graph
from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError
from ntbench.models.core.params import TrainingParams
from ntbench.models.neural.factory import ModuleFactory, requires_edge_features
from ntbench.models.neural.factory_model import FactoryModel
from ntbench.models.neural.neural_model import get_width
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.mlp import InputEncoder


class CustomNetwork(nn.Module):
    """Encodes the features of a `GraphBatch`, and passes them to the network that `factory` builds."""

    def __init__(
        self, factory: ModuleFactory, encoding: Encoding, output_size: int, params: TrainingParams, level: TaskLevel
    ) -> None:
        super().__init__()
        self.level = level
        self.output_size = output_size
        self.vertex_encoder = InputEncoder(encoding.vertices, params.random_ids)
        self.edge_encoder = InputEncoder(encoding.edges)
        self.network = factory(
            params,
            inputs=self.vertex_encoder.size,
            edge_inputs=self.edge_encoder.size or 1,  # edges without features get a column of ones
            outputs=output_size,
            degrees=torch.tensor(encoding.degrees),
            level=level,
        )
        self.reads_edges = requires_edge_features(self.network)

    def forward(self, batch: GraphBatch) -> Tensor:
        """Map `batch` to [item_count, output_size]."""
        x = self.vertex_encoder(*batch.vertices.table)[batch.vertices.labels]
        edge_arguments = [self._encode_edges(batch, x)] if self.reads_edges else []
        output = self.network(_copy_graph(batch.graph, x.device), x, *edge_arguments)
        if self.level == "graph":
            return output
        expected_shape = [len(x), self.output_size]
        if list(output.shape) != expected_shape:
            raise NtbenchError(
                f"At level 'vertex', a network must return one row per vertex: expected shape {expected_shape}, "
                f"got {list(output.shape)}."
            )
        return output[batch.output_rows]

    def _encode_edges(self, batch: GraphBatch, x: Tensor) -> Tensor:
        """Return the edge features, or a column of ones with the dtype and device of `x` if there are none."""
        if batch.edge_table and self.edge_encoder.size:
            return self.edge_encoder(*batch.edge_table)[batch.blocks[0].edge_labels]
        return x.new_ones(batch.graph.num_edges(), 1)


class CustomNetworkModel(FactoryModel[TrainingParams, GraphBatcher, GraphBatch]):
    """The model of a function that builds a whole network.

    Of the fields of `Architecture`, it has only those that `function` takes as parameters.
    """

    BaseParams = TrainingParams

    def __init__(self, function: Callable[..., nn.Module], space: Mapping[str, Any]) -> None:
        self.factory = ModuleFactory(function, {"inputs", "edge_inputs", "outputs", "degrees", "level"}, space)
        if "level" not in self.factory.injected_parameters:
            self.task_levels = ("graph",)

    def prepare(self, graphs: GraphSet, structure: None) -> GraphBatcher:
        return GraphBatcher(graphs)

    def collate_graphs(self, prepared: GraphBatcher, graphs: np.ndarray) -> GraphBatch:
        batch = prepared(graphs)
        _set_batch_sizes(batch, prepared.data, graphs)
        return batch

    def collate_vertices(self, prepared: GraphBatcher, vertices: np.ndarray, params: TrainingParams) -> GraphBatch:
        batch = prepared.collate_containing_graphs(vertices)
        _set_batch_sizes(batch, prepared.data, np.unique(prepared.data.get_vertex_graphs(vertices)))
        return batch

    def build_network(self, encoding: Encoding, output_size: int, params: TrainingParams) -> CustomNetwork:
        return CustomNetwork(self.factory, encoding, output_size, params, "graph")

    def build_vertex_network(self, encoding: Encoding, output_size: int, params: TrainingParams) -> CustomNetwork:
        return CustomNetwork(self.factory, encoding, output_size, params, "vertex")

    def count_activations(self, batch: GraphBatch, params: TrainingParams) -> int:
        return batch.graph.num_nodes() * getattr(params, "depth", 1) * get_width(params)


def _copy_graph(graph: DGLGraph, device: torch.device) -> DGLGraph:
    """Return a copy of `graph` on `device`. The network may store data in it, and validation batches are reused."""
    if device.type == "cpu" and not is_device_graph(graph):
        return to_plain_graph(graph).local_var()
    return move_graph(graph, device).local_var()


def _set_batch_sizes(batch: GraphBatch, data: GraphSet, graphs: np.ndarray) -> None:
    """Record the sizes of `graphs` in the DGL graph, as `dgl.batch` does, since DGL's pooling layers read them."""
    starts = data.graph_offsets[:-1][graphs]
    stops = data.graph_offsets[1:][graphs]
    batch.graph.set_batch_num_nodes(torch.from_numpy(stops - starts))
    batch.graph.set_batch_num_edges(torch.from_numpy(data.edge_offsets[stops] - data.edge_offsets[starts]))
