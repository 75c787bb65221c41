"""Exact tests that color vertices by their neighbors, their trees, or their distances to all other vertices.

`depth` is the number of rounds or the tree depth. With None, a test runs until its coloring is stable.
"""

from functools import partial

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.expressivity.exact.color_refinement import (
    MAX_TABLE_SIZE,
    classify_by_neighbor_refinement,
    classify_multisets,
)
from ntbench.structure.distances import find_pairs_within
from ntbench.structure.resistance import compute_resistance_classes
from ntbench.trees.build import build_dag
from ntbench.trees.config import MAX_DEPTH, Redundancy
from ntbench.trees.dag import Dag


def classify_by_wl(graphs: GraphSet, depth: int | None) -> np.ndarray:
    """Run the Weisfeiler-Leman test, which aggregates in-neighbors together with their edge labels."""
    return classify_by_neighbor_refinement(
        graphs, graphs.edge_offsets, graphs.neighbours, graphs.edge_features.labels, depth
    )


def classify_by_trees(graphs: GraphSet, k: Redundancy, depth: int | None, closure_labels: bool = False) -> np.ndarray:
    """Classify graphs by the multisets of their vertices' k-NTs."""
    if k == "full" and not closure_labels:
        # Unfolding trees never stop growing, but they are equivalent to WL colors, which become stable.
        return classify_by_wl(graphs, depth)
    return classify_multisets(build_trees(graphs, k, depth, closure_labels).roots, graphs.graph_offsets)


def build_trees(graphs: GraphSet, k: Redundancy, depth: int | None, closure_labels: bool = False) -> Dag:
    """Return the DAG of all k-NTs. If `depth` is None, the trees are so deep that no further level separates any."""
    build = partial(build_dag, graphs, k=k, closure_labels=closure_labels, max_dag_size=MAX_TABLE_SIZE)
    if depth is not None:
        return build(depth=depth)

    # No vertex occurs deeper than its distance from the root plus k. Two unfolding trees are two WL colors in the union
    # of two labeled graphs, whose coloring is stable after fewer rounds than it has vertices.
    max_graph_size = int(np.diff(graphs.graph_offsets).max())
    max_height = 2 * max_graph_size if k == "full" else max_graph_size + k
    dag = build(depth=min(max_height, MAX_DEPTH))
    if dag.levels.max() == MAX_DEPTH:
        raise TooLargeError(
            f"The trees of {graphs.name} are still growing at depth {MAX_DEPTH}. Limit them with --set depth=N."
        )
    return dag


def classify_by_distance_wl(
    graphs: GraphSet, depth: int | None, *, use_shortest_paths: bool, use_resistances: bool
) -> np.ndarray:
    """Run SPD-WL, RD-WL or GD-WL (Zhang et al. 2023), which aggregate all vertices together with their distances.

    Unreachable vertices are omitted, which does not change whether two whole graphs are distinguished.
    """
    offsets, sources, path_lengths = find_pairs_within(graphs, graphs.num_vertices)
    tags = path_lengths.astype(np.int64) if use_shortest_paths else np.zeros(len(sources), np.int64)
    if use_resistances:
        resistance_classes = compute_resistance_classes(graphs, offsets, sources)
        tag_count = int(tags.max(initial=0)) + 1
        _, tags = np.unique(resistance_classes * tag_count + tags, return_inverse=True)
    return classify_by_neighbor_refinement(graphs, offsets, sources, tags, depth)
