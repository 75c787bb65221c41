"""The section on the protocol: a methods paragraph, the hyperparameters, and the command that repeats the run."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_fold_count, format_mean_and_std, format_metric_heading
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import format_param_value
from ntbench.report.document import Block, Code, Paragraph, ReportTable
from ntbench.report.experiment import ExperimentReport
from ntbench.report.methods_paragraph import build_methods_paragraph
from ntbench.report.tables.scores import build_constant_rows
from ntbench.utils.text import join_words

# These can stop a training run, but do not change its result, so the table omits them.
_SIZE_LIMIT_PARAM_NAMES = {"max_batch_gb", "max_dag_size", "max_kernel_gb"}


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield what is needed to repeat the experiment, and its earlier evaluations if there are any."""
    evaluation = experiment.evaluation
    yield build_methods_paragraph(evaluation)
    yield _build_hyperparameter_table(evaluation)
    if evaluation.has_selection:
        yield _build_selection_table(evaluation)
    yield Paragraph("To repeat the experiment:")
    yield Code("\n".join(evaluation.commands))
    versions = ", ".join(f"{name} {version}" for name, version in evaluation.versions.items())
    yield Paragraph(
        f"Experiment {evaluation.experiment}, finished {_format_finish_time(evaluation)} on {evaluation.machine}. "
        f"Data fingerprint {evaluation.data.fingerprint}. Versions: {versions}."
    )
    if len(experiment.history) > 1:
        yield _build_history_table(experiment.history)


def _build_hyperparameter_table(evaluation: Evaluation) -> ReportTable:
    ranges_by_model = [_format_param_ranges(model) for model in evaluation.models.values()]
    param_names = {name for ranges in ranges_by_model for name in ranges} - _SIZE_LIMIT_PARAM_NAMES
    header = ["Hyperparameter", *map(evaluation.get_storage_name, evaluation.models)]
    rows = [[name, *(ranges.get(name, "") for ranges in ranges_by_model)] for name in sorted(param_names)]
    caption = f"{evaluation.data.name}: each hyperparameter's fixed value, or its range in the search or grid."
    for name, model in evaluation.models.items():
        if recipe_names := sorted(model.recipe_values.keys() - model.searched.keys()):
            caption += f" The recipe '{evaluation.protocol.recipe}' set {join_words(recipe_names)} of {name}."
        if model.excluded_shapes:
            caption += f" The search of {name} excluded {_format_shapes(model.excluded_shapes)}, for the DAG's size."
    return ReportTable("settings", caption, header, rows, align="l" * len(header))


def _format_shapes(shapes: list[tuple[int, int]]) -> str:
    """Format `(k, depth)` pairs, which are ordered by k, as in "k=1 at depth 6; k=2 at depth 5 and 6"."""
    return "; ".join(
        f"k={k} at depth {join_words([str(depth) for _, depth in group])}"
        for k, group in groupby(shapes, itemgetter(0))
    )


def _build_selection_table(evaluation: Evaluation) -> ReportTable:
    """Build a table with each model's most selected configuration, without the hyperparameters that were fixed."""
    texts_by_model = []
    fold_counts = []
    for model in evaluation.models.values():
        params = model.get_most_selected_params()
        varied_names = model.cells[0].values if model.cells else model.searched
        texts_by_model.append({name: format_param_value(params[name]) for name in params if name in varied_names})
        fold_counts.append(format_fold_count(model, params))
    param_names = sorted({name for texts in texts_by_model for name in texts})
    header = ["Hyperparameter", *evaluation.models]
    rows = [[name, *(texts.get(name, "") for texts in texts_by_model)] for name in param_names]
    rows.append(["Selected by", *fold_counts])
    caption = (
        f"{evaluation.data.name}: a most selected configuration of each model, and the number of folds that selected "
        "all of its values. Each fold was scored with its own selection."
    )
    return ReportTable("selected", caption, header, rows, align="l" * len(header))


def _format_param_ranges(model: ModelResult) -> dict[str, str]:
    """Format each hyperparameter's grid values, search range or fixed value, by name."""
    fixed_ranges = {name: [value] for name, value in model.folds[0].params.items()}
    for name in model.fits[0].resolved_params:
        fixed_ranges[name] = sorted({fold.params[name] for fold in model.folds})
    ranges = fixed_ranges | model.searched
    if model.cells:
        for name in model.cells[0].values:
            ranges[name] = list(dict.fromkeys(cell.values[name] for cell in model.cells))
    return {name: _format_range(param_range) for name, param_range in ranges.items()}


def _format_range(param_range: list[Any] | dict[str, Any]) -> str:
    """Format a list of values, or a dict with the keys "low", "high" and "log"."""
    if isinstance(param_range, list):
        return ", ".join(map(format_param_value, param_range))
    text = f"{format_param_value(param_range['low'])} to {format_param_value(param_range['high'])}"
    return f"{text} (log)" if param_range["log"] else text


def _build_history_table(history: list[Evaluation]) -> ReportTable:
    """Build a table with one row for each model of each evaluation."""
    score_title = f"Test {format_metric_heading(history[0].task)}"
    rows = [
        {
            "Evaluated": _format_finish_time(evaluation),
            "Model": evaluation.get_storage_name(name),
            "Trials per fold": str(evaluation.protocol.trials or ""),
            score_title: format_mean_and_std(model, evaluation.task),
        }
        for evaluation in history
        for name, model in evaluation.models.items()
    ]
    rows += build_constant_rows(history[-1], score_title)
    caption = (
        f"This experiment was evaluated on its test folds {len(history)} times. Selecting one of these results by its "
        "score is selection on test data."
    )
    return ReportTable.from_rows("scorings", caption, rows, {"Model"})


def _format_finish_time(evaluation: Evaluation) -> str:
    return f"{datetime.fromtimestamp(evaluation.finished, UTC):%Y-%m-%d %H:%M} UTC"
