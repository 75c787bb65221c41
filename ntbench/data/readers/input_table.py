"""The columns of a table as text, which `predict` returns beside its own."""

from collections.abc import Collection

from ntbench.data.graphs.provenance import InputTable
from ntbench.data.tables.table import DataTable


def build_input_table(table: DataTable, exclude: Collection[int | None] = ()) -> InputTable:
    """Return the columns of `table` whose index is not in `exclude`. A repeated name gets a suffix, as in `x.1`."""
    input_table: InputTable = {}
    for index, name in enumerate(table.column_names):
        unique_name = name
        repeat_count = 0
        while unique_name in input_table or (repeat_count and unique_name in table.column_names):
            repeat_count += 1
            unique_name = f"{name}.{repeat_count}"
        if index not in exclude:
            input_table[unique_name] = table.get_texts(index)
    return input_table
