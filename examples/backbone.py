"""Two backbones: a stock DGL layer and a custom layer. Run them with:

ntbench tune MUTAG --quick --plugin examples/backbone.py --model dag-my-gat --model dag-gated
"""

import dgl
import torch
from torch import nn

import ntbench


@ntbench.register_backbone("my-gat", space={"heads": [1, 2, 4]})
def build_gat(width: int, heads: int = 2) -> nn.Module:
    return dgl.nn.GATv2Conv(width, width // heads, heads, residual=True)


@ntbench.register_backbone("gated")
class GatedSum(nn.Module):
    """A sum over the children, gated by the parent.

    x(v) = W x_dst(v) + sigmoid(G x_dst(v)) * sum of x_src(u) over the children u of v
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, width)
        self.gate = nn.Linear(width, width)

    def forward(self, graph: dgl.DGLGraph, features: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        x_src, x_dst = features  # [sources, width], [destinations, width]
        return self.linear(x_dst) + self.gate(x_dst).sigmoid() * dgl.ops.copy_u_sum(graph, x_src)
