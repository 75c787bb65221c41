"""scikit-learn's random forest, stored as plain arrays because a record contains no pickles."""

import numpy as np
from numba import njit

FOREST_ARRAY_NAMES = ("roots", "feature", "threshold", "right", "value")  # stored keys


def fit_forest(
    counts: np.ndarray, targets: np.ndarray, estimators: int, feature_share: float, min_leaf: int, seed: int
) -> dict[str, np.ndarray]:
    """Fit a regression forest to uint8 `counts` `[items, features]` and `targets` `[items, outputs]`.

    Return the keyword arguments of `predict_forest`. If there are no items, the forest predicts 0.
    """
    from scipy.sparse import csr_array
    from sklearn.ensemble import RandomForestRegressor

    output_count = targets.shape[1]
    if len(targets) == 0:
        counts = np.zeros((1, counts.shape[1]), np.uint8)
        targets = np.zeros((1, output_count))
    forest = RandomForestRegressor(estimators, max_features=feature_share, min_samples_leaf=min_leaf, random_state=seed)
    forest.fit(csr_array(counts).astype(np.float32), targets if output_count > 1 else targets[:, 0])
    trees = [estimator.tree_ for estimator in forest.estimators_]
    return {
        "roots": np.cumsum([0, *(tree.node_count for tree in trees[:-1])]),
        "feature": np.concatenate([tree.feature for tree in trees]).astype(np.int16),
        # Counts are integers, so rounding a threshold down changes no split. Leaves have a negative placeholder.
        "threshold": np.concatenate([tree.threshold for tree in trees]).clip(0).astype(np.uint8),
        "right": np.concatenate([tree.children_right for tree in trees]).astype(np.int32),
        "value": np.concatenate([tree.value[:, :, 0] for tree in trees]).astype(np.float32),
    }


@njit(cache=True)
def predict_forest(
    counts: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    right: np.ndarray,
    value: np.ndarray,
) -> np.ndarray:
    """Return `[items, outputs]`: the mean leaf value over all trees, for each row of `counts`.

    The nodes of each tree are stored in depth-first order from its index in `roots`, so a left child directly follows
    its parent. `right` is the index of the right child relative to the root, and is negative for a leaf.
    """
    sums = np.zeros((len(counts), value.shape[1]))
    for root in roots:
        for item in range(len(counts)):
            node = root
            while right[node] >= 0:
                goes_left = counts[item, feature[node]] <= threshold[node]
                node = node + 1 if goes_left else root + right[node]
            for output in range(value.shape[1]):
                sums[item, output] += value[node, output]
    return sums / len(roots)
