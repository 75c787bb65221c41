"""The training runs of one model on one outer fold."""

from dataclasses import replace
from enum import IntEnum
from itertools import product
from typing import Any

import numpy as np

from ntbench.errors import NtbenchError
from ntbench.experiment.execution.jobs import FitJob, FitOutput, TrainingJob, TrainingResult, TrialOutput
from ntbench.experiment.planning.plan import Plan, PlannedModel
from ntbench.experiment.results.runs import Fit, RunOutcome, Trial
from ntbench.experiment.runner.fold_scoring import FoldScorer
from ntbench.experiment.runner.record_writer import Record
from ntbench.experiment.runner.search import Search
from ntbench.experiment.search.selection import select_best_trial
from ntbench.models.core.model import FitContext
from ntbench.utils.hashing import digest_json


class _SeedStream(IntEnum):
    """Separates the seed of the sampler from those of fits. Changing a value changes every result."""

    SAMPLER = 0
    FIT = 1


class Study:
    """The trials of one model on one fold, followed by the fits of the best trial or of every grid cell.

    A study starts from the runs in the record, and writes each result there before using it. Studies are independent
    of one another.

    Attributes:
        search: The trials. All have the seed of the first repeat, so their scores differ less by chance.
        configurations: The hyperparameters to fit. After a search, those of the best trial alone.
    """

    def __init__(self, plan: Plan, planned_model: PlannedModel, fold_index: int, record: Record) -> None:
        self.model_name = planned_model.model.name
        self.storage_name = planned_model.storage_name
        self.fold_index = fold_index
        self.max_fit_epochs = plan.epochs
        self.uses_gpu_pool = plan.uses_gpu_pool(planned_model.model)
        self._plan = plan
        self.planned_model = planned_model
        self._record = record
        self._fold = plan.folds[fold_index]

        trial_context = self.make_fit_context(repeat=0)
        if planned_model.model.is_iterative:
            trial_context = replace(trial_context, epochs=plan.trial_epochs)
        sampler_seed = self._derive_seed(_SeedStream.SAMPLER, 0)
        self.search = Search(plan, planned_model, fold_index, record, trial_context, sampler_seed)
        self.configurations = [cell.params for cell in planned_model.cells if cell.is_trained]
        self._fits: dict[tuple[str, int], Fit] = {}  # by digest of the hyperparameters, and repeat
        self._failures: dict[str, RunOutcome] = {}  # by digest of the hyperparameters

    @property
    def trials(self) -> list[Trial]:
        return self.search.trials

    @property
    def runs(self) -> list[Trial | Fit]:
        """The finished trials and fits. New ones are appended."""
        return [*self.trials, *self._fits.values()]

    @property
    def planned_run_count(self) -> int:
        """The number of trials and fits that the study has when it is finished."""
        configuration_count = 1 if self._plan.trials else len(self.configurations)
        return self.search.planned_count + configuration_count * self._plan.repeats

    @property
    def is_finished(self) -> bool:
        """Whether the search has ended, and each configuration has all of its fits or has failed."""
        keys = [key for key in map(digest_json, self.configurations) if key not in self._failures]
        return self.search.is_finished and self._fits.keys() >= set(product(keys, range(self._plan.repeats)))

    @property
    def discarded_trial_count(self) -> int:
        """The number of best trials that were replaced by the next best, because one of their fits failed."""
        return len(self._failures) if self.trials else 0

    def get_fits(self, params: dict[str, Any]) -> list[Fit]:
        """Return the fits of a configuration, one for each repeat."""
        return [self._fits[digest_json(params), repeat] for repeat in range(self._plan.repeats)]

    def get_failure(self, params: dict[str, Any]) -> RunOutcome | None:
        """Return the outcome of the first fit of a configuration that failed, if any did."""
        return self._failures.get(digest_json(params))

    def get_cell_title(self, params: dict[str, Any]) -> str:
        """Return the title of the grid cell that has `params`, or an empty string if there is no grid."""
        return next((cell.title for cell in self.planned_model.cells if cell.params == params), "")

    def make_fit_context(self, repeat: int) -> FitContext:
        train = self._plan.data.get_labeled_subset(self._fold.train)
        validation = self._plan.data.get_labeled_subset(self._fold.validation)
        seed = self._derive_seed(_SeedStream.FIT, repeat)
        return FitContext(self._plan.task, train, validation, self._plan.epochs, seed, self.planned_model.device)

    def create_next_jobs(self) -> list[TrainingJob]:
        """Return the jobs that can start now, and load the fits that the record already has.

        Call this once. After that, `record_result` returns the jobs that become ready.
        """
        jobs: list[TrainingJob] = [*self.search.create_next_jobs()]
        if not self.search.is_finished:
            return jobs
        if self.trials:
            self.configurations = [self._select_best_params()]
        for params, repeat in product(self.configurations, range(self._plan.repeats)):
            stored_fit = self._record.read_fit(self.storage_name, self.fold_index, params, repeat)
            if stored_fit:
                self._fits[digest_json(params), repeat] = stored_fit
            else:
                jobs.append(self._create_fit_job(params, repeat))
        return jobs

    def record_result(self, job: TrainingJob, result: TrainingResult) -> list[TrainingJob]:
        """Record the result of `job`, and return the jobs that can start now."""
        if isinstance(result, TrialOutput):
            self.search.record_output(result)
            return self.create_next_jobs()
        assert isinstance(job, FitJob)
        if isinstance(result, FitOutput):
            self._record_fit(job, result)
            return []
        return self._handle_failed_fit(job, result)

    def _create_fit_job(self, params: dict[str, Any], repeat: int) -> FitJob:
        reused_output = self.search.get_reusable_output(params) if repeat == 0 else None
        context = self.make_fit_context(repeat)
        return FitJob(self.planned_model.model, context, params, repeat, self._fold.test, reused_output)

    def _select_best_params(self) -> dict[str, Any]:
        """Return the hyperparameters of the best trial. A trial counts as failed if one of its fits did."""
        trials = []
        for trial in self.trials:
            failure = self.get_failure(trial.params)
            trials.append(trial.model_copy(update=dict(failure)) if failure else trial)
        return select_best_trial(trials, self._plan.task, f"{self.model_name} on fold {self.fold_index}").params

    def _record_fit(self, job: FitJob, output: FitOutput) -> None:
        scores = FoldScorer(self._plan, self.fold_index).score_predictions(output.predictions)
        trial_number = job.reused_output.trial.number if job.reused_output else None
        fit = Fit(
            **dict(output.run), **dict(scores), repeat=job.repeat, device=job.context.device, reused_trial=trial_number
        )
        self._record.add_fit(self.storage_name, self.fold_index, fit, output.weights, output.predictions)
        self._fits[digest_json(job.params), job.repeat] = fit

    def _handle_failed_fit(self, job: FitJob, outcome: RunOutcome) -> list[TrainingJob]:
        """Mark the job's configuration as failed. After a search, return the fits of the next best trial."""
        has_alternatives = bool(self.trials or self._plan.options.grid)
        # A crash may not be reproducible, so it must not determine which configuration is scored.
        if outcome.state == "crashed" or not has_alternatives:
            raise NtbenchError(f"{self.model_name} cannot be scored on fold {self.fold_index}. {outcome.reason}")
        self._failures.setdefault(digest_json(job.params), outcome)
        # Another repeat of this configuration may have failed first, and replaced it already.
        if self.trials and job.params == self.configurations[0]:
            return self.create_next_jobs()
        return []

    def _derive_seed(self, stream: _SeedStream, index: int) -> int:
        """Return a seed that is independent of the data, the models and the order of the jobs."""
        seed_sequence = np.random.SeedSequence(self._plan.options.seed, spawn_key=(self.fold_index, int(stream), index))
        return int(seed_sequence.generate_state(1)[0])


def create_studies(plan: Plan, record: Record) -> list[Study]:
    """Return a study for each fold and model, ordered by fold."""
    return [
        Study(plan, planned_model, fold_index, record)
        for fold_index in range(len(plan.folds))
        for planned_model in plan.models
    ]


def count_finished_runs(studies: list[Study]) -> int:
    return sum(len(study.runs) for study in studies)


def count_planned_runs(studies: list[Study]) -> int:
    return sum(study.planned_run_count for study in studies)
