"""Dividing an input that lists one graph into several, by a vertex column that assigns each vertex to its graph."""

from dataclasses import replace

import numpy as np

from ntbench.data.graphs.array_ops import find_first_occurrences, is_constant_within_groups, label_components
from ntbench.data.schema.column_roles import ColumnRoles
from ntbench.data.schema.column_values import ColumnValues, is_integral
from ntbench.data.schema.columns import Column, ColumnSelectionError, find_column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.utils.progress import print_notice

GRAPH_COLUMN_OPTION = "--graph-column"

_MIN_GRAPH_COUNT = 10  # fewer graphs could not fill the default folds
_MIN_GRAPH_COUNT_WITH_GRAPH_TARGET = 3


def find_requested_graph_column(raw: RawDataset, options: LoadOptions) -> Column | None:
    """Return the column that --graph-column names, unless the reader has applied that option."""
    if not options.graph_column or raw.graph_column:
        return None
    if raw.num_graphs > 1:
        raise ColumnSelectionError(GRAPH_COLUMN_OPTION, f"{raw.name} already consists of {raw.num_graphs:,} graphs.")
    if options.has_no_graph_column:
        return None
    vertex_columns = [column for column in raw.columns if column.level == "vertex"]
    return find_column(vertex_columns, options.graph_column, GRAPH_COLUMN_OPTION, raw.name)


def infer_graph_column(raw: RawDataset, options: LoadOptions, roles: ColumnRoles) -> Column | None:
    """Return the vertex column that behaves like a graph id, whatever its name. Of several, return the finest."""
    if options.graph_column or raw.graph_column or raw.num_graphs > 1:
        return None
    if not raw.check_input_leakage or len(raw.edges) == 0:
        return None
    if roles.target and roles.target[0].level == "graph":
        return None
    reserved_columns = {*raw.target, *roles.target, roles.groups, *(roles.split.columns if roles.split else ())}
    if options.inputs is not None:
        reserved_columns.update(roles.inputs)
    candidates = [column for column in raw.columns if column.level == "vertex" and column not in reserved_columns]
    graph_indices = {column: index for column in candidates if (index := _try_index_graphs(raw, column)) is not None}
    if not graph_indices:
        return None

    components = label_components(raw.edges, len(raw.graph_index))
    for column, graph_index in sorted(graph_indices.items(), key=lambda entry: -entry[1].max()):
        if _identifies_graphs(raw, graph_index, components, roles.target):
            print_notice(
                f"'{column.name}' divides {raw.name} into {graph_index.max() + 1:,} graphs, because no edge joins two "
                f"of its values. Pass {GRAPH_COLUMN_OPTION} none for one graph."
            )
            return column
    return None


def divide_into_graphs(raw: RawDataset, column: Column) -> RawDataset:
    """Return `raw` with one graph per value of `column`, in order of first occurrence, and without that column."""
    values = column.get_single_column()
    if values.missing.any():
        raise values.make_error(values.missing.argmax(), f"the graph id in column '{column.name}' is missing.")
    graph_index, first_rows = _index_graphs(values)
    ids = values.numbers if values.texts is None else values.texts
    # An edge column of the same name repeats the graph ids, and the columns of the undivided graph have only one row.
    columns = [other for other in raw.columns if other.name != column.name and other.level != "graph"]
    return replace(
        raw,
        graph_index=graph_index,
        graph_ids=ids[first_rows],
        graph_column=column.name,
        columns=columns,
        target=[target for target in raw.target if target in columns],
    )


def _index_graphs(values: ColumnValues) -> tuple[np.ndarray, np.ndarray]:
    """Return the graph index of each row, and the first row of each graph."""
    _, codes = values.factorize_as_text()
    first_rows, graph_index = np.unique(find_first_occurrences(codes), return_inverse=True)
    return graph_index, first_rows


def _try_index_graphs(raw: RawDataset, column: Column) -> np.ndarray | None:
    """Return the graph index of each vertex, or None unless `column` has text or integers that no edge joins."""
    values = None if column.discrete is False else column.try_read_single_column()
    if values is None:
        return None
    numbers = np.nan_to_num(values.numbers)
    cells = numbers if values.texts is None else values.texts
    sampled_edges = raw.edges[:: max(1, len(raw.edges) // 1000)]  # this rejects most columns in constant time
    if (cells[sampled_edges[:, 0]] != cells[sampled_edges[:, 1]]).any():
        return None
    if not is_integral(numbers).all() or values.missing.any():
        return None
    graph_index, _ = _index_graphs(values)
    has_crossing_edge = (graph_index[raw.edges[:, 0]] != graph_index[raw.edges[:, 1]]).any()
    return None if has_crossing_edge else graph_index


def _identifies_graphs(raw: RawDataset, graph_index: np.ndarray, components: np.ndarray, target: list[Column]) -> bool:
    """Return whether `graph_index`, which is constant on `components`, is an id and not a property of graphs."""
    graph_sizes = np.bincount(graph_index)
    graph_count = len(graph_sizes)
    has_giant_graph = 2 * graph_sizes.max() > len(graph_index)  # as in a citation network
    if has_giant_graph or 2 * graph_count > len(graph_index):
        return False

    # Isolated vertices, such as counter-ions, do not count as components.
    component_count = len(np.unique(components[raw.edges[:, 0]]))
    is_one_to_one = len(np.unique(graph_index[raw.edges[:, 0]])) == component_count
    if _has_graph_target(replace(raw, graph_index=graph_index), target):
        if not is_one_to_one and _may_name_classes(graph_count, target[0]):
            return False
        return graph_count >= (_MIN_GRAPH_COUNT_WITH_GRAPH_TARGET if is_one_to_one else _MIN_GRAPH_COUNT)
    is_contiguous = bool((np.diff(graph_index) >= 0).all())
    return graph_count >= _MIN_GRAPH_COUNT and (is_one_to_one or (is_contiguous and 2 * graph_count >= component_count))


def _may_name_classes(value_count: int, target: Column) -> bool:
    """Return whether a column with `value_count` values that determines `target` may be a copy of its classes."""
    values = target.values.split_columns()[0]
    names, _ = values.factorize_as_text()
    return value_count <= len(names) and bool(is_integral(np.nan_to_num(values.numbers)).all())


def _has_graph_target(raw: RawDataset, target: list[Column]) -> bool:
    """Return whether there is a target, and the values that are not missing are constant within each graph."""
    for column in target:
        row_graphs = raw.get_row_graphs(column.level)
        for values in column.values.split_columns():
            is_present = ~values.missing
            _, codes = values.factorize_as_text()
            labeled_graphs = row_graphs[is_present]
            if len(np.unique(labeled_graphs)) == len(labeled_graphs):
                return False
            if not is_constant_within_groups(codes[is_present], labeled_graphs):
                return False
    return bool(target)
