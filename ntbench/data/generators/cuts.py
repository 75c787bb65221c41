"""Datasets whose targets are the cut vertices or cut edges of a graph, after Zhang et al. (2023)."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ntbench.data.generators.graph_builders import (
    Edges,
    build_bridge_pair,
    build_cycle,
    build_example_c9,
    build_example_c10,
    build_graph_set,
    build_hub_pair,
    get_subset_name,
)
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions
from ntbench.data.tasks.task import TaskLevel

# A graph of a pair consists of two halves of equal size, and possibly a hub.
_MAX_HALF_SIZE = 12
_EXAMPLE_HALF_SIZES = range(3, _MAX_HALF_SIZE + 1)
_RANDOM_HALF_SIZES = range(4, _MAX_HALF_SIZE + 1)
_SPOKE_COUNTS = range(4)
_RANDOM_PAIR_COUNT = 160

# A block tree grows until it reaches a size from this range, so its last block can take it to 25 vertices.
_BLOCK_TREE_MIN_SIZES = range(8, 19)
_CYCLE_BLOCK_SIZES = range(3, 9)
_BRIDGE_PROBABILITY = 0.4
_BLOCK_TREE_COUNT = 196

_GraphGroup = tuple[Edges, ...]


class CutGraph(NamedTuple):
    """A graph of the cut datasets."""

    group: int  # two graphs have the same group exactly if the Weisfeiler-Leman test cannot distinguish them
    edges: Edges


def generate_cut_dataset(options: LoadOptions, level: TaskLevel) -> GraphSet:
    """Generate the task of predicting, for each vertex or edge, whether removing it disconnects its graph."""
    graphs = generate_cut_graphs()
    targets: list[bool] = []
    groups: list[int] = []
    for graph in graphs:
        is_cut = _find_cuts(graph.edges, level)
        targets += is_cut
        groups += [graph.group] * len(is_cut)
    split = [get_subset_name(group) for group in groups]
    defaults: dict[str, Any] = {"level": level, "split": split, "groups": groups, "metric": "average_precision"}
    keywords = defaults | options.get_load_options()
    return build_graph_set([graph.edges for graph in graphs], np.array(targets, int), **keywords)


def _find_cuts(edges: Edges, level: TaskLevel) -> list[bool]:
    """Return, for each vertex or for each of `edges`, whether it is an articulation point or a bridge."""
    import networkx as nx

    graph = nx.Graph(edges)
    if level == "vertex":
        articulation_points = set(nx.articulation_points(graph))
        return [vertex in articulation_points for vertex in range(len(graph))]
    bridges = {frozenset(bridge) for bridge in nx.bridges(graph)}
    return [frozenset(edge) in bridges for edge in edges]


@cache
def generate_cut_graphs() -> list[CutGraph]:
    """Generate the graphs of both datasets: Examples C.9 and C.10, random pairs like them, and random block trees."""
    rng = np.random.RandomState(0)
    seen_hashes: set[str] = set()
    groups = [
        *_iter_unseen_groups(_iter_example_pairs(), seen_hashes),
        *islice(_iter_unseen_groups(_iter_random_pairs(rng), seen_hashes), _RANDOM_PAIR_COUNT),
        *islice(_iter_unseen_groups(_iter_random_block_trees(rng), seen_hashes), _BLOCK_TREE_COUNT),
    ]
    return [CutGraph(group_index, edges) for group_index, group in enumerate(groups) for edges in group]


def _iter_unseen_groups(groups: Iterable[_GraphGroup], seen_hashes: set[str]) -> Iterator[_GraphGroup]:
    """Yield the `groups` whose Weisfeiler-Leman hash is not yet in `seen_hashes`, and add it."""
    for group in groups:
        graph_hash = _compute_wl_hash(group[0])
        if graph_hash not in seen_hashes:
            seen_hashes.add(graph_hash)
            yield group


def _compute_wl_hash(edges: Edges) -> str:
    import networkx as nx

    graph = nx.Graph(edges)
    # Without a vertex attribute, NetworkX warns that its hashes changed between versions.
    nx.set_node_attributes(graph, 0, "color")
    return nx.weisfeiler_lehman_graph_hash(graph, node_attr="color", iterations=len(graph))


def _iter_example_pairs() -> Iterator[_GraphGroup]:
    for half_size in _EXAMPLE_HALF_SIZES:
        for spacing in range(1, half_size + 1):
            if half_size % spacing == 0:
                yield build_example_c9(spacing, half_size // spacing)
    for half_size in _EXAMPLE_HALF_SIZES:
        yield build_example_c10(half_size)


def _iter_random_pairs(rng: np.random.RandomState) -> Iterator[_GraphGroup]:
    """Endlessly yield variants of Examples C.9 and C.10 with random chords in their cycles and random spokes."""
    while True:
        half_size = _sample_integer(rng, _RANDOM_HALF_SIZES)
        half = _sample_cycle_with_chords(rng, half_size)
        shuffled_vertices = rng.permutation(half_size).tolist()
        spokes = shuffled_vertices[: _sample_integer(rng, _SPOKE_COUNTS)]
        yield build_hub_pair(half, spokes) if spokes else build_bridge_pair(half)


def _iter_random_block_trees(rng: np.random.RandomState) -> Iterator[_GraphGroup]:
    """Endlessly yield single graphs whose blocks are bridges and cycles with chords, each attached at one vertex."""
    while True:
        min_vertex_count = _sample_integer(rng, _BLOCK_TREE_MIN_SIZES)
        edges: Edges = []
        vertex_count = 1
        while vertex_count < min_vertex_count:
            is_bridge = rng.rand() < _BRIDGE_PROBABILITY
            block_size = 2 if is_bridge else _sample_integer(rng, _CYCLE_BLOCK_SIZES)
            attachment_vertex = rng.randint(vertex_count)
            block_edges = [(0, 1)] if is_bridge else _sample_cycle_with_chords(rng, block_size)
            new_vertices = range(vertex_count, vertex_count + block_size - 1)
            block_vertices = [attachment_vertex, *new_vertices]
            edges += [(block_vertices[u], block_vertices[v]) for u, v in block_edges]
            vertex_count += len(new_vertices)
        yield (edges,)


def _sample_cycle_with_chords(rng: np.random.RandomState, size: int) -> Edges:
    """Return fewer than `size` random chords, followed by the edges of a cycle of `size` vertices."""
    candidate_count = rng.randint(size)
    candidates = np.sort(rng.randint(size, size=(candidate_count, 2))).tolist()
    chords = dict.fromkeys((u, v) for u, v in candidates if 1 < v - u < size - 1)
    return [*chords, *build_cycle(0, size)]


def _sample_integer(rng: np.random.RandomState, values: range) -> int:
    return rng.randint(values.start, values.stop)
