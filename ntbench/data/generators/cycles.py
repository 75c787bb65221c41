"""A dataset whose targets are the numbers of short cycles through each vertex."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ntbench.data.generators.graph_builders import Edges, build_graph_set, get_subset_name
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions

CYCLE_LENGTHS = range(3, 7)

_GRAPH_COUNT = 600
_VERTEX_COUNTS = (16, 18, 20, 22, 24)  # They are even, as those of a cubic graph must be.
_DEGREE = 3


class _CycleGraph(NamedTuple):
    edges: Edges
    cycle_counts: np.ndarray  # [vertex_count, len(CYCLE_LENGTHS)]


def generate_cycle_counts(options: LoadOptions) -> GraphSet:
    """Generate the task of predicting, for each vertex and length, how many simple cycles pass through it."""
    graphs = _generate_graphs()
    counts = np.concatenate([graph.cycle_counts for graph in graphs])
    targets: Any = {f"cycles_{length}": column for length, column in zip(CYCLE_LENGTHS, counts.T, strict=True)}
    # The two kinds of graph alternate, so consecutive pairs are assigned to subsets together.
    split = [get_subset_name(index // 2) for index, graph in enumerate(graphs) for _ in graph.cycle_counts]
    defaults: dict[str, Any] = {"level": "vertex", "split": split, "task": "regression", "metric": "mae"}
    keywords = defaults | options.get_load_options()
    return build_graph_set([graph.edges for graph in graphs], targets, **keywords)


@cache
def _generate_graphs() -> list[_CycleGraph]:
    """Generate cubic and irregular graphs in turn. No two have the same multiset of counts, so none are isomorphic."""
    rng = np.random.RandomState(0)
    graphs: dict[bytes, _CycleGraph] = {}
    while len(graphs) < _GRAPH_COUNT:
        sample_edges = _sample_irregular_graph if len(graphs) % 2 else _sample_cubic_graph
        vertex_count = _VERTEX_COUNTS[rng.randint(len(_VERTEX_COUNTS))]
        edges = sample_edges(rng, vertex_count)
        counts = _count_cycles(edges, vertex_count)
        sorted_counts = counts[np.lexsort(counts.T)]
        graphs.setdefault(sorted_counts.tobytes(), _CycleGraph(edges, counts))
    return list(graphs.values())


def _sample_cubic_graph(rng: np.random.RandomState, vertex_count: int) -> Edges:
    """Return a uniformly random cubic graph, in which message passing cannot distinguish any two vertices."""
    while True:
        pairs = np.sort(rng.permutation(np.arange(vertex_count).repeat(_DEGREE)).reshape(-1, 2))
        edges = sorted({(u, v) for u, v in pairs.tolist() if u != v})
        if len(edges) == len(pairs):
            return edges


def _sample_irregular_graph(rng: np.random.RandomState, vertex_count: int) -> Edges:
    """Return a uniformly random graph without isolated vertices that has as many edges as a cubic graph."""
    all_pairs = np.transpose(np.triu_indices(vertex_count, k=1))
    while True:
        pairs = rng.permutation(all_pairs)[: _DEGREE * vertex_count // 2]
        if len(np.unique(pairs)) == vertex_count:
            return [(u, v) for u, v in pairs.tolist()]


def _count_cycles(edges: Edges, vertex_count: int) -> np.ndarray:
    import networkx as nx

    counts = np.zeros((vertex_count, len(CYCLE_LENGTHS)), np.int64)
    for cycle in nx.simple_cycles(nx.Graph(edges), length_bound=CYCLE_LENGTHS[-1]):
        counts[cycle, CYCLE_LENGTHS.index(len(cycle))] += 1
    return counts
