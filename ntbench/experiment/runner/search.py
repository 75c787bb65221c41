"""The trials of one study: which can start, and storing them in order as they finish."""

import math
from typing import Any

from ntbench.experiment.execution.jobs import TrialJob, TrialOutput
from ntbench.experiment.planning.plan import Plan, PlannedModel
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.runner.record_writer import Record
from ntbench.experiment.search.halving import Pruner
from ntbench.experiment.search.optuna_trials import to_stored_trial
from ntbench.experiment.search.sampler import TrialSampler, count_visible_trials
from ntbench.experiment.search.selection import find_best_trial, get_curve_key
from ntbench.models.core.model import FitContext


class Search:
    """Runs up to `plan.trials` trials of one model on one fold, several at a time.

    A trial starts once the trials that it depends on have finished. A finished trial waits in memory until all earlier
    ones are stored, so the record always holds the leading trials.

    Attributes:
        context: The context of every trial.
        sampler: The source of the trials' hyperparameters.
        trials: The stored trials, in order.
        planned_count: The number of trials at the end. It is below `plan.trials` if the space is smaller.
    """

    def __init__(
        self, plan: Plan, planned_model: PlannedModel, fold_index: int, record: Record, context: FitContext, seed: int
    ) -> None:
        self.context = context
        self._model = planned_model.model
        self._space = planned_model.space
        self._record = record
        self._study_key = (planned_model.storage_name, fold_index)
        self.sampler = TrialSampler(plan.task, self._space, planned_model.defaults, planned_model.dag_budget, seed)
        self.planned_count = min(plan.trials, self._space.count_configurations() or plan.trials)

        stored_trials = record.read_trials(*self._study_key) if plan.trials else []
        self._is_restarting = _should_restart_search(stored_trials, self.planned_count)
        self.trials: list[Trial] = [] if self._is_restarting else stored_trials[: self.planned_count]
        self._started_params = [trial.params for trial in self.trials]
        self._unstored_outputs: dict[int, TrialOutput] = {}  # by trial number
        # If a trial has the epoch limit of a fit, it is the first repeat of its configuration.
        self._keeps_weights = context.epochs == plan.epochs
        self._best_output: TrialOutput | None = None

    @property
    def is_finished(self) -> bool:
        return len(self.trials) == self.planned_count

    def create_next_jobs(self, max_trial_count: int | None = None) -> list[TrialJob]:
        """Return the jobs that can start now and were not returned before, among the first `max_trial_count`."""
        jobs = []
        while (number := len(self._started_params)) < min(self.planned_count, max_trial_count or self.planned_count):
            visible_count = count_visible_trials(number)
            if visible_count > len(self.trials):
                break
            visible_trials = self.trials[:visible_count]
            params = self.sampler.sample_params(self._started_params, visible_trials)
            if params is None:
                self.planned_count = number
                break
            jobs.append(self._create_job(number, params, visible_trials))
            self._started_params.append(params)
        return jobs

    def record_output(self, output: TrialOutput) -> None:
        """Store the trial of `output` and the finished ones after it, unless an earlier one is unfinished."""
        self._unstored_outputs[output.trial.number] = output
        while next_output := self._unstored_outputs.pop(len(self.trials), None):
            self._store_trial(next_output.trial)
            if next_output.weights is not None and find_best_trial(self.trials, self.context.task) is next_output.trial:
                self._best_output = next_output

    def get_reusable_output(self, params: dict[str, Any]) -> TrialOutput | None:
        """Return the trial that equals the first repeat of `params`, if its weights are in memory."""
        output = self._best_output
        return output if output and output.trial.params == params else None

    def _create_job(self, number: int, params: dict[str, Any], visible_trials: list[Trial]) -> TrialJob:
        task = self.context.task
        best_trial = find_best_trial(visible_trials, task)
        # Until a trial has completed, pruning could leave none to select.
        curves = [trial.curve for trial in visible_trials] if best_trial else []
        pruner = Pruner.from_curves(curves, task, self.context.epochs)
        all_params = self._model.Params.parse(params).model_dump()
        best_key = get_curve_key(best_trial.curve, task) if best_trial else (-math.inf, -math.inf)
        return TrialJob(
            self._model, self.context, all_params, number, pruner, best_key if self._keeps_weights else None
        )

    def _store_trial(self, trial: Trial) -> None:
        if self._is_restarting and not self.trials:
            self._record.delete_trials(*self._study_key)
        self._record.add_trial(*self._study_key, to_stored_trial(trial, self.trials, self._space, self.context.task))
        self.trials.append(trial)


def _should_restart_search(stored_trials: list[Trial], planned_count: int) -> bool:
    """Return whether a search ended with crashes and no complete trial. The cause may have been fixed since."""
    states = {trial.state for trial in stored_trials}
    return len(stored_trials) >= planned_count and "crashed" in states and "complete" not in states
