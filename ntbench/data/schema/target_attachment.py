"""Attaching the task and targets to the items of a `GraphSet`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ntbench.data.graphs.array_ops import encode_vertex_pairs, find_first_occurrences
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_roles import ColumnRoles
from ntbench.data.schema.columns import Column
from ntbench.data.schema.metric_selection import choose_metric
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_attachment import get_item_rows
from ntbench.data.schema.target_inference import read_targets, split_target_columns
from ntbench.data.tasks.task import Task
from ntbench.utils.progress import print_notice
from ntbench.utils.text import join_words


def attach_targets(data: GraphSet, raw: RawDataset, options: LoadOptions, roles: ColumnRoles) -> GraphSet:
    """Return `data`, which was built from `raw`, with the task and targets of `roles`."""
    task, targets, censoring, problems_by_row = read_targets(roles.target, options)
    _print_empty_column_notice(roles.target, task)
    _print_synonym_notice(roles.target, task, targets)
    format_location = roles.target[0].values.format_location
    problems = [
        f"{format_location(row)}: {problem}." for row in sorted(problems_by_row) for problem in problems_by_row[row]
    ]

    # A bound differs from the exact value with the same number.
    comparable_targets = targets if censoring is None else np.hstack([targets, censoring])
    if task.level == "edge":
        _validate_repeated_edge_targets(raw, comparable_targets)
        task = replace(task, one_way=_targets_depend_on_direction(raw, comparable_targets) or data.directed)
    data = data.with_task(task)
    item_rows = get_item_rows(data)

    # A vertex column that is constant within each of several graphs is a graph-level target.
    if task.level == "vertex" and len(data) > 1 and raw.reduce_to_graphs("vertex", comparable_targets) is not None:
        task = replace(task, level="graph")
        _, item_rows = np.unique(raw.graph_index, return_index=True)

    item_targets = targets[item_rows]
    return replace(
        data,
        task=replace(task, metric=choose_metric(task, item_targets, raw, options)),
        targets=item_targets,
        censoring=None if censoring is None else censoring[item_rows],
        provenance=replace(data.provenance, problems=(*data.provenance.problems, *problems)),
    )


def _print_empty_column_notice(columns: list[Column], task: Task) -> None:
    empty_names = [f"'{name}'" for name in split_target_columns(columns) if name not in task.columns]
    if empty_names:
        print_notice(f"Ignoring the target column(s) {', '.join(empty_names)}, in which all values are missing.")


def _print_synonym_notice(columns: list[Column], task: Task, targets: np.ndarray) -> None:
    """Print the names that were merged into one class although they differ in more than letter case."""
    name = task.columns[0]
    values = split_target_columns(columns)[name]
    if not task.classes or values.texts is None:
        return
    texts, codes = values.factorize_as_text()
    _, first_rows = np.unique(codes, return_index=True)
    spellings_by_class: dict[int, dict[str, str]] = defaultdict(dict)
    for text, class_index in zip(texts, targets[first_rows].tolist(), strict=True):
        spellings_by_class[class_index].setdefault(text.casefold(), f"'{text}'")
    for class_index, spellings in spellings_by_class.items():
        if class_index >= 0 and len(spellings) > 1:
            synonyms = join_words(list(spellings.values()))
            print_notice(f"{synonyms} in '{name}' are one class. If they differ, pass --task multi-class.")


def _validate_repeated_edge_targets(raw: RawDataset, targets: np.ndarray) -> None:
    is_conflicting = _find_conflicting_targets(raw.edges, targets, len(raw.graph_index))
    if is_conflicting.any():
        raise raw.make_edge_error(is_conflicting.argmax(), "this edge repeats an earlier one, with another target.")


def _targets_depend_on_direction(raw: RawDataset, targets: np.ndarray) -> bool:
    """Return whether some edge and its reverse have different targets."""
    unordered_pairs = np.sort(raw.edges)
    return bool(_find_conflicting_targets(unordered_pairs, targets, len(raw.graph_index)).any())


def _find_conflicting_targets(pairs: np.ndarray, targets: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return a mask of the rows whose targets differ from those of the first row with the same vertex pair."""
    # NaN is replaced so that two missing targets compare equal.
    values = np.nan_to_num(targets.reshape(len(targets), -1), nan=np.inf)
    first_rows = find_first_occurrences(encode_vertex_pairs(pairs, vertex_count))
    return (values != values[first_rows]).any(axis=1)
