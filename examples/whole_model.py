"""A whole network, for a model that is not a stack of identical layers. Run it with:

ntbench tune MUTAG --quick --plugin examples/whole_model.py --model appnp
"""

import dgl
import torch
from torch import nn

import ntbench


@ntbench.register_model("appnp", space={"alpha": {"low": 0.05, "high": 0.5}})
class APPNP(nn.Module):
    """An MLP, followed by APPNP's propagation and attention pooling."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int, alpha: float = 0.1) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        self.propagate = dgl.nn.APPNPConv(depth, alpha)
        self.pool = dgl.nn.GlobalAttentionPooling(nn.Linear(width, 1))
        self.classify = nn.Linear(width, outputs)

    def forward(self, graph: dgl.DGLGraph, x: torch.Tensor) -> torch.Tensor:
        """Map a batched `graph` and its features `[vertices, inputs]` to `[graphs, outputs]`."""
        x = self.propagate(graph, self.mlp(x)).relu()
        return self.classify(self.pool(graph, x))
