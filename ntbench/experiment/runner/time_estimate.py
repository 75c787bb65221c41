"""The expected duration of the training runs that studies have left."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from ntbench.experiment.execution.jobs import TrainingJob, TrialJob
from ntbench.experiment.results.runs import Fit, Run
from ntbench.experiment.runner.study import Study
from ntbench.experiment.search.halving import REDUCTION_FACTOR, get_rung_epochs
from ntbench.experiment.search.selection import find_best_trial
from ntbench.models.core.model import Model

LOGGING_SECONDS_PER_RUN = 0.08  # the driver's time to store one training run and write it to MLflow
_FIT_EPOCHS_PER_PATIENCE = 2  # Early stopping typically ends a fit after this multiple of `patience`.

type RunningJob = tuple[Study, TrainingJob, int, float]  # with its finished epochs and its elapsed seconds


class Workload(NamedTuple):
    """The seconds of work that a study has left."""

    total_seconds: float
    sequential_seconds: float  # the part that more workers cannot shorten


class ModelTiming(NamedTuple):
    """The measured speed of a model. A training run of a model without epochs counts as one epoch."""

    epoch_seconds: float
    has_epochs: bool
    fit_epochs: float | None = None  # the mean over the finished fits
    setup_seconds: float = 0  # per training run; measured only on a GPU, where it can exceed a pruned trial's epochs

    @staticmethod
    def from_runs(model: Model, runs: Sequence[Run]) -> ModelTiming:
        """Return the mean speed of `runs`. A plug-in with its own training loop has epochs if its curves show them."""
        has_epochs = model.is_iterative or any(len(run.curve) > 1 for run in runs)
        fit_epochs = [len(run.curve) for run in runs if isinstance(run, Fit)]
        epoch_seconds = fmean(_get_epoch_seconds(run) for run in runs)
        return ModelTiming(epoch_seconds, has_epochs, fmean(fit_epochs) if fit_epochs else None)

    def scale_epochs(self, factor: float) -> ModelTiming:
        return self._replace(epoch_seconds=factor * self.epoch_seconds)

    def add_setup(self, runs: Sequence[Run]) -> ModelTiming:
        """Return this timing with the median set-up time of `runs`. The first runs also compile kernels."""
        return self._replace(setup_seconds=median(get_setup_seconds(run) if len(run.curve) > 1 else 0 for run in runs))


def estimate_remaining_seconds(
    studies: Sequence[Study], worker_count: int, running: Iterable[RunningJob]
) -> float | None:
    """Extrapolate from the finished and the `running` training runs. Return None before any has finished an epoch.

    `worker_count` applies to the studies that do not use the GPU pool.
    """
    running = list(running)
    gpu_concurrency = measure_gpu_concurrency(studies, running)
    running_jobs = [entry for entry in running if entry[2] > 0]
    timings = _measure_models(studies, running_jobs)
    if not timings:
        return None
    default_timing = ModelTiming(fmean(timing.epoch_seconds for timing in timings.values()), has_epochs=True)
    workloads = {}
    for study in studies:
        model = study.planned_model.model
        timing = timings.get(model.name, default_timing._replace(has_epochs=model.is_iterative))
        workloads[study] = estimate_workload(study, timing)

    for study, job, epoch_count, elapsed_seconds in running_jobs:
        trial_number = job.number if isinstance(job, TrialJob) else None
        expected_epochs = _get_expected_epochs(study, timings[study.model_name], trial_number)
        # A training run that has outlasted the expectation is assumed to be halfway to its limit.
        is_overdue = epoch_count >= expected_epochs and timings[study.model_name].has_epochs
        remaining_epochs = (job.context.epochs - epoch_count) / 2 if is_overdue else expected_epochs - epoch_count
        change = (remaining_epochs - expected_epochs) * elapsed_seconds / epoch_count
        total_seconds = max(workloads[study].total_seconds + change, 0)
        workloads[study] = Workload(total_seconds, min(workloads[study].sequential_seconds, total_seconds))
    cpu_workloads = [workload for study, workload in workloads.items() if not study.uses_gpu_pool]
    # A training run that a GPU has to itself is many times faster, so the sequential time is no lower bound.
    gpu_seconds = sum(workload.total_seconds for study, workload in workloads.items() if study.uses_gpu_pool)
    return max(estimate_wall_seconds(cpu_workloads, worker_count), gpu_seconds / gpu_concurrency)


def measure_gpu_concurrency(studies: Sequence[Study], running: Iterable[RunningJob] = ()) -> float:
    """Return the mean number of training runs that the GPU pool has had while it had any.

    They slow each other down, so their durations imply a throughput only together with this number. The number of
    threads would overstate it whenever some were idle.
    """
    intervals = [
        (run.started, run.started + run.seconds)
        for study in studies
        if study.uses_gpu_pool
        for run in study.runs
        if not isinstance(run, Fit) or run.reused_trial is None
    ]
    now = time.time()
    intervals += [(now - elapsed_seconds, now) for study, _, _, elapsed_seconds in running if study.uses_gpu_pool]
    busy_seconds = 0.0
    latest_end = -math.inf
    for start, end in sorted(intervals):
        busy_seconds += max(end - max(start, latest_end), 0)
        latest_end = max(latest_end, end)
    return sum(end - start for start, end in intervals) / busy_seconds if busy_seconds else 1


def get_setup_seconds(run: Run) -> float:
    """Return the time that `run` spent outside its epochs, such as on a DAG, a kernel matrix or a CUDA graph."""
    return max(run.seconds - run.seconds_per_epoch * len(run.curve), 0)


def estimate_workload(study: Study, timing: ModelTiming) -> Workload:
    """Return the work of the unfinished training runs of `study`, whose model has the speed `timing`."""
    trial_numbers = range(len(study.trials), study.search.planned_count)
    trial_seconds = [
        timing.setup_seconds + timing.epoch_seconds * _get_expected_epochs(study, timing, number)
        for number in trial_numbers
    ]
    fit_count = study.planned_run_count - len(study.runs) - len(trial_numbers)
    best_trial = find_best_trial(study.trials, study.search.context.task)
    # On a GPU, the speed of one trial depends on how many others ran beside it.
    fit_epoch_seconds = (
        _get_epoch_seconds(best_trial) if best_trial and not study.uses_gpu_pool else timing.epoch_seconds
    )
    fit_epochs = _get_expected_epochs(study, timing, trial_number=None)
    fit_seconds = timing.setup_seconds + fit_epoch_seconds * fit_epochs if fit_count > 0 else 0
    return Workload(sum(trial_seconds) + fit_count * fit_seconds, max(trial_seconds, default=0) + fit_seconds)


def estimate_wall_seconds(workloads: Iterable[Workload], worker_count: int) -> float:
    """Return the duration of `workloads` on `worker_count` workers."""
    total_seconds, sequential_seconds = zip(*workloads, Workload(0, 0), strict=True)
    return max(sum(total_seconds) / worker_count, *sequential_seconds)


def _measure_models(studies: Sequence[Study], running_jobs: Sequence[RunningJob]) -> dict[str, ModelTiming]:
    """Return the speed of each model that has finished an epoch, by name."""
    runs_by_model: dict[Model, list[Run]] = defaultdict(list)
    for study in studies:
        runs_by_model[study.planned_model.model] += study.runs
    timings = {model.name: ModelTiming.from_runs(model, runs) for model, runs in runs_by_model.items() if runs}
    for model in {study.planned_model.model for study in studies if study.uses_gpu_pool and study.runs}:
        timings[model.name] = timings[model.name].add_setup(runs_by_model[model])
    for study, _, epoch_count, elapsed_seconds in running_jobs:
        has_epochs = study.planned_model.model.is_iterative or epoch_count > 1
        timings.setdefault(study.model_name, ModelTiming(elapsed_seconds / epoch_count, has_epochs))
    return timings


def _get_epoch_seconds(run: Run) -> float:
    return run.seconds_per_epoch if len(run.curve) > 1 else run.seconds


def _get_expected_epochs(study: Study, timing: ModelTiming, trial_number: int | None) -> float:
    """Return the expected epoch count of a trial of `study`, or of a fit if `trial_number` is None."""
    if not timing.has_epochs:
        return 1
    params = study.planned_model.initial_params
    stops_early = getattr(params, "stops_early", True)
    patience = getattr(params, "patience", math.inf) if stops_early else math.inf
    fit_epochs = timing.fit_epochs or min(study.max_fit_epochs, _FIT_EPOCHS_PER_PATIENCE * patience)
    if trial_number is None:
        return fit_epochs
    max_epochs = study.search.context.epochs
    rung_epochs = get_rung_epochs(max_epochs) if trial_number > 0 else []
    intervals = pairwise([0, *rung_epochs, max_epochs])
    trial_epochs = sum((stop - start) / REDUCTION_FACTOR**index for index, (start, stop) in enumerate(intervals))
    return min(trial_epochs, fit_epochs)
