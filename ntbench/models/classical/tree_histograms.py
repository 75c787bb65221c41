"""The features of the tree kernels: how often each tree, and each pair of trees at each distance, occurs in an item."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ntbench.data.graphs.array_ops import expand_ranges
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.task import LEVEL_PLURALS
from ntbench.errors import TooLargeError
from ntbench.structure.distances import find_pairs_within
from ntbench.trees.build import build_dag
from ntbench.trees.config import DagConfig
from ntbench.trees.dag import Dag

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_TREE_PAIRS = 20_000_000

_PAIR_DEPTH = 1  # Pairs of deeper trees are too rare to be shared by molecules that are not nearly equal.


class HistogramConfig(NamedTuple):
    """Which trees and pairs are counted."""

    dag: DagConfig
    edge_labels: bool  # Trees include the discrete edge features.
    coarse_labels: bool  # Everything is counted again with only the first discrete vertex feature: an atom's element.
    pair_hops: int  # the maximum distance between the roots of a pair


def build_labeled_dag(graphs: GraphSet, config: HistogramConfig) -> Dag:
    """Build the DAG of `graphs`, with or without their edge labels."""
    if config.edge_labels:
        graphs = replace(graphs, edge_features=graphs.edge_features.without_attributes())
    else:
        graphs = graphs.without_edge_features()
    return build_dag(graphs, threads=1, **config.dag.model_dump())


def iter_tree_histograms(graphs: GraphSet, config: HistogramConfig) -> Iterator[csr_array]:
    """Yield, for each labeling, the counts `[items, trees of all depths]`."""
    vertices, item_of_vertex = graphs.get_item_vertices(np.arange(graphs.num_items))
    for labeled_graphs in _iter_labelings(graphs, config):
        roots = build_labeled_dag(labeled_graphs, config).pooled_roots[vertices]  # [vertices, depths]
        # A tree that has stopped growing keeps its DAG node, but counts as a separate feature at each depth.
        depth_count = roots.shape[1]
        tree_ids = roots.astype(np.int64) * depth_count + np.arange(depth_count)
        yield _count_features(item_of_vertex.repeat(depth_count), tree_ids.ravel())


def iter_pair_histograms(graphs: GraphSet, config: HistogramConfig) -> Iterator[csr_array]:
    """Yield, for each labeling and each depth up to `_PAIR_DEPTH`, the counts `[items, triples]`.

    A triple is the tree of an item's vertex v, the tree of a vertex u, and the distance from u to v, which is at most
    `config.pair_hops`. This follows the Weisfeiler-Lehman shortest path kernel (Shervashidze et al., JMLR 2011).
    """
    items, sources, destinations, distances = _list_item_pairs(graphs, config.pair_hops)
    shallow_config = config._replace(dag=DagConfig.from_params(config.dag, depth=_PAIR_DEPTH))
    for labeled_graphs in _iter_labelings(graphs, config):
        dag = build_labeled_dag(labeled_graphs, shallow_config)
        for roots in dag.pooled_roots.T.astype(np.int64):
            tree_pairs = roots[sources] * dag.num_nodes + roots[destinations]
            yield _count_features(items, tree_pairs * (config.pair_hops + 1) + distances)


def encode_unary(counts: csr_array) -> csr_array:
    """Replace each count n by n features of value 1, so that a dot product computes the sum of `min(a, b)`."""
    from scipy.sparse import csr_array

    values = counts.data.astype(np.int64)
    column_maxima = np.zeros(counts.shape[1], np.int64)
    np.maximum.at(column_maxima, counts.indices, values)
    first_columns = column_maxima.cumsum() - column_maxima
    entry_offsets = np.r_[0, values.cumsum()]
    columns = (first_columns[counts.indices] - entry_offsets[:-1]).repeat(values) + np.arange(entry_offsets[-1])
    return csr_array((np.ones(len(columns), np.float32), columns, entry_offsets[counts.indptr]))


def _iter_labelings(graphs: GraphSet, config: HistogramConfig) -> Iterator[GraphSet]:
    """Yield `graphs`, and with `config.coarse_labels` a copy that has only the first discrete vertex feature."""
    yield graphs
    if config.coarse_labels:
        features = graphs.vertex_features
        coarse_rows = Features.from_columns(features.num_labels, features.categories[:, :1], None)
        yield replace(graphs, vertex_features=coarse_rows.take(features.labels))


def _list_item_pairs(graphs: GraphSet, hops: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `(items, sources, destinations, distances)` for each vertex of an item and each source within `hops`.

    A vertex is also its own source, so that every item has a pair.
    """
    offsets, sources, distances = find_pairs_within(graphs, hops, max_pairs=MAX_TREE_PAIRS, param_name="pair_hops")
    vertices, item_of_vertex = graphs.get_item_vertices(np.arange(graphs.num_items))
    if np.diff(offsets)[vertices].sum() > MAX_TREE_PAIRS:  # In an edge task, a vertex belongs to many items.
        raise TooLargeError(
            f"The {LEVEL_PLURALS[graphs.level]} of {graphs.name} have more than {MAX_TREE_PAIRS:,} pairs of vertices "
            f"within {hops} hops. Lower pair_hops."
        )
    pairs, positions = expand_ranges(offsets, vertices)
    return (
        np.r_[item_of_vertex, item_of_vertex[positions]],
        np.r_[vertices, sources[pairs]],
        np.r_[vertices, vertices[positions]],
        np.r_[np.zeros_like(vertices), distances[pairs]],
    )


def _count_features(items: np.ndarray, feature_ids: np.ndarray) -> csr_array:
    """Return float32 `[items, distinct feature_ids]`: the number of occurrences of each `(item, feature_id)`."""
    from scipy.sparse import csr_array

    _, columns = np.unique(feature_ids, return_inverse=True)
    return csr_array((np.ones(len(items), np.float32), (items, columns)))
