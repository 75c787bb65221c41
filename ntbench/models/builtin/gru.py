"""The child-sum Tree-GRU (Zhou, Liu and Pan, COLING 2016), based on the Tree-LSTM (Tai et al., ACL 2015)."""

from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.models.neural.local_layers import declare_local
from ntbench.models.plugins.registration import register_backbone


@register_backbone(
    "gru", citation="Zhou et al., Modelling Sentence Pairs with Tree-structured Attentive Encoder. COLING 2016"
)
@declare_local
class ChildSumGRUConv(nn.Module):
    """Updates a node v from its children or in-neighbors u, where s is the sum of their x(u).

    z     = sigmoid(W_z x(v) + U_z s)
    r(u)  = sigmoid(W_r x(v) + U_r x(u))
    x'(v) = z * s + (1 - z) * tanh(W_h x(v) + U_h * sum of r(u) * x(u))
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w = nn.Linear(width, 3 * width)  # W_z, W_r and W_h
        self.u_z = nn.Linear(width, width, bias=False)
        self.u_r = nn.Linear(width, width, bias=False)
        self.u_h = nn.Linear(width, width, bias=False)

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        x_src, x_dst = features  # [src_count, width], [dst_count, width]
        dst_z, dst_r, dst_h = self.w(x_dst).chunk(3, dim=1)
        s = dgl.ops.copy_u_sum(block, x_src)
        z = (dst_z + self.u_z(s)).sigmoid()
        r = dgl.ops.u_add_v(block, self.u_r(x_src), dst_r.contiguous()).sigmoid()  # [edge_count, width]
        candidate = (dst_h + self.u_h(dgl.ops.u_mul_e_sum(block, x_src, r))).tanh()
        return candidate.lerp(s, z)
