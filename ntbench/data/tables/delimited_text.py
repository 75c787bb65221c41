"""The parser of delimited text, on `pyarrow.csv`. Every text here has LF line ends, as `decode_text` returns it.

Arrow leaves three things to this module: it rejects rows whose width differs from the first, it accepts stray
quotation marks, and it does not recognize a quoted cell after a space.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ntbench.errors import NtbenchError

if TYPE_CHECKING:
    import pyarrow
    from pyarrow.csv import InvalidRow

MAX_CELLS = 300_000_000

_SAMPLE_LINE_COUNT = 50
_NONBLANK_LINE = re.compile(r"^.*\S.*", re.MULTILINE)
_TAB_BETWEEN_VALUES = re.compile(r"[^,;\s] *\t[ \t]*\S")
_QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+"'


class Cells(NamedTuple):
    """Dictionary-encoded rows of text. Short rows are padded with empty cells."""

    texts: np.ndarray  # [distinct texts] Stripped of whitespace. Code 0 is the empty text.
    codes: np.ndarray  # [rows, largest width] Indices into `texts`.
    row_widths: np.ndarray  # [rows] The cell counts before padding.


def detect_delimiter(text: str) -> str:
    """Return the delimiter that splits the most of the first lines into the same number of cells.

    Tabs and semicolons win a tie against commas, which may also be decimal marks. Spaces are tried last.
    """
    lines = _sample_lines(text)

    def count_consistent_lines(delimiter: str) -> int:
        if not any(delimiter in line for line in lines):
            return 0
        line_counts = _count_row_widths(lines, delimiter)
        return max((count for width, count in line_counts.items() if width > 1 and 2 * count >= len(lines)), default=0)

    # A tab at either end of a line, or after another delimiter, is padding.
    tab = "\t" if any(map(_TAB_BETWEEN_VALUES.search, lines)) else ""
    for candidates in (f"{tab};,|", " "):
        scores = {delimiter: count_consistent_lines(delimiter) for delimiter in candidates}
        if any(scores.values()):
            return max(scores, key=scores.__getitem__)
    return max(f",;{tab}", key=lambda delimiter: sum(delimiter in line for line in lines))


def parse_cells(text: str, delimiter: str, name: str) -> Cells:
    """Parse the file `name` into cells of text. Rows may differ in width, and an empty line is a row of empty cells."""
    _check_quotes(text, delimiter, name)
    text = _remove_leading_spaces(text, delimiter)
    width = _find_common_width(text, delimiter)
    check_cell_count(text.count("\n") * width, name)
    regular_rows, ragged_rows = _read_strings(text, delimiter, width)

    row_widths = np.full(len(regular_rows) + len(ragged_rows), width, np.int32)
    # Arrow numbers rows from 1, and `_read_csv` prepends one.
    row_widths[[row.number - 2 for row in ragged_rows]] = [row.actual_columns for row in ragged_rows]
    max_width = int(row_widths.max(initial=width))
    check_cell_count(len(row_widths) * max_width, name)
    padded_text = "".join(f"{row.text}{delimiter * (max_width - row.actual_columns)}\n" for row in ragged_rows)
    padded_rows, _ = _read_strings(padded_text, delimiter, max_width)

    texts, flat_codes = encode_texts([*regular_rows.columns, *padded_rows.columns])
    regular_codes, padded_codes = np.split(flat_codes, [len(regular_rows) * width])
    codes = np.zeros((len(row_widths), max_width), np.int32)
    codes[row_widths == width, :width] = regular_codes.reshape(width, -1).T
    codes[row_widths != width] = padded_codes.reshape(max_width, -1).T
    return Cells(texts, codes, row_widths)


def parse_floats(text: str, delimiter: str, name: str) -> np.ndarray | None:
    """Parse the nonempty lines directly into a float64 matrix, which is several times faster than `parse_cells`.

    Return None unless all rows have one width and every cell is a number in Python's notation.
    """
    import pyarrow

    _check_quotes(text, delimiter, name)
    text = _remove_leading_spaces(text, delimiter)
    try:
        table = _read_csv(text, delimiter, _find_common_width(text, delimiter), "float64", skip_empty_lines=True)
    except pyarrow.ArrowInvalid:
        return None
    # Unlike DLPack, `to_numpy` imports pandas, which takes longer than loading a small dataset.
    return np.column_stack([np.from_dlpack(column.combine_chunks()) for column in table.columns])


def find_line_numbers(text: str, delimiter: str) -> Sequence[int]:
    """Return the number of the line on which each row starts, counted from 1. A quoted cell may span lines."""
    if '"' not in text:
        return range(1, text.count("\n") + 2)
    line_numbers = [1]
    for row in re.finditer(_make_row_pattern(delimiter), text):
        line_numbers.append(line_numbers[-1] + row[0].count("\n"))
    return line_numbers


def encode_texts(columns: Sequence[pyarrow.ChunkedArray]) -> tuple[np.ndarray, np.ndarray]:
    """Strip and dictionary-encode the concatenated `columns`. Return `(texts, codes)`, where `texts[0]` is empty."""
    import pyarrow
    from pyarrow.compute import utf8_trim_whitespace

    chunks = [pyarrow.array([""]), *(chunk for column in columns for chunk in column.chunks)]
    encoded = utf8_trim_whitespace(pyarrow.chunked_array(chunks)).dictionary_encode().combine_chunks()
    return encoded.dictionary.to_numpy(zero_copy_only=False), encoded.indices.to_numpy()[1:]


def check_cell_count(cell_count: int, name: str) -> None:
    if cell_count > MAX_CELLS:
        raise NtbenchError(f"{name} has more than {MAX_CELLS:,} cells, which is the limit. Use a subset of it.")


def _read_csv(
    text: str,
    delimiter: str,
    width: int,
    column_type: str,
    *,
    skip_empty_lines: bool,
    handle_ragged_row: Callable[[InvalidRow], str] | None = None,
) -> pyarrow.Table:
    """Read `width` columns of the Arrow type `column_type`, without a header and without null values."""
    import pyarrow
    from pyarrow import csv

    # The extra line keeps Arrow from rejecting an empty text.
    content = f"\n{text}".encode()
    names = [str(index) for index in range(width)]
    table = csv.read_csv(
        pyarrow.BufferReader(content),
        # Arrow numbers ragged rows only when it uses one thread, and a row must fit into one block.
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
        csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=skip_empty_lines,
            invalid_row_handler=handle_ragged_row,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, column_type), null_values=[]),
    )
    return table if skip_empty_lines else table.slice(1)


def _read_strings(text: str, delimiter: str, width: int) -> tuple[pyarrow.Table, list[InvalidRow]]:
    """Return the rows that have `width` cells as a table of strings, and the other rows unparsed."""
    ragged_rows: list[InvalidRow] = []

    def collect_row(row: InvalidRow) -> str:
        ragged_rows.append(row)
        return "skip"

    table = _read_csv(text, delimiter, width, "string", skip_empty_lines=False, handle_ragged_row=collect_row)
    return table, ragged_rows


def _sample_lines(text: str) -> list[str]:
    return [line[0] for line in islice(_NONBLANK_LINE.finditer(text), _SAMPLE_LINE_COUNT)]


def _count_row_widths(lines: list[str], delimiter: str) -> Counter[int]:
    """Return how many of the rows in `lines` have each number of cells."""
    text = _remove_leading_spaces("\n".join(lines), delimiter)
    single_cell_rows, wider_rows = _read_strings(text, delimiter, width=1)
    return Counter({1: len(single_cell_rows)}) + Counter(row.actual_columns for row in wider_rows)


def _find_common_width(text: str, delimiter: str) -> int:
    row_counts = _count_row_widths(_sample_lines(text), delimiter)
    return max(row_counts, key=row_counts.__getitem__, default=1)


def _remove_leading_spaces(text: str, delimiter: str) -> str:
    """Remove the spaces at the start of each cell where they matter: before a quote, and in runs of delimiters."""
    if delimiter != " " and ' "' not in text:
        return text
    return re.sub(rf"(?<![^{delimiter}\n])(?: *+({_QUOTED_CELL})| +)", r"\1", text)


def _make_row_pattern(delimiter: str) -> str:
    """Return a regular expression for one row whose quotation marks are well-formed, with its line end."""
    cell = rf'(?: *+{_QUOTED_CELL}[ \t]*?|(?! *+")[^{delimiter}\n]*+)'
    return rf"(?:{cell}[{delimiter}])*+{cell}(?:\n|\Z)"


def _check_quotes(text: str, delimiter: str, name: str) -> None:
    """Reject a stray or unclosed quotation mark, after which Arrow would silently merge cells and rows."""
    if '"' not in text:
        return
    valid_rows = re.match(f"(?:{_make_row_pattern(delimiter)})*+", text)
    assert valid_rows is not None
    if valid_rows.end() < len(text):
        line_number = text.count("\n", 0, valid_rows.end()) + 1
        raise NtbenchError(f"{name}, line {line_number}: a quotation mark is stray or never closed.")
