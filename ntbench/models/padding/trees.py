"""Padded batches of neighborhood trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ntbench.backend import DGLGraph, build_heterograph
from ntbench.models.nn.graph_batch import GraphBatch
from ntbench.models.padding.features import FeatureTable, FeatureTables
from ntbench.models.padding.graphs import GraphPadder
from ntbench.models.padding.padder import Fields, Padder
from ntbench.models.padding.ragged import RaggedBatches
from ntbench.trees.batch import get_level_relation
from ntbench.trees.batch_kernels import allocate_scratch, extract_batches
from ntbench.trees.dag import Dag


class TreeBatch(NamedTuple):
    """The input of a network on trees. Multiplicities are 0 for the padding, or None if there is none."""

    graph: DGLGraph  # as in `Dag.heterograph`, but its tables of features are not needed
    label_table: tuple[Tensor, ...]
    edge_table: tuple[Tensor, ...]
    closures: Tensor | None  # the closure label of each row of `label_table`, if the DAG has them
    node_multiplicities: Sequence[Tensor | None]  # by level
    item_multiplicities: Tensor | None = None


class TwoStageBatch(NamedTuple):
    """The input of a network on trees that has a graph stage."""

    trees: DGLGraph | TreeBatch  # those of the input vertices of `graphs`, in the same order
    graphs: GraphBatch


class TreePadder(Padder):
    """Pads the trees of graphs, or of vertices if the task level is not "graph".

    The axes are named like the node and edge types of the heterograph.
    """

    def __init__(self, dag: Dag, tables: FeatureTables) -> None:
        self._dag = dag
        self._relations = [get_level_relation(level) for level in range(dag.config.depth + 1)]
        self._label_table = tables.vertices
        self._closure_table = None
        if dag.vertex_labels is not None and dag.closures is not None:
            self._label_table = FeatureTable(tables.vertices.gather_rows(tables.copy_to_device(dag.vertex_labels)))
            self._closure_table = FeatureTable(tables.copy_to_device(dag.closures))
        self._edge_table = tables.edges if dag.data.edge_features.num_columns else None

    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        dag = self._dag
        vertices, item_index = items, np.arange(len(items))
        if dag.data.level == "graph":
            vertices, item_index = dag.data.get_graph_vertices(items)
        vertex_offsets = np.searchsorted(item_index, np.r_[0, batch_sizes.cumsum()])
        batches = RaggedBatches()
        batches.add_axis("items", batch_sizes)
        batches.add_multiplicities("items.multiplicity", "items")
        batches.add_axis("vertices", np.diff(vertex_offsets))
        batches.add_destinations("vertices.item", "vertices", item_index, "items", is_global=True)
        self.add_trees(batches, "vertices", vertices)
        return batches

    def add_trees(self, batches: RaggedBatches, vertex_axis: str, vertices: np.ndarray) -> None:
        """Add the trees of `vertices` to `batches`. They are the elements of its axis `vertex_axis`."""
        dag = self._dag
        vertex_offsets = np.r_[0, batches.axes[vertex_axis].sizes.cumsum()]
        arrays = dag.labels, dag.levels, dag.offsets, dag.children
        scratch = allocate_scratch(dag.num_nodes, dag.num_edges, dag.num_labels)
        roots = dag.pooled_roots.take(vertices, axis=0)
        bounds, node_ids, edge_ids, sources, destinations, child_rows, root_rows = extract_batches(
            arrays, roots, vertex_offsets, dag.config.depth, scratch
        )
        # These are [node, edge or child, level, batch].
        sizes = np.diff(bounds).transpose(1, 2, 0)
        totals = bounds[:, :, -1:]
        starts = (totals.cumsum(axis=0) - totals + bounds).transpose(1, 2, 0)

        node_types = [parent_type for _, _, parent_type in self._relations]
        labels = dag.labels.take(node_ids).astype(np.int64)
        edge_labels = dag.edge_labels.take(edge_ids).astype(np.int64) if self._edge_table else None
        for level, (child_type, edge_type, parent_type) in enumerate(self._relations):
            # A network skips an empty level, whose weights then get no update.
            batches.add_axis(parent_type, sizes[0, level], starts[0, level], is_optional=level > 0)
            batches.add_values(f"{parent_type}.label", parent_type, labels)
            if level == 0:
                continue
            batches.add_multiplicities(f"{parent_type}.multiplicity", parent_type)
            batches.add_axis(edge_type, sizes[1, level], starts[1, level], is_optional=True)
            batches.add_axis(child_type, sizes[2, level], starts[2, level], is_optional=True)
            batches.add_sources(f"{child_type}.row", child_type, child_rows, *node_types[:level])
            batches.add_sources(f"{edge_type}.source", edge_type, sources, child_type)
            batches.add_destinations(f"{edge_type}.destination", edge_type, destinations, parent_type)
            if edge_labels is not None:
                batches.add_values(f"{edge_type}.label", edge_type, edge_labels)
        batches.add_sources("vertices.roots", vertex_axis, root_rows.reshape(roots.shape), *node_types)

    def assemble(self, fields: Fields) -> TreeBatch:
        node_types = [parent_type for _, _, parent_type in self._relations]
        dag_labels = [fields[f"{node_type}.label"] for node_type in node_types]
        label_table, labels = self._label_table.select(dag_labels)
        closures = None
        if self._closure_table is not None:
            (closures,), _ = self._closure_table.select(dag_labels)
        nodes = {
            node_type: (len(level_labels), {"label": level_labels})
            for node_type, level_labels in zip(node_types, labels, strict=True)
        }
        roots = fields["vertices.roots"]
        vertex_data = {"roots": roots}
        if "vertices.item" in fields:  # A graph stage pools the vertices itself.
            vertex_data["graph"] = fields["vertices.item"]
        nodes["vertices"] = len(roots), vertex_data
        nodes["graphs"] = len(fields["items.multiplicity"]), {}

        edge_table: tuple[Tensor, ...] = ()
        edge_data: list[dict[str, Tensor]] = [{} for _ in self._relations[1:]]
        if self._edge_table:
            edge_labels = [fields[f"{edge_type}.label"] for _, edge_type, _ in self._relations[1:]]
            edge_table, edge_rows = self._edge_table.select(edge_labels)
            edge_data = [{"label": level_labels} for level_labels in edge_rows]
        relations = {}
        for relation, level_edge_data in zip(self._relations[1:], edge_data, strict=True):
            child_type, edge_type, _ = relation
            child_rows = fields[f"{child_type}.row"]
            nodes[child_type] = len(child_rows), {"row": child_rows}
            relations[relation] = fields[f"{edge_type}.source"], fields[f"{edge_type}.destination"], level_edge_data

        multiplicities = [fields.get(f"{node_type}.multiplicity") for node_type in node_types]
        graph = build_heterograph(nodes, relations)
        return TreeBatch(graph, label_table, edge_table, closures, multiplicities, fields["items.multiplicity"])


class TwoStagePadder(Padder):
    """Pads the batches of `graph_padder`, together with the trees of their input vertices."""

    def __init__(self, tree_padder: TreePadder, graph_padder: GraphPadder) -> None:
        self._tree_padder = tree_padder
        self._graph_padder = graph_padder

    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        batches = self._graph_padder.extract(items, batch_sizes)
        vertices = batches.fields["vertices.id"]
        self._tree_padder.add_trees(batches, vertices.axis, vertices.values)
        return batches

    def assemble(self, fields: Fields) -> TwoStageBatch:
        return TwoStageBatch(self._tree_padder.assemble(fields), self._graph_padder.assemble(fields))
