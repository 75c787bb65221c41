"""ID-GNN (You, Gomes-Selman, Ying and Leskovec, AAAI 2021), based on GIN."""

from torch import Tensor, nn

from ntbench.models.builtin.subgraph_gin import SubgraphGINConv
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.higher_order.subgraphs import EmbeddedSubgraphs, RootReadout, SubgraphModel
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.plugins.registration import register_model


class IDGNNLayer(nn.Module):
    """GIN in the ego net of s, where the root s has a message function of its own.

    x'(s, v) = MLP((1 + eps) x(s, v) + sum over the in-neighbors u of (MLP_root(x(s, u)) if u = s else x(s, u)))
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        self.from_root = build_level_mlp(params.width, params.norm)  # MLP_root
        self.gin = SubgraphGINConv(params)

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        """Map [row_count, width] to the same shape."""
        x_src = subgraphs.replace_roots(x, self.from_root(subgraphs.select_roots(x)))
        return self.gin(subgraphs.subgraph_edges, x, x_src)


@register_model("id-gnn", citation="You et al., Identity-aware Graph Neural Networks. AAAI 2021")
class IDGNNModel(SubgraphModel[HigherOrderParams]):
    """ID-GNN on ego nets of radius `depth`, with the readout y(s) = x(s, s)."""

    layer_class = IDGNNLayer
    readout_class = RootReadout
    exact_test = "marked-wl"
