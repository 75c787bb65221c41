"""Digests that are equal for two DAGs of one dataset if they hold the same trees, whatever their node ids."""

import hashlib
from typing import NamedTuple

import numpy as np
from numba import njit

from ntbench.structure.hashing import hash_pair
from ntbench.trees.dag import Dag


class DagDigest(NamedTuple):
    """The digests of a DAG and of the trees that its readout pools."""

    dag: str  # of the nodes with their levels, and of each vertex's tree of full depth
    pooled: str  # of the trees that the readout pools


def compute_dag_digest(dag: Dag) -> DagDigest:
    """Hash every subtree bottom-up, and digest the hashes."""
    # Two DAGs may number their closure labels differently, so the hash is of a label's values.
    labels = dag.labels if dag.closures is None else _hash_rows(np.c_[dag.vertex_labels, dag.closures])[dag.labels]
    hashes = _hash_subtrees(labels, dag.levels, dag.offsets, dag.children, dag.edge_labels)
    return DagDigest(
        dag=_digest_array(np.concatenate([np.sort(hashes), hashes[dag.roots]])),
        pooled=_digest_array(hashes[dag.pooled_roots]),
    )


def _digest_array(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


@njit(cache=True)
def _hash_rows(rows: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(rows), np.int64)
    for index, row in enumerate(rows):
        for value in row:
            hashes[index] = hash_pair(hashes[index], value)
    return hashes


@njit(cache=True)
def _hash_subtrees(
    labels: np.ndarray, levels: np.ndarray, offsets: np.ndarray, children: np.ndarray, edge_labels: np.ndarray
) -> np.ndarray:
    """Hash each node's label, level and multiset of children. Children must have smaller ids than their parents."""
    hashes = np.empty(len(labels), np.int64)
    for node in range(len(labels)):
        children_hash = 0
        for edge in range(offsets[node], offsets[node + 1]):
            children_hash += hash_pair(hashes[children[edge]], edge_labels[edge])
        hashes[node] = hash_pair(hash_pair(children_hash, labels[node]), levels[node])
    return hashes
