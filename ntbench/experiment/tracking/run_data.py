"""The parameters, tags and metrics that MLflow shows for a training run, a grid cell or a model."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ntbench.data.tasks.epoch import Epoch, get_best_score
from ntbench.data.tasks.task import Task
from ntbench.experiment.execution.jobs import TrainingJob, TrialJob
from ntbench.experiment.results import formatting
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import CellResult, FoldScores
from ntbench.experiment.results.runs import Fit, Trial
from ntbench.experiment.results.statistics import Comparison
from ntbench.utils.text import pluralize

_MLFLOW_STATUS_BY_STATE = {"complete": "FINISHED", "pruned": "KILLED"}

# MLflow prints metrics with all their digits, so its table shows these formatted tags instead. The metrics remain
# available for sorting and plotting.
DISPLAY_TAGS = ("test", "vs baseline", "interval", "p", "parameters", "s/epoch")


@dataclass(frozen=True)
class RunData:
    """The contents of one MLflow run. Empty tags and metrics that are None are not logged."""

    name: str
    params: dict[str, Any]
    tags: dict[str, Any]
    metrics: dict[str, float | None] = field(default_factory=dict)
    series: dict[str, list[float]] = field(default_factory=dict)  # metrics with one value per step
    first_step: int = 0
    start_time: float = field(default_factory=time.time)
    duration_seconds: float = 0.0

    @property
    def start_ms(self) -> int:
        return int(1000 * self.start_time)

    @property
    def end_ms(self) -> int:
        return int(1000 * (self.start_time + self.duration_seconds))

    @property
    def status(self) -> str:
        return _MLFLOW_STATUS_BY_STATE.get(self.tags["state"], "FAILED")


def build_training_run(run_name: str, model_name: str, fold_index: int, run: Trial | Fit, task: Task) -> RunData:
    """Return the MLflow run of a trial or a fit, with its learning curves and without any test score."""
    if isinstance(run, Trial):
        tags = {"kind": "trial", "state": run.state, "reason": run.reason}
        validation_score = get_best_score(run.curve, task) if run.curve else None
    else:
        tags = {"kind": "fit", "state": "complete"}
        validation_score = run.selected_epoch.validation_score
    metrics = {
        f"validation_{task.metric}": validation_score,
        "seconds": run.seconds,
        "chosen_epoch": run.epoch or None,
        "parameters": run.parameters or None,
    }
    return RunData(
        name=_append_state(run_name, tags["state"]),
        params={"model": model_name, "fold": fold_index} | run.effective_params,
        tags=tags,
        metrics=metrics,
        series=_build_curve_series(run.curve),
        first_step=1,
        start_time=run.started,
        duration_seconds=run.seconds,
    )


def build_live_run(
    run_name: str, model_name: str, fold_index: int, job: TrainingJob, curve: Sequence[Epoch], elapsed_seconds: float
) -> RunData:
    """Return the MLflow run of a trial or a fit that is still training, with its learning curves so far."""
    return RunData(
        name=run_name,
        params={"model": model_name, "fold": fold_index} | job.params,
        tags={"kind": "trial" if isinstance(job, TrialJob) else "fit", "state": "running"},
        series=_build_curve_series(curve),
        first_step=1,
        start_time=time.time() - elapsed_seconds,
        duration_seconds=elapsed_seconds,
    )


def _build_curve_series(curve: Sequence[Epoch]) -> dict[str, list[float]]:
    names = [epoch_field.name for epoch_field in fields(Epoch)]
    return {f"curve/{name}": [getattr(epoch, name) for epoch in curve] for name in names}


def build_model_run(model_name: str, evaluation: Evaluation) -> RunData:
    """Return the MLflow run that summarizes a model."""
    model = evaluation.models[model_name]
    run_name = evaluation.get_storage_name(model_name)
    # Each trial budget has a separate run that is named for it, so that unequal budgets are not compared by mistake.
    if evaluation.protocol.trials:
        run_name += f", {pluralize(evaluation.protocol.trials, 'trial')}"
    tags = {"kind": "summary", "state": "complete", "mlflow.note.content": evaluation.verdict.replace("\n", "\n\n")}
    selected_params = model.get_most_selected_params()
    if evaluation.has_selection:
        tags["selected by"] = formatting.format_fold_count(model, selected_params)
    params = _build_summary_params(model_name, selected_params, evaluation)
    return _build_scored_run(run_name, params, tags, model, evaluation.get_comparisons(model_name), evaluation)


def build_cell_run(model_name: str, cell: CellResult, evaluation: Evaluation) -> RunData:
    """Return the MLflow run that summarizes a grid cell. A cell that failed has no metrics."""
    run_name = _append_state(f"{evaluation.get_storage_name(model_name)} {cell.title}".strip(), cell.state)
    tags = {"kind": "cell", "state": cell.state, "reason": cell.reason, "same DAG as": formatting.format_same_dag(cell)}
    params = _build_summary_params(model_name, cell.requested_params, evaluation)
    if not cell.folds:
        return RunData(run_name, params, tags)
    comparisons = [cell.comparison] if cell.comparison else []
    return _build_scored_run(run_name, params, tags, cell, comparisons, evaluation)


def _build_summary_params(model_name: str, hyperparameters: dict[str, Any], evaluation: Evaluation) -> dict[str, Any]:
    budget = {key: getattr(evaluation.protocol, key) for key in ("folds", "trials", "repeats", "epochs")}
    return {"model": model_name, **budget, **hyperparameters}


def _build_scored_run(
    run_name: str,
    params: dict[str, Any],
    tags: dict[str, Any],
    scores: FoldScores,
    comparisons: list[Comparison],
    evaluation: Evaluation,
) -> RunData:
    """Return a run with the metrics and display tags of `scores`. The first comparison is with the main baseline."""
    task = evaluation.task
    main_comparison = comparisons[0] if comparisons else None
    if main_comparison:
        params = params | {"baseline": main_comparison.baseline}
    metrics = {
        f"test_{task.metric}": scores.mean,
        "test_std": scores.std,
        f"validation_{task.metric}": scores.validation,
        f"test_{task.metric}_without_twins": scores.without_twins,
        f"constant_{task.metric}": evaluation.constant.mean if evaluation.constant else None,
        "parameters": scores.parameters,
        "seconds_per_epoch": scores.seconds_per_epoch,
    }
    for comparison in comparisons:
        # A model's name can contain a plus sign, but a metric's name cannot.
        suffix = "" if comparison is main_comparison else f"_{comparison.baseline.replace('+', ' plus')}"
        metrics |= _build_comparison_metrics(comparison, suffix)
    display_tags = _format_display_tags(scores, main_comparison, evaluation)
    return RunData(run_name, params, tags | display_tags, metrics, {f"fold/test_{task.metric}": scores.test_scores})


def _build_comparison_metrics(comparison: Comparison, suffix: str) -> dict[str, float | None]:
    interval_low, interval_high = comparison.interval or (None, None)
    return {
        f"difference{suffix}": comparison.difference,
        f"interval_low{suffix}": interval_low,
        f"interval_high{suffix}": interval_high,
        f"p_value{suffix}": comparison.p_value,
    }


def _format_display_tags(scores: FoldScores, comparison: Comparison | None, evaluation: Evaluation) -> dict[str, str]:
    """Return the values of `DISPLAY_TAGS`, the title of the metric, and the constant predictor's score."""
    task = evaluation.task
    unit = "" if task.metric_spec.is_error else " %"
    tags = {
        "metric": formatting.format_metric_title(task),
        "test": formatting.format_mean_and_std(scores, task) + unit,
        "parameters": f"{scores.parameters:,}",
        "s/epoch": f"{scores.seconds_per_epoch:.3f}",
    }
    if evaluation.constant:
        tags["constant"] = formatting.format_score(evaluation.constant.mean, task) + unit
    if comparison:
        tags["vs baseline"] = f"{formatting.format_difference(comparison.difference, task)} vs {comparison.baseline}"
        tags["interval"] = formatting.format_interval(comparison, task)
        tags["p"] = formatting.format_p_value(comparison.p_value)
    return tags


def _append_state(run_name: str, state: str) -> str:
    """Name the state of an incomplete run, because MLflow shows the same icon for all such states."""
    return run_name if state == "complete" else f"{run_name} ({state})"
