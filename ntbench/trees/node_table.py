"""The hash-consing table that stores each distinct subtree once."""

from __future__ import annotations

import numpy as np

from ntbench.trees import build_kernels

_MIN_EXPECTED_NODES = 16
_SLOTS_PER_NODE = 2  # so that the hash index is at most half full
_INITIAL_CHILDREN_PER_NODE = 4


class NodeTable:
    """A growable table of nodes, numbered in order of first occurrence. `build_kernels` describes the arrays."""

    def __init__(self, expected_node_count: int) -> None:
        capacity = 1 << max(expected_node_count, _MIN_EXPECTED_NODES).bit_length()
        self._node_count = np.zeros(1, np.int64)  # an array, so that kernels can update it
        self._slots = np.zeros(_SLOTS_PER_NODE * capacity, np.int64)
        self.labels = np.empty(capacity, np.int64)  # wide enough for the codes of closure labels
        self.heights = np.empty(capacity, np.int32)
        self.offsets = np.zeros(capacity + 1, np.int64)
        self.keys = np.empty(_INITIAL_CHILDREN_PER_NODE * capacity, np.int64)

    @property
    def arrays(self) -> build_kernels.TableArrays:
        return self._node_count, self._slots, self.labels, self.heights, self.offsets, self.keys

    @property
    def num_nodes(self) -> int:
        return int(self._node_count[0])

    @property
    def num_edges(self) -> int:
        return int(self.offsets[self.num_nodes])

    @property
    def size(self) -> int:
        """The number of nodes plus edges, which `max_dag_size` limits."""
        return self.num_nodes + self.num_edges

    def grow_capacity(self) -> None:
        """Double the capacity for nodes if it is exhausted, and otherwise the capacity for children."""
        if self.num_nodes < len(self.labels):
            self.keys = _extend_array(self.keys, 2 * len(self.keys))
            return
        capacity = 2 * self.num_nodes
        self.labels = _extend_array(self.labels, capacity)
        self.heights = _extend_array(self.heights, capacity)
        self.offsets = _extend_array(self.offsets, capacity + 1)
        old_slots = self._slots
        self._slots = np.zeros(_SLOTS_PER_NODE * capacity, np.int64)
        build_kernels.rehash_slots(old_slots, self._slots)

    def intern(self, labels: np.ndarray, offsets: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Return the id of the node with `labels[i]` and the children `keys[offsets[i]:offsets[i + 1]]`, for each i.

        New nodes are added. The children must be nodes of this table.
        """
        node_ids = np.empty(len(labels), np.int64)
        done_count = 0
        while True:
            done_count = build_kernels.intern_nodes(self.arrays, labels, offsets, keys, done_count, node_ids)
            if done_count == len(labels):
                return node_ids
            self.grow_capacity()

    def merge_table(self, other: NodeTable) -> np.ndarray:
        """Add the nodes of `other` to this table, and return the id that each has here."""
        node_ids = np.empty(other.num_nodes, np.int64)
        done_count = 0
        while True:
            done_count = build_kernels.merge_tables(self.arrays, other.arrays, done_count, node_ids)
            if done_count == other.num_nodes:
                return node_ids
            self.grow_capacity()


def _extend_array(array: np.ndarray, length: int) -> np.ndarray:
    """Return a copy of `array` with `length` elements. The new ones are uninitialized."""
    extended = np.empty(length, array.dtype)
    extended[: len(array)] = array
    return extended
