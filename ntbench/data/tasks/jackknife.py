"""The scores of a subset without each block of its items, from which a paired test estimates their variance."""

import numpy as np

from ntbench.data.tasks.scorer import Scorer
from ntbench.data.tasks.subset import LabeledSubset

MAX_BLOCK_COUNT = 200


def assign_blocks(item_groups: np.ndarray) -> np.ndarray:
    """Return the block index of each item. A block is one group or, if there are many, a fixed random set of groups."""
    groups, group_indices = np.unique(item_groups, return_inverse=True)
    group_blocks = np.random.default_rng(0).permutation(len(groups)) % MAX_BLOCK_COUNT
    return group_blocks[group_indices]


class Jackknife:
    """Computes what `scorer.score` returns for `subset` without each of the `blocks`, which has one index per item."""

    def __init__(self, scorer: Scorer, subset: LabeledSubset, blocks: np.ndarray) -> None:
        self._scorer = scorer
        self._subset = subset
        self._blocks = blocks
        self._is_scorable = np.array(  # [block_count, column_count]
            [self._get_scorable_mask(subset.take(blocks != block)) for block in range(blocks.max() + 1)]
        )

    @property
    def can_score(self) -> bool:
        """Whether the score is defined without each block. It is not if one block has all positives, for example."""
        return bool(self._is_scorable.any(axis=1).all())

    def score(self, predictions: np.ndarray) -> np.ndarray:
        """Return one score per block. This requires `can_score`."""
        task = self._scorer.task
        targets = task.resolve_bounds(predictions, self._subset.targets, self._subset.censoring)
        is_labeled = np.isfinite(targets).reshape(len(targets), -1)
        scores = np.full(self._is_scorable.shape, np.nan)
        for column, column_targets, column_predictions in task.iter_scorable_columns(predictions, targets):
            blocks = self._blocks[is_labeled[:, column]]
            scores[:, column] = task.metric_spec.jackknife(column_targets, column_predictions, blocks, len(scores))
        return np.mean(scores / self._scorer.scales, axis=1, where=self._is_scorable)

    def _get_scorable_mask(self, subset: LabeledSubset) -> np.ndarray:
        return self._scorer.get_scorable_mask(subset) & (len(subset.items) > 0)
