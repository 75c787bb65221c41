"""Time and memory on large datasets, and on DAGs that exceed the size limit."""

import math
import time
from functools import partial

import networkx as nx
import numpy as np

from benchmarks.inputs import make_fit_context, make_synthetic_dataset
from benchmarks.measurement import Row, get_peak_memory_gb, run_in_worker, time_call
from ntbench import GraphSet, build_dag, load_dataset
from ntbench.errors import TooLargeError
from ntbench.models.plugins.registry import find_model
from ntbench.trees.build import load_kernels

_GRAPH_COUNTS = (1_000, 10_000, 100_000)
_REDRAWN_LABEL_FRACTION = 0.1
_SIZE_LIMIT_CASES = [  # (title, graph generator, depth, k)
    ("random, 5,000 vertices of degree 20", partial(nx.gnm_random_graph, 5_000, 50_000), 6, 2),
    ("attachment, 50,000 vertices", partial(nx.barabasi_albert_graph, 50_000, 3), 5, 1),
    ("dense, 1,000 vertices of degree 500", partial(nx.gnp_random_graph, 1_000, 0.5), 4, 1),
]


def measure_scaling() -> list[Row]:
    """Time one worker at depth 5, k=1 and readout=all, on copies of NCI1 with a tenth of the labels redrawn."""
    return [run_in_worker(_measure_dataset, _replicate_nci1(graph_count)) for graph_count in _GRAPH_COUNTS]


def measure_size_limit() -> list[Row]:
    """Measure the time and memory until a build that exceeds the default size limit raises an error."""
    rows = []
    for title, generate_graph, depth, k in _SIZE_LIMIT_CASES:
        data = make_synthetic_dataset(title, [generate_graph(seed=0)])
        rows.append(run_in_worker(_measure_rejected_build, data, depth, k))
    return rows


def _replicate_nci1(graph_count: int) -> GraphSet:
    """Repeat the graphs of NCI1 up to `graph_count`. Some labels are redrawn, so that copies do not merge entirely."""
    original = load_dataset("NCI1")
    destinations = np.arange(original.num_vertices).repeat(np.diff(original.edge_offsets))
    original_arcs = np.column_stack([original.neighbours, destinations])
    graph_sizes = np.resize(np.diff(original.graph_offsets), graph_count)
    graph_index = np.arange(graph_count).repeat(graph_sizes)
    vertex_count = len(graph_index)

    copy_count = math.ceil(graph_count / len(original))
    arcs = np.concatenate([original_arcs + copy_index * original.num_vertices for copy_index in range(copy_count)])
    arcs = arcs[arcs[:, 0] < vertex_count]

    rng = np.random.default_rng(0)
    labels = np.resize(original.vertex_features.labels, vertex_count)
    is_redrawn = rng.random(vertex_count) < _REDRAWN_LABEL_FRACTION
    labels = np.where(is_redrawn, rng.permutation(labels), labels)
    return GraphSet.from_edges(arcs, graph_index, np.arange(graph_count) % 2, vertex_labels=labels)


def _measure_dataset(data: GraphSet) -> Row:
    _time_build_and_epoch(load_dataset("CSL"))  # This warm-up loads the Numba kernels.
    return _time_build_and_epoch(data) | {"peak GB": get_peak_memory_gb()}


def _time_build_and_epoch(data: GraphSet) -> Row:
    model = find_model("dag-mlp")
    params = model.Params.parse({"depth": 5, "k": 1, "readout": "all"})
    start_time = time.perf_counter()
    dag = model.prepare(data, model.structure(params))
    build_seconds = time.perf_counter() - start_time

    train_graphs, validation_graphs = np.split(np.arange(len(data)), [len(data) * 9 // 10])
    context = make_fit_context(data, train_graphs, validation_graphs, epochs=1)
    epoch_seconds = time_call(lambda: model.fit(dag, params, context, on_epoch=lambda epoch: None))
    return {
        "graphs": len(data),
        "nodes + edges": dag.num_nodes + dag.num_edges,
        "build s": build_seconds,
        "epoch s": epoch_seconds,
    }


def _measure_rejected_build(data: GraphSet, depth: int, k: int) -> Row:
    load_kernels()
    start_time = time.perf_counter()
    try:
        build_dag(data, depth=depth, k=k, threads=2)
    except TooLargeError:
        seconds = time.perf_counter() - start_time
        return {"graph": data.name, "depth": depth, "k": k, "seconds": seconds, "peak GB": get_peak_memory_gb()}
    raise AssertionError(f"Expected a TooLargeError for '{data.name}' at depth={depth}, k={k}.")
