"""Inferring a `Task`, apart from its metric, from the target columns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column
from ntbench.data.schema.integer_targets import NumberMeaning, infer_number_meaning
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.target_parsing import (
    ProblemsByRow,
    find_unlabeled_markers,
    is_boolean_column,
    mask_unlabeled_markers,
    parse_binary_labels,
    parse_classes,
    parse_numbers,
    parse_numeric_targets,
)
from ntbench.data.tasks.metrics import METRICS, TaskKind
from ntbench.data.tasks.task import Task, TaskLevel
from ntbench.errors import NtbenchError

_MAX_LISTED_CLASSES = 5


class ParsedTargets(NamedTuple):
    """The result of `read_targets`."""

    task: Task
    values: np.ndarray  # one row per input row, in the format that `Task` describes
    censoring: np.ndarray | None  # None if no value is a bound
    problems: ProblemsByRow


def read_targets(columns: list[Column], options: LoadOptions) -> ParsedTargets:
    """Infer the task of the target `columns` and parse them. A column whose values are all missing is omitted."""
    values_by_name = {
        name: values for name, values in split_target_columns(columns).items() if not values.missing.all()
    }
    if not values_by_name:
        raise NtbenchError(
            f"All values of the target '{columns[0].name}' are missing. Choose another column with --target."
        )

    kind = _infer_task_kind(values_by_name, columns[0], options)
    task = Task(columns=tuple(values_by_name), kind=kind, level=columns[0].level)
    problems: ProblemsByRow = {}
    if kind == "classification":
        ((name, values),) = values_by_name.items()
        classes, targets = _read_classes(name, values, columns[0], options, problems)
        return ParsedTargets(replace(task, classes=classes), targets, None, problems)
    if kind == "multi-label":
        labels = [parse_binary_labels(name, values, problems) for name, values in values_by_name.items()]
        return ParsedTargets(replace(task, metric="roc_auc"), np.stack(labels, axis=1), None, problems)

    parsed_columns = [parse_numeric_targets(name, values, problems) for name, values in values_by_name.items()]
    targets, censoring = (np.stack(arrays, axis=1) for arrays in zip(*parsed_columns, strict=True))
    task = replace(task, metric="rmse", standardized=len(values_by_name) > 1)
    return ParsedTargets(task, targets, censoring if censoring.any() else None, problems)


def split_target_columns(columns: list[Column]) -> dict[str, ColumnValues]:
    """Return one-dimensional values by name. The columns of a block are named `name[0]`, `name[1]` and so on."""
    values_by_name = {}
    for column in columns:
        single_columns = column.values.split_columns()
        for index, values in enumerate(single_columns):
            name = column.name if len(single_columns) == 1 else f"{column.name}[{index}]"
            values_by_name[name] = values
    return values_by_name


def _infer_task_kind(values_by_name: dict[str, ColumnValues], column: Column, options: LoadOptions) -> TaskKind:
    """Return the kind that the options imply, or else the `discrete` flag of the first `column`, or else the values."""
    has_error_metric = options.metric is not None and METRICS[options.metric].is_error
    if options.task == "regression" or (options.task is None and has_error_metric):
        return "regression"
    if options.task == "multi-label":
        return "multi-label"
    if len(values_by_name) != 1:
        return _infer_multi_column_kind(values_by_name, column.discrete, options)
    if options.task or column.discrete:
        return "classification"
    if column.discrete is False:
        return "regression"

    ((name, values),) = values_by_name.items()
    meaning = _infer_column_meaning(name, values, column.level)
    if meaning == "ambiguous" and not options.metric:
        raise _make_ambiguity_error(name, values)
    return "regression" if meaning == "quantities" else "classification"


def _infer_column_meaning(name: str, values: ColumnValues, level: TaskLevel) -> NumberMeaning:
    if _is_word_column(values):
        return "classes"
    if _has_bounds(values):
        # Without measurements beside them, texts such as "<5" and ">5" may be the names of classes.
        return "ambiguous" if _has_only_binary_numbers(values) else "quantities"
    numbers = values.numbers
    if level != "graph":
        numbers = numbers[~find_unlabeled_markers(values)]
    return infer_number_meaning(name, numbers)


def _make_ambiguity_error(name: str, values: ColumnValues) -> NtbenchError:
    names, _ = values.take(np.flatnonzero(~values.missing)).factorize_as_text()
    listed_names = names if len(names) <= _MAX_LISTED_CLASSES else [*names[: _MAX_LISTED_CLASSES - 1], "...", names[-1]]
    return values.make_error(
        values.missing.argmin(),
        f"the target '{name}' has {len(names):,} distinct values ({', '.join(listed_names)}), which may be quantities "
        "or classes. Pass --task regression or --task classification.",
    )


def _infer_multi_column_kind(
    values_by_name: dict[str, ColumnValues], discrete: bool | None, options: LoadOptions
) -> TaskKind:
    if options.task in ("multi-class", "classification"):
        raise NtbenchError(
            f"--task {options.task} takes one target column, but there are {len(values_by_name)}. "
            "Use --task multi-label."
        )
    non_binary_names = [name for name, values in values_by_name.items() if not _resembles_binary_labels(values)]
    if options.task == "binary" or not non_binary_names:
        return "multi-label"
    if discrete is False:
        return "regression"

    has_binary_column = len(non_binary_names) < len(values_by_name)
    meanings = (_infer_column_meaning(name, values, "graph") for name, values in values_by_name.items())
    if has_binary_column or "quantities" not in meanings:
        raise NtbenchError(
            f"Cannot infer the task: the target columns are neither all binary ('{non_binary_names[0]}' is not) nor "
            "all continuous. Write labels as 0 and 1, with an empty cell where one is missing, or pass "
            "--task regression."
        )
    return "regression"


def _is_word_column(values: ColumnValues) -> bool:
    """Return whether most values are words, and those are not just markers of missing values."""
    return values.is_text and bool((np.isnan(values.numbers) & ~values.missing).any())


def _has_only_binary_numbers(values: ColumnValues) -> bool:
    return bool(np.isin(values.numbers[np.isfinite(values.numbers)], (0, 1)).all())


def _has_bounds(values: ColumnValues) -> bool:
    """Return whether some values are bounds, other than stray ones such as ">100" in a column of mostly 0 and 1."""
    bounds, directions = values.parse_bounds()
    bound_count = np.count_nonzero(directions)
    is_minority = bound_count < np.count_nonzero(np.isfinite(values.numbers))
    if is_minority and _has_only_binary_numbers(values):
        return bool((abs(bounds) <= 2).any())  # ">1" and ">=2" continue a series of counts
    return bool(bound_count)


def _resembles_binary_labels(values: ColumnValues) -> bool:
    if _is_word_column(values):
        return True
    return _has_only_binary_numbers(values) and not _has_bounds(values)


def _read_classes(
    name: str, values: ColumnValues, column: Column, options: LoadOptions, problems: ProblemsByRow
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the class names and class indices of `values`, which are the one-dimensional values of `column`."""
    values.report_ambiguous_markers(name)
    # Words in a numeric column, such as "failed", are invalid values and not classes. --task overrides that only if
    # numbers are the minority. Bounds, as in 0, 1, 2 and ">2", are classes.
    number_count = np.count_nonzero(~np.isnan(values.numbers))
    is_mostly_numeric = number_count >= np.count_nonzero(~values.missing) / 2
    is_numeric = not column.discrete and not values.is_text and (is_mostly_numeric or not options.task)
    if is_numeric and not is_boolean_column(values) and not _has_bounds(values):
        values = values.with_numbers(parse_numbers(name, values, problems))
    if column.level != "graph" and not options.task:
        values = mask_unlabeled_markers(name, values)

    classes, targets = parse_classes(
        name,
        values,
        reject_identifiers=not options.task and not column.discrete,
        merge_synonyms=options.task != "multi-class",
    )
    if options.task == "binary" and len(classes) > 2:
        first_classes = ", ".join(classes[:_MAX_LISTED_CLASSES])
        raise NtbenchError(f"--task is binary, but there are {len(classes)} classes: {first_classes}, ...")
    return classes, targets
