"""DAG-MLP on marked trees. x_s(v) is the root embedding of v's tree when vertex s has a label of its own.

    y(s)   = MLP(linear(x_s(v) pooled over v))
    output = linear(y(s) pooled over s)

The trees of all marks share one DAG, in which the trees that do not contain a marked vertex are stored only once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph
from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.builtin.dag_mlp import DAG_MLP_BACKBONE
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.higher_order.model import HigherOrderModel, HigherOrderParams
from ntbench.models.neural.tree_model import CITATION
from ntbench.models.neural.tree_network import TreeNetwork
from ntbench.models.nn.heads import ReadoutHead
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.plugins.registration import register_model
from ntbench.structure.permutations import permute_within_ranges
from ntbench.structure.subgraph_bags import add_empty_marks, build_subgraph_bag
from ntbench.trees.build import build_dag
from ntbench.trees.config import DagConfig, Redundancy, SizeLimit
from ntbench.trees.dag import Dag

_BYTES_PER_MARKED_VERTEX = 12
_BYTES_PER_MARKED_ARC = 8


class MarkedDagMLPParams(HigherOrderParams, SizeLimit):
    """The hyperparameters of `marked-dag-mlp`."""

    k: Redundancy = 1
    closure_labels: bool = False


class MarkedTreeBatch(NamedTuple):
    """The trees of some marked copies of graphs."""

    trees: DGLGraph  # has one graph per mark
    item_index: Tensor  # [mark_count]: the output row that each mark is pooled into, in ascending order


@dataclass(frozen=True, eq=False)
class MarkedTreeDataset:
    """The graphs of a dataset and the DAG of their marked copies. It implements `HigherOrderDataset`."""

    data: GraphSet
    dag: Dag  # its graph s is the copy in which vertex s is marked
    row_counts: np.ndarray
    copy_index: np.ndarray  # [vertex_count]: the graph of `dag` for each vertex; the identity unless permuted

    @property
    def nbytes(self) -> int:
        copies = self.dag.data
        copy_bytes = _BYTES_PER_MARKED_VERTEX * copies.num_vertices + _BYTES_PER_MARKED_ARC * len(copies.neighbours)
        return self.dag.nbytes + copy_bytes

    def collate(self, marked_vertices: np.ndarray, item_index: np.ndarray) -> MarkedTreeBatch:
        return MarkedTreeBatch(self.dag.heterograph(self.copy_index[marked_vertices]), torch.from_numpy(item_index))


class MarkedDagMLPNetwork(nn.Module):
    """Runs DAG-MLP on each marked copy, and pools the results over the marks."""

    def __init__(self, encoding: Encoding, output_size: int, params: MarkedDagMLPParams) -> None:
        super().__init__()
        tree_params = params.model_copy(update={"dropout": 0, "mlp_head": False})
        self.trees = TreeNetwork(DAG_MLP_BACKBONE, encoding, params.width, tree_params)
        self.mlp = build_level_mlp(params.width, params.norm)
        self.head = ReadoutHead(params.model_copy(update={"readout": "last"}), output_size)

    def forward(self, batch: MarkedTreeBatch) -> Tensor:
        """Map `batch` to [item_count, output_size]."""
        y = self.mlp(self.trees(batch.trees))  # [mark_count, width]
        item_count = int(batch.item_index[-1]) + 1
        return self.head([y], torch.arange(len(y))[:, None], batch.item_index, item_count)


@register_model("marked-dag-mlp", space="marked-dag-mlp", citation=f"{CITATION}, on marked trees")
class MarkedDagMLPModel(HigherOrderModel[MarkedDagMLPParams, MarkedTreeDataset, MarkedTreeBatch]):
    """DAG-MLP on one marked copy of the graph per vertex."""

    Params = MarkedDagMLPParams

    def structure(self, params: MarkedDagMLPParams) -> DagConfig:
        return DagConfig.from_params(params)

    def prepare(self, graphs: GraphSet, structure: DagConfig) -> MarkedTreeDataset:
        dag = build_dag(build_subgraph_bag(graphs).copies, threads=1, **structure.model_dump())
        row_counts = dag.count_reachable_nodes(dag.data.graph_offsets[graphs.graph_offsets])
        return MarkedTreeDataset(add_empty_marks(graphs), dag, row_counts, np.arange(graphs.num_vertices))

    def get_expressivity_bound(self, graphs: GraphSet, params: MarkedDagMLPParams) -> ExpressivityBound:
        return ExpressivityBound("marked-nt", graphs, params.model_dump(include={"k", "depth", "closure_labels"}))

    def iter_permuted(
        self, graphs: GraphSet, params: MarkedDagMLPParams, rng: np.random.Generator
    ) -> Iterator[MarkedTreeDataset]:
        prepared = next(super().iter_permuted(graphs, params, rng))
        while True:
            dag = prepared.dag.permute(rng)
            yield replace(prepared, dag=dag, copy_index=permute_within_ranges(graphs.graph_offsets, rng))

    def collate_graphs(self, prepared: MarkedTreeDataset, graphs: np.ndarray) -> MarkedTreeBatch:
        vertices, graph_index = prepared.data.get_graph_vertices(graphs)
        return prepared.collate(vertices, graph_index)

    def collate_vertices(
        self, prepared: MarkedTreeDataset, vertices: np.ndarray, params: MarkedDagMLPParams
    ) -> MarkedTreeBatch:
        return prepared.collate(vertices, np.arange(len(vertices)))

    def build_network(self, encoding: Encoding, output_size: int, params: MarkedDagMLPParams) -> MarkedDagMLPNetwork:
        return MarkedDagMLPNetwork(encoding, output_size, params)

    def count_activations_per_row(self, params: MarkedDagMLPParams) -> int:
        return params.width
