"""The Weisfeiler-Leman colors of a GraphSet's vertices, and the quotient of a batch under them.

Two vertices have the same color in round r exactly if their unfolding trees of depth r are equal.
"""

from typing import NamedTuple

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.trees.batch_kernels import extract_color_edges, number_color_rows
from ntbench.trees.node_table import NodeTable


class ColorRows(NamedTuple):
    """The distinct colors of a batch in one round, which are its *rows*, in order of first occurrence."""

    vertex_rows: np.ndarray  # [vertices] the row of each vertex
    representatives: np.ndarray  # [rows] the first vertex of each row, as an index in the GraphSet
    multiplicities: np.ndarray  # [rows] the number of vertices of each row


class ColorEdges(NamedTuple):
    """The in-edges of one round's rows. Their sources are the rows of the previous round."""

    destination_rows: np.ndarray  # [rows] the row that the vertices of each row had in the previous round
    arcs: np.ndarray  # [edges] arc indices in the GraphSet
    sources: np.ndarray  # [edges]
    destinations: np.ndarray  # [edges]


def refine_vertex_colors(data: GraphSet, colors: np.ndarray) -> np.ndarray:
    """Return the next round's colors, numbered from 0.

    A vertex's color is determined by its color in `colors`, and by the multiset of color and edge label over its
    in-edges.
    """
    color_count = int(colors.max()) + 1
    table = NodeTable(color_count + data.num_vertices)
    # The children of a node must be in the table, so color c is first added as the leaf with id c.
    table.intern(np.arange(color_count, dtype=np.int32), np.zeros(color_count + 1, np.int64), np.empty(0, np.int64))
    keys = colors[data.neighbours].astype(np.int64) << 32 | data.edge_features.labels
    # The offset keeps a vertex without in-edges distinct from these leaves.
    node_ids = table.intern(colors + np.int32(color_count), data.edge_offsets.copy(), keys)
    return (node_ids - color_count).astype(np.int32)


class VertexColors:
    """The colors of all vertices of `data` in the rounds from 0 to `depth`. Those of round 0 are the labels.

    The methods take time proportional to the size of the batch.
    """

    def __init__(self, data: GraphSet, depth: int) -> None:
        self._data = data
        self._colors = [data.vertex_features.labels.astype(np.int32)]
        is_stable = False
        for _ in range(depth):
            previous = self._colors[-1]
            colors = previous if is_stable else refine_vertex_colors(data, previous)
            # If a round splits no class, no later round does. Equal partitions are numbered equally from round 1 on.
            is_stable = is_stable or np.array_equal(colors, previous)
            self._colors.append(colors)
        # The kernels reset this buffer and hold the GIL, so threads can share it.
        self._color_rows = np.full(max(data.num_vertices, data.vertex_features.num_labels), -1, np.int32)

    @property
    def depth(self) -> int:
        return len(self._colors) - 1

    @property
    def nbytes(self) -> int:
        return sum(colors.nbytes for colors in self._colors) + self._color_rows.nbytes

    def number_rows(self, round_index: int, vertices: np.ndarray) -> ColorRows:
        """Assign one row to each color that `vertices` have in round `round_index`."""
        return ColorRows(*number_color_rows(self._colors[round_index], vertices, self._color_rows))

    def extract_edges(self, round_index: int, previous_rows: ColorRows, rows: ColorRows) -> ColorEdges:
        """Return the in-edges of `rows`, which are of round `round_index`.

        `previous_rows` are of the round before, and must cover the vertices of `rows` and their in-neighbors.
        """
        arrays = extract_color_edges(
            self._data.edge_offsets,
            self._data.neighbours,
            self._colors[round_index - 1],
            previous_rows.representatives,
            rows.representatives,
            self._color_rows,
        )
        return ColorEdges(*arrays)
