"""The report of `ntbench reproduce`, which shows the measured values beside the paper's."""

from collections.abc import Iterator

from ntbench.experiment.results.formatting import format_p_value, format_points
from ntbench.experiment.results.runs import format_params
from ntbench.report.document import Block, Code, Heading, Paragraph, ReportTable
from ntbench.report.formats.csv import format_csv
from ntbench.reproduction.accuracies import (
    BEST_COMMON_EPOCH,
    BEST_EPOCH_PER_FOLD,
    LAST_EPOCH,
    Accuracy,
    build_fold_rows,
)
from ntbench.reproduction.paper import EPOCH_COUNT, RUN_COUNT, get_published_statistics
from ntbench.reproduction.results import AccuracyTable, DatasetSummary, ReproductionResult, SizeTable
from ntbench.reproduction.sizes import SizeRow
from ntbench.utils.text import pluralize

_TITLES = {
    "table1": "Table 1: DAG-MLP on MUTAG, by depth and k",
    "table2": "Table 2: GIN, and DAG-MLP at k=0",
    "table3": "Table 3: dataset statistics",
    "table4": "Table 4: mean node count of a graph's DAG",
    "table5": "Table 5: mean edge count of a graph's DAG",
}
_ACCURACY_NOTES = (
    "Only the last epoch is selected without test data. The optimistic columns select the epoch on the test folds: "
    "one epoch for all ten folds, or one for each fold.",
    "The measured ± is the standard deviation over the folds, and the paper's is a confidence interval. The lead is "
    "measured at the last epoch, and p is from the corrected paired t-test, Holm-adjusted within each dataset.",
    "Constant is the accuracy of always predicting the most frequent class of the training set.",
)
_STATISTICS_NOTE = (
    "Vertex and edge counts are means. If degrees are the labels, the feature count covers every degree from 0 to the "
    "maximum, although ntbench encodes only the degrees that occur."
)


def build_blocks(result: ReproductionResult) -> Iterator[Block]:
    table = result.table
    yield Heading(f"Bause et al., {_TITLES[table.name]}", level=1)
    for line in table.verdict.splitlines():
        yield Paragraph(line, prominent=True)
    yield build_table_block(table)
    yield Code(result.command)
    if isinstance(table, AccuracyTable):
        yield Paragraph(f"Configuration: {format_params(table.params)}.")
    versions = ", ".join(f"{library} {version}" for library, version in result.versions.items())
    yield Paragraph(f"{result.machine}; {versions}.")


def build_table_block(table: AccuracyTable | SizeTable) -> ReportTable:
    """Format `table` for the report and the terminal."""
    if isinstance(table, AccuracyTable):
        return _build_accuracy_block(table)
    return _build_size_block(table)


def format_csv_files(table: AccuracyTable | SizeTable) -> dict[str, str]:
    """Return the contents of the report's CSV files by name. A file without rows is omitted."""
    rows_by_file = {"table.csv": [row.to_dict() for row in table.rows]}
    if isinstance(table, AccuracyTable):
        rows_by_file["folds.csv"] = build_fold_rows(table.cell_scores)
    return {name: format_csv(rows) for name, rows in rows_by_file.items() if rows}


def _build_accuracy_block(table: AccuracyTable) -> ReportTable:
    rows = table.rows
    columns = {"Data": [row.cell.dataset for row in rows], "Depth": [str(row.cell.depth) for row in rows]}
    if table.name == "table1":
        columns["k"] = [str(row.cell.k) for row in rows]
    else:
        columns["Model"] = [row.cell.model for row in rows]
    columns |= {
        "Paper": [_format_accuracy(row.published) for row in rows],
        "Constant": ["" if row.constant_accuracy is None else f"{100 * row.constant_accuracy:.1f}" for row in rows],
        "Last epoch": [_format_accuracy(row.measured.get(LAST_EPOCH)) for row in rows],
        "Lead": ["" if row.difference is None else format_points(row.difference) for row in rows],
        "p": ["" if row.difference is None else format_p_value(row.p_value) for row in rows],
        "Optimistic: all": [_format_accuracy(row.measured.get(BEST_COMMON_EPOCH)) for row in rows],
        "Optimistic: each": [_format_accuracy(row.measured.get(BEST_EPOCH_PER_FOLD)) for row in rows],
        "Same fits as": [row.cell.same_as for row in rows],
        "Failure reason": [row.failure_reason for row in rows],
    }
    left_aligned = {"Model", "Same fits as", "Failure reason"}
    notes = [*_ACCURACY_NOTES, *map(_describe_dataset, table.datasets)]
    return ReportTable.from_columns(table.name, _format_accuracy_caption(table), columns, left_aligned, *notes)


def _format_accuracy(accuracy: Accuracy | None) -> str:
    if accuracy is None:
        return ""
    return f"{100 * accuracy.mean:.1f} ± {100 * accuracy.spread:.1f}"


def _format_accuracy_caption(table: AccuracyTable) -> str:
    budget = f"{pluralize(table.run_count, 'run')} of {pluralize(table.epoch_count, 'epoch')}"
    sentences = [f"Accuracy (%) on ten folds, with {budget}."]
    if table.run_count != RUN_COUNT or table.epoch_count != EPOCH_COUNT:
        sentences.append(f"The paper uses {RUN_COUNT} runs of {EPOCH_COUNT} epochs.")
    baseline_name = "k=depth" if table.name == "table1" else "GIN"
    sentences.append(f"The lead is over {baseline_name}.")
    return " ".join(sentences)


def _describe_dataset(dataset: DatasetSummary) -> str:
    size = f"{dataset.graph_count:,} graphs"
    published_graph_count = get_published_statistics(dataset.name)["graphs"]
    if published_graph_count != dataset.graph_count:
        size += f" (the paper lists {published_graph_count:,})"
    if dataset.duplicate_fraction is None:
        duplicates = "duplicates were not counted"
    else:
        duplicates = f"{dataset.duplicate_fraction:.0%} of the test graphs have a duplicate in the training set"
    return f"{dataset.name}: {size} in {dataset.split_source} folds; {duplicates}."


def _build_size_block(table: SizeTable) -> ReportTable:
    """Pivot the values: Table 3 has one column per statistic, and Tables 4 and 5 have one per k."""
    cells_by_row: dict[tuple[str, int | None], dict[str, str]] = {}
    for row in table.rows:
        column_title = row.statistic.title() if row.statistic else f"k={row.k}"
        cells_by_row.setdefault((row.dataset_name, row.depth), {})[column_title] = _format_size(row)

    columns = {
        "Data": [dataset_name for dataset_name, _ in cells_by_row],
        "Depth": ["" if depth is None else str(depth) for _, depth in cells_by_row],
    }
    for title in dict.fromkeys(title for cells in cells_by_row.values() for title in cells):
        columns[title] = [cells.get(title, "") for cells in cells_by_row.values()]

    caption = "Measured values, with the paper's in parentheses. A ! marks a mismatch."
    if table.name == "table3":
        caption += f" {_STATISTICS_NOTE}"
    return ReportTable.from_columns(table.name, caption, columns, left_aligned=set())


def _format_size(row: SizeRow) -> str:
    decimal_count = row.decimal_count if isinstance(row.measured, float) else 0
    text = f"{row.measured:.{decimal_count}f} ({row.published:g})"
    return text if row.matches_paper else f"{text} !"
