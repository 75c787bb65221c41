"""Color refinement with hashes as colors. Isomorphic graphs get equal colors, and other graphs almost never do.

`arcs` has one row `(source, destination, label)` per arc. `step_budget` is an array of one element: functions subtract
their work from it, and stop when it is negative.
"""

import numpy as np
from numba import njit

from ntbench.structure.hashing import hash_pair

Topology = tuple[np.ndarray, np.ndarray, np.ndarray]  # arcs, and the CSR offsets and neighbors without directions

_STEPS_PER_VERTEX = 8
_STEPS_PER_ARC = 2
_STEPS_PER_CALL = 1000
# Distances carry a mark along a long path in one pass, where refinement would need one round per edge.
_MAX_ROUNDS = 32
_MAX_BALL_ARCS = 256  # In a 3-regular graph, this finds the cycles of up to 10 vertices.


@njit(cache=True)
def refine_colors(arcs: np.ndarray, colors: np.ndarray, round_count: int) -> np.ndarray:
    """In each of `round_count` rounds, hash every vertex's color with the colors of its in- and out-neighbors."""
    for _ in range(round_count):
        new_colors = np.zeros(len(colors), np.int64)
        for arc in range(len(arcs)):
            source = arcs[arc, 0]
            destination = arcs[arc, 1]
            label = arcs[arc, 2]
            new_colors[destination] += hash_pair(colors[source], 2 * label)
            new_colors[source] += hash_pair(colors[destination], 2 * label + 1)
        for vertex in range(len(new_colors)):
            new_colors[vertex] = hash_pair(new_colors[vertex], colors[vertex])
        colors = new_colors
    return colors


@njit(cache=True)
def compute_local_colors(topology: Topology, colors: np.ndarray, step_budget: np.ndarray) -> np.ndarray:
    """Refine `colors` by the short cycles at each vertex, which make most vertices of a regular graph distinct."""
    _, offsets, neighbors = topology
    colors = colors.copy()
    distances = np.full(len(colors), -1)
    queue = np.empty(len(colors), np.int64)
    for vertex in range(len(colors)):
        colors[vertex] = hash_pair(colors[vertex], _hash_ball(offsets, neighbors, vertex, distances, queue))
    _, class_sizes = count_classes(colors)
    smallest_class = _find_smallest_class(colors, class_sizes, np.int64(1))
    colors, _, _ = mark_and_refine(topology, colors, smallest_class, step_budget)
    return colors


@njit(cache=True)
def mark_and_refine(
    topology: Topology, colors: np.ndarray, marked_vertices: np.ndarray, step_budget: np.ndarray
) -> tuple[np.ndarray, int, np.ndarray]:
    """Hash each color with the distance to `marked_vertices`, and refine until stable or for `_MAX_ROUNDS`.

    Return `(colors, their sum, the vertices of the smallest class that has several)`.
    """
    arcs, offsets, neighbors = topology
    pass_steps = _STEPS_PER_VERTEX * len(colors) + _STEPS_PER_ARC * len(arcs)
    step_budget[0] -= _STEPS_PER_CALL + pass_steps
    new_colors = _compute_distances(offsets, neighbors, marked_vertices)
    for vertex in range(len(colors)):
        new_colors[vertex] = hash_pair(colors[vertex], new_colors[vertex])
    class_count, class_sizes = count_classes(new_colors)
    for _ in range(_MAX_ROUNDS):
        previous_class_count = class_count
        new_colors = refine_colors(arcs, new_colors, np.int64(1))
        step_budget[0] -= pass_steps
        class_count, class_sizes = count_classes(new_colors)
        if class_count <= previous_class_count or step_budget[0] < 0:
            break
    return new_colors, new_colors.sum(), _find_smallest_class(new_colors, class_sizes, np.int64(2))


@njit(cache=True)
def count_classes(colors: np.ndarray) -> tuple[int, np.ndarray]:
    """Return `(the number of distinct colors, the size of each vertex's class)`."""
    slots = np.zeros(2 * len(colors), np.int64)  # an open-addressing hash set of `vertex + 1`, keyed by color
    first_vertices = np.empty(len(colors), np.int64)
    class_sizes = np.zeros(len(colors), np.int64)
    class_count = 0
    for vertex in range(len(colors)):
        slot = ((colors[vertex] & 0xFFFFFFFF) * len(slots)) >> 32
        while slots[slot] and colors[slots[slot] - 1] != colors[vertex]:
            slot = (slot + 1) % len(slots)
        if not slots[slot]:
            slots[slot] = vertex + 1
            class_count += 1
        first_vertices[vertex] = slots[slot] - 1
        class_sizes[first_vertices[vertex]] += 1
    for vertex in range(len(colors)):
        class_sizes[vertex] = class_sizes[first_vertices[vertex]]
    return class_count, class_sizes


@njit(cache=True)
def _find_smallest_class(colors: np.ndarray, class_sizes: np.ndarray, min_size: int) -> np.ndarray:
    """Return the vertices of the smallest class with at least `min_size`, if any. The lowest color wins a tie."""
    best_size = len(colors) + 1
    best_color = 0
    for vertex in range(len(colors)):
        size = class_sizes[vertex]
        if size >= min_size and (size < best_size or (size == best_size and colors[vertex] < best_color)):
            best_size = size
            best_color = colors[vertex]
    vertices = np.empty(len(colors), np.int64)
    vertex_count = 0
    for vertex in range(len(colors)):
        if class_sizes[vertex] == best_size and colors[vertex] == best_color:
            vertices[vertex_count] = vertex
            vertex_count += 1
    return vertices[:vertex_count]


@njit(cache=True)
def _compute_distances(offsets: np.ndarray, neighbors: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return each vertex's distance to the nearest of `sources`, or -1 if there is no path."""
    distances = np.full(len(offsets) - 1, -1)
    queue = np.empty(len(distances), np.int64)
    for index in range(len(sources)):
        queue[index] = sources[index]
        distances[sources[index]] = 0
    head = 0
    tail = len(sources)
    while head < tail:
        vertex = queue[head]
        head += 1
        for arc in range(offsets[vertex], offsets[vertex + 1]):
            if distances[neighbors[arc]] < 0:
                distances[neighbors[arc]] = distances[vertex] + 1
                queue[tail] = neighbors[arc]
                tail += 1
    return distances


@njit(cache=True)
def _hash_ball(
    offsets: np.ndarray, neighbors: np.ndarray, center: int, distances: np.ndarray, queue: np.ndarray
) -> int:
    """Hash the breadth-first layers around `center`: their sizes, and each vertex's arcs to its own and the last one.

    Only whole layers are scanned, so the hash does not depend on the vertex order. `distances` is all -1 before and
    after the call, and `queue` is scratch space.
    """
    layer_arc_count = offsets[center + 1] - offsets[center]
    remaining_arc_count = max(_MAX_BALL_ARCS, (layer_arc_count + 1) ** 2)
    queue[0] = center
    distances[center] = 0
    head = 0
    tail = 1
    ball_hash = 0
    while head < tail and layer_arc_count <= remaining_arc_count:
        remaining_arc_count -= layer_arc_count
        layer_arc_count = 0
        layer_stop = tail
        for index in range(head, layer_stop):
            vertex = queue[index]
            parent_count = 0
            sibling_count = 0
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                neighbor = neighbors[arc]
                if distances[neighbor] < 0:
                    distances[neighbor] = distances[vertex] + 1
                    queue[tail] = neighbor
                    tail += 1
                    layer_arc_count += offsets[neighbor + 1] - offsets[neighbor]
                parent_count += distances[neighbor] < distances[vertex]
                sibling_count += distances[neighbor] == distances[vertex]
            ball_hash += hash_pair(parent_count, sibling_count)
        ball_hash = hash_pair(ball_hash, tail)
        head = layer_stop
    for index in range(tail):
        distances[queue[index]] = -1
    return ball_hash
