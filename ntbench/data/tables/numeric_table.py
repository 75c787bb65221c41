"""Delimited text files that contain only numbers, and whose columns are identified by position."""

import re
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.schema.column_values import ColumnValues, LocationFormatter
from ntbench.data.tables.delimited_text import detect_delimiter, parse_floats
from ntbench.data.tables.file_source import FileSource, MemberPath
from ntbench.data.tables.number_parsing import AMBIGUOUS_NUMBER, contains_number, parse_column
from ntbench.data.tables.sheet import Sheet
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

_TRAILING_PADDING = " \t\f\v\xa0,;"  # Spreadsheets leave empty cells at the end of a row.
_NUMBER_PREFIX = re.compile(r'\s*"?[-+.]*\d')
_NON_FINITE = re.compile(r"[-+]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_SAMPLE_LENGTH = 10_000
_DECIMAL_COMMA_LINE = re.compile(r"^(?:-0,[0-9]+|-?[0-9]+,0[0-9]+)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class NumericTable:
    """The numbers of a file, with the location of each row for error messages."""

    name: str
    values: np.ndarray  # [rows, columns] float64
    format_location: LocationFormatter

    def __len__(self) -> int:
        return len(self.values)

    def make_error(self, row: int, problem: str) -> NtbenchError:
        return NtbenchError(f"{self.format_location(int(row))}: {problem}")

    def get_matrix(self, width: int, row_description: str) -> np.ndarray:
        """Return the values, which must have `width` columns. `row_description` says what a row should contain."""
        actual_width = self.values.shape[1]
        if len(self) and actual_width != width:
            raise self.make_error(0, f"expected {row_description}, got {actual_width} number(s).")
        return self.values.reshape(-1, width)

    def get_integers(self, row_description: str) -> np.ndarray:
        """Return the values as an int64 vector. Each row must contain one integer."""
        values = ColumnValues(self.get_matrix(1, row_description), self.format_location)
        return values.get_validated_numbers(integer=True).astype(np.int64)[:, 0]

    def to_column_values(self) -> ColumnValues:
        return ColumnValues(self.values, self.format_location)


def read_numeric_table(
    source: FileSource, file: MemberPath, *, has_header: bool = False, decimal_mark: DecimalMarkChoice | None = None
) -> NumericTable:
    """Read `file` with `parse_numeric_table`."""
    return parse_numeric_table(file.name, source.read_text(file), has_header=has_header, decimal_mark=decimal_mark)


def parse_numeric_table(
    name: str, text: str, *, has_header: bool = False, decimal_mark: DecimalMarkChoice | None = None
) -> NumericTable:
    """Parse the `text` of the file `name`. Lines above the numbers are skipped, with a notice unless `has_header`."""
    heading, data_text = _split_heading(text)
    heading_lines = _strip_lines(heading)
    if not data_text:
        if any(heading_lines):
            raise NtbenchError(f"{name} contains text but no row of numbers.")
        return NumericTable(name, np.empty((0, 0)), lambda row: name)
    if any(heading_lines) and not has_header:
        first_line = next(line for line in heading_lines if line)
        print_notice(f"{name}: the numbers start on line {len(heading_lines)}; skipping the title {first_line!r:.40}.")
    # Empty lines replace the heading, so that line numbers stay valid.
    data_text = "\n" * heading.count("\n") + data_text

    @cache
    def parse_sheet() -> Sheet:
        lines = _strip_lines(data_text)
        delimiter = _detect_number_delimiter("\n".join(lines))
        if delimiter == " ":
            # Any run of whitespace is then one delimiter, or indentation.
            lines = [" ".join(line.split()) for line in lines]
        return replace(Sheet.from_text(name, "\n".join(lines), delimiter), decimal_mark=decimal_mark)

    def format_location(row: int) -> str:
        sheet = parse_sheet()
        return sheet.format_location(sheet.find_rows_with_text()[row])

    delimiter = _detect_number_delimiter(data_text)
    values = parse_floats(data_text, delimiter, name)
    if values is None or _may_have_thousands_points(data_text, delimiter, values, decimal_mark):
        values = _convert_sheet(parse_sheet(), format_location)
    return NumericTable(name, values, format_location)


def _detect_number_delimiter(text: str) -> str:
    """Call `detect_delimiter`, except on one column of decimal commas, which shows in lines such as 3,05 and -0,5."""
    delimiter = detect_delimiter(text)
    return ";" if delimiter == "," and _DECIMAL_COMMA_LINE.search(text, endpos=_SAMPLE_LENGTH) else delimiter


def _may_have_thousands_points(
    text: str, delimiter: str, values: np.ndarray, decimal_mark: DecimalMarkChoice | None
) -> bool:
    """Return whether `parse_floats` may have read 1.200 as 1.2 by mistake. The cheapest tests come first."""
    if "." not in text or decimal_mark == "point":
        return False
    if decimal_mark is None:
        has_comma_delimiter = delimiter == "," and values.shape[1] > 1
        if has_comma_delimiter or text.count(".") == values.size:
            return False
    magnitudes = abs(values)
    could_be_grouped = (magnitudes == 0) | ((magnitudes >= 1) & (magnitudes < 1000) & (values.round(3) == values))
    return bool(could_be_grouped.all(axis=0).any() and AMBIGUOUS_NUMBER.search(text.replace(delimiter, " ")))


def _strip_lines(text: str) -> list[str]:
    return [line.rstrip(_TRAILING_PADDING) for line in text.split("\n")]


def _split_heading(text: str) -> tuple[str, str]:
    """Split `text` before its first line of data. A malformed line counts as data, so that it causes an error.

    This precedes delimiter detection, so that the year in a title is not mistaken for a space-delimited number.
    """
    for line in re.finditer(".+", text):
        fields = [field.strip().strip('"') for field in re.split("[,;\t]", line[0])]
        if _NUMBER_PREFIX.match(line[0]) or contains_number(fields) or any(map(_NON_FINITE.fullmatch, fields)):
            return text[: line.start()], text[line.start() :]
    return text, ""


def _convert_sheet(sheet: Sheet, format_location: LocationFormatter) -> np.ndarray:
    """Convert cells that `parse_floats` rejects, such as those with decimal commas, or name the invalid one."""
    rows = sheet.find_rows_with_text()
    widths = sheet.row_widths[rows]
    ragged_rows = np.flatnonzero(widths != widths[0])
    if len(ragged_rows):
        row = ragged_rows[0]
        raise NtbenchError(
            f"{format_location(row)}: expected {widths[0]} value(s) as in {format_location(0)}, got {widths[row]}."
        )

    def format_cell_location(row: int, column_index: int) -> str:
        return f"{format_location(row)}, column {column_index + 1}"

    columns = [
        _convert_column(sheet, sheet.codes[rows, index], partial(format_cell_location, column_index=index))
        for index in range(widths[0])
    ]
    return np.column_stack(columns)


def _convert_column(sheet: Sheet, codes: np.ndarray, format_location: LocationFormatter) -> np.ndarray:
    texts = sheet.texts[codes]
    numbers = parse_column(sheet.texts, codes, format_location, sheet.number_context).numbers
    for row in np.flatnonzero(np.isnan(numbers)).tolist():
        text = texts[row]
        if not text:
            raise NtbenchError(f"{format_location(row)}: a value is missing.")
        if not _NON_FINITE.fullmatch(text):
            raise NtbenchError(f"{format_location(row)}: expected a number, got {text!r:.40}.")
        numbers[row] = float(text)
    return numbers
