"""Parsing a column of text as numbers, with the decimal mark that its own values show."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.schema.column_values import ColumnValues, LocationFormatter, format_ambiguous_number
from ntbench.data.schema.number_syntax import OTHER_MARK, DecimalMark, is_number, parse_with_mark, split_bounds
from ntbench.errors import NtbenchError

# A number such as 1.200 or 1,200, whose value depends on the decimal mark.
AMBIGUOUS_NUMBER = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9.,])")

_MARKS: dict[DecimalMarkChoice, DecimalMark] = {"point": ".", "comma": ","}
_PLAIN_CHARACTERS = re.compile(r"[-+0-9eE.]*")
_UNAMBIGUOUS_FRACTION = re.compile(r"^[-+]?[0-9]+([.,])(?:[0-9]{1,2}|[0-9]{4,})$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class NumberContext:
    """What is known about the numbers of a file. It matters only for values such as 1,200."""

    delimiter: str | None = ","  # None for Excel.
    decimal_mark: DecimalMarkChoice | None = None  # The user's option.
    file_texts: Iterable[str] = ()  # The distinct cells of all columns.

    @cached_property
    def used_marks(self) -> set[str]:
        """The decimal marks that some cell of the file requires."""
        return set(_UNAMBIGUOUS_FRACTION.findall("\n".join(self.file_texts)))


def contains_number(texts: Iterable[str]) -> bool:
    return any(map(is_number, texts))


def parse_column(
    texts: np.ndarray, codes: np.ndarray, format_location: LocationFormatter, context: NumberContext
) -> ColumnValues:
    """Parse `texts[codes]` as float64, with NaN for a text that is not a number.

    `codes` has the shape [rows] or [rows, width], and all its values share one decimal mark. Raise an NtbenchError if
    the values require both marks, or if a value depends on the mark and neither they nor `context` determine it.
    """
    used_codes, inverse = np.unique(codes, return_inverse=True)
    used_texts = texts[used_codes].tolist()
    numbers = _parse_plain_numbers(used_texts)
    if numbers is not None:
        return ColumnValues(numbers[inverse], format_location, texts[codes])

    def find_example(mask: np.ndarray) -> tuple[str, str]:
        """Return the location and the text of the first cell whose text is in `mask`."""
        index = tuple(np.argwhere(mask[inverse])[0])
        return format_location(index[0]), used_texts[inverse[index]]

    readings = _Readings(used_texts)
    if not readings.is_exact.any():
        # Bands such as "<1,000" are categories, which need no mark. `parse_bounds` rejects an ambiguous bound.
        mark = _MARKS[context.decimal_mark] if context.decimal_mark else None
        return ColumnValues(np.full(codes.shape, np.nan), format_location, texts[codes], mark)
    mark = _infer_mark(readings, context, find_example)
    numbers = np.where(readings.is_exact, readings.numbers[mark], np.nan)
    return ColumnValues(numbers[inverse], format_location, texts[codes], mark)


def _parse_plain_numbers(texts: list[str]) -> np.ndarray | None:
    """Parse integers, or numbers that require a decimal point, several times faster than `_Readings`."""
    characters = "".join(texts)
    if not _PLAIN_CHARACTERS.fullmatch(characters):
        return None
    if "." in characters and all(AMBIGUOUS_NUMBER.search(text) for text in texts if "." in text):
        return None
    with suppress(ValueError):
        return np.array([float(text or "nan") for text in texts])
    return None


class _Readings:
    """The distinct texts of a column, parsed with each decimal mark. A bound such as `<0,5` counts as its number."""

    def __init__(self, texts: list[str]) -> None:
        self.texts, directions = split_bounds(texts)
        self.numbers = {mark: parse_with_mark(self.texts, mark) for mark in OTHER_MARK}
        is_valid = {mark: ~np.isnan(numbers) for mark, numbers in self.numbers.items()}
        self.requires_mark = {mark: is_valid[mark] & ~is_valid[other] for mark, other in OTHER_MARK.items()}
        self.is_exact = (is_valid["."] | is_valid[","]) & (directions == 0)
        is_same = self.numbers["."] == self.numbers[","]
        self.is_ambiguous = is_valid["."] & is_valid[","] & ~is_same
        self.has_plain_integer = bool((is_same & self.is_exact).any())

    def find_character(self, character: str) -> np.ndarray:
        """Return a mask of the texts that contain `character`."""
        return np.array([character in text for text in self.texts], bool)

    def find_trailing_zeros(self) -> np.ndarray:
        """Return a mask of the ambiguous texts that end in 0."""
        return self.is_ambiguous & np.array([text.endswith("0") for text in self.texts], bool)


def _infer_mark(
    readings: _Readings, context: NumberContext, find_example: Callable[[np.ndarray], tuple[str, str]]
) -> DecimalMark:
    """Return the mark that the column requires, or else the user's, or else the only plausible one."""
    requires_mark = dict(readings.requires_mark)
    if context.delimiter is None:
        # An Excel cell that holds a number, and not text, is spelled with a point and without trailing zeros.
        is_number_cell = readings.is_ambiguous & readings.find_character(".") & ~readings.find_trailing_zeros()
        requires_mark["."] = requires_mark["."] | is_number_cell
    required_marks = [mark for mark in OTHER_MARK if requires_mark[mark].any()]
    if len(required_marks) > 1:
        minority, majority = sorted(requires_mark.values(), key=np.count_nonzero)
        location, text = find_example(minority)
        other_location, other_text = find_example(majority)
        raise NtbenchError(
            f"{location}: '{text}' has a different decimal mark than '{other_text}' ({other_location}). "
            "Use one decimal mark in the column."
        )

    chosen_mark = _MARKS[context.decimal_mark] if context.decimal_mark else None
    if required_marks:
        (mark,) = required_marks
        # Beside 2,5, the value 1.200 may also be a fraction with the wrong mark. 12.000,5 proves that it is not.
        has_separator = readings.find_character(OTHER_MARK[mark])
        is_proven = (has_separator & requires_mark[mark]).any() and context.delimiter is not None
        is_doubtful = has_separator & readings.is_ambiguous
        if is_proven or not is_doubtful.any() or mark == chosen_mark or (mark == "." and context.delimiter == ","):
            return mark
        location, text = find_example(is_doubtful)
        raise NtbenchError(f"{location}: {format_ambiguous_number(text, mark)}")

    if not readings.is_ambiguous.any():
        return "."
    plausible_mark = chosen_mark or _find_plausible_mark(readings, context)
    if plausible_mark is None:
        location, text = find_example(readings.is_ambiguous)
        raise NtbenchError(f"{location}: {format_ambiguous_number(text)}")
    return plausible_mark


def _find_plausible_mark(readings: _Readings, context: NumberContext) -> DecimalMark | None:
    """Return the mark of a column whose only points or commas are those of values such as 1,200, or None."""
    characters = [mark for mark in OTHER_MARK if (readings.is_ambiguous & readings.find_character(mark)).any()]
    if len(characters) > 1:
        return None
    (character,) = characters

    # Fractions are written either with a fixed number of digits or without trailing zeros, so 850 and 1,200 are not.
    excludes_fractions = readings.has_plain_integer and readings.find_trailing_zeros().any()
    if context.delimiter == "," and character == ",":
        is_repeated = np.count_nonzero(readings.is_ambiguous) > 1  # A single comma may be a typing error.
        return "." if excludes_fractions and is_repeated else None
    if context.delimiter in (",", None):
        return "." if character == "." and not excludes_fractions else None

    # Every value has three decimals and the mark that is usual with this delimiter. Other columns can only add doubt.
    usual_mark = "," if context.delimiter == ";" else "."
    if character != usual_mark or readings.has_plain_integer or OTHER_MARK[character] in context.used_marks:
        return None
    return character
