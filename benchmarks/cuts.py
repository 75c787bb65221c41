"""The accuracy of networks at detecting cut vertices and cut edges.

Cuts are rare, so a graph counts as correct only if all of its vertices or edges are classified correctly.
"""

from collections.abc import Iterator
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import ntbench
from benchmarks.inputs import get_targets
from benchmarks.measurement import Row
from ntbench.data.generators.cuts import generate_cut_graphs
from ntbench.data.splitting.partition import make_partition
from ntbench.experiment.storage.record_reader import read_arrays
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS

_DATASETS = {"vertices": "CutVertices", "edges": "CutEdges"}  # by the key of the test items in a stored fit
_EPOCHS = 50
_SHARED_OVERRIDES = PLAIN_NETWORK_PARAMS | {"width": 32, "lr": 0.003, "batch_size": 16, "depth": 8, "readout": "all"}
_EXPERIMENTS: list[tuple[list[str], dict[str, Any]]] = [  # (model names, overrides)
    (["ppgn", "graphormer-gd"], {"depth": 4}),  # One layer of these models spans the whole graph.
    (["delta-lgnn", "ign", "sun", "dss-gnn", "ds-gnn", "gnn-ak", "id-gnn", "de-gnn", "marked-dag-mlp", "k-gnn"], {}),
    (["dag-mlp", "gin", "graphsnn"], {}),
    (["gnn-ak"], {"depth": 2, "inner": 4, "hops": 8}),
    (["gin"], {"counts": "all"}),
    (["graphormer-gd"], {"depth": 4, "resistance": False}),
]


def measure_cut_detection() -> list[Row]:
    """Measure average precision, and the graphs without an error among all test graphs and the WL pairs, in percent."""
    rows: dict[str, Row] = {}
    for item_key, dataset_name in _DATASETS.items():
        for title, scores in _iter_scores(ntbench.load_dataset(dataset_name), item_key):
            row = rows.setdefault(title, {"model": title})
            for metric, score in scores.items():
                row[f"{item_key} {metric}"] = 100 * score
    return list(rows.values())


def _iter_scores(data: ntbench.GraphSet, item_key: str) -> Iterator[tuple[str, dict[str, float]]]:
    """Yield `(title, scores)` for a constant prediction, and then for each model."""
    (fold,) = make_partition(data, splits_path=None, requested_fold_count=None, default_fold_count=1, seed=0).folds
    positive_rate = get_targets(data)[fold.test].mean()
    yield "always predict no cut", {"AP": positive_rate} | _score_graphs(data, fold.test, np.zeros_like(fold.test))

    for model_names, overrides in _EXPERIMENTS:
        title_suffix = "".join(f" {name}={value}" for name, value in overrides.items() if name != "depth")
        with TemporaryDirectory() as workspace:
            result = ntbench.train(
                data,
                models=model_names,
                set=_SHARED_OVERRIDES | overrides,
                no_baseline=True,
                epochs=_EPOCHS,
                repeats=1,
                workspace=workspace,
            )
            for model_name in model_names:
                (fit_path,) = result.folder.glob(f"fits/{model_name}/fold-0/*.npz")
                arrays = read_arrays(fit_path)
                graph_scores = _score_graphs(data, arrays[item_key], arrays["predictions"].argmax(axis=1))
                yield model_name + title_suffix, {"AP": result.models[model_name].mean} | graph_scores


def _score_graphs(data: ntbench.GraphSet, items: np.ndarray, predicted_classes: np.ndarray) -> dict[str, float]:
    """Return the fraction of graphs without an error, among all graphs of `items` and among those in WL pairs.

    A graph is in a WL pair if the Weisfeiler-Leman test cannot distinguish it from one with another number of cuts.
    """
    targets = get_targets(data)
    item_graphs = data.get_item_graphs(items)
    error_counts = np.bincount(item_graphs, weights=predicted_classes != targets[items])
    cut_counts = np.bincount(data.get_item_graphs(np.arange(data.num_items)), weights=targets)
    groups = np.array([graph.group for graph in generate_cut_graphs()])
    test_graphs = np.unique(item_graphs)
    paired_graphs = [graph for graph in test_graphs if (cut_counts[groups == groups[graph]] != cut_counts[graph]).any()]
    return {
        "all graphs": float(np.mean(error_counts[test_graphs] == 0)),
        "WL pairs": float(np.mean(error_counts[paired_graphs] == 0)),
    }
