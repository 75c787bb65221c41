"""The structure-agnostic baseline, which ignores all edges (Errica, Podda, Bacciu and Micheli, ICLR 2020).

output = linear(MLP_1(sum or mean of MLP_0(label of v) over the graph's vertices))
"""

import numpy as np
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl
from ntbench.data.tasks.task import TaskLevel
from ntbench.models.core.params import Norm, Pooling, TrainingParams
from ntbench.models.neural.custom_model import CustomNetworkModel
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.nn.mlp import build_level_mlp, build_rowwise_mlp
from ntbench.models.plugins.registration import register_model


class NoStructureNetwork(nn.Module):
    """Two MLPs, between which the vertices are pooled unless `level` is "vertex"."""

    def __init__(
        self, inputs: int, outputs: int, level: TaskLevel, width: int, pooling: Pooling, norm: Norm, dropout: float
    ) -> None:
        super().__init__()
        self.embed = build_rowwise_mlp(inputs, width, norm)
        self.pool = None
        if level != "vertex":
            self.pool = dgl.nn.SumPooling() if pooling == "sum" else dgl.nn.AvgPooling()
        self.classify = nn.Sequential(build_level_mlp(width, norm), nn.Dropout(dropout), nn.Linear(width, outputs))

    def forward(self, graph: DGLGraph, x: Tensor) -> Tensor:
        """Map [vertex_count, inputs] to [graph_count, outputs], or to [vertex_count, outputs] at level "vertex"."""
        x = self.embed(x)
        if self.pool is not None:
            x = self.pool(graph, x)
        return self.classify(x)


@register_model(
    "no-structure",
    citation="Errica et al., A Fair Comparison of Graph Neural Networks for Graph Classification. ICLR 2020",
)
class NoStructureModel(CustomNetworkModel):
    """A custom network whose vertex batches hold only the requested vertices, instead of their whole graphs."""

    exact_test = "wl"

    def __init__(self) -> None:
        super().__init__(NoStructureNetwork, space={})

    def collate_vertices(self, prepared: GraphBatcher, vertices: np.ndarray, params: TrainingParams) -> GraphBatch:
        return prepared.collate_neighborhoods(vertices, depth=0)
