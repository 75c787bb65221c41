"""References between tables: ids that name the rows of another table, vertex indices, and row counts."""

import re
from typing import Literal

import numpy as np

from ntbench.data.schema.cell_text import normalize_text
from ntbench.data.schema.column_values import LocationFormatter, factorize
from ntbench.data.tables.numeric_table import NumericTable
from ntbench.data.tables.table import DataTable
from ntbench.data.tasks.task import LEVEL_PLURALS, TaskLevel
from ntbench.errors import NtbenchError

IdLevel = Literal["graph", "vertex"]

_UNKNOWN_ID = -1


class IdIndex:
    """Maps the ids in one column of `table` to their rows. Missing and duplicate ids are errors.

    With `graph_index`, which holds the graph of each row, an id needs to be unique only within its graph.
    """

    def __init__(
        self, table: DataTable, column_index: int, level: IdLevel, graph_index: np.ndarray | None = None
    ) -> None:
        check_ids_present(table, column_index, level)
        self.ids = table.get_texts(column_index)
        self._table_name = table.name
        self._level = level
        distinct_ids, id_codes = factorize(map(normalize_id, self.ids))
        self._code_by_id = {id_text: code for code, id_text in enumerate(distinct_ids)}

        keys = id_codes if graph_index is None else self._make_keys(graph_index, id_codes)
        self._sorted_keys, self._rows, key_positions = np.unique(keys, return_index=True, return_inverse=True)
        first_rows = self._rows[key_positions]
        duplicate_rows = np.flatnonzero(first_rows != np.arange(len(keys)))
        if len(duplicate_rows):
            row = duplicate_rows[0]
            raise NtbenchError(
                f"{table.format_location(row)}: {level} {self.ids[row]!r:.40} is already listed "
                f"({table.format_location(first_rows[row])})."
            )

    def __contains__(self, id_text: str) -> bool:
        return normalize_id(id_text) in self._code_by_id

    def find_rows(
        self, table: DataTable, column_indices: list[int], graph_index: np.ndarray | None = None
    ) -> np.ndarray:
        """Look up the ids in some columns of another `table`. Return their rows, in the shape [rows, columns].

        `graph_index` holds the graph of each row of `table`. Pass it if and only if the constructor received one.
        """
        if not len(table):
            return np.empty((0, len(column_indices)), np.int64)
        for column_index in column_indices:
            check_ids_present(table, column_index, self._level)
        text_codes = table.codes[:, column_indices]
        id_codes = self._encode_ids(table.sheet.texts, text_codes)
        if graph_index is None:
            positions = id_codes
            is_unknown = id_codes == _UNKNOWN_ID
        else:
            keys = self._make_keys(graph_index[:, None], id_codes)
            positions = np.searchsorted(self._sorted_keys, keys).clip(max=len(self._sorted_keys) - 1)
            is_unknown = (id_codes == _UNKNOWN_ID) | (self._sorted_keys[positions] != keys)
        if is_unknown.any():
            row, column = np.argwhere(is_unknown)[0]
            id_text = table.sheet.texts[text_codes[row, column]]
            scope = self._table_name if graph_index is None else f"{self._table_name} for this graph"
            raise NtbenchError(f"{table.format_location(row)}: {self._level} {id_text!r:.40} is not listed in {scope}.")
        return self._rows[positions]

    def _make_keys(self, graph_index: np.ndarray, id_codes: np.ndarray) -> np.ndarray:
        """Combine each pair of a graph and an id into one integer."""
        return graph_index * len(self._code_by_id) + id_codes

    def _encode_ids(self, texts: np.ndarray, text_codes: np.ndarray) -> np.ndarray:
        """Return the code of each id in `texts[text_codes]`, with one dictionary lookup per distinct text."""
        used_codes = np.flatnonzero(np.bincount(text_codes.ravel()))
        id_codes = np.full(len(texts), _UNKNOWN_ID)
        id_codes[used_codes] = [self._code_by_id.get(normalize_id(text), _UNKNOWN_ID) for text in texts[used_codes]]
        return id_codes[text_codes]


def normalize_id(text: str) -> str:
    """Normalize `text`, and turn `7.0` into `7`. pandas writes integers like that in a column with missing values."""
    if not text.isascii() or "  " in text:
        text = normalize_text(text)
    if text.endswith(".0") and re.fullmatch(r"-?[0-9]+\.0", text):
        return text.removesuffix(".0")
    return text


def check_ids_present(table: DataTable, column_index: int, level: IdLevel) -> None:
    empty_rows = table.find_empty_cells(column_index)
    if len(empty_rows):
        raise NtbenchError(f"{table.format_location(empty_rows[0])}: the {level} id is missing.")


def check_vertex_range(
    vertices: np.ndarray,
    format_location: LocationFormatter,
    *,
    first_id: int,
    vertex_counts: np.ndarray | int,
    count_source: str,
) -> None:
    """Check that `vertices` [rows, columns] are integers from `first_id` up to `first_id + vertex_counts`, exclusive.

    `vertex_counts` is one count or one per row, and `count_source` names the file that it comes from.
    """
    counts = np.broadcast_to(np.reshape(vertex_counts, (-1, 1)), vertices.shape)
    is_valid = (vertices >= first_id) & (vertices < first_id + counts) & (vertices == np.floor(vertices))
    if not is_valid.all():
        row, column = np.argwhere(~is_valid)[0]
        raise NtbenchError(
            f"{format_location(int(row))}: vertex {vertices[row, column]:.15g} does not exist; {count_source} lists "
            f"{counts[row, column]} vertices, numbered from {first_id}."
        )


def check_row_count(table: DataTable | NumericTable, expected_count: int, level: TaskLevel, count_source: str) -> None:
    """Check that `table` has one row for each of the graphs, vertices or edges that the file `count_source` lists."""
    row_count = len(table)
    if row_count == expected_count:
        return
    problem = f"{table.name} has {row_count} rows, but {count_source} lists {expected_count} {LEVEL_PLURALS[level]}"
    if row_count > expected_count:
        problem += f"; the first extra row is {table.format_location(expected_count)}"
    elif row_count > 0:
        problem += f"; the last row is {table.format_location(row_count - 1)}"
    raise NtbenchError(f"{problem}. Each {level} needs exactly one row.")
