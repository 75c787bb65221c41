"""The cells, captions and notes that tables of test scores share."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_mean_and_std
from ntbench.experiment.results.score_summary import ScoreStatistics
from ntbench.report.document import Bold
from ntbench.utils.text import pluralize

CONSTANT_LABEL = "constant predictor"


def get_experiment_titles(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return each evaluation's dataset name, or its experiment name if another evaluation has that dataset name."""
    name_counts = Counter(evaluation.data.name for evaluation in evaluations)
    return [
        evaluation.data.name if name_counts[evaluation.data.name] == 1 else evaluation.experiment
        for evaluation in evaluations
    ]


def format_test_score(evaluation: Evaluation, model_name: str) -> str:
    """Format a model's mean and standard deviation, as `Bold` if it significantly wins all its comparisons."""
    text = format_mean_and_std(evaluation.models[model_name], evaluation.task)
    return Bold(text) if _wins_all_comparisons(evaluation, model_name) else text


def _wins_all_comparisons(evaluation: Evaluation, model_name: str) -> bool:
    """Return whether the model has at least one comparison, and is significantly ahead in each."""
    wins = []
    for comparison in evaluation.comparisons:
        if model_name in (comparison.model, comparison.baseline):
            leader = comparison.model if evaluation.task.sign * comparison.difference > 0 else comparison.baseline
            wins.append(comparison.is_significant and leader == model_name)
    return bool(wins) and all(wins)


def get_predictors(evaluation: Evaluation) -> dict[str, ScoreStatistics]:
    """Return the models by name, followed by the constant predictor if the record has its scores."""
    predictors: dict[str, ScoreStatistics] = dict(evaluation.models)
    if evaluation.constant:
        predictors[CONSTANT_LABEL] = evaluation.constant
    return predictors


def build_constant_rows(evaluation: Evaluation, score_title: str) -> list[dict[str, str]]:
    """Return the table row of the constant predictor by column title, or no row if the record lacks its score."""
    if not evaluation.constant:
        return []
    return [{"Model": CONSTANT_LABEL, score_title: format_mean_and_std(evaluation.constant, evaluation.task)}]


def describe_statistic(evaluations: Sequence[Evaluation]) -> str:
    """Return the phrase with which a caption explains the cells of `format_test_score`."""
    protocols = [evaluation.protocol for evaluation in evaluations]
    std_sources = dict.fromkeys(protocol.std_source for protocol in protocols if protocol.std_source)
    if not std_sources:
        return "one fit on one split"
    return f"mean ± standard deviation over {', or over '.join(std_sources)}"


def build_score_notes(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the footnotes on units, on bounds, and on standard deviations that are over seeds."""
    notes = list(dict.fromkeys(note for evaluation in evaluations for note in _describe_score(evaluation)))
    if any(evaluation.protocol.folds == 1 and evaluation.protocol.repeats > 1 for evaluation in evaluations):
        notes.append(
            "With one split, ± comes from repeated seeds. It does not show how the score varies with the split."
        )
    return notes


def _describe_score(evaluation: Evaluation) -> Iterator[str]:
    metric = evaluation.task.metric_spec
    if evaluation.task.standardized:
        yield (
            f"Standardized {metric.title} is the mean over the targets of {metric.title} divided by the target's "
            "standard deviation in training. Lower is better."
        )
    elif metric.is_error:
        yield f"{metric.title} is in the target's units, and lower is better."
    if evaluation.data.bound_count:
        yield (
            f"Scores on {evaluation.data.name} are one-sided for {format_bound_count(evaluation)}: a prediction that "
            "satisfies its bound has no error."
        )


def format_bound_count(evaluation: Evaluation) -> str:
    return pluralize(evaluation.data.bound_count, "censored target value")
