"""Parsing of hyperparameter values as users write them. Options are validated with it, so it must not import torch."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from ntbench.errors import NtbenchError
from ntbench.experiment.results.runs import get_value_sort_key

MAX_CELLS = 1000  # the size limit of a grid, per model

Count = Annotated[int, Field(ge=1, le=1_000_000)]

_MAX_EXACT_FLOAT_INTEGER = 2**53
_INTEGER_RANGE_PATTERN = re.compile(r"\s*(?P<low>-?\d{1,18})\s*\.\.\s*(?P<high>-?\d{1,18})\s*")


def normalize_number(value: Any) -> Any:
    """Convert a numeric string or a float to an int if it is integral, else to a float. Leave other values unchanged.

    YAML and the command line pass a number such as 1e-3 as a string.
    """
    if not isinstance(value, str | float):
        return value
    try:
        number = float(value)
    except ValueError:
        return value
    if number.is_integer() and abs(number) < _MAX_EXACT_FLOAT_INTEGER:
        return int(number)
    return number


def parse_grid_values(name: str, specification: object) -> list[Any]:
    """Return the values of hyperparameter `name` from a string such as "0,1,full" or "2..8", a sequence or a scalar.

    Numbers come first, in ascending order, so the simplest of several equivalent cells is the one that is trained.
    """
    items: Sequence[Any]
    if isinstance(specification, str):
        items = specification.split(",")
    elif isinstance(specification, Sequence):
        items = specification
    else:
        items = [specification]

    # One value more than the limit is enough to reject the grid, so a huge range is never expanded.
    values: list[Any] = []
    for item in items[: MAX_CELLS + 1]:
        if not isinstance(item, str):
            values.append(item)
        elif ".." in item:
            values += _parse_integer_range(name, item)[: MAX_CELLS + 1]
        else:
            values.append(item.strip())
    if not values or "" in values:
        raise NtbenchError(f"--grid: a value for {name} is missing. Write the values as {name}=2,3,5 or {name}=2..8.")
    check_cell_count(name, len(values))
    return sorted(values, key=lambda value: get_value_sort_key(normalize_number(value)))


def check_cell_count(name: str, cell_count: int) -> None:
    """Raise an NtbenchError if the grid of `name`, a model or a hyperparameter, exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise NtbenchError(
            f"--grid: {name} has more than {MAX_CELLS:,} cells. Use fewer values, or search them with `ntbench tune`."
        )


def _parse_integer_range(name: str, text: str) -> range:
    """Parse "LOW..HIGH", which includes both bounds."""
    match = _INTEGER_RANGE_PATTERN.fullmatch(text)
    if not match or int(match["low"]) > int(match["high"]):
        raise NtbenchError(
            f"--grid: a range of {name} must be two integers in ascending order, such as 2..8, got '{text}'."
        )
    return range(int(match["low"]), int(match["high"]) + 1)
