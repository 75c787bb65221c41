"""The `LabeledSubset` type: some of a task's items, with their targets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class LabeledSubset:
    """The indices of some of the task's items, with their targets and censoring as `Task` describes them."""

    items: np.ndarray
    targets: np.ndarray
    censoring: np.ndarray | None = None  # None if none of these targets is a bound

    def __post_init__(self) -> None:
        # An array of zeros would tell a model that targets outside this subset are censored.
        if self.censoring is not None and not self.censoring.any():
            object.__setattr__(self, "censoring", None)

    @property
    def graphs(self) -> np.ndarray:
        """The same indices as `items`, for a model whose only task level is "graph"."""
        return self.items

    @property
    def two_sided_mask(self) -> np.ndarray:
        """A mask of the columns with an exact value or with bounds in both directions, or True if there is no bound.

        In any other column, a prediction beyond every bound would have no error.
        """
        if self.censoring is None:
            return np.ones(1, bool)
        is_labeled = ~np.isnan(self.targets)
        return (is_labeled & (self.censoring >= 0)).any(axis=0) & (is_labeled & (self.censoring <= 0)).any(axis=0)

    def mask_targets(self, is_kept: np.ndarray) -> LabeledSubset:
        """Return the same items with NaN where `is_kept`, which broadcasts to the shape of the targets, is False."""
        if is_kept.all():
            return self
        censoring = None if self.censoring is None else self.censoring * is_kept
        return LabeledSubset(self.items, np.where(is_kept, self.targets, np.nan), censoring)

    def take(self, rows: np.ndarray) -> LabeledSubset:
        """Return the items that `rows`, a mask or an array of positions, selects."""
        censoring = None if self.censoring is None else self.censoring[rows]
        return LabeledSubset(self.items[rows], self.targets[rows], censoring)
