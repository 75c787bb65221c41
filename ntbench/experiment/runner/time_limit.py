"""A search with a time limit, which alternates between trials and the fits of the best trials so far.

The clock decides only how many trials are reported, so the result equals that of a search with that many trials.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from ntbench.errors import NtbenchError
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.runner.estimate import count_workers
from ntbench.experiment.runner.record_writer import Record
from ntbench.experiment.runner.reportable_trials import (
    count_common_trials,
    describe_reportable_trials,
    list_missing_fits,
)
from ntbench.experiment.runner.study import Study
from ntbench.experiment.runner.time_estimate import (
    LOGGING_SECONDS_PER_RUN,
    ModelTiming,
    get_setup_seconds,
    measure_gpu_concurrency,
)

# The time for the report is a multiple of the start-up time, which shows how fast the machine is, within bounds.
_REPORT_TIME_FACTOR = 2
_MIN_REPORT_SECONDS = 8
_MAX_REPORT_SECONDS = 60
_PHASE_SECONDS_PER_TRIAL = 0.005  # Each phase, and the report, begins by reading all stored trials.
_WORKER_START_SECONDS = 2
_GPU_WORKER_START_SECONDS = 15  # It is not forked, so it imports the libraries, and it creates a CUDA context.
_FIT_TIME_MARGIN = 1.3  # the factor by which a fit's epochs may be slower than its trial's


class Deadline(NamedTuple):
    """The time by which an experiment must have ended."""

    end_time: float  # by `time.monotonic`
    startup_seconds: float  # the time that importing, loading and planning took

    def get_training_seconds(self, plan: Plan, studies: Sequence[Study]) -> float:
        """Return the time from now until only the report and the logging of the fits can run. It may be negative."""
        report_seconds = min(max(_REPORT_TIME_FACTOR * self.startup_seconds, _MIN_REPORT_SECONDS), _MAX_REPORT_SECONDS)
        logging_seconds = LOGGING_SECONDS_PER_RUN * len(studies) * plan.repeats
        return self.end_time - time.monotonic() - report_seconds - logging_seconds - _estimate_load_seconds(studies)


class TimeLimit(NamedTuple):
    """The limit on one phase of a search."""

    end_time: float  # that of the whole run, by `time.monotonic`
    # Returns whether the phase must stop, given its studies and the number of runs that MLflow still lacks.
    has_expired: Callable[[Sequence[Study], int], bool]


# Trains until the plan is finished or the limit expires, and returns whether it is finished.
type TrainFunction = Callable[[Plan, TimeLimit], bool]


def train_until_deadline(plan: Plan, record: Record, deadline: Deadline, train: TrainFunction) -> Plan:
    """Store as many trials as `deadline` allows, with the fits that they select. Return the plan for that trial count.

    Time is reserved for fits that never stop early, so the time that they save goes to further trials.
    """
    trials_only_plan = replace(plan, repeats=0)
    # The trials have left time for MLflow's backlog, so that is no reason to stop the fits.
    fit_limit = TimeLimit(deadline.end_time, lambda studies, _: deadline.get_training_seconds(plan, studies) <= 0)
    scored_trial_count = 0
    while scored_trial_count < plan.trials:
        planner = _FitPlanner(plan, record, deadline, scored_trial_count)
        train(trials_only_plan, TimeLimit(deadline.end_time, planner.should_stop_trials))
        if planner.trial_count == scored_trial_count or not train(plan.with_trials(planner.trial_count), fit_limit):
            break
        scored_trial_count = planner.trial_count

    if scored_trial_count == 0:
        progress = describe_reportable_trials(plan, record)
        raise NtbenchError(
            f"The timeout expired before every model was scored on every fold. {progress} Finished training runs are "
            "saved. To continue, run the command again, or raise --timeout."
        )
    return plan.with_trials(scored_trial_count)


class _FitPlanner:
    """Follows the trials, and keeps the highest trial count whose fits can still finish by `deadline`.

    Attributes:
        trial_count: That count. If there is none, it is the one with the shortest fits. It is 0 until every study has a
            completed trial.
    """

    def __init__(self, plan: Plan, record: Record, deadline: Deadline, scored_trial_count: int) -> None:
        self.trial_count = scored_trial_count
        self._plan = plan
        self._record = record
        self._deadline = deadline
        self._worker_count = count_workers(plan)
        self._fit_seconds = 0.0  # the upper bound for the missing fits of `trial_count` trials
        self._checked_count = scored_trial_count

    def should_stop_trials(self, studies: Sequence[Study], unlogged_run_count: int) -> bool:
        """Update `trial_count`, and return whether its fits and the logging need all of the remaining time."""
        available_seconds = self._deadline.get_training_seconds(self._plan, studies)
        available_seconds -= _estimate_load_seconds(studies) + LOGGING_SECONDS_PER_RUN * unlogged_run_count
        self._update_trial_count(studies, available_seconds)
        return self._fit_seconds >= available_seconds

    def _update_trial_count(self, studies: Sequence[Study], available_seconds: float) -> None:
        """Check the trial counts that are new since the last call, highest first. A resumed search has many."""
        previous_count = self._checked_count
        trial_count = count_common_trials(studies)
        self._checked_count = max(trial_count, previous_count)
        while trial_count > previous_count:
            missing_fits = list_missing_fits(studies, self._record, trial_count, self._plan.repeats)
            if missing_fits is None:
                return
            fit_seconds = self._bound_fit_seconds(studies, missing_fits)
            is_in_time = not missing_fits or fit_seconds <= available_seconds
            if is_in_time or self.trial_count == 0 or fit_seconds < self._fit_seconds:
                self.trial_count = trial_count
                self._fit_seconds = fit_seconds
            if is_in_time:
                return
            trial_count = max(trial.number for _, trial in missing_fits)  # The counts in between lack the same fits.

    def _bound_fit_seconds(self, studies: Sequence[Study], missing_fits: list[tuple[Study, Trial]]) -> float:
        """Return the duration of the fits if none stops early, and the longest starts last."""
        if not missing_fits:
            return 0
        setup_seconds = {name: _list_setup_seconds(studies, name) for name in {study.model_name for study in studies}}
        mean_setup_seconds = {name: fmean(seconds) for name, seconds in setup_seconds.items()}
        cpu_durations: list[float] = []
        gpu_durations: list[float] = []
        for study, trial in missing_fits:
            has_epochs = ModelTiming.from_runs(study.planned_model.model, [trial]).has_epochs
            training_seconds = trial.seconds_per_epoch * (self._plan.epochs if has_epochs else 1)
            durations = gpu_durations if study.uses_gpu_pool else cpu_durations
            durations.append(_FIT_TIME_MARGIN * (mean_setup_seconds[study.model_name] + training_seconds))
        # The fits get new workers, whose caches are empty.
        process_start_seconds = _GPU_WORKER_START_SECONDS if gpu_durations else _WORKER_START_SECONDS
        start_seconds = process_start_seconds + max(map(max, setup_seconds.values()))
        logging_seconds = LOGGING_SECONDS_PER_RUN * len(missing_fits)
        cpu_seconds = _bound_wall_seconds(cpu_durations, self._worker_count)
        gpu_seconds = _bound_wall_seconds(gpu_durations, measure_gpu_concurrency(studies))
        return start_seconds + logging_seconds + max(cpu_seconds, gpu_seconds)


def _bound_wall_seconds(durations: Sequence[float], concurrency: float) -> float:
    longest = max(durations, default=0)
    return (sum(durations) - longest) / concurrency + longest


def _estimate_load_seconds(studies: Sequence[Study]) -> float:
    return _PHASE_SECONDS_PER_TRIAL * sum(len(study.trials) for study in studies)


def _list_setup_seconds(studies: Sequence[Study], model_name: str) -> list[float]:
    """Return the time that each trial of a model spent outside its epochs."""
    trials = [trial for study in studies if study.model_name == model_name for trial in study.trials]
    return [get_setup_seconds(trial) for trial in trials]
