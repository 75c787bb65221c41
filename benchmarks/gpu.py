"""Training, searching and cross-validating on one GPU, against stock PyTorch Geometric and against two CPU cores."""

import math
import time
from collections.abc import Callable
from functools import cache, partial, wraps
from importlib.util import find_spec
from statistics import fmean, median, stdev
from tempfile import TemporaryDirectory

import numpy as np
import torch

import ntbench
from benchmarks.inputs import make_fit_context, make_random_fold
from benchmarks.measurement import NTBENCH_COMMAND, Row, run_in_worker, time_command, time_interleaved
from ntbench.data.graphs.folds import Fold
from ntbench.experiment.results.result import Result
from ntbench.models.core.params import NetworkParams
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model

_DEVICE = "cuda:0"
_DATASETS = ("NCI1", "Mutagenicity")
_MODELS = ("dag-mlp", "gin")
_EPOCH_COUNT = 20
_CPU_WORKER_COUNT = 2


def _skip_without_gpu(measure: Callable[[], list[Row]]) -> Callable[[], list[Row]]:
    @wraps(measure)
    def measure_or_skip() -> list[Row]:
        if torch.cuda.is_available() and find_spec("torch_geometric"):
            return measure()
        return [{"skipped": "This section needs a CUDA device and torch_geometric."}]

    return measure_or_skip


@_skip_without_gpu
def measure_gpu_training() -> list[Row]:
    """Measure the steps per second of one training run at the defaults. Only ntbench's include validation."""
    rows = []
    for dataset_name in _DATASETS:
        stock_rate, resident_rate = _get_stock_rates(dataset_name)
        row: Row = {"data": dataset_name, "PyG GIN": stock_rate, "PyG GIN, batches on the GPU": resident_rate}
        for model_name in _MODELS:
            rate = run_in_worker(_measure_step_rate, dataset_name, model_name)
            row |= {model_name: rate, f"{model_name} speedup": rate / stock_rate}
        rows.append(row)
    return rows


@_skip_without_gpu
def measure_gpu_search() -> list[Row]:
    """Time the default `tune NCI1` from process start to exit. Steps are counted at PyG's batch size, the default."""
    seconds, result = _run_on_gpu("tune", "NCI1")
    step_count = _count_epochs(result) * _count_steps_per_epoch(_make_fold(ntbench.load_dataset("NCI1")))
    stock_rate, _ = _get_stock_rates("NCI1")
    rate = step_count / seconds
    row: Row = {"data": "NCI1", "seconds": seconds, "steps": step_count, "steps/s": rate, "PyG GIN steps/s": stock_rate}
    return [row | {"speedup": rate / stock_rate}]


@_skip_without_gpu
def measure_gpu_folds() -> list[Row]:
    """Time the default `train`, against its epochs at the speed of two CPU workers. CPU scores are of one repeat."""
    rows = []
    for dataset_name in _DATASETS:
        gpu_seconds, gpu_result = _run_on_gpu("train", dataset_name)
        with TemporaryDirectory() as workspace:
            cpu_sample = ntbench.train(dataset_name, workspace=workspace, repeats=1, epochs=3, jobs=_CPU_WORKER_COUNT)
            cpu_result = ntbench.train(dataset_name, workspace=workspace, repeats=1)
        cpu_seconds = sum(
            len(fit.curve) * cpu_sample.models[name].seconds_per_epoch / _CPU_WORKER_COUNT
            for name in _MODELS
            for fit in gpu_result.models[name].fits
        )
        row: Row = {"data": dataset_name, "GPU s": gpu_seconds, "two cores s, estimated": cpu_seconds}
        row["speedup"] = cpu_seconds / gpu_seconds
        rows.append(row | {f"{name} %": _compare_scores(gpu_result, cpu_result, name) for name in _MODELS})
    return rows


def _make_fold(data: ntbench.GraphSet) -> Fold:
    """Return a fold with the sizes of ten-fold cross-validation."""
    return make_random_fold(len(data), 81 * len(data) // 100, 9 * len(data) // 100, seed=[0])


def _count_steps_per_epoch(fold: Fold) -> int:
    return math.ceil(len(fold.train) / NetworkParams().batch_size)


@cache
def _get_stock_rates(dataset_name: str) -> tuple[float, float]:
    return run_in_worker(_measure_stock_rates, dataset_name)


def _measure_stock_rates(dataset_name: str) -> tuple[float, float]:
    """Return the steps per second with a `DataLoader`, and with batches that were moved to the GPU beforehand."""
    from benchmarks.stock_pyg import StockPygTrainer

    data = ntbench.load_dataset(dataset_name)
    trainer = StockPygTrainer(data, _make_fold(data).train, _DEVICE)
    resident_batches = [batch.to(_DEVICE) for batch in trainer.loader]
    epoch_functions = [partial(trainer.train_epoch, batches) for batches in (trainer.loader, resident_batches)]
    loader_seconds, resident_seconds = time_interleaved(*epoch_functions, round_count=3)
    return len(resident_batches) / loader_seconds, len(resident_batches) / resident_seconds


def _measure_step_rate(dataset_name: str, model_name: str) -> float:
    """Return the steps per second of the median epoch. The first epoch, which records the steps, is not timed."""
    data = ntbench.load_dataset(dataset_name)
    fold = _make_fold(data)
    model = find_model(model_name)
    params = model.Params()
    context = make_fit_context(data, fold.train, fold.validation, _EPOCH_COUNT, _DEVICE)
    end_times: list[float] = []
    prepared = preprocess(model, data.without_targets(), params)
    model.fit(prepared, params, context, lambda epoch: end_times.append(time.perf_counter()))
    return _count_steps_per_epoch(fold) / median(np.diff(end_times))


def _run_on_gpu(command: str, dataset_name: str) -> tuple[float, Result]:
    """Return the wall time of the command with its defaults, and its result."""
    with TemporaryDirectory() as workspace:
        seconds, _ = time_command(
            *NTBENCH_COMMAND, command, dataset_name, "--device", _DEVICE, "--workspace", workspace
        )
        # The same call finds the finished experiment, and trains nothing.
        return seconds, getattr(ntbench, command)(dataset_name, device=_DEVICE, workspace=workspace)


def _count_epochs(result: Result) -> int:
    """Return the epochs of all trials and fits. A fit that reuses a trial has none."""
    epoch_count = 0
    for model in result.models.values():
        epoch_count += sum(trial.epochs for trial in model.trials)
        epoch_count += sum(len(fit.curve) for fit in model.fits if fit.reused_trial is None)
    return epoch_count


def _compare_scores(gpu_result: Result, cpu_result: Result, model_name: str) -> str:
    """Format both mean test scores, and the standard error of their difference over the folds."""
    gpu_scores, cpu_scores = (
        100 * np.array([fold.test for fold in result.models[model_name].folds]) for result in (gpu_result, cpu_result)
    )
    standard_error = stdev(gpu_scores - cpu_scores) / math.sqrt(len(gpu_scores))
    return f"GPU {fmean(gpu_scores):.1f}, CPU {fmean(cpu_scores):.1f}, SE {standard_error:.1f}"
