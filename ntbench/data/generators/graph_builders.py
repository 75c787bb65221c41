"""Small undirected graphs as edge lists, and pairs of them that the Weisfeiler-Leman test cannot distinguish."""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.graphs.graphset import FromEdgesKeywords, GraphSet

Edges = list[tuple[int, int]]

_SPLIT_PATTERN = ("train", "test", "train", "train", "validation", "train", "test", "train", "train", "train")


def get_subset_name(group: int) -> str:
    """Return the subset of a group of graphs. Of any ten consecutive groups, seven train, one validates, two test."""
    return _SPLIT_PATTERN[group % len(_SPLIT_PATTERN)]


def build_cycle(first_vertex: int, size: int, step: int = 1) -> Edges:
    """Return the edges that join each of `size` consecutive vertices to the one `step` ahead, modulo `size`."""
    return [(first_vertex + index, first_vertex + (index + step) % size) for index in range(size)]


def build_hub_pair(half: Edges, spokes: list[int]) -> tuple[Edges, Edges]:
    """Return two graphs in which a hub is adjacent to the vertices `spokes` of two copies of `half`.

    The hub is a cut vertex only in the second graph.
    """
    half_size = _count_vertices(half)
    hub = 2 * half_size
    hub_edges = [(vertex + offset, hub) for offset in (0, half_size) for vertex in spokes]
    return _build_doubled_pair(half, hub_edges)


def build_bridge_pair(half: Edges) -> tuple[Edges, Edges]:
    """Return two graphs in which an edge joins vertex 0 of two copies of `half`. It is a bridge only in the second."""
    return _build_doubled_pair(half, [(0, _count_vertices(half))])


def build_example_c9(m: int, k: int) -> tuple[Edges, Edges]:
    """Return Example C.9 of Zhang et al. (2023).

    The graphs are one cycle of 2km vertices and two cycles of km vertices, with a hub adjacent to every m-th vertex.
    """
    return build_hub_pair(build_cycle(0, k * m), list(range(0, k * m, m)))


def build_example_c10(m: int) -> tuple[Edges, Edges]:
    """Return Example C.10 of Zhang et al. (2023): a 2m-cycle with a chord, and two m-cycles with a bridge."""
    return build_bridge_pair(build_cycle(0, m))


def build_graph_set(
    graphs: list[Edges], targets: ArrayLike | None = None, **options: Unpack[FromEdgesKeywords]
) -> GraphSet:
    """Convert edge lists to a GraphSet, which is undirected by default.

    A `split` counts as supplied with the dataset rather than given by the user, so --folds can override it.
    """
    sizes = np.array([_count_vertices(edges) for edges in graphs])
    first_vertices = sizes.cumsum() - sizes
    all_edges = np.concatenate([np.add(edges, offset) for edges, offset in zip(graphs, first_vertices, strict=True)])
    graph_of_vertex = np.arange(len(graphs)).repeat(sizes)
    options.setdefault("directed", False)
    data = GraphSet.from_edges(all_edges, graph_of_vertex, targets, **options)
    if "split" in options:
        return replace(data, split_config=replace(data.split_config, source="supplied"))
    return data


def _build_doubled_pair(half: Edges, joining_edges: Edges) -> tuple[Edges, Edges]:
    """Return two graphs that consist of two copies of `half` and the `joining_edges`.

    In the first graph, both copies of the last edge of `half` cross over to the other half.
    """
    offset = _count_vertices(half)
    *other_edges, (last_u, last_v) = half
    common_edges = [*other_edges, *((u + offset, v + offset) for u, v in other_edges), *joining_edges]
    crossed = [*common_edges, (last_u, last_v + offset), (last_u + offset, last_v)]
    uncrossed = [*common_edges, (last_u, last_v), (last_u + offset, last_v + offset)]
    return crossed, uncrossed


def _count_vertices(edges: Edges) -> int:
    return max(map(max, edges)) + 1
