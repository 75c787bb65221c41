"""The table of one experiment's models."""

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_fold_count, format_metric_heading, format_score
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import format_params
from ntbench.experiment.results.score_summary import ScoreStatistics
from ntbench.report.document import ReportTable
from ntbench.report.tables.scores import build_constant_rows, build_score_notes, describe_statistic, format_test_score
from ntbench.utils.text import format_duration, join_words

_EXACT_SCORE_TITLE = "Without bounds"
_MAX_LISTED_MODELS = 3  # A model that is paired with all others lists them only up to this count.


def build_model_table(evaluation: Evaluation) -> ReportTable:
    """Build a table with each model's test score, selected k and depth, size and training time."""
    score_title = f"Test {format_metric_heading(evaluation.task)}"
    configuration_title = "Most selected" if evaluation.has_selection else "Configuration"
    rows = [
        {
            "Model": name,
            score_title: format_test_score(evaluation, name),
            _EXACT_SCORE_TITLE: _format_exact_score(model, evaluation.task),
            "Paired with": _format_paired_models(evaluation, name),
            configuration_title: _format_configuration(evaluation, model),
            "Parameters": f"{model.parameters:,}",
            "s/epoch": f"{model.seconds_per_epoch:.3f}",
            "Training time": format_duration(model.seconds),
            "Trials": _format_trial_counts(model),
        }
        for name, model in evaluation.models.items()
    ]
    rows += [
        row | {_EXACT_SCORE_TITLE: _format_exact_score(evaluation.constant, evaluation.task)}
        for row in build_constant_rows(evaluation, score_title)
    ]
    caption = (
        f"{evaluation.data.name}: {describe_statistic([evaluation])}. Parameters and seconds per epoch are medians "
        "over the fits. The training time is summed over the workers, including warm-up and DAG builds."
    )
    notes = []
    if evaluation.has_grid:
        notes.append("Each fold is scored with the cell that was best on its own validation set.")
    notes += build_score_notes([evaluation])
    notes += build_gpu_time_notes(evaluation)
    if evaluation.data.bound_count:
        notes.append(f"{_EXACT_SCORE_TITLE}: the test score on the exact target values alone.")
    return ReportTable.from_rows("models", caption, rows, {"Paired with", configuration_title, "Trials"}, *notes)


def build_gpu_time_notes(evaluation: Evaluation) -> list[str]:
    """Return a note on the times of the models that were trained on a GPU, or an empty list if none was."""
    names = [name for name, model in evaluation.models.items() if any(fit.device != "cpu" for fit in model.fits)]
    if not names:
        return []
    return [
        f"The times of {join_words(names)} are wall times on a GPU. Unless the run had --jobs 1, they include waiting "
        "for concurrent training runs, and do not show a model's speed."
    ]


def _format_exact_score(scores: ScoreStatistics | None, task: Task) -> str:
    """Format the test score on the targets that are not bounds. Return "" if the dataset has no bound."""
    return format_score(scores.without_bounds, task) if scores and scores.without_bounds is not None else ""


def _format_configuration(evaluation: Evaluation, model: ModelResult) -> str:
    """Format the main hyperparameters that most folds selected together, as in "k=1 depth=4 (3 of 10 folds)"."""
    params = model.get_main_params(model.get_most_selected_params())
    if params and evaluation.has_selection:
        return f"{format_params(params)} ({format_fold_count(model, params)})"
    return format_params(params)


def _format_paired_models(evaluation: Evaluation, model_name: str) -> str:
    """List the models that `model_name` is compared with. With only two models that is evident, so it is empty."""
    if len(evaluation.models) <= 2:
        return ""
    paired_names = [name for pair in evaluation.pairs if model_name in pair for name in pair if name != model_name]
    is_paired_with_all = len(paired_names) == len(evaluation.models) - 1
    if is_paired_with_all and len(paired_names) > _MAX_LISTED_MODELS:
        return "all others"
    return ", ".join(paired_names)


def _format_trial_counts(model: ModelResult) -> str:
    """Format the trial count and the counts of incomplete trials, as in "12 (2 pruned)"."""
    if not model.trials:
        return ""
    text = f"{len(model.trials):,}"
    incomplete = [f"{count:,} {state}" for state, count in sorted(model.state_counts.items()) if state != "complete"]
    if incomplete:
        text += f" ({', '.join(incomplete)})"
    return text
