"""Batches of graphs for ordinary message passing."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ntbench.backend import DGLGraph, NodeData, Relation, build_heterograph
from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.trees.batch import select_distinct_rows

HOMOGENEOUS_RELATION = ("_N", "_E", "_N")  # DGL's type names in a homogeneous graph


class BatchFeatures(NamedTuple):
    """The vertex or edge features of a batch, with each distinct row stored once."""

    table: tuple[Tensor, ...]  # categories and attributes, each [distinct labels, columns]
    labels: Tensor  # [vertices or edges] row indices into the table


class MessageBlock(NamedTuple):
    """The edges of one message-passing layer. Unless it is merged, the destinations are a prefix of the sources."""

    graph: DGLGraph
    edge_labels: Tensor | None  # row indices into `GraphBatch.edge_table`, or None if edges have no features
    out_degrees: Tensor | None = None  # of the sources in the full graph, if the block omits some of their edges
    # In a merged batch, a node stands for all vertices of one color. In a padded batch, some stand for none.
    destination_rows: Tensor | None = None  # if merged, each destination's row in the previous layer's output
    multiplicities: Tensor | None = None  # the number of vertices of each destination


class InputVertices(NamedTuple):
    """The vertices that are the first block's input rows. A merged batch has none of these values."""

    ids: Tensor | None = None  # vertex indices in the GraphSet
    positional_encodings: Tensor | None = None  # [vertices, encoding size], if the batcher has them
    graph_index: Tensor | None = None  # the graph of each vertex, if the batch holds whole graphs
    graph_count: int = 0
    multiplicities: Tensor | None = None  # set if the batch is padded: 1 for a vertex, and 0 for padding


class GraphBatch(NamedTuple):
    """The input of a network on graphs."""

    blocks: list[MessageBlock]  # in layer order; see `get_blocks`
    vertices: BatchFeatures  # of the first block's input rows
    edge_table: tuple[Tensor, ...] | None
    output_rows: Tensor  # the last block's destinations that the head reads; if merged, [outputs, depth + 1]
    item_index: Tensor  # the item that each output row belongs to
    item_count: int
    collate_unmerged: Callable[[], GraphBatch] | None = None  # set if the batch is merged
    item_multiplicities: Tensor | None = None  # set if the batch is padded: 1 for an item, and 0 for padding
    inputs: InputVertices = InputVertices()

    @property
    def is_merged(self) -> bool:
        return self.collate_unmerged is not None

    @property
    def graph(self) -> DGLGraph:
        return self.blocks[0].graph

    def get_blocks(self, layer_count: int) -> list[MessageBlock]:
        """Return one block per layer. If there are more layers than blocks, the first block is repeated."""
        return (self.blocks[:1] * (layer_count - len(self.blocks)) + self.blocks)[:layer_count]


class DisjointUnion(NamedTuple):
    """The disjoint union of some graphs of a GraphSet."""

    graph: DGLGraph
    vertices: np.ndarray  # vertex indices in the GraphSet
    graph_of_vertex: np.ndarray  # positions in the list of selected graphs
    arcs: np.ndarray  # arc indices in the GraphSet


class Hop(NamedTuple):
    """The in-edges of the first `destination_count` vertices of a batch, from its first `source_count` vertices."""

    source_count: int
    destination_count: int
    arcs: np.ndarray  # arc indices in the GraphSet
    sources: np.ndarray
    destinations: np.ndarray


class Neighborhoods(NamedTuple):
    """The in-neighborhoods of some root vertices."""

    vertices: np.ndarray  # vertex indices in the GraphSet, by distance from the roots
    hops: list[Hop]  # in layer order; see `GraphBatch.get_blocks`
    root_rows: np.ndarray  # the position of each root in `vertices`


class _BlockStructure(NamedTuple):
    """A `MessageBlock` before its arcs are mapped to edge labels."""

    graph: DGLGraph
    arcs: np.ndarray  # arc indices in the GraphSet
    out_degrees: Tensor | None = None


@dataclass(frozen=True, eq=False)
class GraphBatcher:
    """Collate batches directly from the arrays of a GraphSet.

    The `relation` argument of the methods names the node and edge types of the DGL graphs. If it has two node types,
    the graphs are bipartite, and a vertex occurs both as a source and as a destination.
    """

    data: GraphSet
    edge_data: Mapping[str, np.ndarray] = field(default_factory=dict)  # one row per arc, for the batch's `edata`
    positional_encodings: np.ndarray | None = None  # one row per vertex

    @property
    def nbytes(self) -> int:
        arrays = self.data.neighbours, self.positional_encodings, *self.edge_data.values()
        return sum(array.nbytes for array in arrays if array is not None)

    def __call__(self, graphs: np.ndarray, relation: Relation = HOMOGENEOUS_RELATION) -> GraphBatch:
        """Collate the graphs with the indices `graphs`, as one item each."""
        union = self.build_union(graphs, relation)
        batch = self._build_batch(
            [_BlockStructure(union.graph, union.arcs)],
            union.vertices,
            output_rows=np.arange(len(union.vertices)),
            item_index=union.graph_of_vertex,
        )
        return batch._replace(inputs=batch.inputs._replace(graph_index=batch.item_index, graph_count=batch.item_count))

    def build_union(self, graphs: np.ndarray, relation: Relation = HOMOGENEOUS_RELATION) -> DisjointUnion:
        vertices, graph_of_vertex = self.data.get_graph_vertices(graphs)
        hop = self.find_union_edges(vertices)
        return DisjointUnion(self._build_graph(relation, *hop), vertices, graph_of_vertex, hop.arcs)

    def find_union_edges(self, vertices: np.ndarray) -> Hop:
        """Return the edges among `vertices`, which are a result of `GraphSet.get_graph_vertices`."""
        vertex_count = len(vertices)
        arcs, destinations = expand_ranges(self.data.edge_offsets, vertices)
        # Both endpoints of an arc are in one graph, so their indices shift by the same offset.
        index_offsets = np.arange(vertex_count) - vertices
        sources = self.data.neighbours[arcs] + index_offsets[destinations]
        return Hop(vertex_count, vertex_count, arcs, sources, destinations)

    def collate_containing_graphs(self, roots: np.ndarray, relation: Relation = HOMOGENEOUS_RELATION) -> GraphBatch:
        """Collate the whole graphs that contain the vertices `roots`, with one item per root."""
        graphs = np.unique(self.data.get_vertex_graphs(roots))
        vertices, _ = self.data.get_graph_vertices(graphs)
        output_rows = torch.from_numpy(np.searchsorted(vertices, roots))
        batch = GraphBatcher.__call__(self, graphs, relation)  # The output rows require one row per vertex.
        return batch._replace(output_rows=output_rows, item_index=torch.arange(len(roots)), item_count=len(roots))

    def collate_neighborhoods(
        self, roots: np.ndarray, depth: int, relation: Relation = HOMOGENEOUS_RELATION
    ) -> GraphBatch:
        """Collate the `depth`-hop in-neighborhoods of the vertices `roots`, with one item per root."""
        return self._collate_hops(self.find_neighborhoods(roots, depth), relation)

    def find_neighborhoods(self, roots: np.ndarray, depth: int) -> Neighborhoods:
        """Return the `depth`-hop in-neighborhoods of the vertices `roots`.

        Neighbors are not sampled. The running time depends on the size of the neighborhoods, not of the graph.
        """
        vertices, root_rows = np.unique(roots, return_inverse=True)
        hops: list[Hop] = []
        for _ in range(depth):
            destination_count = len(vertices)
            arcs, destinations = expand_ranges(self.data.edge_offsets, vertices)
            vertices, sources = _append_new_vertices(vertices, self.data.neighbours[arcs])
            hops.insert(0, Hop(len(vertices), destination_count, arcs, sources, destinations))
            if len(vertices) == destination_count:
                break  # Further hops would give the same block, which `GraphBatch.get_blocks` repeats.
        if not hops:
            empty = np.arange(0)
            hops.append(Hop(len(vertices), len(vertices), empty, empty, empty))
        return Neighborhoods(vertices, hops, root_rows)

    def _collate_hops(self, neighborhoods: Neighborhoods, relation: Relation) -> GraphBatch:
        vertices, hops, root_rows = neighborhoods
        out_degrees = torch.from_numpy(self.out_degrees[vertices])
        structures = [
            _BlockStructure(self._build_graph(relation, *hop), hop.arcs, out_degrees[: hop.source_count])
            for hop in hops
        ]
        return self._build_batch(structures, vertices, root_rows, item_index=np.arange(len(root_rows)))

    @cached_property
    def out_degrees(self) -> np.ndarray:
        return np.bincount(self.data.neighbours, minlength=self.data.num_vertices)

    def _build_graph(
        self,
        relation: Relation,
        source_count: int,
        destination_count: int,
        arcs: np.ndarray,
        sources: np.ndarray,
        destinations: np.ndarray,
    ) -> DGLGraph:
        source_type, _, destination_type = relation
        nodes: dict[str, NodeData] = {source_type: (source_count, {}), destination_type: (destination_count, {})}
        edge_data = {key: values[arcs] for key, values in self.edge_data.items()}
        return build_heterograph(nodes, {relation: (sources, destinations, edge_data)})

    def _build_batch(
        self, structures: list[_BlockStructure], vertices: np.ndarray, output_rows: np.ndarray, item_index: np.ndarray
    ) -> GraphBatch:
        # The arcs of each block are a prefix of those of the previous block, so the first block has all edge labels.
        edge_features = None
        if self.data.edge_features.num_columns:
            edge_features = collate_features(self.data.edge_features, structures[0].arcs)
        blocks = []
        for graph, arcs, out_degrees in structures:
            edge_labels = None if edge_features is None else edge_features.labels[: len(arcs)]
            blocks.append(MessageBlock(graph, edge_labels, out_degrees))
        encodings = self.positional_encodings
        return GraphBatch(
            blocks=blocks,
            vertices=collate_features(self.data.vertex_features, vertices),
            edge_table=None if edge_features is None else edge_features.table,
            output_rows=torch.from_numpy(output_rows),
            item_index=torch.from_numpy(item_index),
            item_count=int(item_index[-1]) + 1,
            inputs=InputVertices(
                ids=torch.from_numpy(vertices),
                positional_encodings=None if encodings is None else torch.from_numpy(encodings.take(vertices, axis=0)),
            ),
        )


def collate_features(features: Features, indices: np.ndarray) -> BatchFeatures:
    """Return the features of the vertices or arcs at `indices`."""
    table, labels = select_distinct_rows(features, features.labels[indices])
    return BatchFeatures(tuple(map(torch.from_numpy, table.values())), torch.from_numpy(labels))


def _append_new_vertices(vertices: np.ndarray, neighbors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Extend the distinct `vertices` by the `neighbors` that they lack, in order of first occurrence.

    Return `(extended, positions)`, where `extended[positions]` equals `neighbors`.
    """
    distinct, first_occurrences, inverse = np.unique(np.r_[vertices, neighbors], return_index=True, return_inverse=True)
    order = np.argsort(first_occurrences)
    ranks = np.argsort(order)
    return distinct[order], ranks[inverse[len(vertices) :]]
