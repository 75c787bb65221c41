"""Output heads, which map vertex embeddings to one output per graph, vertex or edge."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from ntbench.data.graphs.encoding import FeatureEncoding
from ntbench.models.core.params import Architecture
from ntbench.models.nn import ops
from ntbench.models.nn.batch_norm import weight_batch_statistics
from ntbench.models.nn.graph_batch import GraphBatch
from ntbench.models.nn.mlp import InputEncoder, build_activation, build_rowwise_mlp


class ReadoutHead(nn.Module):
    """Pool the vertices of each item at every pooled depth, and map the concatenated results to the outputs.

        output = linear(dropout(hidden(pooled)))

    With `architecture.mlp_head`, `hidden` is a linear map, normalization and ReLU. Otherwise it is the identity.
    `depth_count` replaces `architecture.num_pooled_depths`.
    """

    def __init__(self, architecture: Architecture, outputs: int, depth_count: int | None = None) -> None:
        super().__init__()
        width = architecture.width
        pooled_size = (depth_count or architecture.num_pooled_depths) * width
        self.pooling = architecture.pooling
        if architecture.mlp_head:
            self.hidden = nn.Sequential(nn.Linear(pooled_size, width), build_activation(width, architecture.norm))
            hidden_size = width
        else:
            self.hidden = nn.Sequential()
            hidden_size = pooled_size
        self.dropout = nn.Dropout(architecture.dropout)
        self.linear = nn.Linear(hidden_size, outputs)

    def forward(self, matrices: Sequence[Tensor], rows: Tensor, item_index: Tensor, item_count: int) -> Tensor:
        """Return `[item_count, outputs]`. `matrices` has one matrix x per pooled depth, or one for all depths.

        Vertex v belongs to item `item_index[v]`, and `x[rows[v, d]]` is its embedding at the d-th pooled depth.
        """
        pooled = ops.pool_depths(matrices, rows, item_index, item_count)
        if self.pooling == "mean":
            pooled = ops.divide_by_group_sizes(pooled, item_index)
        return self.linear(self.dropout(self.hidden(pooled)))

    def predict_items(self, x_by_depth: list[Tensor], batch: GraphBatch) -> Tensor:
        """Return `[items, outputs]`, from one `[rows, width]` matrix per pooled depth."""
        depth_count = len(x_by_depth)
        if batch.is_merged:
            rows = batch.output_rows[:, -depth_count:]
        else:
            rows = batch.output_rows[:, None].expand(-1, depth_count)
        with weight_batch_statistics(batch.item_multiplicities):
            return self(x_by_depth, rows, batch.item_index, batch.item_count)


class EdgeBatch(NamedTuple):
    """The input of an `EdgeNetwork`."""

    endpoints: Any  # the vertex network's input for the endpoints: each edge's source, followed by its destination
    features: tuple[Tensor, ...]  # the categories and attributes of the edges
    endpoint_rows: Tensor | None = None  # [2 * edges] in a padded batch, the vertex network's output for each endpoint


class EdgeNetwork(nn.Module):
    """Predict the target of an edge (u, v) from the outputs x of `vertex_network` at its endpoints.

        output(u, v) = linear(MLP([x(u) + x(v), x(u) * x(v), the edge's features]))

    This is symmetric, so the output for an undirected edge does not depend on the order of its endpoints. With
    `one_way`, the MLP also receives x(u) - x(v).
    """

    def __init__(
        self, vertex_network: nn.Module, width: int, edge_encoding: FeatureEncoding, one_way: bool, outputs: int
    ) -> None:
        super().__init__()
        self.on_vertices = vertex_network  # the attribute name is a stored key
        self.edge_encoder = InputEncoder(edge_encoding)
        self.one_way = one_way
        endpoint_term_count = 3 if one_way else 2
        self.mlp = build_rowwise_mlp(endpoint_term_count * width + edge_encoding.size, width, "layer")
        self.mlp.append(nn.Linear(width, outputs))

    def forward(self, batch: EdgeBatch) -> Tensor:
        """Return `[edges, outputs]`."""
        x = self.on_vertices(batch.endpoints)
        if batch.endpoint_rows is not None:
            x = ops.gather_rows(x, batch.endpoint_rows)
        x_src, x_dst = x.unflatten(0, (-1, 2)).unbind(1)
        symmetric_terms = [x_src + x_dst, x_src * x_dst]
        directed_terms = [x_src - x_dst] if self.one_way else []
        return self.edge_encoder.apply_mlp(self.mlp, batch.features, symmetric_terms, directed_terms)
