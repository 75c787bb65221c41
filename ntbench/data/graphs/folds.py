"""Cross-validation folds, and the JSON format of Errica et al. (2020) that stores them."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field

from ntbench.errors import NtbenchError
from ntbench.utils.files import read_text
from ntbench.utils.validation import translate_validation_error

SUBSET_NAMES = ("train", "validation", "test")
MOLECULE_GROUPINGS = ("scaffold", "molecule")

FoldSizes = list[tuple[int, int]]  # (test_count, non_test_count) of each fold
_IndexList = Annotated[list[int], Field(min_length=1)]


@dataclass(frozen=True, eq=False)
class Fold:
    """The indices of the training, validation and test sets of one outer fold."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def non_test(self) -> np.ndarray:
        """The training and validation indices, without the test indices that `reproduce` also validates on."""
        return np.setdiff1d(np.r_[self.train, self.validation], self.test)

    def map(self, transform: Callable[[np.ndarray], np.ndarray]) -> Fold:
        """Return the fold that results from applying `transform` to each of the three index arrays."""
        return Fold(transform(self.train), transform(self.validation), transform(self.test))

    def filter(self, mask: np.ndarray) -> Fold:
        """Return the fold with only the indices at which `mask` is set."""
        return self.map(lambda indices: indices[mask[indices]])


@dataclass(frozen=True, eq=False)
class SplitConfig:
    """The predefined folds and the groups of a dataset, which determine how it is split."""

    folds: tuple[Fold, ...] = ()  # their validation sets may be empty
    # "given" if the user passed the folds, "supplied" if the dataset includes them, "published" if its card says so too
    source: str = ""
    groups: np.ndarray | None = None  # [item_count] group ids
    grouping: str | None = None  # the name of the group column, or one of MOLECULE_GROUPINGS
    inferred_columns: str = ""  # the quoted names of the columns that define `folds`, unless the user named them
    makes_new_folds: bool = False  # the user rejected the dataset's own and published folds


class _InnerSplitEntry(BaseModel):
    train: _IndexList
    validation: _IndexList


class _FoldEntry(BaseModel):
    test: _IndexList
    model_selection: Annotated[list[_InnerSplitEntry], Field(min_length=1, max_length=1)]


def read_splits(path: Path, unit_count: int, unit: str = "graph") -> list[Fold]:
    """Read folds from a JSON file, whose indices refer to `unit_count` graphs, vertices or edges.

    Raise an NtbenchError if an index is out of range, or occurs twice in a fold and would therefore leak.
    """
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise NtbenchError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise NtbenchError(f"{path} cannot be parsed as a JSON list of folds.") from None
    entries = document if isinstance(document, list) else [document]
    if not entries:
        raise NtbenchError(f"{path} contains no folds.")
    return [_parse_fold(entry, unit_count, unit, f"{path}, fold {index}") for index, entry in enumerate(entries)]


def _parse_fold(entry: object, unit_count: int, unit: str, location: str) -> Fold:
    with translate_validation_error(location):
        fold_entry = _FoldEntry.model_validate(entry)
    (inner_split,) = fold_entry.model_selection
    subsets = {"train": inner_split.train, "validation": inner_split.validation, "test": fold_entry.test}

    subset_by_index: dict[int, str] = {}
    for subset_name, indices in subsets.items():
        for index in indices:
            if not 0 <= index < unit_count:
                raise NtbenchError(f"{location}: {unit} {index} is out of range; expected 0 to {unit_count - 1}.")
            if index in subset_by_index:
                raise NtbenchError(
                    f"{location}: {unit} {index} is in '{subset_by_index[index]}' and again in '{subset_name}'."
                )
            subset_by_index[index] = subset_name
    return Fold(**{subset_name: np.array(indices) for subset_name, indices in subsets.items()})


def format_splits(folds: list[Fold]) -> str:
    """Return `folds` as the JSON text that `read_splits` reads."""
    entries = [
        {
            "test": fold.test.tolist(),
            "model_selection": [{"train": fold.train.tolist(), "validation": fold.validation.tolist()}],
        }
        for fold in folds
    ]
    return json.dumps(entries)


def get_fold_sizes(folds: list[Fold]) -> FoldSizes:
    return [(len(fold.test), len(fold.non_test)) for fold in folds]
