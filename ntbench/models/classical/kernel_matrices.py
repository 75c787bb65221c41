"""The kernel matrices of sparse feature vectors, and their normalization.

A kernel consists of one or more *parts*. Each is a matrix of dot products, and is normalized by itself, so that a part
with many features does not outweigh the others.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ntbench.models.core.determinism import limit_all_thread_pools

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Normalization = Literal["none", "cosine", "tanimoto"]

_MIN_DENSE_FREQUENCY = 1 / 32  # BLAS multiplies a feature faster if more than this fraction of the items have it
_CHUNK_ROW_COUNT = 1024


def compute_dot_products(parts: Sequence[Iterable[csr_array]], item_count: int) -> np.ndarray:
    """Return float32 `[parts, items, items]`. A part's feature vectors are the rows of its matrices, concatenated."""
    dot_products = np.zeros((len(parts), item_count, item_count), np.float32)
    for matrix, part in zip(dot_products, parts, strict=True):
        for features in part:
            _add_dot_products(matrix, features)
    return dot_products


def extract_kernel(
    dot_products: np.ndarray, rows: np.ndarray, columns: np.ndarray, normalization: Normalization
) -> np.ndarray:
    """Return the mean of the parts' normalized dot products, as float64 `[rows, columns]`."""
    kernel = np.zeros((len(rows), len(columns)))
    for matrix in dot_products:
        squared_norms = matrix.diagonal().astype(np.float64)
        for start in range(0, len(rows), _CHUNK_ROW_COUNT):
            chunk = rows[start : start + _CHUNK_ROW_COUNT]
            similarities = matrix[np.ix_(chunk, columns)].astype(np.float64)
            if normalization == "tanimoto":
                similarities /= squared_norms[chunk, None] + squared_norms[columns] - similarities
            elif normalization == "cosine":
                similarities /= np.sqrt(squared_norms[chunk, None])
                similarities /= np.sqrt(squared_norms[columns])
            kernel[start : start + _CHUNK_ROW_COUNT] += similarities
    kernel /= len(dot_products)
    return kernel


def _add_dot_products(matrix: np.ndarray, features: csr_array) -> None:
    """Add `features @ features.T` to `matrix`, with a dense product for the frequent features."""
    item_count, feature_count = features.shape
    is_frequent = np.bincount(features.indices, minlength=feature_count) > _MIN_DENSE_FREQUENCY * item_count
    dense = features[:, is_frequent].toarray()
    sparse = features[:, ~is_frequent]
    sparse_transposed = sparse.T.tocsr()
    with limit_all_thread_pools():
        for start in range(0, item_count, _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            matrix[rows] += dense[rows] @ dense.T + (sparse[rows] @ sparse_transposed).toarray()
