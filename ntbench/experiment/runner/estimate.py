"""The number of training runs that a plan has left, and an estimate of their duration.

Estimating writes nothing, and uses no test item.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task
from ntbench.experiment.execution.early_processes import NO_EARLY_PROCESSES, EarlyProcesses
from ntbench.experiment.execution.jobs import TrialJob
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.estimate import Estimate
from ntbench.experiment.runner.gpu_timing import time_on_gpus
from ntbench.experiment.runner.plan_pool import open_plan_pool
from ntbench.experiment.runner.record_writer import open_record_readonly
from ntbench.experiment.runner.study import Study, count_finished_runs, count_planned_runs, create_studies
from ntbench.experiment.runner.time_estimate import (
    LOGGING_SECONDS_PER_RUN,
    ModelTiming,
    Workload,
    estimate_wall_seconds,
    estimate_workload,
)
from ntbench.experiment.search.halving import Pruner
from ntbench.models.core.model import FitContext
from ntbench.utils.progress import ProgressBar

_MAX_TIMED_CONFIGURATIONS = 5  # per model
_TIMED_UNIT_COUNT = 512  # the number of graphs or roots that a network is timed on
_GPU_TIMED_UNIT_COUNT = 4096  # With fewer, the fixed cost of an epoch would be extrapolated as if it were steps.
_TIMED_EPOCH_COUNT = 2  # The first epoch includes loading the kernels, and is not counted.
_OVERHEAD_SECONDS = 10  # for the start-up and the report
_OVERHEAD_SECONDS_PER_EXTRA_PLAN = 2  # for loading its dataset, and its part of the report
_UNCERTAINTY_FACTOR = math.sqrt(2)  # The upper estimate is twice the lower one.


class _RemainingWork(NamedTuple):
    """The training runs of one plan, and the duration of those that are left."""

    total_count: int
    remaining_count: int
    cpu_workloads: list[Workload]
    gpu_seconds: float


def estimate_plan(plan: Plan, early_processes: EarlyProcesses = NO_EARLY_PROCESSES) -> Estimate:
    """Count the plan's remaining training runs, and extrapolate their duration from a few epochs of each model."""
    return estimate_plans(plan.name, [plan], early_processes)


def estimate_plans(name: str, plans: Sequence[Plan], early_processes: EarlyProcesses) -> Estimate:
    """Return one estimate for `plans`, which share a worker pool."""
    worker_count = count_workers(plans[0])
    with ProgressBar("Timing a few epochs", sum(len(plan.models) for plan in plans)) as progress:
        work = [_measure_remaining_work(plan, early_processes, progress) for plan in plans]
    total_count = sum(entry.total_count for entry in work)
    remaining_count = sum(entry.remaining_count for entry in work)

    logging_seconds = LOGGING_SECONDS_PER_RUN * remaining_count  # This can exceed the training time of a kernel.
    workloads = [workload for entry in work for workload in entry.cpu_workloads]
    cpu_seconds = estimate_wall_seconds([*workloads, Workload(logging_seconds, logging_seconds)], worker_count)
    training_seconds = max(cpu_seconds, sum(entry.gpu_seconds for entry in work))
    overhead_seconds = _OVERHEAD_SECONDS + _OVERHEAD_SECONDS_PER_EXTRA_PLAN * (len(plans) - 1)
    seconds = overhead_seconds + training_seconds if remaining_count else 0
    bounds = (seconds / _UNCERTAINTY_FACTOR, seconds * _UNCERTAINTY_FACTOR)
    workers = plans[0].workers
    concurrency = workers.gpu_job_count or worker_count
    return Estimate(name, total_count, remaining_count, concurrency, bounds, gpus=len(workers.gpu_shares))


def _measure_remaining_work(plan: Plan, early_processes: EarlyProcesses, progress: ProgressBar) -> _RemainingWork:
    with open_record_readonly(plan) as record:
        studies = create_studies(plan, record)
        for study in studies:
            study.create_next_jobs()  # This loads the stored fits.

    total_count = count_planned_runs(studies)
    remaining_count = total_count - count_finished_runs(studies)
    study_groups = [[study for study in studies if study.planned_model is planned] for planned in plan.models]
    study_groups = [group for group in study_groups if count_finished_runs(group) < count_planned_runs(group)]
    cpu_groups = [group for group in study_groups if not group[0].uses_gpu_pool]
    gpu_groups = [group for group in study_groups if group[0].uses_gpu_pool]
    progress.advance(len(plan.models) - len(study_groups))
    workloads = _measure_workloads(plan, cpu_groups, progress)
    gpu_seconds = _estimate_gpu_seconds(plan, gpu_groups, early_processes, progress) if gpu_groups else 0
    return _RemainingWork(total_count, remaining_count, workloads, gpu_seconds)


def count_workers(plan: Plan) -> int:
    """Return the number of training runs that can run at a time, apart from those in the GPU pool."""
    if plan.options.scheduler is None:
        return plan.workers.cpu_worker_count or 1
    from ntbench.experiment.execution.dask_pool import count_cluster_threads

    thread_count = count_cluster_threads(plan.options.scheduler)
    max_jobs = plan.options.jobs
    if thread_count and max_jobs:
        return min(thread_count, max_jobs)
    return thread_count or max_jobs or 1


def _measure_workloads(plan: Plan, study_groups: list[list[Study]], progress: ProgressBar) -> list[Workload]:
    """Return the workload of each study, by timing its model in this process. A group is the studies of one model."""
    worker = WorkerContext(plan.data.without_targets())
    workloads = []
    for studies in study_groups:
        jobs, scale = _create_timing_jobs(plan, studies[0])
        jobs[0](worker)  # This warm-up call takes the time of the imports.
        trials = [job(worker).trial for job in jobs]
        timing = ModelTiming.from_runs(jobs[0].model, trials)
        if jobs[0].context.device != "cpu":
            timing = timing.add_setup(trials)
        workloads += [estimate_workload(study, timing.scale_epochs(scale)) for study in studies]
        progress.advance()
    return workloads


def _estimate_gpu_seconds(
    plan: Plan, study_groups: list[list[Study]], early_processes: EarlyProcesses, progress: ProgressBar
) -> float:
    """Return the duration of the studies that use the GPU pool, by timing each model there."""
    job_count = sum(count_planned_runs(studies) - count_finished_runs(studies) for studies in study_groups)
    concurrency = min(plan.workers.gpu_job_count, job_count)
    warmup_seconds = 0.0
    total_seconds = 0.0
    sequential_seconds = 0.0
    with open_plan_pool(plan, early_processes) as pool:
        for studies in study_groups:
            jobs, scale = _create_timing_jobs(plan, studies[0])
            timing = time_on_gpus(pool, jobs, len(plan.workers.gpu_shares), concurrency)
            warmup_seconds += timing.warmup_seconds
            for study in studies:
                total_seconds += estimate_workload(study, timing.concurrent.scale_epochs(scale)).total_seconds
                workload_alone = estimate_workload(study, timing.alone.scale_epochs(scale))
                sequential_seconds = max(sequential_seconds, workload_alone.sequential_seconds)
            progress.advance()
    return warmup_seconds + max(total_seconds, sequential_seconds)


def _create_timing_jobs(plan: Plan, study: Study) -> tuple[list[TrialJob], float]:
    """Return short jobs for some of the configurations that will be trained, and how much longer a real epoch is."""
    model = study.planned_model.model
    full_context = replace(study.make_fit_context(repeat=0), epochs=_TIMED_EPOCH_COUNT)
    unit_count = _TIMED_UNIT_COUNT if full_context.device == "cpu" else _GPU_TIMED_UNIT_COUNT
    context = _subsample_context(plan.data, full_context, unit_count) if model.is_iterative else full_context
    pruner = Pruner(plan.task, thresholds={})
    jobs = [TrialJob(model, context, params, 0, pruner) for params in _select_configurations(plan, study)]
    return jobs, len(full_context.train.items) / len(context.train.items)


def _select_configurations(plan: Plan, study: Study) -> list[dict[str, Any]]:
    """Return the configurations to time: those of a search's first trials, or evenly spaced grid cells."""
    if not plan.trials:
        stride = math.ceil(len(study.configurations) / _MAX_TIMED_CONFIGURATIONS)
        return study.configurations[::stride]
    configurations: list[dict[str, Any]] = []
    for _ in range(min(_MAX_TIMED_CONFIGURATIONS, plan.trials)):
        params = study.search.sampler.sample_params(configurations, visible_trials=[])
        if params is not None:
            configurations.append(params)
    return configurations


def _subsample_context(data: GraphSet, context: FitContext, unit_count: int) -> FitContext:
    """Keep about `unit_count` training units, and the same fraction of the validation units."""
    fraction = unit_count / len(np.unique(data.get_item_units(context.train.items)))
    subsample = replace(
        context,
        train=_subsample_units(data, context.train, fraction, context.task),
        validation=_subsample_units(data, context.validation, fraction, context.task),
    )
    return subsample if subsample.scorer.can_score(subsample.validation) else context


def _subsample_units(data: GraphSet, subset: LabeledSubset, fraction: float, task: Task) -> LabeledSubset:
    """Return the items of a random `fraction` of the units, or all of `subset` if the metric cannot score so few."""
    item_units = data.get_item_units(subset.items)
    shuffled_units = np.random.default_rng(0).permutation(np.unique(item_units))
    is_selected = np.isin(item_units, shuffled_units[: 1 + int(fraction * len(shuffled_units))])
    if not task.can_score(subset.targets[is_selected]):
        return subset
    return subset.take(is_selected)
