"""Circular Skip Link graphs (Murphy et al. 2019): ten classes that the Weisfeiler-Leman test cannot distinguish."""

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions

VERTEX_COUNT = 41
SKIP_LENGTHS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)
_GRAPHS_PER_CLASS = 15


def generate_csl(options: LoadOptions) -> GraphSet:
    """Generate cycles with skip links, in random vertex orders. A graph's class is the length of its skip links."""
    rng = np.random.RandomState(0)
    skip_lengths = np.repeat(SKIP_LENGTHS, _GRAPHS_PER_CLASS)
    edge_blocks = []
    for graph_index, skip_length in enumerate(skip_lengths):
        cycle = graph_index * VERTEX_COUNT + rng.permutation(VERTEX_COUNT)
        for shift in (1, -1, skip_length, -skip_length):
            edge_blocks.append(np.c_[cycle, np.roll(cycle, shift)])
    graph_of_vertex = np.arange(len(skip_lengths)).repeat(VERTEX_COUNT)
    return GraphSet.from_edges(
        np.concatenate(edge_blocks), graph_of_vertex, skip_lengths, name="CSL", **options.get_load_options()
    )
