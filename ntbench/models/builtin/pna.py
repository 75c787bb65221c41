"""Principal Neighbourhood Aggregation (Corso, Cavalleri, Beaini, Liò and Veličković, NeurIPS 2020), with one tower."""

import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.models.neural.local_layers import declare_local
from ntbench.models.plugins.registration import register_backbone

_VARIANCE_EPS = 1e-5  # keeps the gradient of the standard deviation finite at zero variance


@declare_local
class PNAConv(nn.Module):
    """Updates a node v from its d in-neighbors or children u. `delta` is the training vertices' mean log(d + 1).

        a(v)  = [mean, maximum, minimum, standard deviation] of M [x(u), x(v)]
        x'(v) = U [x(v), a(v), a(v) * log(d + 1) / delta, a(v) * delta / log(d + 1)]

    M is linear, so its term for v is added after the aggregation, and no row is stored per edge.

    The stored weights are `from_source` and `from_own` for the columns of M that multiply x(u) and x(v), and
    `update_own` and `update` for the columns of U that multiply x(v) and a(v).
    """

    def __init__(self, width: int, delta: float) -> None:
        super().__init__()
        self.delta = delta
        self.from_source = nn.Linear(width, width, bias=False)
        self.from_own = nn.Linear(width, width)
        self.update_own = nn.Linear(width, width)
        self.update = nn.Linear(4 * width, 3 * width, bias=False)  # from four aggregators to three scalers

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        x_src, x_dst = features  # [src_count, width], [dst_count, width]
        messages = self.from_source(x_src)
        dst_term = self.from_own(x_dst)
        degrees = block.in_degrees().to(x_dst)[:, None]
        clamped_degrees = degrees.clamp(min=1)

        squared_messages = messages * messages
        mean = dgl.ops.copy_u_sum(block, messages) / clamped_degrees
        mean_square = dgl.ops.copy_u_sum(block, squared_messages) / clamped_degrees
        std = ((mean_square - mean * mean).relu() + _VARIANCE_EPS).sqrt()
        maximum = dgl.ops.copy_u_max(block, messages)
        minimum = dgl.ops.copy_u_min(block, messages)
        aggregates = torch.cat([mean + dst_term, maximum + dst_term, minimum + dst_term, std], dim=1)

        identity, amplified, attenuated = self.update(aggregates.masked_fill(degrees == 0, 0)).chunk(3, dim=1)
        scale = clamped_degrees.log1p() / self.delta
        return self.update_own(x_dst) + identity + amplified * scale + attenuated / scale


@register_backbone("pna", citation="Corso et al., Principal Neighbourhood Aggregation for Graph Nets. NeurIPS 2020")
def build_pna_conv(width: int, degrees: Tensor) -> nn.Module:
    """Build the layer from the histogram `degrees`: `degrees[d]` training vertices have in-degree d."""
    delta = (degrees * torch.arange(len(degrees)).log1p()).sum() / degrees.sum()
    # The layer divides by delta, which is 0 if the training graphs have no edges.
    return PNAConv(width, float(delta) or 1.0)
