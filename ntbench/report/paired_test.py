"""The report section that shows trained models under BREC's paired test, beside their exact bounds."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ntbench.experiment.results.evaluation import format_storage_name
from ntbench.expressivity.paired.results import T_SQUARED_THRESHOLD, BoundSummary, PairedTestResult
from ntbench.report.document import Block, Heading, Paragraph, ReportTable
from ntbench.utils.text import pluralize

_TABLE_NOTE = (
    f"A pair is distinguished if T² exceeds {T_SQUARED_THRESHOLD} between its two graphs. It is unreliable, and is not "
    "counted, if T² also reaches that threshold between permutations of one graph. The bound is the number of pairs "
    "that the model's exact test distinguishes."
)


def build_blocks(records: Sequence[PairedTestResult], level: int) -> Iterator[Block]:
    """Yield the section for `records`, which must belong to one suite, under a heading at `level`."""
    yield Heading(f"Pairs of {records[0].suite} that trained models distinguish", level)
    for record in records:
        for warning in format_warnings(record):
            yield Paragraph(warning, prominent=True)
    yield _build_summary_table(records)
    if len(set(records[0].categories)) > 1:
        yield _build_category_table(records)


def format_warnings(record: PairedTestResult) -> list[str]:
    """Return one warning if the model exceeds its bound on some pairs, and one if it has no result on some."""
    summary = record.summarize_outcomes()
    title = f"{record.model} ({_format_configuration(record)})"
    warnings = []
    if summary.bound and summary.pairs_beyond_bound:
        warnings.append(
            f"{title} distinguishes {pluralize(len(summary.pairs_beyond_bound), 'pair')} that "
            f"{summary.bound.test_title} does not, starting with pair {summary.pairs_beyond_bound[0]}. This is a bug: "
            "the model uses more information than that test, or amplifies rounding error. Such pairs are not counted."
        )
    if summary.failure_reasons:
        pair_index = min(summary.failure_reasons)
        warnings.append(
            f"{title} has no result on {pluralize(len(summary.failure_reasons), 'pair')}. "
            f"On pair {pair_index}: {summary.failure_reasons[pair_index]}"
        )
    return warnings


def format_bound(bound: BoundSummary | None) -> str:
    """Format the pair count of a bound. It is a range if the exact test has no result on some pairs."""
    if bound is None:
        return "none known"
    if bound.unknown_count:
        return f"{bound.distinguished_count} to {bound.distinguished_count + bound.unknown_count}"
    return str(bound.distinguished_count)


def _build_summary_table(records: Sequence[PairedTestResult]) -> ReportTable:
    """Return one row per record. `ReportTable.from_columns` omits a column whose cells are all empty."""
    first_record = records[0]
    summaries = [record.summarize_outcomes() for record in records]
    versions_differ = any(record.versions != first_record.versions for record in records)
    columns = {
        **_build_label_columns(records),
        f"All ({first_record.pair_count})": [str(summary.distinguished_count) for summary in summaries],
        "Bound": [format_bound(summary.bound) for summary in summaries],
        "Exact test": [summary.bound.test_title if summary.bound else "" for summary in summaries],
        "Unreliable": [str(len(summary.unreliable_pairs)) for summary in summaries],
        "Failed": [str(len(summary.failure_reasons)) if summary.failure_reasons else "" for summary in summaries],
        "Version": [record.versions["ntbench"] if versions_differ else "" for record in records],
        "Core seconds": [f"{summary.seconds:,.0f}" for summary in summaries],
    }
    caption = f"{first_record.suite}: a new model is trained for each pair. Every configuration that was run is listed."
    left_aligned = {"Configuration", "Exact test"}
    return ReportTable.from_columns(f"trained-{first_record.fingerprint}", caption, columns, left_aligned, _TABLE_NOTE)


def _build_category_table(records: Sequence[PairedTestResult]) -> ReportTable:
    """Return one row per record, with one column per category of the suite."""
    first_record = records[0]
    counts_by_record = [record.summarize_outcomes().distinguished_by_category for record in records]
    columns = _build_label_columns(records)
    for category, size in Counter(first_record.categories).items():
        columns[f"{category} ({size})"] = [str(counts[category]) for counts in counts_by_record]
    caption = f"{first_record.suite}: the distinguished pairs of each category, whose size is in parentheses."
    name = f"trained-{first_record.fingerprint}-categories"
    return ReportTable.from_columns(name, caption, columns, {"Configuration"})


def _build_label_columns(records: Sequence[PairedTestResult]) -> dict[str, list[str]]:
    return {
        "Model": [format_storage_name(record.model, record.code) for record in records],
        "Configuration": [_format_configuration(record) for record in records],
    }


def _format_configuration(record: PairedTestResult) -> str:
    return f"{record.formatted_overrides} epochs={record.epochs} seed={record.seed}".strip()
