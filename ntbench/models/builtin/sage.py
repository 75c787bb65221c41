"""GraphSAGE (Hamilton, Ying and Leskovec, NeurIPS 2017), over all in-neighbors or children u, without sampling.

mean: x'(v) = W_1 x(v) + W_2 * mean of x(u)
pool: x'(v) = W_1 x(v) + W_2 * maximum of ReLU(W_3 x(u) + b)
"""

from typing import Literal

from torch import nn

from ntbench.backend import dgl
from ntbench.models.plugins.registration import register_backbone


@register_backbone(
    "sage",
    space="sage",
    citation="Hamilton et al., Inductive Representation Learning on Large Graphs. NeurIPS 2017",
    edge_rows=False,
)
def build_sage_conv(width: int, aggregator: Literal["mean", "pool"] = "mean") -> nn.Module:
    return dgl.nn.SAGEConv(width, width, aggregator)
