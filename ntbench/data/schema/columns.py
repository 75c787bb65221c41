"""Named input columns on graphs, vertices and edges, and their lookup by name."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ntbench.data.schema.column_values import ColumnValues, LocationFormatter
from ntbench.data.tasks.task import LEVEL_PLURALS, TaskLevel
from ntbench.errors import NtbenchError, format_suggestion

TARGET_NAMES = ("target", "y", "class")  # a column with one of these names is the default target
SPLIT_NAMES = ("split", "fold")

_LABEL_NAMES = ("label", "labels")
_METADATA_NAMES = (*SPLIT_NAMES, "name", "group")
_MAX_LISTED_COLUMNS = 12


class ColumnSelectionError(NtbenchError):
    """The columns that an option such as `--target` names are missing, ambiguous or unsuitable."""

    def __init__(self, option: str, reason: str) -> None:
        super().__init__(option, reason)
        self.option = option
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.option}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Column:
    """A named column whose values are read on first use, so that an unused column may be malformed."""

    name: str
    level: TaskLevel
    read: Callable[[], ColumnValues]
    discrete: bool | None = None  # None if the format does not specify it
    # Returns the text of some evenly spaced cells, so that a search among many columns need not read them all.
    read_sample: Callable[[], Iterable[str]] | None = None

    @classmethod
    def from_values(
        cls,
        name: str,
        level: TaskLevel,
        values: object,
        discrete: bool | None = None,
        format_location: LocationFormatter | None = None,
    ) -> Self:
        """Return a column that converts `values` with `ColumnValues.from_values` on first use."""
        return cls(name, level, lambda: ColumnValues.from_values(name, values, format_location), discrete)

    @property
    def qualified_name(self) -> str:
        """The name with its level, such as `edge.label`."""
        return f"{self.level}.{self.name}"

    @cached_property
    def values(self) -> ColumnValues:
        return self.read()

    def get_single_column(self) -> ColumnValues:
        """Return the values with one dimension. Raise an NtbenchError if they are a block."""
        single_columns = self.values.split_columns()
        if len(single_columns) != 1:
            raise NtbenchError(f"Column '{self.name}' must have one value per row, but has {len(single_columns)}.")
        return single_columns[0]

    def try_read_single_column(self) -> ColumnValues | None:
        """Return None for a block, and for a malformed column, which is an error only if it is used."""
        with suppress(NtbenchError):
            if self.values.is_single_column:
                return self.get_single_column()
        return None


def find_column(columns: list[Column], name: str, option: str, dataset_name: str) -> Column:
    """Return the column with this plain or qualified `name`, which the user passed to `option`.

    If no name matches exactly, letter case and extra whitespace are ignored. Raise a ColumnSelectionError unless
    exactly one column matches.
    """
    matches = [column for column in columns if name in (column.name, column.qualified_name)]
    if not matches:
        matches = [
            column
            for column in columns
            if _normalize_name(name) in (_normalize_name(column.name), _normalize_name(column.qualified_name))
        ]
    if len(matches) == 1:
        return matches[0]

    if not matches:
        suggestion = format_suggestion(name, [column.name for column in columns])
        available = _format_column_names(columns) or "no columns"
        raise ColumnSelectionError(option, f"{dataset_name} has no column '{name}'.{suggestion} It has {available}.")
    hint = "Rename one of them."
    if len({column.level for column in matches}) > 1:
        qualified_names = dict.fromkeys(column.qualified_name for column in matches)
        hint = f"Write {' or '.join(qualified_names)}."
    raise ColumnSelectionError(option, f"{dataset_name} has {len(matches)} columns named '{name}'. {hint}")


def filter_columns_by_name(columns: Iterable[Column], *names: str) -> list[Column]:
    """Return the columns that have one of the lowercase `names`, ignoring letter case and extra whitespace."""
    return [column for column in columns if _normalize_name(column.name) in names]


def infer_target_columns(columns: list[Column], one_graph: bool, allow_unnamed_target: bool = True) -> list[Column]:
    """Return a list with the default target column, or an empty list if it is missing or ambiguous.

    The first level, of graphs, vertices and edges, that has a candidate decides. A candidate has a conventional target
    name. `label` counts as one on graphs, and on vertices only if the dataset is `one_graph`: otherwise it is a
    feature. With `allow_unnamed_target` and several graphs, a graph column with any name is accepted if it is the
    only one apart from names, groups and splits.
    """
    for level in LEVEL_PLURALS:
        level_columns = [column for column in columns if column.level == level]
        target_names = list(TARGET_NAMES)
        if level == "graph" or (level == "vertex" and one_graph):
            target_names += _LABEL_NAMES
        candidates = filter_columns_by_name(level_columns, *target_names)
        if not candidates and level == "graph" and allow_unnamed_target and not one_graph:
            candidates = [column for column in level_columns if _normalize_name(column.name) not in _METADATA_NAMES]
        if candidates:
            return candidates if len(candidates) == 1 else []
    return []


def format_target_hint(columns: list[Column], instruction: str = "Name it with --target.") -> str:
    """Return the hint for a dataset without a target: `instruction`, followed by the names of `columns`."""
    if not columns:
        return instruction
    return f"{instruction} The columns are {_format_column_names(columns)}."


def split_into_words(name: str) -> list[str]:
    """Return the casefolded words and numbers of a name such as "Train_Mask2" or "isTest"."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _format_column_names(columns: list[Column]) -> str:
    names = ", ".join(f"'{column.name}'" for column in columns[:_MAX_LISTED_COLUMNS])
    omitted_count = len(columns) - _MAX_LISTED_COLUMNS
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())
