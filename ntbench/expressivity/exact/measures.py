"""Measures of an exact test: distinguished pairs, the accuracy bound, and the smallest trees that separate a pair."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from ntbench.data.graphs.chunking import iter_chunks
from ntbench.data.graphs.graphset import GraphSet
from ntbench.expressivity.exact.registry import ExactTest
from ntbench.expressivity.exact.vertex_tests import build_trees, classify_by_trees
from ntbench.expressivity.suites import Suite
from ntbench.trees.config import Redundancy
from ntbench.utils.progress import ProgressBar
from ntbench.utils.resources import get_available_cores

MAX_SEPARATION_K = 8  # the largest k that `find_minimal_separation` tries before "full"
_MAX_THREADS = 4  # each thread may hold a large color table


@dataclass(frozen=True)
class PairCounts:
    """The number of pairs that an exact test distinguishes."""

    total: int
    by_category: dict[str, int]  # empty if all pairs of the suite are compared
    class_count: int | None = None  # the number of equivalence classes, if all pairs are compared

    def to_dict(self) -> dict[str, Any]:
        if self.by_category:
            return {"distinguished": self.total, "categories": self.by_category}
        return {"distinguished": self.total, "classes": self.class_count}


@dataclass(frozen=True)
class Separation:
    """Trees that distinguish two graphs."""

    k: Redundancy
    depth: int
    vertices: tuple[int, int]  # for each graph, a vertex whose tree occurs more often in it than in the other


def count_pairs(suite: Suite) -> int:
    if suite.categories:
        return len(suite.categories)
    return comb(len(suite.graphs), 2)


def count_distinguished_pairs(suite: Suite, test: ExactTest, progress_title: str) -> PairCounts:
    if not suite.categories:
        _, class_sizes = np.unique(test(suite.graphs), return_counts=True)
        undistinguished_count = int(class_sizes @ (class_sizes - 1)) // 2
        return PairCounts(count_pairs(suite) - undistinguished_count, by_category={}, class_count=len(class_sizes))

    if test.is_expensive:
        pair_classes = _classify_pairs_separately(suite.graphs, test, progress_title)
    else:
        pair_classes = test(suite.graphs).reshape(-1, 2)
    counts = Counter(
        category for category, (first, second) in zip(suite.categories, pair_classes, strict=True) if first != second
    )
    return PairCounts(counts.total(), by_category={category: counts[category] for category in suite.categories})


def _classify_pairs_separately(graphs: GraphSet, test: ExactTest, progress_title: str) -> np.ndarray:
    """Return [pair_count, 2] class ids of consecutive graphs. Ids are comparable only within a row."""
    pairs = (pair for pair, _ in iter_chunks(graphs, 2))
    pair_classes = []
    executor = ThreadPoolExecutor(min(get_available_cores(), _MAX_THREADS))
    try:
        with ProgressBar(progress_title, len(graphs) // 2) as progress:
            for classes in executor.map(test, pairs):
                pair_classes.append(classes)
                progress.advance()
    finally:
        # The executor's context manager would run all queued pairs after an error or Ctrl-C.
        executor.shutdown(cancel_futures=True)
    return np.array(pair_classes)


def compute_best_accuracy(graphs: GraphSet, test: ExactTest) -> float:
    """Return the highest accuracy on the labeled `graphs` that a model no stronger than `test` can reach.

    Such a model predicts one target for all graphs of an equivalence class, at best the most frequent one.
    """
    assert graphs.targets is not None
    is_labeled = graphs.targets >= 0
    class_target_pairs = np.column_stack([test(graphs), graphs.targets])[is_labeled]
    distinct_pairs, frequencies = np.unique(class_target_pairs, axis=0, return_counts=True)
    _, class_starts = np.unique(distinct_pairs[:, 0], return_index=True)
    majority_counts = np.maximum.reduceat(frequencies, class_starts)
    return float(majority_counts.sum() / is_labeled.sum())


def find_minimal_separation(pair: GraphSet, closure_labels: bool = False) -> Separation | None:
    """Return the smallest k whose trees distinguish the two graphs, with the smallest depth at that k."""
    candidates: list[Redundancy] = [*range(MAX_SEPARATION_K + 1)]
    if not closure_labels:  # With them, the stable unfolding trees of a large graph would exceed the depth limit.
        candidates.append("full")
    for k in candidates:
        if _is_separated(pair, k, None, closure_labels):
            depth = 1
            while not _is_separated(pair, k, depth, closure_labels):
                depth += 1
            return Separation(k, depth, _find_witness_vertices(pair, k, depth, closure_labels))
    return None


def _is_separated(pair: GraphSet, k: Redundancy, depth: int | None, closure_labels: bool) -> bool:
    first_class, second_class = classify_by_trees(pair, k, depth, closure_labels)
    return bool(first_class != second_class)


def _find_witness_vertices(pair: GraphSet, k: Redundancy, depth: int, closure_labels: bool) -> tuple[int, int]:
    """Return `Separation.vertices`, preferring two vertices whose trees differ only in the last level."""
    tree_ids = build_trees(pair, k, depth, closure_labels).roots
    shallower_tree_ids = pair.vertex_features.labels
    if depth > 1:
        shallower_tree_ids = build_trees(pair, k, depth - 1, closure_labels).roots
    second_start = pair.graph_offsets[1]

    # For each vertex, the count of its tree in the first graph minus the count in the second.
    signs = np.where(np.arange(len(tree_ids)) < second_start, 1, -1)
    count_differences = np.bincount(tree_ids, weights=signs)[tree_ids]
    first_candidates = np.flatnonzero(count_differences[:second_start] > 0)
    second_candidates = np.flatnonzero(count_differences[second_start:] < 0)

    for vertex in first_candidates:
        is_match = shallower_tree_ids[second_start + second_candidates] == shallower_tree_ids[vertex]
        if is_match.any():
            return int(vertex), int(second_candidates[is_match][0])
    # A graph has no candidate if its trees are a sub-multiset of the other graph's.
    return int(min(first_candidates, default=0)), int(min(second_candidates, default=0))
