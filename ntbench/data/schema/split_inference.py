"""Finding the columns that define the user's own split: subset names, masks or fold ids."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ntbench.data.schema.column_values import MAX_CATEGORY_COUNT, ColumnValues, is_integral
from ntbench.data.schema.columns import Column, find_column, split_into_words
from ntbench.data.schema.fold_assignments import (
    NEVER_TESTED,
    Subset,
    convert_masks_to_subsets,
    parse_split_column,
    parse_subset_name,
)
from ntbench.data.schema.options import LoadOptions
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError
from ntbench.utils.text import join_words

NEW_FOLDS_HINT = "Pass --split-column none to make new folds."

_FOLD_WORDS = {"fold", "folds", "kfold"}
_FOLD_QUALIFIERS = {"k", "cv", "id", "index", "number", "outer", "test"}  # as in "cv_fold" and "fold_id"
_SPLIT_WORDS = {*_FOLD_WORDS, "split", "splits"}
_SPLIT_QUALIFIERS = {*_FOLD_QUALIFIERS, "data", "dataset", "train", "random", "scaffold"}  # as in "data_split"
_MASK_WORDS = {"mask", "is", "set"}  # with one of these in its name, a single column is a mask
_MASK_QUALIFIERS = {*_MASK_WORDS, *_FOLD_WORDS, "in", "for", "flag", "split", "idx", "index"}
_TRUE_WORDS = {"1", "true", "t", "yes", "y", "x"}
_FALSE_WORDS = {"0", "false", "f", "no", "n"}
_MIN_MASK_WORD_LENGTH = 3  # "te" is the test set in a split column, but "is_Te" is tellurium


@dataclass(frozen=True, eq=False)
class ColumnSplit:
    """One or more folds, which columns of a single level define."""

    columns: list[Column]
    read_subsets: Callable[[], np.ndarray]  # returns the subset matrix
    is_inferred: bool = True  # False if --split-column names it

    @property
    def level(self) -> TaskLevel:
        return self.columns[0].level

    @property
    def title(self) -> str:
        return join_words([f"'{column.name}'" for column in self.columns])


def list_split_columns(columns: list[Column], options: LoadOptions, dataset_name: str) -> list[Column]:
    """Return all `columns` that define a split, whether or not it is used. None is a default target or feature."""
    split_columns = [column for find_splits in _FINDERS for split in find_splits(columns) for column in split.columns]
    split_columns += _find_columns_named_split(columns)
    requested_split = find_requested_split(columns, options, dataset_name)
    return split_columns + (requested_split.columns if requested_split else [])


def find_requested_split(columns: list[Column], options: LoadOptions, dataset_name: str) -> ColumnSplit | None:
    """Return the split that --split-column names, or None if it names no column. A mask selects its whole set."""
    if not options.split_column or options.makes_new_folds:
        return None
    column = find_column(columns, options.split_column, "--split-column", dataset_name)
    splits = [split for split in _find_mask_splits(columns) if column in split.columns]
    split = splits[0] if splits else _make_column_split(column)
    return ColumnSplit(split.columns, split.read_subsets, is_inferred=False)


def infer_split(columns: list[Column], target_level: TaskLevel) -> ColumnSplit | None:
    """Return the split that `columns` define, if any. Raise an NtbenchError if it is ambiguous.

    Subset names take precedence over masks, and masks over fold ids.
    """
    for find_splits in _FINDERS:
        splits = find_splits(columns)
        if splits:
            return _combine_splits([split for split in splits if split.level == target_level] or splits)

    for column in _find_columns_named_split(columns):
        names = _list_distinct_values(column)
        if len(names) > 1:
            raise column.values.make_error(
                0,
                f"column '{column.name}' has the values {', '.join(names)[:60]}, which do not identify the training "
                f"and test sets. Write train, validation and test, or pass --split-column {column.name} for one fold "
                f"per value. {NEW_FOLDS_HINT}",
            )
    return None


def _combine_splits(splits: list[ColumnSplit]) -> ColumnSplit:
    """Return one split with a fold for each of `splits`, if their names differ only in a number or they are equal."""
    first_split = splits[0]
    if len(splits) == 1:
        return first_split
    name_patterns = {(split.level, *filter(str.isalpha, split_into_words(split.columns[0].name))) for split in splits}
    if len(name_patterns) == 1:
        columns = [column for split in splits for column in split.columns]
        return ColumnSplit(columns, lambda: np.hstack([split.read_subsets() for split in splits]))
    for split in splits[1:]:
        if not np.array_equal(split.read_subsets(), first_split.read_subsets()):
            raise NtbenchError(
                f"{first_split.title} and {split.title} define different splits. Choose one with --split-column. "
                f"{NEW_FOLDS_HINT}"
            )
    return first_split


def _make_column_split(column: Column) -> ColumnSplit:
    return ColumnSplit([column], lambda: parse_split_column(column.get_single_column()))


def _find_columns_named_split(columns: list[Column]) -> list[Column]:
    """Return the columns named "split", and those with few values and a name such as "fold" or "data_split"."""
    named_columns = []
    for column in columns:
        words = set(split_into_words(column.name))
        has_split_name = words & _SPLIT_WORDS and words <= _SPLIT_WORDS | _SPLIT_QUALIFIERS
        if words == {"split"} or (has_split_name and _has_few_labels(column)):
            named_columns.append(column)
    return named_columns


def _has_few_labels(column: Column) -> bool:
    """Return whether `column` has few distinct values, which repeat and are not fractions as fold changes are."""
    names = _list_distinct_values(column)
    if not 0 < len(names) <= min(MAX_CATEGORY_COUNT, len(column.values) / 2):
        return False
    return bool(is_integral(np.nan_to_num(column.values.numbers)).all())


def _find_subset_name_splits(columns: list[Column]) -> list[ColumnSplit]:
    """Return a split for each column, of any name, whose few values mostly name subsets."""
    splits = []
    for column in columns:
        if column.discrete is False or not _may_have_subset_names(column):
            continue
        values = column.try_read_single_column()
        if values is None or values.texts is None or not np.isnan(values.numbers).any():
            continue
        if _has_subset_names(values):
            splits.append(_make_column_split(column))
    return splits


def _has_subset_names(values: ColumnValues) -> bool:
    """Return whether `values` name the training set and another set, or only mark test rows among empty ones.

    Most rows or most names must refer to a subset, which the departments Training, Dev, Sales and Legal do not.
    """
    is_missing = values.missing
    names, codes = values.take(np.flatnonzero(~is_missing)).factorize_as_text()
    if len(names) > MAX_CATEGORY_COUNT:
        return False
    subsets = list(map(_find_mentioned_subset, names))
    if Subset.TRAIN not in subsets:
        return Subset.TEST in subsets and all(map(parse_subset_name, names)) and bool(is_missing.any())
    if Subset.VALIDATION not in subsets and Subset.TEST not in subsets:
        return False
    is_subset = np.array([subset is not None for subset in subsets])
    return bool(is_subset.mean() > 0.5 or is_subset[codes].mean() > 0.5)


def _find_mentioned_subset(name: str) -> Subset | None:
    """Return the subset that `name` denotes, or else that one of its words does, as in "test2" or "external test"."""
    subsets = map(parse_subset_name, [name, *filter(str.isalpha, split_into_words(name))])
    return next((subset for subset in subsets if subset is not None), None)


def _may_have_subset_names(column: Column) -> bool:
    if column.read_sample is None:
        return True
    texts = set(column.read_sample())
    has_only_placeholder = len(texts) == 1 and not next(iter(texts)).isdecimal()  # few rows may be in any subset
    return has_only_placeholder or any(_find_mentioned_subset(text) is not None for text in texts)


def _find_mask_splits(columns: list[Column]) -> list[ColumnSplit]:
    """Return a split for each set of binary columns with names such as "Train_Mask", "is_test" or "val_2"."""
    mask_sets: dict[tuple[str, ...], dict[Subset, Column]] = defaultdict(dict)
    for column in columns:
        words = split_into_words(column.name)
        numbers = [word for word in words if word.isdecimal()]
        subset_word = "".join(word for word in words if word not in _MASK_QUALIFIERS and word not in numbers)
        subset = parse_subset_name(subset_word) if len(subset_word) >= _MIN_MASK_WORD_LENGTH else None
        if subset and _is_binary(column):
            mask_sets[column.level, *numbers][subset] = column
    return [
        ColumnSplit(list(masks.values()), partial(_read_masks, masks))
        for masks in mask_sets.values()
        if _is_complete_mask_set(masks)
    ]


def _is_binary(column: Column) -> bool:
    names = {name.casefold() for name in _list_distinct_values(column)}
    return bool(names) and names <= _TRUE_WORDS | _FALSE_WORDS


def _is_complete_mask_set(masks: dict[Subset, Column]) -> bool:
    """Return whether there is a training and a test mask, or one of them that cannot be an ordinary column."""
    main_masks = [column for subset, column in masks.items() if subset != Subset.VALIDATION]
    if len(main_masks) != 1:
        return bool(main_masks)
    mask = _parse_mask(main_masks[0])
    return not _MASK_WORDS.isdisjoint(split_into_words(main_masks[0].name)) and bool(mask.any() and not mask.all())


def _parse_mask(column: Column) -> np.ndarray:
    names, codes = column.get_single_column().factorize_as_text()
    return np.array([name.casefold() in _TRUE_WORDS for name in names], bool)[codes]


def _read_masks(columns: dict[Subset, Column]) -> np.ndarray:
    """Return the subset matrix of mask columns. A training or test set without a mask has all remaining rows."""
    masks = {subset: _parse_mask(column) for subset, column in columns.items()}
    is_remaining = ~np.any(list(masks.values()), axis=0)
    train_mask = masks.get(Subset.TRAIN, is_remaining)
    validation_mask = masks.get(Subset.VALIDATION, np.zeros_like(is_remaining))
    test_mask = masks.get(Subset.TEST, is_remaining)

    overlapping_rows = np.flatnonzero(np.sum(list(masks.values()), axis=0) > 1)
    if len(overlapping_rows):
        row = overlapping_rows[0]
        names = [f"'{column.name}'" for subset, column in columns.items() if masks[subset][row]]
        first_column = next(iter(columns.values()))
        raise first_column.values.make_error(row, f"this row is in {join_words(names)}, which would leak.")
    return convert_masks_to_subsets([train_mask, validation_mask, test_mask], "The mask columns")


def _find_fold_id_splits(columns: list[Column]) -> list[ColumnSplit]:
    """Return a split for each column with a name such as "fold" and consecutive ids from 0 or 1, as in "Fold 1"."""
    splits = []
    for column in columns:
        words = set(split_into_words(column.name))
        if words.isdisjoint(_FOLD_WORDS) or not words <= _FOLD_WORDS | _FOLD_QUALIFIERS:
            continue
        names = [name for name in _list_distinct_values(column) if name != str(NEVER_TESTED)]
        if 1 < len(names) <= MAX_CATEGORY_COUNT:
            fold_ids = {re.sub(r"(?i)^fold[ _-]?", "", name) for name in names}
            first_id = 0 if "0" in fold_ids else 1
            if fold_ids == {str(first_id + index) for index in range(len(names))}:
                splits.append(_make_column_split(column))
    return splits


def _list_distinct_values(column: Column) -> list[str]:
    """Return the distinct values of a single column as text, without missing values."""
    values = column.try_read_single_column()
    if values is None:
        return []
    names, _ = values.take(np.flatnonzero(~values.missing)).factorize_as_text()
    return names


_FINDERS = (_find_subset_name_splits, _find_mask_splits, _find_fold_id_splits)
