"""Batches for networks on all 2-sets and on the connected 3-sets of a graph's vertices."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.higher_order.layered import FeatureEmbedding
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.messages import MessageGraph
from ntbench.structure.tuples import enumerate_connected_three_sets, enumerate_two_sets

_NO_SET = -1  # the 2-set index of a self loop


class BatchedSets(NamedTuple):
    """A batch's k-sets for one k. All indices refer to the batch."""

    edges: MessageGraph  # its nodes are the sets
    members: Tensor  # [set_count, k]: vertex indices
    subsets: Tensor  # [set_count, k]: indices of (k - 1)-sets

    def sum_over_subsets(self, x: Tensor) -> Tensor:
        """Map one row per (k - 1)-set to [set_count, width]."""
        return ops.scatter_sum(x, self.subsets.flatten(), self._build_set_index(), len(self.members))

    def average_by_member(self, x: Tensor, vertex_count: int) -> Tensor:
        """Return the mean of x over the sets that contain each vertex, as [vertex_count, width]."""
        members = self.members.flatten()
        set_counts = members.bincount(minlength=vertex_count).clamp(min=1)
        return ops.scatter_sum(x, self._build_set_index(), members, vertex_count) / set_counts[:, None].to(x)

    def _build_set_index(self) -> Tensor:
        """Return the set that each element of the flattened `members` or `subsets` belongs to."""
        set_count, set_size = self.members.shape
        return torch.arange(set_count).repeat_interleave(set_size)


class SetBatch(NamedTuple):
    """A batch of graphs and their sets. It implements `LayeredBatch`."""

    graph_batch: GraphBatch
    sets_by_size: list[BatchedSets]  # the 2-sets, then the 3-sets
    non_loop_arcs: Tensor
    arc_sets: Tensor  # the 2-set of each of `non_loop_arcs`

    def embed(self, embedding: FeatureEmbedding, params: HigherOrderParams) -> EmbeddedSets:
        return EmbeddedSets(self, embedding.embed_vertices(self.graph_batch), embedding.embed_edges(self.graph_batch))


class EmbeddedSets(NamedTuple):
    """A batch of sets with the embedded features of its graphs."""

    batch: SetBatch
    x_vertex: Tensor  # [vertex_count, width]
    edges: MessageGraph

    def sum_over_arcs(self, bias: Tensor) -> Tensor:
        """Sum `bias` plus the embedded edge features over the arcs within each 2-set, as [two_set_count, width]."""
        x_arc = bias.expand(self.edges.graph.num_edges(), -1)
        if self.edges.x_edge is not None:
            x_arc = x_arc + self.edges.x_edge
        two_sets, _ = self.batch.sets_by_size
        return ops.scatter_sum(x_arc, self.batch.non_loop_arcs, self.batch.arc_sets, len(two_sets.members))


class DatasetSets(NamedTuple):
    """A dataset's k-sets for one k. The arrays are as in `BatchedSets`, with indices that refer to the dataset."""

    batcher: GraphBatcher  # of the graphs whose vertices are the sets
    members: np.ndarray
    subsets: np.ndarray


@dataclass(frozen=True, eq=False)
class SetDataset:
    """The graphs of a dataset and their sets. It implements `LayeredDataset`."""

    data: GraphSet
    graph_batcher: GraphBatcher
    sets_by_size: list[DatasetSets]  # the 2-sets, then the 3-sets
    arc_sets: np.ndarray  # [arc_count]: the 2-set of each arc's endpoints, or `_NO_SET`

    @classmethod
    def from_graphs(cls, data: GraphSet) -> Self:
        two_sets = enumerate_two_sets(data)
        three_sets = enumerate_connected_three_sets(data)
        two_subsets = np.stack(
            [two_sets.find_indices(three_sets.members[:, positions]) for positions in combinations(range(3), 2)], axis=1
        )
        sets_by_size = [
            DatasetSets(GraphBatcher(two_sets.build_graph(0, 1)), two_sets.members, subsets=two_sets.members),
            DatasetSets(GraphBatcher(three_sets.build_graph(0, 1, 2)), three_sets.members, subsets=two_subsets),
        ]
        endpoints = np.sort(np.column_stack(data.get_arcs()))
        is_loop = endpoints[:, 0] == endpoints[:, 1]
        arc_sets = np.where(is_loop, _NO_SET, two_sets.find_indices(endpoints))
        return cls(data, GraphBatcher(data), sets_by_size, arc_sets)

    @property
    def row_counts(self) -> np.ndarray:
        set_offsets = sum(sets.batcher.data.graph_offsets for sets in self.sets_by_size)
        return np.diff(self.data.graph_offsets + set_offsets)

    @property
    def nbytes(self) -> int:
        return sum(sets.batcher.nbytes + sets.members.nbytes + sets.subsets.nbytes for sets in self.sets_by_size)

    def collate(self, graphs: np.ndarray, graph_batch: GraphBatch) -> SetBatch:
        two_sets, three_sets = self.sets_by_size
        vertex_shifts = _compute_index_shifts(self.data, graphs)
        two_set_shifts = _compute_index_shifts(two_sets.batcher.data, graphs)
        sets_by_size = [
            _collate_sets(two_sets, graphs, vertex_shifts, subset_shifts=vertex_shifts),
            _collate_sets(three_sets, graphs, vertex_shifts, subset_shifts=two_set_shifts),
        ]

        union = self.graph_batcher.build_union(graphs)
        in_degrees = self.data.edge_offsets[union.vertices + 1] - self.data.edge_offsets[union.vertices]
        arc_graph_index = union.graph_of_vertex.repeat(in_degrees)
        non_loop_arcs = np.flatnonzero(self.arc_sets[union.arcs] != _NO_SET)
        arc_sets = self.arc_sets[union.arcs[non_loop_arcs]] + two_set_shifts[arc_graph_index[non_loop_arcs]]
        return SetBatch(graph_batch, sets_by_size, torch.from_numpy(non_loop_arcs), torch.from_numpy(arc_sets))


def _collate_sets(
    sets: DatasetSets, graphs: np.ndarray, vertex_shifts: np.ndarray, subset_shifts: np.ndarray
) -> BatchedSets:
    union = sets.batcher.build_union(graphs)
    graph_index = union.graph_of_vertex[:, None]
    return BatchedSets(
        edges=MessageGraph(union.graph),
        members=torch.from_numpy(sets.members[union.vertices] + vertex_shifts[graph_index]),
        subsets=torch.from_numpy(sets.subsets[union.vertices] + subset_shifts[graph_index]),
    )


def _compute_index_shifts(data: GraphSet, graphs: np.ndarray) -> np.ndarray:
    """Return, for each of `graphs`, the offset from its vertices' indices in `data` to their indices in the batch."""
    starts = data.graph_offsets[graphs]
    stops = data.graph_offsets[graphs + 1]
    return np.cumsum(stops - starts) - stops
