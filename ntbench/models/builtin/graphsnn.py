"""GraphSNN (Wijesinghe and Wang, ICLR 2022).

The overlap of an edge (u, v) is the intersection of the closed neighborhoods of u and v. With n vertices and m edges:

    w(v, u) = m / (n (n - 1)) * n^overlap_power
    A(v, u) = w(v, u) / sum of w(v, u') over the in-neighbors u'
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.core.params import Norm
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.neural.options import BackboneParams
from ntbench.models.nn.graph_batch import GraphBatcher
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.plugins.registration import register_model
from ntbench.structure.overlaps import compute_overlap_sizes


class GraphSNNParams(BackboneParams):
    """The hyperparameters of `graphsnn`."""

    overlap_power: Annotated[float, Field(gt=0, le=10)] = 1.0


class GraphSNNConv(nn.Module):
    """Sums over the in-neighbors u, with the structural coefficients A in `block.edata["overlap"]`.

    x'(v) = MLP(gamma * (1 + sum of A(v, u)) * x(v) + sum of (1 + A(v, u)) * x(u))
    """

    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        self.mlp = build_level_mlp(width, norm)
        self.gamma = nn.Parameter(torch.ones(1))

    def forward(self, block: DGLGraph, features: tuple[Tensor, Tensor]) -> Tensor:
        x_src, x_dst = features  # [src_count, width], [dst_count, width]
        coefficients = block.edata["overlap"].to(x_src)  # [edge_count, 1]
        self_term = self.gamma * (1 + dgl.ops.copy_e_sum(block, coefficients)) * x_dst
        return self.mlp(self_term + dgl.ops.u_mul_e_sum(block, x_src, 1 + coefficients))


@register_model(
    "graphsnn",
    space="graphsnn",
    citation="Wijesinghe and Wang, A New Perspective on How Graph Neural Networks Go Beyond "
    "Weisfeiler-Lehman. ICLR 2022",
)
class GraphSNNModel(GraphModel[GraphSNNParams]):
    """A stack of `GraphSNNConv` layers, with coefficients that are computed in `create_batcher`."""

    BaseParams = GraphSNNParams
    backbone = Backbone.from_factory(GraphSNNConv, activate=False, edge_rows=False)

    def get_batcher_structure(self, params: GraphSNNParams) -> float:
        return params.overlap_power

    def create_batcher(self, graphs: GraphSet, structure: float) -> GraphBatcher:
        coefficients = _compute_coefficients(graphs, overlap_power=structure)
        return GraphBatcher(graphs.without_edge_features(), {"overlap": coefficients[:, None]})

    def get_layer_bound(self, graphs: GraphSet, params: GraphSNNParams) -> ExpressivityBound:
        overlap_sizes = np.column_stack(compute_overlap_sizes(graphs))
        edge_features = Features.from_columns(len(graphs.neighbours), overlap_sizes, None)
        return ExpressivityBound("wl", replace(graphs, edge_features=edge_features))


def _compute_coefficients(graphs: GraphSet, overlap_power: float) -> np.ndarray:
    """Return A(v, u) for each arc from u to v."""
    n, m = compute_overlap_sizes(graphs)
    _, destinations = graphs.get_arcs()
    w = m / np.maximum(n * (n - 1), 1) * n**overlap_power
    w_sums = np.bincount(destinations, weights=w)[destinations]
    return np.divide(w, w_sums, out=np.zeros_like(w), where=w > 0)
