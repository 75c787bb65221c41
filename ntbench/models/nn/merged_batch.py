"""Batches for ordinary message passing with one row per Weisfeiler-Leman color and layer.

A local layer (see `neural/local_layers.py`) gives equal outputs to vertices of equal color, so it needs to compute only
one of them. With batch statistics weighted by multiplicity, the outputs and gradients are those of the unmerged batch.
"""

from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
import torch

from ntbench.backend import Relation
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.nn.graph_batch import (
    HOMOGENEOUS_RELATION,
    GraphBatch,
    GraphBatcher,
    MessageBlock,
    Neighborhoods,
    collate_features,
)
from ntbench.trees.colors import ColorRows, VertexColors

# A merged batch builds a DGL graph and gathers its inputs once per layer. It is faster only if it saves at least this
# many rows per layer, plus this fraction of all rows. Timing it instead would make results depend on the machine.
_MIN_SAVED_ROWS_PER_LAYER = 192
_MIN_SAVED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class MergingBatcher(GraphBatcher):
    """A `GraphBatcher` for networks of `colors.depth` local layers. It merges a batch if that is faster."""

    colors: VertexColors = field(kw_only=True)

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.colors.nbytes

    def __call__(self, graphs: np.ndarray, relation: Relation = HOMOGENEOUS_RELATION) -> GraphBatch:
        collate_unmerged = partial(super().__call__, graphs, relation)
        vertices, graph_of_vertex = self.data.get_graph_vertices(graphs)
        vertices_by_round = [vertices] * (self.colors.depth + 1)
        return self._merge(vertices_by_round, np.arange(len(vertices)), graph_of_vertex, relation, collate_unmerged)

    def _collate_hops(self, neighborhoods: Neighborhoods, relation: Relation) -> GraphBatch:
        collate_unmerged = partial(super()._collate_hops, neighborhoods, relation)
        vertices, hops, root_rows = neighborhoods
        vertices_by_round = [vertices[: hop.destination_count] for hop in hops]
        vertices_by_round[:0] = [vertices] * (self.colors.depth + 1 - len(hops))
        return self._merge(vertices_by_round, root_rows, np.arange(len(root_rows)), relation, collate_unmerged)

    def _merge(
        self,
        vertices_by_round: list[np.ndarray],
        output_positions: np.ndarray,
        item_index: np.ndarray,
        relation: Relation,
        collate_unmerged: partial[GraphBatch],
    ) -> GraphBatch:
        """Return the merged batch, or the unmerged one if that is faster.

        Layer r computes `vertices_by_round[r]`, which is a prefix of the round before. The head reads the vertices at
        `output_positions` in them.
        """
        rows_by_round = [self.colors.number_rows(index, vertices) for index, vertices in enumerate(vertices_by_round)]
        if not is_merging_faster(rows_by_round[1:]):
            return collate_unmerged()
        edges_by_layer = [
            self.colors.extract_edges(index, previous_rows, rows)
            for index, (previous_rows, rows) in enumerate(pairwise(rows_by_round), start=1)
        ]
        if not len(edges_by_layer[0].arcs):
            return collate_unmerged()  # The network has a special case for batches without edges.

        edge_table, labels_by_layer = self._collate_edge_features([edges.arcs for edges in edges_by_layer])
        blocks = [
            MessageBlock(
                self._build_graph(relation, len(previous_rows.multiplicities), len(destination_rows), *edge_arrays),
                edge_labels,
                destination_rows=torch.from_numpy(destination_rows),
                multiplicities=torch.from_numpy(rows.multiplicities),
            )
            for (previous_rows, rows), (destination_rows, *edge_arrays), edge_labels in zip(
                pairwise(rows_by_round), edges_by_layer, labels_by_layer, strict=True
            )
        ]
        output_rows = np.column_stack([rows.vertex_rows[output_positions] for rows in rows_by_round])
        return GraphBatch(
            blocks=blocks,
            vertices=collate_features(self.data.vertex_features, rows_by_round[0].representatives),
            edge_table=edge_table,
            output_rows=torch.from_numpy(output_rows),
            item_index=torch.from_numpy(item_index),
            item_count=int(item_index[-1]) + 1,
            collate_unmerged=collate_unmerged,
        )

    def _collate_edge_features(
        self, arcs_by_layer: list[np.ndarray]
    ) -> tuple[tuple[torch.Tensor, ...] | None, list[torch.Tensor] | list[None]]:
        """Return the edge feature table of all layers, and each layer's edge labels."""
        if not self.data.edge_features.num_columns:
            return None, [None] * len(arcs_by_layer)
        table, labels = collate_features(self.data.edge_features, np.concatenate(arcs_by_layer))
        return table, list(labels.split([len(arcs) for arcs in arcs_by_layer]))


def create_merging_batcher(data: GraphSet, depth: int) -> GraphBatcher:
    """Return a batcher for `depth` local layers. It computes no colors if the labels alone are too diverse to merge."""
    if data.vertex_features.num_labels > (1 - _MIN_SAVED_FRACTION) * data.num_vertices:
        return GraphBatcher(data)
    return MergingBatcher(data, colors=VertexColors(data, depth))


def is_merging_faster(rows_by_layer: list[ColorRows]) -> bool:
    """Return whether computing only `rows_by_layer` saves more time than merging costs."""
    vertex_count = sum(len(rows.vertex_rows) for rows in rows_by_layer)
    row_count = sum(len(rows.representatives) for rows in rows_by_layer)
    min_saved_rows = _MIN_SAVED_ROWS_PER_LAYER * len(rows_by_layer) + _MIN_SAVED_FRACTION * vertex_count
    return vertex_count - row_count >= min_saved_rows
