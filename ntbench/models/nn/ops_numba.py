"""The CPU kernels of `ops` and `messages`.

All matrices are C-contiguous. Indices are cast to `uint64`, which removes Numba's test for negative indices. The
*message* of edge i is `ReLU(x_src[sources[i]] + edge_table[edge_index[i]])`.
"""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def add_rows(out: np.ndarray, destinations: np.ndarray, rows: np.ndarray, sources: np.ndarray) -> None:
    """Compute `out[destinations[i]] += rows[sources[i]]`, in ascending order of i."""
    for edge in range(len(sources)):
        destination = np.uint64(destinations[edge])
        source = np.uint64(sources[edge])
        for column in range(rows.shape[1]):
            out[destination, column] += rows[source, column]


@njit(cache=True, nogil=True)
def allocate_zeros(row_count: int, like: np.ndarray) -> np.ndarray:
    """Return zeros of the width and dtype of `like`. Unlike NumPy, Numba aligns them for vector instructions."""
    return np.zeros((row_count, like.shape[1]), like.dtype)


@njit(cache=True, nogil=True)
def sum_rows(row_count: int, destinations: np.ndarray, rows: np.ndarray, sources: np.ndarray | None) -> np.ndarray:
    """Return the result of `add_rows` on `row_count` rows of zeros. `sources` defaults to 0, 1, 2, ..."""
    out = allocate_zeros(row_count, rows)
    if sources is None:
        add_rows(out, destinations, rows, np.arange(len(rows)))
    else:
        add_rows(out, destinations, rows, sources)
    return out


@njit(cache=True, nogil=True)
def gather_scaled_rows(factor: float, table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return `factor * table[index]`."""
    out = np.empty((len(index), table.shape[1]), table.dtype)
    scale = table.dtype.type(factor)
    for row in range(len(index)):
        source = np.uint64(index[row])
        for column in range(table.shape[1]):
            out[row, column] = scale * table[source, column]
    return out


@njit(cache=True, nogil=True)
def scale_backward(grad_output: np.ndarray, factor: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `factor` and `x`, for the output `factor[0] * x`."""
    grad_x = np.empty_like(x)
    column_sums = np.zeros(x.shape[1], x.dtype)
    scale = factor[0]
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            column_sums[column] += grad_output[row, column] * x[row, column]
            grad_x[row, column] = scale * grad_output[row, column]
    return np.full_like(factor, column_sums.sum()), grad_x


@njit(cache=True, nogil=True)
def add_messages(
    out: np.ndarray,
    destinations: np.ndarray,
    x_src: np.ndarray,
    sources: np.ndarray,
    edge_table: np.ndarray,
    edge_index: np.ndarray,
) -> None:
    """Add the message of each edge i to `out[destinations[i]]`."""
    zero = out.dtype.type(0)
    for edge in range(len(sources)):
        destination = np.uint64(destinations[edge])
        source = np.uint64(sources[edge])
        label = np.uint64(edge_index[edge])
        for column in range(x_src.shape[1]):
            message = x_src[source, column] + edge_table[label, column]
            out[destination, column] += zero if message <= zero else message  # `<=` propagates NaN


@njit(cache=True, nogil=True)
def add_messages_backward(
    grad_output: np.ndarray,
    grad_src: np.ndarray,
    destinations: np.ndarray,
    x_src: np.ndarray,
    sources: np.ndarray,
    edge_table: np.ndarray,
    edge_index: np.ndarray,
) -> np.ndarray:
    """Add the gradient of `x_src` to `grad_src`, and return that of `edge_table`."""
    grad_table = np.zeros_like(edge_table)
    zero = x_src.dtype.type(0)
    for edge in range(len(sources)):
        destination = np.uint64(destinations[edge])
        source = np.uint64(sources[edge])
        label = np.uint64(edge_index[edge])
        for column in range(x_src.shape[1]):
            grad = grad_output[destination, column]
            grad = grad if x_src[source, column] + edge_table[label, column] > zero else zero
            grad_src[source, column] += grad
            grad_table[label, column] += grad
    return grad_table
