"""The TUDataset format (Morris et al. 2020)."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ntbench.data.graphs.provenance import SkippedRow
from ntbench.data.readers.tu_numbering import convert_to_global_numbering
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, MemberPath
from ntbench.data.tables.numeric_table import NumericTable, read_numeric_table
from ntbench.data.tables.references import check_row_count, check_vertex_range
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a TU directory or zip archive (NAME_A.txt)"

_EDGE_FILE_PATTERN = r".*_A\.txt"
_INDICATOR_FILE_PATTERN = r".*_graph_indicator\.txt"
# The level and the file suffix of each column. The columns are named as the arguments of `GraphSet.from_edges`.
_COLUMN_FILES: dict[str, tuple[TaskLevel, str]] = {
    "graph_labels": ("graph", "graph_labels"),
    "graph_attributes": ("graph", "graph_attributes"),
    "vertex_labels": ("vertex", "node_labels"),
    "vertex_attributes": ("vertex", "node_attributes"),
    "edge_labels": ("edge", "edge_labels"),
    "edge_attributes": ("edge", "edge_attributes"),
}

_TableReader = Callable[[MemberPath], NumericTable]


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(f"{_EDGE_FILE_PATTERN}|{_INDICATOR_FILE_PATTERN}"))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    edge_file = source.find_file(_EDGE_FILE_PATTERN, "TU datasets")
    if edge_file is None:
        raise NtbenchError(f"{source.path} is not a complete TU dataset: it has no file named NAME_A.txt.")
    name = re.split(r"(?i)_A\.txt", edge_file.name)[0]

    def find_file(suffix: str) -> MemberPath | None:
        return source.find_file(re.escape(f"{name}_{suffix}.txt"), "files with the same name", edge_file.parent)

    indicator_file = find_file("graph_indicator")
    if indicator_file is None:
        raise NtbenchError(
            f"{source.path} lacks {name}_graph_indicator.txt, which lists the graph of each vertex. "
            "Pass the directory that has all the files."
        )
    read_table = partial(read_numeric_table, source, decimal_mark=options.decimal_mark)
    graph_ids, graph_index = _read_graph_indicator(read_table, indicator_file)
    edge_table = read_table(edge_file)
    edges = edge_table.get_matrix(2, "the two vertices of an edge")
    check_vertex_range(
        edges, edge_table.format_location, first_id=1, vertex_counts=len(graph_index), count_source=indicator_file.name
    )

    graph_file = find_file("graph_labels") or find_file("graph_attributes")
    skipped = _find_empty_graphs(read_table, graph_file, graph_ids, indicator_file.name)
    row_counts = {"graph": len(graph_ids) + len(skipped), "vertex": len(graph_index), "edge": len(edges)}
    columns = []
    for column_name, (level, suffix) in _COLUMN_FILES.items():
        file = find_file(suffix)
        if file is not None:
            count_file = edge_file if level == "edge" else indicator_file
            column = _make_column(read_table, file, column_name, level, row_counts[level], count_file.name)
            columns.append(_select_rows(column, graph_ids - 1) if skipped and level == "graph" else column)
    # Labels precede attributes, so attributes are the target for regression or if there are no labels.
    graph_columns = [column for column in columns if column.level == "graph"]
    return RawDataset(
        name=name,
        format="TU",
        graph_index=graph_index,
        edges=convert_to_global_numbering(edges.astype(np.int64) - 1, graph_index, edge_file.name),
        format_edge_location=edge_table.format_location,
        columns=columns,
        target=graph_columns[-1:] if options.task == "regression" else graph_columns[:1],
        target_hint="A TU dataset stores classes in NAME_graph_labels.txt, and numbers in NAME_graph_attributes.txt.",
        graph_ids=graph_ids,
        vertex_ids=np.arange(1, len(graph_index) + 1),
        skipped=skipped,
    )


def _read_graph_indicator(read_table: _TableReader, file: MemberPath) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted graph ids, and for each vertex the index of its graph among them."""
    table = read_table(file)
    if not len(table):
        raise NtbenchError(f"{file.name} contains no numbers. Expected the graph id of each vertex, one per line.")
    return np.unique(table.get_integers("one graph id"), return_inverse=True)


def _find_empty_graphs(
    read_table: _TableReader, graph_file: MemberPath | None, graph_ids: np.ndarray, indicator_name: str
) -> tuple[SkippedRow, ...]:
    """Return the graphs that have a row in `graph_file` but no vertex, as 651 graphs of Fingerprint do.

    That requires gaps in `graph_ids`, and a row for each id up to the largest. Without gaps, extra rows are an error.
    """
    if graph_file is None or graph_ids[0] < 1 or graph_ids[-1] == len(graph_ids):
        return ()
    table = read_table(graph_file)
    if len(table) < graph_ids[-1]:
        return ()
    empty_rows = np.setdiff1d(np.arange(len(table)), graph_ids - 1).tolist()
    return tuple(
        SkippedRow(
            position=row,
            id=row + 1,
            smiles="",
            reason=f"{table.format_location(row)}: graph {row + 1} has no vertex in {indicator_name}.",
        )
        for row in empty_rows
    )


def _select_rows(column: Column, rows: np.ndarray) -> Column:
    return replace(column, read=lambda: column.values.take(rows))


def _make_column(
    read_table: _TableReader, file: MemberPath, name: str, level: TaskLevel, row_count: int, count_source: str
) -> Column:
    """Return a column that reads `file` on first use."""

    def read_values() -> ColumnValues:
        table = read_table(file)
        check_row_count(table, row_count, level, count_source)
        return table.to_column_values()

    return Column(name, level, read_values, discrete=name.endswith("labels"))
