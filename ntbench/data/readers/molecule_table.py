"""What SMILES tables and SD files share: their columns hold ids and targets, and are never features."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ntbench.data.converters.smiles import build_molecule_dataset
from ntbench.data.graphs.provenance import InputTable
from ntbench.data.readers.input_table import build_input_table
from ntbench.data.schema.columns import (
    TARGET_NAMES,
    Column,
    filter_columns_by_name,
    find_column,
    format_target_hint,
)
from ntbench.data.schema.number_syntax import is_number, split_bounds
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_inference import list_split_columns
from ntbench.data.tables.sheet import TABLE_SUFFIX_PATTERN
from ntbench.data.tables.table import DataTable
from ntbench.utils.progress import print_notice

SMILES_NAMES = ("smiles", "canonical_smiles", "isomeric_smiles", "mol", "smile", "smi")
SAMPLE_ROW_COUNT = 20
TABLE_FILE_PATTERN = rf"(?!readme|licen[cs]e).*{TABLE_SUFFIX_PATTERN}"

_ID_NAMES = ("id", "mol_id", "molecule_id", "compound_id", "cid", "molecule_chembl_id", "chembl_id", "name", "compound")
_TARGET_NAMES = (*TARGET_NAMES, "label")


def build_table_dataset(
    name: str,
    table: DataTable,
    smiles: list[str],
    options: LoadOptions,
    *,
    smiles_columns: Collection[int],
    name_column: int | None = None,
    parse_errors: Mapping[int, str] | None = None,
) -> RawDataset:
    """Build the dataset of a `table` that has one of `smiles` per row.

    Args:
        name: The name of the dataset.
        table: The ids, targets and other columns.
        smiles: The molecules as written.
        options: The load options.
        smiles_columns: The columns that hold structures, and therefore neither ids nor targets.
        name_column: The column that the format reserves for the molecules' names.
        parse_errors: By row, the reason why the reader found no SMILES.
    """
    indices = table.list_column_indices(exclude=smiles_columns)
    columns = {index: table.make_column(index, "graph") for index in indices}
    candidates = _find_unassigned_columns(table, columns, options)
    id_column = _find_declared_id_column(table, options, name_column)
    if id_column is None:
        id_column = _infer_id_column(table, candidates, options)
    target_candidates = [column for index, column in candidates.items() if index not in (id_column, name_column)]

    def read_input_tables() -> dict[str, InputTable]:
        # Without a header, the columns `id` and `smiles` of the predictions are the only names for these two.
        return {"graph": build_input_table(table, exclude=() if table.has_header else [*smiles_columns, id_column])}

    raw_dataset = build_molecule_dataset(
        name=name,
        smiles=smiles,
        format_location=table.format_location,
        graph_ids=np.arange(len(table)) if id_column is None else table.get_texts(id_column),
        columns=list(columns.values()),
        default_target=_infer_target(target_candidates, options, table.name),
        options=options,
        parse_errors=parse_errors,
    )
    target_hint = format_target_hint(list(columns.values()))
    return replace(raw_dataset, target_hint=target_hint, read_input_tables=read_input_tables)


def find_requested_column(table: DataTable, name: str, option: str) -> int:
    """Return the index of the column `name`, which the user passed as `option`."""
    columns = [table.make_column(index, "graph") for index in range(table.width)]
    return columns.index(find_column(columns, name, option, table.name))


def _find_unassigned_columns(table: DataTable, columns: dict[int, Column], options: LoadOptions) -> dict[int, Column]:
    """Return the `columns` that have a value and hold neither the groups nor the split."""
    reserved_columns = filter_columns_by_name(columns.values(), (options.groups or "").casefold())
    reserved_columns += list_split_columns(list(columns.values()), options, table.name)
    return {
        index: column
        for index, column in columns.items()
        if column not in reserved_columns and table.codes[:, index].any()
    }


def _find_declared_id_column(table: DataTable, options: LoadOptions, name_column: int | None) -> int | None:
    """Return the requested column, or else one named like an id, or else `name_column`."""
    if options.id_column:
        return find_requested_column(table, options.id_column, "--id-column")
    named_column = table.find_column_index(_ID_NAMES)
    return name_column if named_column is None else named_column


def _infer_id_column(table: DataTable, candidates: dict[int, Column], options: LoadOptions) -> int | None:
    """Return the text column with the most distinct values, if it has at least one for every two rows.

    A column with repeats or empty cells could also hold classes, so it is not chosen if it may be the target.
    """
    row_count = np.count_nonzero(table.codes.any(axis=1))
    target_columns = filter_columns_by_name(
        candidates.values(), *_TARGET_NAMES, *map(str.casefold, options.target or ())
    )
    if options.target is None and len(candidates) == 1:
        target_columns = list(candidates.values())
    distinct_counts = {}
    for index, column in candidates.items():
        if _holds_words(table, index):
            distinct_count = np.count_nonzero(np.unique(table.codes[:, index]))
            if distinct_count >= (row_count if column in target_columns else row_count / 2):
                distinct_counts[index] = distinct_count
    return max(distinct_counts, key=distinct_counts.__getitem__, default=None)


def _holds_words(table: DataTable, column_index: int) -> bool:
    """Return whether most of the first values of the column are neither numbers nor bounds such as `<6`."""
    codes = table.codes[:, column_index]
    texts, _ = split_bounds(table.sheet.texts[codes[codes > 0][:SAMPLE_ROW_COUNT]].tolist())
    return 2 * sum(map(is_number, texts)) < len(texts)


def _infer_target(candidates: list[Column], options: LoadOptions, file_name: str) -> list[Column]:
    """Return the only candidate, or else the only one that is named like a target, or none."""
    if len(candidates) == 1:
        return candidates
    named_candidates = filter_columns_by_name(candidates, *_TARGET_NAMES)
    if len(named_candidates) != 1:
        return []
    if options.target is None:
        print_notice(f"{file_name}: the target is '{named_candidates[0].name}'. Pass --target to choose another.")
    return named_candidates
