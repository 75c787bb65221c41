"""A backbone's network on merged neighborhood trees, as one `HeteroGraphConv` step per level of the DAG.

    x_0(v) = MLP_0(label of v)
    x(v)   = x_0(v)                                   on level 0
    x(v)   = layer_i(x of v's children, x_0(v))       on level i

Graph layers, positional encodings and a virtual node would prevent merging, so they follow the trees in a *graph
stage*. Its input for a vertex is the sum of x over the roots of the vertex's pooled trees.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.backend import (
    DGLGraph,
    HeteroGraphConv,
    get_edge_data,
    get_node_count,
    get_node_data,
    get_relation_graph,
    has_node_data,
    is_batched,
)
from ntbench.data.graphs.encoding import Encoding
from ntbench.errors import NtbenchError
from ntbench.models.core.params import Architecture
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.network import BackboneNetwork, takes_indexed_rows
from ntbench.models.neural.options import get_common_values
from ntbench.models.nn import ops
from ntbench.models.nn.batch_norm import weight_batch_statistics
from ntbench.models.nn.blocks import ClosureEncoder
from ntbench.models.nn.hooks import has_hooks
from ntbench.models.nn.messages import SourceRows
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.nn.row_buffer import BufferRows, RowBuffer
from ntbench.models.padding.trees import TreeBatch, TwoStageBatch
from ntbench.trees.batch import get_level_relation


class TreeNetwork(BackboneNetwork):
    """A backbone's network on trees. Its input is the result of `Dag.heterograph`, unless it has a graph stage.

    A layer whose class sets `takes_indexed_rows` may get `BufferRows` and `IndexedRows` instead of tensors. It must
    pass them to `add_messages`, exactly once.
    """

    def __init__(self, backbone: Backbone, encoding: Encoding, output_size: int, architecture: Architecture) -> None:
        super().__init__(backbone, encoding, output_size, architecture, tree_layer_count=architecture.depth)
        width = architecture.width
        has_closure_labels = get_common_values(architecture).get("closure_labels", False)
        self.embed_closures = ClosureEncoder(width) if has_closure_labels else None
        # Without graph layers, this MLP lets the additions of the graph stage interact with each vertex's trees.
        needs_mlp = self.options.has_graph_stage and not self.layers
        self.vertex_mlp = build_level_mlp(width, architecture.norm) if needs_mlp else None

    def _register_tree_layers(self, layers: list[nn.Module]) -> None:
        self.steps = nn.ModuleList()
        for level, layer in enumerate(layers, start=1):
            _, edge_type, _ = get_level_relation(level)
            self.steps.append(HeteroGraphConv({edge_type: layer}, aggregate=_get_only_output))

    def _count_pooled_depths(self) -> int:
        return super()._count_pooled_depths() if self.options.has_graph_stage else self.architecture.num_pooled_depths

    def forward(self, batch: DGLGraph | TreeBatch | TwoStageBatch) -> Tensor:
        """Map `Dag.heterograph(graphs)`, a padded batch, or a batch with a graph stage, to [item_count, outputs]."""
        if isinstance(batch, TwoStageBatch):
            return self._predict_in_two_stages(batch)
        trees = self._read_trees(batch)
        x = self._embed_nodes(trees)
        roots = get_node_data(trees.graph, "vertices", "roots")
        graph_index = get_node_data(trees.graph, "vertices", "graph")
        with weight_batch_statistics(trees.item_multiplicities):
            return self.head([x], roots, graph_index, get_node_count(trees.graph, "graphs"))

    def embed_vertices(self, batch: DGLGraph | TreeBatch) -> Tensor:
        """Return x at the roots of each vertex's trees as [vertex_count, pooled depths, width], shallowest first."""
        trees = self._read_trees(batch)
        roots = get_node_data(trees.graph, "vertices", "roots")
        return ops.gather_rows(self._embed_nodes(trees), roots.flatten()).unflatten(0, roots.shape)

    def _predict_in_two_stages(self, batch: TwoStageBatch) -> Tensor:
        trees, graphs = batch
        x = self.embed_vertices(trees).sum(dim=1)
        if self.vertex_mlp is None:
            return self._predict_from_vertices(x, graphs)
        x = self._add_virtual_node(0, self._add_positions(x, graphs), graphs)
        with weight_batch_statistics(graphs.inputs.multiplicities):
            x = x + self.vertex_mlp(x)
        return self.head.predict_items([x], graphs)

    def _embed_nodes(self, batch: TreeBatch) -> Tensor:
        """Return x for all DAG nodes as [node_count, width], ordered by level."""
        graph = batch.graph
        labels = [get_node_data(graph, get_node_type(level), "label") for level in range(len(self.steps) + 1)]
        level_sizes = [level_labels.shape[0] for level_labels in labels]
        x_0 = ops.select_row_ranges(self._embed_labels(batch), labels)
        edge_embeddings = self.embed_edges(*batch.edge_table) if self.embed_edges else None

        x = RowBuffer(sum(level_sizes), ops.to_tensor(x_0[0]))
        for level in range(1, len(level_sizes)):
            if level_sizes[level]:
                with weight_batch_statistics(batch.node_multiplicities[level]):
                    x.append(self._apply_level(graph, level, x, x_0[level], edge_embeddings))
        return x.get_all_rows()

    def _embed_labels(self, batch: TreeBatch) -> Tensor:
        """Return x_0 for each row of `batch.label_table`."""
        x = self.embed(*batch.label_table)
        if self.embed_closures is None:
            return x
        if self.embed.random_ids:
            # A vertex has one row per closure pair, and each row got its own random ids. All take those of the first.
            vertex_labels = get_node_data(batch.graph, "labels", "vertex_label").numpy()
            _, first_rows, inverse = np.unique(vertex_labels, return_index=True, return_inverse=True)
            x = ops.gather_rows(x, torch.from_numpy(first_rows[inverse]))
        return x + self.embed_closures(batch.closures)

    def _apply_level(
        self, graph: DGLGraph, level: int, x: RowBuffer, x_dst: ops.Rows, edge_embeddings: Tensor | None
    ) -> Tensor:
        """Return x for the nodes of `level`. `x` holds the lower levels, and `x_dst` is x_0 of this one."""
        step = self.steps[level - 1]
        relation = get_level_relation(level)
        child_type, edge_type, parent_type = relation
        level_graph = get_relation_graph(graph, relation)
        block = self.backbone.prepare_block(level_graph, self.embed.tensor_template.device)
        child_rows = get_node_data(graph, child_type, "row")

        is_indexed = isinstance(x_dst, ops.IndexedRows) and not self.backbone.self_loops and _takes_indexed_rows(step)
        x_src: SourceRows = BufferRows(x, child_rows)
        if not is_indexed:
            x_dst = ops.to_tensor(x_dst)
            x_src = self.backbone.build_source_features(x.take(child_rows), x_dst)
        edge_labels = None if edge_embeddings is None else get_edge_data(level_graph, "label")
        edge_arguments = self._build_edge_arguments(block, edge_embeddings, edge_labels, is_indexed)
        outputs = step(block, ({child_type: x_src}, {parent_type: x_dst}), {edge_type: edge_arguments})
        return self._postprocess_output(level - 1, outputs[parent_type], x_dst)

    def _read_trees(self, batch: DGLGraph | TreeBatch) -> TreeBatch:
        """Return `batch` with its feature tables, if it matches the architecture."""
        if isinstance(batch, TreeBatch):
            return batch
        architecture = self.architecture
        if not self._matches_architecture(batch):
            raise NtbenchError(
                f"This {type(self).__name__} expects the result of `dag.heterograph(graphs)`, without `dgl.batch`, for "
                f"a DAG built with depth={architecture.depth}, readout='{architecture.readout}' and "
                f"closure_labels={self.embed_closures is not None}."
            )
        return TreeBatch(
            graph=batch,
            label_table=_get_feature_table(batch, "labels"),
            edge_table=_get_feature_table(batch, "edge_labels") if self.embed_edges else (),
            closures=get_node_data(batch, "labels", "closure") if self.embed_closures else None,
            node_multiplicities=[None] * (len(self.steps) + 1),
        )

    def _matches_architecture(self, batch: DGLGraph) -> bool:
        if not isinstance(batch, DGLGraph) or "vertices" not in batch.ntypes or is_batched(batch):
            return False
        return (
            len(batch.etypes) == self.architecture.depth
            and get_node_data(batch, "vertices", "roots").shape[1] == self.architecture.num_pooled_depths
            and has_node_data(batch, "labels", "closure") == (self.embed_closures is not None)
        )


def get_node_type(level: int) -> str:
    _, _, parent_type = get_level_relation(level)
    return parent_type


def _takes_indexed_rows(step: HeteroGraphConv) -> bool:
    (layer,) = step.mod_dict.values()
    return takes_indexed_rows(layer) and not has_hooks(step)


def _get_feature_table(batch: DGLGraph, node_type: str) -> tuple[Tensor, Tensor]:
    return get_node_data(batch, node_type, "categories"), get_node_data(batch, node_type, "attributes")


def _get_only_output(outputs: Sequence[Any], node_type: str) -> Any:
    """Aggregate for `HeteroGraphConv`. Each step has one relation, so there is nothing to combine."""
    return outputs[0]
