"""The sentences that compare the measured values with the paper's conclusions."""

from collections.abc import Callable, Sequence
from itertools import groupby

from ntbench.experiment.results.formatting import format_points
from ntbench.experiment.results.statistics import ALPHA, TIE_DECIMALS
from ntbench.reproduction.accuracies import LAST_EPOCH, AccuracyRow
from ntbench.reproduction.sizes import SizeRow
from ntbench.utils.text import join_words, pluralize


def format_size_verdict(rows: Sequence[SizeRow]) -> str:
    match_count = sum(row.matches_paper for row in rows)
    return f"{match_count} of {len(rows)} values match the paper to its last digit."


def format_accuracy_verdict(table_name: str, rows: Sequence[AccuracyRow]) -> str:
    """Return one line per dataset. `rows` must be grouped by dataset, and then sorted by depth and k."""
    lines = []
    for dataset_name, group in groupby(rows, key=lambda row: row.cell.dataset):
        dataset_rows = list(group)
        if table_name == "table1":
            conclusion = _describe_best_k(dataset_rows)
            significance = _describe_significance(dataset_rows, "the unpruned trees (k=depth)")
        else:
            conclusion = _describe_lead_over_gin(dataset_rows)
            significance = _describe_significance(dataset_rows, "GIN")
        sentences = f"{conclusion} {significance}" if conclusion else significance
        lines.append(f"{dataset_name}, last epoch: {sentences}")
    return "\n".join(lines)


def _describe_best_k(rows: list[AccuracyRow]) -> str | None:
    """Check the paper's conclusion that k=0 and k=1 give the highest accuracy, at the depths that allow it."""
    successful_rows = [row for row in rows if row.measured]
    depth_groups = [list(group) for _, group in groupby(successful_rows, key=lambda row: row.cell.depth)]
    comparable_groups = [group for group in depth_groups if _has_small_k(group[0]) and not _has_small_k(group[-1])]
    if not comparable_groups:
        return None
    measured_count = _count_small_k_wins(comparable_groups, lambda row: row.measured[LAST_EPOCH].mean)
    published_count = _count_small_k_wins(comparable_groups, lambda row: row.published.mean)
    return (
        f"k=0 or k=1 is the best of the trained values at {measured_count} of "
        f"{pluralize(len(comparable_groups), 'depth')} (paper: {published_count})."
    )


def _has_small_k(row: AccuracyRow) -> bool:
    return row.cell.k in (0, 1)


def _count_small_k_wins(depth_groups: list[list[AccuracyRow]], get_accuracy: Callable[[AccuracyRow], float]) -> int:
    """Count the groups whose most accurate row has k=0 or k=1. The larger k wins a tie."""
    best_rows = [
        max(group, key=lambda row: (round(get_accuracy(row), TIE_DECIMALS), row.cell.k)) for group in depth_groups
    ]
    return sum(map(_has_small_k, best_rows))


def _describe_lead_over_gin(rows: list[AccuracyRow]) -> str | None:
    """Check the paper's conclusion that DAG-MLP's lead grows with depth, at the smallest and the largest depth."""
    published_gin_accuracies = {row.cell.depth: row.published.mean for row in rows if row.cell.k is None}
    leads = []
    for row in rows:
        if row.difference is not None:
            published_lead = row.published.mean - published_gin_accuracies[row.cell.depth]
            leads.append(
                f"{format_points(row.difference)} at depth {row.cell.depth} (paper: {format_points(published_lead)})"
            )
    if not leads:
        return None
    if len(leads) > 2:
        leads = [leads[0], leads[-1]]
    return f"DAG-MLP's lead is {join_words(leads)}."


def _describe_significance(rows: list[AccuracyRow], baseline_name: str) -> str:
    test_count = 0
    significant_differences = []
    for row in rows:
        if row.difference is None or row.p_value is None:
            continue
        test_count += 1
        if row.p_value < ALPHA:
            points = format_points(row.difference)
            significant_differences.append(f"{points} at depth {row.cell.depth} and k={row.cell.k}")
    if test_count == 0:
        return f"Nothing was tested against {baseline_name}."
    listing = "; ".join(significant_differences) or "none"
    return f"Significant among {pluralize(test_count, 'difference')} from {baseline_name}: {listing}."
