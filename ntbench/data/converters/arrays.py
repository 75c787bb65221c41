"""The implementation of `GraphSet.from_edges`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.converters.arguments import build_from_arguments, make_argument_column
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

_FEATURE_LEVELS: dict[str, TaskLevel] = {
    "vertex_labels": "vertex",
    "vertex_attributes": "vertex",
    "edge_labels": "edge",
    "edge_attributes": "edge",
}


def from_edges(
    edges: ArrayLike, graph_of_vertex: ArrayLike, targets: ArrayLike | None, name: str = "graphs", **arguments: Any
) -> GraphSet:
    """Build a GraphSet from arrays. `GraphSet.from_edges` documents the arguments."""
    graph_id_values = ColumnValues.from_values("graph_of_vertex", graph_of_vertex)
    vertex_graph_ids = graph_id_values.get_validated_numbers(integer=True).astype(np.int64).ravel()
    graph_ids, graph_index = np.unique(vertex_graph_ids, return_inverse=True)
    edge_values = ColumnValues.from_values("edges", edges)
    edge_array = _validate_edges(edge_values, len(graph_index))

    row_counts = {"vertex": len(graph_index), "edge": len(edge_array)}
    columns = []
    for column_name, level in _FEATURE_LEVELS.items():
        values = arguments.pop(column_name, None)
        if values is not None:
            discrete = column_name.endswith("labels")
            columns.append(make_argument_column(column_name, values, level, row_counts[level], discrete))
    raw_dataset = RawDataset(
        name=name,
        format="arrays",
        graph_index=graph_index,
        edges=edge_array,
        format_edge_location=edge_values.format_location,
        columns=columns,
        target=[],
        target_hint="Pass `targets`.",
        graph_ids=graph_ids,
        vertex_ids=np.arange(len(graph_index)),
    )
    return build_from_arguments(raw_dataset, targets, arguments)


def _validate_edges(values: ColumnValues, vertex_count: int) -> np.ndarray:
    """Return `values` as an int64 array [edges, 2] of vertex indices below `vertex_count`."""
    edges = values.get_validated_numbers(integer=True).astype(np.int64)
    if edges.size and edges.shape[1:] != (2,):
        raise NtbenchError(f"edges must have one (source, destination) pair per row, got the shape {edges.shape}.")
    edges = edges.reshape(-1, 2)
    invalid_rows = np.flatnonzero(((edges < 0) | (edges >= vertex_count)).any(axis=1))
    if len(invalid_rows):
        row = invalid_rows[0]
        raise values.make_error(row, f"{edges[row]} has a vertex index outside 0 to {vertex_count - 1}.")
    return edges
