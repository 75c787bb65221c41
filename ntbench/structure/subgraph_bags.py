"""Induced subgraphs, and bags of subgraphs with one marked subgraph for each *root* vertex."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.structure.distances import find_pairs_within

MAX_BAG_SIZE = 100_000_000  # the vertices plus arcs of all subgraphs

SubgraphPolicy = Literal["marking", "deletion", "ego"]


class SubgraphBag(NamedTuple):
    """One subgraph for each vertex of a GraphSet."""

    copies: GraphSet  # Graph v is the subgraph of root v. The last vertex attribute is 1 at the root and 0 elsewhere.
    vertices: np.ndarray  # [vertices of `copies`] the original vertex
    distances: np.ndarray  # [vertices of `copies`] to the root in an ego net; otherwise 0 at the root and 1 elsewhere


def build_subgraph_bag(data: GraphSet, policy: SubgraphPolicy = "marking", hops: int = 0) -> SubgraphBag:
    """Build the subgraph of every root vertex under `policy`.

    "marking" copies the root's graph. "deletion" also removes the root's edges; the root stays, as in Bevilacqua et
    al. (2022), so no subgraph is empty. "ego" keeps the vertices that reach the root within `hops` steps.
    """
    if policy == "ego":
        vertices, roots, distances = _find_ego_net_vertices(data, hops)
        _check_bag_size(data, len(vertices) + np.diff(data.edge_offsets)[vertices].sum())
    else:
        vertex_counts = np.diff(data.graph_offsets)
        arc_counts = np.diff(data.edge_offsets[data.graph_offsets])
        _check_bag_size(data, vertex_counts.astype(float) @ (vertex_counts + arc_counts))
        vertices, roots = data.get_graph_vertices(np.arange(len(data)).repeat(vertex_counts))
        distances = vertices != roots
    is_root = distances == 0
    copies = _build_induced_subgraphs(data, vertices, roots, is_isolated=is_root if policy == "deletion" else None)
    copies = replace(copies, vertex_features=copies.vertex_features.append_flag(is_root))
    return SubgraphBag(copies, vertices.astype(np.int32), distances.astype(np.int16))


def add_empty_marks(data: GraphSet) -> GraphSet:
    """Append the mark attribute as all zeros, so that an encoding fitted on `data` also applies to its subgraphs."""
    return replace(data, vertex_features=data.vertex_features.append_flag(np.zeros(data.num_vertices, bool)))


def select_graphs(data: GraphSet, graphs: ArrayLike) -> GraphSet:
    """Return the graphs with these indices. Only the structure and the features are kept."""
    return _build_induced_subgraphs(data, *data.get_graph_vertices(graphs))


def _build_induced_subgraphs(
    data: GraphSet, vertices: np.ndarray, graph_index: np.ndarray, is_isolated: np.ndarray | None = None
) -> GraphSet:
    """Build graph g from the `vertices` whose `graph_index` is g. Those with `is_isolated` lose their edges.

    The vertices must be sorted by `graph_index`, and then by their own index.
    """
    arcs, destinations = expand_ranges(data.edge_offsets, vertices)
    neighbors = data.neighbours[arcs]
    vertex_keys = graph_index * data.num_vertices + vertices
    source_keys = graph_index[destinations] * data.num_vertices + neighbors
    # Where `vertices` has no gap, a source has the same offset from its destination as in `data`. Only the other
    # sources need a binary search.
    sources = (neighbors + (destinations - vertices[destinations])).clip(0, len(vertices) - 1)
    mismatches = np.flatnonzero(vertex_keys[sources] != source_keys)
    sources[mismatches] = np.searchsorted(vertex_keys, source_keys[mismatches]).clip(max=len(vertex_keys) - 1)
    is_kept = vertex_keys[sources] == source_keys
    if is_isolated is not None:
        is_kept &= ~(is_isolated[sources] | is_isolated[destinations])
    return GraphSet(
        name=data.name,
        graph_offsets=np.r_[0, np.bincount(graph_index).cumsum()],
        edge_offsets=np.r_[0, np.bincount(destinations[is_kept], minlength=len(vertices)).cumsum()],
        neighbours=sources[is_kept].astype(np.int32),
        vertex_features=data.vertex_features.take(vertices),
        edge_features=data.edge_features.take(arcs[is_kept]),
    )


def _find_ego_net_vertices(data: GraphSet, hops: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `(vertices, roots, distances)` of all ego nets, roots included, sorted by root and then by vertex."""
    offsets, sources, distances = find_pairs_within(data, hops)
    all_vertices = np.arange(data.num_vertices)
    vertices = np.concatenate([sources, all_vertices])
    roots = np.concatenate([all_vertices.repeat(np.diff(offsets)), all_vertices])
    distances = np.pad(distances, (0, data.num_vertices))
    order = np.argsort(roots * data.num_vertices + vertices, kind="stable")
    return vertices[order], roots[order], distances[order]


def _check_bag_size(data: GraphSet, size: float) -> None:
    if size > MAX_BAG_SIZE:
        raise TooLargeError(
            f"A subgraph for each vertex of {data.name} takes {size:,.0f} vertices and arcs; the limit is "
            f"{MAX_BAG_SIZE:,}. Use fewer or smaller graphs."
        )
