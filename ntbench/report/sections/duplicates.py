"""The section on test graphs that have a duplicate in their fold's training or validation set."""

from collections.abc import Iterator

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_metric_heading, format_score
from ntbench.report.document import Block, Paragraph, ReportTable
from ntbench.report.experiment import ExperimentReport
from ntbench.report.tables.scores import get_predictors

_DUPLICATE_PHRASE = "a duplicate (an isomorphic graph with the same features) among the training or validation graphs"
_MIN_PRINTED_FRACTION = 0.0005  # A smaller fraction would be printed as 0.0%.


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield the fraction of test graphs with a duplicate, and the scores without them. Transductive tasks have none."""
    evaluation = experiment.evaluation
    task = evaluation.task
    if task.unit != "graph":
        return

    duplicate_fraction = evaluation.data.twins
    if duplicate_fraction is None:
        yield Paragraph("Duplicates were not counted, because testing these graphs for isomorphism takes too long.")
    elif duplicate_fraction == 0:
        yield Paragraph(f"No test graph has {_DUPLICATE_PHRASE}.")
    elif duplicate_fraction == 1:
        yield Paragraph(f"Every test graph has {_DUPLICATE_PHRASE}, so the scores say nothing about unseen graphs.")
    else:
        is_printable = duplicate_fraction >= _MIN_PRINTED_FRACTION
        percentage = f"{100 * duplicate_fraction:.1f}" if is_printable else "Less than 0.1"
        subject = "test graphs" if task.level == "graph" else f"test {task.item_noun} are in graphs that"
        yield Paragraph(f"{percentage}% of the {subject} have {_DUPLICATE_PHRASE} of their fold.")
        yield _build_score_table(evaluation)


def _build_score_table(evaluation: Evaluation) -> ReportTable:
    task = evaluation.task
    predictors = get_predictors(evaluation)
    columns = {
        "Model": list(predictors),
        "All test graphs": [format_score(predictor.mean, task) for predictor in predictors.values()],
        "Without duplicates": [format_score(predictor.without_twins, task) for predictor in predictors.values()],
    }
    caption = f"{evaluation.data.name}: test {format_metric_heading(task)} of the same fits, as a mean over the folds."
    return ReportTable.from_columns("twins", caption, columns, set())
