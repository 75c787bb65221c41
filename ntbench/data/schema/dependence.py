"""Statistics that tell whether a single column reveals a target. Each takes a few passes over sorted rows."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ntbench.data.schema.column_values import MAX_CATEGORY_COUNT, ColumnValues

MISSING_CODE = -np.inf
MIN_ITEM_COUNT = 8  # with fewer items outside the largest class, a column could match the target by chance

_MIN_TEXT_CODE = 2.0**50
_MIN_DEPENDENCE = 0.88  # about 3% errors on two classes, or a correlation of 0.993
_MIN_RENAMED_DEPENDENCE = 0.75  # about 7% errors, for a column with as many values as there are classes
_MIN_COPY_AGREEMENT = 0.9  # as Cohen's kappa
_MAX_SEPARATION_CHANCE = 1e-6  # below this probability, a perfect separation counts however rare a class is
_MAX_THRESHOLD_GAP = 10  # in mean distances between neighboring target values


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """A single column whose values can be sorted and compared as floats."""

    codes: np.ndarray  # [row_count] the number, a hash of the casefolded text, or MISSING_CODE
    numbers: np.ndarray  # [row_count]; NaN where the value is not a number

    @classmethod
    def from_values(cls, values: ColumnValues) -> Self:
        numbers = values.numbers.astype(float)
        codes = numbers.copy()
        text_rows = np.flatnonzero(np.isnan(numbers))
        names, name_indices = values.take(text_rows).factorize_as_text()
        hashes = np.array([zlib.crc32(name.casefold().encode(errors="replace")) for name in names], float)
        codes[text_rows] = _MIN_TEXT_CODE + hashes[name_indices]
        codes[values.missing] = MISSING_CODE
        return cls(codes, numbers)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.codes[rows], self.numbers[rows])

    @cached_property
    def value_count(self) -> int:
        return len(np.unique_counts(self.codes).values)

    @cached_property
    def is_quantity(self) -> bool:
        """Whether there are too many distinct numbers for them to be classes."""
        return len(np.unique_counts(self.numbers[~np.isnan(self.numbers)]).values) > MAX_CATEGORY_COUNT


def reveals_target(column: CodedColumn, target: CodedColumn) -> bool:
    """Return whether `column` alone reveals `target`. The rows are independent, labeled, and in random order."""
    if len(column) < MIN_ITEM_COUNT or column.value_count < 2 or target.value_count < 2:
        return False
    if _is_literal_copy(column, target):
        return True
    if target.is_quantity:
        is_derived = column.is_quantity and compute_dependence(target, column) >= _MIN_DEPENDENCE  # as abs(y) is
        if is_derived or _is_threshold_of_quantity(column, target):
            return True
    elif _is_function_of_classes(column, target) or _separates_classes(column, target):
        return True
    is_renamed = column.value_count == target.value_count and not target.is_quantity
    return compute_dependence(column, target) >= (_MIN_RENAMED_DEPENDENCE if is_renamed else _MIN_DEPENDENCE)


def compute_dependence(column: CodedColumn, target: CodedColumn) -> float:
    """Return about 0 if `target` is independent of `column`, and 1 if it is a monotone function of it.

    This is the coefficient of Chatterjee (2021): sort the rows by `column`, and compare the targets of neighboring
    rows. Their distance is the difference in rank for a quantity, and 0 or 1 for classes. The sum is scaled between
    its mean over all orders and its minimum. The result is 0 if there are too few rows to tell.
    """
    row_count = len(target)
    _, codes, counts = np.unique(target.codes, return_inverse=True, return_counts=True)
    sorted_codes = codes[np.argsort(column.codes, kind="stable")]
    if row_count - counts.max() < MIN_ITEM_COUNT:
        return 0.0
    if target.is_quantity:
        ranks: np.ndarray = counts.cumsum() - counts / 2
        distance = float(abs(np.diff(ranks[sorted_codes])).sum())
        min_distance = ranks[-1] - ranks[0]
        mean_distance = 2 * (counts * (2 * ranks - row_count) * ranks).sum() / row_count
    else:
        distance = float(np.count_nonzero(np.diff(sorted_codes)))
        min_distance = len(counts) - 1
        mean_distance = row_count - (counts**2).sum() / row_count
    if mean_distance - min_distance < MIN_ITEM_COUNT - 1:
        return 0.0
    return float((mean_distance - distance) / (mean_distance - min_distance))


def _is_literal_copy(column: CodedColumn, target: CodedColumn) -> bool:
    """Return whether `column` has the target's own values, apart from at most one placeholder such as "unknown"."""
    if column.value_count > target.value_count + 1:
        return False
    is_compared = np.isin(column.codes, target.codes)
    if len(np.unique(column.codes[~is_compared])) > 1 or np.count_nonzero(is_compared) < MIN_ITEM_COUNT:
        return False

    distinct_codes, indices = np.unique([column.codes[is_compared], target.codes[is_compared]], return_inverse=True)
    actual, expected = indices
    actual_counts = np.bincount(actual, minlength=len(distinct_codes))
    expected_counts = np.bincount(expected, minlength=len(distinct_codes))
    chance_error_count = len(actual) - (actual_counts @ expected_counts) / len(actual)
    if chance_error_count < MIN_ITEM_COUNT / 2:
        return False
    return bool(np.count_nonzero(actual != expected) <= (1 - _MIN_COPY_AGREEMENT) * chance_error_count)


def _is_function_of_classes(column: CodedColumn, target: CodedColumn) -> bool:
    """Return whether `column` has one value per class, as a one-hot column, a superclass or a binned count has."""
    _, first_rows, classes = np.unique(target.codes, return_index=True, return_inverse=True)
    if not np.array_equal(column.codes, column.codes[first_rows][classes]):
        return False
    # The first row of a class agrees with itself, so only the other rows are evidence.
    counts = np.unique_counts(np.delete(column.codes, first_rows)).counts
    return bool(counts.sum() - counts.max(initial=0) >= MIN_ITEM_COUNT - 1)


def _separates_classes(column: CodedColumn, target: CodedColumn) -> bool:
    """Return whether sorting by `column` makes each class contiguous, and a random order would hardly ever do so."""
    sorted_codes = target.codes[np.argsort(column.codes, kind="stable")]
    if np.count_nonzero(np.diff(sorted_codes)) >= target.value_count:
        return False
    class_sizes = np.unique_counts(target.codes).counts.tolist()
    log_separated_order_count = sum(math.lgamma(size + 1) for size in [*class_sizes, len(class_sizes)])
    return log_separated_order_count - math.lgamma(len(target) + 1) < math.log(_MAX_SEPARATION_CHANCE)


def _is_threshold_of_quantity(column: CodedColumn, target: CodedColumn) -> bool:
    """Return whether `column` results from rounding or binning `target`, so that each value covers one interval.

    A category that the target depends on, such as an element, gives intervals that overlap or have gaps between them.
    """
    rows = np.flatnonzero(np.isfinite(target.numbers))
    rows = rows[np.argsort(target.numbers[rows], kind="stable")]
    codes = column.codes[rows]
    counts = np.unique_counts(codes).counts
    boundaries = np.flatnonzero(codes[1:] != codes[:-1])
    if len(boundaries) >= len(counts) or len(rows) - max(int(counts.max()), len(counts)) < MIN_ITEM_COUNT:
        return False
    gaps = np.diff(target.numbers[rows])
    return bool(np.median(gaps[boundaries]) <= _MAX_THRESHOLD_GAP * gaps[gaps > 0].mean())
