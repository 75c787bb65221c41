"""Parsing one target column as numbers, binary labels or classes."""

import re
from dataclasses import replace

import numpy as np

from ntbench.data.schema.column_values import MAX_MAGNITUDE, ColumnValues, factorize, get_max_text_category_count
from ntbench.data.schema.number_syntax import split_bounds
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

ProblemsByRow = dict[int, list[str]]  # messages about unusable values, which are treated as missing

_POSITIVE_WORDS = {"1", "true", "t", "yes", "y", "positive", "pos", "active", "+"}
_NEGATIVE_WORDS = {"0", "false", "f", "no", "n", "negative", "neg", "inactive", "-"}
_BINARY_LABELS = dict.fromkeys(_POSITIVE_WORDS, 1) | dict.fromkeys(_NEGATIVE_WORDS, 0)
_SIGN_WORDS = {"positive", "pos", "+", "negative", "neg", "-"}
_NEUTRAL_WORDS = {"0", "n"}
_NEGATION_PREFIXES = ("in", "un", "non", "non-", "non_", "non ", "not ", "not_", "no ")
_OPEN_BAND = re.compile(r"\s*[\d.,]+\s*\+\s*")  # as in 3+
_SEPARATOR_BETWEEN_LETTERS = re.compile(r"(?<=[a-z])[-_ ](?=[a-z])")
_UNLABELED_MARKERS = (-1, -100)  # the conventions of DGL and torch


def parse_numeric_targets(name: str, values: ColumnValues, problems: ProblemsByRow) -> tuple[np.ndarray, np.ndarray]:
    """Return `(numbers, censoring)`, as `Task` describes them. The numbers are those of `parse_numbers`, or bounds."""
    bounds, censoring = values.parse_bounds()
    values_with_bounds = replace(values, numbers=np.where(censoring == 0, values.numbers, bounds))
    return parse_numbers(name, values_with_bounds, problems), censoring


def parse_numbers(name: str, values: ColumnValues, problems: ProblemsByRow) -> np.ndarray:
    """Return `values` as floats, with NaN where one is missing or invalid.

    Add the invalid values to `problems`, or raise an NtbenchError if they are the majority.
    """
    numbers = values.numbers.astype(float)
    is_present = ~values.missing
    is_valid = abs(numbers) < MAX_MAGNITUDE
    invalid_rows = np.flatnonzero(is_present & ~is_valid)
    if len(invalid_rows) > np.count_nonzero(is_present) / 2:
        row = invalid_rows[0]
        raise values.make_error(
            row,
            f"{values.format_value(row)} is not a number, nor are most values of '{name}'. Write plain numbers, or "
            "pass --task classification if they are classes.",
        )
    _reject_malformed_bounds(name, values.take(invalid_rows))
    for row in invalid_rows.tolist():
        problems.setdefault(row, []).append(f"{values.format_value(row)} in '{name}' is not a number")
    numbers[invalid_rows] = np.nan
    return numbers


def _reject_malformed_bounds(name: str, invalid_values: ColumnValues) -> None:
    """Raise an NtbenchError for a value such as `>10 uM`, `<LOD` or `3+`. Omitting these would truncate the range."""
    if invalid_values.texts is None:
        return
    _, directions = split_bounds(invalid_values.texts)
    is_unparsed = invalid_values.parse_bounds().directions == 0
    for row, text in enumerate(invalid_values.texts):
        has_comparison_sign = directions[row] and not text.rstrip().endswith(">")  # "<unknown>" is no bound
        if is_unparsed[row] and (has_comparison_sign or _OPEN_BAND.fullmatch(text)):
            raise invalid_values.make_error(
                row,
                f"{invalid_values.format_value(row)} in '{name}' appears to be a bound. Write it as a comparison sign "
                "and a number in the column's unit, such as '<0.5' or '>=3', or empty the cell to omit the value.",
            )


def parse_binary_labels(name: str, values: ColumnValues, problems: ProblemsByRow) -> np.ndarray:
    """Return `values` as 0 and 1, with NaN where one is missing or invalid. Words such as "yes" and "no" are valid.

    Add the invalid values to `problems`, or raise an NtbenchError if they are the majority or include a number.
    """
    names, codes = values.factorize_as_text()
    labels = np.array([_BINARY_LABELS.get(text.lower(), np.nan) for text in names])[codes]
    is_valid = ~np.isnan(labels)
    invalid_rows = np.flatnonzero(~is_valid & ~values.missing)
    if np.isfinite(values.numbers[invalid_rows]).any() or len(invalid_rows) > np.count_nonzero(is_valid):
        row = invalid_rows[0]
        raise values.make_error(
            row, f"{values.format_value(row)} in '{name}' is neither 0 nor 1, which a multi-label task requires."
        )
    for row in invalid_rows.tolist():
        problems.setdefault(row, []).append(f"{values.format_value(row)} in '{name}' is neither 0 nor 1")
    return labels


def is_boolean_column(values: ColumnValues) -> bool:
    """Return whether `values` are booleans, or have text and each one that is not missing means yes or no."""
    if values.texts is None:
        return values.numbers.dtype == bool
    names, _ = values.take(np.flatnonzero(~values.missing)).factorize_as_text()
    return all(name.casefold() in _BINARY_LABELS for name in names)


def find_unlabeled_markers(values: ColumnValues) -> np.ndarray:
    """Return a mask of the values -1 and -100, if the other values include 0 and a positive class."""
    numbers = values.numbers
    has_zero_based_classes = (numbers == 0).any() and (numbers > 0).any()
    if numbers.dtype.kind not in "if" or values.is_text or not has_zero_based_classes:
        return np.zeros(len(values), bool)
    return np.isin(numbers, _UNLABELED_MARKERS)


def mask_unlabeled_markers(name: str, values: ColumnValues) -> ColumnValues:
    """Replace the values that `find_unlabeled_markers` finds with NaN, and print a notice."""
    is_marker = find_unlabeled_markers(values)
    if not is_marker.any():
        return values
    print_notice(
        f"Treating {values.format_value(is_marker.argmax())} in '{name}' as a missing target. If it is a class, pass "
        "--task multi-class."
    )
    return values.with_numbers(np.where(is_marker, np.nan, values.numbers))


def parse_classes(
    name: str, values: ColumnValues, *, reject_identifiers: bool, merge_synonyms: bool
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the sorted class names, and the class index of each row or -1 where it is missing.

    Of two classes, the positive one comes second if the names tell which it is. With `reject_identifiers`, raise an
    NtbenchError for text that has too many distinct values to be classes. With `merge_synonyms`, the words for yes are
    one class, and so are the words for no and the hyphenations of one name.
    """
    labeled_rows = np.flatnonzero(~values.missing)
    labeled_values = values.take(labeled_rows)
    is_text = labeled_values.is_text
    if not is_text:
        # Numeric classes must be integers. Words among them are NaN here, and are exempt from the check.
        numbers = np.where(np.isnan(labeled_values.numbers), 0, labeled_values.numbers)
        labeled_values.with_numbers(numbers).get_validated_numbers(integer=True)

    # Names that differ only in letter case are one class, which keeps the spelling that occurs first.
    names, row_name_codes = labeled_values.factorize_as_text()
    keys = [text.casefold() for text in names]
    if merge_synonyms:
        keys = _unify_hyphenation(keys)
    if merge_synonyms and _are_answers(set(keys)):
        keys = [str(_BINARY_LABELS.get(key, key)) for key in keys]
    class_keys, name_class_codes = factorize(keys)
    _, first_name_codes = np.unique(name_class_codes, return_index=True)
    if reject_identifiers and is_text and len(class_keys) > get_max_text_category_count(len(labeled_rows)):
        raise NtbenchError(
            f"The target '{name}' has {len(class_keys):,} distinct values in {len(labeled_rows):,} rows, so it appears "
            "to hold identifiers rather than classes. Choose another column with --target."
        )

    class_order = list(range(len(class_keys)))  # numbers are in ascending order already
    if is_text:
        class_order.sort(key=class_keys.__getitem__)
    if len(class_order) == 2 and is_positive_class(class_keys[class_order[0]], class_keys[class_order[1]]):
        class_order.reverse()
    classes = tuple(names[first_name_codes[code]] for code in class_order)
    targets = np.full(len(values), -1)
    targets[labeled_rows] = np.argsort(class_order)[name_class_codes[row_name_codes]]
    return classes, targets


def _unify_hyphenation(names: list[str]) -> list[str]:
    """Give names that differ only in separators between letters, such as `non-toxic` and `nontoxic`, one spelling."""
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(_SEPARATOR_BETWEEN_LETTERS.sub("", name), name) for name in names]


def _are_answers(names: set[str]) -> bool:
    """Return whether the casefolded class `names` use several words for yes or no.

    Single letters can also be elements or amino acids, and beside two signs, "0" and "N" can be a neutral class.
    """
    answers = names & _BINARY_LABELS.keys()
    meanings = {_BINARY_LABELS[name] for name in answers}
    if len(answers) == len(meanings):
        return False
    if answers - _NEUTRAL_WORDS <= _SIGN_WORDS and answers & _NEUTRAL_WORDS and answers & _SIGN_WORDS & _NEGATIVE_WORDS:
        return False
    word_meanings = {_BINARY_LABELS[name] for name in answers if len(name) > 1}
    if answers == names:
        return len(meanings) == 2 or len(word_meanings) > 0
    return len(word_meanings) == 2


def is_positive_class(name: str, other_name: str) -> bool:
    """Return whether the casefolded names show that `name` is the positive class, as "toxic" and "non-toxic" do."""
    if name in _POSITIVE_WORDS and other_name in _NEGATIVE_WORDS:
        return True
    if name.endswith("+") and other_name == name.removesuffix("+") + "-":
        return True
    return any(other_name == prefix + name for prefix in _NEGATION_PREFIXES)
