"""Loading a user's files, and vertex classification on one large graph."""

import gzip
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import networkx as nx
import numpy as np

import ntbench
from benchmarks.inputs import make_fit_context
from benchmarks.measurement import Row, get_peak_memory_gb, run_in_worker, time_call
from ntbench.data.splitting.partition import make_partition
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model

_MEAN_DEGREE = 10
_VERTICES_PER_GRAPH = 50
_EDGES_PER_GRAPH = _VERTICES_PER_GRAPH * _MEAN_DEGREE // 2
_GZIP_MEMBER_BYTES = 2**24

_SINGLE_GRAPH_SIZES = (30_000, 300_000)
_SINGLE_GRAPH_MODELS: dict[str, dict[str, int]] = {"dag-mlp": {"k": 0}, "gin": {}, "gcn": {}}  # overrides, by model
_BATCH_SIZE = 256
_BATCH_COUNT = 20


class _LoadingCase(NamedTuple):
    title: str
    write_files: Callable[[Path, int], None]
    size: int  # the second argument of `write_files`
    is_valid: bool = True


def measure_loading() -> list[Row]:
    """Time loading a dataset and making its ten folds, in a new process, and measure that process's peak memory."""
    rows = [{"data": "NCI1"} | run_in_worker(_measure_source, "NCI1", is_valid=True)]
    for case in _LOADING_CASES:
        with TemporaryDirectory() as directory:
            case.write_files(Path(directory), case.size)
            rows.append({"data": case.title} | run_in_worker(_measure_source, directory, case.is_valid))
    return rows


def measure_single_graph() -> list[Row]:
    """Time a training step on 256 roots in a random graph of mean degree 10, at depth 2 and k=0."""
    rows = []
    for vertex_count in _SINGLE_GRAPH_SIZES:
        row: Row = {"vertices": vertex_count}
        for model_name in _SINGLE_GRAPH_MODELS:
            row[f"{model_name} ms"] = 1e3 * run_in_worker(_time_vertex_step, model_name, vertex_count)
        rows.append(row)
    return rows


def _measure_source(source: str, is_valid: bool) -> Row:
    """Load `source`, which must raise an NtbenchError if and only if `is_valid` is False."""
    ntbench.load_dataset("CSL")  # This warm-up triggers the lazy imports.
    start_time = time.perf_counter()
    try:
        data = ntbench.load_dataset(source)
    except ntbench.NtbenchError:
        if is_valid:
            raise
        return {"load s": time.perf_counter() - start_time, "peak GB": get_peak_memory_gb()}
    load_seconds = time.perf_counter() - start_time
    if not is_valid:
        raise AssertionError(f"Expected an NtbenchError from loading {source}.")
    fold_seconds = time_call(
        partial(make_partition, data, splits_path=None, requested_fold_count=None, default_fold_count=10, seed=0)
    )
    return {"load s": load_seconds, "ten folds s": fold_seconds, "peak GB": get_peak_memory_gb()}


def _time_vertex_step(model_name: str, vertex_count: int) -> float:
    """Return the mean seconds per step, excluding the first epoch."""
    rng = np.random.default_rng(0)
    edges = rng.integers(vertex_count, size=(vertex_count * _MEAN_DEGREE // 2, 2))
    classes = rng.integers(5, size=vertex_count)
    attributes = rng.normal(size=(vertex_count, 32))
    data = ntbench.GraphSet.from_edges(
        edges, np.zeros(vertex_count), classes, level="vertex", vertex_attributes=attributes, directed=False
    )
    model = find_model(model_name)
    params = model.Params.parse({"depth": 2, "batch_size": _BATCH_SIZE} | _SINGLE_GRAPH_MODELS[model_name])
    train_vertices = np.arange(_BATCH_COUNT * _BATCH_SIZE)
    validation_vertices = np.array([vertex_count - 1])
    context = make_fit_context(data, train_vertices, validation_vertices, epochs=3)
    prepared = preprocess(model, data, params)
    epoch_end_times: list[float] = []
    model.fit(prepared, params, context, on_epoch=lambda epoch: epoch_end_times.append(time.perf_counter()))
    return float(np.diff(epoch_end_times).mean()) / _BATCH_COUNT


def _generate_random_graphs(edge_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `(graph_index, edges)`: the graph of each vertex, and [edge_count, 2] random edges within the graphs."""
    vertex_count = edge_count * 2 // _MEAN_DEGREE
    graph_index = np.arange(vertex_count) // _VERTICES_PER_GRAPH
    sources, offsets = np.random.default_rng(0).integers(vertex_count, size=(edge_count, 2)).T
    destinations = graph_index[sources] * _VERTICES_PER_GRAPH + offsets % _VERTICES_PER_GRAPH
    return graph_index, np.column_stack([sources, destinations])


def _write_tables(directory: Path, edge_count: int) -> None:
    graph_index, edges = _generate_random_graphs(edge_count)
    vertex_lines = (
        f"g{graph},v{vertex},{'CNO'[vertex % 3]},{vertex / 7:.3f},{graph % 2}\n"
        for vertex, graph in enumerate(graph_index.tolist())
    )
    edge_lines = (f"v{source},v{destination}\n" for source, destination in edges.tolist())
    (directory / "nodes.csv").write_text("graph,id,kind,size,class\n" + "".join(vertex_lines))
    (directory / "edges.csv").write_text("source,target\n" + "".join(edge_lines))


def _write_tu(directory: Path, edge_count: int) -> None:
    graph_index, edges = _generate_random_graphs(edge_count)
    arcs = np.concatenate([edges, edges[:, ::-1]])
    save_integers = partial(np.savetxt, fmt="%d", delimiter=", ")
    save_integers(directory / "X_A.txt", arcs + 1)
    save_integers(directory / "X_graph_indicator.txt", graph_index + 1)
    save_integers(directory / "X_graph_labels.txt", np.unique(graph_index) % 2)


def _write_graph6(directory: Path, edge_count: int) -> None:
    graph = nx.gnm_random_graph(_VERTICES_PER_GRAPH, _EDGES_PER_GRAPH, seed=0)
    encoded_graph = nx.to_graph6_bytes(graph, header=False).decode().strip()
    lines = (f"{encoded_graph} {index % 2}\n" for index in range(edge_count // _EDGES_PER_GRAPH))
    (directory / "x.g6").write_text("".join(lines))


def _write_smiles(directory: Path, molecule_count: int) -> None:
    """Write the molecules of BACE, repeated up to `molecule_count`."""
    bace_smiles = ntbench.load_dataset("BACE").smiles
    assert bace_smiles is not None
    molecules = islice(cycle(bace_smiles), molecule_count)
    lines = (f"{smiles},{index / 7}\n" for index, smiles in enumerate(molecules))
    (directory / "x.csv").write_text("smiles,y\n" + "".join(lines))


def _write_oversized_gzip(directory: Path, decompressed_bytes: int) -> None:
    member = gzip.compress(b"\n" * _GZIP_MEMBER_BYTES)
    (directory / "x.g6.gz").write_bytes(member * (decompressed_bytes // _GZIP_MEMBER_BYTES))


_LOADING_CASES = [
    _LoadingCase("tables, 100,000 edges", _write_tables, 100_000),
    _LoadingCase("tables, 1,000,000 edges", _write_tables, 1_000_000),
    _LoadingCase("tables, 10,000,000 edges", _write_tables, 10_000_000),
    _LoadingCase("TU, 100,000 edges", _write_tu, 100_000),
    _LoadingCase("TU, 1,000,000 edges", _write_tu, 1_000_000),
    _LoadingCase("graph6, 100,000 edges", _write_graph6, 100_000),
    _LoadingCase("graph6, 1,000,000 edges", _write_graph6, 1_000_000),
    _LoadingCase("gzip of 2 GiB, rejected", _write_oversized_gzip, 2**31, is_valid=False),
    _LoadingCase("SMILES, 10,000 molecules", _write_smiles, 10_000),
    _LoadingCase("SMILES, 100,000 molecules", _write_smiles, 100_000),
]
