"""Predefined folds, from a split column or from masks.

Both are converted to a *subset matrix* of shape [row_count, fold_count]. Its entries are 0 for a row that the fold does
not use, and otherwise the one-based index of the row's subset in `SUBSET_NAMES`.
"""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ntbench.data.graphs.folds import SUBSET_NAMES, Fold
from ntbench.data.schema.column_values import ColumnValues
from ntbench.errors import NtbenchError

MAX_FOLD_COUNT = 100
NEVER_TESTED = -1  # the fold id of rows that are in every training set


class Subset(IntEnum):
    """An entry of a subset matrix."""

    UNUSED = 0
    TRAIN = 1
    VALIDATION = 2
    TEST = 3


# These match the casefolded letters of a name, so spaces, punctuation and a suffix such as "set" do not matter.
_SUBSET_PATTERNS = {
    subset: re.compile(f"(?:{pattern})(?:set|data|split|mask)?")
    for subset, pattern in {
        Subset.UNUSED: "none|unused|unlabell?ed|unassigned|excluded?|ignored?",
        Subset.TRAIN: "train(?:ing)?|trn?",
        Subset.VALIDATION: "val(?:id(?:ate|ation)?)?|va|dev(?:el(?:opment)?)?|eval(?:uation)?",
        Subset.TEST: "test(?:ing)?|tst|te|h[eo]ldout(?:test)?",
    }.items()
}


def parse_subset_name(text: str) -> Subset | None:
    """Return the subset that a name such as "Train", "val" or "test set" denotes, or None if it is no such name."""
    letters = re.sub(r"[\W_]", "", text.casefold())
    return next((subset for subset, pattern in _SUBSET_PATTERNS.items() if pattern.fullmatch(letters)), None)


def parse_split_column(values: ColumnValues) -> np.ndarray:
    """Return the subset matrix of a split column. Rows with a missing value are unused.

    A column of subset names defines one fold. In any other column, each value except -1 defines a fold's test set.
    """
    is_present = ~values.missing
    names, codes = values.factorize_as_text()
    named_subsets = [parse_subset_name(name) for name in names]
    if any(named_subsets):
        subsets = np.array([subset or Subset.UNUSED for subset in named_subsets])[codes]
        is_unknown = is_present & np.array([subset is None for subset in named_subsets])[codes]
        if is_unknown.any():
            row = is_unknown.argmax()
            raise values.make_error(row, f"expected train, validation or test, got {values.format_value(row)}.")
        return subsets[:, None]

    fold_codes = np.unique(codes[is_present & (values.numbers != NEVER_TESTED)])
    if not 0 < len(fold_codes) <= MAX_FOLD_COUNT:
        raise values.make_error(
            0,
            f"the split column has {len(fold_codes):,} distinct values; expected train, validation and test, or 1 to "
            f"{MAX_FOLD_COUNT} fold ids. To keep rows with equal values in the same fold, use --groups.",
        )
    subsets = np.where(codes[:, None] == fold_codes, Subset.TEST, Subset.TRAIN).astype(np.int8)
    subsets[~is_present] = Subset.UNUSED
    return subsets


def convert_masks_to_subsets(masks: Sequence[np.ndarray], location: str) -> np.ndarray:
    """Return the subset matrix of the training, validation and test `masks`. Errors start with `location`.

    A mask has shape [row_count, fold_count], or [row_count] if it applies to every fold.
    """
    try:
        matrices = [mask.reshape(len(mask), -1) != 0 for mask in masks]
        membership = np.stack(np.broadcast_arrays(*matrices))  # [subset_count, row_count, fold_count]
    except (ValueError, TypeError):
        raise NtbenchError(f"{location}: the masks differ in shape.") from None

    overlaps = np.argwhere(membership.sum(axis=0) > 1)
    if len(overlaps) > 0:
        row, fold = overlaps[0]
        names = [name for name, mask in zip(SUBSET_NAMES, membership, strict=True) if mask[row, fold]]
        raise NtbenchError(f"{location}: index {row} is in {' and '.join(names)}, which would leak.")
    return np.where(membership.any(axis=0), membership.argmax(axis=0) + 1, Subset.UNUSED)


def build_folds(subsets: np.ndarray, description: str) -> tuple[Fold, ...]:
    """Return the folds of a subset matrix. Only validation sets may be empty. Errors start with `description`."""
    folds = []
    for fold_subsets in subsets.T:
        fold = Fold(
            train=np.flatnonzero(fold_subsets == Subset.TRAIN),
            validation=np.flatnonzero(fold_subsets == Subset.VALIDATION),
            test=np.flatnonzero(fold_subsets == Subset.TEST),
        )
        if len(fold.train) == 0:
            raise NtbenchError(f"{description} has an empty training set.")
        if len(fold.test) == 0:
            raise NtbenchError(f"{description} has an empty test set.")
        folds.append(fold)
    return tuple(folds)
