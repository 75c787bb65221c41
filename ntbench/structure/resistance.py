"""Exact comparison of resistance distances, by modular arithmetic.

In a component with n vertices and t spanning trees, a resistance is F / t for an integer F below n t. So two
resistances are equal exactly if F t' - F' t is 0, which holds if it is 0 modulo primes whose product exceeds n t t'.
The product of the degrees is an upper bound on t.
"""

from functools import cache
from itertools import count

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError
from ntbench.structure import limits

_PRIME_BITS = 30  # Every prime that is used is above 2 ** _PRIME_BITS.


def compute_resistance_classes(data: GraphSet, offsets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return one integer per pair, such that two are equal exactly if the pairs have equal resistances.

    `offsets` and `sources` are the result of `find_pairs_within` without a limit on the hops.
    """
    if data.directed:
        raise NtbenchError(f"Resistance distances need undirected graphs. Read {data.name} with --undirected.")
    graph_sizes = np.diff(data.graph_offsets)
    degrees = np.diff(data.edge_offsets)
    spanning_tree_bits = np.add.reduceat(np.log2(degrees.clip(1)), data.graph_offsets[:-1]).max()
    remaining_primes = int(2 * spanning_tree_bits + np.log2(graph_sizes.max()) + 1) // _PRIME_BITS + 1
    if remaining_primes * float(graph_sizes.max()) ** 3 > limits.MAX_STEPS:
        largest_graph = int(graph_sizes.argmax())
        raise limits.make_step_limit_error(data, largest_graph, "Computing exact resistances", "Use spd-wl.")

    classes = np.zeros(len(sources), np.int64)
    residues = np.empty(len(sources), np.int64)
    prime = 2**_PRIME_BITS
    while remaining_primes:
        prime = _find_next_prime(prime)
        # A prime that fails for one graph is skipped for all graphs, so that their residues stay comparable.
        if _fill_residues(data.graph_offsets, data.edge_offsets, data.neighbours, offsets, sources, prime, residues):
            _, classes = np.unique(classes * prime + residues, return_inverse=True)
            remaining_primes -= 1
    return classes


@cache
def _find_next_prime(lower_bound: int) -> int:
    divisors = np.arange(2, 2 ** (_PRIME_BITS // 2 + 1))
    return next(candidate for candidate in count(lower_bound + 1) if (candidate % divisors).all())


@njit(cache=True, nogil=True)
def _fill_residues(
    graph_offsets: np.ndarray,
    edge_offsets: np.ndarray,
    neighbors: np.ndarray,
    pair_offsets: np.ndarray,
    pair_sources: np.ndarray,
    prime: int,
    out: np.ndarray,
) -> bool:
    """Write R(u, v) = N[u, u] + N[v, v] - 2 N[u, v] modulo `prime` to `out`. Return False if an inversion fails.

    N is the inverse of the Laplacian plus a block of ones for each connected component.
    """
    for graph in range(len(graph_offsets) - 1):
        first_vertex = graph_offsets[graph]
        size = graph_offsets[graph + 1] - first_vertex
        matrix = np.eye(size, dtype=np.int64)
        for v in range(size):
            vertex = first_vertex + v
            for source in pair_sources[pair_offsets[vertex] : pair_offsets[vertex + 1]]:
                matrix[v, source - first_vertex] = 1
            for neighbor in neighbors[edge_offsets[vertex] : edge_offsets[vertex + 1]]:
                matrix[v, neighbor - first_vertex] -= 1
                matrix[v, v] += 1
        if not _invert_matrix(matrix, prime):
            return False
        for v in range(size):
            for pair in range(pair_offsets[first_vertex + v], pair_offsets[first_vertex + v + 1]):
                u = pair_sources[pair] - first_vertex
                out[pair] = (matrix[u, u] + matrix[v, v] - 2 * matrix[u, v]) % prime
    return True


@njit(cache=True, nogil=True)
def _invert_matrix(matrix: np.ndarray, prime: int) -> bool:
    """Invert `matrix` in place modulo `prime`, by Gauss-Jordan elimination without pivoting.

    Return False if a leading minor is 0 modulo `prime`. Over the integers none is, as the matrix is positive definite.
    """
    for pivot in range(len(matrix)):
        if not matrix[pivot, pivot]:
            return False
        inverse = _invert_scalar(matrix[pivot, pivot], prime)
        matrix[pivot, pivot] = 1
        matrix[pivot] = matrix[pivot] * inverse % prime
        for row in range(len(matrix)):
            factor = matrix[row, pivot]
            if row != pivot and factor:
                matrix[row, pivot] = 0
                for column in range(len(matrix)):
                    total = matrix[row, column] + (prime - factor) * matrix[pivot, column]
                    matrix[row, column] = np.uint64(total) % np.uint64(prime)
    return True


@njit(inline="always")
def _invert_scalar(value: int, prime: int) -> int:
    """Return `value ** (prime - 2)` modulo `prime`, which is the inverse of `value` by Fermat's little theorem."""
    inverse = 1
    power = value
    exponent = prime - 2
    while exponent:
        if exponent & 1:
            inverse = inverse * power % prime
        power = power * power % prime
        exponent >>= 1
    return inverse
