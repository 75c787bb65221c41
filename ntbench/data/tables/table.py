"""A sheet as named columns, without its titles and empty rows."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column
from ntbench.data.tables.number_parsing import contains_number, parse_column
from ntbench.data.tables.sheet import Sheet
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

RowPredicate = Callable[[list[str]], bool]

_HEADER_SEARCH_ROWS = 30
_SAMPLE_ROW_COUNT = 64
_INDEX_COLUMN_NAMES = ("column 1", "Unnamed: 0")  # The unnamed index that pandas and R write.


@dataclass(frozen=True, eq=False)
class DataTable:
    """The data rows of a `Sheet`, and the names of its columns."""

    sheet: Sheet
    column_names: list[str]  # An unnamed column is called `column 1`, `column 2` and so on.
    sheet_rows: np.ndarray  # [rows] The index of each row in `sheet`.
    codes: np.ndarray  # [rows, columns] Indices into `sheet.texts`. Code 0 is an empty cell.
    has_header: bool

    @classmethod
    def from_sheet(
        cls,
        sheet: Sheet,
        expected_names: Collection[str] = (),
        is_data_row: RowPredicate = lambda row: False,
        *,
        keep_blank_rows: bool = False,
    ) -> Self:
        """Find the header of `sheet`, and take the nonempty rows below it as the data.

        The header is the first row that contains one of `expected_names`. Failing that, it is the last full row
        without a number above the first row that satisfies `is_data_row`. Failing that too, there is no header.
        With `keep_blank_rows`, empty rows are data too, except for those at the end of the file.
        """
        rows = np.flatnonzero(sheet.value_counts)
        top_rows = rows[:_HEADER_SEARCH_ROWS].tolist()
        if not top_rows:
            return cls.from_rows(sheet, rows)
        wide_rows, full_rows = _find_header_candidates(sheet, top_rows)
        header_row = _find_row_with_name(sheet, wide_rows, expected_names)
        if header_row is None:
            first_data_row = next((row for row in top_rows if is_data_row(sheet.get_row(row))), None)
            header_row = _find_row_without_number(sheet, full_rows, first_data_row)
            if header_row is None:
                first_row = full_rows[0] if first_data_row is None else min(full_rows[0], first_data_row)
                if keep_blank_rows:
                    return cls.from_rows(sheet, _list_rows_from(sheet, 0 if first_row == rows[0] else first_row))
                return cls.from_rows(sheet, rows[rows >= first_row])
            header_text = ", ".join(sheet.get_row(header_row))
            print_notice(f"{sheet.format_location(header_row)} is used as the header: {header_text!r:.60}")
        data_rows = _list_rows_from(sheet, header_row + 1) if keep_blank_rows else rows[rows > header_row]
        return cls.from_rows(sheet, data_rows, sheet.get_row(header_row))

    @classmethod
    def from_rows(cls, sheet: Sheet, rows: np.ndarray, header: Sequence[str] = ()) -> Self:
        """Take the `rows` of `sheet` as the data. Columns with neither a name nor a value are dropped."""
        width = len(header) or _estimate_width(sheet, rows)
        overlong_rows = rows[sheet.codes[rows, width:].any(axis=1)]
        if len(overlong_rows):
            row = overlong_rows[0]
            raise NtbenchError(
                f"{sheet.format_location(row)}: {sheet.row_widths[row]} cells, but the table has {width} columns. "
                f"Quote values that contain '{sheet.delimiter or ','}', and name every column."
            )
        codes = sheet.codes[rows, :width]
        names = header or [""] * width
        kept_columns = [index for index, has_value in enumerate(codes.any(axis=0)) if names[index] or has_value]
        column_names = [names[index] or f"column {index + 1}" for index in kept_columns]
        return cls(sheet, column_names, rows, codes[:, kept_columns], has_header=bool(header))

    def __len__(self) -> int:
        return len(self.sheet_rows)

    @property
    def name(self) -> str:
        return self.sheet.name

    @property
    def width(self) -> int:
        return len(self.column_names)

    def format_location(self, row: int) -> str:
        return self.sheet.format_location(self.sheet_rows[row])

    def get_texts(self, column_index: int) -> np.ndarray:
        return self.sheet.texts[self.codes[:, column_index]]

    def find_empty_cells(self, column_index: int) -> np.ndarray:
        """Return the rows in which the column is empty."""
        return np.flatnonzero(self.codes[:, column_index] == 0)

    def find_column_index(self, names: Sequence[str]) -> int | None:
        """Return the index of the column with the first of `names` that occurs, compared by `normalize_name`."""
        column_names = [normalize_name(name) for name in self.column_names]
        for name in map(normalize_name, names):
            if name in column_names:
                return column_names.index(name)
        return None

    def list_column_indices(self, exclude: Collection[int | None]) -> list[int]:
        """Return the indices of all columns except `exclude` and a leading index column."""
        has_index_column = self.has_header and self.width > 0 and self.column_names[0] in _INDEX_COLUMN_NAMES
        start = 1 if has_index_column else 0
        return [index for index in range(start, self.width) if index not in exclude]

    def make_column(self, index: int | slice, level: TaskLevel, name: str = "", discrete: bool | None = None) -> Column:
        """Return a lazily parsed `Column`. A slice yields one column of the shape [rows, width], and needs a `name`."""
        name = name or str(self.column_names[index])

        def read_values() -> ColumnValues:
            codes = self.codes[:, index]
            values = parse_column(self.sheet.texts, codes, self.format_location, self.sheet.number_context)
            hint = f"Correct the cell in '{name}', or pass --input to choose the feature columns."
            return replace(values, invalid_number_hint=hint)

        def read_sample() -> np.ndarray:
            return self.sheet.texts[self.codes[:: max(1, len(self) // _SAMPLE_ROW_COUNT), index]]

        return Column(name, level, read_values, discrete, read_sample=read_sample if isinstance(index, int) else None)

    def make_columns(self, level: TaskLevel, exclude: Collection[int | None] = ()) -> list[Column]:
        """Return a `Column` for each of `list_column_indices(exclude)`."""
        return [self.make_column(index, level) for index in self.list_column_indices(exclude)]


def normalize_name(name: str) -> str:
    """Remove letter case, spaces and punctuation from `name`, unless nothing would remain."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def _list_rows_from(sheet: Sheet, first_row: int) -> np.ndarray:
    """Return all rows from `first_row` to the last one with a value, or with the `""` that pandas writes for none."""
    last_row = np.flatnonzero(sheet.value_counts)[-1]
    if sheet.file_text.rstrip().endswith('\n""'):
        last_row = sheet.find_rows_with_text()[-1]
    return np.arange(first_row, last_row + 1)


def _find_header_candidates(sheet: Sheet, top_rows: list[int]) -> tuple[list[int], list[int]]:
    """Return the `top_rows` that have too many values to be a title, and those of them that lack at most one value."""
    # The first third may consist of titles.
    typical_count = np.median(sheet.value_counts[top_rows[len(top_rows) // 3 :]])
    min_count = min(typical_count, max(2, typical_count / 2))
    wide_rows = [row for row in top_rows if sheet.value_counts[row] >= min_count]
    full_rows = [row for row in wide_rows if sheet.value_counts[row] >= typical_count - 1]
    return wide_rows, full_rows


def _find_row_with_name(sheet: Sheet, rows: list[int], names: Collection[str]) -> int | None:
    normalized_names = {normalize_name(name) for name in names}
    for row in rows:
        if any(text and normalize_name(text) in normalized_names for text in sheet.get_row(row)):
            return row
    return None


def _find_row_without_number(sheet: Sheet, rows: list[int], first_data_row: int | None) -> int | None:
    """Return the last of `rows` above `first_data_row` that has no number. If that is None, try only the first."""
    candidates = rows[:1] if first_data_row is None else [row for row in rows if row < first_data_row]
    return next((row for row in reversed(candidates) if not contains_number(sheet.get_row(row))), None)


def _estimate_width(sheet: Sheet, rows: np.ndarray) -> int:
    """Return the median width of the first `rows`, rounded up."""
    if not len(rows):
        return 0
    return int(np.ceil(np.median(sheet.row_widths[rows[:_HEADER_SEARCH_ROWS]])))
