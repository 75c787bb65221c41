"""MixHop (Abu-El-Haija et al., ICML 2019)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.errors import NtbenchError
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.plugins.registration import register_model


class MixHopConv(nn.Module):
    """Concatenates powers of GCN's normalized adjacency matrix Â. The powers share the width evenly.

    X' = [X W_0, Â X W_1, ..., Â^hops X W_hops]
    """

    def __init__(self, width: int, hops: Annotated[int, Field(ge=1, le=256)] = 2) -> None:
        super().__init__()
        if width <= hops:
            raise NtbenchError(f"MixHop's width must be greater than its hops, got width={width} and hops={hops}.")
        self.linear = nn.Linear(width, width, bias=False)  # W_0 to W_hops
        self.bias = nn.Parameter(torch.zeros(width))
        # These sum to `width`, and the highest powers get the remainder.
        self.power_widths = [(width + power) // (hops + 1) for power in range(hops + 1)]

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        x, _ = features  # [vertex_count, width]; the block holds whole graphs, so its sources are its destinations
        remaining_columns = self.linear(x)
        src_norm = block.out_degrees().to(remaining_columns).rsqrt()[:, None]
        dst_norm = block.in_degrees().to(remaining_columns).rsqrt()[:, None]
        outputs = []
        # Each iteration takes the columns of one power, and multiplies those of all higher powers by Â.
        for power_width in self.power_widths[:-1]:
            outputs.append(remaining_columns[:, :power_width])
            remaining_columns = dst_norm * dgl.ops.copy_u_sum(block, src_norm * remaining_columns[:, power_width:])
        return torch.cat([*outputs, remaining_columns], dim=1) + self.bias


@register_model(
    "mixhop",
    space="mixhop",
    citation="Abu-El-Haija et al., MixHop: Higher-Order Graph Convolutional Architectures via Sparsified "
    "Neighborhood Mixing. ICML 2019",
)
class MixHopModel(GraphModel):
    """A stack of `MixHopConv` layers, each of which reaches `hops` edges far."""

    backbone = Backbone.from_factory(MixHopConv, self_loops=True, edge_rows=False)
    is_one_hop = False
