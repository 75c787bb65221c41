"""Networks with a row x(u, v) for every ordered pair of a graph's vertices.

The rows are stored flat, so MLPs and normalization never see padding. Only matrix products and attention use padded
tensors.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, get_edges
from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.higher_order.layered import FeatureEmbedding, LayeredModel, ModuleClass
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.higher_order.padding import Padding, build_padding
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import BatchFeatures, GraphBatch, GraphBatcher, collate_features
from ntbench.models.nn.mlp import build_activation, build_level_mlp
from ntbench.structure.pairs import get_pair_offsets, get_row_starts


@dataclass(frozen=True, eq=False)
class PairBatch:
    """A batch of graphs and the indices of their vertex pairs. It implements `LayeredBatch`."""

    graph_batch: GraphBatch
    graph_sizes: np.ndarray  # [graph_count]
    pair_features: BatchFeatures | None  # precomputed, such as distances
    pair_graphs: list[DGLGraph]  # graphs whose nodes are the pairs

    def embed(self, embedding: FeatureEmbedding, params: HigherOrderParams) -> EmbeddedPairs:
        x_vertex = embedding.embed_vertices(self.graph_batch)
        return EmbeddedPairs(self, x_vertex, embedding.embed_edges(self.graph_batch).x_edge)

    def get_rows(self, u: Tensor, v: Tensor) -> Tensor:
        """Return the row indices of the pairs (u, v)."""
        return self._row_starts[u] + v

    def get_arc_rows(self) -> tuple[Tensor, Tensor]:
        """Return the row indices of (u, v) and of (v, u), for each arc from v to u."""
        v, u = get_edges(self.graph_batch.graph)
        return self.get_rows(u, v), self.get_rows(v, u)

    @cached_property
    def graph_index(self) -> Tensor:
        """[vertex_count]: the position of each vertex's graph in the batch."""
        return torch.from_numpy(np.arange(len(self.graph_sizes)).repeat(self.graph_sizes))

    @cached_property
    def pair_vertices(self) -> tuple[Tensor, Tensor]:
        """u and v of each row, both [row_count]."""
        graph_offsets = np.r_[0, self.graph_sizes.cumsum()]
        v, u = expand_ranges(graph_offsets, self.graph_index.numpy())
        return torch.from_numpy(u), torch.from_numpy(v)

    @cached_property
    def diagonal_rows(self) -> Tensor:
        """[vertex_count]: the row index of (v, v)."""
        vertices = torch.arange(len(self._row_starts))
        return self.get_rows(vertices, vertices)

    @cached_property
    def transposed_rows(self) -> Tensor:
        """[row_count]: the row index of (v, u) for each pair (u, v)."""
        u, v = self.pair_vertices
        return self.get_rows(v, u)

    @cached_property
    def vertex_padding(self) -> Padding:
        """The layout of one row per vertex, with buckets of shape [graphs, n]."""
        return build_padding(self.graph_sizes, self.graph_index.numpy(), np.arange(len(self.graph_index)))

    @cached_property
    def pair_padding(self) -> Padding:
        """The layout of one row per pair, with buckets of shape [graphs, n, n]."""
        u, v = self.pair_vertices
        return build_padding(self.graph_sizes, self.graph_index.numpy(), u.numpy(), v.numpy())

    @cached_property
    def _row_starts(self) -> Tensor:
        return torch.from_numpy(get_row_starts(self.graph_sizes))


@dataclass(frozen=True)
class EmbeddedPairs:
    """A batch of pairs with embedded features, and the operations that layers apply to its rows.

    A `position` is 0 for the vertex u of a pair (u, v), and 1 for v.
    """

    batch: PairBatch
    x_vertex: Tensor  # [vertex_count, width]
    x_edge: Tensor | None  # [arc_count, width]

    def select_diagonal(self, x: Tensor) -> Tensor:
        """Return x(v, v) as [vertex_count, width]."""
        return ops.gather_rows(x, self.batch.diagonal_rows)

    def average_by_vertex(self, x: Tensor, *, position: int) -> Tensor:
        """Return the mean of x over the pairs that have each vertex at `position`, as [vertex_count, width]."""
        return ops.pool_rows(x, self.batch.pair_vertices[position], len(self.x_vertex), mean=True)

    def add_by_vertex_(self, x: Tensor, y: Tensor, *, position: int) -> Tensor:
        """Add y of each pair's vertex at `position` to x in place, and return x."""
        return ops.scatter_add_(x, y, self.batch.pair_vertices[position])

    def compute_mean_product(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the mean over w of left(u, w) * right(w, v), as [row_count, width]."""
        padding = self.batch.pair_padding
        buckets = zip(padding.pad(left), padding.pad(right), strict=True)
        products = padding.unpad(torch.einsum("guwc,gwvc->guvc", *operands) for operands in buckets)
        graph_sizes = self.batch.graph_sizes
        return products / torch.from_numpy(graph_sizes.repeat(graph_sizes**2))[:, None].to(products)


@dataclass(frozen=True, eq=False)
class PairDataset:
    """The graphs of a dataset, and what a model precomputes for their pairs. It implements `LayeredDataset`."""

    data: GraphSet
    pair_features: Features | None = None
    pair_graphs: list[GraphSet] = field(default_factory=list)  # graphs whose vertices are the pairs

    @cached_property
    def graph_batcher(self) -> GraphBatcher:
        return GraphBatcher(self.data)

    @cached_property
    def row_counts(self) -> np.ndarray:
        return self._graph_sizes**2

    @property
    def nbytes(self) -> int:
        arrays = list(vars(self.pair_features).values()) if self.pair_features else []
        for pair_graph in self.pair_graphs:
            arrays += [pair_graph.edge_offsets, pair_graph.neighbours]
        return sum(array.nbytes for array in arrays)

    def collate(self, graphs: np.ndarray, graph_batch: GraphBatch) -> PairBatch:
        pair_features = None
        if self.pair_features:
            pair_indices, _ = expand_ranges(self._pair_offsets, graphs)
            pair_features = collate_features(self.pair_features, pair_indices)
        pair_graphs = [GraphBatcher(pair_graph).build_union(graphs).graph for pair_graph in self.pair_graphs]
        return PairBatch(graph_batch, self._graph_sizes[graphs], pair_features, pair_graphs)

    @cached_property
    def _pair_offsets(self) -> np.ndarray:
        return get_pair_offsets(self.data)

    @cached_property
    def _graph_sizes(self) -> np.ndarray:
        return np.diff(self.data.graph_offsets)


class PairInputLayer(nn.Module):
    """Computes the first row of each pair from the embedded features h of its vertices and e of its arcs.

        x_0(u, v) = ReLU(norm(A h(u) + B h(v) + [u = v] b_0
                              + [arc from v to u] (b_1 + C e(v, u)) + [arc from u to v] (b_2 + D e(u, v))))

    The stored weights are `ends` for A and B, `edges` for C and D, and `kinds` for b.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        width = params.width
        self.ends = nn.Linear(width, 2 * width)
        self.edges = nn.Linear(width, 2 * width, bias=False)
        self.kinds = nn.Parameter(torch.randn(3, width))
        self.activation = build_activation(width, params.norm)

    def forward(self, pairs: EmbeddedPairs) -> Tensor:
        """Return [row_count, width]."""
        batch = pairs.batch
        u_term, v_term = self.ends(pairs.x_vertex).chunk(2, dim=1)

        rows_by_kind = [batch.diagonal_rows, *batch.get_arc_rows()]
        diagonal_term, in_arc_term, out_arc_term = (
            bias.expand(len(rows), -1) for bias, rows in zip(self.kinds, rows_by_kind, strict=True)
        )
        if pairs.x_edge is not None:
            in_arc_features, out_arc_features = self.edges(pairs.x_edge).chunk(2, dim=1)
            in_arc_term = in_arc_term + in_arc_features
            out_arc_term = out_arc_term + out_arc_features

        u, _ = batch.pair_vertices
        x = pairs.add_by_vertex_(ops.gather_rows(u_term, u), v_term, position=1)
        kind_terms = torch.cat([diagonal_term, in_arc_term, out_arc_term])
        return self.activation(ops.scatter_add_(x, kind_terms, destinations=torch.cat(rows_by_kind)))


class PairReadout(nn.Module):
    """y(u) = MLP(W x(u, u) + the mean of x(u, v) over v)."""

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        self.own = nn.Linear(params.width, params.width, bias=False)  # W; the name is a key of the stored weights
        self.mlp = build_level_mlp(params.width, params.norm)

    def forward(self, pairs: EmbeddedPairs, x: Tensor) -> Tensor:
        """Map [row_count, width] to [vertex_count, width]."""
        return self.mlp(self.own(pairs.select_diagonal(x)) + pairs.average_by_vertex(x, position=0))


class DenseModel[ParamsT: HigherOrderParams](LayeredModel[ParamsT]):
    """A network on all ordered pairs of each graph's vertices."""

    input_class: ModuleClass = PairInputLayer
    readout_class: ModuleClass = PairReadout

    def prepare(self, graphs: GraphSet, structure: Any) -> PairDataset:
        return PairDataset(graphs)

    def count_min_rows(self, vertex_counts: np.ndarray, params: ParamsT) -> np.ndarray:
        return vertex_counts**2
