"""Each metric without each block of items, computed together, which is far faster than scoring every subset.

Each function takes the `targets` and `predictions` of one column, and the `blocks` of its items. It returns one score
per block, which is NaN if the metric is undefined without that block.
"""

from collections.abc import Iterator

import numpy as np

_MAX_CHUNK_CELLS = 2**16  # the size of a table of counts, which keeps it in the CPU's cache


def jackknife_accuracy(
    targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int
) -> np.ndarray:
    return _jackknife_mean(predictions == targets, blocks, block_count)


def jackknife_balanced_accuracy(
    targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int
) -> np.ndarray:
    is_correct = predictions == targets
    class_masks = (targets == target for target in np.unique(targets))
    recalls = np.array([_jackknife_mean(is_correct[mask], blocks[mask], block_count) for mask in class_masks])
    return _divide(np.nansum(recalls, axis=0), np.isfinite(recalls).sum(axis=0))


def jackknife_mae(targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int) -> np.ndarray:
    return _jackknife_mean(np.abs(predictions - targets), blocks, block_count)


def jackknife_rmse(targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int) -> np.ndarray:
    return np.sqrt(_jackknife_mean((predictions - targets) ** 2, blocks, block_count))


def jackknife_roc_auc(targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int) -> np.ndarray:
    scores = []
    for positives, negatives in _iter_rank_counts(targets, predictions, blocks, block_count):
        higher_positives = positives.cumsum(axis=1) - positives / 2  # A tie counts half.
        pair_counts = positives.sum(axis=1) * negatives.sum(axis=1)
        scores.append(_divide((negatives * higher_positives).sum(axis=1), pair_counts))
    return np.concatenate(scores)


def jackknife_average_precision(
    targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int
) -> np.ndarray:
    scores = []
    for positives, negatives in _iter_rank_counts(targets, predictions, blocks, block_count):
        retrieved_counts = (positives + negatives).cumsum(axis=1)
        precisions = positives.cumsum(axis=1) / retrieved_counts.clip(min=1)
        scores.append(_divide((positives * precisions).sum(axis=1), positives.sum(axis=1)))
    return np.concatenate(scores)


def _jackknife_mean(values: np.ndarray, blocks: np.ndarray, block_count: int) -> np.ndarray:
    sums = np.bincount(blocks, weights=values, minlength=block_count)
    counts = np.bincount(blocks, minlength=block_count)
    return _divide(sums.sum() - sums, counts.sum() - counts)


def _iter_rank_counts(
    targets: np.ndarray, predictions: np.ndarray, blocks: np.ndarray, block_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the `[blocks, ranks]` counts of positives and of negatives outside each block, for some blocks at a time.

    Ranks start at the highest prediction. Tied items share one, as do the negatives between two positives.
    """
    is_positive = targets == 1
    thresholds = np.unique(-predictions[is_positive])
    ranks = np.searchsorted(thresholds, -predictions, "left") + np.searchsorted(thresholds, -predictions, "right")
    _, ranks = np.unique(ranks, return_inverse=True)
    rank_count = int(ranks.max()) + 1
    cells = is_positive * rank_count + ranks
    totals = np.bincount(cells, minlength=2 * rank_count)

    chunk_size = max(1, _MAX_CHUNK_CELLS // len(totals))
    for start in range(0, block_count, chunk_size):
        row_count = min(chunk_size, block_count - start)
        is_in_chunk = (blocks >= start) & (blocks < start + row_count)
        indices = (blocks[is_in_chunk] - start) * len(totals) + cells[is_in_chunk]
        counts = totals - np.bincount(indices, minlength=row_count * len(totals)).reshape(row_count, -1)
        yield counts[:, rank_count:], counts[:, :rank_count]


def _divide(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return numerators / np.where(denominators > 0, denominators, np.nan)
