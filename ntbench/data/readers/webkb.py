"""The format of Geom-GCN (Pei et al. 2020): the WebKB graphs, Chameleon, Squirrel and Actor."""

import re
from dataclasses import replace

import numpy as np

from ntbench.data.readers.webkb_split import read_splits
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.delimited_text import MAX_CELLS
from ntbench.data.tables.file_source import (
    FileSource,
    MemberPath,
)
from ntbench.data.tables.numeric_table import NumericTable, parse_numeric_table, read_numeric_table
from ntbench.data.tables.references import check_vertex_range
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a WebKB directory (out1_graph_edges.txt)"

_EDGE_FILE_PATTERN = r"out1_graph_edges\.txt"
_VERTEX_FILE_PATTERN = r"out1_node_feature_label\.txt"
_CELL_DELIMITER = re.compile(r"[\t;]")
_DECLARED_FEATURE_COUNT = re.compile(r"feature_amount:\s*([0-9]{1,9})", re.IGNORECASE)
_INDEX_LIST = re.compile(r"([0-9]{1,9}( *, *[0-9]{1,9})*)?")


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(f"{_EDGE_FILE_PATTERN}|{_VERTEX_FILE_PATTERN}"))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    edge_file = source.find_file(_EDGE_FILE_PATTERN, "WebKB graphs")
    vertex_file = source.find_file(_VERTEX_FILE_PATTERN, "WebKB graphs")
    if edge_file is None or vertex_file is None:
        raise NtbenchError(f"{source.path} needs both out1_graph_edges.txt and out1_node_feature_label.txt.")

    vertices = _read_vertices(source, vertex_file, options)
    feature_values = ColumnValues(vertices.numbers[:, 1:-1], vertices.format_location)
    label_values = ColumnValues(vertices.numbers[:, -1], vertices.format_location)
    features = Column("features", "vertex", lambda: feature_values, discrete=False)
    label = Column("label", "vertex", lambda: label_values, discrete=True)

    edge_table = read_numeric_table(source, edge_file, has_header=True, decimal_mark=options.decimal_mark)
    edges = edge_table.get_matrix(2, "the two vertices of an edge")
    check_vertex_range(
        edges, edge_table.format_location, first_id=0, vertex_counts=len(vertices), count_source=vertex_file.name
    )

    subsets = None
    if options.target != () and not options.split_column:
        subsets = read_splits(source, edge_file.parent, len(vertices))
    return RawDataset(
        name=source.name,
        format="WebKB",
        graph_index=np.zeros(len(vertices), np.int64),
        edges=edges.astype(np.int64),
        format_edge_location=edge_table.format_location,
        columns=[features, label],
        target=[label],
        folds=None if subsets is None else ("vertex", subsets),
    )


def _read_vertices(source: FileSource, file: MemberPath, options: LoadOptions) -> ColumnValues:
    """Return the rows of id, features and class. They are sorted by id, which is how the masks are ordered."""
    text = source.read_text(file).replace('"', "")
    if _has_index_lists(text):
        table = _parse_index_lists(file.name, text)
    else:
        # The features are a comma-separated list within one cell, so turn the cell delimiters into commas too.
        text = re.sub(r" *[\t;] *", ",", text)
        table = parse_numeric_table(file.name, text, has_header=True, decimal_mark=options.decimal_mark)
    if not len(table) or table.values.shape[1] < 3:
        raise NtbenchError(f"{file.name}: expected a vertex id, its features and its class on each line.")

    ids = table.values[:, 0]
    check_vertex_range(
        ids[:, None], table.format_location, first_id=0, vertex_counts=len(table), count_source="this file"
    )
    order = np.argsort(ids, kind="stable")
    duplicate_rows = order[1:][np.diff(ids[order]) == 0]
    if len(duplicate_rows):
        row = duplicate_rows[0]
        raise table.make_error(row, f"vertex {ids[row]:.0f} is already listed.")
    return table.to_column_values().take(order)


def _has_index_lists(text: str) -> bool:
    """Return whether each vertex lists the indices of its nonzero features, as in Actor, instead of all values.

    The lists are then shorter than the header declares, or they vary in length on more than a few damaged lines.
    """
    data_lines = [line for line in text.split("\n") if line.lstrip()[:1].isdigit()]
    if not data_lines:
        return False
    lengths = np.array([line.count(",") + 1 for line in data_lines])
    declared_count = _DECLARED_FEATURE_COUNT.search(text, endpos=text.index(data_lines[0]))
    is_shorter = declared_count is not None and np.median(lengths) < int(declared_count[1])
    is_ragged = np.bincount(lengths).max() < 2 / 3 * len(lengths)
    if not is_shorter and not is_ragged:
        return False
    feature_cells = (cell for line in data_lines for cell in _CELL_DELIMITER.split(line)[1:2])
    return any(re.search("[2-9]|[0-9]{2}", cell) for cell in feature_cells)


def _parse_index_lists(name: str, text: str) -> NumericTable:
    """Return the rows of id, features and class, with a 1 for each listed feature and a 0 for each other."""
    lines = text.split("\n")
    index_lists = []
    for line_index, line in enumerate(lines):
        if not line.lstrip()[:1].isdigit():
            continue
        cells = [cell.strip() for cell in _CELL_DELIMITER.split(line.strip(" \t;,"))]
        if len(cells) != 3 or not _INDEX_LIST.fullmatch(cells[1]):
            raise NtbenchError(
                f"{name}, line {line_index + 1}: expected a vertex id, comma-separated feature indices and a class, "
                f"with tabs between them, got {line!r:.60}."
            )
        index_lists.append(np.array(re.findall("[0-9]+", cells[1]), np.int64))
        lines[line_index] = f"{cells[0]},{cells[2]}"
    table = parse_numeric_table(name, "\n".join(lines), has_header=True)
    ids, classes = table.get_matrix(2, "a vertex id, its feature indices and its class").T
    if len(table) != len(index_lists):
        raise NtbenchError(f"{name}: expected a vertex id, its features and its class on each line.")

    rows = np.arange(len(table)).repeat(list(map(len, index_lists)))
    indices = np.concatenate(index_lists)
    # Actor declares 931 and uses the indices 0 to 931. The declaration keeps the width of a subset of its vertices.
    declared_count = _DECLARED_FEATURE_COUNT.search(text)
    width = 1 + max(int(indices.max()), int(declared_count[1]) if declared_count else 0)
    if len(table) * width > MAX_CELLS:  # A few bytes can declare a matrix of any size.
        raise NtbenchError(
            f"{name} has {len(table):,} vertices with {width:,} features; the limit is {MAX_CELLS:,} values."
        )
    features = np.zeros((len(table), width), bool)
    features[rows, indices] = True
    return replace(table, values=np.column_stack([ids, features, classes]))
