"""Networks on a bag of subgraphs, which has one subgraph for each vertex s, called its root.

x(s, v) is the row of vertex v in the subgraph whose root is s.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.higher_order.layered import FeatureEmbedding, LayeredModel, ModuleClass, WeightlessModule
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.messages import MessageGraph
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.structure.subgraph_bags import SubgraphBag, SubgraphPolicy, add_empty_marks, build_subgraph_bag

_ARCS_PER_ROW = 4  # this many arcs with features take as much memory as one row takes in an MLP
_BYTES_PER_SUBGRAPH_VERTEX = 18
_BYTES_PER_SUBGRAPH_ARC = 8


class EgoNetParams(HigherOrderParams):
    """The hyperparameters of a network on ego nets."""

    hops: Annotated[int, Field(ge=1, le=256)] = 3


class PolicyParams(EgoNetParams):
    """The hyperparameters of a network with a choice of subgraphs. `hops` applies only to the policy "ego"."""

    policy: SubgraphPolicy = "marking"


class SamplingParams(PolicyParams):
    """The hyperparameters of a network that can train on a fraction `sample` of each graph's subgraphs."""

    sample: Annotated[float, Field(gt=0, le=1)] = 1.0


class SubgraphUnion(NamedTuple):
    """The disjoint union of a batch's subgraphs, or of a sample of them. Vertex indices refer to the batch's graphs."""

    graph_batch: GraphBatch  # has one graph per subgraph
    vertex_index: Tensor  # [row_count]: v
    root_distance: Tensor  # [row_count]: as in `SubgraphBag.distances`
    roots: Tensor  # [subgraph_count]: s
    root_rows: Tensor  # [subgraph_count]: the row index of x(s, s)
    sample_weights: Tensor | None  # [subgraph_count, 1]: the inverse sampling probabilities, if this is a sample


@dataclass(frozen=True)
class EmbeddedSubgraphs:
    """A batch of subgraphs with embedded features, and the operations that layers apply to its rows."""

    union: SubgraphUnion
    x_input: Tensor  # [row_count, width]: the embedded vertex features, including the root's mark
    subgraph_edges: MessageGraph
    original_edges: MessageGraph

    def select_roots(self, x: Tensor) -> Tensor:
        """Return x(s, s) as [subgraph_count, width]."""
        return ops.gather_rows(x, self.union.root_rows)

    def replace_roots(self, x: Tensor, y: Tensor) -> Tensor:
        """Return a copy of x in which x(s, s) is y(s)."""
        return x.index_copy(0, self.union.root_rows.to(x.device), y)

    def pool_over_vertices(self, x: Tensor, *, mean: bool = False) -> Tensor:
        """Return the sum or mean of x(s, v) over the vertices v, as [subgraph_count, width]."""
        return ops.pool_rows(x, self.union.graph_batch.item_index, len(self.union.roots), mean=mean)

    def pool_over_subgraphs(self, x: Tensor, *, mean: bool = False) -> Tensor:
        """Return the sum or mean of x(s, v) over the subgraphs s that contain v, as [vertex_count, width]."""
        return ops.pool_rows(x, self.union.vertex_index, self.original_edges.graph.num_nodes(), mean=mean)

    def broadcast_vertices(self, y: Tensor) -> Tensor:
        """Return x(s, v) = y(v) as [row_count, width]."""
        return ops.gather_rows(y, self.union.vertex_index)

    def broadcast_subgraphs(self, y: Tensor) -> Tensor:
        """Return x(s, v) = y(s) as [row_count, width]."""
        return ops.gather_rows(y, self.union.graph_batch.item_index)


@dataclass(frozen=True, eq=False)
class SubgraphDataset:
    """The graphs of a dataset and their subgraphs. It implements `LayeredDataset`."""

    data: GraphSet
    bag: SubgraphBag

    @cached_property
    def graph_batcher(self) -> GraphBatcher:
        return GraphBatcher(self.data)

    @cached_property
    def row_counts(self) -> np.ndarray:
        subgraphs = self.bag.copies
        row_offsets = subgraphs.graph_offsets[self.data.graph_offsets]
        row_counts = np.diff(row_offsets)
        if subgraphs.edge_features.num_columns:
            return row_counts + np.diff(subgraphs.edge_offsets[row_offsets]) // _ARCS_PER_ROW
        return row_counts

    @property
    def nbytes(self) -> int:
        subgraphs = self.bag.copies
        return _BYTES_PER_SUBGRAPH_VERTEX * subgraphs.num_vertices + _BYTES_PER_SUBGRAPH_ARC * len(subgraphs.neighbours)

    def collate(self, graphs: np.ndarray, graph_batch: GraphBatch) -> SubgraphBatch:
        vertices, graph_index = self.data.get_graph_vertices(graphs)
        return SubgraphBatch(self, graph_batch, vertices, graph_index)


@dataclass(frozen=True, eq=False)
class SubgraphBatch:
    """A batch of graphs, whose subgraphs are selected in each forward pass. It implements `LayeredBatch`."""

    dataset: SubgraphDataset
    graph_batch: GraphBatch
    vertices: np.ndarray  # [vertex_count]: indices in the dataset
    graph_index: np.ndarray  # [vertex_count]: the position of each vertex's graph in the batch

    def embed(self, embedding: FeatureEmbedding, params: HigherOrderParams) -> EmbeddedSubgraphs:
        sample_fraction = getattr(params, "sample", 1)
        # Vertex and edge tasks cannot sample, because the output for a vertex needs the subgraph of that vertex.
        if sample_fraction < 1 and embedding.training and self.dataset.data.level == "graph":
            union = self._sample_union(sample_fraction)
        else:
            union = self._full_union
        return EmbeddedSubgraphs(
            union,
            x_input=embedding.embed_vertices(union.graph_batch),
            subgraph_edges=embedding.embed_edges(union.graph_batch),
            original_edges=embedding.embed_edges(self.graph_batch),
        )

    @cached_property
    def _full_union(self) -> SubgraphUnion:
        return self._build_union(np.arange(len(self.vertices)), sample_weights=None)

    def _sample_union(self, fraction: float) -> SubgraphUnion:
        """Draw `fraction` of each graph's subgraphs, rounded up, without replacement."""
        graph_index = self.graph_index
        graph_sizes = np.bincount(graph_index)
        sample_sizes = np.ceil(fraction * graph_sizes)
        shuffled_within_graphs = np.lexsort((torch.rand(len(graph_index)).numpy(), graph_index))
        graph_starts = graph_sizes.cumsum() - graph_sizes
        is_sampled = np.arange(len(graph_index)) < (graph_starts + sample_sizes)[graph_index]
        roots = np.sort(shuffled_within_graphs[is_sampled])
        sample_weights = (graph_sizes / sample_sizes)[graph_index[roots], None]
        return self._build_union(roots, torch.from_numpy(sample_weights))

    def _build_union(self, roots: np.ndarray, sample_weights: Tensor | None) -> SubgraphUnion:
        """Collate the subgraphs of `roots`, which are vertex indices in the batch."""
        subgraphs, original_vertices, distances = self.dataset.bag
        dataset_roots = self.vertices[roots]
        rows, subgraph_index = subgraphs.get_graph_vertices(dataset_roots)
        # All vertices of a graph have the same offset between their indices in the batch and in the dataset.
        vertex_index = original_vertices[rows] + (roots - dataset_roots)[subgraph_index]
        root_distance = distances[rows].astype(np.int64)
        return SubgraphUnion(
            graph_batch=GraphBatcher(subgraphs)(dataset_roots),
            vertex_index=torch.from_numpy(vertex_index),
            root_distance=torch.from_numpy(root_distance),
            roots=torch.from_numpy(roots),
            root_rows=torch.from_numpy(np.flatnonzero(root_distance == 0)),
            sample_weights=sample_weights,
        )


class SubgraphInputLayer(WeightlessModule):
    """x_0(s, v) = MLP_0(label of v, [v = s])."""

    def forward(self, subgraphs: EmbeddedSubgraphs) -> Tensor:
        return subgraphs.x_input


class SubgraphPoolingReadout(nn.Module):
    """y(s) = MLP(W x(s, s) + x(s, v) pooled over v).

    In a sample, y(s) is divided by the sampling probability, and is 0 for the subgraphs that were not drawn.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        self.uses_mean = params.pooling == "mean"
        self.mlp = build_level_mlp(params.width, params.norm)
        self.own = nn.Linear(params.width, params.width, bias=False)  # W; the name is a key of the stored weights

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        """Map [row_count, width] to [vertex_count, width]."""
        y = self.mlp(self.own(subgraphs.select_roots(x)) + subgraphs.pool_over_vertices(x, mean=self.uses_mean))
        union = subgraphs.union
        if union.sample_weights is None:
            return y
        vertex_count = subgraphs.original_edges.graph.num_nodes()
        return ops.pool_rows(y * union.sample_weights.to(y), union.roots, vertex_count)


class RootReadout(WeightlessModule):
    """y(s) = x(s, s)."""

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        return subgraphs.select_roots(x)


class SubgraphModel[ParamsT: HigherOrderParams](LayeredModel[ParamsT]):
    """A network on a bag of subgraphs.

    If `Params` has no `policy`, the subgraphs are ego nets. If it has no `hops`, their radius is `depth`.
    """

    input_class: ModuleClass = SubgraphInputLayer
    readout_class: ModuleClass = SubgraphPoolingReadout

    def structure(self, params: ParamsT) -> tuple[SubgraphPolicy, int]:
        """Return the policy and the ego nets' radius, which is 0 for the other policies."""
        policy: SubgraphPolicy = getattr(params, "policy", "ego")
        if policy != "ego":
            return policy, 0
        return policy, getattr(params, "hops", params.depth)

    def prepare(self, graphs: GraphSet, structure: tuple[SubgraphPolicy, int]) -> SubgraphDataset:
        policy, radius = structure
        return SubgraphDataset(add_empty_marks(graphs), build_subgraph_bag(graphs, policy, radius))

    def count_min_rows(self, vertex_counts: np.ndarray, params: ParamsT) -> np.ndarray:
        policy, _ = self.structure(params)
        return vertex_counts if policy == "ego" else vertex_counts**2
