"""The throughput of a model on the GPU pool, for a dry run.

How far training runs overlap depends on the model and the data: captured steps share a GPU well, and eager ones not at
all. The throughput is therefore measured with concurrent jobs.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple, cast

from ntbench.experiment.execution.jobs import TrainingResult, TrialJob, TrialOutput
from ntbench.experiment.execution.pool import WorkerPool
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.runner.time_estimate import ModelTiming

_SHORT_EPOCH_COUNT = 2
_LONG_EPOCH_COUNT = 6
_TARGET_ROUND_SECONDS = 8  # the duration of a round if its jobs do not overlap


class GpuTiming(NamedTuple):
    """The speed of a model on the GPU pool."""

    alone: ModelTiming  # that of a training run which has a GPU to itself
    concurrent: ModelTiming  # the wall time that a training run adds to a busy pool
    warmup_seconds: float  # the time to start the processes and compile the kernels


class _Round(NamedTuple):
    seconds: float
    trials: list[Trial]

    @property
    def epoch_count(self) -> int:
        return sum(len(trial.curve) for trial in self.trials)


def time_on_gpus(
    pool: WorkerPool[TrainingResult], jobs: Sequence[TrialJob], gpu_count: int, concurrency: int
) -> GpuTiming:
    """Time a few epochs of `jobs`, which are configurations of one model: alone, and up to `concurrency` at a time.

    Two rounds that differ only in their epoch count separate the time of an epoch from that of the set-up.
    """
    # The pool assigns each job to the least loaded GPU, so each GPU gets each configuration.
    warmup = _run_round(pool, [job for job in jobs for _ in range(gpu_count)], epoch_count=1)
    single_trials = [_run_round(pool, [job], _SHORT_EPOCH_COUNT).trials[0] for job in jobs]
    alone = ModelTiming.from_runs(jobs[0].model, single_trials).add_setup(single_trials)

    job_seconds = alone.setup_seconds + _LONG_EPOCH_COUNT * alone.epoch_seconds
    # Each configuration runs equally often, even if the pool has to queue some jobs.
    affordable_count = min(gpu_count * _TARGET_ROUND_SECONDS / job_seconds, concurrency)
    job_count = len(jobs) * max(int(affordable_count / len(jobs)), 1)
    round_jobs = list(islice(cycle(jobs), job_count))
    short_round = _run_round(pool, round_jobs, _SHORT_EPOCH_COUNT)
    long_round = _run_round(pool, round_jobs, _LONG_EPOCH_COUNT)

    # No training run is faster beside others than alone, and the set-up takes no negative time.
    min_epoch_seconds = alone.epoch_seconds / job_count
    max_epoch_seconds = long_round.seconds / max(long_round.epoch_count, job_count)
    epoch_seconds = max_epoch_seconds
    if long_round.epoch_count > short_round.epoch_count:
        slope = (long_round.seconds - short_round.seconds) / (long_round.epoch_count - short_round.epoch_count)
        epoch_seconds = min(max(slope, min_epoch_seconds), max_epoch_seconds)
    setup_seconds = (max_epoch_seconds - epoch_seconds) * long_round.epoch_count / job_count
    concurrent = alone._replace(epoch_seconds=epoch_seconds, setup_seconds=setup_seconds)
    return GpuTiming(alone, concurrent, warmup.seconds)


def _run_round(pool: WorkerPool[TrainingResult], jobs: Sequence[TrialJob], epoch_count: int) -> _Round:
    start_time = time.monotonic()
    futures = [pool.submit(replace(job, context=replace(job.context, epochs=epoch_count))) for job in jobs]
    trials = [cast("TrialOutput", pool.get_result(future)).trial for future in futures]
    return _Round(time.monotonic() - start_time, trials)
