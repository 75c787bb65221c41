"""Plug-ins of the stored experiments. The tests load the copy in the archive, as a user would load an old file."""

import dgl
import torch
from torch import nn

import ntbench


@ntbench.register_backbone("stored-conv")
class EdgeGatedConv(nn.Module):
    """Sum the source rows, each gated by the features of its edge."""

    def __init__(self, width: int):
        super().__init__()
        self.linear = nn.Linear(2 * width, width)

    def forward(self, block, features, edge_features):
        x_src, x_dst = features
        aggregated = dgl.ops.u_mul_e_sum(block, x_src, edge_features.sigmoid())
        return self.linear(torch.cat([x_dst, aggregated], dim=1))


@ntbench.register_model("stored-network", baseline=None)
class EdgeGatedNetwork(nn.Module):
    """Apply one edge-gated sum and a linear output layer."""

    def __init__(self, inputs: int, edge_inputs: int, outputs: int, width: int, level: str):
        super().__init__()
        self.level = level
        self.vertex_encoder = nn.Linear(inputs, width)
        self.edge_encoder = nn.Linear(edge_inputs, width)
        self.output = nn.Linear(width, outputs)

    def forward(self, graph, x, edge_features):
        x = self.vertex_encoder(x)
        x = torch.tanh(x + dgl.ops.u_mul_e_sum(graph, x, self.edge_encoder(edge_features)))
        if self.level == "graph":
            x = dgl.ops.segment_reduce(graph.batch_num_nodes(), x, "mean")
        return self.output(x)
