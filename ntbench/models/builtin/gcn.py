"""GCN (Kipf and Welling, ICLR 2017). N[v] holds v and its in-neighbors or children, and d(v) is the size of N[v].

    on graphs: x'(v) = W * sum of x(u) / sqrt(d(u) d(v)) over u in N[v]
    on trees:  x'(v) = W * sum of x(u) / d(v)            over u in N[v]

The two differ because DGL takes d(u) to be the out-degree of u, which in a DAG only measures how much was merged.
"""

from torch import nn

from ntbench.backend import dgl
from ntbench.models.plugins.registration import register_backbone


def build_symmetric_gcn_conv(width: int) -> nn.Module:
    return dgl.nn.GraphConv(width, width, norm="both")


@register_backbone(
    "gcn",
    citation="Kipf and Welling, Semi-Supervised Classification with Graph Convolutional Networks. ICLR 2017",
    on_graphs=build_symmetric_gcn_conv,
    self_loops=True,
    edge_rows=False,
)
def build_mean_gcn_conv(width: int) -> nn.Module:
    return dgl.nn.GraphConv(width, width, norm="right")
