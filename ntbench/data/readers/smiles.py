"""A table of molecules as SMILES strings. Its other columns are never features."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from ntbench.data.readers.molecule_table import (
    SAMPLE_ROW_COUNT,
    SMILES_NAMES,
    TABLE_FILE_PATTERN,
    build_table_dataset,
    find_requested_column,
)
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.data.tables.sheet import Sheet, read_sheet
from ntbench.data.tables.table import DataTable, RowPredicate, normalize_name
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a table of SMILES (.csv, .tsv, .txt, .smi, .xlsx)"

_SMILES_FILE_PATTERN = r".*\.(smi|smiles)"
_MAX_LISTED_COLUMNS = 4
_SMILES_TOKENS = re.compile(r"(Cl|Br|[BCNOPSFIbcnops]|\[[^]]*\]?|[-=#:/\\.()%*0-9])+")  # Invalid SMILES match too.
# Categories such as B, F, NO and III are valid SMILES too. A structure has a non-letter, or three atoms with a carbon.
_STRUCTURE = re.compile(r"[^A-Za-z]|^(?=.*C)(?:[A-Z][a-z]?){3}")
_STRUCTURE_NAME = re.compile("smi|mol|struct")


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(TABLE_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    file = source.find_file(TABLE_FILE_PATTERN, "tables")
    assert file is not None
    expected_names = [options.smiles] if options.smiles else [*SMILES_NAMES, *(options.target or ())]
    sheet = read_sheet(source, file, decimal_mark=options.decimal_mark)
    is_smiles_file = sheet.delimiter == "\t" and bool(source.find_files(_SMILES_FILE_PATTERN))
    if is_smiles_file:
        # A name is optional, so a line that has one is not too long, however few others do.
        sheet = replace(sheet, row_widths=np.full_like(sheet.row_widths, sheet.codes.shape[1]))
    # Predictions must line up with the input's rows, so data without a target keeps its blank rows.
    table = DataTable.from_sheet(
        sheet, expected_names, _make_data_row_predicate(sheet), keep_blank_rows=options.target == ()
    )
    if not len(table):
        raise NtbenchError(f"{file.name} contains no data rows.")

    smiles_column = _find_smiles_column(table, options)
    smiles = table.get_texts(smiles_column).tolist()
    # A number after the SMILES may be the target. Where none is read, it is the molecule's name.
    has_names = is_smiles_file and options.target == () and not table.has_header and smiles_column == 0
    name_column = 1 if has_names and table.width > 1 else None
    return build_table_dataset(
        get_stem(file), table, smiles, options, smiles_columns=[smiles_column], name_column=name_column
    )


def _make_data_row_predicate(sheet: Sheet) -> RowPredicate:
    """Return a test for data rows: they have a SMILES-like text in a column where the first rows often have one."""
    sample_rows = np.flatnonzero(sheet.value_counts)[:SAMPLE_ROW_COUNT]
    counts = Counter(index for row in sample_rows for index in _find_smiles_like_cells(sheet.get_row(row)))
    smiles_columns = {index for index, count in counts.items() if 2 * count > max(counts.values())}
    return lambda row: not smiles_columns.isdisjoint(_find_smiles_like_cells(row))


def _find_smiles_like_cells(row: list[str]) -> list[int]:
    return [index for index, text in enumerate(row) if _SMILES_TOKENS.fullmatch(text) and re.search("[A-Za-z]", text)]


def _find_smiles_column(table: DataTable, options: LoadOptions) -> int:
    """Return the requested column, or else the only one named `smiles`, or else the only one that contains SMILES."""
    if options.smiles:
        return find_requested_column(table, options.smiles, "--smiles")
    candidates = [index for index, name in enumerate(table.column_names) if normalize_name(name) == "smiles"]
    if len(candidates) != 1:
        candidates = _detect_smiles_columns(table)
    if not candidates:
        raise NtbenchError(
            f"{table.name} has no column of SMILES; name it with --smiles if there is one. For other graphs, pass a "
            "directory with nodes.csv and edges.csv."
        )
    # Predictions repeat the input's SMILES, so equal columns are not ambiguous.
    if (table.codes[:, candidates] != table.codes[:, candidates[:1]]).any():
        names = " and ".join(f"'{table.column_names[index]}'" for index in candidates[:_MAX_LISTED_COLUMNS])
        raise NtbenchError(f"{table.name} has SMILES in {names}. Choose one with --smiles.")
    return candidates[0]


def _detect_smiles_columns(table: DataTable) -> list[int]:
    """Return the columns in which most sampled values are valid SMILES.

    Prefer those that are named like structures. Any other needs a value that is unlikely to be a category, unless it
    is the first column of a table without a header.
    """
    from ntbench.data.graphs.molecules import is_smiles

    rows = np.flatnonzero(table.codes.any(axis=1))
    stride = max(1, len(rows) // SAMPLE_ROW_COUNT)
    sampled_columns = table.sheet.texts[table.codes[rows[::stride]]].T
    valid_texts = [list(filter(is_smiles, texts)) for texts in sampled_columns]
    indices = [index for index, texts in enumerate(valid_texts) if 2 * len(texts) > sampled_columns.shape[1]]
    named_indices = [index for index in indices if _STRUCTURE_NAME.search(normalize_name(table.column_names[index]))]
    structure_indices = [index for index in indices if any(map(_STRUCTURE.search, valid_texts[index]))]
    unnamed_indices = [0] if 0 in indices and not table.has_header else []
    preferred_indices = [index for index in structure_indices if index in named_indices]
    return preferred_indices or structure_indices or named_indices or unnamed_indices
