"""Several experiments on one worker pool, which starts the next dataset's jobs as soon as a worker could be idle."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property

from ntbench.errors import NtbenchError
from ntbench.experiment.execution.early_processes import EarlyProcesses
from ntbench.experiment.execution.job_loop import JobHandler, JobLoop, Priority
from ntbench.experiment.execution.jobs import TrainingJob, TrainingResult
from ntbench.experiment.execution.pool import WorkerPool
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.result import Result
from ntbench.experiment.runner.aggregation import build_evaluation
from ntbench.experiment.runner.driver import Driver, ReportWriter, get_job_priority, open_outputs, publish_evaluation
from ntbench.experiment.runner.live_schedule import RunningTraining
from ntbench.experiment.runner.plan_pool import open_plan_pool
from ntbench.experiment.runner.progress_monitor import ProgressMonitor
from ntbench.experiment.runner.reportable_trials import report_trials_if_stopped
from ntbench.experiment.runner.study import Study

# The jobs beyond one per worker keep the workers busy while the driver writes the results of an experiment.
_MIN_JOBS_PER_WORKER = 2


class _Abandoned(BaseException):
    """Marks the record of an experiment as stopped, when another one has ended the run."""


class _Experiment:
    """An experiment whose record is open.

    Attributes:
        exit_stack: Closes the record and the tracker.
        job_count: The number of its jobs that are queued or running.
        error: The reason why it cannot finish. It is raised only after the earlier experiments have finished.
    """

    driver: Driver  # unset if opening the record failed

    def __init__(self, plan: Plan, dataset_index: int) -> None:
        self.plan = plan
        self.exit_stack = ExitStack()
        self.job_count = 0
        self.error: NtbenchError | None = None
        self._dataset_index = dataset_index

    @property
    def is_running(self) -> bool:
        return self.job_count > 0 and self.error is None

    def create_first_jobs(self) -> list[tuple[Study, TrainingJob]]:
        """Open the record, and return the jobs that can start."""
        try:
            record, tracker = self.exit_stack.enter_context(open_outputs(self.plan))
            self.driver = Driver(self.plan, record, tracker)
            return self._claim_jobs(self.driver.create_first_jobs())
        except NtbenchError as error:
            self.error = error
            return []

    def record_result(self, study: Study, job: TrainingJob, result: TrainingResult) -> list[tuple[Study, TrainingJob]]:
        self.job_count -= 1
        try:
            next_jobs = self.driver.record_result(study, job, result)
        except NtbenchError as error:
            self.error = self.error or error
        return [] if self.error else self._claim_jobs(next_jobs)

    def select_running_jobs(self, running_jobs: Sequence[RunningTraining]) -> list[RunningTraining]:
        return [entry for entry in running_jobs if entry.job.dataset_index == self._dataset_index]

    def abandon(self) -> None:
        with suppress(_Abandoned), self.exit_stack:
            raise _Abandoned

    def _claim_jobs(self, jobs: list[tuple[Study, TrainingJob]]) -> list[tuple[Study, TrainingJob]]:
        self.job_count += len(jobs)
        return [(study, replace(job, dataset_index=self._dataset_index)) for study, job in jobs]


def run_plans(
    plans: Sequence[Plan],
    write_report: ReportWriter,
    early_processes: EarlyProcesses,
    print_summary: Callable[[Plan], None],
) -> Iterator[Result]:
    """Yield what `run_plan` returns for each of `plans`, which must have the same models and execution options.

    `print_summary` is called when the progress display turns to a plan.
    """
    with closing(_Scheduler(plans, early_processes)) as scheduler:
        for plan in plans:
            print_summary(plan)
            yield scheduler.finish_next_experiment(write_report)


class _Scheduler(JobHandler[Study, TrainingJob, TrainingResult]):
    """Starts the experiments in order, and passes each result to the one that it belongs to."""

    def __init__(self, plans: Sequence[Plan], early_processes: EarlyProcesses) -> None:
        self._plans = plans
        self._early_processes = early_processes
        self._experiments = [_Experiment(plan, index) for index, plan in enumerate(plans)]
        self._unstarted = deque(self._experiments)
        self._started = deque[_Experiment]()  # those that are not finished
        self._exit_stack = ExitStack()

    def finish_next_experiment(self, write_report: ReportWriter) -> Result:
        if not self._started:
            self._start_next_experiment()
        experiment = self._started[0]
        with experiment.exit_stack:
            if experiment.error is None:
                experiment.driver.print_resume_notice()
                self._run_jobs(experiment)
            self._started.popleft()
            if experiment.error:
                raise experiment.error
            driver = experiment.driver
            evaluation = build_evaluation(experiment.plan, driver.studies)
            return publish_evaluation(experiment.plan, evaluation, driver.record, driver.tracker, write_report)

    def close(self) -> None:
        """Stop the workers, and then close the records that are still open."""
        with ExitStack() as stack:
            for experiment in self._started:
                stack.callback(experiment.abandon)
            self._exit_stack.close()

    def get_priority(self, job: TrainingJob) -> Priority:
        return (job.dataset_index, *get_job_priority(job))

    def record_result(self, study: Study, job: TrainingJob, result: TrainingResult) -> list[tuple[Study, TrainingJob]]:
        return self._experiments[job.dataset_index].record_result(study, job, result)

    def make_crash_result(self, study: Study, job: TrainingJob, reason: str) -> TrainingResult:
        return self._experiments[job.dataset_index].driver.make_crash_result(study, job, reason)

    def end_iteration(self, running_jobs: Sequence[RunningTraining]) -> None:
        for experiment in self._list_intact_experiments():
            experiment.driver.end_iteration(experiment.select_running_jobs(running_jobs))

    @property
    def has_idle_work(self) -> bool:
        return any(experiment.driver.has_idle_work for experiment in self._list_intact_experiments())

    def do_idle_work(self) -> None:
        for experiment in self._list_intact_experiments():
            if experiment.driver.has_idle_work:
                experiment.driver.do_idle_work()

    def flush_idle_work(self) -> None:
        for experiment in self._list_intact_experiments():
            experiment.driver.flush_idle_work()

    @cached_property
    def _pool(self) -> WorkerPool[TrainingResult]:
        """The pool. It is opened on first use, since a run whose results are all stored needs none."""
        first_plan, *other_plans = self._plans
        return self._exit_stack.enter_context(open_plan_pool(first_plan, self._early_processes, other_plans))

    @cached_property
    def _loop(self) -> JobLoop[Study, TrainingJob, TrainingResult]:
        return JobLoop(self._pool, self)

    def _run_jobs(self, experiment: _Experiment) -> None:
        """Run the job loop until `experiment` has no job left, or has failed."""
        if not experiment.is_running:
            return
        plan = experiment.plan
        loop = self._loop
        monitor = ProgressMonitor(
            plan,
            experiment.driver.studies,
            lambda: experiment.select_running_jobs(loop.get_running_jobs()),
            self._pool.get_worker_count,
        )
        with report_trials_if_stopped(plan, experiment.driver.record), monitor:
            while experiment.is_running:
                while self._needs_jobs():
                    self._start_next_experiment()
                loop.run_until(lambda: not experiment.is_running or self._needs_jobs())

    def _needs_jobs(self) -> bool:
        """Return whether to start another experiment. None is started after one has failed."""
        if not self._unstarted or any(experiment.error for experiment in self._started):
            return False
        job_count = sum(experiment.job_count for experiment in self._started)
        return 0 < job_count < min(self._pool.capacity, _MIN_JOBS_PER_WORKER * self._pool.get_worker_count())

    def _start_next_experiment(self) -> None:
        experiment = self._unstarted.popleft()
        self._started.append(experiment)
        if jobs := experiment.create_first_jobs():
            self._loop.enqueue_jobs(jobs)

    def _list_intact_experiments(self) -> list[_Experiment]:
        return [experiment for experiment in self._started if experiment.error is None]
