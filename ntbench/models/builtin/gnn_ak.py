"""GNN-AK+ (Zhao, Jin, Akoglu and Shah, ICLR 2022), which applies a GNN to each ego net, like a convolution kernel."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.models.builtin.subgraph_gin import SubgraphGINConv
from ntbench.models.higher_order.layered import IdentityReadout, WeightlessModule
from ntbench.models.higher_order.subgraphs import EgoNetParams, EmbeddedSubgraphs, SubgraphModel
from ntbench.models.nn import ops
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.plugins.registration import register_model


class GNNAKParams(EgoNetParams):
    """The hyperparameters of `gnn-ak`."""

    inner: Annotated[int, Field(ge=1, le=16)] = 1  # the number of GIN layers within each layer


class GNNAKInputLayer(WeightlessModule):
    """h_0(v) = the embedded features of v, as [vertex_count, width]."""

    def forward(self, subgraphs: EmbeddedSubgraphs) -> Tensor:
        return subgraphs.select_roots(subgraphs.x_input)


class GNNAKLayer(nn.Module):
    """One layer of GNN-AK+. d, g and g' are embeddings of the distance from v to the root s; g and g' use a sigmoid.

        x(s, .) = residual GIN layers on h(v) + d(s, v), in the ego net of s
        h'(v)   = h(v) + MLP(linear[h(v), x(v, v), sum over u of g(v, u) x(v, u), sum over s of g'(s, v) x(s, v)])

    The last three inputs of the linear map are the centroid, subgraph and context encodings.
    """

    def __init__(self, params: GNNAKParams) -> None:
        super().__init__()
        self.distances = nn.Parameter(torch.randn(3, params.hops + 1, params.width))  # the tables of d, g and g'
        self.inner = nn.ModuleList(SubgraphGINConv(params) for _ in range(params.inner))
        self.fuse = nn.Linear(4 * params.width, params.width)
        self.mlp = build_level_mlp(params.width, params.norm)

    def forward(self, subgraphs: EmbeddedSubgraphs, h: Tensor) -> Tensor:
        """Map [vertex_count, width] to the same shape."""
        tables = self.distances[0], *self.distances[1:].sigmoid()
        distance_embedding, subgraph_gate, context_gate = (
            ops.gather_rows(table, subgraphs.union.root_distance) for table in tables
        )
        x = subgraphs.broadcast_vertices(h) + distance_embedding
        for conv in self.inner:
            x = x + conv(subgraphs.subgraph_edges, x)
        centroid_encoding = subgraphs.select_roots(x)
        subgraph_encoding = subgraphs.pool_over_vertices(subgraph_gate * x)
        context_encoding = subgraphs.pool_over_subgraphs(context_gate * x)
        return h + self.mlp(self.fuse(torch.cat([h, centroid_encoding, subgraph_encoding, context_encoding], dim=1)))


@register_model(
    "gnn-ak",
    space="gnn-ak",
    citation="Zhao et al., From Stars to Subgraphs: Uplifting Any GNN with Local Structure Awareness. ICLR 2022",
)
class GNNAKModel(SubgraphModel[GNNAKParams]):
    """GNN-AK+ on ego nets of radius `hops`. Between its layers, it keeps one row per vertex."""

    Params = GNNAKParams
    input_class = GNNAKInputLayer
    layer_class = GNNAKLayer
    readout_class = IdentityReadout
    exact_test = "3-wl"

    def count_activations_per_row(self, params: GNNAKParams) -> float:
        return (1 + (params.inner + 1) * params.depth) * params.width
