"""The graphs that the checks run on.

Stored output checksums are computed on these graphs, so neither they nor the order of the random draws may change.
"""

from functools import cache

import numpy as np

from ntbench.data.graphs.graphset import GraphSet

GRAPH_COUNT = 18
CLASS_COUNT = 3
VALIDATION_START = 12  # the index of the first validation graph
TEST_START = 15  # the index of the first test graph

# The first graphs have one edge and one label each, so their DAG levels are empty or have a single row.
_DEGENERATE_SIZES = (3, 2)
_DEGENERATE_EDGES = ((0, 1), (3, 4))
DEGENERATE_GRAPH_COUNT = len(_DEGENERATE_SIZES)

_LABEL_PROBABILITIES = (0.6, 0.3, 0.1)  # of vertex labels and of edge labels
_LABEL_COUNT = len(_LABEL_PROBABILITIES)


def get_sample_indices() -> np.ndarray:
    """Return the indices of all sample graphs."""
    return np.arange(GRAPH_COUNT)


@cache
def get_sample_graphs(*, shuffled: bool = False, relabeled: bool = False) -> GraphSet:
    """Return sparse graphs with few labels, which have leaves, cycles, isolated vertices and many equal subtrees.

    Args:
        shuffled: Permute the vertices within each graph.
        relabeled: Change the vertex labels of the test graphs.
    """
    rng = np.random.default_rng(0)
    sizes = np.array([*_DEGENERATE_SIZES, *rng.integers(5, 10, size=GRAPH_COUNT - DEGENERATE_GRAPH_COUNT)])
    graph_of_vertex = get_sample_indices().repeat(sizes)
    vertex_count = len(graph_of_vertex)
    edges = _draw_edges(sizes, rng)
    vertex_labels = rng.choice(_LABEL_COUNT, vertex_count, p=_LABEL_PROBABILITIES)
    edge_labels = rng.choice(_LABEL_COUNT, len(edges), p=_LABEL_PROBABILITIES)
    vertex_labels[graph_of_vertex < DEGENERATE_GRAPH_COUNT] = 0
    arcs = np.concatenate([edges, edges[:, ::-1]])

    if relabeled:
        is_test_vertex = graph_of_vertex >= TEST_START
        vertex_labels[is_test_vertex] = (vertex_labels[is_test_vertex] + 1) % _LABEL_COUNT
    if shuffled:
        order = np.lexsort((rng.random(vertex_count), graph_of_vertex))
        vertex_labels = vertex_labels[order]
        arcs = np.argsort(order)[arcs]
    return GraphSet.from_edges(
        arcs,
        graph_of_vertex,
        targets=get_sample_indices() % CLASS_COUNT,
        vertex_labels=vertex_labels,
        edge_labels=np.concatenate([edge_labels, edge_labels]),
        name="the sample graphs",
    )


def _draw_edges(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the sorted undirected edges `[edges, 2]`: up to `size + 1` random ones in each non-degenerate graph."""
    starts = sizes.cumsum() - sizes
    edges = set[tuple[int, int]](_DEGENERATE_EDGES)
    for graph in range(DEGENERATE_GRAPH_COUNT, GRAPH_COUNT):
        for _ in range(sizes[graph] + 1):
            u, v = sorted(starts[graph] + rng.choice(sizes[graph], 2, replace=False))
            edges.add((u, v))
    return np.array(sorted(edges))
