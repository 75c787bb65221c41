"""The table of models by dataset, with published scores."""

from collections.abc import Sequence

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_mean_and_std, format_metric_heading
from ntbench.report.document import ReportTable
from ntbench.report.tables.published import PUBLISHED_NOTE, build_protocol_notes, format_published_series
from ntbench.report.tables.scores import (
    CONSTANT_LABEL,
    build_score_notes,
    describe_statistic,
    format_test_score,
    get_experiment_titles,
)
from ntbench.utils.text import join_words, pluralize

MAX_EXPERIMENT_COLUMNS = 6  # More experiments would make a table too wide, so each gets a row.


def build_overview_table(evaluations: Sequence[Evaluation], *, include_published: bool = True) -> ReportTable:
    """Build a table of each model's score in each experiment. Experiments are its columns or, if many, its rows.

    Published scores are included only in the first layout, since they would make the second too wide.
    """
    has_experiment_columns = len(evaluations) <= MAX_EXPERIMENT_COLUMNS
    model_names = dict.fromkeys(name for evaluation in evaluations for name in evaluation.models)
    scores = {name: [_format_model_score(evaluation, name) for evaluation in evaluations] for name in model_names}
    if any(evaluation.constant for evaluation in evaluations):
        scores[CONSTANT_LABEL] = [_format_constant_score(evaluation) for evaluation in evaluations]

    notes = []
    pairs = [f"{model} with {baseline}" for evaluation in evaluations for model, baseline in evaluation.pairs]
    if pairs and len(model_names) > 2:
        notes.append(f"Paired within an experiment: {join_words(list(dict.fromkeys(pairs)))}.")
    if include_published and has_experiment_columns and any(evaluation.data.published for evaluation in evaluations):
        scores |= format_published_series(evaluations)
        notes += [PUBLISHED_NOTE, *build_protocol_notes(evaluations)]
    notes += build_score_notes(evaluations)

    settings = {
        "Folds": [f"{evaluation.protocol.folds} {evaluation.protocol.splits}" for evaluation in evaluations],
        "Search": [_describe_search(evaluation) for evaluation in evaluations],
    }
    metric_headings = [format_metric_heading(evaluation.task) for evaluation in evaluations]
    distinct_headings = list(dict.fromkeys(metric_headings))
    if len(distinct_headings) > 1:
        settings["Metric"] = metric_headings
    caption = f"Test {join_words(distinct_headings)}: {describe_statistic(evaluations)}."

    titles = get_experiment_titles(evaluations)
    if has_experiment_columns:
        header = ["Model", *titles]
        rows = [[label, *cells] for label, cells in [*scores.items(), *settings.items()]]
    else:
        columns = [("Dataset", titles), *scores.items()]
        for label, cells in settings.items():
            if len(set(cells)) == 1:
                caption += f" {label}: {cells[0]}."
            else:
                columns.append((label, cells))
        notes.append("The p-values of an experiment are not adjusted for the number of experiments.")
        header = [label for label, _ in columns]
        rows = [[cells[index] for _, cells in columns] for index in range(len(evaluations))]
    return ReportTable("overview", caption, header, rows, align="l" + "r" * (len(header) - 1), notes=tuple(notes))


def _format_model_score(evaluation: Evaluation, model_name: str) -> str:
    return format_test_score(evaluation, model_name) if model_name in evaluation.models else ""


def _format_constant_score(evaluation: Evaluation) -> str:
    return format_mean_and_std(evaluation.constant, evaluation.task) if evaluation.constant else ""


def _describe_search(evaluation: Evaluation) -> str:
    if evaluation.protocol.trials:
        description = pluralize(evaluation.protocol.trials, "trial")
    elif evaluation.has_grid:
        description = "grid"
    else:
        description = "none"
    return f"{description}, pilot" if evaluation.protocol.quick else description
