"""The cells of a delimited text file or an Excel worksheet, before its header is known."""

import re
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from itertools import chain
from typing import Self

import numpy as np

from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.tables.delimited_text import (
    check_cell_count,
    detect_delimiter,
    encode_texts,
    find_line_numbers,
    parse_cells,
)
from ntbench.data.tables.file_source import MAX_FILE_BYTES, FileSource, MemberPath, check_uncompressed_size
from ntbench.data.tables.number_parsing import NumberContext
from ntbench.errors import NtbenchError, require_extra
from ntbench.utils.progress import print_notice

TABLE_SUFFIX_PATTERN = r"\.(csv|tsv|tab|txt|smi|smiles|xlsx|xlsm|xls|ods)"


@dataclass(frozen=True, eq=False)
class Sheet:
    """All rows of a file, including titles and empty rows. `Cells` describes the three arrays."""

    name: str
    texts: np.ndarray
    codes: np.ndarray
    row_widths: np.ndarray
    delimiter: str | None = None  # None for Excel.
    file_text: str = ""  # Kept to find line numbers, which only messages need.
    decimal_mark: DecimalMarkChoice | None = None  # The user's option.

    @classmethod
    def from_text(cls, name: str, text: str, delimiter: str) -> Self:
        cells = parse_cells(text, delimiter, name)
        return cls(name, cells.texts, cells.codes, cells.row_widths, delimiter, text)

    @classmethod
    def from_rows(cls, name: str, rows: list[list[str]]) -> Self:
        import pyarrow

        row_widths = np.array([len(row) for row in rows], np.int32)
        max_width = int(row_widths.max(initial=0))
        check_cell_count(len(rows) * max_width, name)
        texts, flat_codes = encode_texts([pyarrow.chunked_array([list(chain.from_iterable(rows))], "string")])
        codes = np.zeros((len(rows), max_width), np.int32)
        codes[np.arange(max_width) < row_widths[:, None]] = flat_codes
        return cls(name, texts, codes, row_widths)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def value_counts(self) -> np.ndarray:
        """The number of nonempty cells in each row."""
        return np.count_nonzero(self.codes, axis=1)

    @cached_property
    def number_context(self) -> NumberContext:
        return NumberContext(self.delimiter, self.decimal_mark, self.texts)

    @cached_property
    def _line_numbers(self) -> Sequence[int]:
        assert self.delimiter is not None
        return find_line_numbers(self.file_text, self.delimiter)

    def get_row(self, row: int) -> list[str]:
        return self.texts[self.codes[row, : self.row_widths[row]]].tolist()

    def find_rows_with_text(self) -> np.ndarray:
        """Return the rows of a text file whose line is not empty. Their cells may still be, as in `,` or `""`."""
        lines = self.file_text.split("\n")
        return np.flatnonzero([bool(lines[self._line_numbers[row] - 1]) for row in range(len(self))])

    def format_location(self, row: int) -> str:
        if self.delimiter is None:
            return f"{self.name}, row {row + 1}"
        return f"{self.name}, line {self._line_numbers[row]}"


def read_sheet(source: FileSource, file: MemberPath, *, decimal_mark: DecimalMarkChoice | None = None) -> Sheet:
    """Read `file` as Excel or as delimited text. `decimal_mark` applies to the columns that do not determine one."""
    return replace(_read_cells(source, file), decimal_mark=decimal_mark)


def _read_cells(source: FileSource, file: MemberPath) -> Sheet:
    suffix = file.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise NtbenchError(f"{file.name}: the {suffix} format is not supported. Save the file as .xlsx or as CSV.")
    if suffix in (".xlsx", ".xlsm"):
        return Sheet.from_rows(file.name, _read_excel_rows(source.read_bytes(file), file.name))

    text = source.read_text(file)
    if suffix in (".smi", ".smiles"):
        text = _delimit_smiles_with_tabs(text)
        if "\t" in text:
            return Sheet.from_text(file.name, text, "\t")
    return Sheet.from_text(file.name, text, detect_delimiter(text))


def _delimit_smiles_with_tabs(text: str) -> str:
    """Replace the delimiting spaces of a SMILES file with tabs, unless it already has tabs.

    A name follows each SMILES. It may contain spaces and commas, unless all lines have the same number of fields.
    """
    if "\t" in text:
        return text
    field_counts = {len(line.split()) for line in text.split("\n") if line.strip()}
    if len(field_counts) == 1:
        return re.sub(r"(?<=\S) +(?=\S)", "\t", text)
    return re.sub(r"(?<=\S) +(\S.*)", r"\t\1", text)


def _read_excel_rows(content: bytes, name: str) -> list[list[str]]:
    """Return the rows of the first visible worksheet that is not empty. A formula yields its cached value."""
    with require_extra("chem", "Excel files"):
        import openpyxl

    try:
        # openpyxl warns about styles and extensions, which do not affect the values.
        with warnings.catch_warnings(action="ignore"):
            check_uncompressed_size(zipfile.ZipFile(BytesIO(content)), name, MAX_FILE_BYTES)
            workbook = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=True)
            worksheets = [worksheet for worksheet in workbook.worksheets if worksheet.sheet_state == "visible"]
            for worksheet in worksheets:
                worksheet.reset_dimensions()  # Some programs store wrong dimensions.
                rows = [["" if value is None else str(value) for value in row] for row in worksheet.values]
                if any(map(any, rows)):
                    if worksheet is not worksheets[-1]:
                        print_notice(f"{name} has several sheets. Only '{worksheet.title}' is read.")
                    return rows
    except NtbenchError:
        raise
    except Exception as error:  # openpyxl propagates whatever zipfile and the XML parser raise.
        raise NtbenchError(f"{name} is not a valid Excel file ({error}). Save it again, or as CSV.") from None
    return []
