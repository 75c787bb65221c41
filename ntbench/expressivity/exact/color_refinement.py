"""Color refinement on the tree builder's hash-consing table. A color is a node id, so comparisons are exact."""

from collections.abc import Callable

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.trees.node_table import NodeTable

MAX_TABLE_SIZE = 300_000_000  # nodes plus children, which take about 5 GB
_INITIAL_NODE_CAPACITY = 1000
_TAG_BITS = 32  # a NodeTable key has the child's id in its upper half and the tag in its lower half


class ColorTable:
    """Assigns equal colors to equal inputs. Colors from different tables are not comparable."""

    def __init__(self) -> None:
        self._nodes = NodeTable(_INITIAL_NODE_CAPACITY)

    def color_labels(self, labels: np.ndarray) -> np.ndarray:
        """Return the color of each non-negative integer in `labels`, in the same shape."""
        empty_multisets = np.empty((labels.size, 0), np.int64)
        return self.color_multisets(labels, empty_multisets).reshape(labels.shape)

    def color_multisets(
        self,
        labels: np.ndarray | int,
        colors: np.ndarray,
        tags: np.ndarray | int = 0,
        offsets: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return one color per row, determined by the row's label and its multiset of (color, tag) pairs.

        Args:
            labels: a non-negative integer per row, or one for all rows.
            colors: colors from this table. It is broadcast with `tags`.
            tags: non-negative integers, such as edge labels.
            offsets: the CSR offsets of the rows in the flattened `colors`. By default, rows lie along the last axis.
        """
        keys = colors.astype(np.int64, copy=False) << _TAG_BITS | tags
        if offsets is None:
            keys.sort()  # NumPy sorts long rows faster than the table does.
            row_count = np.prod(keys.shape[:-1], dtype=int)
            offsets = np.arange(row_count + 1) * keys.shape[-1]
        row_labels = np.broadcast_to(np.ravel(labels), len(offsets) - 1).astype(np.int32)
        row_colors = self._nodes.intern(row_labels, offsets, np.ascontiguousarray(keys).ravel())
        if self._nodes.size > MAX_TABLE_SIZE:
            raise TooLargeError(
                f"The color table of this test exceeds {MAX_TABLE_SIZE:,} entries. Use fewer graphs or a lower k."
            )
        return row_colors


def refine_colors(
    colors: np.ndarray, update_colors: Callable[[np.ndarray], np.ndarray], max_rounds: int | None
) -> np.ndarray:
    """Apply `update_colors` until the coloring is stable, or at most `max_rounds` times unless that is None."""
    color_count = _count_colors(colors)
    round_count = 0
    while max_rounds is None or round_count < max_rounds:
        colors = update_colors(colors)
        round_count += 1
        previous_color_count = color_count
        color_count = _count_colors(colors)
        # If a round splits no class, no later round does.
        if color_count == previous_color_count:
            break
    return colors


def classify_multisets(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a class id for each CSR range of `values`. Ids are equal exactly if the ranges are equal as multisets."""
    table = ColorTable()
    return table.color_multisets(0, table.color_labels(values), offsets=offsets)


def classify_by_neighbor_refinement(
    graphs: GraphSet, offsets: np.ndarray, neighbors: np.ndarray, tags: np.ndarray, max_rounds: int | None
) -> np.ndarray:
    """Refine the vertex colors, and return a class id for each graph's multiset of them.

    `offsets` and `neighbors` list, in CSR form, the vertices whose colors a vertex aggregates. `tags` has one
    integer per entry of `neighbors`.
    """
    table = ColorTable()

    def update_colors(colors: np.ndarray) -> np.ndarray:
        return table.color_multisets(colors, colors[neighbors], tags, offsets)

    initial_colors = table.color_labels(graphs.vertex_features.labels)
    final_colors = refine_colors(initial_colors, update_colors, max_rounds)
    return table.color_multisets(0, final_colors, offsets=graphs.graph_offsets)


def _count_colors(colors: np.ndarray) -> int:
    if len(colors) == 0:
        return 0
    return int(np.count_nonzero(np.bincount(colors - colors.min())))
