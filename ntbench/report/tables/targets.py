"""The table of test scores by target column."""

from dataclasses import replace

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_mean_and_std, format_metric_heading
from ntbench.report.document import ReportTable
from ntbench.report.tables.scores import describe_statistic, get_predictors
from ntbench.utils.text import pluralize

_NOTE_TITLE = "Not scored in"


def build_target_table(evaluation: Evaluation) -> ReportTable:
    """Build a table with one row per target column, and one column per model."""
    task = replace(evaluation.task, standardized=False)
    predictors = get_predictors(evaluation)

    rows = []
    for target_name in task.columns:
        summaries = [predictor.summarize_target(target_name) for predictor in predictors.values()]
        scores = [format_mean_and_std(summary, task) if summary else "" for summary in summaries]
        scored_fold_count = max((summary.fold_count for summary in summaries if summary), default=0)
        rows.append([target_name, *scores, _describe_unscored_folds(evaluation, target_name, scored_fold_count)])
    header = ["Target column", *predictors, _NOTE_TITLE]
    columns = {title: [row[index] for row in rows] for index, title in enumerate(header)}

    caption = f"{evaluation.data.name}: the scores by target column, as {describe_statistic([evaluation])}."
    note = f"Test {format_metric_heading(task)} of each target column"
    note += ", in its own unit." if task.metric_spec.is_error else "."
    return ReportTable.from_columns("targets", caption, columns, {_NOTE_TITLE}, note)


def _describe_unscored_folds(evaluation: Evaluation, target_name: str, scored_fold_count: int) -> str:
    """Count the folds that did not score a target column, by cause. Return "" if all folds scored it."""
    untrained_count = evaluation.untrained_fold_counts.get(target_name, 0)
    test_cause = "with fewer than two classes in the test set"
    if not evaluation.task.metric_spec.is_ranking:
        test_cause = "with no exact test value" if evaluation.data.bound_count else "with no test value"
    counts_by_cause = {
        "with too few training values": untrained_count,
        test_cause: evaluation.protocol.folds - scored_fold_count - untrained_count,
    }
    return ", ".join(f"{pluralize(count, 'fold')} {cause}" for cause, count in counts_by_cause.items() if count)
