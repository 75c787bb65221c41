"""Counting the vertices and edges whose discrete features did not occur in training."""

from typing import NamedTuple

import numpy as np

from ntbench.data.graphs.encoding import Encoding, FeatureEncoding
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet


class UnseenLabels(NamedTuple):
    """The numbers of vertices and edges with an unseen label. An undirected edge counts once."""

    vertex_count: int
    edge_count: int
    item_counts: np.ndarray  # [item_count] the vertices and edges of each item


def count_unseen_labels(graphs: GraphSet, encoding: Encoding) -> UnseenLabels:
    """Count the vertices and edges of `graphs` with a category that `encoding` was not fitted on.

    A graph has all its vertices and edges, a vertex has itself and its incoming edges, and an edge has itself and its
    endpoints.
    """
    vertex_mask = _get_unseen_mask(graphs.vertex_features, encoding.vertices)
    arc_mask = _get_unseen_mask(graphs.edge_features, encoding.edges)
    sources, destinations = graphs.get_arcs()
    edge_mask = arc_mask if graphs.directed else arc_mask & (sources <= destinations)

    if graphs.edge_items:
        item_counts = vertex_mask[graphs.edge_items.endpoints].sum(axis=1)
        item_counts += _get_unseen_mask(graphs.edge_items.features, encoding.edges)
    elif graphs.level == "vertex":
        item_counts = vertex_mask + np.bincount(destinations[arc_mask], minlength=graphs.num_vertices)
    else:
        vertices = np.r_[np.flatnonzero(vertex_mask), destinations[edge_mask]]
        item_counts = np.bincount(graphs.get_vertex_graphs(vertices), minlength=len(graphs))
    return UnseenLabels(int(vertex_mask.sum()), int(edge_mask.sum()), item_counts)


def _get_unseen_mask(features: Features, encoding: FeatureEncoding) -> np.ndarray:
    return encoding.get_unseen_mask(features.categories)[features.labels]
