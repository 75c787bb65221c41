"""The positions of the nodes of a tree or a DAG in a drawing."""

from typing import NamedTuple

import numpy as np

from ntbench.trees.dag import Dag

_BARYCENTER_ITERATIONS = 8


class Layout(NamedTuple):
    """The points of a drawing, and the edges between them. A DAG node can occur at several points of a tree."""

    points: np.ndarray  # [points, 2] x and y
    nodes: np.ndarray  # [points] the DAG node, or the graph's vertex, at each point
    edges: np.ndarray  # [edges, 2] point indices: (parent, child), or (source, destination) in a graph


def count_tree_nodes(dag: Dag, root: int) -> int:
    """Return the number of nodes in the tree of `root`, without unfolding it."""
    # Children have smaller ids than their parents. Python integers cannot overflow on exponentially large trees.
    sizes: list[int] = []
    for node in range(root + 1):
        sizes.append(1 + sum(sizes[child] for child in _get_children(dag, node)))
    return sizes[root]


def get_reachable_mask(dag: Dag, root: int) -> np.ndarray:
    """Return whether each node of `dag` occurs in the tree of `root`."""
    is_reachable = np.arange(dag.num_nodes) == root
    for node in range(root, -1, -1):
        if is_reachable[node]:
            is_reachable[_get_children(dag, node)] = True
    return is_reachable


def compute_tree_layout(dag: Dag, root: int) -> Layout:
    """Unfold the tree of `root`, with its points in post-order.

    The leaves are at x = 1, 2, ..., a parent is centered above its children, and y is the negative depth.
    """
    points: list[tuple[float, int]] = []
    nodes: list[int] = []
    edges: list[tuple[int, int]] = []
    leaf_count = 0

    def add_subtree(node: int, depth: int) -> int:
        """Append the points of the subtree, and return the index of the point of `node`."""
        nonlocal leaf_count
        children = sorted(_get_children(dag, node), key=lambda child: dag.labels[child])
        child_indices = [add_subtree(child, depth + 1) for child in children]
        if child_indices:
            first_x, _ = points[child_indices[0]]
            last_x, _ = points[child_indices[-1]]
            x = (first_x + last_x) / 2
        else:
            leaf_count += 1
            x = leaf_count
        point_index = len(points)
        points.append((x, -depth))
        nodes.append(node)
        edges.extend((point_index, child_index) for child_index in child_indices)
        return point_index

    add_subtree(root, depth=0)
    return Layout(np.array(points), np.array(nodes), np.array(edges, np.int64).reshape(-1, 2))


def compute_dag_layout(dag: Dag) -> Layout:
    """Lay out each level as a row, with x between 0 and 1 and y equal to the level.

    To reduce edge crossings, each row is repeatedly sorted by the mean x of a node and its neighbors.
    """
    nodes = np.arange(dag.num_nodes)
    edges = np.column_stack([nodes.repeat(np.diff(dag.offsets)), dag.children])
    endpoints = edges.ravel()
    opposite_endpoints = edges[:, ::-1].ravel()
    degrees = np.bincount(endpoints, minlength=dag.num_nodes)
    x = nodes / dag.num_nodes
    for _ in range(_BARYCENTER_ITERATIONS):
        neighbor_sums = np.bincount(endpoints, weights=x[opposite_endpoints], minlength=dag.num_nodes)
        barycenters = (x + neighbor_sums) / (1 + degrees)
        for level in np.unique(dag.levels):
            row = np.flatnonzero(dag.levels == level)
            sorted_row = row[np.argsort(barycenters[row], kind="stable")]
            x[sorted_row] = (np.arange(len(row)) + 0.5) / len(row)
    return Layout(np.column_stack([x, dag.levels]), nodes, edges)


def _get_children(dag: Dag, node: int) -> np.ndarray:
    return dag.children[dag.offsets[node] : dag.offsets[node + 1]]
