"""Closure labels, which record where the paths of a root's search meet.

The *closure pair* of a vertex u in the tree of a root is `(max(nearer - 1, 0), level)`. Of the arcs that leave u,
`nearer` lead to a vertex that is nearer to the root than u, and `level` lead to a vertex that is as near as u.

During a build, a label and a pair are one *code*: `(label * radix + pair[0]) * radix + pair[1]`. A code depends on no
table, so threads agree on it.
"""

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError


def compute_radix(data: GraphSet, label_count: int) -> int:
    """Return a radix that exceeds every closure count of `data`, and check that `label_count` labels fit in a code."""
    max_degree = int(np.bincount(data.neighbours).max(initial=0))
    radix = max_degree + 1
    if label_count * radix**2 > np.iinfo(np.int64).max:
        raise TooLargeError(
            f"{data.name} has {label_count:,} labels and a vertex of degree {max_degree:,}, so its closure labels do "
            "not fit in 64 bits. Set closure_labels=false."
        )
    return radix


def index_combinations(
    vertex_labels: np.ndarray, pair_codes: np.ndarray, radix: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number the distinct combinations of a node's vertex label and the code of its pair, in lexicographic order.

    Return the `(labels, vertex_labels, closures)` of a `Dag`.
    """
    codes = vertex_labels.astype(np.int64) * radix**2 + pair_codes
    distinct_codes = np.unique(codes)
    labels = np.searchsorted(distinct_codes, codes).astype(np.int32)
    distinct_vertex_labels, distinct_pair_codes = np.divmod(distinct_codes, radix**2)
    return labels, distinct_vertex_labels, np.stack(np.divmod(distinct_pair_codes, radix), axis=1)
