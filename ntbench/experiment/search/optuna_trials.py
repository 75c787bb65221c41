"""The conversion of trials to Optuna's format."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ntbench.data.tasks.epoch import get_best_score
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.search.selection import find_best_trial
from ntbench.experiment.search.space import SearchSpace

TRIAL_ATTRIBUTE = "ntbench"  # the user attribute that holds the whole trial
_REPORT_INTERVAL_EPOCHS = 5

optuna.logging.set_verbosity(optuna.logging.WARNING)


def get_study_direction(task: Task) -> StudyDirection:
    return StudyDirection.MAXIMIZE if task.sign > 0 else StudyDirection.MINIMIZE


def to_stored_trial(trial: Trial, earlier_trials: Sequence[Trial], space: SearchSpace, task: Task) -> FrozenTrial:
    """Convert `trial` for Optuna's storage, with a value that makes `study.best_trial` the one that ntbench selects."""
    states = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}
    frozen_trial = _convert_trial(trial, states.get(trial.state, TrialState.FAIL), space, task)
    frozen_trial.set_user_attr(TRIAL_ATTRIBUTE, trial.model_dump(mode="json"))
    previous_best = find_best_trial(earlier_trials, task)
    score = frozen_trial.value
    if previous_best and score is not None and score == get_best_score(previous_best.curve, task):
        # Optuna has no rule for ties, so the last bits of the value break them.
        is_new_best = find_best_trial([previous_best, trial], task) is trial
        frozen_trial.value = score + task.sign * math.ulp(score or 1) * (trial.number if is_new_best else -1)
    return frozen_trial


def to_sampler_trial(trial: Trial, space: SearchSpace, task: Task) -> FrozenTrial:
    """Convert `trial` for TPE. A failed trial counts as pruned, or TPE would ignore it and sample similar ones."""
    return _convert_trial(trial, TrialState.COMPLETE if trial.state == "complete" else TrialState.PRUNED, space, task)


def _convert_trial(trial: Trial, state: TrialState, space: SearchSpace, task: Task) -> FrozenTrial:
    # TPE ranks a pruned trial by its last step, and then by the value there.
    epoch_count = len(trial.curve)
    reported_steps = [*range(_REPORT_INTERVAL_EPOCHS, epoch_count, _REPORT_INTERVAL_EPOCHS), epoch_count]
    frozen_trial = optuna.trial.create_trial(
        state=state,
        value=get_best_score(trial.curve, task) if trial.state == "complete" else None,
        params={name: trial.params[name] for name in space.searched},
        distributions=space.searched,
        intermediate_values={step: get_best_score(trial.curve[:step], task) for step in reported_steps if step},
    )
    start_time = datetime.fromtimestamp(trial.started)
    frozen_trial.datetime_start = start_time
    frozen_trial.datetime_complete = start_time + timedelta(seconds=trial.seconds)
    return frozen_trial
