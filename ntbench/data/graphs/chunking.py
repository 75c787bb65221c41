"""Subsets and chunks of a `GraphSet`, and the concatenation of two. All drop the targets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ntbench.data.graphs.array_ops import expand_ranges, find_first_occurrences
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import EdgeItems, GraphSet


def iter_chunks(data: GraphSet, chunk_size: int) -> Iterator[tuple[GraphSet, np.ndarray]]:
    """Yield `(chunk, items)`: consecutive whole graphs with about `chunk_size` items, and their indices in `data`."""
    item_graphs = data.get_item_graphs(np.arange(data.num_items))
    item_order = np.argsort(item_graphs, kind="stable")
    sorted_item_graphs = item_graphs[item_order]
    chunk_starts = np.unique(sorted_item_graphs[::chunk_size])
    for start, stop in pairwise([*chunk_starts, len(data)]):
        item_start, item_stop = np.searchsorted(sorted_item_graphs, [start, stop])
        items = item_order[item_start:item_stop]
        yield take_graphs(data, np.arange(start, stop), items), items


def take_graphs(data: GraphSet, graphs: np.ndarray, items: np.ndarray | None = None) -> GraphSet:
    """Return the graphs with the ascending indices `graphs`. For an edge task, keep their items `items`, if any."""
    vertices, graph_positions = expand_ranges(data.graph_offsets, graphs)
    arcs, vertex_positions = expand_ranges(data.edge_offsets, vertices)
    vertex_shifts = vertices - np.arange(len(vertices))  # equal within a graph
    edge_items = None
    if data.edge_items and items is not None:
        edge_items = EdgeItems(
            endpoints=np.searchsorted(vertices, data.edge_items.endpoints[items]),
            features=data.edge_items.features.take(items),
            input_rows=data.edge_items.input_rows[items],
        )
    return replace(
        data.without_targets(),
        graph_offsets=np.searchsorted(graph_positions, np.arange(len(graphs) + 1)),
        edge_offsets=np.searchsorted(vertex_positions, np.arange(len(vertices) + 1)),
        neighbours=(data.neighbours[arcs] - vertex_shifts[vertex_positions]).astype(np.int32),
        vertex_features=data.vertex_features.take(vertices),
        edge_features=data.edge_features.take(arcs),
        smiles=None if data.smiles is None else tuple(data.smiles[graph] for graph in graphs),
        edge_items=edge_items,
    )


def concatenate_graphs(first: GraphSet, second: GraphSet) -> GraphSet:
    """Append the graphs of `second` to those of `first`, whose item indices and labels stay unchanged."""
    edge_items = None
    if first.edge_items and second.edge_items:
        endpoints = np.r_[first.edge_items.endpoints, second.edge_items.endpoints + first.num_vertices]
        features = _concatenate_features(first.edge_items.features, second.edge_items.features)
        edge_items = EdgeItems(endpoints, features, input_rows=np.arange(len(endpoints)))
    return replace(
        first.without_targets(),
        graph_offsets=np.r_[first.graph_offsets, second.graph_offsets[1:] + first.num_vertices],
        edge_offsets=np.r_[first.edge_offsets, second.edge_offsets[1:] + len(first.neighbours)],
        neighbours=np.r_[first.neighbours, second.neighbours + first.num_vertices],
        vertex_features=_concatenate_features(first.vertex_features, second.vertex_features),
        edge_features=_concatenate_features(first.edge_features, second.edge_features),
        smiles=first.smiles + second.smiles if first.smiles and second.smiles else None,
        edge_items=edge_items,
    )


def _concatenate_features(first: Features, second: Features) -> Features:
    """Append the items of `second` to those of `first`. Feature rows that `first` lacks get new labels."""
    second_rows, second_row_indices = second.get_distinct_rows(second.labels)
    categories = np.r_[first.categories, second_rows["categories"]]
    attributes = np.r_[first.attributes, second_rows["attributes"]]
    row_keys = Features.from_columns(len(categories), categories, attributes).labels
    kept_rows, row_labels = np.unique(find_first_occurrences(row_keys), return_inverse=True)
    second_labels = row_labels[first.num_labels :][second_row_indices]
    labels = np.r_[first.labels, second_labels].astype(np.int32)
    return Features(labels, categories[kept_rows], attributes[kept_rows])
