"""The batches of the layers that run on graph edges, which are all of a baseline's and the last of a model on trees."""

from dataclasses import dataclass, replace

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.neural.network import GRAPH_RELATION
from ntbench.models.neural.options import PositionalEncoding
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.graphs import GraphPadder, NeighborhoodPadder, UnionPadder
from ntbench.structure.positional_encodings import compute_positional_encoding


@dataclass(frozen=True)
class ReceptiveField:
    """The vertices that a vertex's output depends on: those within `hop_count` edges, or if it is None its graph."""

    hop_count: int | None

    def collate_vertices(self, batcher: GraphBatcher, vertices: np.ndarray) -> GraphBatch:
        if self.hop_count is None:
            return batcher.collate_containing_graphs(vertices, GRAPH_RELATION)
        return batcher.collate_neighborhoods(vertices, self.hop_count, GRAPH_RELATION)

    def create_padder(self, batcher: GraphBatcher, tables: FeatureTables) -> GraphPadder:
        if self.hop_count is None or batcher.data.level == "graph":
            return UnionPadder(batcher, tables, GRAPH_RELATION)
        return NeighborhoodPadder(batcher, tables, GRAPH_RELATION, self.hop_count)


def add_positional_encodings(batcher: GraphBatcher, graphs: GraphSet, kind: PositionalEncoding) -> GraphBatcher:
    """Return `batcher` with the encodings of the vertices of `graphs`, whose edges may differ from the batcher's."""
    if kind == "none":
        return batcher
    return replace(batcher, positional_encodings=compute_positional_encoding(graphs, kind))
