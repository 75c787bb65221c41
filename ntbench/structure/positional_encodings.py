"""Positional encodings of vertices: random-walk return probabilities, and heat kernel signatures.

Let A be the adjacency matrix without directions, in which a self loop is a 1 on the diagonal, and let
S = D^(-1/2) A D^(-1/2). Each column of an encoding is the diagonal of a function of S:

    rwse:       S^k for k = 1, ..., 20       the probability that a random walk is at its start after k steps
                                             (Dwivedi et al., ICLR 2022)
    laplacian:  exp(-t L) for 20 times t     the heat kernel signature of the normalized Laplacian L = I - S
                                             (Sun, Ovsjanikov and Guibas, SGP 2009)

The second is the sum of exp(-t * eigenvalue) * eigenvector[v]^2 over all eigenpairs of L, so a long time t leaves only
the low frequencies. Unlike the eigenvectors, it has no arbitrary sign or basis that could depend on the vertex order.
Both functions are expanded in Chebyshev polynomials, which need only sparse products and no eigendecomposition.
"""

from typing import Literal

import numpy as np
from numba import njit
from numpy.polynomial import chebyshev

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.structure.adjacency import build_undirected_adjacency

ENCODING_SIZE = 20
HEAT_TIMES = np.geomspace(1, 256, ENCODING_SIZE)
MAX_MULTIPLICATIONS = 200_000_000_000  # per graph

_HEAT_DEGREE = 80  # The omitted Chebyshev coefficients of the longest time add up to less than 1e-6.
_BLOCK_SIZE = 128  # the number of vertices whose unit vectors are multiplied together, with SIMD instructions


def compute_positional_encoding(graphs: GraphSet, kind: Literal["rwse", "laplacian"]) -> np.ndarray:
    """Return the float32 encoding `[vertices, ENCODING_SIZE]`, whose values are between 0 and 1.

    A vertex's row depends only on its connected component. An isolated vertex has 0 in every column of `rwse`, since
    it has no walk, and 1 in every column of `laplacian`, since it keeps its heat.
    """
    if kind == "rwse":
        coefficients = _expand_powers()
        isolated_value = 0
    elif kind == "laplacian":
        coefficients = _expand_heat_kernels()
        isolated_value = 1
    else:
        raise ValueError(f"kind must be 'rwse' or 'laplacian', got {kind!r}.")

    offsets, neighbors = build_undirected_adjacency(graphs)
    _check_multiplication_count(graphs, kind, offsets, product_count=len(coefficients) // 2)
    degrees = np.diff(offsets)
    weights = 1 / np.sqrt(degrees.repeat(degrees) * degrees[neighbors])
    encoding = np.empty((graphs.num_vertices, ENCODING_SIZE), np.float32)
    _fill_diagonals(graphs.graph_offsets, offsets, neighbors, weights, coefficients, encoding)
    encoding[degrees == 0] = isolated_value
    return encoding.clip(0, 1, out=encoding)


def _expand_powers() -> np.ndarray:
    """Return the Chebyshev coefficients `[degrees, ENCODING_SIZE]` of x^1 to x^ENCODING_SIZE."""
    coefficients = np.zeros((ENCODING_SIZE + 1, ENCODING_SIZE))
    for power in range(1, ENCODING_SIZE + 1):
        coefficients[: power + 1, power - 1] = chebyshev.poly2cheb([0] * power + [1])
    return coefficients


def _expand_heat_kernels() -> np.ndarray:
    """Return the Chebyshev coefficients `[degrees, ENCODING_SIZE]` of exp(-t (1 - x)) for each t of `HEAT_TIMES`."""
    from scipy.special import ive

    coefficients = ive(np.arange(_HEAT_DEGREE + 1)[:, None], HEAT_TIMES)
    coefficients[1:] *= 2
    return coefficients


def _check_multiplication_count(graphs: GraphSet, kind: str, offsets: np.ndarray, product_count: int) -> None:
    """Raise TooLargeError if `product_count` sparse products per vertex exceed `MAX_MULTIPLICATIONS` in a graph."""
    vertex_counts = np.diff(graphs.graph_offsets).astype(np.float64)
    arc_counts = np.diff(offsets[graphs.graph_offsets])
    multiplication_counts = product_count * vertex_counts * (arc_counts + vertex_counts)
    oversized_graphs = np.flatnonzero(multiplication_counts > MAX_MULTIPLICATIONS)
    if len(oversized_graphs):
        graph = oversized_graphs[0]
        alternatives = "none" if kind == "rwse" else "none, or to rwse, which takes a quarter as many"
        raise TooLargeError(
            f"positional_encoding={kind} takes {multiplication_counts[graph] / 1e9:,.0f} billion multiplications in "
            f"graph {graph} of {graphs.name}, but the limit is {MAX_MULTIPLICATIONS / 1e9:,.0f} billion. "
            f"Set positional_encoding to {alternatives}."
        )


@njit(cache=True, nogil=True, fastmath={"contract"})
def _fill_diagonals(
    graph_offsets: np.ndarray,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    diagonals: np.ndarray,
) -> None:
    """Set `diagonals[v, j]` to the sum of `coefficients[k, j] * T_k(S)[v, v]` over the Chebyshev polynomials T_k."""
    for graph in range(len(graph_offsets) - 1):
        start = graph_offsets[graph]
        stop = graph_offsets[graph + 1]
        arcs = slice(offsets[start], offsets[stop])
        local_offsets = offsets[start : stop + 1] - offsets[start]
        local_neighbors = neighbors[arcs] - start
        for first_root in range(0, stop - start, _BLOCK_SIZE):
            root_count = min(_BLOCK_SIZE, stop - start - first_root)
            moments = _compute_moments(
                local_offsets, local_neighbors, weights[arcs], first_root, root_count, len(coefficients) - 1
            )
            for lane in range(root_count):
                row = np.zeros(coefficients.shape[1])
                for degree in range(len(coefficients)):
                    moment = moments[degree, lane]
                    for column in range(len(row)):
                        row[column] += moment * coefficients[degree, column]
                diagonals[start + first_root + lane] = row


@njit(cache=True, nogil=True, fastmath={"contract"})
def _compute_moments(
    offsets: np.ndarray, neighbors: np.ndarray, weights: np.ndarray, first_root: int, root_count: int, max_degree: int
) -> np.ndarray:
    """Return `T_k(S)[v, v]` as `[k from 0 to the even max_degree, the root_count vertices v from first_root]`.

    Before step k, `current` holds the roots' columns of T_(k-1)(S), and `previous` those of T_(k-2)(S), which the step
    replaces by T_k = 2 S T_(k-1) - T_(k-2). One step gives two moments, because S is symmetric,
    T_(2k) = 2 T_k T_k - T_0, and T_(2k-1) = 2 T_k T_(k-1) - T_1.
    """
    vertex_count = len(offsets) - 1
    previous = np.zeros((vertex_count, root_count))
    current = np.zeros((vertex_count, root_count))
    for lane in range(root_count):
        current[first_root + lane, lane] = 1
    moments = np.zeros((max_degree + 1, root_count))
    moments[0] = 1
    for step in range(1, max_degree // 2 + 1):
        factor = 1.0 if step == 1 else 2.0  # T_1 = S T_0
        odd_moments = moments[2 * step - 1]
        even_moments = moments[2 * step]
        for vertex in range(vertex_count):
            # LLVM vectorizes these loops only over one-dimensional views.
            row = previous[vertex]
            current_row = current[vertex]
            for lane in range(len(row)):
                row[lane] = -row[lane]
            for arc in range(offsets[vertex], offsets[vertex + 1]):
                weight = factor * weights[arc]
                neighbor_row = current[neighbors[arc]]
                for lane in range(len(row)):
                    row[lane] += weight * neighbor_row[lane]
            for lane in range(len(row)):
                value = row[lane]
                odd_moments[lane] += value * current_row[lane]
                even_moments[lane] += value * value
        previous, current = current, previous
        if step > 1:
            odd_moments[:] = 2 * odd_moments - moments[1]
        even_moments[:] = 2 * even_moments - 1
    return moments
