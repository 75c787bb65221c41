"""Screening undeclared feature columns, one at a time, for those that reveal the target or only number the rows."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ntbench.data.graphs.array_ops import is_constant_within_groups, label_components
from ntbench.data.schema.column_roles import ColumnRoles
from ntbench.data.schema.column_values import ColumnValues, is_integral
from ntbench.data.schema.columns import SPLIT_NAMES, TARGET_NAMES, Column, filter_columns_by_name, split_into_words
from ntbench.data.schema.dependence import MIN_ITEM_COUNT, MISSING_CODE, CodedColumn, reveals_target
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_inference import list_split_columns
from ntbench.data.tasks.task import TaskLevel
from ntbench.utils.progress import print_notice
from ntbench.utils.text import join_words

_MAX_SAMPLE_SIZE = 20_000  # rows that are compared with a target
_MIN_UNIT_COUNT = 2 * MIN_ITEM_COUNT
_MIN_ROWS_PER_GRAPH = 3
_ID_WORDS = {"id", "uid", "idx", "index", "row", "key", "serial"}
_UNLABELED_MARKERS = (-1, -100)


def screen_inputs(raw: RawDataset, options: LoadOptions, roles: ColumnRoles) -> list[Column]:
    """Return the feature columns among `roles.inputs`, and print why each of the others is left out."""
    if options.inputs is not None:
        return roles.inputs
    screen = _Screen(raw, options, roles)
    inputs = []
    names_by_reason = defaultdict(list)
    for column in roles.inputs:
        reason = screen.find_exclusion_reason(column)
        if reason is None:
            inputs.append(column)
        else:
            names_by_reason[reason].append(f"'{column.name}'")
    if options.target != ():
        for reason, names in names_by_reason.items():
            subject = names[0] if len(names) == 1 else f"Each of {join_words(names)}"
            print_notice(f"{subject} {reason}, so it is not a feature. Select it with --input to use it.")
    return inputs


class _Screen:
    """The tests of one dataset's columns."""

    def __init__(self, raw: RawDataset, options: LoadOptions, roles: ColumnRoles) -> None:
        self._raw = raw
        self._options = options
        self._roles = roles

    def find_exclusion_reason(self, column: Column) -> str | None:
        """Return a phrase that says why `column` is not a feature, or None if it is one."""
        is_coordinate = self._is_coordinate(column)
        if column in self._raw.target and not is_coordinate:
            return "may leak the target: it is the default target"
        is_unused = self._options.features == "labels" and (column.level == "edge" or column.discrete is False)
        if not self._raw.check_input_leakage or is_unused:
            return None
        target_names = [target.name.casefold() for target in self._roles.target]
        if filter_columns_by_name([column], *TARGET_NAMES, *target_names) and not is_coordinate:
            return "may leak the target: it is named like one"
        if column in self._split_columns or split_into_words(column.name)[-1:] == ["mask"]:
            return "defines a split"
        if not column.values.is_single_column or len(column.values) == 0:
            return None

        values = column.get_single_column()
        if values.missing.all():
            return "is empty"
        # Data without a target is for prediction, and a model may need any of its columns.
        if not self._roles.target or len(self._roles.target[0].values) == 0:
            return None
        if self._reveals_any_target(values, column.level):
            return "may leak the target: it nearly determines it or is derived from it"
        return "only numbers or names the rows" if self._is_identifier(column, values) else None

    def _is_coordinate(self, column: Column) -> bool:
        """Return whether `column` is a `y` beside an `x`, and both are complete quantities without a declared type."""
        if not filter_columns_by_name([column], "y"):
            return False
        x_columns = [other for other in filter_columns_by_name(self._raw.columns, "x") if other.level == column.level]
        return bool(x_columns) and all(map(_is_complete_quantity, [*x_columns, column]))

    @cached_property
    def _split_columns(self) -> set[Column]:
        columns = self._raw.columns
        return {
            *list_split_columns(columns, self._options, self._raw.name),
            *filter_columns_by_name(columns, *SPLIT_NAMES),
        }

    @cached_property
    def _targets(self) -> list[CodedColumn]:
        return [_code_target(values) for column in self._roles.target for values in column.values.split_columns()]

    @cached_property
    def _target_units(self) -> np.ndarray:
        """The independent observation that each target row belongs to.

        If the targets are constant within graphs, groups or components, any property of those would otherwise appear
        to determine them.
        """
        for units, min_unit_count in self._list_candidate_units():
            if units.max(initial=0) + 1 >= min_unit_count and all(
                _is_constant_where_labeled(target, units) for target in self._targets
            ):
                return units
        return np.arange(len(self._targets[0]))

    def _list_candidate_units(self) -> Iterator[tuple[np.ndarray, int]]:
        """Yield the unit of each target row, and the number of units from which a copy of the target is detectable."""
        raw = self._raw
        level = self._roles.target[0].level
        groups = self._roles.groups
        row_graphs = raw.get_row_graphs(level)
        if groups and groups.level in (level, "graph"):
            _, group_ids = groups.get_single_column().factorize_as_text()
            yield (group_ids if groups.level == level else group_ids[row_graphs]), _MIN_UNIT_COUNT
        yield row_graphs, 2
        if level != "graph":
            components = label_components(raw.edges, len(raw.graph_index))
            yield (components if level == "vertex" else components[raw.edges[:, 0]]), _MIN_UNIT_COUNT

    def _list_target_rows(self, level: TaskLevel) -> list[np.ndarray]:
        """Return each way to map the rows of `level` to rows of the target."""
        target_level = self._roles.target[0].level
        if target_level == "graph":
            return [self._raw.get_row_graphs(level)]
        if target_level == level:
            return [np.arange(len(self._target_units))]
        return list(self._raw.edges.T) if level == "edge" else []

    def _reveals_any_target(self, values: ColumnValues, level: TaskLevel) -> bool:
        is_present = ~values.missing
        # A partial copy reveals the target where it is present, and its absence can reveal a class.
        row_sets = [np.flatnonzero(is_present)] + ([] if is_present.all() else [np.arange(len(values))])
        for target_rows in self._list_target_rows(level):
            for rows in row_sets:
                rows = self._sample_independent_rows(rows, target_rows)
                column = CodedColumn.from_values(values.take(rows))
                for target in self._targets:
                    row_targets = target.take(target_rows[rows])
                    labeled_rows = np.flatnonzero(row_targets.codes != MISSING_CODE)
                    if reveals_target(column.take(labeled_rows), row_targets.take(labeled_rows)):
                        return True
        return False

    @cached_property
    def _is_labeled(self) -> np.ndarray:
        return np.any([target.codes != MISSING_CODE for target in self._targets], axis=0)

    def _sample_independent_rows(self, rows: np.ndarray, target_rows: np.ndarray) -> np.ndarray:
        """Return one of the labeled `rows` per unit, in random order, so that the order of the file has no effect."""
        rng = np.random.default_rng(0)
        rows = rng.permutation(rows[self._is_labeled[target_rows[rows]]])
        unit_rows = np.full(self._target_units.max(initial=0) + 1, -1)
        unit_rows[self._target_units[target_rows[rows]]] = rows
        return rng.permutation(unit_rows[unit_rows >= 0])[:_MAX_SAMPLE_SIZE]

    def _is_identifier(self, column: Column, values: ColumnValues) -> bool:
        """Return whether `values` identifies the rows, the graphs, or the rows within each graph."""
        is_text = values.is_text
        if values.missing.any() or not (is_text or is_integral(values.numbers).all()):
            return False
        has_id_name = not _ID_WORDS.isdisjoint(split_into_words(column.name))
        codes = values.factorize_as_text()[1] if is_text else np.unique_inverse(values.numbers).inverse_indices
        value_count = int(codes.max()) + 1
        row_graphs = self._raw.get_row_graphs(column.level)
        has_enough_rows = len(values) >= max(_MIN_UNIT_COUNT, _MIN_ROWS_PER_GRAPH * self._raw.num_graphs)
        if has_id_name and has_enough_rows and len(np.unique(row_graphs * value_count + codes)) == len(values):
            return True
        if value_count < _MIN_UNIT_COUNT:
            return False

        groupings = [np.arange(len(values)), row_graphs]
        if column.level == self._roles.target[0].level:
            groupings.append(self._target_units)
        if not any(_is_one_to_one(codes, value_count, groups) for groups in groupings):
            return False
        return is_text or has_id_name or _is_counter(np.unique(values.numbers))


def _code_target(values: ColumnValues) -> CodedColumn:
    """Return a target column in which censored values and the markers of unlabeled items count as missing."""
    target = CodedColumn.from_values(values)
    if target.is_quantity:
        is_unlabeled = np.isnan(target.numbers)
    else:
        is_unlabeled = np.isin(target.numbers, _UNLABELED_MARKERS) & (target.numbers == 0).any()
        is_unlabeled &= (target.numbers > 0).any()
    return CodedColumn(np.where(is_unlabeled, MISSING_CODE, target.codes), target.numbers)


def _is_complete_quantity(column: Column) -> bool:
    values = None if column.discrete is not None else column.try_read_single_column()
    return values is not None and not np.isnan(values.numbers).any() and CodedColumn.from_values(values).is_quantity


def _is_constant_where_labeled(target: CodedColumn, units: np.ndarray) -> bool:
    is_labeled = target.codes != MISSING_CODE
    return is_constant_within_groups(target.codes[is_labeled], units[is_labeled])


def _is_one_to_one(codes: np.ndarray, value_count: int, groups: np.ndarray) -> bool:
    return np.count_nonzero(np.bincount(groups)) == value_count and is_constant_within_groups(codes, groups)


def _is_counter(numbers: np.ndarray) -> bool:
    """Return whether ascending integers fill half of their range or have a constant step, as no measurement does."""
    steps = np.diff(numbers.astype(float))
    return bool(steps.mean() <= 2 or steps.min() == steps.max())
