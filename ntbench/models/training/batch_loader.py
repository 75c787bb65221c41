"""The division of items into batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntbench.data.graphs.graphset import GraphSet


@dataclass(frozen=True)
class BatchLoader:
    """Split the items of `data` into batches, and collate them.

    A batch size counts the task's units. If the unit is the graph, all items of a graph are in the same batch.
    """

    data: GraphSet
    collate: Callable[[np.ndarray], Any]  # maps item indices to the network's input
    row_counts: np.ndarray | None = None  # [graphs] the rows that each adds to a batch, or None for no row limit
    max_rows: int = 0  # the limit on the sum of `row_counts` in a batch

    @property
    def keeps_graphs_whole(self) -> bool:
        return self.data.task is None or self.data.task.unit == "graph"

    def split_batches(
        self, items: np.ndarray, batch_size: int, rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """Return, for each batch of up to `batch_size` units, its positions in `items`. `rng` shuffles the units.

        Batches have nearly equal sizes, because a small last batch would distort the running batch-norm statistics.
        """
        items_are_units = self.data.task is None or self.data.task.unit == self.data.level
        if items_are_units:
            item_order = _draw_permutation(len(items), rng)
            return np.split(item_order, self._find_split_points(items[item_order], batch_size))

        graphs, graph_of_item = np.unique(self.data.get_item_graphs(items), return_inverse=True)
        graph_ranks = _draw_permutation(len(graphs), rng)
        graph_split_points = self._find_split_points(graphs[graph_ranks.argsort()], batch_size)
        item_ranks = graph_ranks[graph_of_item]
        item_order = np.argsort(item_ranks, kind="stable")
        return np.split(item_order, np.searchsorted(item_ranks[item_order], graph_split_points))

    def iter_batches(self, items: np.ndarray, batch_positions: list[np.ndarray]) -> Iterator[Any]:
        """Lazily collate one batch for each array of positions in `items`."""
        return (self.collate(items[positions]) for positions in batch_positions)

    def get_memory_probe_batch(self, items: np.ndarray, batch_size: int) -> Any:
        """Collate a batch for estimating memory use, independently of any seed.

        It contains the largest unit, and other units at evenly spaced ranks of size.
        """
        item_units = self.data.get_item_units(items)
        units, first_positions = np.unique(item_units, return_index=True)
        if self.keeps_graphs_whole:
            sizes = np.diff(self.data.graph_offsets)[units]
        else:
            vertices, unit_of_vertex = self.data.get_item_vertices(items[first_positions])
            degrees = np.diff(self.data.edge_offsets)[vertices]
            sizes = np.bincount(unit_of_vertex, weights=degrees)
        units_by_size = units[np.argsort(-sizes, kind="stable")]
        ranks = np.linspace(0, len(units) - 1, min(batch_size, len(units))).astype(int)
        return self.collate(items[np.isin(item_units, units_by_size[ranks])])

    def _find_split_points(self, units: np.ndarray, batch_size: int) -> list[int]:
        """Return the position in `units` at which each batch but the first starts."""
        batch_count = math.ceil(len(units) / batch_size)
        starts = []
        for positions in np.array_split(np.arange(len(units)), batch_count):
            starts.append(positions[0])
            if self.row_counts is not None and self.keeps_graphs_whole:
                row_counts = self.row_counts[units[positions]]
                starts.extend(positions[_find_row_limit_split_points(row_counts, self.max_rows)])
        return starts[1:]


def _draw_permutation(count: int, rng: np.random.Generator | None) -> np.ndarray:
    """Return a random permutation, or the identity if `rng` is None."""
    return np.arange(count) if rng is None else rng.permutation(count)


def _find_row_limit_split_points(row_counts: np.ndarray, max_rows: int) -> list[int]:
    """Return the positions at which to split a batch of graphs into similarly sized ones of up to `max_rows` rows.

    A graph with more than `max_rows` rows forms a batch by itself.
    """
    total_rows = row_counts.sum()
    if total_rows <= max_rows:
        return []
    target_rows = total_rows / math.ceil(total_rows / max_rows)
    split_points = []
    batch_rows = 0
    for position, graph_rows in enumerate(row_counts):
        is_full = batch_rows >= target_rows or batch_rows + graph_rows > max_rows
        if batch_rows > 0 and is_full:
            split_points.append(position)
            batch_rows = 0
        batch_rows += graph_rows
    return split_points
