"""The values of an input column, as numbers and as text, with the input location of each row."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from numbers import Real
from typing import Any, NamedTuple, Self, SupportsIndex

import numpy as np

from ntbench.data.schema.categories import compute_category_codes
from ntbench.data.schema.cell_text import Markers, find_markers, is_certain_marker, normalize_text
from ntbench.data.schema.number_syntax import DecimalMark, parse_with_mark, split_bounds
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

LocationFormatter = Callable[[int], str]  # maps a row index to a location such as "edges.csv, line 12"

MAX_CATEGORY_COUNT = 20  # a column with up to this many distinct integers is inferred to be discrete

# These are NumPy scalars, so that comparing a float16 or float32 array with them does not overflow.
MAX_MAGNITUDE = np.float64(1e100)  # above it, a variance could overflow
_MAX_EXACT_INTEGER = np.float64(2**53)  # from here on, float64 cannot represent every integer

_MAX_DISTINCT_FLOATS_IN_TEXT = 5
_NUMERIC_PREFIX = re.compile(r"[<>~≤≥≈=(\[$€£\s]*[-+\u2212]?[.,]?\d")
_BAND = re.compile(r"\d ?(?:[-\u2010-\u2015]|to) ?[$€£]?\d|\d ?\+$")  # as in 26-40 and 65+


class Bounds(NamedTuple):
    """The censored values of a column, such as `<6`. Both arrays have the shape of the column."""

    values: np.ndarray  # float64; NaN where a cell is not a bound
    directions: np.ndarray  # int8; -1 if the true value is at most the bound, 1 if it is at least the bound, else 0


@dataclass(frozen=True, eq=False)
class ColumnValues:
    """The values of one column, or of a block of columns such as a feature matrix."""

    numbers: np.ndarray  # [row_count] or [row_count, width]; NaN where a value is not a number
    format_location: LocationFormatter
    texts: np.ndarray | None = None  # str objects in the shape of `numbers`, if the input has text
    decimal_mark: DecimalMark | None = "."  # that of `texts`; None if the input does not determine it
    parent: ColumnValues | None = None  # the whole column, if these are some of its rows
    invalid_number_hint: str = ""  # a sentence that tells how to fix a value that is not a number

    @classmethod
    def from_values(cls, name: str, values: object, format_location: LocationFormatter | None = None) -> Self:
        """Convert a sequence, array or tensor of numbers or strings. None and NaN are missing values.

        By default, error messages give the location of a row as `name[row]`.
        """
        format_location = format_location or (lambda row: f"{name}[{row}]")
        try:
            array = as_array(values)
        except ValueError:
            raise NtbenchError(f"The rows of {name} differ in length.") from None
        if array.ndim == 0:
            raise NtbenchError(f"{name} must be a sequence of values or of rows, got {values!r:.60}.")

        is_numeric = array.dtype.kind in "biuf"
        if not is_numeric:
            # `array` cannot be reused, because NumPy converts numbers to strings when the two are mixed.
            array = np.asarray(values, object)
        if array.ndim > 2:
            array = array.reshape(len(array), math.prod(array.shape[1:]))
        if is_numeric:
            return cls(array, format_location)
        return cls._from_objects(array, format_location)

    @classmethod
    def _from_objects(cls, array: np.ndarray, format_location: LocationFormatter) -> Self:
        values = ["" if _is_null(value) else value for value in array.ravel().tolist()]
        for index, value in enumerate(values):
            if not isinstance(value, str | Real | np.bool):
                row = int(np.unravel_index(index, array.shape)[0])
                raise NtbenchError(f"{format_location(row)}: {value!r:.40} is neither text nor a number.")
        numbers = np.array([np.nan if isinstance(value, str) else value for value in values], float)
        texts = np.array([str(value) for value in values], object)
        column = cls(numbers.reshape(array.shape), format_location, texts.reshape(array.shape), decimal_mark=None)
        if column.is_text:
            return column
        # pandas keeps all numbers of a column as strings if one cell is "<6" or "ND".
        is_string = np.isnan(numbers)
        strings, codes = factorize(texts[is_string])
        numbers[is_string] = parse_with_mark(("" if "," in text else text for text in strings), ".")[codes]
        return replace(column, numbers=numbers.reshape(array.shape))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def is_single_column(self) -> bool:
        """Whether the shape is [row_count] or [row_count, 1]."""
        return self.numbers.shape[1:] in ((), (1,))

    @property
    def missing(self) -> np.ndarray:
        """A mask of the values that are NaN, empty, or a marker such as "N/A"."""
        is_missing = np.isnan(self.numbers)
        if self.texts is not None:
            texts, codes = self._factorized_texts
            is_missing[is_missing] = np.array([text in self._markers.missing for text in texts], bool)[codes]
        return is_missing

    @property
    def has_words(self) -> bool:
        """Whether some value is a text that could be a category, which "None" and "-" can be, but "N/A" cannot."""
        texts, _ = self._factorized_texts
        return not all(map(is_certain_marker, texts))

    @cached_property
    def is_text(self) -> bool:
        """Whether most values are words or bands such as `26-40`. `>100` and `5 nM` count as numbers instead."""
        if self.texts is None:
            return False
        # Many distinct numbers indicate measurements, even if most rows have a placeholder such as "inactive".
        distinct_numbers = np.unique(self.numbers[np.isfinite(self.numbers)])
        are_integers = is_integral(distinct_numbers).all()
        if len(distinct_numbers) > (MAX_CATEGORY_COUNT if are_integers else _MAX_DISTINCT_FLOATS_IN_TEXT):
            return False

        # A feature may have the categories "none", 1 and 2, so a marker that could be a category counts as a word.
        texts, codes = self._factorized_texts
        is_absent = is_certain_marker if are_integers else self._markers.missing.__contains__
        is_present = np.array([not is_absent(text) for text in texts], bool)
        is_word = np.array([not _NUMERIC_PREFIX.match(text) for text in texts], bool)
        if any(_BAND.search(text) for text, word in zip(texts, is_word, strict=True) if not word):
            # The first and last of a series of bands are open, as "<18" is.
            is_word[:] = True
        present_count = self.numbers.size - np.count_nonzero(~is_present[codes])
        return bool(np.count_nonzero((is_word & is_present)[codes]) > present_count / 2)

    @cached_property
    def _factorized_texts(self) -> tuple[list[str], np.ndarray]:
        """`factorize` of the texts of the values that are not numbers."""
        return factorize(() if self.texts is None else self.texts[np.isnan(self.numbers)])

    @cached_property
    def _markers(self) -> Markers:
        if self.parent is not None:
            return self.parent._markers
        texts, codes = self._factorized_texts
        return find_markers(texts, has_numbers=len(codes) < self.numbers.size)

    def report_ambiguous_markers(self, name: str) -> None:
        """Print how each text of the class column `name` is read that may be either a class or a missing value."""
        if self.texts is None:
            return
        for text in sorted(self._markers.ambiguous):
            rows = np.flatnonzero(self.texts == text)
            if not len(rows):
                continue
            subject = f"{self.format_location(int(rows[0]))}: '{text}' in '{name}' ({len(rows):,} row(s))"
            if text in self._markers.missing:
                print_notice(f"{subject} is read as a missing value. If it is a class, rename it to 'class {text}'.")
            else:
                print_notice(f"{subject} is read as a class. If it is a missing value, replace it with N/A.")

    def parse_bounds(self) -> Bounds:
        """Return the censored values, such as `<6`, `> 10,000` and `≥ 100`. Their `numbers` are NaN."""
        bounds = Bounds(np.full(self.numbers.shape, np.nan), np.zeros(self.numbers.shape, np.int8))
        texts, codes = self._factorized_texts
        number_texts, directions = split_bounds(texts)
        if not directions.any():
            return bounds
        is_unparsed = np.isnan(self.numbers)
        limits = parse_with_mark(number_texts, self.decimal_mark or ".")
        if self.decimal_mark is None:
            has_comma = np.array(["," in text for text in number_texts], bool)
            comma_limits = parse_with_mark(number_texts, ",")
            is_ambiguous = (directions != 0) & has_comma & ~np.isnan(limits) & ~np.isnan(comma_limits)
            if is_ambiguous.any():
                index = is_ambiguous[codes].argmax()
                raise self.make_error(np.argwhere(is_unparsed)[index, 0], format_ambiguous_number(texts[codes[index]]))
            limits = np.where(np.isnan(limits), comma_limits, limits)
        is_bound = (directions != 0) & (abs(limits) < MAX_MAGNITUDE)
        bounds.values[is_unparsed] = np.where(is_bound, limits, np.nan)[codes]
        bounds.directions[is_unparsed] = np.where(is_bound, directions, 0)[codes]
        return bounds

    def make_error(self, row: SupportsIndex, message: str) -> NtbenchError:
        """Return an error whose `message` is prefixed with the location of `row`."""
        return NtbenchError(f"{self.format_location(int(row))}: {message}")

    def format_value(self, index: int | np.integer | tuple[int, ...]) -> str:
        """Return the value at `index` for an error message. Text is quoted and truncated."""
        return str(self.numbers[index]) if self.texts is None else f"{self.texts[index]!r:.40}"

    def take(self, rows: np.ndarray) -> ColumnValues:
        """Return the selected `rows`, which keep their input locations."""
        texts = None if self.texts is None else self.texts[rows]
        return ColumnValues(
            self.numbers[rows], lambda row: self.format_location(int(rows[row])), texts, self.decimal_mark, parent=self
        )

    def with_numbers(self, numbers: np.ndarray) -> ColumnValues:
        """Return `numbers`, without any text, as values at the same input locations."""
        return ColumnValues(numbers, self.format_location)

    def split_columns(self) -> list[ColumnValues]:
        """Return each column of a block as one-dimensional values."""
        if self.numbers.ndim == 1:
            return [self]
        columns = []
        for index in range(self.numbers.shape[1]):
            texts = None if self.texts is None else self.texts[:, index]
            columns.append(ColumnValues(self.numbers[:, index], self.format_location, texts, self.decimal_mark))
        return columns

    def factorize_as_text(self) -> tuple[list[str], np.ndarray]:
        """Return `(names, codes)`: the distinct values of a single column as text, and each row's index in them.

        Numbers come first, in ascending order, and 1 and 1.0 are the same value. Texts are normalized.
        """
        is_number = ~np.isnan(self.numbers)
        texts: Iterable[str]
        if self.texts is None:
            texts = [""] * np.count_nonzero(~is_number)
        else:
            # Long ids are compared as text, because different ones can round to the same float.
            is_number &= abs(self.numbers) < _MAX_EXACT_INTEGER
            texts = self.texts[~is_number]
        distinct_numbers, number_codes = np.unique(self.numbers[is_number], return_inverse=True)
        spellings, spelling_codes = factorize(texts)
        distinct_texts, text_codes = factorize(map(normalize_text, spellings))

        codes = np.empty(len(self), np.int64)
        codes[is_number] = number_codes
        codes[~is_number] = len(distinct_numbers) + text_codes[spelling_codes]
        number_names = [str(number).removesuffix(".0") for number in distinct_numbers.tolist()]
        return number_names + distinct_texts, codes

    def to_category_codes(self) -> np.ndarray:
        """Return a single column as int64 codes that depend only on the value, and therefore agree between files."""
        names, codes = self.factorize_as_text()
        return compute_category_codes(names)[codes]

    def get_validated_numbers(self, *, integer: bool = False) -> np.ndarray:
        """Return `numbers`. Raise an NtbenchError if one is missing, too large or, with `integer`, not an integer."""
        if self.numbers.dtype.kind != "f":
            return self.numbers
        is_valid = is_integral(self.numbers) if integer else abs(self.numbers) < MAX_MAGNITUDE
        if is_valid.all():
            return self.numbers

        index = tuple(np.argwhere(~is_valid)[0])
        row = index[0]
        if self.texts is not None and not self.texts[index]:
            raise self.make_error(row, f"a value is missing. {self.invalid_number_hint}".rstrip())
        expected = "an integer of at most 15 digits" if integer else "a finite number below 1e100"
        raise self.make_error(row, f"{self.format_value(index)} is not {expected}. {self.invalid_number_hint}".rstrip())


def format_ambiguous_number(text: str, column_mark: DecimalMark | None = None) -> str:
    """Return the message for a value such as 1,200. `column_mark` is the mark that other values of its column have."""
    problem = f"'{text}' could have a decimal mark or a thousands separator."
    own_mark, other_mark = ("comma", "point") if "," in text else ("point", "comma")
    if column_mark:
        return (
            f"{problem} Pass --decimal-mark {other_mark} if it is a thousands separator. Otherwise, write it with a "
            f"decimal {other_mark}, like the other values of the column."
        )
    return (
        f"{problem} Pass --decimal-mark {own_mark} if it is a decimal mark, or --decimal-mark {other_mark} if it is a "
        "thousands separator."
    )


def as_array(values: Any) -> np.ndarray:
    """Convert `values` to an array. A torch tensor may be sparse, require gradients or be on any device."""
    is_tensor = hasattr(values, "detach")  # duck typing avoids importing torch
    if is_tensor:
        values = values.detach().cpu().to_dense()
        # NumPy lacks most of torch's floating-point types below 32 bits, such as bfloat16.
        if values.is_floating_point() and values.element_size() < 4:
            values = values.double()
    return np.asarray(values)


def is_integral(numbers: np.ndarray) -> np.ndarray:
    """Return a mask of the `numbers` that are integers in the range that float64 represents exactly."""
    return (abs(numbers) < _MAX_EXACT_INTEGER) & (numbers == np.floor(numbers))


def get_max_text_category_count(row_count: int) -> int:
    """Return the number of distinct values above which a text column is inferred to hold identifiers."""
    return max(MAX_CATEGORY_COUNT, row_count // 2)


def factorize[T: Hashable](values: Iterable[T]) -> tuple[list[T], np.ndarray]:
    """Return `(distinct_values, codes)`, with the distinct values in order of first occurrence."""
    # `pandas.factorize` would add the slow import of pandas to loading any classification dataset, and so would
    # `pyarrow.array`. `np.unique` sorts, which is slow for Python strings.
    code_by_value: dict[T, int] = defaultdict(count().__next__)  # a new key gets the next integer
    codes = np.fromiter(map(code_by_value.__getitem__, values), np.int64)
    return list(code_by_value), codes


def _is_null(value: object) -> bool:
    """Return whether `value` is None, NaN or `pandas.NA`. Unlike `pandas.isna`, this does not import pandas."""
    if value is None or type(value).__name__ == "NAType":
        return True
    return isinstance(value, float | np.floating) and math.isnan(value)
