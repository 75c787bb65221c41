"""Build the merged k-NTs of a whole GraphSet, in parallel and within a size limit."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from threading import Event
from typing import Unpack

import numpy as np
from numba import njit

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError, TooLargeError
from ntbench.trees import build_kernels, closure
from ntbench.trees.config import DagConfig, DagKeywords
from ntbench.trees.dag import Dag
from ntbench.trees.node_table import NodeTable
from ntbench.utils.resources import get_available_cores

_MIN_VERTICES_PER_THREAD = 1000


def build_dag(
    data: GraphSet,
    *,
    threads: int | None = None,
    on_progress: Callable[[int], None] = lambda vertex_count: None,
    **config: Unpack[DagKeywords],
) -> Dag:
    """Merge the k-redundant neighborhood trees of every vertex of `data` into one DAG.

    Args:
        depth: the height of the trees (default 4).
        k: how many levels below its first occurrence a vertex may occur again (default 1). "full" prunes nothing.
        merge: "label" merges all equal subtrees; "vertex" merges only subtrees that consist of the same vertices.
        levels: "height" assigns a node to the level of its height; "top-down" is Algorithm 2 of Bause et al.
        readout: "last" keeps the trees of full depth; "all" also keeps those of every smaller depth.
        closure_labels: whether a node's label also counts the neighbors of its vertex that are nearer to the root,
            and those that are as near (default False). See `Dag.closures`.
        max_dag_size: the maximum number of nodes plus edges. A larger DAG raises `TooLargeError`.
        threads: the number of threads; by default one per core. The DAG does not depend on it.
        on_progress: called periodically, from any thread, with the number of vertices done since the last call.
    """
    if not isinstance(data, GraphSet):
        raise NtbenchError(f"data should be a GraphSet, as `load_dataset` returns, got {data!r:.60}.")
    if threads is None:
        threads = max(1, min(get_available_cores(), data.num_vertices // _MIN_VERTICES_PER_THREAD))
    if not isinstance(threads, int) or threads < 1:
        raise NtbenchError(f"threads should be an integer of at least 1, got {threads!r}.")
    return _DagBuilder(data, DagConfig.parse(config), on_progress).build(threads)


def load_kernels(*, closure_labels: bool = False) -> None:
    """Make Numba load or compile the build kernels, so that the time of the next build excludes that."""
    build_dag(GraphSet.from_edges([], np.zeros(20)), k=0, merge="vertex", closure_labels=closure_labels, threads=2)


@dataclass
class _Shard:
    """One thread's range of vertices. The trees of those from `first_vertex` to `pending_offsets[0]` are in `table`."""

    table: NodeTable
    first_vertex: int
    pending_offsets: np.ndarray  # the vertex offsets of the groups that are not built yet


class _DagBuilder:
    """Builds one shard per thread, and merges the shards in vertex order."""

    def __init__(self, data: GraphSet, config: DagConfig, on_progress: Callable[[int], None]) -> None:
        self._data = data
        self._config = config
        self._on_progress = on_progress
        labels = data.vertex_features.labels
        if config.merge == "vertex":
            labels = np.arange(data.num_vertices, dtype=np.int32)
            labels.flags.writeable = False  # For a writable array, Numba would compile the kernel a second time.
        self._graph_arrays = data.edge_offsets, data.neighbours, labels, data.edge_features.labels
        self._closure_radix = closure.compute_radix(data, int(labels.max()) + 1) if config.closure_labels else None
        self._max_graph_size = int(np.diff(data.graph_offsets).max())
        self._roots = np.empty((data.num_vertices, len(config.pooled_depths)), np.int32)
        self._cancelled = Event()

    def build(self, thread_count: int) -> Dag:
        shards = self._split_into_shards(thread_count)
        if len(shards) > 1:
            self._build_shards_in_parallel(shards)

        # Merging in vertex order gives the node ids of a single-threaded build. Popping frees each merged table.
        table = shards[0].table
        max_size = self._config.max_dag_size
        while shards:
            shard = shards.pop(0)
            if shard.table is not table:
                built_roots = self._roots[shard.first_vertex : shard.pending_offsets[0]]
                built_roots[:] = table.merge_table(shard.table)[built_roots]
                shard.table = table
            self._build_shard(shard, max_size)
            if table.size > max_size:
                raise TooLargeError(
                    f"The DAG of {self._data.name} at depth {self._config.depth}, k={self._config.k} has more than "
                    f"{max_size:,} nodes and edges. Lower depth or k, or raise max_dag_size if you have the memory."
                )
        return self._create_dag(table)

    def _split_into_shards(self, shard_count: int) -> list[_Shard]:
        """Split the vertices into at most `shard_count` ranges with about the same number of vertices plus arcs."""
        if self._config.effective_k == self._config.depth and not self._config.closure_labels:
            # Unpruned subtrees with plain labels do not depend on the root, so one search serves a whole graph.
            group_offsets = self._data.graph_offsets.copy()
        else:
            group_offsets = np.arange(self._data.num_vertices + 1)
        cumulative_work = self._data.edge_offsets[group_offsets] + group_offsets
        work_bounds = np.linspace(0, cumulative_work[-1], shard_count + 1)
        shards = []
        for start, stop in pairwise(np.unique(np.searchsorted(cumulative_work, work_bounds))):
            offsets = group_offsets[start : stop + 1]
            shards.append(_Shard(NodeTable(int(offsets[-1] - offsets[0])), int(offsets[0]), offsets))
        return shards

    def _build_shards_in_parallel(self, shards: list[_Shard]) -> None:
        """Build each shard up to its share of `max_dag_size`, which bounds memory. `build` completes the rest."""
        build_shard = partial(self._build_shard, max_size=self._config.max_dag_size // len(shards))
        with ThreadPoolExecutor(len(shards)) as pool:
            try:
                list(pool.map(build_shard, shards))
            except BaseException:
                self._cancelled.set()
                raise

    def _build_shard(self, shard: _Shard, max_size: int) -> None:
        """Build the shard's pending trees, until they are done or its table exceeds `max_size`."""
        depth = self._config.depth
        k = self._config.effective_k
        is_table_full = False
        while len(shard.pending_offsets) > 1 and shard.table.size <= max_size and not self._cancelled.is_set():
            if is_table_full:
                shard.table.grow_capacity()
            scratch = build_kernels.allocate_scratch(self._data.num_vertices, self._max_graph_size, depth, k)
            done_count, is_table_full = build_kernels.build_trees(
                shard.table.arrays,
                self._graph_arrays,
                shard.pending_offsets,
                depth,
                k,
                self._closure_radix,
                scratch,
                self._roots,
            )
            self._on_progress(int(shard.pending_offsets[done_count] - shard.pending_offsets[0]))
            shard.pending_offsets = shard.pending_offsets[done_count:]

    def _create_dag(self, table: NodeTable) -> Dag:
        keys = table.keys[: table.num_edges]
        children = (keys >> 32).astype(np.int32)
        edge_labels = keys.astype(np.int32)  # the low 32 bits
        offsets = table.offsets[: table.num_nodes + 1].copy()
        labels = table.labels[: table.num_nodes]
        if self._closure_radix is not None:
            labels, pair_codes = np.divmod(labels, self._closure_radix**2)
        labels = labels.astype(np.int32)  # with merge="vertex", these are vertex indices
        if self._config.levels == "top-down":
            node_graphs = self._data.get_vertex_graphs(labels)
            levels = _assign_top_down_levels(offsets, children, node_graphs)
        else:
            levels = table.heights[: table.num_nodes].copy()
        if self._config.merge == "vertex":
            labels = self._data.vertex_features.labels[labels]
        vertex_labels = closures = None
        if self._closure_radix is not None:
            labels, vertex_labels, closures = closure.index_combinations(labels, pair_codes, self._closure_radix)
        arrays = labels, levels, offsets, children, edge_labels, self._roots, vertex_labels, closures
        return Dag(self._data, self._config, *arrays)


@njit(cache=True)
def _assign_top_down_levels(offsets: np.ndarray, children: np.ndarray, node_graphs: np.ndarray) -> np.ndarray:
    """Assign each inner node to the level below its lowest parent, and each leaf to level 0.

    A node without a parent is on the top level of its graph's DAG. Children must have smaller ids than their parents.
    """
    node_depths = np.zeros(len(node_graphs), np.int32)  # the longest path from a node without a parent
    top_levels = np.zeros(node_graphs.max() + 1, np.int32)
    for node in range(len(node_depths) - 1, -1, -1):
        graph = node_graphs[node]
        top_levels[graph] = max(top_levels[graph], node_depths[node])
        for child in children[offsets[node] : offsets[node + 1]]:
            node_depths[child] = max(node_depths[child], node_depths[node] + 1)
    levels = np.zeros_like(node_depths)
    for node in range(len(levels)):
        if offsets[node + 1] > offsets[node]:
            levels[node] = top_levels[node_graphs[node]] - node_depths[node]
    return levels
