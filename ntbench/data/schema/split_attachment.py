"""Attaching groups and predefined folds to the items of a `GraphSet`."""

from dataclasses import replace

import numpy as np

from ntbench.data.graphs.array_ops import find_first_occurrences
from ntbench.data.graphs.folds import Fold, SplitConfig
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_roles import ColumnRoles
from ntbench.data.schema.columns import Column
from ntbench.data.schema.fold_assignments import build_folds
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_inference import NEW_FOLDS_HINT, ColumnSplit
from ntbench.data.tasks.task import LEVEL_PLURALS, TaskLevel
from ntbench.errors import NtbenchError


def attach_splits(data: GraphSet, raw: RawDataset, options: LoadOptions, roles: ColumnRoles) -> GraphSet:
    """Return `data`, which was built from `raw` and has a task, with the split configuration of `roles`."""
    assert data.task is not None
    mapper = _LevelMapper(raw, data.task.level, get_item_rows(data))
    split_config = _build_split_config(raw, options, roles, mapper)
    unit = "graph" if mapper.keeps_graphs_whole else data.task.level
    return replace(data, task=replace(data.task, unit=unit), split_config=split_config)


def get_item_rows(data: GraphSet) -> np.ndarray:
    """Return the input row of each item of `data`."""
    if data.edge_items:
        return data.edge_items.input_rows
    if data.level == "vertex" and data.provenance.vertex_rows is not None:
        return data.provenance.vertex_rows
    return np.arange(len(data))


class _LevelMapper:
    """Maps values from the input rows of any level to the items of the task's level.

    `keeps_graphs_whole` tells whether folds can consist of whole graphs. That requires a graph-level task or several
    graphs, and that all values mapped so far are constant within each graph.
    """

    def __init__(self, raw: RawDataset, item_level: TaskLevel, item_rows: np.ndarray) -> None:
        self._raw = raw
        self._item_rows = item_rows
        self.item_level = item_level
        self.keeps_graphs_whole = item_level == "graph" or raw.num_graphs > 1

    def map_to_items(self, level: TaskLevel, values: np.ndarray, description: str) -> np.ndarray:
        """Return one row per item, given one per input row of `level`. Errors start with `description`."""
        row_graphs = self._raw.get_row_graphs(self.item_level)
        if level == self.item_level:
            if not np.array_equal(values, values[find_first_occurrences(row_graphs)]):
                self.keeps_graphs_whole = False
            return values[self._item_rows]

        graph_values = self._raw.reduce_to_graphs(level, values)
        if graph_values is None:
            raise NtbenchError(
                f"{description} must be the same for all {LEVEL_PLURALS[level]} of a graph, because the target is on "
                f"{LEVEL_PLURALS[self.item_level]}."
            )
        return graph_values[row_graphs[self._item_rows]]


def _build_split_config(raw: RawDataset, options: LoadOptions, roles: ColumnRoles, mapper: _LevelMapper) -> SplitConfig:
    """Return the groups and folds of the items. A split column or --groups overrides the dataset's own folds."""
    config = SplitConfig(grouping=options.groups)
    if roles.groups:
        description = f"The groups in '{roles.groups.name}'"
        groups = mapper.map_to_items(roles.groups.level, _parse_group_column(roles.groups), description)
        config = SplitConfig(groups=groups, grouping=roles.groups.name)

    if options.makes_new_folds:
        return replace(config, makes_new_folds=True)
    if roles.split:
        inferred_columns = roles.split.title if roles.split.is_inferred else ""
        folds = _build_column_folds(roles.split, mapper)
        return replace(config, folds=folds, source="given", inferred_columns=inferred_columns)

    if raw.folds and not options.groups:
        level, row_subsets = raw.folds
        if level in ("graph", mapper.item_level):
            description = f"The split supplied with {raw.name}"
            item_subsets = mapper.map_to_items(level, row_subsets, description)
            return replace(config, folds=build_folds(item_subsets, description), source="supplied")
    return config


def _build_column_folds(split: ColumnSplit, mapper: _LevelMapper) -> tuple[Fold, ...]:
    description = f"The split in {split.title}"
    try:
        return build_folds(mapper.map_to_items(split.level, split.read_subsets(), description), description)
    except NtbenchError as error:
        if not split.is_inferred:
            raise
        raise NtbenchError(f"{error} {NEW_FOLDS_HINT}") from None


def _parse_group_column(column: Column) -> np.ndarray:
    """Return an integer group id for each row of `column`."""
    values = column.get_single_column()
    is_missing = values.missing
    if is_missing.any():
        raise values.make_error(is_missing.argmax(), f"the group id in column '{column.name}' is missing.")
    _, group_ids = values.factorize_as_text()
    return group_ids
