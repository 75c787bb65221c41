"""Aligning new graphs with the feature columns and task that a model was trained on."""

import os
from dataclasses import replace
from typing import Unpack

import numpy as np

from ntbench.data.catalog.loader import load_dataset
from ntbench.data.converters.smiles import from_smiles
from ntbench.data.graphs.array_ops import label_components
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import FeatureColumn, InputTable
from ntbench.data.schema.categories import MIN_TEXT_CODE, match_categories
from ntbench.data.schema.column_roles import INPUT_OPTION
from ntbench.data.schema.column_values import is_integral
from ntbench.data.schema.columns import ColumnSelectionError
from ntbench.data.schema.options import LoadKeywordsWithoutFeatures
from ntbench.errors import NtbenchError
from ntbench.experiment.inference.stored_spellings import get_feature_rows, restore_stored_spellings

_MAX_LISTED_COLUMNS = 10
_UNSEEN_CATEGORY = MIN_TEXT_CODE - 1  # no integer or text has this code


def load_for_prediction(
    data: str | os.PathLike[str], training_data: GraphSet, **options: Unpack[LoadKeywordsWithoutFeatures]
) -> GraphSet:
    """Load `data` without a target, and with the feature columns and load options of `training_data`."""
    inputs = training_data.provenance.inputs
    qualified_names = [f"{level}.{column.name}" for level, columns in inputs.items() for column in columns]
    options |= {"target": (), "inputs": qualified_names, "directed": training_data.directed}
    options["decimal_mark"] = options.get("decimal_mark") or training_data.provenance.decimal_mark
    if training_data.smiles:
        options["keep_fragments"] = training_data.provenance.keeps_fragments
    try:
        return _load_with_graph_column(data, training_data.provenance.graph_column, options)
    except ColumnSelectionError as error:
        if error.option != INPUT_OPTION:
            raise
        # The user did not pass --input, so the message names the model's columns instead.
        names = [f"'{column.name}'" for columns in inputs.values() for column in columns]
        listed_names = " and ".join(names[:_MAX_LISTED_COLUMNS])
        raise NtbenchError(f"The model was trained on {listed_names}, but {error.reason}") from None


def _load_with_graph_column(
    data: str | os.PathLike[str], graph_column: str | None, options: LoadKeywordsWithoutFeatures
) -> GraphSet:
    """Load `data` with the training data's `graph_column`, unless `options` name one or `data` lacks it.

    New data may have too few graphs for that column to be inferred.
    """
    if not graph_column or options.get("graph_column"):
        return load_dataset(data, features="all", **options)
    try:
        return load_dataset(data, features="all", **(options | {"graph_column": graph_column}))
    except ColumnSelectionError as error:
        if error.option != "--graph-column":
            raise
    graphs = load_dataset(data, features="all", **options)
    component_count = label_components(np.column_stack(graphs.get_arcs()), graphs.num_vertices).max() + 1
    if len(graphs) == 1 and component_count > 1:
        raise NtbenchError(
            f"The model's data had the graph column '{graph_column}', but {graphs.name} lacks it and has "
            f"{component_count:,} connected components. Name its graph column with --graph-column, or pass "
            "--graph-column none if it is one graph."
        )
    return graphs


def align_features(data: GraphSet, training_data: GraphSet) -> GraphSet:
    """Return `data` with the task and exactly the feature columns of `training_data`, which are matched by name."""
    if data.directed and not training_data.directed:
        raise NtbenchError(f"The model was trained on undirected graphs. Load {data.name} with directed=False.")
    data = _match_molecule_form(data, training_data)
    vertex_features = _select_columns(data, training_data, "vertex")
    edge_features = _select_columns(data, training_data, "edge")
    if training_data.uses_degrees:
        vertex_features = Features.from_columns(data.num_vertices, np.diff(data.edge_offsets), None)
    aligned = replace(data, vertex_features=vertex_features, edge_features=edge_features)
    return aligned.with_task(training_data.get_task())


def _match_molecule_form(data: GraphSet, training_data: GraphSet) -> GraphSet:
    """Rebuild the molecules of `data` as parent molecules or as written, if `training_data` has the other form."""
    provenance = data.provenance
    keeps_fragments = training_data.provenance.keeps_fragments
    if not provenance.input_smiles or provenance.keeps_fragments == keeps_fragments:
        return data
    rebuilt = from_smiles(provenance.input_smiles, name=data.name, keep_fragments=keeps_fragments)
    if rebuilt.provenance.skipped:
        raise NtbenchError(f"Load {data.name} with keep_fragments={keeps_fragments}, as the model's data was loaded.")
    rebuilt_provenance = replace(
        rebuilt.provenance,
        graph_ids=provenance.graph_ids,
        skipped=provenance.skipped,
        input_tables=provenance.input_tables,
    )
    return replace(rebuilt, provenance=rebuilt_provenance)


def _select_columns(data: GraphSet, training_data: GraphSet, level: str) -> Features:
    """Return the features of `data` at `level` with the order, types and category codes of `training_data`."""
    features = _get_features(data, level)
    blocks = _split_into_blocks(data, level)
    training_blocks = _split_into_blocks(training_data, level)
    column_texts = _get_column_texts(data, level)
    row_count = features.num_labels
    categories = [np.empty((row_count, 0), np.int64)]
    attributes = [np.empty((row_count, 0))]
    for column in training_data.provenance.inputs[level]:
        name = column.name.casefold()
        block = blocks.get(name)
        if block is None and len(features.labels) == 0:  # graphs without edges need no edge columns
            block = np.empty((row_count, column.width))
        if block is None or block.shape[1] != column.width:
            raise _make_missing_column_error(data, level, column)

        if column.discrete:
            codes = _convert_to_categories(block)
            categories.append(match_categories(codes, training_blocks[name], column_texts.get(name, ())))
        elif block.dtype.kind == "i" and (block >= MIN_TEXT_CODE).any():
            raise NtbenchError(f"The model reads '{column.name}' as a number, but {data.name} has text there.")
        else:
            attributes.append(block)
    rows = Features.from_columns(row_count, np.hstack(categories), np.hstack(attributes))
    return _separate_stored_spellings(rows.take(features.labels), data, training_data, level)


def _separate_stored_spellings(features: Features, data: GraphSet, training_data: GraphSet, level: str) -> Features:
    """Return the aligned `features`, in which each table cell that is spelled like a stored category has its code."""
    column_texts = _get_column_texts(data, level)
    discrete_columns = [column for column in training_data.provenance.inputs[level] if column.discrete]
    if not discrete_columns or not all(column.name.casefold() in column_texts for column in discrete_columns):
        return features
    input_rows = get_feature_rows(data, level)
    training_categories = _get_features(training_data, level).categories
    categories = features.categories[features.labels]
    for index, column in enumerate(discrete_columns):
        texts = column_texts[column.name.casefold()][input_rows]
        categories[:, index] = restore_stored_spellings(categories[:, index], texts, training_categories[:, index])
    return Features.from_columns(len(categories), categories, features.attributes[features.labels])


def _get_column_texts(data: GraphSet, level: str) -> InputTable:
    """Return the input table of `level`, if `data` has one, by casefolded column name."""
    return {name.casefold(): texts for name, texts in data.provenance.input_tables.get(level, {}).items()}


def _get_features(data: GraphSet, level: str) -> Features:
    return data.vertex_features if level == "vertex" else data.edge_features


def _split_into_blocks(data: GraphSet, level: str) -> dict[str, np.ndarray]:
    """Return the slice of the distinct feature rows at `level` that each input column occupies, by casefolded name."""
    features = _get_features(data, level)
    columns = data.provenance.inputs.get(level, [])
    blocks = {}
    for discrete, table in ((True, features.categories), (False, features.attributes)):
        start = 0
        for column in columns:
            if column.discrete == discrete:
                blocks[column.name.casefold()] = table[:, start : start + column.width]
                start += column.width
    return blocks


def _convert_to_categories(block: np.ndarray) -> np.ndarray:
    """Return `block` as int64 category codes. A float that is not an integer becomes an unseen category."""
    if block.dtype.kind == "i":
        return block
    is_category = is_integral(block)
    categories = np.full(block.shape, _UNSEEN_CATEGORY, np.int64)
    categories[is_category] = block[is_category]
    return categories


def _make_missing_column_error(data: GraphSet, level: str, expected: FeatureColumn) -> NtbenchError:
    if data.task and expected.name in data.task.columns:
        return NtbenchError(
            f"The model reads '{expected.name}', which was loaded as the target of {data.name}. Pass target=[]."
        )
    actual_columns = data.provenance.inputs.get(level, [])
    actual = ", ".join(f"'{column.name}' (width {column.width})" for column in actual_columns) or "none"
    return NtbenchError(
        f"The model reads '{expected.name}' with {expected.width} value(s) on each {level}, but {data.name} has "
        f"{actual}."
    )
