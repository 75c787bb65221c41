"""Removing the summary rows, such as `Total`, that spreadsheets have among their data."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ntbench.data.schema.cell_text import find_markers
from ntbench.data.schema.number_syntax import is_number
from ntbench.data.tables.table import DataTable, normalize_name
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

_SUMMARY_LABEL = re.compile(r"(grand|sub)?totals?|sum|mean|average|avg|median|count|min|max|std|stdev")
_TOTAL_LABEL = re.compile(r"(grand|sub)?[ -]?totals?:? ?(\(.*\))?", re.IGNORECASE)
_MIN_SUMMAND_COUNT = 3


def drop_summary_rows(table: DataTable, ends_with_data: Callable[[DataTable], bool]) -> DataTable:
    """Return `table` without its last rows if they are labeled as a summary or hold the sums of the rows above.

    `ends_with_data` tells whether references prove that the last row is data, whatever it contains.
    """
    while len(table) > 1 and not ends_with_data(table) and _ends_with_summary(table):
        print_notice(
            f"{table.format_location(len(table) - 1)} summarizes the rows above it, so it is not read. If it is data, "
            "move it up."
        )
        table = replace(table, sheet_rows=table.sheet_rows[:-1], codes=table.codes[:-1])
    return table


def drop_total_rows(table: DataTable, id_column: int, is_referenced: Callable[[str], bool]) -> DataTable:
    """Return `table` without the rows, at any position, whose id is an unreferenced label such as "Subtotal"."""
    ids = table.get_texts(id_column)
    labels = [label for label in dict.fromkeys(filter(is_total_label, ids)) if not is_referenced(label)]
    is_total = np.isin(ids, labels)
    if not is_total.any() or is_total.all():
        return table
    print_notice(
        f"{table.format_location(int(is_total.argmax()))}: {np.count_nonzero(is_total):,} row(s) with an id such as "
        f"'{labels[0]}' summarize other rows, so they are not read. If they are data, rename them."
    )
    return replace(table, sheet_rows=table.sheet_rows[~is_total], codes=table.codes[~is_total])


def is_total_label(text: str) -> bool:
    """Return whether `text` is a label such as "Total", "Subtotal:" or "Grand total (n=300)"."""
    return _TOTAL_LABEL.fullmatch(text) is not None


def _ends_with_summary(table: DataTable) -> bool:
    return (_has_summary_label(table) and not _has_category(table)) or _has_sums(table)


def _has_category(table: DataTable) -> bool:
    """Return whether the last row shares a word with a row above it, as a person named Max does."""
    is_repeated = (table.codes[:-1] == table.codes[-1]).any(axis=0)
    texts = table.sheet.texts[table.codes[-1, is_repeated]].tolist()
    words = {text for text in texts if not is_number(text)}
    return bool(words - find_markers(words, has_numbers=True).missing)


def _has_summary_label(table: DataTable) -> bool:
    """Return whether the first value of the last row is a word such as "Total" that its column has nowhere else."""
    column_index = int(np.argmax(table.codes[-1] != 0))
    code = table.codes[-1, column_index]
    is_unique = code not in table.codes[:-1, column_index]
    return is_unique and _SUMMARY_LABEL.fullmatch(normalize_name(table.sheet.texts[code])) is not None


def _has_sums(table: DataTable) -> bool:
    """Return whether the last row has the sums of two columns, or the sum of one and an otherwise unusual gap."""
    is_empty = table.codes == 0
    has_gap = (is_empty[-1] & ~is_empty[:-1].any(axis=0)).any()
    sum_count = 0
    for index in np.flatnonzero(~is_empty[-1]).tolist():
        with suppress(NtbenchError):  # a malformed column is an error only if it is used
            numbers = table.make_column(index, "vertex").values.numbers
            summands = np.nan_to_num(numbers[:-1], posinf=0, neginf=0)
            if numbers[-1] != 0 and np.count_nonzero(summands) >= _MIN_SUMMAND_COUNT:
                sum_count += bool(np.isclose(summands.sum(), numbers[-1], rtol=1e-4))
    return sum_count >= (1 if has_gap else 2)
