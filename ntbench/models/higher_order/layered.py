"""The network that the subgraph, dense and set models share. A model supplies its three kinds of module.

    x_0    = input_layer(batch)
    x_i    = layer_i(batch, x_(i-1))
    y_i    = readout_i(batch, x_i)          one row per vertex, at each pooled depth
    output = head(y)

Each module's `batch` argument is the result of `LayeredBatch.embed`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from ntbench.data.graphs.encoding import Encoding
from ntbench.models.higher_order.model import HigherOrderDataset, HigherOrderModel, HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.heads import ReadoutHead
from ntbench.models.nn.messages import MessageGraph
from ntbench.models.nn.mlp import InputMLP

ModuleClass = Callable[[Any], nn.Module]  # its constructor takes the model's hyperparameters


class FeatureEmbedding(nn.Module):
    """The input MLPs for vertex features and edge features."""

    def __init__(self, encoding: Encoding, params: HigherOrderParams) -> None:
        super().__init__()
        # The names of the two MLPs are keys of the stored weights.
        self.of_vertices = InputMLP(encoding.vertices, params.width, params.norm, params.random_ids)
        self.of_edges = InputMLP(encoding.edges, params.width, params.norm) if encoding.edges.size else None

    def embed_vertices(self, batch: GraphBatch) -> Tensor:
        """Return the embedded vertex features as [vertex_count, width]."""
        return ops.gather_rows(self.of_vertices(*batch.vertices.table), batch.vertices.labels)

    def embed_edges(self, batch: GraphBatch) -> MessageGraph:
        """Return the graph of `batch`, with its embedded edge features if it has any."""
        edge_labels = batch.blocks[0].edge_labels
        if self.of_edges is None or batch.edge_table is None or edge_labels is None:
            return MessageGraph(batch.graph)
        return MessageGraph(batch.graph, ops.gather_rows(self.of_edges(*batch.edge_table), edge_labels))


class LayeredBatch(Protocol):
    """The input of a `LayeredNetwork`."""

    @property
    def graph_batch(self) -> GraphBatch:
        """The original graphs."""

    def embed(self, embedding: FeatureEmbedding, params: HigherOrderParams) -> object:
        """Return the batch with embedded features, which is the first argument of the model's modules."""


class LayeredDataset(HigherOrderDataset, Protocol):
    """The return type of `LayeredModel.prepare`."""

    @property
    def graph_batcher(self) -> GraphBatcher:
        """The batcher of the original graphs."""

    def collate(self, graphs: np.ndarray, graph_batch: GraphBatch) -> LayeredBatch:
        """Add the higher-order structure of the graph indices `graphs` to their `graph_batch`."""


class LayeredNetwork(nn.Module):
    """The stack of modules that `model` specifies."""

    def __init__(self, model: LayeredModel, encoding: Encoding, output_size: int, params: HigherOrderParams) -> None:
        super().__init__()
        self.params = params
        # `start` is the input layer and `readers` are the readouts. Their names are keys of the stored weights.
        self.embed = FeatureEmbedding(encoding, params)
        self.start = model.input_class(params)
        self.layers = nn.ModuleList(model.layer_class(params) for _ in range(params.depth))
        self.readers = nn.ModuleList(model.build_readouts(params))
        self.head = ReadoutHead(params, output_size)

    def forward(self, batch: LayeredBatch) -> Tensor:
        """Map `batch` to [item_count, output_size]."""
        embedded_batch = batch.embed(self.embed, self.params)
        x_by_depth = [self.start(embedded_batch)]
        for layer in self.layers:
            x_by_depth.append(layer(embedded_batch, x_by_depth[-1]))
        pooled_depths = x_by_depth[-len(self.readers) :]
        y_by_depth = [readout(embedded_batch, x) for readout, x in zip(self.readers, pooled_depths, strict=True)]
        return self.head.predict_items(y_by_depth, batch.graph_batch)


class LayeredModel[ParamsT: HigherOrderParams](HigherOrderModel[ParamsT, LayeredDataset, LayeredBatch]):
    """A model whose network is a `LayeredNetwork`.

    Attributes:
        input_class: computes x_0.
        layer_class: computes x_i from x_(i-1).
        readout_class: reduces x_i to one row per vertex.
        mlps_per_layer: the memory that one layer takes per row, in multiples of that of an MLP.
    """

    input_class: ModuleClass
    layer_class: ModuleClass
    readout_class: ModuleClass
    mlps_per_layer: float = 1

    def build_readouts(self, params: ParamsT) -> list[nn.Module]:
        """Return one readout per pooled depth, shallowest first."""
        return [self.readout_class(params) for _ in range(params.num_pooled_depths)]

    def collate_graphs(self, prepared: LayeredDataset, graphs: np.ndarray) -> LayeredBatch:
        return prepared.collate(np.asarray(graphs), prepared.graph_batcher(graphs))

    def collate_vertices(self, prepared: LayeredDataset, vertices: np.ndarray, params: ParamsT) -> LayeredBatch:
        graphs = np.unique(prepared.data.get_vertex_graphs(vertices))
        return prepared.collate(graphs, prepared.graph_batcher.collate_containing_graphs(vertices))

    def build_network(self, encoding: Encoding, output_size: int, params: ParamsT) -> LayeredNetwork:
        return LayeredNetwork(self, encoding, output_size, params)

    def count_activations_per_row(self, params: ParamsT) -> float:
        return (1 + self.mlps_per_layer * params.depth) * params.width


class WeightlessModule(nn.Module):
    """The base of the modules that have no weights, and so ignore the hyperparameters."""

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()


class IdentityReadout(WeightlessModule):
    """The readout for layers that already compute one row per vertex."""

    def forward(self, batch: object, x: Tensor) -> Tensor:
        return x
