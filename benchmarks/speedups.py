"""The DAG build compared with plain Python, and a training epoch compared with stock DGL GIN."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from benchmarks.inputs import TU_DATASETS, make_synthetic_dataset, split_batches
from benchmarks.measurement import Row, add_mean_row, format_overrides, run_in_worker, time_interleaved
from benchmarks.python_baseline import convert_to_lists, count_dag_size
from benchmarks.stock_gin import LayerFactory, StockTrainer
from benchmarks.trainer import NetworkTrainer
from ntbench import GraphSet, build_dag, load_dataset
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS

type Variants = Mapping[str, tuple[str, dict[str, Any]]]  # (model name, overrides), by column title

_TRAINING_VARIANTS: Variants = {
    "k=0 last": ("dag-mlp", {"k": 0, "readout": "last"}),
    "k=1 all": ("dag-mlp", {"k": 1, "readout": "all"}),
    "gin": ("gin", {"readout": "last"}),
}
_DEPTH = 5
_WIDTH = 64
_BATCH_SIZE = 32
_SYNTHETIC_GRAPH_COUNT = 256


def measure_build() -> list[Row]:
    """Time the DAG build at depth 5 and k=1 on two threads, against plain Python."""
    rows = []
    for name in TU_DATASETS:
        data = load_dataset(name, "labels")
        rows.append({"data": name} | _compare_builds(data, depth=_DEPTH, k=1, round_count=5))
    return add_mean_row(rows)


def measure_training() -> list[Row]:
    """Time epochs, including collation, at depth 5, width 64 and batch size 32 on one thread, against stock DGL GIN."""
    rows = []
    for name in TU_DATASETS:
        data = load_dataset(name, "labels")
        rows.append({"data": name} | run_in_worker(compare_epochs, data, _TRAINING_VARIANTS, round_count=7))
    return add_mean_row(rows)


def measure_untuned_inputs() -> list[Row]:
    """Time the build and an epoch on other inputs. Defaults: readout=last, depth=5, k=1, width=64, batch_size=32."""
    rows = []
    for data, overrides in _iter_untuned_cases():
        row = {"data": f"{data.name}, {format_overrides(overrides)}"}
        rows.append(row | _measure_untuned_case(data, **overrides))
    return rows


def compare_epochs(
    data: GraphSet,
    variants: Variants,
    *,
    round_count: int,
    stock_layer: LayerFactory | None = None,
    depth: int = _DEPTH,
    width: int = _WIDTH,
    batch_size: int = _BATCH_SIZE,
) -> Row:
    """Return the epoch time of the stock network, and the speedup of each variant as a plain network."""
    stock_trainer = StockTrainer(data, depth, width, batch_size, stock_layer)
    shared_overrides = {"depth": depth, "width": width, "batch_size": batch_size}
    rng = np.random.default_rng(0)

    def train_shuffled_epoch(trainer: StockTrainer | NetworkTrainer) -> None:
        trainer.train_epoch(split_batches(rng.permutation(len(data)), batch_size))

    with deterministic_context(0, "cpu"):
        trainers: list[StockTrainer | NetworkTrainer] = [stock_trainer]
        for model_name, overrides in variants.values():
            trainers.append(NetworkTrainer(data, model_name, PLAIN_NETWORK_PARAMS | overrides | shared_overrides))
        epoch_functions = [partial(train_shuffled_epoch, trainer) for trainer in trainers]
        stock_seconds, *variant_seconds = time_interleaved(*epoch_functions, round_count=round_count)

    row = {"stock GIN ms/epoch": 1e3 * stock_seconds}
    for title, seconds in zip(variants, variant_seconds, strict=True):
        row[f"{title} speedup"] = stock_seconds / seconds
    return row


def _compare_builds(data: GraphSet, depth: int, k: int, round_count: int) -> Row:
    """Time both builds. Raise an AssertionError if their DAGs differ in size."""
    graphs = convert_to_lists(data)
    dag_sizes = set()

    def build_with_python() -> None:
        dag_sizes.add(count_dag_size(graphs, depth, k))

    def build_with_ntbench() -> None:
        dag = build_dag(data, depth=depth, k=k, threads=2)
        dag_sizes.add((dag.num_nodes, dag.num_edges))

    python_seconds, ntbench_seconds = time_interleaved(build_with_python, build_with_ntbench, round_count=round_count)
    if len(dag_sizes) != 1:
        raise AssertionError(f"The builds of {data.name} differ in (node_count, edge_count): {dag_sizes}.")
    return {
        "plain Python ms": 1e3 * python_seconds,
        "ntbench ms": 1e3 * ntbench_seconds,
        "build speedup": python_seconds / ntbench_seconds,
    }


def _iter_untuned_cases() -> Iterator[tuple[GraphSet, dict[str, int]]]:
    """Yield `(data, overrides)`. The catalog's datasets have their default features."""
    seeds = range(_SYNTHETIC_GRAPH_COUNT)
    datasets = [load_dataset(name) for name in ("Mutagenicity", "MSRC_21", "Letter-high")]
    datasets.append(make_synthetic_dataset("grids", (nx.grid_2d_graph(4 + seed % 7, 4 + seed % 9) for seed in seeds)))
    datasets.append(make_synthetic_dataset("attachment", (nx.barabasi_albert_graph(50, 2, seed) for seed in seeds)))
    for data in datasets:
        yield data, {"k": 0}
        yield data, {"k": 1}
    for overrides in ({"depth": 8}, {"k": 2}, {"width": 256}, {"batch_size": 256}):
        yield load_dataset("NCI1"), overrides
    for overrides in ({"k": 0}, {"k": 1}, {"depth": 8, "k": 2}):
        yield load_dataset("ENZYMES"), overrides


def _measure_untuned_case(
    data: GraphSet, k: int = 1, depth: int = _DEPTH, width: int = _WIDTH, batch_size: int = _BATCH_SIZE
) -> Row:
    variants = {"epoch": ("dag-mlp", {"k": k})}
    epoch_row = run_in_worker(
        compare_epochs, data, variants, round_count=2, depth=depth, width=width, batch_size=batch_size
    )
    build_row = _compare_builds(data, depth, k, round_count=1)
    return {
        "build speedup": build_row["build speedup"],
        "epoch speedup": epoch_row["epoch speedup"],
        "rows per GIN row": _compute_row_ratio(data, depth, k, batch_size),
    }


def _compute_row_ratio(data: GraphSet, depth: int, k: int, batch_size: int) -> float:
    """Return the number of rows that the level MLPs process in an epoch, divided by the number for GIN."""
    dag = build_dag(data, depth=depth, k=k)
    shuffled_graphs = np.random.default_rng(0).permutation(len(data))
    row_count = 0
    for graphs in split_batches(shuffled_graphs, batch_size):
        batch = dag.heterograph(graphs)
        row_count += sum(batch.num_nodes(f"nodes_{level}") for level in range(1, depth + 1))
    return row_count / (depth * data.num_vertices)
