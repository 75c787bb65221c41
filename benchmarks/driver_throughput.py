"""The number of trials that the driver can record per second, which limits the useful size of a cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

import ntbench
from benchmarks.measurement import Row, run_in_worker
from ntbench.data.tasks.task import Task
from ntbench.experiment.runner.study import Study
from ntbench.experiment.runner.tracker import MlflowTracker
from ntbench.models.core.model import FitContext, Weights

_EPOCHS = 100
_TRIAL_COUNT = 20


class StubParams(ntbench.ModelParams):
    size: float = 0.5


class StubModel(ntbench.Model[StubParams, np.ndarray]):
    """Reports a learning curve without training, so that the driver is the bottleneck."""

    Params = StubParams

    def prepare(self, graphs: ntbench.GraphSet, structure: None) -> np.ndarray:
        return np.add.reduceat(graphs.vertex_features.labels, graphs.graph_offsets[:-1])

    def fit(
        self, prepared: np.ndarray, params: StubParams, context: FitContext, on_epoch: Callable[[ntbench.Epoch], None]
    ) -> ntbench.Fitted:
        for epoch in range(1, context.epochs + 1):
            on_epoch(ntbench.Epoch(1 / epoch, 1 / epoch, 0.5))
        return ntbench.Fitted(weights={}, epoch=context.epochs, parameters=0)

    def predict(
        self, prepared: np.ndarray, params: StubParams, weights: Weights, task: Task, items: np.ndarray
    ) -> np.ndarray:
        return np.cos(prepared[items, None] + np.arange(task.num_classes))


def measure_driver_throughput() -> list[Row]:
    """Time the driver on ten folds of 20 trials that only report a curve of 100 epochs, with one Dask worker."""
    return [run_in_worker(_measure_search)]


def _measure_search() -> Row:
    # Deferred, because only this section needs the `cluster` extra.
    from distributed import Client

    from ntbench.experiment.execution import dask_pool

    ntbench.register_model("stub", baseline=None, space={"size": {"low": 0.0, "high": 1.0}})(StubModel)
    with (
        _record_durations(Study, "record_result") as result_durations,
        _record_durations(MlflowTracker, "log_next") as logging_durations,
        _record_durations(dask_pool, "serialize_job") as serialization_durations,
        TemporaryDirectory() as workspace,
        Client(processes=False, threads_per_worker=1, dashboard_address=None) as client,
    ):
        ntbench.tune(
            "CSL", models="stub", trials=_TRIAL_COUNT, epochs=_EPOCHS, repeats=1, scheduler=client, workspace=workspace
        )
    job_count = len(serialization_durations)
    recording_seconds = sum(result_durations) + sum(serialization_durations)
    logging_seconds = sum(logging_durations[1:])  # The first call opens MLflow.
    if logging_seconds == 0:
        raise AssertionError("MlflowTracker.log_next was called only once, so no logged run was timed.")
    return {
        "trials/s, record only": job_count / recording_seconds,
        "trials/s, record and MLflow": job_count / (recording_seconds + logging_seconds),
    }


@contextmanager
def _record_durations(owner: object, function_name: str) -> Iterator[list[float]]:
    """Yield a list that receives the seconds of each call of the function. Raise an AssertionError if it has none."""
    function = getattr(owner, function_name)
    durations: list[float] = []

    def call_and_time(*args: Any, **kwargs: Any) -> Any:
        start_time = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            durations.append(time.perf_counter() - start_time)

    with patch.object(owner, function_name, call_and_time):
        yield durations
    if not durations:
        raise AssertionError(f"{function_name} of {owner} was never called, so it was not timed.")
