"""DE-GNN with shortest-path distances (Li, Wang, Wang and Leskovec, NeurIPS 2020). In the ego net of s:

x_0(s, v) = MLP_0(label of v) + embedding of the distance from v to s
x'(s, .)  = GIN(x(s, .))
y(s)      = x(s, s)
"""

import torch
from torch import Tensor, nn

from ntbench.models.builtin.subgraph_gin import SubgraphGINLayer
from ntbench.models.higher_order.subgraphs import EgoNetParams, EmbeddedSubgraphs, RootReadout, SubgraphModel
from ntbench.models.nn import ops
from ntbench.models.plugins.registration import register_model
from ntbench.structure.subgraph_bags import SubgraphPolicy


class DEGNNInputLayer(nn.Module):
    """Adds an embedding of the distance to the root. All distances above `hops` share one embedding."""

    def __init__(self, params: EgoNetParams) -> None:
        super().__init__()
        self.max_distance = params.hops + 1
        self.distances = nn.Parameter(torch.randn(self.max_distance + 1, params.width))

    def forward(self, subgraphs: EmbeddedSubgraphs) -> Tensor:
        """Return [row_count, width]."""
        root_distance = subgraphs.union.root_distance.clamp(max=self.max_distance)
        return subgraphs.x_input + ops.gather_rows(self.distances, root_distance)


@register_model(
    "de-gnn",
    space="subgraphs",
    citation="Li et al., Distance Encoding: Design Provably More Powerful Neural Networks for Graph Representation "
    "Learning. NeurIPS 2020",
)
class DEGNNModel(SubgraphModel[EgoNetParams]):
    """DE-GNN on ego nets of radius `depth`. `hops` limits only the distance encoding."""

    Params = EgoNetParams
    input_class = DEGNNInputLayer
    layer_class = SubgraphGINLayer
    readout_class = RootReadout
    exact_test = "marked-wl"

    def structure(self, params: EgoNetParams) -> tuple[SubgraphPolicy, int]:
        return "ego", params.depth
