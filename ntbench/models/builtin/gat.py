"""GAT (Veličković et al., ICLR 2018). N[v] holds v and its in-neighbors or children. The heads are concatenated.

alpha(v, u) = softmax over u in N[v] of LeakyReLU(a · [W x(v), W x(u)])
x'(v)       = sum of alpha(v, u) W x(u) over u in N[v]
"""

from typing import Annotated

from pydantic import Field
from torch import nn

from ntbench.backend import dgl
from ntbench.errors import NtbenchError
from ntbench.models.plugins.registration import register_backbone


@register_backbone(
    "gat",
    space="gat",
    citation="Veličković et al., Graph Attention Networks. ICLR 2018",
    self_loops=True,
    edge_rows=False,
)
def build_gat_conv(width: int, heads: Annotated[int, Field(ge=1)] = 4) -> nn.Module:
    if width % heads:
        raise NtbenchError(f"GAT's heads should divide its width, got heads={heads} and width={width}.")
    return dgl.nn.GATConv(width, width // heads, heads)
