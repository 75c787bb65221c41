"""Vectorized operations on the flat arrays that graphs are stored in."""

import numpy as np


def freeze_arrays(*arrays: np.ndarray) -> None:
    """Make `arrays` read-only, in place."""
    for array in arrays:
        array.flags.writeable = False


def expand_ranges(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate the CSR ranges of `rows`.

    Return `(indices, row_positions)`, where `indices[i]` belongs to `rows[row_positions[i]]`.
    """
    starts = offsets[rows]
    sizes = offsets[1:][rows] - starts
    output_starts = sizes.cumsum() - sizes
    row_positions = np.arange(len(rows)).repeat(sizes)
    indices = np.arange(len(row_positions)) + (starts - output_starts)[row_positions]
    return indices, row_positions


def find_first_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return, for each element of `keys`, the index of the first element that equals it."""
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[inverse]


def encode_vertex_pairs(pairs: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return the integer key `u * vertex_count + v` of each row `(u, v)` of `pairs`."""
    return pairs @ [vertex_count, 1]


def is_constant_within_groups(values: np.ndarray, groups: np.ndarray) -> bool:
    """Return whether all elements of `values` that have the same non-negative id in `groups` are equal."""
    group_values = np.empty(groups.max(initial=0) + 1, values.dtype)
    group_values[groups] = values
    return np.array_equal(values, group_values[groups])


def label_components(pairs: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return the index of each vertex's connected component, given the rows `(u, v)` of undirected edges."""
    from scipy.sparse import coo_array  # deferred, because importing SciPy is slow
    from scipy.sparse.csgraph import connected_components

    adjacency = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(vertex_count, vertex_count))
    _, components = connected_components(adjacency, directed=False)
    return components
