"""Following the studies and the running jobs of an experiment, to show its progress."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from rich.console import RenderableType

from ntbench.data.tasks.epoch import Epoch, get_best_score
from ntbench.experiment.execution.jobs import TrialJob
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.runner.live_schedule import RunningTraining
from ntbench.experiment.runner.progress_view import ModelProgress, ProgressView, TrainingProgress
from ntbench.experiment.runner.study import Study, count_finished_runs, count_planned_runs
from ntbench.experiment.runner.time_estimate import estimate_remaining_seconds
from ntbench.utils.progress import LiveDisplay, console

_FIRST_LOG_DELAY_SECONDS = 5


class ProgressMonitor(LiveDisplay):
    """Displays the running training runs, each model's best validation score and the remaining time.

    It reads the studies and calls both functions in the display's thread, so the display stays current while the
    driver waits for MLflow or trains. It never modifies a study.
    """

    def __init__(
        self,
        plan: Plan,
        studies: list[Study],
        get_running_jobs: Callable[[], list[RunningTraining]],
        get_worker_count: Callable[[], int],
        deadline: float | None = None,
    ) -> None:
        super().__init__(self._render_tables, lambda: self.build_view().format_log_entry(), _FIRST_LOG_DELAY_SECONDS)
        self._plan = plan
        self._studies = studies
        self._get_running_jobs = get_running_jobs
        self._get_worker_count = get_worker_count
        self._deadline = deadline  # by `time.monotonic`
        self._start_time = time.monotonic()
        self._best_finished_scores: dict[Study, float] = {}
        self._scored_run_counts: Counter[Study] = Counter()

    def build_view(self) -> ProgressView:
        """Return the current progress, with the longest-running training run first."""
        running_jobs = sorted(self._get_running_jobs(), key=lambda running_job: running_job.start_time)
        self._score_finished_runs()
        best_scores = dict(self._best_finished_scores)
        for running_job in running_jobs:
            self._include_curve(best_scores, running_job.key, running_job.curve)
        return ProgressView(
            title=self._plan.data.name,
            task=self._plan.task,
            fold_count=len(self._plan.folds),
            finished_count=count_finished_runs(self._studies),
            planned_count=count_planned_runs(self._studies),
            elapsed_seconds=time.monotonic() - self._start_time,
            remaining_seconds=self._estimate_remaining_seconds(running_jobs),
            time_limit_seconds=None if self._deadline is None else self._deadline - time.monotonic(),
            models=[_summarize_model(planned.model.name, best_scores) for planned in self._plan.models],
            trainings=[_summarize_training(running_job) for running_job in running_jobs if not running_job.is_done],
        )

    def _render_tables(self) -> RenderableType:
        return self.build_view().render(console.height)

    def _estimate_remaining_seconds(self, running_jobs: list[RunningTraining]) -> float | None:
        if self._deadline is not None:
            return None
        workers = self._plan.workers
        worker_count = (workers.cpu_worker_count or 1) if workers.gpu_shares else self._get_worker_count()
        running = [(entry.key, entry.job, len(entry.curve), entry.elapsed_seconds) for entry in running_jobs]
        return estimate_remaining_seconds(self._studies, worker_count, running) if worker_count else None

    def _score_finished_runs(self) -> None:
        """Include the trials and fits that the studies have gained since the last call."""
        for study in self._studies:
            runs = study.runs
            for run in runs[self._scored_run_counts[study] :]:
                self._include_curve(self._best_finished_scores, study, run.curve)
            self._scored_run_counts[study] = len(runs)

    def _include_curve(self, best_scores: dict[Study, float], study: Study, curve: Sequence[Epoch]) -> None:
        """Set `best_scores[study]` to the best score of `curve`, unless it is already better."""
        if not curve:
            return
        task = self._plan.task
        score = get_best_score(curve, task)
        if study not in best_scores or task.sign * score > task.sign * best_scores[study]:
            best_scores[study] = score


def _summarize_model(model_name: str, best_scores: dict[Study, float]) -> ModelProgress:
    # The folds have different validation sets, so the best score among them would only identify the easiest.
    fold_scores = [score for study, score in best_scores.items() if study.model_name == model_name]
    return ModelProgress(model_name, fmean(fold_scores) if fold_scores else None, len(fold_scores))


def _summarize_training(running_job: RunningTraining) -> TrainingProgress:
    study = running_job.key
    job = running_job.job
    curve = running_job.curve
    if isinstance(job, TrialJob):
        title = f"trial {job.number}"
    else:
        title = f"repeat {job.repeat} {study.get_cell_title(job.params)}".rstrip()
    return TrainingProgress(
        model_name=study.model_name,
        fold_index=study.fold_index,
        title=title,
        epoch_count=len(curve),
        max_epochs=job.context.epochs,
        validation_score=curve[-1].validation_score if curve else None,
        elapsed_seconds=running_job.elapsed_seconds,
    )
