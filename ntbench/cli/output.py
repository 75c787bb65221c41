"""Tables and JSON on standard output."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from io import StringIO


def redirect_stdout_to_stderr() -> AbstractContextManager[object]:
    """Return a context that keeps what a plug-in prints out of the results on standard output."""
    return redirect_stdout(sys.stderr)


def print_json(document: object) -> None:
    """Print `document` as one line of JSON."""
    print(json.dumps(document, allow_nan=False), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "") -> None:
    """Print a plain-text table. Cells are never wrapped, truncated or parsed as markup.

    Args:
        header: The column titles.
        rows: The cells. Integers are printed with thousands separators.
        align: "l" or "r" for each column. By default, a column is aligned right if its first cell is an integer.
    """
    from rich.console import Console
    from rich.rule import Rule
    from rich.table import Table

    rows = list(rows)
    if not align:
        align = "".join("r" if isinstance(cell, int) else "l" for cell in rows[0])
    table = Table(box=None, pad_edge=False)
    for title, alignment in zip(header, align, strict=True):
        table.add_column(_format_cell(title), justify="right" if alignment == "r" else "left")
    table.add_row(*(Rule(characters="-") for _ in header))
    for row in rows:
        table.add_row(*map(_format_cell, row))

    # The unlimited width keeps the output independent of the terminal's width.
    buffer = StringIO()
    console = Console(
        file=buffer, width=sys.maxsize, force_terminal=False, force_jupyter=False, markup=False, emoji=False
    )
    console.print(table)
    for line in buffer.getvalue().splitlines():
        print(line.rstrip())


def _format_cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    # Rich measures a cell before it expands tabs, and would then wrap it.
    return str(value).expandtabs()
