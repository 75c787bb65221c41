"""Stratified k-fold splitting, for every task kind."""

import math

import numpy as np

from ntbench.data.graphs.folds import Fold
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError

VALIDATION_DIVISOR = 10  # one in this many of a fold's non-test items is held out for validation

_QUANTILE_COUNT = 10
_MIN_NON_TEST_COUNT = 3  # one unit for validation and two for training


def compute_strata(task: Task, targets: np.ndarray) -> np.ndarray:
    """Return the integer by which each item is stratified.

    That is its class, its rarest positive label, or the decile of its first regression target that is not missing.
    """
    if task.classes:
        return targets
    if task.kind == "multi-label":
        is_positive = targets == 1
        columns_by_rarity = np.argsort(is_positive.sum(axis=0), kind="stable")
        is_positive = is_positive[:, columns_by_rarity]
        return np.where(is_positive.any(axis=1), is_positive.argmax(axis=1) + 1, 0)  # 0 means no positive label

    is_labeled = np.isfinite(targets)
    ranks = targets.argsort(axis=0, kind="stable").argsort(axis=0)  # NaN sorts last
    deciles = (ranks * _QUANTILE_COUNT) // is_labeled.sum(axis=0).clip(min=1)
    return deciles[np.arange(len(targets)), is_labeled.argmax(axis=1)]


def validate_fold_count(fold_count: int, unit_count: int, unit_noun: str) -> None:
    """Raise an NtbenchError unless `unit_count` items or groups, called `unit_noun`, fill `fold_count` folds."""
    if fold_count < 2:
        raise NtbenchError(
            f"Cross-validation needs at least 2 folds, got {fold_count}. For a single split, pass --splits."
        )
    max_test_count = math.ceil(unit_count / fold_count)
    if unit_count < fold_count or unit_count - max_test_count < _MIN_NON_TEST_COUNT:
        # With this many units, every fold count from 2 to `unit_count` is valid.
        can_lower_folds = unit_count >= 2 * _MIN_NON_TEST_COUNT
        hint = f"Lower --folds to {unit_count} or fewer." if can_lower_folds else "Add more data."
        raise NtbenchError(
            f"{unit_count} {unit_noun} are too few for {fold_count} folds: each fold needs one for testing, one for "
            f"validation and two for training. {hint}"
        )


def make_stratified_folds(strata: np.ndarray, fold_count: int, seed: int, unit_noun: str = "graphs") -> list[Fold]:
    """Return folds that test each item once, by assigning the shuffled items of each stratum round-robin.

    Every fold gets its proportion of each stratum to within one item. Unlike scikit-learn's splitters, this also works
    if a class has fewer items than there are folds, or if there are more classes than validation items.
    """
    validate_fold_count(fold_count, len(strata), unit_noun)
    rng = np.random.default_rng(seed)

    def shuffle_within_strata(items: np.ndarray) -> np.ndarray:
        """Return `items` sorted by stratum, and in random order within each."""
        shuffled = rng.permutation(items)
        return shuffled[np.argsort(strata[shuffled], kind="stable")]

    all_items = shuffle_within_strata(np.arange(len(strata)))
    folds = []
    for fold_index in range(fold_count):
        test = all_items[fold_index::fold_count]
        non_test = shuffle_within_strata(np.setdiff1d(all_items, test))
        validation_offset = rng.integers(min(VALIDATION_DIVISOR, len(non_test)))
        validation = non_test[validation_offset::VALIDATION_DIVISOR]
        folds.append(Fold(train=np.setdiff1d(non_test, validation), validation=np.sort(validation), test=np.sort(test)))
    return folds
