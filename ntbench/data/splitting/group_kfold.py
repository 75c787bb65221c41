"""Stratified k-fold splitting that never divides a group.

scikit-learn's `StratifiedGroupKFold` takes minutes on 100,000 groups, and cannot make subsets of unequal size.
"""

import numpy as np
from numba import njit

from ntbench.data.graphs.folds import Fold
from ntbench.data.splitting.kfold import VALIDATION_DIVISOR, validate_fold_count


def make_grouped_folds(
    strata: np.ndarray, groups: np.ndarray, fold_count: int, seed: int, group_noun: str
) -> list[Fold]:
    """Return folds that test each item once. Their validation sets are empty until `hold_out_validation_set`."""
    validate_fold_count(fold_count, len(np.unique(groups)), group_noun)
    test_folds = _assign_groups(strata, groups, np.ones(fold_count), np.random.default_rng(seed))
    return [
        Fold(
            train=np.flatnonzero(test_folds != fold_index),
            validation=np.empty(0, np.int64),
            test=np.flatnonzero(test_folds == fold_index),
        )
        for fold_index in range(fold_count)
    ]


def hold_out_validation_set(
    fold: Fold, strata: np.ndarray, groups: np.ndarray, seed: list[int], min_stratum_count: int
) -> Fold:
    """Move about a tenth of the training items of `fold`, in whole groups, to its validation set.

    While that set has fewer than `min_stratum_count` strata, it also gets the smallest group with a further stratum,
    provided that another such group remains for training.
    """
    rng = np.random.default_rng(seed)
    strata = strata[fold.train]
    groups = groups[fold.train]
    train_and_validation_weights = np.array([VALIDATION_DIVISOR - 1.0, 1.0])
    is_validation = _assign_groups(strata, groups, train_and_validation_weights, rng) == 1

    item_group_sizes = np.bincount(groups)[groups]
    while len(np.unique(strata[is_validation])) < min_stratum_count:
        candidates = np.flatnonzero(~np.isin(strata, strata[is_validation]))
        if len(np.unique(groups[candidates])) < 2:
            break
        by_group_size = _argsort_with_random_ties(item_group_sizes[candidates], rng)
        is_validation |= groups == groups[candidates[by_group_size[0]]]
    return Fold(train=fold.train[~is_validation], validation=fold.train[is_validation], test=fold.test)


def _argsort_with_random_ties(keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.lexsort((rng.random(len(keys)), keys))


def _assign_groups(strata: np.ndarray, groups: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the subset index of each item, such that subset sizes are about proportional to `weights`.

    Groups are assigned from largest to smallest, and in random order among those of equal size.
    """
    _, item_groups, group_sizes = np.unique(groups, return_inverse=True, return_counts=True)
    _, item_strata, stratum_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    group_ranks = _argsort_with_random_ties(-group_sizes, rng).argsort()
    item_ranks = group_ranks[item_groups]

    # Count the items of each (group, stratum) pair, as a CSR matrix with one row per group in order of rank.
    stratum_count = len(stratum_sizes)
    entry_keys, entry_counts = np.unique(item_ranks * stratum_count + item_strata, return_counts=True)
    entry_ranks, entry_strata = np.divmod(entry_keys, stratum_count)
    offsets = np.searchsorted(entry_ranks, np.arange(len(group_sizes) + 1))
    return _assign_groups_greedily(offsets, entry_strata, entry_counts, stratum_sizes, weights)[item_ranks]


@njit(cache=True)
def _assign_groups_greedily(
    offsets: np.ndarray,
    entry_strata: np.ndarray,
    entry_counts: np.ndarray,
    stratum_sizes: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the subset of each group, given a CSR matrix of item counts with shape [group_count, stratum_count].

    Each group in turn goes to the subset where it least increases the sum, over subsets and strata, of
    `assigned_count**2 / (weight * stratum_size)`. That sum is minimal when every stratum is divided in proportion to
    `weights`. Ties go to the smallest subset.
    """
    subset_count = len(weights)
    assigned_counts = np.zeros((subset_count, len(stratum_sizes)))
    subset_sizes = np.zeros(subset_count)
    group_subsets = np.empty(len(offsets) - 1, np.int64)
    for group in range(len(group_subsets)):
        best_subset = 0
        best_cost = np.inf
        for subset in range(subset_count):
            cost = 0.0
            for entry in range(offsets[group], offsets[group + 1]):
                stratum = entry_strata[entry]
                count = entry_counts[entry]
                # The numerator is (assigned + count)**2 - assigned**2.
                cost += count * (2 * assigned_counts[subset, stratum] + count) / stratum_sizes[stratum]
            cost /= weights[subset]
            if (cost, subset_sizes[subset]) < (best_cost, subset_sizes[best_subset]):
                best_subset = subset
                best_cost = cost

        group_subsets[group] = best_subset
        for entry in range(offsets[group], offsets[group + 1]):
            assigned_counts[best_subset, entry_strata[entry]] += entry_counts[entry]
            subset_sizes[best_subset] += entry_counts[entry]
    return group_subsets
