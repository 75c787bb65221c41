"""Figures of a graph with its neighborhood trees, for the option `--draw`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

import numpy as np
from matplotlib.figure import Figure

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError
from ntbench.report import charts
from ntbench.report.tree_panels import compute_drawable_layout, draw_dag, draw_graph, draw_tree, get_label_colors
from ntbench.trees.build import build_dag
from ntbench.trees.config import DagConfig, DagKeywords
from ntbench.trees.dag import Dag
from ntbench.utils.files import write_atomic

_MAX_VERTICES = 1000
_EXTENSIONS = ("svg", "pdf", "png")
_FIGURE_WIDTH_INCHES = 11.0
_FIGURE_HEIGHT_INCHES = 6.4
_PLACEHOLDER_LEAF_COUNT = 6  # the width of the message that replaces a tree with too many nodes
_CLOSURE_LEGEND = (
    "Closure label a,b below a node: its vertex has a + 1 neighbors that are nearer to the root, and b that are as "
    "near. 0,0 is omitted."
)


def draw_trees(
    data: GraphSet, file: str | os.PathLike[str], *, graph: int = 0, vertex: int = 0, **dag_params: Unpack[DagKeywords]
) -> None:
    """Draw one graph, one vertex's unfolding tree and k-NTs, and the graph's DAG.

    Args:
        data: The dataset that contains the graph.
        file: The output path. Its extension selects the format: .svg, .pdf or .png.
        graph: The index of the graph, from 0.
        vertex: The index of the trees' root within that graph, from 0.
        **dag_params: The keywords of `build_dag`, such as `depth` and `k`.
    """
    _write_figure(Path(file), lambda: build_tree_figure(data, graph, vertex, DagConfig.parse(dag_params)))


def draw_difference(pair: GraphSet, file: Path, vertices: tuple[int, int], **dag_params: Unpack[DagKeywords]) -> None:
    """Draw the two graphs of `pair` side by side, each above the tree of its vertex in `vertices`."""
    _write_figure(file, lambda: _build_pair_figure(pair, vertices, DagConfig.parse(dag_params)))


def _write_figure(path: Path, build_figure: Callable[[], Figure]) -> None:
    """Call `build_figure` with the chart style, and write its result in the format of the extension of `path`."""
    extension = path.suffix.lower().removeprefix(".")
    if extension not in _EXTENSIONS:
        raise NtbenchError(f"The file name of a drawing must end in .svg, .pdf or .png, got '{path}'.")
    with charts.use_chart_style():
        write_atomic(path, charts.render_figure(build_figure(), extension))


def build_tree_figure(data: GraphSet, graph_index: int, root_vertex: int, config: DagConfig) -> Figure:
    """Build the figure of `draw_trees`: the trees in the upper row, and the graph and its DAG in the lower row."""
    graph, indexed_graph = _extract_graph(data, graph_index)
    if not 0 <= root_vertex < graph.num_vertices:
        raise NtbenchError(
            f"There is no vertex {root_vertex}: graph {graph_index} has vertices 0 to {graph.num_vertices - 1}."
        )
    dag = build_dag(graph, **config.model_dump())
    # With k equal to the depth nothing is pruned, so that tree would repeat the unfolding tree.
    pruning_k_values = sorted({0, 1, config.effective_k} - {config.depth}, reverse=True)
    tree_configs = [config.model_copy(update={"k": k}) for k in ["full", *pruning_k_values]]
    tree_dags = [build_dag(indexed_graph, **tree_config.model_dump()) for tree_config in tree_configs]
    tree_widths = _compute_relative_widths(tree_dags, root_vertex)
    vertex_colors = get_label_colors(graph.vertex_features.labels)

    figure = _create_figure(config)
    rows = figure.add_gridspec(2, 1, hspace=0.06)
    graph_axes, dag_axes = rows[1].subgridspec(1, 2, width_ratios=[1, 2.2]).subplots(squeeze=False)[0]
    draw_graph(graph_axes, graph, root_vertex, vertex_colors)
    graph_axes.set_title(f"Graph {graph_index} of {data.name}")
    draw_dag(dag_axes, dag, root_vertex)
    tree_panels = rows[0].subgridspec(1, len(tree_dags), width_ratios=tree_widths).subplots(squeeze=False)[0]
    for axes, tree_dag, width_fraction in zip(tree_panels, tree_dags, tree_widths / tree_widths.sum(), strict=True):
        draw_tree(axes, tree_dag, root_vertex, vertex_colors, width_inches=width_fraction * _FIGURE_WIDTH_INCHES)
    return figure


def _build_pair_figure(pair: GraphSet, root_vertices: tuple[int, int], config: DagConfig) -> Figure:
    figure = _create_figure(config)
    for graph_index, (graph_axes, tree_axes) in enumerate(figure.subplots(2, 2).T):
        graph, indexed_graph = _extract_graph(pair, graph_index)
        root_vertex = root_vertices[graph_index]
        # `_extract_graph` renumbers the labels, but equal labels must have equal colors in both graphs.
        vertices, _ = pair.get_graph_vertices([graph_index])
        vertex_colors = get_label_colors(pair.vertex_features.labels[vertices])
        draw_graph(graph_axes, graph, root_vertex, vertex_colors)
        graph_axes.set_title(f"Graph {graph_index}")
        tree_dag = build_dag(indexed_graph, **config.model_dump())
        draw_tree(tree_axes, tree_dag, root_vertex, vertex_colors, width_inches=_FIGURE_WIDTH_INCHES / 2)
    return figure


def _create_figure(config: DagConfig) -> Figure:
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, _FIGURE_HEIGHT_INCHES), layout="constrained")
    if config.closure_labels:
        figure.supxlabel(_CLOSURE_LEGEND, size="small")
    return figure


def _compute_relative_widths(tree_dags: list[Dag], root_vertex: int) -> np.ndarray:
    """Return each tree panel's width in leaves. It is at least a quarter of the total, to leave room for the title."""
    layouts = [compute_drawable_layout(dag, root_vertex) for dag in tree_dags]
    leaf_counts = [_PLACEHOLDER_LEAF_COUNT if layout is None else layout.points[:, 0].max() for layout in layouts]
    return np.maximum(leaf_counts, sum(leaf_counts) / 4) + 1


def _extract_graph(data: GraphSet, graph_index: int) -> tuple[GraphSet, GraphSet]:
    """Return two copies of one graph: one with its vertex labels, and one whose labels are the vertex indices."""
    vertices, graph_of_vertex = data.get_graph_vertices([graph_index])
    if len(vertices) > _MAX_VERTICES:
        raise NtbenchError(
            f"Graph {graph_index} has {len(vertices):,} vertices, but at most {_MAX_VERTICES:,} can be drawn. "
            "Choose another graph."
        )
    arc_range = slice(data.edge_offsets[vertices[0]], data.edge_offsets[vertices[-1] + 1])
    arcs = np.stack(data.get_arcs(), axis=1)[arc_range] - vertices[0]
    edge_labels = data.edge_features.labels[arc_range]

    def build_graph(vertex_labels: np.ndarray) -> GraphSet:
        return GraphSet.from_edges(
            arcs, graph_of_vertex, vertex_labels=vertex_labels, edge_labels=edge_labels, name=data.name
        )

    return build_graph(data.vertex_features.labels[vertices]), build_graph(vertices)
