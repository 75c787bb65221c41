"""Vertex colors and the quotient of a batch, compared with color refinement on nested tuples."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ntbench.trees.colors import VertexColors
from tests.helpers.graphs import build_graph_set, graph_lists


def refine_naively(data, depth):
    """Return each vertex's color in each round, numbered by its sorted signature."""
    in_edges = [[] for _ in range(data.num_vertices)]
    for source, destination, label in zip(*data.get_arcs(), data.edge_features.labels, strict=True):
        in_edges[destination].append((source, label))
    rounds = [data.vertex_features.labels.tolist()]
    for _ in range(depth):
        colors = rounds[-1]
        signatures = [
            (color, sorted((colors[source], label) for source, label in edges))
            for color, edges in zip(colors, in_edges, strict=True)
        ]
        rounds.append([sorted(signatures).index(signature) for signature in signatures])
    return rounds


@given(graph_lists, st.integers(1, 8), st.lists(st.integers(0, 99), min_size=1, max_size=20))
def test_number_rows_gives_one_row_per_color(graphs, depth, draws):
    data = build_graph_set(graphs)
    vertices = np.array(draws) % data.num_vertices
    vertex_colors = VertexColors(data, depth)
    for round_index, colors in enumerate(refine_naively(data, depth)):
        expected_colors = [colors[vertex] for vertex in vertices]
        rows = vertex_colors.number_rows(round_index, vertices)
        row_colors = [colors[vertex] for vertex in rows.representatives]
        assert [row_colors[row] for row in rows.vertex_rows] == expected_colors
        assert list(zip(row_colors, rows.multiplicities, strict=True)) == list(Counter(expected_colors).items())
