"""Standard errors of the metrics.

Each function takes the `score` of one column, and the `targets` and `predictions` on which it was measured.
"""

import math

import numpy as np


def estimate_accuracy_error(score: float, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Treat the score as a proportion of all items."""
    return _estimate_proportion_error(score, len(targets))


def estimate_balanced_accuracy_error(score: float, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Treat the recall of each class as an independent proportion of that class's items."""
    recalls, class_sizes = compute_recalls(targets, predictions)
    return math.sqrt(np.sum(recalls * (1 - recalls) / class_sizes)) / len(recalls)


def estimate_roc_auc_error(score: float, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Use the variance of the Mann-Whitney statistic, for classes that are normal on some monotonic scale."""
    from scipy.special import ndtri, owens_t

    positive_count = np.count_nonzero(targets)
    negative_count = len(targets) - positive_count
    pair_variance = score * (1 - score)
    # This is the covariance of two comparisons that share an item.
    pair_covariance = pair_variance - 2 * owens_t(ndtri(score), 1 / math.sqrt(3))
    variance = (pair_variance + (len(targets) - 2) * pair_covariance) / (positive_count * negative_count)
    return math.sqrt(max(0, variance))


def estimate_average_precision_error(score: float, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Use the delta method: the score is the mean precision at the positives, and every item affects some of those."""
    is_positive = targets == 1
    _, ranks = np.unique(-predictions, return_inverse=True)  # tied predictions share a rank
    positive_counts = np.bincount(ranks, weights=is_positive)
    retrieved_counts = np.bincount(ranks).cumsum()
    precisions = positive_counts.cumsum() / retrieved_counts

    def sum_from_rank(values: np.ndarray) -> np.ndarray:
        return values[::-1].cumsum()[::-1]

    weights = positive_counts / retrieved_counts
    positive_influences = precisions + sum_from_rank(weights * (1 - precisions))
    negative_influences = -sum_from_rank(weights * precisions)
    positive_variance = positive_influences[ranks[is_positive]].var() * np.count_nonzero(is_positive)
    negative_variance = negative_influences[ranks[~is_positive]].var() * np.count_nonzero(~is_positive)
    return math.sqrt(positive_variance + negative_variance) / np.count_nonzero(is_positive)


def estimate_residual_error(score: float, targets: np.ndarray, predictions: np.ndarray) -> float:
    """Treat the score as the standard deviation of normal residuals."""
    return score / math.sqrt(2 * len(targets))


def compute_recalls(targets: np.ndarray, predictions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `(recalls, class_sizes)` of the classes that occur in `targets`. Both arguments are class indices."""
    class_sizes = np.bincount(targets)
    correct_counts = np.bincount(targets, weights=predictions == targets)
    is_present = class_sizes > 0
    return correct_counts[is_present] / class_sizes[is_present], class_sizes[is_present]


def _estimate_proportion_error(proportion: float, item_count: int) -> float:
    return math.sqrt(max(0, proportion * (1 - proportion)) / item_count)
