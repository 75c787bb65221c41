"""Reading a CSV file whose content is known, which needs none of the inference that users' tables get."""

import csv
from pathlib import Path

from ntbench.data.tables.file_source import open_file_source


def read_csv_columns(path: Path) -> dict[str, list[str]]:
    """Return the columns of a CSV file, which may be compressed with gzip, by name. Empty lines are skipped."""
    with open_file_source(path) as source:
        (file,) = source.members
        lines = source.read_bytes(file).decode().splitlines()
    rows = csv.reader(filter(None, lines))
    return {name: values for name, *values in zip(*rows, strict=True)}
