"""Equivariant Subgraph Aggregation Networks (Bevilacqua et al., ICLR 2022).

DS-GNN:   x'(s, .) = GIN_1(subgraph s, x(s, .))
DSS-GNN:  x'(s, .) = GIN_1(subgraph s, x(s, .)) + GIN_2(graph, the mean of x(t, .) over the subgraphs t)
"""

from torch import Tensor, nn

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.builtin.subgraph_gin import SubgraphGINConv, SubgraphGINLayer
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.higher_order.subgraphs import EmbeddedSubgraphs, SamplingParams, SubgraphModel
from ntbench.models.plugins.registration import register_model

_CITATION = "Bevilacqua et al., Equivariant Subgraph Aggregation Networks. ICLR 2022"


class DSSGNNLayer(nn.Module):
    """One layer of DSS-GNN. `within` is GIN_1, and `across` is GIN_2."""

    def __init__(self, params: SamplingParams) -> None:
        super().__init__()
        self.within = SubgraphGINConv(params)
        self.across = SubgraphGINConv(params)

    def forward(self, subgraphs: EmbeddedSubgraphs, x: Tensor) -> Tensor:
        """Map [row_count, width] to the same shape."""
        shared = self.across(subgraphs.original_edges, subgraphs.pool_over_subgraphs(x, mean=True))
        return self.within(subgraphs.subgraph_edges, x) + subgraphs.broadcast_vertices(shared)


@register_model("ds-gnn", space="subgraphs", citation=_CITATION)
class DSGNNModel(SubgraphModel[SamplingParams]):
    """DS-GNN, whose subgraphs exchange no information before the readout."""

    Params = SamplingParams
    layer_class = SubgraphGINLayer

    def get_expressivity_bound(self, graphs: GraphSet, params: SamplingParams) -> ExpressivityBound:
        # Marking also bounds ego nets, because a mark determines the distances to it (Zhang et al., ICML 2023).
        return ExpressivityBound("deleted-wl" if params.policy == "deletion" else "marked-wl", graphs)


@register_model("dss-gnn", space="subgraphs", citation=_CITATION)
class DSSGNNModel(SubgraphModel[SamplingParams]):
    """DSS-GNN, whose subgraphs exchange information in every layer."""

    Params = SamplingParams
    layer_class = DSSGNNLayer
    exact_test = "3-wl"
