"""The driver, which runs a plan's training jobs on a worker pool and stores their results."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from ntbench.experiment.execution.early_processes import NO_EARLY_PROCESSES, EarlyProcesses
from ntbench.experiment.execution.job_loop import JobHandler, JobLoop, Priority
from ntbench.experiment.execution.jobs import TrainingJob, TrainingResult, TrialJob
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.result import Result
from ntbench.experiment.runner.aggregation import build_evaluation
from ntbench.experiment.runner.live_schedule import RunningTraining
from ntbench.experiment.runner.plan_pool import open_plan_pool
from ntbench.experiment.runner.progress_monitor import ProgressMonitor
from ntbench.experiment.runner.record_writer import Record, open_record
from ntbench.experiment.runner.reportable_trials import report_trials_if_stopped
from ntbench.experiment.runner.study import Study, count_finished_runs, count_planned_runs, create_studies
from ntbench.experiment.runner.time_limit import Deadline, TimeLimit, train_until_deadline
from ntbench.experiment.runner.tracker import MlflowTracker, NullTracker, Tracker
from ntbench.experiment.storage.workspace import get_tracking_uri
from ntbench.utils.credentials import redact_uri
from ntbench.utils.progress import print_notice

_TRACKING_DELAY_SECONDS = 0.5  # Importing MLflow any earlier would slow down the workers' start-up.
_POLL_SECONDS = 0.02

# Receives an evaluation and its record's directory. The page that it returns is logged to MLflow.
type ReportWriter = Callable[[Evaluation, Path], Path | None]


class _TimeLimitExpired(BaseException):
    """Stops the job loop. It is no Exception, since with an inline pool it passes through a model's own code."""


def run_plan(
    plan: Plan,
    write_report: ReportWriter,
    early_processes: EarlyProcesses = NO_EARLY_PROCESSES,
    deadline: Deadline | None = None,
) -> Result:
    """Run the training runs that the record lacks, and store the evaluation in the record and in MLflow.

    With a `deadline`, the search has as many trials as fit before it.
    """
    with open_outputs(plan) as (record, tracker), report_trials_if_stopped(plan, record):
        create_driver = partial(Driver, record=record, tracker=tracker, early_processes=early_processes)
        if deadline is not None:
            plan = train_until_deadline(
                plan, record, deadline, lambda phase_plan, limit: create_driver(phase_plan).run_until_time_limit(limit)
            )
        evaluation = create_driver(plan).run_studies(prints_resume_notice=deadline is None)
        return publish_evaluation(plan, evaluation, record, tracker, write_report)


@contextmanager
def open_outputs(plan: Plan) -> Iterator[tuple[Record, Tracker]]:
    """Open the plan's record for writing, and its MLflow experiments."""
    with open_record(plan) as record, closing(MlflowTracker(plan)) as tracker:
        yield record, tracker


def publish_evaluation(
    plan: Plan, evaluation: Evaluation, record: Record, tracker: Tracker, write_report: ReportWriter
) -> Result:
    """Write `evaluation` to the record, to a report and to MLflow."""
    record.add_evaluation(evaluation)
    tracker.flush()
    report = write_report(evaluation, record.directory)
    mlflow_url = tracker.log_evaluation(evaluation, report)
    tracking_uri = redact_uri(get_tracking_uri(plan.options.workspace))
    return Result(evaluation, record.directory, tracking_uri, mlflow_url, report)


def run_untracked(plan: Plan) -> Evaluation:
    """Run the plan without MLflow. The record stores the fits but not the evaluation, so no report includes them."""
    with open_record(plan) as record:
        return Driver(plan, record, NullTracker()).run_studies()


def get_job_priority(job: TrainingJob) -> Priority:
    """Rank trials by their number and before all fits, so that the studies advance evenly."""
    return (job.number if isinstance(job, TrialJob) else math.inf,)


class Driver(JobHandler[Study, TrainingJob, TrainingResult]):
    """Passes each result to its study. The tracker writes only while no result is waiting, so it delays no worker."""

    def __init__(
        self, plan: Plan, record: Record, tracker: Tracker, early_processes: EarlyProcesses = NO_EARLY_PROCESSES
    ) -> None:
        self._plan = plan
        self.record = record
        self.tracker = tracker
        self._early_processes = early_processes
        self._time_limit: TimeLimit | None = None
        self.studies = create_studies(plan, record)
        self._tracking_start_time = 0.0
        self._stored_run_count = 0

    def run_studies(self, prints_resume_notice: bool = True) -> Evaluation:
        """Run all studies to completion, and return their evaluation."""
        jobs = self.create_first_jobs()
        if prints_resume_notice:
            self.print_resume_notice()
        self._run_jobs(jobs)
        return build_evaluation(self._plan, self.studies)

    def run_until_time_limit(self, time_limit: TimeLimit) -> bool:
        """Run the studies until they are finished or `time_limit` expires. Return whether they are finished."""
        self._time_limit = time_limit
        jobs = self.create_first_jobs()
        with suppress(_TimeLimitExpired):
            self._check_time_limit()
            self._run_jobs(jobs)
        return all(study.is_finished for study in self.studies)

    def get_priority(self, job: TrainingJob) -> Priority:
        return get_job_priority(job)

    def record_result(self, study: Study, job: TrainingJob, result: TrainingResult) -> list[tuple[Study, TrainingJob]]:
        next_jobs = study.record_result(job, result)
        self.tracker.enqueue_runs(study)
        self._save_run_counts()
        return [(study, next_job) for next_job in next_jobs]

    def make_crash_result(self, study: Study, job: TrainingJob, reason: str) -> TrainingResult:
        print_notice(f"A training run of {study.model_name} on fold {study.fold_index} crashed. {reason}")
        return job.make_crash_result(reason)

    def end_iteration(self, running_jobs: Sequence[RunningTraining]) -> None:
        self.record.check_disk_space()
        self.tracker.enqueue_running_jobs(running_jobs)
        self._check_time_limit()

    @property
    def has_idle_work(self) -> bool:
        return self.tracker.has_backlog

    def do_idle_work(self) -> None:
        if time.monotonic() < self._tracking_start_time:
            time.sleep(_POLL_SECONDS)
        else:
            self.tracker.log_next()

    def flush_idle_work(self) -> None:
        self.tracker.flush()

    def print_resume_notice(self) -> None:
        """Print how many training runs `create_first_jobs` found in the record, if there were any."""
        if self._stored_run_count:
            planned_count = count_planned_runs(self.studies)
            print_notice(f"Resuming: {self._stored_run_count} of {planned_count} training runs are in the record.")

    def create_first_jobs(self) -> list[tuple[Study, TrainingJob]]:
        """Load the stored fits, and return the jobs that can start now."""
        # The status needs counts even if `create_next_jobs` raises, as it does when all stored trials have failed.
        self._save_run_counts()
        jobs = [(study, job) for study in self.studies for job in study.create_next_jobs()]
        self._save_run_counts()  # They now include the stored fits.
        self._stored_run_count = count_finished_runs(self.studies)
        self.tracker.set_studies(self.studies)
        return jobs

    def _run_jobs(self, jobs: list[tuple[Study, TrainingJob]]) -> None:
        if not jobs:
            return
        deadline = self._time_limit.end_time if self._time_limit else None
        with open_plan_pool(self._plan, self._early_processes) as pool:
            self._tracking_start_time = time.monotonic() + _TRACKING_DELAY_SECONDS
            loop = JobLoop(pool, self)
            with ProgressMonitor(self._plan, self.studies, loop.get_running_jobs, pool.get_worker_count, deadline):
                loop.run_jobs(jobs)

    def _check_time_limit(self) -> None:
        if self._time_limit and self._time_limit.has_expired(self.studies, self.tracker.queued_run_count):
            raise _TimeLimitExpired

    def _save_run_counts(self) -> None:
        self.record.update_progress(count_finished_runs(self.studies), count_planned_runs(self.studies))
