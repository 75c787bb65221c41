"""The cost of every built-in model, and the speedup of stock DGL layers on trees."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import ntbench
from benchmarks.inputs import TU_DATASETS, get_targets, make_fit_context
from benchmarks.measurement import Row, add_mean_row, get_peak_memory_gb, run_in_worker, time_call
from benchmarks.speedups import compare_epochs
from benchmarks.stock_gin import LayerFactory
from ntbench.backend import dgl
from ntbench.data.splitting.kfold import make_stratified_folds
from ntbench.experiment.execution.jobs import FitJob, FitOutput
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.models.core.model import Model
from ntbench.models.higher_order.model import HigherOrderModel
from ntbench.models.plugins.registry import find_model

_STOCK_LAYERS: dict[str, LayerFactory] = {
    "SAGEConv": lambda width: dgl.nn.SAGEConv(width, width, "mean"),
    "GATConv": lambda width: dgl.nn.GATConv(width, width // 4, 4, residual=True, allow_zero_in_degree=True),
    "EdgeConv": lambda width: dgl.nn.EdgeConv(width, width, allow_zero_in_degree=True),
}
_DATASETS = ("MUTAG", "NCI1", "PROTEINS", "IMDB-BINARY")
_HIGHER_ORDER_DATASETS = ("MUTAG", "ENZYMES")
_EPOCHS = 3


def measure_stock_layers() -> list[Row]:
    """Time epochs of a DGL layer on trees (k=0, readout=last), against that layer, BatchNorm and ReLU in stock DGL."""
    return add_mean_row([{"data": name} | run_in_worker(_compare_stock_layers, name) for name in TU_DATASETS])


def measure_models() -> list[Row]:
    """Measure seconds of preparation + seconds per epoch with validation, on one fold at each model's defaults."""
    models = [model for model in ntbench.list_models(installed=False) if not isinstance(model, HigherOrderModel)]
    return run_in_worker(lambda: [_measure_model(model, _DATASETS) for model in models])


def measure_higher_order_models() -> list[Row]:
    """Measure seconds of preparation + seconds per epoch, and peak memory, with each network in a new process."""
    models = [find_model("gin"), find_model("dag-mlp"), *list_higher_order_models()]
    return [run_in_worker(_measure_model_with_memory, model) for model in models]


def list_higher_order_models() -> list[Model]:
    """Return the built-in higher-order networks."""
    return [model for model in ntbench.list_models(installed=False) if isinstance(model, HigherOrderModel)]


def _compare_stock_layers(dataset_name: str) -> Row:
    data = ntbench.load_dataset(dataset_name, "labels")
    row = {}
    for layer_name, layer_factory in _STOCK_LAYERS.items():
        ntbench.register_backbone(layer_name)(layer_factory)
        variants = {layer_name: (f"dag-{layer_name}", {"k": 0})}
        column = f"{layer_name} speedup"
        row[column] = compare_epochs(data, variants, round_count=3, stock_layer=layer_factory)[column]
    return row


def _measure_model_with_memory(model: Model) -> Row:
    return _measure_model(model, _HIGHER_ORDER_DATASETS) | {"peak GB": get_peak_memory_gb()}


def _measure_model(model: Model, dataset_names: Sequence[str]) -> Row:
    _time_fit(model, dataset_names[0])  # This warm-up loads the Numba kernels.
    row = {"model": model.name}
    for name in dataset_names:
        preparation_seconds, epoch_seconds = _time_fit(model, name)
        row[name] = f"{preparation_seconds:.2f} + {epoch_seconds:.3f}"
    return row


def _time_fit(model: Model, dataset_name: str) -> tuple[float, float]:
    """Fit `model` on the first of ten folds. Return `(preparation_seconds, seconds_per_epoch)`."""
    data = ntbench.load_dataset(dataset_name, "labels")
    params = model.Params()
    worker = WorkerContext(data.without_targets())
    preparation_seconds = time_call(partial(worker.get_prepared, model, params))

    fold = make_stratified_folds(get_targets(data), fold_count=10, seed=0)[0]
    context = make_fit_context(data, fold.train, fold.validation, _EPOCHS)
    job = FitJob(model, context, params.model_dump(), repeat=0, test_items=np.arange(1))
    output = job(worker)
    if not isinstance(output, FitOutput):
        raise AssertionError(f"The fit of {model.name} on {dataset_name} failed: {output.reason}")
    return preparation_seconds, output.run.seconds_per_epoch
