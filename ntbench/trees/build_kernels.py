"""The Numba kernels that build trees in a hash-consing table.

They share one file because Numba's cache detects changes only in the file of the function that is called.

A table is the tuple `(node_count, slots, labels, heights, offsets, keys)`, and holds `node_count[0]` nodes. The
children of node n are `keys[offsets[n]:offsets[n + 1]]`, sorted. Each key is `child << 32 | edge label`, and every
child has a smaller id than n. `slots` is an open-addressing hash index, at most half full, of `hash << 32 | node + 1`.

Indices are cast to unsigned types, which removes Numba's check for negative indices from the inner loops.
"""

import numpy as np
from numba import int64, njit, uint32, uint64

TableArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
GraphArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # edge offsets, neighbors, vertex and edge labels
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # see `allocate_scratch`

_LOW_32_BITS = 0xFFFFFFFF
_HASH_MASK = _LOW_32_BITS >> 1  # 31 bits, so that a slot is positive
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, and it spreads the low bits over the high ones
_MAX_INSERTION_SORT_LENGTH = 32
_MAX_STEPS_PER_CALL = 50_000_000  # a fraction of a second, after which Python can handle SIGINT

# The columns of `timestamps`.
_FIRST = 0
_LAST = 1

# No kernel allocates, so Numba's runtime is disabled. That removes an atomic reference count per array and node.
_kernel = njit(cache=True, nogil=True, _nrt=False)
_inlined = njit(inline="always", _nrt=False)


def allocate_scratch(vertex_count: int, max_graph_size: int, depth: int, k: int) -> Scratch:
    """Allocate the buffers for one call of `build_trees`.

    An *occurrence* is a vertex at one depth of a tree, and a *layer* is the occurrences at one depth.
    """
    max_occurrence_count = max_graph_size * (k + 1) + 1
    timestamps = np.zeros((vertex_count, 2), np.int64)  # see `_expand_layers`
    layer_nodes = np.empty((2, vertex_count), np.int64)  # each vertex's node in the latest even and odd layer
    occurrences = np.empty(max_occurrence_count, np.uint32)  # their vertices, layer after layer
    occurrence_nodes = np.empty(max_occurrence_count, np.int32)
    layer_offsets = np.zeros(depth + 2, np.int64)
    closure_codes = np.empty(vertex_count, np.int64)  # see `_encode_closures`
    return timestamps, layer_nodes, occurrences, occurrence_nodes, layer_offsets, closure_codes


@_kernel
def _presort_keys(keys: np.ndarray, start: int, stop: int) -> None:
    """Run Shell sort on `keys[start:stop]` without its last pass, so that an insertion sort finishes quickly."""
    gap = (stop - start) // 3
    while gap > 1:
        for index in range(start + gap, stop):
            key = keys[index]
            while index >= start + gap and keys[index - gap] > key:
                keys[index] = keys[index - gap]
                index -= gap
            keys[index] = key
        gap = gap * 5 // 11


@_inlined
def _sort_and_hash_keys(keys: np.ndarray, start: int, stop: int, label: int) -> int:
    """Sort `keys[start:stop]` in place, and return the 31-bit hash of the node with `label` and these children."""
    if stop - start > _MAX_INSERTION_SORT_LENGTH:
        _presort_keys(keys, start, stop)
    node_hash = int64(label) + 1
    for index in range(start, stop):
        key = keys[uint64(index)]
        key_hash = (key + 1) * _HASH_MULTIPLIER
        node_hash += (key_hash ^ (key_hash >> 29)) * _HASH_MULTIPLIER
        position = uint64(index)
        while position > uint64(start) and keys[position - uint64(1)] > key:
            keys[position] = keys[position - uint64(1)]
            position -= uint64(1)
        keys[position] = key
    return (((node_hash ^ (node_hash >> 32)) * _HASH_MULTIPLIER) >> 32) & _HASH_MASK


@_inlined
def _intern_node(table: TableArrays, label: int, stop: int) -> int:
    """Return the id of the node with `label` and the pending children, and add the node if it is new.

    The caller writes the pending children to `keys`, from the end of the last node's children to `stop`. Labels and
    children are compared exactly; the hash only selects the slot.
    """
    node_count, slots, labels, heights, offsets, keys = table
    new_node = node_count[0]
    start = offsets[new_node]
    node_hash = _sort_and_hash_keys(keys, start, stop, label)

    slot = node_hash & (len(slots) - 1)
    while slots[slot]:
        if slots[slot] >> 32 == node_hash:
            node = (slots[slot] & _LOW_32_BITS) - 1
            shift = offsets[node] - start
            if labels[node] == label and offsets[node + 1] == stop + shift:
                index = start
                while index < stop and keys[index] == keys[index + shift]:
                    index += 1
                if index == stop:
                    return node
        slot = (slot + 1) & (len(slots) - 1)

    height = 0
    for index in range(start, stop):
        height = max(height, heights[keys[index] >> 32] + 1)
    slots[slot] = (node_hash << 32) | (new_node + 1)
    labels[new_node] = label
    heights[new_node] = height
    offsets[new_node + 1] = stop
    node_count[0] = new_node + 1
    return new_node


@_inlined
def _has_capacity(table: TableArrays, child_count: int) -> bool:
    """Return whether one more node with `child_count` children fits."""
    node_count, _, labels, _, offsets, keys = table
    return node_count[0] < len(labels) and offsets[node_count[0]] + child_count <= len(keys)


@_kernel
def rehash_slots(old_slots: np.ndarray, new_slots: np.ndarray) -> None:
    """Insert every entry of `old_slots` into the larger, empty index `new_slots`."""
    for entry in old_slots:
        if entry:
            slot = (entry >> 32) & (len(new_slots) - 1)
            while new_slots[slot]:
                slot = (slot + 1) & (len(new_slots) - 1)
            new_slots[slot] = entry


@_inlined
def _expand_layers(
    graphs: GraphArrays,
    k: int,
    base_time: int,
    timestamps: np.ndarray,
    occurrences: np.ndarray,
    layer_offsets: np.ndarray,
) -> int:
    """Append layers 1 to `depth` to layer 0 of `occurrences`, breadth first. Return the number of edges visited.

    A vertex occurs at depth d exactly if it is an in-neighbor of a vertex at depth d - 1 and d <= distance + k.
    `timestamps[u]` is `base_time` plus u's distance, then `base_time` plus the last depth at which u was visited.
    Values below `base_time` belong to earlier searches, so nothing is reset between searches.
    """
    edge_offsets, neighbors, _, _ = graphs
    step_count = 0
    for depth in range(1, len(layer_offsets) - 1):
        end = layer_offsets[depth]
        time = base_time + depth
        for occurrence in range(layer_offsets[depth - 1], layer_offsets[depth]):
            vertex = occurrences[occurrence]
            step_count += edge_offsets[vertex + 1] - edge_offsets[vertex]
            for edge in range(uint64(edge_offsets[vertex]), uint64(edge_offsets[vertex + 1])):
                neighbor = uint32(neighbors[edge])
                first_time = timestamps[neighbor, _FIRST] if timestamps[neighbor, _FIRST] >= base_time else time
                occurs = (first_time + k >= time) & (timestamps[neighbor, _LAST] != time)
                timestamps[neighbor, _FIRST] = first_time
                timestamps[neighbor, _LAST] = time
                # Writing always and advancing conditionally avoids an unpredictable branch.
                occurrences[uint64(end)] = neighbor
                end += occurs
        layer_offsets[depth + 1] = end
    return step_count


@_kernel
def _encode_closures(graphs: GraphArrays, radix: int, base_time: int, scratch: Scratch) -> int:
    """Write the code of each vertex that the search from one root has reached. Return the number of edges visited.

    `closure.py` defines the codes. Both ends of a counted arc are in the search, so its `timestamps` are their exact
    distances. The codes of the vertices outside the search keep their values, which nothing reads.
    """
    edge_offsets, neighbors, vertex_labels, _ = graphs
    timestamps, _, occurrences, _, layer_offsets, closure_codes = scratch
    root = occurrences[0]
    for vertex in occurrences[: layer_offsets[-1]]:
        # Every vertex but the root has an arc to a nearer vertex, and the first one is not counted.
        closure_codes[vertex] = (vertex_labels[vertex] * radix - (vertex != root)) * radix

    step_count = 0
    for layer in range(len(layer_offsets) - 1):
        time = base_time + layer
        for vertex in occurrences[layer_offsets[layer] : layer_offsets[layer + 1]]:
            if timestamps[vertex, _FIRST] != time:
                continue
            step_count += edge_offsets[vertex + 1] - edge_offsets[vertex]
            for edge in range(uint64(edge_offsets[vertex]), uint64(edge_offsets[vertex + 1])):
                neighbor = uint32(neighbors[edge])
                neighbor_time = timestamps[neighbor, _FIRST]
                closure_codes[neighbor] += (neighbor_time == time + 1) * radix + (neighbor_time == time)
    return step_count


@_kernel
def build_trees(
    table: TableArrays,
    graphs: GraphArrays,
    group_offsets: np.ndarray,
    depth: int,
    k: int,
    closure_radix: int | None,
    scratch: Scratch,
    roots: np.ndarray,
) -> tuple[int, bool]:
    """Intern the k-NTs of the vertices from `group_offsets[0]` to `group_offsets[-1]`, and write their `roots`.

    The vertices of one group share one search, which is exact if the group has one vertex or `k` prunes nothing. Each
    column of `roots` is one tree depth, and the last is `depth`. Return `(groups done, whether the table is full)`.
    Repeating an unfinished group adds no node twice. With a `closure_radix`, the nodes' labels are the codes of
    closure labels, and every group must have one vertex. For None, Numba compiles a version without those branches.
    """
    edge_offsets, neighbors, vertex_labels, edge_labels = graphs
    node_count, _, _, heights, offsets, keys = table
    timestamps, layer_nodes, occurrences, occurrence_nodes, layer_offsets, closure_codes = scratch
    min_depth = depth + 1 - roots.shape[1]
    step_count = 0

    for group in range(len(group_offsets) - 1):
        if step_count > _MAX_STEPS_PER_CALL:
            return group, False
        base_time = 1 + group * (depth + 1)
        root_count = group_offsets[group + 1] - group_offsets[group]
        layer_offsets[1] = root_count
        for occurrence in range(root_count):
            occurrences[occurrence] = group_offsets[group] + occurrence
            timestamps[occurrences[occurrence], _FIRST] = base_time
        step_count += _expand_layers(graphs, k, base_time, timestamps, occurrences, layer_offsets)
        if closure_radix is not None:
            step_count += _encode_closures(graphs, closure_radix, base_time, scratch)

        for tree_depth in range(min_depth, depth + 1):
            for layer in range(tree_depth, -1, -1):
                parity = layer & 1
                for occurrence in range(layer_offsets[layer], layer_offsets[layer + 1]):
                    vertex = occurrences[occurrence]
                    # A subtree that ended above the last layer of the previous, shallower tree is unchanged.
                    if (
                        tree_depth == min_depth
                        or layer == tree_depth
                        or heights[occurrence_nodes[occurrence]] == tree_depth - 1 - layer
                    ):
                        edge_start = edge_offsets[vertex]
                        edge_stop = edge_offsets[vertex + 1] if layer < tree_depth else edge_start
                        if not _has_capacity(table, edge_stop - edge_start):
                            return group, True
                        stop = offsets[node_count[0]]
                        for edge in range(uint64(edge_start), uint64(edge_stop)):
                            neighbor = uint32(neighbors[edge])
                            keys[uint64(stop)] = (layer_nodes[1 - parity, neighbor] << 32) | edge_labels[edge]
                            # The child is kept if the neighbor occurs in the next layer.
                            stop += timestamps[neighbor, _FIRST] + k > base_time + layer
                        label = vertex_labels[vertex] if closure_radix is None else closure_codes[vertex]
                        occurrence_nodes[occurrence] = _intern_node(table, label, stop)
                    layer_nodes[parity, vertex] = occurrence_nodes[occurrence]
            for occurrence in range(root_count):
                roots[occurrences[occurrence], tree_depth - min_depth] = occurrence_nodes[occurrence]
    return len(group_offsets) - 1, False


@_kernel
def merge_tables(table: TableArrays, other: TableArrays, start: int, node_ids: np.ndarray) -> int:
    """Intern the nodes of `other` from `start` on, in order, and write their ids in `table` to `node_ids`.

    Return the first node that does not fit, or the number of nodes of `other` if all fit.
    """
    node_count, _, _, _, offsets, keys = table
    other_node_count, _, other_labels, _, other_offsets, other_keys = other
    for node in range(start, other_node_count[0]):
        if not _has_capacity(table, other_offsets[node + 1] - other_offsets[node]):
            return node
        stop = offsets[node_count[0]]
        for edge in range(other_offsets[node], other_offsets[node + 1]):
            keys[stop] = (node_ids[other_keys[edge] >> 32] << 32) | (other_keys[edge] & _LOW_32_BITS)
            stop += 1
        node_ids[node] = _intern_node(table, other_labels[node], stop)
    return other_node_count[0]


@_kernel
def intern_nodes(
    table: TableArrays,
    labels: np.ndarray,
    child_offsets: np.ndarray,
    child_keys: np.ndarray,
    start: int,
    node_ids: np.ndarray,
) -> int:
    """From i = `start` on, intern the node with `labels[i]` and `child_keys[child_offsets[i]:child_offsets[i + 1]]`.

    Write its id to `node_ids[i]`. Return the first i that does not fit, or `len(labels)` if all fit.
    """
    node_count, _, _, _, offsets, keys = table
    for row in range(start, len(labels)):
        child_count = child_offsets[row + 1] - child_offsets[row]
        if not _has_capacity(table, child_count):
            return row
        first_key = offsets[node_count[0]]
        for child in range(child_count):
            keys[first_key + child] = child_keys[child_offsets[row] + child]
        node_ids[row] = _intern_node(table, labels[row], first_key + child_count)
    return len(labels)
