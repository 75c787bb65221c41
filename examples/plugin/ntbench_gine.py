"""GINE as a backbone. Its `forward` requires a third argument, so ntbench passes it the embedded edge features."""

import dgl
from torch import nn

import ntbench


@ntbench.register_backbone("gine", citation="Hu et al., Strategies for Pre-training Graph Neural Networks. ICLR 2020")
def build_gine(width: int) -> nn.Module:
    mlp = nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width))
    return dgl.nn.GINEConv(mlp, learn_eps=True)
