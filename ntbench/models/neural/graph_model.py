"""A backbone as ordinary message passing, with `depth + graph_layers` layers.

x_0(v) = MLP_0(label of v)
x_i(v) = layer_i(x_(i-1) of v's in-neighbors, x_(i-1)(v))

If the layers are local, a batch may have one row per Weisfeiler-Leman color instead of one per vertex.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.core.params import Architecture, NetworkParams
from ntbench.models.neural.backbone import Backbone, BackboneModel
from ntbench.models.neural.graph_stage import ReceptiveField, add_positional_encodings
from ntbench.models.neural.local_layers import is_local_layer
from ntbench.models.neural.network import GRAPH_RELATION, BackboneNetwork
from ntbench.models.neural.options import PositionalEncoding, get_backbone_options
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.merged_batch import create_merging_batcher
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.graphs import GraphPadder


class GraphNetwork(BackboneNetwork):
    """A backbone's network on graphs."""

    def __init__(self, backbone: Backbone, encoding: Encoding, output_size: int, architecture: Architecture) -> None:
        super().__init__(backbone, encoding, output_size, architecture, tree_layer_count=0)

    def forward(self, batch: GraphBatch) -> Tensor:
        """Map `batch` to [item_count, output_size]."""
        if batch.collate_unmerged and not (self.has_local_layers and len(batch.blocks) == len(self.layers)):
            # The batcher was chosen for a sample layer, and a factory may build other layers for the actual data.
            batch = batch.collate_unmerged()
        x = ops.gather_rows(self.embed(*batch.vertices.table), batch.vertices.labels)
        return self._predict_from_vertices(x, batch)


class GraphModel[ParamsT: NetworkParams](BackboneModel[ParamsT, GraphBatcher, GraphBatch]):
    """A backbone's model on graphs.

    Attributes:
        is_one_hop: each layer passes messages along a single edge, so a batch of vertices needs only their
            neighborhoods. If False, it holds their whole graphs.
    """

    exact_test = "wl"
    is_one_hop = True

    def structure(self, params: ParamsT) -> tuple[Hashable, PositionalEncoding]:
        return self.get_batcher_structure(params), get_backbone_options(params).positional_encoding

    def prepare(self, graphs: GraphSet, structure: tuple[Hashable, PositionalEncoding]) -> GraphBatcher:
        batcher_structure, positional_encoding = structure
        return add_positional_encodings(self.create_batcher(graphs, batcher_structure), graphs, positional_encoding)

    def get_batcher_structure(self, params: ParamsT) -> Hashable:
        """Return the hyperparameter values that `create_batcher` needs."""
        can_merge = self.is_one_hop and not get_backbone_options(params).needs_vertex_rows
        merges_rows = can_merge and is_local_layer(self._build_sample_layer(params))
        return self._reads_edge_features(params), _count_layers(params) if merges_rows else None

    def create_batcher(self, graphs: GraphSet, structure: Any) -> GraphBatcher:
        """Return the batcher of `graphs`, given the result of `get_batcher_structure`."""
        reads_edge_features, merged_depth = structure
        if not reads_edge_features:
            graphs = graphs.without_edge_features()
        return GraphBatcher(graphs) if merged_depth is None else create_merging_batcher(graphs, merged_depth)

    def get_expressivity_bound(self, graphs: GraphSet, params: ParamsT) -> ExpressivityBound | None:
        # A virtual node does not raise the bound: graphs with equal multisets of colors have equal means.
        if get_backbone_options(params).positional_encoding != "none":
            return None
        return self.get_layer_bound(graphs, params)

    def get_layer_bound(self, graphs: GraphSet, params: ParamsT) -> ExpressivityBound | None:
        """Return the expressivity bound of the network without positional encodings."""
        return super().get_expressivity_bound(graphs, params)

    def iter_permuted(self, graphs: GraphSet, params: ParamsT, rng: np.random.Generator) -> Iterator[GraphBatcher]:
        # Merged rows would hide the rounding errors that the paired test takes as its measure of noise.
        for prepared in super().iter_permuted(graphs, params, rng):
            yield GraphBatcher(prepared.data, prepared.edge_data, prepared.positional_encodings)

    def collate_graphs(self, prepared: GraphBatcher, graphs: np.ndarray) -> GraphBatch:
        return prepared(graphs, GRAPH_RELATION)

    def collate_vertices(self, prepared: GraphBatcher, vertices: np.ndarray, params: ParamsT) -> GraphBatch:
        return self._get_receptive_field(params).collate_vertices(prepared, vertices)

    def create_padder(self, prepared: GraphBatcher, params: ParamsT, tables: FeatureTables) -> GraphPadder:
        return self._get_receptive_field(params).create_padder(prepared, tables)

    def build_network(self, encoding: Encoding, output_size: int, params: ParamsT) -> GraphNetwork:
        return GraphNetwork(self.backbone, encoding, output_size, params)

    def count_activations(self, batch: GraphBatch, params: ParamsT) -> int:
        return self._count_graph_activations(batch, _count_layers(params), params)

    def _get_receptive_field(self, params: ParamsT) -> ReceptiveField:
        is_local = self.is_one_hop and not get_backbone_options(params).virtual_node
        return ReceptiveField(_count_layers(params) if is_local else None)


def _count_layers(params: NetworkParams) -> int:
    return params.depth + get_backbone_options(params).graph_layers
