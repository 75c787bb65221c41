"""Mirroring a record in MLflow: one run for each training run, and one for each model and grid cell."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.experiment.execution.jobs import TrainingJob, TrialJob
from ntbench.experiment.execution.versions import get_library_versions
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.runs import Fit, Trial
from ntbench.experiment.runner.live_schedule import LiveSchedule, RunningTraining
from ntbench.experiment.runner.study import Study
from ntbench.experiment.search.recipe_files import NO_RECIPE
from ntbench.experiment.storage.workspace import get_tracking_uri, get_web_url
from ntbench.experiment.tracking import views
from ntbench.experiment.tracking.run_data import (
    RunData,
    build_cell_run,
    build_live_run,
    build_model_run,
    build_training_run,
)
from ntbench.experiment.tracking.writer import ExperimentWriter
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import ProgressBar

if TYPE_CHECKING:
    from ntbench.experiment.tracking.store import MlflowExperiment

_MAX_RUNS_WITHOUT_PROGRESS_BAR = 100  # Logging this many takes a few seconds.


class Tracker(ABC):
    """Logs an experiment's results. Training runs are queued, so that the driver can log them while it is idle."""

    @property
    @abstractmethod
    def has_backlog(self) -> bool:
        """Whether `log_next` has work to do."""

    @property
    def queued_run_count(self) -> int:
        """The number of finished training runs that are known to need logging."""
        return 0

    @abstractmethod
    def set_studies(self, studies: Sequence[Study]) -> None:
        """Queue the trials and fits of `studies`, which replace the studies and the running jobs of earlier calls."""

    @abstractmethod
    def enqueue_runs(self, study: Study) -> None:
        """Queue the trials and fits that `study` has gained since the last call."""

    @abstractmethod
    def enqueue_running_jobs(self, running_jobs: Sequence[RunningTraining]) -> None:
        """Queue the curves that are due for a write, in place of those of the last call."""

    @abstractmethod
    def log_next(self) -> None:
        """Log at most one queued run."""

    @abstractmethod
    def flush(self) -> None:
        """Log all queued runs."""

    @abstractmethod
    def log_evaluation(self, evaluation: Evaluation, report: Path | None) -> str | None:
        """Log the fits' test scores, and the summaries of `evaluation` with their report.

        Return the URL of the summaries' table, if there is one.
        """

    @abstractmethod
    def close(self) -> None:
        """Remove the runs that are still in progress."""


class NullTracker(Tracker):
    """Logs nothing."""

    @property
    def has_backlog(self) -> bool:
        return False

    def set_studies(self, studies: Sequence[Study]) -> None:
        pass

    def enqueue_runs(self, study: Study) -> None:
        pass

    def enqueue_running_jobs(self, running_jobs: Sequence[RunningTraining]) -> None:
        pass

    def log_next(self) -> None:
        pass

    def flush(self) -> None:
        pass

    def log_evaluation(self, evaluation: Evaluation, report: Path | None) -> None:
        pass

    def close(self) -> None:
        pass


class MlflowTracker(Tracker):
    """Logs to MLflow, and skips what is already there. A failure prints a notice, and never stops the experiment."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._workspace = plan.options.workspace
        self._queue: deque[tuple[Study, Trial | Fit]] = deque()
        self._enqueued_counts: Counter[Study] = Counter()
        self._live_schedule = LiveSchedule()
        owner = digest_json(plan.settings)
        self._summaries = ExperimentWriter(self._workspace, plan.name, owner)
        # The training runs have a separate experiment, since they far outnumber the summaries.
        self._training_runs = ExperimentWriter(self._workspace, f"{plan.name} (trials)", owner)

    @property
    def has_backlog(self) -> bool:
        if self._training_runs.is_disabled:
            return False
        # Opening MLflow is slow. Counting it as backlog lets it overlap with the start-up of the workers.
        return not self._training_runs.is_open or bool(self._queue) or self._live_schedule.has_due_job

    @property
    def queued_run_count(self) -> int:
        # Until MLflow is open, the queue of a resumed experiment includes the runs that were logged before.
        return len(self._queue) if self._training_runs.is_open and not self._training_runs.is_disabled else 0

    def set_studies(self, studies: Sequence[Study]) -> None:
        self._training_runs.close()
        self._live_schedule = LiveSchedule()
        self._queue.clear()
        self._enqueued_counts.clear()
        for study in studies:
            self.enqueue_runs(study)
        if self._training_runs.is_open:
            self._dequeue_logged_runs()

    def enqueue_runs(self, study: Study) -> None:
        runs = study.runs
        self._queue.extend((study, run) for run in runs[self._enqueued_counts[study] :])
        self._enqueued_counts[study] = len(runs)

    def enqueue_running_jobs(self, running_jobs: Sequence[RunningTraining]) -> None:
        self._live_schedule.set_running_jobs(running_jobs)

    def log_next(self) -> None:
        """Log the next finished run that MLflow lacks, or else a running job. The first call also opens MLflow."""
        if not self._training_runs.is_open:
            self._dequeue_logged_runs()
        if self._queue:
            study, run = self._queue.popleft()
            run_name, live_key = _identify_training_run(study, run)
            run_data = build_training_run(run_name, study.model_name, study.fold_index, run, self._plan.task)
            self._training_runs.add_run(_get_finished_key(study, run), run_data, self._common_tags, live_key)
        elif self._live_schedule.has_due_job:
            self._log_running_job(self._live_schedule.pop_due_job())

    def flush(self) -> None:
        with _show_write_progress(len(self._queue)) as advance_progress:
            while self.has_backlog:
                previous_length = len(self._queue)
                self.log_next()
                advance_progress(previous_length - len(self._queue))

    def log_evaluation(self, evaluation: Evaluation, report: Path | None) -> str | None:
        self._summaries.run_step(lambda experiment: experiment.discard_unfinished_runs())
        # MLflow lists the newest run first, so the rows are logged from the bottom up.
        for model_name, model in reversed(evaluation.models.items()):
            for cell in reversed(model.cells):
                self._log_summary(build_cell_run(model_name, cell, evaluation), evaluation)
        model_keys = [
            self._log_summary(build_model_run(model_name, evaluation), evaluation, has_report=report is not None)
            for model_name in reversed(evaluation.models)
        ]
        self._log_test_scores()
        route = self._save_views(evaluation)
        # The uploads come last, since an artifact store can fail while the tracking store works.
        if report:
            for key in model_keys:
                self._summaries.add_artifact(key, report)
        return get_web_url(get_tracking_uri(self._workspace), route) if route else None

    def close(self) -> None:
        self._training_runs.close()
        self._summaries.close()

    def _dequeue_logged_runs(self) -> None:
        """Remove the runs that MLflow has from the queue. This opens MLflow if necessary."""
        logged_keys = self._training_runs.read_keys()
        self._queue = deque(entry for entry in self._queue if _get_finished_key(*entry) not in logged_keys)

    def _log_running_job(self, running_job: RunningTraining) -> None:
        study = running_job.key
        job = running_job.job
        run_name, live_key = _identify_training_run(study, job)
        run_data = build_live_run(
            run_name, study.model_name, study.fold_index, job, running_job.curve, running_job.elapsed_seconds
        )
        self._training_runs.update_live_run(live_key, run_data, self._common_tags)

    def _log_test_scores(self) -> None:
        """Add the test scores to the fits' runs. Logged earlier, they could influence when a user stops or extends."""
        fits = [(study, run) for study in self._enqueued_counts for run in study.runs if isinstance(run, Fit)]
        metric_name = f"test_{self._plan.task.metric}"
        with _show_write_progress(len(fits)) as advance_progress:
            for study, fit in fits:
                key = _get_finished_key(study, fit)
                self._training_runs.add_metric(key, metric_name, fit.test, timestamp=fit.started + fit.seconds)
                advance_progress(1)

    def _log_summary(self, run_data: RunData, evaluation: Evaluation, *, has_report: bool = False) -> str:
        """Log a summary in place of earlier ones of the same name, unless that would lose a comparison or a report.

        Return the summary's key.
        """
        key_prefix = f"{run_data.tags['kind']} {run_data.name}: "
        # The last digit of a key is the summary's detail level: one point for a comparison and one for a report.
        detail_level = sum(["baseline" in run_data.params, has_report])
        new_key = f"{key_prefix}{evaluation.key} {detail_level}"

        def replace_summary(experiment: MlflowExperiment) -> None:
            previous_keys = [key for key in experiment.run_ids if key.startswith(key_prefix) and key != new_key]
            if any(int(key[-1]) > detail_level for key in previous_keys):
                return
            # After a timeout, the evaluation's command has the trial count that was reached.
            experiment.add_run(new_key, run_data, self._common_tags | {"command": evaluation.commands[-1]})
            for key in previous_keys:
                experiment.delete_run(key)

        self._summaries.run_step(replace_summary)
        return new_key

    def _save_views(self, evaluation: Evaluation) -> str | None:
        """Save the views, and link to them in both experiments' descriptions. Return the route of the models' view."""
        timestamp = evaluation.finished
        views_by_title = {
            "Models": (self._summaries, views.build_models_view(evaluation)),
            "All trainings": (self._training_runs, views.build_training_runs_view(evaluation)),
        }
        for name in evaluation.models:
            views_by_title[f"Charts of `{name}`"] = (self._training_runs, views.build_charts_view(name, evaluation))
        routes = {
            title: writer.run_step(partial(views.save_view, view, timestamp=timestamp))
            for title, (writer, view) in views_by_title.items()
        }
        links = " · ".join(f"[{title}]({route})" for title, route in routes.items() if route)
        for writer in (self._summaries, self._training_runs):
            writer.run_step(lambda experiment: experiment.set_tag("mlflow.note.content", links))
        if models_route := routes["Models"]:
            self._summaries.run_step(lambda experiment: experiment.set_default_route(models_route, timestamp))
        return models_route

    @cached_property
    def _common_tags(self) -> dict[str, str]:
        return {
            "dataset": self._plan.data.name,
            "fingerprint": self._plan.data.fingerprint,
            "seed": str(self._plan.options.seed),
            "quick": str(self._plan.options.quick),
            "recipe": self._plan.recipe.name if self._plan.recipe else NO_RECIPE,
            "command": self._plan.command_line,
            **get_library_versions(),
        }


def _identify_training_run(study: Study, run: Trial | Fit | TrainingJob) -> tuple[str, str]:
    """Return the run's name in MLflow and its live key. Both are the same for a job and for its result."""
    if isinstance(run, Trial | TrialJob):
        name = f"{study.storage_name} fold {study.fold_index} trial {run.number}"
    else:
        cell_title = study.get_cell_title(run.params)
        prefix = f"{study.storage_name} {cell_title}" if cell_title else study.storage_name
        name = f"{prefix} fold {study.fold_index} repeat {run.repeat}"
    return name, f"{name} {digest_json(run.params)}"


def _get_finished_key(study: Study, run: Trial | Fit) -> str:
    """Return the key that shows whether a finished run has been logged."""
    name, live_key = _identify_training_run(study, run)
    # A trial's key includes the state, because a search that restarts after crashes reuses its trial numbers.
    return f"{name} {digest_json([run.params, run.state])}" if isinstance(run, Trial) else live_key


@contextmanager
def _show_write_progress(run_count: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts written runs. It advances a progress bar if there are many."""
    if run_count <= _MAX_RUNS_WITHOUT_PROGRESS_BAR:
        yield lambda amount: None
        return
    with ProgressBar("Writing to MLflow", run_count) as progress_bar:
        yield progress_bar.advance
