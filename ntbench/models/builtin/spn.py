"""Shortest Path Networks (Abboud, Dimitrov and Ceylan, LoG 2022)."""

from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.params import Norm
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.nn import ops
from ntbench.models.nn.graph_batch import GraphBatcher
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.plugins.registration import register_model
from ntbench.structure.distances import find_pairs_within


class SPNConv(nn.Module):
    """Sums over the vertices within `hops` edges, whose distances are in `block.edata["distance"]`.

    alpha = softmax(logits)
    x'(v) = MLP((1 + eps) x(v) + sum over i <= hops of alpha_i * sum of x(u) over the u at distance i)
    """

    def __init__(self, width: int, norm: Norm, hops: Annotated[int, Field(ge=1, le=256)] = 3) -> None:
        super().__init__()
        self.mlp = build_level_mlp(width, norm)
        self.eps = nn.Parameter(torch.zeros(1))
        self.logits = nn.Parameter(torch.zeros(hops))

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        x_src, x_dst = features  # [src_count, width], [dst_count, width]
        alpha = ops.gather_rows(self.logits.softmax(0)[:, None], block.edata["distance"].long() - 1)  # [edge_count, 1]
        return self.mlp((1 + self.eps) * x_dst + dgl.ops.u_mul_e_sum(block, x_src, alpha))


@register_model(
    "spn", space="spn", citation="Abboud et al., Shortest Path Networks for Graph Property Prediction. LoG 2022"
)
class SPNModel(GraphModel[Any]):  # the type of its `Params` is created at run time, with `hops` from `SPNConv`
    """A stack of `SPNConv` layers, on graphs that have an edge between all vertices within `hops` of each other."""

    backbone = Backbone.from_factory(SPNConv, activate=False, edge_rows=False)
    exact_test = "spd-wl"

    def get_batcher_structure(self, params: Any) -> int:
        return params.hops

    def create_batcher(self, graphs: GraphSet, structure: int) -> GraphBatcher:
        edge_offsets, sources, distances = find_pairs_within(graphs, structure)
        multi_hop_graphs = replace(graphs, edge_offsets=edge_offsets, neighbours=sources).without_edge_features()
        return GraphBatcher(multi_hop_graphs, {"distance": distances})
