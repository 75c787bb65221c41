"""Distance shells around roots, and exact counts of the tree nodes in each shell."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.expressivity.propagation.results import GIN, ModelKey, Shares

_MAX_PAIRS = 50_000_000  # pairs of a root and a vertex within its depth

# `shells[distance]` has the shape [root_count, vertex_count], with a 1 for each vertex at that distance from the root.
type Shells = list[csr_array]


def compute_shells(graphs: GraphSet, roots: np.ndarray, depth: int) -> Shells:
    """Return the shells of `roots` for the distances from 0 to `depth`, by breadth-first search."""
    root_count = len(roots)
    adjacency = _build_adjacency_matrix(graphs)
    visited = csr_array((np.ones(root_count), (np.arange(root_count), roots)), shape=(root_count, graphs.num_vertices))
    shells = [visited]
    for _ in range(depth):
        adjacent = (shells[-1] @ adjacency).sign()
        shell = adjacent - adjacent * visited
        shells.append(shell)
        visited = visited + shell
        if visited.nnz > _MAX_PAIRS:
            raise TooLargeError(
                f"{graphs.name} has more than {_MAX_PAIRS:,} pairs of a root and a vertex within depth {depth}. "
                "Lower --depth."
            )
    return shells


def count_tree_nodes(graphs: GraphSet, shells: Shells, k: ModelKey) -> np.ndarray:
    """Count the nodes of each root's tree by the distance of their vertex from the root.

    The result has the shape [depth + 1, root_count, depth + 1], and is indexed by tree depth, root and distance. In
    GIN's tree, every node also has its own vertex as a child, and only the leaves count, because they hold the inputs.
    """
    self_loop_weight = 1 if k == GIN else 0
    child_matrix = _build_adjacency_matrix(graphs) + self_loop_weight * eye_array(graphs.num_vertices)
    level = shells[0]  # [root_count, vertex_count]: how often each vertex occurs at the current depth
    level_counts = []
    for depth in range(len(shells)):
        if depth > 0:
            level = level @ child_matrix
        if isinstance(k, int) and depth > k:
            # A k-NT keeps a node only if its depth exceeds the distance of its vertex by at most k.
            level = level * sum(shells[depth - k : depth + 1])
        level_counts.append(np.stack([(level * shell).sum(axis=1) for shell in shells], axis=1))
    if k == GIN:
        return np.array(level_counts)
    return np.cumsum(level_counts, axis=0)


def compute_mean_shares(values: np.ndarray, shells: Shells) -> Shares:
    """Normalize `values` over the distances, and average over the roots.

    `values` has the shape of the result of `count_tree_nodes`. The mean for a depth includes only the roots that have
    a vertex at that distance and a positive total.
    """
    shares: Shares = []
    for depth in range(1, len(values)):
        root_values = values[depth, :, : depth + 1]
        reaches_depth = shells[depth].sum(axis=1) > 0
        root_values = root_values[reaches_depth & (root_values.sum(axis=1) > 0)]
        if len(root_values) == 0:
            shares.append([])
            continue
        root_shares = root_values / root_values.sum(axis=1, keepdims=True)
        shares.append(root_shares.mean(axis=0).tolist())
    return shares


def _build_adjacency_matrix(graphs: GraphSet) -> csr_array:
    """Return the matrix whose row v has a 1 for each in-neighbor of v."""
    weights = np.ones(len(graphs.neighbours))
    shape = (graphs.num_vertices, graphs.num_vertices)
    return csr_array((weights, graphs.neighbours, graphs.edge_offsets), shape=shape)
