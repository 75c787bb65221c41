"""The arguments that all converters share: `targets`, `groups`, `split`, `level` and the load options."""

from dataclasses import replace
from typing import Any, NamedTuple

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.builder import build_dataset
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import NO_COLUMN, LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tasks.task import LEVEL_PLURALS, TaskLevel
from ntbench.errors import NtbenchError

# The arguments that take either a column name or values, and the fields of `LoadOptions` that receive the name.
_COLUMN_ARGUMENTS = {"groups": "groups", "split": "split_column"}


class ParsedArguments(NamedTuple):
    """The columns that were passed as values, and the options that refer to them by name."""

    columns: list[Column]  # Starts with `target_columns`.
    target_columns: list[Column]
    options: LoadOptions


def build_from_arguments(
    raw_dataset: RawDataset, targets: Any, arguments: dict[str, Any], *, integers_are_classes: bool = False
) -> GraphSet:
    """Add `targets` to `raw_dataset` and build it. `arguments` holds `level`, `groups`, `split` and load options.

    `integers_are_classes` applies torch's convention that a target of an integer type holds class indices.
    """
    arguments = dict(arguments)
    level = arguments.pop("level", "graph")
    if level not in LEVEL_PLURALS:
        raise NtbenchError(f"level must be 'graph', 'vertex' or 'edge', got {level!r:.60}.")
    if not len(raw_dataset.graph_index):
        raise NtbenchError("A dataset needs at least one vertex.")
    row_count = len(raw_dataset.get_row_graphs(level))
    columns, target_columns, options = parse_arguments(targets, level, row_count, arguments)
    if integers_are_classes and len(target_columns) == 1:
        target_columns = [_declare_discrete(target_columns[0], dtype_kinds="biu")]
        columns = target_columns + columns[1:]
    raw_dataset = replace(
        raw_dataset, columns=raw_dataset.columns + columns, target=target_columns or raw_dataset.target
    )
    return build_dataset(raw_dataset, options)


def parse_arguments(targets: Any, level: TaskLevel, row_count: int, arguments: dict[str, Any]) -> ParsedArguments:
    """Turn `targets`, and `groups` and `split` if `arguments` holds values for them, into columns at `level`."""
    target_columns = _make_target_columns(targets, level, row_count)
    columns = list(target_columns)
    options = {name: value for name, value in arguments.items() if value is not None}
    for argument, option in _COLUMN_ARGUMENTS.items():
        value = options.pop(argument, None)
        if options.get(option) == NO_COLUMN:
            continue
        if isinstance(value, str):
            options[option] = value
        elif value is not None:
            columns.append(make_argument_column(argument, value, level, row_count))
            options[option] = f"{level}.{argument}"
    return ParsedArguments(columns, target_columns, LoadOptions.parse(options))


def make_argument_column(
    name: str, values: Any, level: TaskLevel, row_count: int, discrete: bool | None = None
) -> Column:
    """Return the argument `name` as a column, after checking that `values` has `row_count` rows."""
    column_values = ColumnValues.from_values(name, values)
    if len(column_values) != row_count:
        raise NtbenchError(
            f"{name} must have a row for each of {row_count} {LEVEL_PLURALS[level]}, got {len(column_values)}."
        )
    return Column(name, level, lambda: column_values, discrete=discrete)


def _make_target_columns(targets: Any, level: TaskLevel, row_count: int) -> list[Column]:
    if targets is None:
        return []
    is_data_frame = hasattr(targets, "columns")
    if is_data_frame or isinstance(targets, dict):
        return [make_argument_column(str(name), values, level, row_count) for name, values in targets.items()]
    return [_declare_discrete(make_argument_column("targets", targets, level, row_count), dtype_kinds="b")]


def _declare_discrete(column: Column, dtype_kinds: str) -> Column:
    """Mark a single column as classes if its NumPy type is of one of `dtype_kinds`. Otherwise, the values decide."""
    is_discrete = column.values.numbers.dtype.kind in dtype_kinds and column.values.is_single_column
    return replace(column, discrete=True) if is_discrete else column
