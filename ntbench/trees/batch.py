"""A batch of trees as a DGL heterograph with one edge type per level. docs/trees.md lists its types and data."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ntbench.backend import DGLGraph, NodeData, Relation, build_heterograph
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.trees.batch_kernels import DagArrays, allocate_scratch, extract_batch


@cache
def get_level_relation(level: int) -> Relation:
    """Return the canonical edge type of `level`: `(source node type, edge type, destination node type)`."""
    return f"children_{level}", f"level_{level}", f"nodes_{level}"


def select_distinct_rows(features: Features, labels: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return `features.get_distinct_rows(labels)`, by counting instead of sorting if the table is small."""
    if features.num_labels > len(labels):
        return features.get_distinct_rows(labels)
    is_used = np.bincount(labels) > 0
    row_indices = is_used.cumsum() - 1
    return features.get_rows(np.flatnonzero(is_used)), row_indices.take(labels)


class DagBatcher:
    """Extracts batches from the arrays of one DAG, in time proportional to the size of the batch.

    It holds the arrays and not the `Dag` that owns it, since a reference cycle would keep an evicted DAG in memory.
    """

    def __init__(
        self,
        data: GraphSet,
        depth: int,
        arrays: DagArrays,
        edge_labels: np.ndarray,
        pooled_roots: np.ndarray,
        closure_table: tuple[np.ndarray, np.ndarray] | None,
    ) -> None:
        self._data = data
        self._depth = depth
        self._arrays = arrays
        self._edge_labels = edge_labels
        self._pooled_roots = pooled_roots
        self._closure_table = closure_table  # `Dag.vertex_labels` and `Dag.closures`
        node_labels, _, _, children = arrays
        label_count = data.vertex_features.num_labels if closure_table is None else len(closure_table[0])
        self._scratch = allocate_scratch(len(node_labels), len(children), label_count)

    def collate_graphs(self, graphs: ArrayLike) -> DGLGraph:
        """Build the heterograph of the trees of `graphs`, with one output per graph."""
        return self._collate(*self._data.get_graph_vertices(graphs))

    def collate_vertices(self, vertices: ArrayLike) -> DGLGraph:
        """Build the heterograph of the trees of `vertices`, with one output per vertex."""
        vertex_indices = self._data.validate_indices(vertices, "vertex")
        return self._collate(vertex_indices, np.arange(len(vertex_indices)))

    def _collate(self, vertices: np.ndarray, graph_index: np.ndarray) -> DGLGraph:
        """Build the heterograph of the trees of `vertices`. `graph_index[i]` is the output that pools `vertices[i]`."""
        bounds, node_ids, node_labels, distinct_labels, edge_ids, sources, destinations, child_rows, root_rows = (
            extract_batch(self._arrays, self._pooled_roots[vertices], self._depth, self._scratch)
        )
        nodes: dict[str, NodeData] = {
            "labels": (len(distinct_labels), self._get_label_data(distinct_labels)),
            "vertices": (len(vertices), {"roots": root_rows.reshape(len(vertices), -1), "graph": graph_index}),
            "graphs": (int(graph_index[-1]) + 1, {}),
        }
        edge_data = {}
        if self._data.edge_features.num_columns:
            edge_table, edge_labels = select_distinct_rows(self._data.edge_features, self._edge_labels[edge_ids])
            edge_data["label"] = edge_labels
            nodes["edge_labels"] = len(edge_table["categories"]), edge_table

        relations = {}
        row_bounds, edge_bounds, child_bounds = bounds.tolist()
        for level in range(self._depth + 1):
            relation = get_level_relation(level)
            child_type, _, parent_type = relation
            rows = slice(row_bounds[level], row_bounds[level + 1])
            nodes[parent_type] = rows.stop - rows.start, {"label": node_labels[rows], "id": node_ids[rows]}
            if level == 0:
                continue
            children = slice(child_bounds[level], child_bounds[level + 1])
            nodes[child_type] = children.stop - children.start, {"row": child_rows[children]}
            edges = slice(edge_bounds[level], edge_bounds[level + 1])
            level_edge_data = {key: values[edges] for key, values in edge_data.items()}
            relations[relation] = sources[edges], destinations[edges], level_edge_data
        return build_heterograph(nodes, relations)

    def _get_label_data(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Return the data of the "labels" nodes for these values of `Dag.labels`."""
        if self._closure_table is None:
            return self._data.vertex_features.get_rows(labels)
        vertex_labels, closures = self._closure_table
        rows = vertex_labels[labels]
        return self._data.vertex_features.get_rows(rows) | {"vertex_label": rows, "closure": closures[labels]}
