"""The tables of a summary across datasets: the mean scores, and the signed-rank tests."""

from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary
from ntbench.experiment.results.formatting import format_metric_heading, format_p_value, format_score
from ntbench.report.document import ReportTable
from ntbench.report.tables.published import PUBLISHED_NOTE, build_protocol_notes, format_published_label
from ntbench.report.tables.scores import CONSTANT_LABEL
from ntbench.utils.text import pluralize


def build_mean_table(summary: CrossDatasetSummary) -> ReportTable | None:
    """Build a table of the mean scores over the datasets. Return None if there are none, as when the metrics differ."""
    task = summary.shared_task
    if not task or not summary.means:
        return None
    score_title = f"Mean test {format_metric_heading(task)}"
    rank_texts = {name: f"{rank:.2f}" for name, rank in summary.mean_ranks.items()}
    rows = [
        {"Model": name, score_title: format_score(mean, task), "Mean rank": rank_texts.get(name, "")}
        for name, mean in summary.means.items()
    ]
    if summary.constant_mean is not None:
        rows.append({"Model": CONSTANT_LABEL, score_title: format_score(summary.constant_mean, task)})

    notes = []
    if task.metric_spec.is_error and not task.standardized:
        notes.append("A mean of errors is meaningful only if the targets of all datasets have the same unit.")
    if summary.published_means:
        protocol_notes = build_protocol_notes(summary.evaluations)
        notes += [PUBLISHED_NOTE, *protocol_notes]
        marker = "†" if protocol_notes else ""
        rows += [
            {"Model": format_published_label(published), score_title: format_score(published.score, task) + marker}
            for published in summary.published_means
        ]
    caption = f"Means over {len(summary.evaluations)} datasets with equal weights, for the models that ran on all."
    return ReportTable.from_rows("means", caption, rows, set(), *notes)


def build_signed_rank_table(summary: CrossDatasetSummary) -> ReportTable:
    """Build a table with one row per comparison. The summary must have at least one."""
    rows = [
        {
            "Model": comparison.model,
            "Baseline": comparison.baseline,
            "Datasets won, tied, lost": f"{comparison.wins}, {comparison.ties}, {comparison.losses}",
            "Rank-biserial correlation": f"{comparison.rank_biserial:+.2f}",
            "p": format_p_value(comparison.p_value),
        }
        for comparison in summary.comparisons
    ]
    caption = (
        "Two-sided Wilcoxon signed-rank tests of the mean test scores, with each dataset as one observation. Ties are "
        "left out. The correlation is +1 if the model wins on every dataset, and -1 if it loses on every one."
    )
    if len(rows) > 1:
        caption += f" The p-values are Holm-adjusted over the {pluralize(len(rows), 'test')}."
    note = (
        "Fractions of one metric are ranked by their difference. Otherwise the errors, or one minus the fractions, are "
        "ranked by their ratio, which has no unit."
    )
    return ReportTable.from_rows("signed-ranks", caption, rows, {"Baseline"}, note)
