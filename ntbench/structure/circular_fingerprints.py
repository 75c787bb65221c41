"""Circular (Morgan-style) fingerprints of labeled graphs."""

import hashlib

import numpy as np

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.structure.refinement import refine_colors

_HASH_BYTES = 7  # so that a hash is a positive int64


def compute_circular_fingerprints(data: GraphSet, radius: int, size: int) -> np.ndarray:
    """Hash the neighborhoods of each item's vertices, up to `radius`, into `size` bins.

    Return the counts as [items, size] uint8, saturated at 255.
    """
    vertices, item_index = data.get_item_vertices(np.arange(data.num_items))
    colors = _hash_categories(data.vertex_features)
    arcs = np.column_stack([*data.get_arcs(), _hash_categories(data.edge_features)])
    flat_indices = []
    for _ in range(radius + 1):
        bins = (colors[vertices] >> 16) % size
        flat_indices.append(item_index * size + bins)
        colors = refine_colors(arcs, colors, 1)
    nonzero_indices, counts = np.unique(np.concatenate(flat_indices), return_counts=True)
    fingerprints = np.zeros(data.num_items * size, np.uint8)
    fingerprints[nonzero_indices] = counts.clip(max=np.iinfo(np.uint8).max)
    return fingerprints.reshape(-1, size)


def _hash_categories(features: Features) -> np.ndarray:
    """Hash the discrete values of each vertex or edge. Unlike labels, these hashes agree across datasets."""
    digests = [hashlib.sha256(row.astype("<i8").tobytes()).digest() for row in features.categories]
    hash_by_label = np.array([int.from_bytes(digest[:_HASH_BYTES]) for digest in digests], np.int64)
    return hash_by_label[features.labels]
