"""A table of vertices, a table of edges, and optionally a table of graphs."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ntbench.data.readers.input_table import build_input_table
from ntbench.data.readers.summary_rows import drop_summary_rows, drop_total_rows, is_total_label
from ntbench.data.schema.column_values import factorize
from ntbench.data.schema.columns import Column, find_column, format_target_hint, infer_target_columns
from ntbench.data.schema.graph_column import GRAPH_COLUMN_OPTION
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_inference import list_split_columns
from ntbench.data.tables.file_source import FileSource, MemberPath
from ntbench.data.tables.number_parsing import contains_number
from ntbench.data.tables.references import IdIndex, check_ids_present, normalize_id
from ntbench.data.tables.sheet import TABLE_SUFFIX_PATTERN, Sheet, read_sheet
from ntbench.data.tables.table import DataTable, normalize_name
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a directory with tables of vertices and edges (nodes.csv, edges.csv)"

_FILE_PATTERN_TEMPLATE = r"(.*[\W_])?({})[\W_]?(list|table)?" + TABLE_SUFFIX_PATTERN
_VERTEX_FILE_PATTERN = _FILE_PATTERN_TEMPLATE.format("nodes?|vertex|vertices")
_EDGE_FILE_PATTERN = _FILE_PATTERN_TEMPLATE.format("edges?|links?")
_GRAPH_FILE_PATTERN = _FILE_PATTERN_TEMPLATE.format("graphs?")

# Column names, in order of precedence.
_VERTEX_ID_NAMES = ("node_id", "vertex_id", "id", "node", "vertex", "name")
_EDGE_ID_NAMES = ("edge_id", "id")
_GRAPH_REFERENCE_NAMES = ("graph_id", "graph")
_GRAPH_ID_NAMES = (*_GRAPH_REFERENCE_NAMES, "id")
_ENDPOINT_NAMES = (
    ("src", "dst"),
    ("source", "destination"),
    ("from", "to"),
    ("source", "target"),
    ("src", "target"),
    ("source_id", "target_id"),
    ("src_id", "dst_id"),
    ("node_1", "node_2"),
    ("u", "v"),
)


class _GraphAssignment(NamedTuple):
    graph_index: np.ndarray  # [vertices]
    graph_ids: np.ndarray | None  # [graphs] None if the vertex table has no graph column.
    graph_columns: list[Column]
    graph_table: DataTable | None


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(f"{_VERTEX_FILE_PATTERN}|{_EDGE_FILE_PATTERN}"))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    vertex_file, edge_file = _find_required_files(source)
    read_file = partial(read_sheet, source, decimal_mark=options.decimal_mark)
    id_names = (options.id_column,) if options.id_column else _VERTEX_ID_NAMES
    vertices = DataTable.from_sheet(read_file(vertex_file), [*id_names, *_GRAPH_REFERENCE_NAMES], contains_number)
    if not len(vertices):
        raise NtbenchError(f"{vertices.name} lists no vertices.")
    named_id_column = vertices.find_column_index(id_names)
    id_column = named_id_column or 0
    edges = _parse_edge_table(read_file(edge_file), set(vertices.get_texts(id_column)))
    graph_file = source.find_file(_GRAPH_FILE_PATTERN, "tables of graphs")
    graphs = None
    if graph_file is not None and not options.has_no_graph_column:
        graphs = DataTable.from_sheet(read_file(graph_file), _GRAPH_ID_NAMES, contains_number)

    vertex_graph_column = _find_graph_column(vertices, id_column, edges, graphs, options)
    if named_id_column is None and (options.id_column or vertex_graph_column == 0):
        raise NtbenchError(f"{vertices.name} has no column '{id_names[0]}'. Name the id column with --id-column.")
    graph_column_name = None
    edge_graph_column = None
    if vertex_graph_column is not None:
        graph_column_name = vertices.column_names[vertex_graph_column]
        edge_graph_column = edges.find_column_index([*_GRAPH_REFERENCE_NAMES, graph_column_name])
    edge_id_column = edges.find_column_index(_EDGE_ID_NAMES)
    endpoint_columns = _find_endpoint_columns(edges, exclude=[edge_graph_column, edge_id_column])

    if len(edges):
        edges = drop_summary_rows(edges, lambda table: bool(table.codes[-1, endpoint_columns].all()))
    vertices = drop_summary_rows(vertices, partial(_is_last_id_in_columns, id_column, edges, endpoint_columns))
    vertices = drop_total_rows(vertices, id_column, partial(_is_id_in_columns, edges, endpoint_columns))
    graph_index, graph_ids, graph_columns, graphs = _assign_graphs(vertices, vertex_graph_column, graphs)
    if graph_ids is None or edge_graph_column is None:
        id_index = IdIndex(vertices, id_column, "vertex")
        endpoints = id_index.find_rows(edges, endpoint_columns)
    else:
        id_index = IdIndex(vertices, id_column, "vertex", graph_index)
        endpoints = id_index.find_rows(edges, endpoint_columns, _find_edge_graphs(edges, edge_graph_column, graph_ids))

    directed, direction_column = _read_direction(edges)
    columns = [
        *graph_columns,
        *vertices.make_columns("vertex", exclude=[id_column, vertex_graph_column]),
        *edges.make_columns("edge", exclude=[*endpoint_columns, edge_graph_column, edge_id_column, direction_column]),
    ]
    split_columns = set(list_split_columns(columns, options, source.name))
    target_candidates = [column for column in columns if column not in split_columns]
    target = infer_target_columns(target_candidates, one_graph=not graph_index.any())
    if not target and options.graph_column and graphs is None:
        # As with an inferred graph column, `label` is the target if no other column is.
        target = infer_target_columns(target_candidates, one_graph=True)
    tables = {"vertex": vertices, "edge": edges, "graph": graphs}
    return RawDataset(
        name=source.name,
        format="tables of vertices and edges",
        graph_index=graph_index,
        edges=endpoints,
        format_edge_location=edges.format_location,
        columns=columns,
        target=target,
        target_hint=format_target_hint(columns),
        directed=directed,
        check_input_leakage=True,
        graph_ids=graph_ids,
        graph_column=graph_column_name,
        vertex_ids=id_index.ids,
        read_input_tables=lambda: {
            level: build_input_table(table) for level, table in tables.items() if table is not None
        },
    )


def _find_required_files(source: FileSource) -> tuple[MemberPath, MemberPath]:
    """Return the vertex file and the edge file."""
    vertex_file = source.find_file(_VERTEX_FILE_PATTERN, "tables of vertices")
    edge_file = source.find_file(_EDGE_FILE_PATTERN, "tables of edges")
    if vertex_file is None or edge_file is None:
        present_table = "edges" if vertex_file is None else "vertices"
        raise NtbenchError(
            f"{source.path} has only a table of {present_table}. Pass a directory with both nodes.csv and edges.csv."
        )
    return vertex_file, edge_file


def _parse_edge_table(sheet: Sheet, vertex_ids: set[str]) -> DataTable:
    source_names = [source_name for source_name, _ in _ENDPOINT_NAMES]
    edges = DataTable.from_sheet(sheet, source_names, lambda row: not vertex_ids.isdisjoint(row))
    if not edges.width:
        raise NtbenchError(f"{edges.name} is empty. If there are no edges, keep its header.")
    return edges


def _is_last_id_in_columns(id_column: int, other: DataTable, other_columns: list[int], table: DataTable) -> bool:
    """Return whether `other_columns` of the table `other` refer to the last row of `table`."""
    return _is_id_in_columns(other, other_columns, table.sheet.texts[table.codes[-1, id_column]])


def _is_id_in_columns(table: DataTable, columns: list[int], id_text: str) -> bool:
    if not len(table) or not id_text:
        return False
    is_id = np.isin(table.sheet.texts, [id_text, normalize_id(id_text), f"{normalize_id(id_text)}.0"])
    return bool(is_id[table.codes[:, columns]].any())


def _find_graph_column(
    vertices: DataTable, id_column: int, edges: DataTable, graphs: DataTable | None, options: LoadOptions
) -> int | None:
    """Return the vertex column with graph ids, if the option, its name or another table identifies it.

    Otherwise, `build_dataset` looks for a column that no edge crosses.
    """
    if options.has_no_graph_column:
        return None
    if options.graph_column:
        columns = [vertices.make_column(index, "vertex") for index in range(vertices.width)]
        return columns.index(find_column(columns, options.graph_column, GRAPH_COLUMN_OPTION, vertices.name))
    named_column = vertices.find_column_index(_GRAPH_REFERENCE_NAMES)
    if named_column is not None:
        return named_column

    candidates = []
    if graphs is not None and len(graphs):
        candidates = _list_columns_with_graph_ids(vertices, id_column, graphs)
    elif 2 * np.count_nonzero(np.bincount(vertices.codes[:, id_column])) <= len(vertices):
        candidates = _list_columns_that_scope_ids(vertices, id_column, edges)
    return candidates[0] if len(candidates) == 1 else None


def _list_columns_with_graph_ids(vertices: DataTable, id_column: int, graphs: DataTable) -> list[int]:
    """Return the vertex columns that have the name of the id column of `graphs`, or else its values."""
    graph_id_column = graphs.find_column_index(_GRAPH_ID_NAMES) or 0
    namesake_column = vertices.find_column_index([graphs.column_names[graph_id_column]])
    if namesake_column not in (None, id_column):
        return [namesake_column]
    graph_ids = {text for text in graphs.get_texts(graph_id_column) if not is_total_label(text)}
    return [index for index in vertices.list_column_indices([id_column]) if set(vertices.get_texts(index)) == graph_ids]


def _list_columns_that_scope_ids(vertices: DataTable, id_column: int, edges: DataTable) -> list[int]:
    """Return the vertex columns that `edges` has too, and within whose values the vertex ids are unique."""
    id_codes = vertices.codes[:, id_column].astype(np.int64)
    return [
        index
        for index, name in enumerate(vertices.column_names)
        if edges.has_header
        and edges.find_column_index([name]) is not None
        and len(np.unique(id_codes * len(vertices.sheet.texts) + vertices.codes[:, index])) == len(vertices)
    ]


def _assign_graphs(vertices: DataTable, graph_column: int | None, graphs: DataTable | None) -> _GraphAssignment:
    """Find the graph of each vertex. Graphs are ordered as in `graphs`, or else by their first vertex."""
    if graph_column is None:
        if graphs is not None:
            raise NtbenchError(
                f"{vertices.name} needs a column 'graph' that refers to the rows of {graphs.name}. If it has another "
                f"name, pass {GRAPH_COLUMN_OPTION}."
            )
        return _GraphAssignment(np.zeros(len(vertices), np.int64), graph_ids=None, graph_columns=[], graph_table=None)

    check_ids_present(vertices, graph_column, "graph")
    if graphs is None:
        graph_ids, graph_index = factorize(map(normalize_id, vertices.get_texts(graph_column)))
        return _GraphAssignment(graph_index, np.array(graph_ids, object), graph_columns=[], graph_table=None)

    if not len(graphs):
        raise NtbenchError(f"{graphs.name} lists no graphs.")
    id_names = [*_GRAPH_REFERENCE_NAMES, vertices.column_names[graph_column], *_GRAPH_ID_NAMES]
    id_column = graphs.find_column_index(id_names) or 0
    graphs = drop_summary_rows(graphs, partial(_is_last_id_in_columns, id_column, vertices, [graph_column]))
    id_index = IdIndex(graphs, id_column, "graph")
    graph_index = id_index.find_rows(vertices, [graph_column])[:, 0]
    empty_graphs = np.flatnonzero(np.bincount(graph_index, minlength=len(graphs)) == 0)
    if len(empty_graphs):
        row = empty_graphs[0]
        raise NtbenchError(
            f"{graphs.format_location(row)}: graph {id_index.ids[row]!r:.40} has no vertex in {vertices.name}."
        )
    return _GraphAssignment(graph_index, id_index.ids, graphs.make_columns("graph", exclude=[id_column]), graphs)


def _find_endpoint_columns(edges: DataTable, exclude: list[int | None]) -> list[int]:
    """Return the source and destination columns: by name, or else the only two, or the first two without a header."""
    for source_name, destination_name in _ENDPOINT_NAMES:
        source_column = edges.find_column_index([source_name])
        destination_column = edges.find_column_index([destination_name])
        if source_column is not None and destination_column is not None:
            return [source_column, destination_column]
    if not len(edges):
        return [0, 1]
    candidates = edges.list_column_indices(exclude)
    if len(candidates) < 2:
        raise NtbenchError(f"{edges.format_location(0)}: an edge needs two columns, source and target.")
    if edges.has_header and len(candidates) > 2:
        raise NtbenchError(f"{edges.name}: cannot identify the endpoint columns. Name them 'source' and 'target'.")
    return candidates[:2]


def _find_edge_graphs(edges: DataTable, graph_column: int, graph_ids: np.ndarray) -> np.ndarray:
    """Return the index in `graph_ids` of each edge's graph."""
    index_by_id = {normalize_id(graph_id): index for index, graph_id in enumerate(graph_ids)}
    distinct_ids, codes = factorize(edges.get_texts(graph_column))
    edge_graphs = np.array([index_by_id.get(normalize_id(graph_id), -1) for graph_id in distinct_ids], np.int64)[codes]
    unknown_rows = np.flatnonzero(edge_graphs < 0)
    if len(unknown_rows):
        row = unknown_rows[0]
        raise NtbenchError(f"{edges.format_location(row)}: graph {distinct_ids[codes[row]]!r:.40} has no vertex.")
    return edge_graphs


def _read_direction(edges: DataTable) -> tuple[bool | None, int | None]:
    """Return whether Gephi's column `Type` says directed, and its index. Both are None unless all rows agree."""
    type_column = edges.find_column_index(["type"])
    if type_column is not None:
        edge_types = {normalize_name(text) for text in set(edges.get_texts(type_column))}
        if edge_types in ({"directed"}, {"undirected"}):
            return "directed" in edge_types, type_column
    return None, None
