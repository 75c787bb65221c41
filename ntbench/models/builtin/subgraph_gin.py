"""The GIN layer (Xu, Hu, Leskovec and Jegelka, ICLR 2019) that the subgraph models share. It registers no model."""

from torch import Tensor, nn

from ntbench.models.builtin.dag_mlp import DagMLPConv
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.higher_order.subgraphs import EmbeddedSubgraphs
from ntbench.models.nn.messages import MessageGraph
from ntbench.models.nn.mlp import build_level_mlp


class SubgraphGINConv(DagMLPConv):
    """The update of DAG-MLP on a graph whose sources are also its destinations, which is GIN or GINE.

        x'(v) = MLP((1 + eps) x(v) + sum of x_src(u) over the in-neighbors u)

    `x` and `x_src` are [row_count, width], and `x_src` defaults to `x`.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__(build_level_mlp(params.width, params.norm))

    def forward(self, edges: MessageGraph, x: Tensor, x_src: Tensor | None = None) -> Tensor:  # type: ignore[override]
        return super().forward(edges.graph, (x if x_src is None else x_src, x), edges.x_edge)


class SubgraphGINLayer(nn.Module):
    """x'(s, .) = GIN(subgraph s, x(s, .)), independently for each subgraph s."""

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        self.within = SubgraphGINConv(params)

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        """Map [row_count, width] to the same shape."""
        return self.within(subgraphs.subgraph_edges, x)
