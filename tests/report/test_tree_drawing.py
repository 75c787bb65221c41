"""Tree layouts, and the figures of `draw_trees`."""

from pathlib import Path

import networkx as nx
import pytest
from hypothesis import given

import ntbench
from ntbench.report.tree_drawing import build_tree_figure
from ntbench.report.tree_layout import compute_tree_layout, count_tree_nodes
from ntbench.trees.config import DagConfig
from tests.helpers.graphs import add_labels, build_graph_set, depths, redundancies, small_graphs
from tests.helpers.oracles import build_neighborhood_tree, get_canonical_form


@given(small_graphs(), depths, redundancies)
def test_compute_tree_layout_matches_definition_1(graph, depth, k):
    nx.set_edge_attributes(graph, 0, "label")
    dag = ntbench.build_dag(build_graph_set([graph], vertex_labels=range(len(graph))), depth=depth, k=k)
    layout = compute_tree_layout(dag, dag.roots[0])

    def get_drawn_form(point_index):
        """Return the subtree below a point in the format of `get_canonical_form`, with all edge labels 0."""
        children = [(0, get_drawn_form(child)) for parent, child in layout.edges if parent == point_index]
        return dag.labels[layout.nodes[point_index]], tuple(sorted(children))

    root_index = len(layout.points) - 1
    expected = get_canonical_form(build_neighborhood_tree(graph, 0, depth, k), int)
    assert get_drawn_form(root_index) == expected
    distinct_points = {tuple(point) for point in layout.points}
    assert len(distinct_points) == count_tree_nodes(dag, dag.roots[0])


def test_build_tree_figure_shows_requested_graph_and_vertex():
    data = build_graph_set([add_labels(nx.path_graph(2)), add_labels(nx.lollipop_graph(3, 1))])
    figure = build_tree_figure(data, graph_index=1, root_vertex=3, config=DagConfig(depth=3, k=1))
    titles_without_legend = {axes.get_title().partition("\nRed")[0] for axes in figure.axes}
    assert titles_without_legend == {
        "Graph 1 of graphs",
        "Unfolding tree of vertex 3\n10 nodes",
        "1-NT of vertex 3\n6 nodes",
        "0-NT of vertex 3\n4 nodes",
        "All its 1-NTs, merged by label: 8 nodes, 12 edges",
    }


def test_build_tree_figure_shows_vertices_and_nonzero_closure_pairs():
    data = build_graph_set([add_labels(nx.cycle_graph(4))])
    figure = build_tree_figure(data, graph_index=0, root_vertex=0, config=DagConfig(depth=2, k=0, closure_labels=True))
    texts = {axes.get_title().partition(" ")[0]: sorted(text.get_text() for text in axes.texts) for axes in figure.axes}
    assert texts["0-NT"] == ["0", "1", "1,0", "1,0", "2", "2", "3"]
    assert texts["All"] == ["1,0"]


@pytest.mark.parametrize(
    ("graph", "file_name", "expected_prefix"),
    [
        pytest.param(nx.empty_graph(1), "one.png", b"\x89PNG", id="single vertex"),
        pytest.param(nx.DiGraph([(0, 0), (1, 0), (2, 3)]), "directed.PDF", b"%PDF", id="directed with self loop"),
        pytest.param(nx.complete_graph(30), "new/huge.svg", b"<?xml", id="too many tree nodes"),
    ],
)
def test_draw_trees_writes_each_format_for_edge_case_graphs(graph, file_name, expected_prefix):
    data = build_graph_set([add_labels(graph)], name="$\\x$ <b>")
    ntbench.draw_trees(data, file_name, depth=8)
    assert Path(file_name).read_bytes().startswith(expected_prefix)
