"""An SD file: one molfile per record, with data fields that are read as the columns of a table.

RDKit parses the molfiles. Its suppliers are not used, because they drop the fields of a record that they cannot parse.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ntbench.data.readers.molecule_table import (
    SMILES_NAMES,
    TABLE_FILE_PATTERN,
    build_table_dataset,
    find_requested_column,
)
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.delimited_text import check_cell_count
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.data.tables.sheet import Sheet
from ntbench.data.tables.table import DataTable, normalize_name
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "an SD file of molecules (.sdf)"

_FILE_PATTERN = r".*\.(sdf|sd)"
_TITLE_COLUMN = "molecule title"
_HEADER_LINE_COUNT = 3  # the title, the program and a comment
_RECORD_END = re.compile(r"^\$\$\$\$.*\n?", re.MULTILINE)
_COUNTS_LINE = re.compile(r"^[ \d]+V[23]000", re.MULTILINE)
_MOLFILE_END = re.compile(r"^M +END", re.MULTILINE)
_FIELD_HEADER = re.compile(r"^>[^<\n]*<(.+)>.*", re.MULTILINE)


class _Record(NamedTuple):
    line_number: int
    title: str
    molfile: str
    fields: dict[str, str]


@dataclass(frozen=True, eq=False)
class _RecordSheet(Sheet):
    """A sheet with one row per record, which is located by its first line."""

    record_lines: Sequence[int] = ()

    def format_location(self, row: int) -> str:
        return f"{self.name}, line {self.record_lines[row]}"


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    from ntbench.data.graphs.molecules import convert_molfiles

    file = source.find_file(_FILE_PATTERN, "SD files")
    assert file is not None
    if table_files := source.find_files(TABLE_FILE_PATTERN):
        raise NtbenchError(
            f"{source.path} contains both {file} and {table_files[0]}. Pass the file with the molecules."
        )
    records = list(_iter_records(source.read_text(file), file.name))
    if not records:
        raise NtbenchError(f"{file.name} contains no molecules.")
    table = _build_table(records, file.name, options)

    smiles_names = set(map(normalize_name, SMILES_NAMES))
    smiles_columns = [index for index, name in enumerate(table.column_names) if normalize_name(name) in smiles_names]
    smiles: list[str | None]
    if options.smiles:
        smiles_columns.append(find_requested_column(table, options.smiles, "--smiles"))
        smiles = table.get_texts(smiles_columns[-1]).tolist()
    else:
        smiles = convert_molfiles([record.molfile for record in records])
    parse_errors = {row: "the molfile is malformed" for row, text in enumerate(smiles) if text is None}
    raw_dataset = build_table_dataset(
        get_stem(file),
        table,
        [text or "" for text in smiles],
        options,
        smiles_columns=smiles_columns,
        name_column=table.find_column_index([_TITLE_COLUMN]),
        parse_errors=parse_errors,
    )
    return replace(raw_dataset, format="SDF")


def _iter_records(text: str, file_name: str) -> Iterator[_Record]:
    line_number = 1
    for record_text in _RECORD_END.split(text):
        if record_text.strip():
            yield _parse_record(record_text, line_number, file_name)
        line_number += record_text.count("\n") + 1


def _parse_record(text: str, line_number: int, file_name: str) -> _Record:
    molfile_end = _MOLFILE_END.search(text)
    if molfile_end and _MOLFILE_END.search(text, molfile_end.end()):
        raise NtbenchError(f"{file_name}, line {line_number}: this record has two molfiles. End each with a line $$$$.")
    molfile, *field_parts = _FIELD_HEADER.split(text)
    fields: dict[str, str] = {}
    for name, value in zip(map(str.strip, field_parts[::2]), map(str.strip, field_parts[1::2]), strict=True):
        # A repeated field is kept as further lines, so that neither value is silently chosen.
        fields[name] = value if fields.get(name, value) == value else f"{fields[name]}\n{value}"

    # The header is found from its end, because editors add and remove blank lines at the start of a record.
    counts_line = _COUNTS_LINE.search(molfile)
    if counts_line:
        header_lines = [""] * _HEADER_LINE_COUNT + molfile[: counts_line.start()].split("\n")[:-1]
        molfile = "\n".join([*header_lines[-_HEADER_LINE_COUNT:], molfile[counts_line.start() :]])
    title, _, _ = molfile.partition("\n")
    return _Record(line_number, title.strip(), molfile, fields)


def _build_table(records: list[_Record], file_name: str, options: LoadOptions) -> DataTable:
    """Return a table with a column for each field, and one for the titles if a record has one."""
    row_fields = [({_TITLE_COLUMN: record.title} if record.title else {}) | record.fields for record in records]
    names = list(dict.fromkeys(name for fields in row_fields for name in fields))
    check_cell_count(len(records) * len(names), file_name)
    cells = Sheet.from_rows(file_name, [[fields.get(name, "") for name in names] for fields in row_fields])
    record_lines = [record.line_number for record in records]
    sheet = _RecordSheet(
        file_name,
        cells.texts,
        cells.codes,
        cells.row_widths,
        decimal_mark=options.decimal_mark,
        record_lines=record_lines,
    )
    return DataTable.from_rows(sheet, np.arange(len(records)), names)
