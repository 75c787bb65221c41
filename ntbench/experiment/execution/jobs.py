"""The jobs of an experiment, trials and fits.

Each job is a pure function of its fields and the graphs.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
from optuna import TrialPruned

from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task
from ntbench.errors import DivergedError, NtbenchError, TooLargeError
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.results.runs import Run, RunOutcome, RunState, Trial
from ntbench.experiment.search.halving import Pruner
from ntbench.experiment.search.selection import CurveKey, get_curve_key
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import FitContext, Fitted, Model, Weights
from ntbench.models.core.params import ModelParams
from ntbench.models.plugins.tracebacks import wrap_plugin_errors

_TRAINED_MASK_KEY = "ntbench.trained_columns"  # a key of the stored weights, if `Scorer.trained_mask` excludes a column
_STATE_BY_ERROR: dict[type[Exception], RunState] = {
    TrialPruned: "pruned",
    DivergedError: "diverged",
    TooLargeError: "too large",
}


@contextmanager
def isolate_plugin(model: Model, params: ModelParams, seed: int, device: str = "cpu") -> Iterator[None]:
    """If `model` is a plug-in, seed it, limit it to one thread, and convert its exceptions to PluginError.

    Built-in models seed themselves, but a plug-in may not.
    """
    if model.is_builtin:
        yield
        return
    hint = f"Its hyperparameters were {params}. With --jobs 1 it runs in this process, where a debugger can stop it."
    with (
        wrap_plugin_errors(f"Training {model.name}", hint, passthrough=(TrialPruned,)),
        deterministic_context(seed, device),
    ):
        yield


def predict_items(
    worker: WorkerContext,
    model: Model,
    params: ModelParams,
    weights: Weights,
    task: Task,
    items: np.ndarray,
    device: str = "cpu",
) -> np.ndarray:
    """Return predictions of shape `[item_count, output_count]`, or raise an NtbenchError.

    They are NaN in the target columns of which the fit had too few training values, and finite elsewhere.
    """
    expected_shape = (len(items), len(task.classes or task.columns))
    model_weights = dict(weights)
    is_trained = model_weights.pop(_TRAINED_MASK_KEY, np.ones(expected_shape[1], bool))
    with isolate_plugin(model, params, seed=0):
        prepared = worker.get_prepared(model, params)
    with isolate_plugin(model, params, seed=0, device=device):
        predictions = np.asarray(model.predict_on_device(prepared, params, model_weights, task, items, device))
    if predictions.shape != expected_shape:
        raise NtbenchError(
            f"The predictions of {model.name} should have shape {expected_shape}, not {predictions.shape}."
        )
    if not np.isfinite(predictions[:, is_trained]).all():
        raise NtbenchError(
            f"Some predictions of {model.name} are not finite. Check the features for extremely large values."
        )
    return predictions if is_trained.all() else np.where(is_trained, predictions, np.nan)


@dataclass(frozen=True, eq=False)
class TrialOutput:
    """The result of a `TrialJob`. It has `weights` only if the trial may become the first repeat."""

    trial: Trial
    weights: Weights | None = None


@dataclass(frozen=True, eq=False)
class TrialJob:
    """Trains one configuration of a search until it completes, fails or is pruned."""

    model: Model
    context: FitContext
    params: dict[str, Any]
    number: int
    pruner: Pruner
    min_key_for_weights: CurveKey | None = None  # The weights are returned if the curve's key reaches this.
    dataset_index: int = 0  # among the datasets that share the pool

    def __call__(self, worker: WorkerContext) -> TrialOutput:
        worker = worker.select_dataset(self.dataset_index)
        trainer = _Trainer(self.model, self.params)
        try:
            fitted = trainer.fit(worker, self.context, self.pruner.should_prune)
        except tuple(_STATE_BY_ERROR) as error:
            return TrialOutput(self._make_trial(trainer.summarize_run(), _make_outcome(error)))
        trial = self._make_trial(trainer.summarize_run(fitted), RunOutcome())
        min_key = self.min_key_for_weights
        returns_weights = min_key is not None and get_curve_key(trial.curve, self.context.task) >= min_key
        return TrialOutput(trial, fitted.weights if returns_weights else None)

    def make_crash_result(self, reason: str) -> TrialOutput:
        run = _Trainer(self.model, self.params).summarize_run()
        return TrialOutput(self._make_trial(run, RunOutcome(state="crashed", reason=reason)))

    def _make_trial(self, run: Run, outcome: RunOutcome) -> Trial:
        return Trial(**dict(run), **dict(outcome), number=self.number)


@dataclass(frozen=True, eq=False)
class FitOutput:
    """The result of a `FitJob` that completed."""

    run: Run
    weights: Weights
    predictions: np.ndarray  # [test_item_count, output_count]


@dataclass(frozen=True, eq=False)
class FitJob:
    """Trains one configuration without pruning, and predicts the test items. Only the driver has their targets."""

    model: Model
    context: FitContext
    params: dict[str, Any]
    repeat: int
    test_items: np.ndarray
    reused_output: TrialOutput | None = None  # a trial with the same context and weights, which replaces the training
    dataset_index: int = 0  # among the datasets that share the pool

    def __call__(self, worker: WorkerContext) -> FitOutput | RunOutcome:
        """Return a RunOutcome if the training diverged or was too large."""
        worker = worker.select_dataset(self.dataset_index)
        try:
            run, weights = self._train(worker)
        except (DivergedError, TooLargeError) as error:
            return _make_outcome(error)
        params = self.model.Params.parse(self.params)
        context = self.context
        predictions = predict_items(worker, self.model, params, weights, context.task, self.test_items, context.device)
        return FitOutput(run, weights, predictions)

    def make_crash_result(self, reason: str) -> RunOutcome:
        return RunOutcome(state="crashed", reason=reason)

    def _train(self, worker: WorkerContext) -> tuple[Run, Weights]:
        if self.reused_output and self.reused_output.weights is not None:
            trial = self.reused_output.trial
            return Run(**{name: getattr(trial, name) for name in Run.model_fields}), self.reused_output.weights
        trainer = _Trainer(self.model, self.params)
        fitted = trainer.fit(worker, self.context, should_prune=lambda curve: False)
        return trainer.summarize_run(fitted), fitted.weights


type TrainingJob = TrialJob | FitJob
type TrainingResult = TrialOutput | FitOutput | RunOutcome


class _Trainer:
    """Makes one call of `Model.fit`, and keeps its learning curve and timings even if the call raises."""

    def __init__(self, model: Model, params: dict[str, Any]) -> None:
        self.params = model.Params.parse(params)
        self._model = model
        self._curve: list[Epoch] = []
        self._start_time = time.time()
        self._epoch_boundaries: list[float] = []  # the start of the first epoch, then the end of each
        self._dag_size: tuple[int, int] | None = None

    def fit(self, worker: WorkerContext, context: FitContext, should_prune: Callable[[list[Epoch]], bool]) -> Fitted:
        def record_epoch(epoch: Epoch) -> None:
            self._curve.append(epoch)
            self._epoch_boundaries.append(time.perf_counter())
            worker.report_epoch(epoch)
            if len(self._curve) < context.epochs and should_prune(self._curve):
                raise TrialPruned

        with isolate_plugin(self._model, self.params, seed=0):
            prepared = worker.get_prepared(self._model, self.params)
        self._dag_size = self._model.get_dag_size(prepared)
        self._epoch_boundaries.append(time.perf_counter())
        with isolate_plugin(self._model, self.params, context.seed, context.device):
            fitted = self._model.fit(prepared, self.params, context, record_epoch)
        if not context.scorer.trained_mask.all():
            fitted = replace(fitted, weights=fitted.weights | {_TRAINED_MASK_KEY: context.scorer.trained_mask})
        needs_scorer = context.task.standardized or context.validation.censoring is not None
        if needs_scorer and not self._model.is_builtin and not self._model.reads_bounds:
            return self._rescore_validation(worker, context, fitted)
        return fitted

    def summarize_run(self, fitted: Fitted | None = None) -> Run:
        """Return the run so far. `fitted` is None if it did not complete."""
        return Run(
            params=self.params.model_dump(),
            dag=self._dag_size,
            curve=self._curve,
            started=self._start_time,
            seconds=time.time() - self._start_time,
            seconds_per_epoch=self._compute_seconds_per_epoch(),
            epoch=fitted.epoch if fitted else 0,
            parameters=fitted.parameters if fitted else 0,
            resolved_params=dict(fitted.resolved_params) if fitted else {},
        )

    def _rescore_validation(self, worker: WorkerContext, context: FitContext, fitted: Fitted) -> Fitted:
        """If a plug-in's validation score is not the fold's, reduce its curve to the selected epoch with that score."""
        items = context.validation.items
        predictions = predict_items(
            worker, self._model, self.params, fitted.weights, context.task, items, context.device
        )
        score = context.scorer.score(predictions, context.validation)
        selected_epoch = self._curve[fitted.epoch - 1]
        if math.isclose(score, selected_epoch.validation_score):
            return fitted
        self._curve = [replace(selected_epoch, validation_score=score)]
        return replace(fitted, epoch=1)

    def _compute_seconds_per_epoch(self) -> float:
        durations = np.diff(self._epoch_boundaries).tolist()
        if not durations:
            return 0.0
        # The first epoch includes loading or compiling kernels, so it counts only if it is the only one.
        return median(durations[1:] or durations)


def _make_outcome(error: Exception) -> RunOutcome:
    return RunOutcome(state=_STATE_BY_ERROR[type(error)], reason=str(error))
