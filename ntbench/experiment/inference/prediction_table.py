"""The table that `predict` returns: ids, predictions, and every row and column of the input."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import InputTable
from ntbench.data.schema.split_attachment import get_item_rows
from ntbench.data.tasks.task import Task
from ntbench.experiment.inference.ensemble import EnsemblePrediction

_ID_COLUMNS = ("id", "smiles", "graph", "source", "target")
_PROBLEM_COLUMN = "problem"
_INPUT_PREFIX = "input_"


def build_prediction_table(
    graphs: GraphSet, prediction: EnsemblePrediction, task: Task, unseen_counts: np.ndarray
) -> pd.DataFrame:
    """Return one row per item of `graphs` and per skipped input row, in input order."""
    frame = pd.DataFrame(_get_id_columns(graphs) | _get_prediction_columns(prediction, task))
    frame["unseen_labels"] = unseen_counts
    frame = _index_by_input_row(frame, graphs)
    frame = _append_input_columns(frame, graphs.provenance.input_tables.get(graphs.level, {}))
    return frame.sort_index().reset_index(drop=True)


def _get_id_columns(graphs: GraphSet) -> dict[str, list[Any]]:
    """Return the columns that identify each item, with the input's ids or else zero-based indices."""
    graph_ids = graphs.provenance.graph_ids
    if graph_ids is None:
        graph_ids = np.arange(len(graphs))

    columns = {}
    if graphs.level == "graph":
        columns["id"] = graph_ids.tolist()
        if graphs.smiles:
            columns["smiles"] = list(graphs.provenance.input_smiles or graphs.smiles)
        return columns

    if len(graphs) > 1:
        columns["graph"] = graph_ids[graphs.get_item_graphs(np.arange(graphs.num_items))].tolist()
    vertex_ids = _get_vertex_ids(graphs)
    if graphs.edge_items:
        sources, destinations = graphs.edge_items.endpoints.T
        columns["source"] = vertex_ids[sources].tolist()
        columns["target"] = vertex_ids[destinations].tolist()
    else:
        columns["id"] = vertex_ids.tolist()
    return columns


def _get_vertex_ids(graphs: GraphSet) -> np.ndarray:
    """Return the input's vertex ids, or else the index of each vertex within its graph."""
    if graphs.provenance.vertex_ids is not None:
        return graphs.provenance.vertex_ids
    vertices = np.arange(graphs.num_vertices)
    return vertices - graphs.graph_offsets[graphs.get_vertex_graphs(vertices)]


def _get_prediction_columns(prediction: EnsemblePrediction, task: Task) -> dict[str, np.ndarray]:
    """Return the columns `prediction` and `spread` of each target, and the probability of each class."""
    columns = {}
    if task.classes:
        class_indices = prediction.mean.argmax(axis=1)
        columns["prediction"] = np.array(task.classes, dtype=object)[class_indices]
        columns["spread"] = prediction.std[np.arange(len(class_indices)), class_indices]
        for class_name, probabilities in zip(task.classes, prediction.mean.T, strict=True):
            columns[f"p_{class_name}"] = probabilities
        return columns

    for target_index, target_name in enumerate(task.columns):
        suffix = f"_{target_name}" if len(task.columns) > 1 else ""
        columns[f"prediction{suffix}"] = prediction.mean[:, target_index]
        columns[f"spread{suffix}"] = prediction.std[:, target_index]
    return columns


def _index_by_input_row(frame: pd.DataFrame, graphs: GraphSet) -> pd.DataFrame:
    """Index the items by their input rows, and add a row with a `problem` and no prediction for each skipped graph."""
    skipped = graphs.provenance.skipped
    if graphs.level != "graph" or not skipped:
        return frame.set_axis(get_item_rows(graphs))

    skipped_rows = pd.DataFrame(skipped, columns=["position", "id", "smiles", _PROBLEM_COLUMN]).set_index("position")
    if "smiles" not in frame:
        skipped_rows = skipped_rows.drop(columns="smiles")
    input_row_count = len(frame) + len(skipped_rows)
    predicted_rows = frame.astype({"unseen_labels": "Int64"})  # nullable, because skipped rows have no count
    predicted_rows.index = np.setdiff1d(np.arange(input_row_count), skipped_rows.index)
    return pd.concat([predicted_rows, skipped_rows])


def _append_input_columns(frame: pd.DataFrame, input_table: InputTable) -> pd.DataFrame:
    """Append the columns of `input_table` to `frame`, which is indexed by input row.

    An input column that is named like an output column gets a prefix, unless the output has it already as an id.
    """
    output_names = {*frame.columns, _PROBLEM_COLUMN}
    columns: InputTable = {}
    for name, texts in input_table.items():
        row_texts = texts[frame.index]
        if name in _ID_COLUMNS and name in frame and frame[name].astype(str).tolist() == row_texts.tolist():
            continue
        column_name = _prefix_name(name, {*output_names, *input_table, *columns}) if name in output_names else name
        columns[column_name] = row_texts
    return pd.concat([frame, pd.DataFrame(columns, index=frame.index)], axis=1)


def _prefix_name(name: str, existing_names: Collection[str]) -> str:
    while name in existing_names:
        name = _INPUT_PREFIX + name
    return name
