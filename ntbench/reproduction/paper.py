"""The published values of the paper, and the dimensions of its tables."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

DEPTHS = range(2, 9)
RUN_COUNT = 3
EPOCH_COUNT = 500
FOLD_COUNT = 10

# The other tables contain dataset statistics and DAG sizes, which need no training.
ACCURACY_TABLES = ("table1", "table2")

CLEANED_SUFFIX = "-cleaned"  # of a dataset without duplicate graphs


@cache
def load_published_tables() -> dict[str, Any]:
    """Return the contents of `paper.yaml`, which documents the layout of each table."""
    return yaml.safe_load(files(__package__).joinpath("paper.yaml").read_text("utf-8"))


def get_k_range(table_name: str) -> range:
    """Return the values of k that occur in a table."""
    max_k = 0 if table_name == "table2" else max(DEPTHS)
    return range(max_k + 1)


def get_published_name(dataset_name: str) -> str:
    """Return the paper's name for a dataset. It does not say whether it used the cleaned version, so both match."""
    return dataset_name.removesuffix(CLEANED_SUFFIX)


def get_published_statistics(dataset_name: str) -> dict[str, float]:
    """Return the row of Table 3 for a dataset."""
    return load_published_tables()["table3"][get_published_name(dataset_name)]


def get_decimal_count(table_name: str) -> int:
    """Return the number of decimals that Table 3, 4 or 5 is printed with."""
    return 2 if table_name == "table3" else 1
