"""Backbones, which are functions that build one layer, and what their models on trees and on graphs share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from types import MappingProxyType
from typing import Any

import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, add_self_loops, move_graph
from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.params import Architecture, NetworkParams
from ntbench.models.neural.factory import ModuleFactory, requires_edge_features
from ntbench.models.neural.factory_model import FactoryModel
from ntbench.models.neural.neural_model import PreparedDataset
from ntbench.models.neural.options import BackboneParams, get_backbone_options
from ntbench.models.nn.graph_batch import GraphBatch
from ntbench.models.nn.ops import Rows


@dataclass(frozen=True)
class Backbone:
    """A layer factory, and the options that say how to call its layers. `register_backbone` documents the options."""

    factory: ModuleFactory
    activate: bool = True
    self_loops: bool = False
    edge_rows: bool = True
    dgl_kernels: bool = True

    @classmethod
    def from_factory(
        cls, function: Callable[..., nn.Module], space: Mapping[str, Any] | None = None, **options: bool
    ) -> Backbone:
        """Wrap `function`, which builds one layer. `space` supplies defaults for its parameters that have none."""
        return cls(ModuleFactory(function, {"degrees", "edge_inputs"}, space or {}), **options)

    def build_layer(self, params: Architecture, encoding: Encoding) -> nn.Module:
        """Build one newly initialized layer."""
        return self.factory(params, degrees=torch.tensor(encoding.degrees), edge_inputs=encoding.edges.size)

    def prepare_block(self, block: DGLGraph, device: torch.device, first_loop_source: int | None = None) -> DGLGraph:
        """Return `block` as the layer takes it: with self loops and on `device`, if the options require that.

        The self loop of destination i starts at source `first_loop_source + i`. By default, new sources are appended.
        A block that is already a device graph on `device` stays one.
        """
        if self.self_loops:
            if first_loop_source is None:
                first_loop_source = block.num_src_nodes()
            block = add_self_loops(block, first_loop_source)
        return move_graph(block, device) if self.dgl_kernels and device.type != "cpu" else block

    def build_source_features(self, x_children: Tensor, x_dst: Tensor) -> Tensor:
        """Return `x_children`, followed by the sources that `prepare_block` appends for self loops."""
        return torch.cat([x_children, x_dst]) if self.self_loops else x_children

    def reshape_output(self, output: object, x_dst: Rows) -> Tensor:
        """Convert a layer's `output` to the shape of `x_dst`, which is [dst_count, width].

        Attention heads are averaged if each has the full width, and are otherwise concatenated.
        """
        if isinstance(output, tuple):
            # DGL's layers return the node features first, followed by edge features or attention weights.
            output = output[0]
        if isinstance(output, Tensor):
            x = output
            if x.dim() == 3:
                x = x.mean(1) if x.shape[2] == x_dst.shape[1] else x.flatten(1)
            if x.shape == x_dst.shape:
                return x
        actual_shape = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
        dst_count, width = x_dst.shape
        raise NtbenchError(
            f"The layer of {self.factory.function_name} returns the wrong shape: {actual_shape} for {dst_count} "
            f"destination nodes at width {width}. It should be [{dst_count}, {width}], or "
            f"[{dst_count}, heads, {width} / heads] "
            "with a number of heads that divides the width."
        )


class BackboneModel[ParamsT: NetworkParams, PreparedT: PreparedDataset, BatchT](
    FactoryModel[ParamsT, PreparedT, BatchT]
):
    """A model that stacks the layers of `backbone`, which is either a constructor argument or a class attribute."""

    BaseParams: type[NetworkParams] = BackboneParams
    has_backbone = True
    # Deep enough for edges that skip a level, and shallow enough for float32 to distinguish rounding from a fault.
    check_overrides = MappingProxyType({"depth": 3})
    backbone: Backbone

    def __init__(self, backbone: Backbone | None = None) -> None:
        self.backbone = backbone or self.backbone
        self.factory = self.backbone.factory

    def check_buildable(self, params: ParamsT) -> None:
        self._build_sample_layer(params)

    def _reads_edge_features(self, params: ParamsT) -> bool:
        return requires_edge_features(self._build_sample_layer(params))

    def _build_sample_layer(self, params: ParamsT) -> nn.Module:
        """Build a layer for data with edge features, without advancing the caller's random number generators."""
        with deterministic_context(0, "cpu"):
            return self.backbone.build_layer(params, _build_sample_encoding())

    def _count_layer_activations(
        self, node_count: int, edge_count: int, has_edge_features: bool, params: ParamsT
    ) -> int:
        row_count = node_count * (2 if get_backbone_options(params).feed_forward else 1)
        if self.backbone.edge_rows or has_edge_features:
            row_count += edge_count
        return row_count * params.width

    def _count_graph_activations(self, batch: GraphBatch, layer_count: int, params: ParamsT) -> int:
        """Count the activations of `layer_count` layers on the blocks of `batch`."""
        has_edge_features = batch.edge_table is not None
        total = 0
        for block in batch.get_blocks(layer_count):
            # A merged block may have far more destinations than sources.
            row_count = max(block.graph.num_src_nodes(), block.graph.num_dst_nodes())
            total += self._count_layer_activations(row_count, block.graph.num_edges(), has_edge_features, params)
        return total


@cache
def _build_sample_encoding() -> Encoding:
    """Return the encoding of a graph with two vertices and one labeled edge."""
    return Encoding.fit(GraphSet.from_edges([(0, 1), (1, 0)], [0, 0], edge_labels=[0, 0]), [0])
