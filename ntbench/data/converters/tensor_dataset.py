"""Graphs with named tensors on graphs, vertices and edges, which is how DGL and PyTorch Geometric store data."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column, format_target_hint, infer_target_columns
from ntbench.data.schema.fold_assignments import convert_masks_to_subsets
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import MAX_VERTEX_COUNT, RawDataset
from ntbench.data.schema.split_inference import list_split_columns
from ntbench.data.tasks.task import LEVEL_PLURALS, TaskLevel
from ntbench.errors import NtbenchError

TensorKey = tuple[TaskLevel, str]

_INTERNAL_TENSOR_NAMES = {"_ID", "_TYPE", "edge_index", "num_nodes", "batch", "ptr", "n_id", "e_id"}
_MAX_DISCRETE_WIDTH = 32  # A wider integer tensor is a vector of counts or flags.


class GraphArrays(NamedTuple):
    """One graph, or a batch of graphs, as NumPy arrays."""

    vertex_counts: np.ndarray  # [graphs]
    edges: np.ndarray  # [edges, 2] Vertices are numbered across the batch.
    tensors: dict[TensorKey, np.ndarray]


class _RowLayout(NamedTuple):
    """The graph that each row of a concatenated tensor belongs to, by level."""

    source_name: str
    row_graphs: dict[TaskLevel, np.ndarray]

    def format_location(self, level: TaskLevel, row: int) -> str:
        graph = self.row_graphs[level][row]
        graph_location = f"{self.source_name}, graph {graph}"
        if level == "graph":
            return graph_location
        index_in_graph = np.count_nonzero(self.row_graphs[level][:row] == graph)
        return f"{graph_location}, {level} {index_in_graph}"


def build_tensor_dataset(
    batches: list[GraphArrays],
    graph_labels: dict[str, np.ndarray],
    *,
    name: str,
    format_name: str,
    source_name: str,
    infer_target: bool = True,
    allow_unnamed_target: bool = True,
) -> RawDataset:
    """Concatenate `batches`, with a column for each tensor and the split that the masks define.

    Args:
        graph_labels: Further tensors, with one row per graph.
        source_name: The name of the file or dataset in error messages.
        infer_target: Whether to look for a target among the tensors.
        allow_unnamed_target: Whether the only tensor on graphs is the target, whatever its name.
    """
    vertex_counts, edges = _concatenate_graphs(batches, source_name)
    graph_count = len(vertex_counts)
    graph_index = np.arange(graph_count).repeat(vertex_counts)
    layout = _RowLayout(
        source_name, {"graph": np.arange(graph_count), "vertex": graph_index, "edge": graph_index[edges[:, 0]]}
    )

    blocks_by_key: dict[TensorKey, list[np.ndarray]] = {("graph", key): [array] for key, array in graph_labels.items()}
    for batch in batches:
        for key, array in batch.tensors.items():
            blocks_by_key.setdefault(key, []).append(array)
    all_columns = [
        _make_column(tensor_name, level, blocks, layout)
        for (level, tensor_name), blocks in blocks_by_key.items()
        if tensor_name not in _INTERNAL_TENSOR_NAMES
    ]
    masks = [column for column in all_columns if column.name.endswith("_mask")]
    columns = [column for column in all_columns if column not in masks]

    inferred_targets = []
    if infer_target:
        split_columns = list_split_columns(columns, LoadOptions(), name)
        inferred_targets = infer_target_columns(
            [column for column in columns if column not in split_columns],
            one_graph=graph_count == 1,
            allow_unnamed_target=allow_unnamed_target,
        )
    # A floating-point target may still hold classes, so its values decide.
    target_columns = {column: replace(column, discrete=column.discrete or None) for column in inferred_targets}
    return RawDataset(
        name=name,
        format=format_name,
        graph_index=graph_index,
        edges=edges,
        format_edge_location=partial(layout.format_location, "edge"),
        columns=[target_columns.get(column, column) for column in columns],
        target=list(target_columns.values()),
        target_hint=format_target_hint(columns, "Add labels to the graphs, or name a tensor with --target."),
        check_input_leakage=True,
        folds=_convert_masks_to_folds(masks, source_name),
    )


def _concatenate_graphs(batches: list[GraphArrays], source_name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the validated vertex count of each graph, and the edges with vertices numbered across all batches."""
    vertex_counts = np.concatenate([np.empty(0, np.int64), *(batch.vertex_counts for batch in batches)])
    empty_graphs = np.flatnonzero(vertex_counts <= 0)
    if len(empty_graphs):
        raise NtbenchError(f"{source_name}: graph {empty_graphs[0]} has no vertex.")
    total_vertex_count = vertex_counts.sum(dtype=float)  # An integer sum could overflow on a corrupt file.
    if total_vertex_count > MAX_VERTEX_COUNT:
        raise NtbenchError(f"{source_name} has {total_vertex_count:,.0f} vertices; the limit is {MAX_VERTEX_COUNT:,}.")

    edge_blocks = [np.empty((0, 2), np.int64)]
    vertex_offset = 0
    for index, batch in enumerate(batches):
        vertex_count = int(batch.vertex_counts.sum())
        if batch.edges.shape[1:] != (2,) or ((batch.edges < 0) | (batch.edges >= vertex_count)).any():
            raise NtbenchError(
                f"{source_name}: the edges of graph {index} must be pairs of indices of its {vertex_count} vertices."
            )
        edge_blocks.append(batch.edges.astype(np.int64) + vertex_offset)
        vertex_offset += vertex_count
    return vertex_counts, np.concatenate(edge_blocks)


def _make_column(name: str, level: TaskLevel, blocks: list[np.ndarray], layout: _RowLayout) -> Column:
    """Return a column that concatenates the `blocks` of one tensor on first use."""
    blocks = [block for block in blocks if block.ndim > 0 and len(block) > 0]

    def read_values() -> ColumnValues:
        row_shapes = {block.shape[1:] for block in blocks}
        if len(row_shapes) > 1 or sum(map(len, blocks)) != len(layout.row_graphs[level]):
            raise NtbenchError(
                f"{layout.source_name}: '{name}' must have one row of the same size for all {LEVEL_PLURALS[level]}."
            )
        array = np.concatenate(blocks) if blocks else np.empty((0, 0))
        return ColumnValues.from_values(name, array, lambda row: f"{layout.format_location(level, row)}, '{name}'")

    discrete = bool(blocks) and blocks[0].dtype.kind in "biu" and blocks[0][0].size <= _MAX_DISCRETE_WIDTH
    return Column(name, level, read_values, discrete=discrete)


def _convert_masks_to_folds(masks: list[Column], source_name: str) -> tuple[TaskLevel, np.ndarray] | None:
    """Return `RawDataset.folds`, or None without a training mask and a test mask. The validation mask is optional."""

    def find_mask(*names: str) -> Column | None:
        return next((mask for mask in masks if mask.name in names), None)

    train_mask = find_mask("train_mask")
    validation_mask = find_mask("val_mask", "valid_mask")
    test_mask = find_mask("test_mask")
    if train_mask is None or test_mask is None:
        return None
    train = train_mask.values.numbers
    validation = np.zeros(len(train)) if validation_mask is None else validation_mask.values.numbers
    return train_mask.level, convert_masks_to_subsets([train, validation, test_mask.values.numbers], source_name)
