"""The section on search progress: the trial counts by state, and the best validation score by trial."""

from collections.abc import Iterator
from typing import get_args

import numpy as np
from matplotlib.ticker import MaxNLocator

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import get_display_scale
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import RunState
from ntbench.report import charts
from ntbench.report.document import Block, Chart, ReportTable
from ntbench.report.experiment import ExperimentReport

_MAX_TRIALS_WITH_MARKERS = 29


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield a table and a chart, if the experiment has a search."""
    if experiment.evaluation.protocol.trials:
        yield _build_trial_table(experiment.evaluation)
        yield _plot_best_scores(experiment.evaluation)


def _build_trial_table(evaluation: Evaluation) -> ReportTable:
    models = evaluation.models.values()
    columns = {"Model": list(evaluation.models), "Trials": [f"{len(model.trials):,}" for model in models]}
    for state in get_args(RunState):
        columns[state.capitalize()] = [f"{model.state_counts[state]:,}" for model in models]
    caption = (
        f"{evaluation.data.name}: trials over all folds. Only a complete trial can be selected, but all count toward "
        "the budget."
    )
    return ReportTable.from_columns("trials", caption, columns, set())


def _plot_best_scores(evaluation: Evaluation) -> Chart:
    task = evaluation.task
    trial_count = max(len(fold.trials) for model in evaluation.models.values() for fold in model.folds)
    trial_numbers = np.arange(1, trial_count + 1)
    marker = "o" if trial_count <= _MAX_TRIALS_WITH_MARKERS else ""
    colors = charts.assign_colors(evaluation.models)
    figure, (axes,) = charts.create_panels(row_height=2.4)
    for name, model in evaluation.models.items():
        mean_scores = get_display_scale(task) * _compute_running_best(model, task, trial_count).mean(axis=0)
        axes.plot(trial_numbers, mean_scores, color=colors[name], label=name, marker=marker, markersize=3)
    axes.set(xlabel="Trial", ylabel=charts.format_score_label("Best validation", task))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    charts.add_legend(figure)
    caption = (
        "The best validation score so far, as a mean over the folds. It also improves by chance, so it is an "
        "optimistic estimate of the test score."
    )
    return Chart("history", caption, figure)


def _compute_running_best(model: ModelResult, task: Task, trial_count: int) -> np.ndarray:
    """Return the best validation score of a complete trial so far, with shape [folds, trials]. It is NaN before one."""
    # A study has fewer trials than `trial_count` if it has exhausted its space.
    scores = np.full((len(model.folds), trial_count), np.nan)
    for fold_index, fold in enumerate(model.folds):
        for trial in fold.trials:
            if trial.state == "complete":
                scores[fold_index, trial.number] = trial.validation
    return task.sign * np.fmax.accumulate(task.sign * scores, axis=1)
