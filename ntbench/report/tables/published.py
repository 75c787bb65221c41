"""Published scores, and how an experiment's protocol differs from theirs."""

from collections.abc import Sequence

from ntbench.data.catalog.cards import PublishedScore
from ntbench.experiment.planning.options import FULL_BUDGET, MIN_DEFAULT_TRIAL_EPOCHS
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_score
from ntbench.report.document import ReportTable
from ntbench.report.tables.scores import get_experiment_titles
from ntbench.utils.text import join_words, pluralize

PUBLISHED_NOTE = "Scores with a source are published, with their authors' search spaces. They are not paired."

_MAX_LISTED_DATASETS = 6


def format_published_label(published: PublishedScore) -> str:
    return f"{published.model} ({published.source})"


def build_published_table(evaluations: Sequence[Evaluation]) -> ReportTable:
    """Build a table of the published scores, with one row per experiment."""
    columns = {"Dataset": get_experiment_titles(evaluations)} | format_published_series(evaluations)
    caption = "Published test scores from the datasets' cards."
    return ReportTable.from_columns(
        "published", caption, columns, set(), PUBLISHED_NOTE, *build_protocol_notes(evaluations)
    )


def format_published_series(evaluations: Sequence[Evaluation]) -> dict[str, list[str]]:
    """Format the score of each distinct model and source in the cards, with one cell per evaluation."""
    texts_by_evaluation = [_format_published_scores(evaluation) for evaluation in evaluations]
    labels = dict.fromkeys(label for texts in texts_by_evaluation for label in texts)
    return {label: [texts.get(label, "") for texts in texts_by_evaluation] for label in labels}


def _format_published_scores(evaluation: Evaluation) -> dict[str, str]:
    """Format the scores of the dataset's card by label, with † if the evaluation's protocol differs."""
    marker = "†" if _list_protocol_differences(evaluation) else ""
    return {
        format_published_label(published): format_score(published.score, evaluation.task) + marker
        for published in evaluation.data.published
    }


def build_protocol_notes(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the footnotes for †. Experiments whose protocols differ in the same way share one."""
    titles_by_difference: dict[str, list[str]] = {}
    for title, evaluation in zip(get_experiment_titles(evaluations), evaluations, strict=True):
        differences = _list_protocol_differences(evaluation)
        if evaluation.data.published and differences:
            titles_by_difference.setdefault(join_words(differences), []).append(title)
    notes = []
    for difference, titles in titles_by_difference.items():
        datasets = join_words(titles) if len(titles) <= _MAX_LISTED_DATASETS else f"{len(titles)} datasets"
        notes.append(f"† The protocols differ. On {datasets}, this experiment has {difference}.")
    return notes


def _list_protocol_differences(evaluation: Evaluation) -> list[str]:
    """List the differences from the published protocol: the card's folds and features, and a full search per fold."""
    protocol = evaluation.protocol
    differences = []
    if protocol.splits != "published":
        differences.append(f"{protocol.splits} folds instead of the published ones")
    if not evaluation.data.usual_features:
        differences.append("other features")
    if not protocol.trials and not evaluation.has_grid:
        differences.append("no search")
    if 0 < protocol.trials < FULL_BUDGET["trials"]:
        differences.append(f"only {pluralize(protocol.trials, 'trial')}")
    if protocol.epochs < FULL_BUDGET["epochs"]:
        differences.append(f"only {pluralize(protocol.epochs, 'epoch')}")
    trial_epochs = min((schedule.max_epochs for schedule in evaluation.group_models_by_schedule()), default=None)
    if trial_epochs and trial_epochs < min(protocol.epochs, MIN_DEFAULT_TRIAL_EPOCHS):
        differences.append(f"only {pluralize(trial_epochs, 'epoch')} per trial")
    if protocol.repeats < FULL_BUDGET["repeats"]:
        differences.append(f"only {pluralize(protocol.repeats, 'repeat')}")
    return differences
