"""The panels of a tree drawing: a graph, a tree or a DAG on one matplotlib axes.

Marker diameters and line widths are in typographic points.
"""

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch

from ntbench.data.graphs.graphset import GraphSet
from ntbench.report import charts
from ntbench.report.tree_layout import (
    Layout,
    compute_dag_layout,
    compute_tree_layout,
    count_tree_nodes,
    get_reachable_mask,
)
from ntbench.trees.dag import Dag
from ntbench.utils.text import pluralize

_MAX_TREE_NODES = 600
_MAX_DAG_EDGES = 30_000
_LABEL_COLORS = np.array(
    ["#bcd9ee", "#f6c59a", "#a8ddc4", "#e9bcd6", "#f3e49b", "#cfc4e8", "#d9c7b0", "#c9e3a0", "#d4d4d4"]
)
_HIGHLIGHT_COLOR = "#b5442e"
_EDGE_COLOR = "#9ca3af"
_CLOSURE_COLOR = "#5b2a86"
_MAX_CLOSURE_FONT_SIZE = 7
_POINTS_PER_INCH = 72
_MAX_DIAMETER = 14
_MIN_DIAMETER_FOR_TEXT = 7  # Text on smaller markers would be unreadable.
_CURVE_POINT_COUNT = 13


def get_label_colors(labels: np.ndarray) -> np.ndarray:
    """Return a fill color for each label. The colors repeat after nine labels."""
    return _LABEL_COLORS[labels % len(_LABEL_COLORS)]


def draw_graph(axes: Axes, graph: GraphSet, root_vertex: int, vertex_colors: np.ndarray) -> None:
    """Draw the only graph of `graph`, with `root_vertex` highlighted."""
    layout = _compute_graph_layout(graph)
    diameter = min(_MAX_DIAMETER, 58 / graph.num_vertices**0.5)
    _draw_layout(axes, layout, vertex_colors, diameter, is_highlighted=layout.nodes == root_vertex)
    _annotate_vertices_and_edges(axes, graph, layout, diameter)
    for source, destination in layout.edges:
        if source == destination:
            offset = (diameter / 3, diameter / 3)
            axes.annotate("↺", layout.points[source], offset, textcoords="offset points", color=charts.GRAY)
        elif graph.directed:
            arrowhead = FancyArrowPatch(
                layout.points[source],
                layout.points[destination],
                arrowstyle="-|>",
                mutation_scale=8,
                shrinkB=diameter / 2,
                color=charts.GRAY,
                linewidth=0,
            )
            axes.add_patch(arrowhead)
    axes.set(aspect="equal", adjustable="datalim", xmargin=0.08, ymargin=0.08)
    axes.set_axis_off()


def _compute_graph_layout(graph: GraphSet) -> Layout:
    """Return the Kamada-Kawai layout, which ignores edge directions."""
    vertices = np.arange(graph.num_vertices)
    arcs = np.stack(graph.get_arcs(), axis=1)
    undirected_graph = nx.empty_graph(graph.num_vertices)
    undirected_graph.add_edges_from(arcs.tolist())
    distances = nx.floyd_warshall_numpy(undirected_graph)
    # Separate components are slightly farther apart than any two connected vertices.
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    distances_by_vertex = {vertex: dict(enumerate(row)) for vertex, row in enumerate(distances)}
    positions = nx.kamada_kawai_layout(undirected_graph, dist=distances_by_vertex)
    return Layout(np.array([positions[vertex] for vertex in vertices]), vertices, arcs)


def compute_drawable_layout(dag: Dag, root_vertex: int) -> Layout | None:
    """Return the layout of the tree of `root_vertex`, or None if it has too many nodes to draw."""
    root = dag.roots[root_vertex]
    if count_tree_nodes(dag, root) > _MAX_TREE_NODES:
        return None
    return compute_tree_layout(dag, root)


def draw_tree(axes: Axes, dag: Dag, root_vertex: int, vertex_colors: np.ndarray, width_inches: float) -> None:
    """Draw the tree of `root_vertex` on axes that are `width_inches` wide.

    The vertex labels of `dag` must be vertex indices, so that each node identifies its vertex.
    """
    depth = dag.config.depth
    tree_name = "Unfolding tree" if dag.config.k == "full" else f"{dag.config.k}-NT"
    node_count = count_tree_nodes(dag, dag.roots[root_vertex])
    axes.set(title=f"{tree_name} of vertex {root_vertex}\n{pluralize(node_count, 'node')}", ylim=(-depth - 0.4, 0.4))
    axes.set_axis_off()
    layout = compute_drawable_layout(dag, root_vertex)
    if layout is None:
        axes.text(0.5, 0.5, "Too many nodes to draw.\nLower the depth.", ha="center", transform=axes.transAxes)
        return

    vertices = dag.get_vertex_labels(dag.labels[layout.nodes])
    leaf_count = layout.points[:, 0].max()
    leaf_spacing = _POINTS_PER_INCH * width_inches / (leaf_count + 1)
    diameter = np.clip(min(0.85 * leaf_spacing, 150 / (depth + 1)), 2, _MAX_DIAMETER)
    is_root = layout.points[:, 1] == 0
    _draw_layout(axes, layout, vertex_colors[vertices], diameter, is_highlighted=is_root)
    # The graph's arcs point from a child to its parent.
    _annotate_vertices_and_edges(axes, dag.data, Layout(layout.points, vertices, layout.edges[:, ::-1]), diameter)
    _annotate_closure_pairs(axes, dag, layout, diameter)
    axes.set_xlim(0, leaf_count + 1)


def draw_dag(axes: Axes, dag: Dag, root_vertex: int) -> None:
    """Draw `dag` by level, with the tree of `root_vertex` highlighted."""
    config = dag.config
    tree_name = "unfolding trees" if config.effective_k == config.depth else f"{config.k}-NTs"
    size = f"{pluralize(dag.num_nodes, 'node')}, {pluralize(dag.num_edges, 'edge')}"
    legend = "Red: this vertex's tree. Thick: a child that occurs more than once"
    axes.set_title(f"All its {tree_name}, merged by {config.merge}: {size}\n{legend}")
    if dag.num_edges > _MAX_DAG_EDGES:
        axes.text(0.5, 0.5, "Too many edges to draw. Lower the depth or k.", ha="center", transform=axes.transAxes)
        axes.set_axis_off()
        return

    max_level_size = np.bincount(dag.levels).max()
    diameter = np.clip(min(400 / max_level_size, 120 / (config.depth + 1)), 1.5, 11)
    is_in_tree = get_reachable_mask(dag, dag.roots[root_vertex])
    colors = get_label_colors(dag.get_vertex_labels(dag.labels))
    layout = compute_dag_layout(dag)
    _draw_layout(axes, layout, colors, diameter, is_highlighted=is_in_tree, curvature=0.018)
    _annotate_closure_pairs(axes, dag, layout, diameter)
    tick_step = 1 + config.depth // 12
    tick_levels = np.unique(dag.levels)[::tick_step]
    axes.set_yticks(tick_levels, [f"level {level}" for level in tick_levels])
    axes.set(xlim=(0, 1), xticks=[])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_layout(
    axes: Axes,
    layout: Layout,
    fill_colors: np.ndarray,
    diameter: float,
    *,
    is_highlighted: np.ndarray,
    curvature: float = 0,
) -> None:
    """Draw the edges and markers of `layout`. An edge between two highlighted points is highlighted too."""
    edges, multiplicities = np.unique(layout.edges, axis=0, return_counts=True)
    is_highlighted_edge = is_highlighted[edges].all(axis=1)
    base_width = np.clip(15 / (1 + len(edges)) ** 0.6, 0.3, 0.8)
    widths = np.where(multiplicities > 1, 2.6 * base_width, base_width)
    widths[is_highlighted_edge] += 0.3
    for mask, color in ((~is_highlighted_edge, _EDGE_COLOR), (is_highlighted_edge, _HIGHLIGHT_COLOR)):
        paths = [_build_edge_path(start, end, curvature) for start, end in layout.points[edges[mask]]]
        axes.add_collection(LineCollection(paths, color=color, linewidths=widths[mask]))

    outline_colors = np.where(is_highlighted, _HIGHLIGHT_COLOR, charts.GRAY)
    outline_widths = np.where(is_highlighted, 2.5, 0.7) * min(0.6, diameter / 12)
    x, y = layout.points.T
    axes.scatter(
        x,
        y,
        s=diameter**2,
        c=fill_colors,
        edgecolors=list(outline_colors),
        linewidths=list(outline_widths),
        zorder=3,
        clip_on=False,
    )


def _build_edge_path(start: np.ndarray, end: np.ndarray, curvature: float) -> np.ndarray:
    """Return the points of an edge. One that skips a level is curved, or it could seem to end at a node in between."""
    skips_level = start[1] - end[1] > 1
    if not curvature or not skips_level:
        return np.array([start, end])
    fractions = np.linspace(0, 1, _CURVE_POINT_COUNT)[:, None]
    offsets = np.sin(np.pi * fractions) * [curvature, 0]
    return start + fractions * (end - start) + offsets


def _annotate_closure_pairs(axes: Axes, dag: Dag, layout: Layout, diameter: float) -> None:
    """Write each closure pair other than (0, 0) below its marker. The nodes of `layout` must be nodes of `dag`."""
    if dag.closures is None:
        return
    for point, pair in zip(layout.points, dag.closures[dag.labels[layout.nodes]], strict=True):
        if pair.any():
            axes.annotate(
                ",".join(map(str, pair)),
                point,
                (0, -diameter / 2 - 1.5),
                textcoords="offset points",
                ha="center",
                va="top",
                size=min(_MAX_CLOSURE_FONT_SIZE, 0.7 * diameter),
                color=_CLOSURE_COLOR,
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.3},
                in_layout=False,
            )


def _annotate_vertices_and_edges(axes: Axes, graph: GraphSet, layout: Layout, diameter: float) -> None:
    """Write the vertex index on each marker and, if `graph` has several edge labels, the label on each edge.

    The nodes of `layout` must be vertices of `graph`, and its edges must be arcs (source, destination).
    """
    if diameter < _MIN_DIAMETER_FOR_TEXT:
        return
    for (x, y), vertex in zip(layout.points, layout.nodes, strict=True):
        axes.text(x, y, str(vertex), ha="center", va="center_baseline", size=diameter / 2, in_layout=False)

    features = graph.edge_features
    if features.num_labels <= 1:
        return
    arcs = zip(*graph.get_arcs(), strict=True)
    label_by_arc = dict(zip(arcs, features.categories[features.labels, 0], strict=True))
    for edge in layout.edges:
        x, y = layout.points[edge].mean(axis=0)
        text = f"e{label_by_arc[tuple(layout.nodes[edge])]}"
        axes.text(x, y, text, ha="center", va="center", size=5.5, color=charts.PALETTE[0], in_layout=False)
