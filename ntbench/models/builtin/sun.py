"""Subgraph Union Networks (Frasca, Bevilacqua, Bronstein and Maron, NeurIPS 2022)."""

import torch
from torch import Tensor, nn

from ntbench.models.builtin.subgraph_gin import SubgraphGINConv
from ntbench.models.higher_order.subgraphs import EmbeddedSubgraphs, PolicyParams, SubgraphModel
from ntbench.models.nn import ops
from ntbench.models.nn.messages import add_messages
from ntbench.models.nn.mlp import build_activation, build_level_mlp
from ntbench.models.plugins.registration import register_model


class SUNLayer(nn.Module):
    """One layer of SUN. m(v) is the mean of x(t, v) over the subgraphs t, and p(s) that of x(s, u) over the vertices u.

        x'(s, v) = ReLU(norm(A x(v, v) + B [x(s, s), p(s)] + GIN_1(subgraph s, x(s, .))(v) + GIN_2(graph, m)(v)))

    The stored weights are `of_vertex` for A, `of_copy` for B, `eps` and `within` for GIN_1, and `across` for GIN_2.
    The roots, where v = s, use `of_root` instead of both A and B, and `root_within` and `root_across`.
    """

    def __init__(self, params: PolicyParams) -> None:
        super().__init__()
        width = params.width
        self.eps = nn.Parameter(torch.zeros(1))
        self.within = build_level_mlp(width, params.norm)
        self.root_within = build_level_mlp(width, params.norm)
        self.across = SubgraphGINConv(params)
        self.root_across = SubgraphGINConv(params)
        self.of_vertex = nn.Linear(width, width)
        self.of_copy = nn.Linear(2 * width, width)
        self.of_root = nn.Linear(2 * width, width)
        self.activation = build_activation(width, params.norm)

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        """Map [row_count, width] to the same shape."""
        x_root = subgraphs.select_roots(x)  # [vertex_count, width]
        m = subgraphs.pool_over_subgraphs(x, mean=True)  # [vertex_count, width]
        subgraph_summary = torch.cat([x_root, subgraphs.pool_over_vertices(x, mean=True)], dim=1)
        # GIN_1 aggregates once, and then applies one MLP to the roots and another to the other rows.
        edges = subgraphs.subgraph_edges
        aggregated = add_messages(1 + self.eps, x, edges.graph, x, edges.x_edge)

        y = self.within(aggregated) + subgraphs.broadcast_subgraphs(self.of_copy(subgraph_summary))
        vertex_term = self.of_vertex(x_root) + self.across(subgraphs.original_edges, m)
        y = ops.scatter_add_(y, vertex_term, subgraphs.union.vertex_index)

        y_root = (
            self.root_within(subgraphs.select_roots(aggregated))
            + self.of_root(subgraph_summary)
            + self.root_across(subgraphs.original_edges, m)
        )
        return self.activation(subgraphs.replace_roots(y, y_root))


@register_model(
    "sun",
    space="subgraphs",
    citation="Frasca et al., Understanding and Extending Subgraph GNNs by Rethinking Their Symmetries. NeurIPS 2022",
)
class SUNModel(SubgraphModel[PolicyParams]):
    """A stack of `SUNLayer` modules, on all subgraphs of the chosen `policy`."""

    Params = PolicyParams
    layer_class = SUNLayer
    mlps_per_layer = 2
    exact_test = "3-wl"
