"""Long-range tasks, in which vertex 0 of each graph must predict a label at distance `radius`."""

from typing import Any

import numpy as np

from ntbench.data.generators.graph_builders import Edges, build_cycle, build_graph_set
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions
from ntbench.errors import NtbenchError

_MIN_RADIUS = 2
_MAX_RING_RADIUS = 64
_RING_COUNT = 200
_RING_CLASS_COUNT = 5
_MAX_TREE_DEPTH = 8
_TREE_COUNT = 16_000  # networks memorize a smaller set of trees

# Graphs are assigned to subsets by cycling through this sequence.
_SPLIT_PATTERN = np.array(["train"] * 8 + ["validation", "test"])


def generate_ring_transfer(options: LoadOptions, radius: int = 5) -> GraphSet:
    """Generate RingTransfer (Bodnar et al. 2021): a vertex of a cycle must predict the label of the opposite vertex.

    All other vertices have label 0.
    """
    _validate_radius("RingTransfer", radius, _MAX_RING_RADIUS)
    vertex_count = 2 * radius
    # The class changes once per cycle of the split pattern, so every subset contains every class.
    classes = (np.arange(_RING_COUNT) // len(_SPLIT_PATTERN)) % _RING_CLASS_COUNT
    labels = np.zeros((_RING_COUNT, vertex_count, 1), int)
    labels[:, radius, 0] = classes + 1
    return _build_transfer_dataset(build_cycle(0, vertex_count), labels, classes, options)


def generate_neighbors_match(options: LoadOptions, radius: int = 3) -> GraphSet:
    """Generate NeighborsMatch (Alon and Yahav 2021) on complete binary trees of depth `radius`.

    Each leaf has a key and a value. The root has a key, and must predict the value of the leaf with the same key.
    With `directed`, edges point toward the root, as in the paper.
    """
    _validate_radius("NeighborsMatch", radius, _MAX_TREE_DEPTH)
    rng = np.random.RandomState(0)
    leaf_count = 2**radius
    vertex_count = 2 * leaf_count - 1
    edges = [(child, (child - 1) // 2) for child in range(1, vertex_count)]  # heap order, so the leaves come last

    # The two label columns are the key and the value, and 0 means none. On the leaves, both are permutations.
    labels = np.zeros((_TREE_COUNT, vertex_count, 2), int)
    labels[:, -leaf_count:] = rng.rand(_TREE_COUNT, leaf_count, 2).argsort(axis=1) + 1
    queried_leaves = vertex_count - 1 - rng.randint(leaf_count, size=_TREE_COUNT)
    keys, values = labels[np.arange(_TREE_COUNT), queried_leaves].T
    labels[:, 0, 0] = keys
    return _build_transfer_dataset(edges, labels, values - 1, options)


def _build_transfer_dataset(edges: Edges, labels: np.ndarray, classes: np.ndarray, options: LoadOptions) -> GraphSet:
    """Return copies of the graph `edges` in which only vertex 0 has a target.

    `labels` has shape [graph_count, vertex_count, column_count], and `classes` has shape [graph_count].
    """
    graph_count, vertex_count, column_count = labels.shape
    targets = np.full((graph_count, vertex_count), np.nan)
    targets[:, 0] = classes
    defaults: dict[str, Any] = {
        "vertex_labels": labels.reshape(-1, column_count),
        "level": "vertex",
        "task": "multi-class",
        "split": np.resize(_SPLIT_PATTERN, graph_count).repeat(vertex_count),
    }
    keywords = defaults | options.get_load_options()
    return build_graph_set([edges] * graph_count, targets.ravel(), **keywords)


def _validate_radius(dataset_name: str, radius: int, max_radius: int) -> None:
    if not _MIN_RADIUS <= radius <= max_radius:
        raise NtbenchError(f"The radius of {dataset_name} must be from {_MIN_RADIUS} to {max_radius}, got {radius}.")
