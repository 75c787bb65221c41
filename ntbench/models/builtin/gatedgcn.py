"""GatedGCN (Bresson and Laurent 2017), with the normalized gates and edge features of Dwivedi et al. (JMLR 2023).

Dwivedi et al. also update the edge features in each layer. A backbone carries no edge state between its layers, so
every layer here reads the same embedding of the input's edge features.
"""

from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.models.neural.local_layers import declare_local
from ntbench.models.plugins.registration import register_backbone

_GATE_EPS = 1e-6  # as in DGL's `GatedGCNConv`; a node without in-edges has no gates


@declare_local
class GatedGCNConv(nn.Module):
    """Updates a node v from its children or in-neighbors u. The matrices have the names that DGL gives them.

    g(u)  = sigmoid(D x(u) + E x(v))
    x'(v) = A x(v) + (sum of g(u) * B x(u)) / (sum of g(u) + eps)
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.a = nn.Linear(width, width)
        self.b = nn.Linear(width, width)
        self.d = nn.Linear(width, width)
        self.e = nn.Linear(width, width, bias=False)

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        return self._update_nodes(block, features, edge_logits=None)

    def _update_nodes(self, block: DGLGraph, features: tuple[Tensor, Tensor], edge_logits: Tensor | None) -> Tensor:
        x_src, x_dst = features  # [src_count, width], [dst_count, width]
        logits = dgl.ops.u_add_v(block, self.d(x_src), self.e(x_dst))  # [edge_count, width]
        if edge_logits is not None:
            logits = logits + edge_logits
        gates = logits.sigmoid()
        gated_sum = dgl.ops.u_mul_e_sum(block, self.b(x_src), gates)
        return self.a(x_dst) + gated_sum / (dgl.ops.copy_e_sum(block, gates) + _GATE_EPS)


@declare_local
class GatedGCNEdgeConv(GatedGCNConv):
    """`GatedGCNConv` with edge features in its gates: g(u) = sigmoid(D x(u) + E x(v) + C x_edge(u, v))."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.c = nn.Linear(width, width, bias=False)

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor], x_edge: Tensor) -> Tensor:  # type: ignore[override]
        return self._update_nodes(block, features, self.c(x_edge))


@register_backbone(
    "gatedgcn",
    citation="Bresson and Laurent, Residual Gated Graph ConvNets. 2017; "
    "Dwivedi et al., Benchmarking Graph Neural Networks. JMLR 2023",
)
def build_gated_gcn_conv(width: int, edge_inputs: int) -> nn.Module:
    return GatedGCNEdgeConv(width) if edge_inputs else GatedGCNConv(width)
