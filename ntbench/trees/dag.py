"""Dag: the merged neighborhood trees of a whole GraphSet."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.graphs.array_ops import freeze_arrays
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError
from ntbench.structure.permutations import permute_within_ranges
from ntbench.trees.batch_kernels import count_descendants
from ntbench.trees.config import DagConfig

if TYPE_CHECKING:
    from ntbench.backend import DGLGraph
    from ntbench.trees.batch import DagBatcher


@dataclass(frozen=True, eq=False, repr=False)
class Dag:
    """The trees of all vertices, with one node per distinct subtree.

    The children of a node have smaller ids and lower levels than the node.
    """

    data: GraphSet
    config: DagConfig
    labels: np.ndarray  # [nodes] the row of the vertex feature table, or with closure labels of the two tables below
    levels: np.ndarray  # [nodes] leaves are on level 0
    offsets: np.ndarray  # [nodes + 1] the children of node n are children[offsets[n]:offsets[n + 1]]
    children: np.ndarray  # [edges] a child that occurs twice is listed twice
    edge_labels: np.ndarray  # [edges] the row of the edge feature table
    pooled_roots: np.ndarray  # [vertices, pooled depths] the root of each tree that the readout pools
    # With closure labels, these list the distinct combinations of vertex label and closure pair, in sorted order.
    vertex_labels: np.ndarray | None = None  # [labels] the row of the vertex feature table
    closures: np.ndarray | None = None  # [labels, 2] the nearer neighbors beyond the first, and those that are as near

    def __post_init__(self) -> None:
        freeze_arrays(*self._arrays)

    def __repr__(self) -> str:
        return f"Dag({self.data.name!r}, {self.config}, nodes={self.num_nodes}, edges={self.num_edges})"

    @property
    def num_nodes(self) -> int:
        return len(self.labels)

    @property
    def num_edges(self) -> int:
        """The number of edges, parallel edges included."""
        return len(self.children)

    @property
    def num_labels(self) -> int:
        """The number of rows of the table that `labels` indexes."""
        return self.data.vertex_features.num_labels if self.closures is None else len(self.closures)

    @property
    def roots(self) -> np.ndarray:
        """[vertices] the root of each vertex's tree of full depth."""
        return self.pooled_roots[:, -1]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._arrays)

    def heterograph(self, graphs: ArrayLike | None = None, *, vertices: ArrayLike | None = None) -> DGLGraph:
        """Return the trees of `graphs` (by default all) as a DGL heterograph with one edge type per level.

        With `vertices` instead, return the trees of these vertices. Each is then pooled by itself, like a graph.
        """
        from ntbench.backend import to_plain_graph

        if graphs is not None and vertices is not None:
            raise NtbenchError("heterograph takes either `graphs` or `vertices`, got both.")
        if vertices is not None:
            return to_plain_graph(self.batcher.collate_vertices(vertices))
        if graphs is None:
            graphs = np.arange(len(self.data))
        return to_plain_graph(self.batcher.collate_graphs(graphs))

    def get_vertex_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the row of the vertex feature table for each of `labels`, which are values of `Dag.labels`."""
        return labels if self.vertex_labels is None else self.vertex_labels[labels]

    def count_reachable_nodes(self, vertex_offsets: np.ndarray) -> np.ndarray:
        """For each range of vertices between consecutive `vertex_offsets`, count the nodes of its batch."""
        return count_descendants(self.offsets, self.children, self.pooled_roots, vertex_offsets)

    def permute(self, rng: np.random.Generator) -> Dag:
        """Return a copy with each node's children and each graph's roots in random order.

        Outputs for whole graphs are unchanged. Outputs for vertices are not, since the roots move.
        """
        dag = self.permute_children(rng)
        vertex_order = permute_within_ranges(self.data.graph_offsets, rng)
        return replace(dag, pooled_roots=self.pooled_roots[vertex_order])

    def permute_children(self, rng: np.random.Generator) -> Dag:
        """Return a copy with each node's children in random order. Every vertex keeps its trees."""
        edge_order = permute_within_ranges(self.offsets, rng)
        return replace(self, children=self.children[edge_order], edge_labels=self.edge_labels[edge_order])

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        arrays = self.labels, self.levels, self.offsets, self.children, self.edge_labels, self.pooled_roots
        return *arrays, *(self._closure_table or ())

    @property
    def _closure_table(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.vertex_labels is None or self.closures is None:
            return None
        return self.vertex_labels, self.closures

    @cached_property
    def batcher(self) -> DagBatcher:
        from ntbench.trees.batch import DagBatcher  # It imports torch, which counting nodes does not need.

        arrays = self.labels, self.levels, self.offsets, self.children
        return DagBatcher(
            self.data, self.config.depth, arrays, self.edge_labels, self.pooled_roots, self._closure_table
        )
