"""The scores without each block of items, against scoring every subset on its own."""

import numpy as np
import pytest

from ntbench.data.tasks import jackknife_metrics
from ntbench.data.tasks.jackknife import MAX_BLOCK_COUNT, Jackknife, assign_blocks
from ntbench.data.tasks.metrics import METRICS
from ntbench.data.tasks.scorer import Scorer
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task

ITEM_COUNT = 60
ITEMS = np.arange(ITEM_COUNT)
BLOCKS = ITEMS % 7


def generate_case(metric, kind, rng):
    """Return `(task, subset, predictions)`, with ties, and a class or column that only one block has."""
    predictions = rng.random((ITEM_COUNT, 3)).round(1)
    if kind == "classification":
        class_count = 2 if METRICS[metric].is_ranking else 3
        targets = rng.integers(2, size=ITEM_COUNT)
        targets[0] = class_count - 1
        task = Task(classes=("a", "b", "c")[:class_count], metric=metric)
        return task, LabeledSubset(ITEMS, targets), predictions[:, :class_count]

    is_regression = kind == "regression"
    targets = rng.random((ITEM_COUNT, 3)) if is_regression else rng.integers(2, size=(ITEM_COUNT, 3)).astype(float)
    targets[rng.random(ITEM_COUNT) < 0.3, 1] = np.nan
    targets[BLOCKS != 2, 2] = np.nan
    censoring = rng.integers(-1, 2, size=targets.shape) * np.isfinite(targets) if is_regression else None
    task = Task(columns=("x", "y", "z"), kind=kind, metric=metric, standardized=is_regression)
    return task, LabeledSubset(ITEMS, targets, censoring), predictions


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("metric", "kind"), [(name, kind) for name, spec in METRICS.items() for kind in spec.kinds])
def test_jackknife_equals_score_of_each_subset(metric, kind, seed, monkeypatch):
    monkeypatch.setattr(jackknife_metrics, "_MAX_CHUNK_CELLS", 100)  # The blocks then take several chunks.
    task, subset, predictions = generate_case(metric, kind, np.random.default_rng(seed))
    scorer = Scorer(task, subset)
    expected = [scorer.score(predictions[block != BLOCKS], subset.take(block != BLOCKS)) for block in range(7)]
    assert Jackknife(scorer, subset, BLOCKS).score(predictions) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("positive_items", "expected"), [([0, 7], False), ([0, 1], True)])
def test_jackknife_cannot_score_if_one_block_has_all_positives(positive_items, expected):
    subset = LabeledSubset(ITEMS, np.isin(ITEMS, positive_items).astype(int))
    scorer = Scorer(Task(classes=("0", "1"), metric="roc_auc"), subset)
    assert Jackknife(scorer, subset, BLOCKS).can_score == expected


def test_jackknife_cannot_score_one_block():
    subset = LabeledSubset(ITEMS, ITEMS % 2)
    assert not Jackknife(Scorer(Task(classes=("0", "1")), subset), subset, np.zeros(ITEM_COUNT, int)).can_score


@pytest.mark.parametrize("group_count", [5, 1001])
def test_assign_blocks_keeps_groups_whole_and_balances_them(group_count):
    blocks = assign_blocks(3 * np.arange(group_count).repeat(2))
    assert np.array_equal(blocks[::2], blocks[1::2])
    group_counts = np.bincount(blocks[::2])
    assert len(group_counts) == min(group_count, MAX_BLOCK_COUNT)
    assert np.ptp(group_counts) <= 1
