"""The Numba kernels that extract a batch from a DAG, or from the colors of a GraphSet.

Indices are cast to `uint32`, which removes Numba's check for negative indices from the inner loops.
"""

import numpy as np
from numba import njit, uint32

DagArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # labels, levels, offsets, children
Scratch = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # see `allocate_scratch`

# The first axis of the `bounds` that `extract_batch` returns.
_ROWS = 0
_EDGES = 1
_CHILDREN = 2


def allocate_scratch(node_count: int, edge_count: int, label_count: int) -> Scratch:
    """Allocate the buffers of `extract_batch`. It resets them and holds the GIL, so threads can share them."""
    node_positions = np.full(node_count, -1, np.int32)
    label_positions = np.full(label_count, -1, np.int32)
    visited_nodes = np.empty(node_count + 1, np.int32)
    child_positions = np.empty(edge_count, np.int32)
    return node_positions, label_positions, visited_nodes, child_positions


@njit(cache=True, inline="always")
def _find_or_append(item: int, positions: np.ndarray, items: np.ndarray, count: int, start: int) -> tuple[int, int]:
    """Find `item` in `items[start:count]`, or append it. Return `(its position, the new count)`.

    `positions[item]` is the item's position, and is below `start` if it is absent. The code has no branch, since
    the processor cannot predict whether an item is new. So `items` needs one spare element.
    """
    position = positions[uint32(item)]
    is_new = position < start
    position = count if is_new else position
    positions[uint32(item)] = position
    items[uint32(count)] = item
    return position, count + is_new


@njit(cache=True)
def _visit_descendants(
    dag: DagArrays, roots: np.ndarray, depth: int, scratch: Scratch
) -> tuple[np.ndarray, np.ndarray]:
    """List the nodes under `roots` in `visited_nodes`, breadth first, and their children in `child_positions`.

    This is the only traversal of the whole DAG's `children`, which is large. Return each root's position in
    `visited_nodes`, and `bounds` with its rows and edges filled in.
    """
    _, levels, offsets, children = dag
    node_positions, _, visited_nodes, child_positions = scratch
    root_positions = np.empty(roots.size, np.int64)
    node_count = 0
    for index, root in enumerate(roots.ravel()):
        root_positions[index], node_count = _find_or_append(root, node_positions, visited_nodes, node_count, 0)

    bounds = np.zeros((3, depth + 2), np.int64)
    position = 0
    edge_count = 0
    while position < node_count:
        node = uint32(visited_nodes[position])
        bounds[_ROWS, levels[node] + 1] += 1
        bounds[_EDGES, levels[node] + 1] += offsets[node + 1] - offsets[node]
        for edge in range(offsets[node], offsets[node + 1]):
            child = children[uint32(edge)]
            child_position, node_count = _find_or_append(child, node_positions, visited_nodes, node_count, 0)
            child_positions[uint32(edge_count)] = child_position
            edge_count += 1
        position += 1
    bounds[_ROWS] = bounds[_ROWS].cumsum()
    bounds[_EDGES] = bounds[_EDGES].cumsum()
    return root_positions, bounds


@njit(cache=True)
def _number_children_by_level(sources: np.ndarray, row_by_position: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """List the rows of each level's distinct children, and rewrite `sources` as indices into that level's list.

    Fill in `bounds[_CHILDREN]`, and return the concatenated lists.
    """
    child_rows = np.empty(len(sources) + 1, np.int64)
    row_positions = np.full(len(row_by_position), -1, np.int32)
    child_count = 0
    for level in range(1, bounds.shape[1] - 1):
        level_start = child_count
        for edge in range(bounds[_EDGES, level], bounds[_EDGES, level + 1]):
            row = row_by_position[uint32(sources[uint32(edge)])]
            position, child_count = _find_or_append(row, row_positions, child_rows, child_count, level_start)
            sources[uint32(edge)] = position - level_start
        bounds[_CHILDREN, level + 1] = child_count
    return child_rows


@njit(cache=True)
def extract_batch(dag: DagArrays, roots: np.ndarray, depth: int, scratch: Scratch) -> tuple[np.ndarray, ...]:
    """Extract the nodes under `roots`, sorted by level. A node's index in that order is its *row*.

    Returns:
        bounds: [3, depth + 2]. `bounds[:, i]` is where level i starts among the rows, the edges and `child_rows`.
        node_ids, node_labels: [rows] each node's id in the DAG, and the index of its label in `distinct_labels`.
        distinct_labels: the labels that occur.
        edge_ids, sources, destinations: [edges] each edge's id in the DAG, and its endpoints within its level.
        child_rows: the row of each source, level after level.
        root_rows: [roots.size] the row of each root.
    """
    labels, levels, offsets, _ = dag
    node_positions, label_positions, visited_nodes, child_positions = scratch
    root_positions, bounds = _visit_descendants(dag, roots, depth, scratch)
    node_count = bounds[_ROWS, -1]
    edge_count = bounds[_EDGES, -1]

    node_ids = np.empty(node_count, np.int64)
    node_labels = np.empty(node_count, np.int64)
    row_by_position = np.empty(node_count, np.int32)
    edge_ids = np.empty(edge_count, np.int64)
    sources = np.empty(edge_count, np.int64)
    destinations = np.empty(edge_count, np.int64)
    distinct_labels = np.empty(node_count + 1, np.int64)
    label_count = 0
    next_row = bounds[_ROWS].copy()
    next_edge = bounds[_EDGES].copy()
    first_child = 0
    for position in range(node_count):
        node = uint32(visited_nodes[position])
        level = levels[node]
        first_edge_id = offsets[node]
        degree = offsets[node + 1] - first_edge_id
        row = next_row[level]
        first_edge = next_edge[level]
        next_row[level] = row + 1
        next_edge[level] = first_edge + degree
        row_by_position[position] = row
        node_ids[row] = node
        node_positions[node] = -1
        node_labels[row], label_count = _find_or_append(labels[node], label_positions, distinct_labels, label_count, 0)
        parent = row - bounds[_ROWS, level]
        for child in range(degree):
            edge = uint32(first_edge + child)
            edge_ids[edge] = first_edge_id + child
            sources[edge] = child_positions[uint32(first_child + child)]
            destinations[edge] = parent
        first_child += degree
    distinct_labels = distinct_labels[:label_count]
    label_positions[distinct_labels] = -1

    child_rows = _number_children_by_level(sources, row_by_position, bounds)
    root_rows = row_by_position[root_positions].astype(np.int64)
    return bounds, node_ids, node_labels, distinct_labels, edge_ids, sources, destinations, child_rows, root_rows


@njit(cache=True, nogil=True)
def extract_batches(
    dag: DagArrays, roots: np.ndarray, root_offsets: np.ndarray, depth: int, scratch: Scratch
) -> tuple[np.ndarray, ...]:
    """Call `extract_batch` on each range of `roots`. It releases the GIL, so threads cannot share `scratch`.

    Return `bounds` as [batches, 3, depth + 2], and the concatenations of `node_ids`, `edge_ids`, `sources`,
    `destinations`, `child_rows` and `root_rows`.
    """
    batch_count = len(root_offsets) - 1
    bounds = np.empty((batch_count, 3, depth + 2), np.int64)
    batches = []
    for index in range(batch_count):
        batch = extract_batch(dag, roots[root_offsets[index] : root_offsets[index + 1]], depth, scratch)
        bounds[index], node_ids, _, _, edge_ids, sources, destinations, child_rows, root_rows = batch
        child_count = bounds[index, _CHILDREN, -1]
        batches.append((node_ids, edge_ids, sources, destinations, child_rows[:child_count], root_rows))
    fields = [_concatenate([batch[field] for batch in batches]) for field in range(6)]
    return bounds, fields[0], fields[1], fields[2], fields[3], fields[4], fields[5]


@njit(cache=True)
def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    """Return `np.concatenate(arrays)`, which Numba supports only for tuples."""
    out = np.empty(sum([len(array) for array in arrays]), np.int64)
    position = 0
    for array in arrays:
        for value in array:
            out[position] = value
            position += 1
    return out


@njit(cache=True, nogil=True)
def count_descendants(
    offsets: np.ndarray, children: np.ndarray, roots: np.ndarray, group_offsets: np.ndarray
) -> np.ndarray:
    """For each group g, count the distinct nodes under `roots[group_offsets[g]:group_offsets[g + 1]]`, roots included.

    `last_group[node]` is the latest group that visited the node, so nothing is reset between groups.
    """
    last_group = np.full(len(offsets) - 1, -1, np.int32)
    queue = np.empty(len(offsets), np.int32)
    counts = np.zeros(len(group_offsets) - 1, np.int64)
    for group in range(len(counts)):
        candidates = roots[group_offsets[group] : group_offsets[group + 1]].copy().ravel()
        head = 0
        while True:
            for node in candidates:
                if last_group[node] != group:
                    last_group[node] = group
                    queue[counts[group]] = node
                    counts[group] += 1
            if head == counts[group]:
                break
            candidates = children[offsets[queue[head]] : offsets[queue[head] + 1]].copy()
            head += 1
    return counts


@njit(cache=True)
def number_color_rows(colors: np.ndarray, vertices: np.ndarray, color_rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the fields of `ColorRows` for `vertices`. The buffer `color_rows` is all -1, before and afterwards."""
    vertex_rows = np.empty(len(vertices), np.int64)
    row_colors = np.empty(len(vertices) + 1, np.int32)
    row_count = 0
    for index, vertex in enumerate(vertices):
        vertex_rows[index], row_count = _find_or_append(colors[uint32(vertex)], color_rows, row_colors, row_count, 0)
    color_rows[row_colors[:row_count]] = -1

    representatives = np.empty(row_count, np.int64)
    multiplicities = np.zeros(row_count, np.int64)
    for index in range(len(vertices) - 1, -1, -1):
        row = uint32(vertex_rows[index])
        representatives[row] = vertices[index]
        multiplicities[row] += 1
    return vertex_rows, representatives, multiplicities


@njit(cache=True)
def extract_color_edges(
    edge_offsets: np.ndarray,
    neighbors: np.ndarray,
    previous_colors: np.ndarray,
    previous_representatives: np.ndarray,
    representatives: np.ndarray,
    color_rows: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return the fields of `ColorEdges`. The buffer `color_rows` is all -1, before and afterwards."""
    for row, vertex in enumerate(previous_representatives):
        color_rows[previous_colors[vertex]] = row
    destination_rows = np.empty(len(representatives), np.int64)
    edge_count = 0
    for destination, vertex in enumerate(representatives):
        destination_rows[destination] = color_rows[previous_colors[vertex]]
        edge_count += edge_offsets[vertex + 1] - edge_offsets[vertex]

    arcs = np.empty(edge_count, np.int64)
    sources = np.empty(edge_count, np.int64)
    destinations = np.empty(edge_count, np.int64)
    edge = 0
    for destination, vertex in enumerate(representatives):
        for arc in range(edge_offsets[vertex], edge_offsets[vertex + 1]):
            sources[edge] = color_rows[uint32(previous_colors[uint32(neighbors[arc])])]
            arcs[edge] = arc
            destinations[edge] = destination
            edge += 1
    for vertex in previous_representatives:
        color_rows[previous_colors[vertex]] = -1
    return destination_rows, arcs, sources, destinations
