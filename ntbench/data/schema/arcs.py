"""Converting the rows of an edge list to distinct arcs: merging parallel edges, and inferring the direction."""

from typing import NamedTuple

import numpy as np

from ntbench.data.graphs.array_ops import encode_vertex_pairs, find_first_occurrences
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.utils.progress import print_notice

# Limits on the share of adjacent vertex pairs that are listed both ways, and on the share that are not.
_MAX_STRAY_SHARE = 0.05  # up to this, the minority are irregular rows of an undirected edge list
_MIN_DIRECTED_SHARE = 0.2  # below this share of two-way pairs, they may be duplicates in an undirected edge list


class SortedArcs(NamedTuple):
    """Distinct arcs in CSR order."""

    keys: np.ndarray  # destination * vertex_count + source, ascending
    feature_rows: np.ndarray  # the input row with each arc's features
    input_rows: np.ndarray  # the first input row that lists each arc, or -1 for an added reverse arc


def sort_arcs(edges: np.ndarray, vertex_count: int) -> SortedArcs:
    """Return the distinct rows of `edges`."""
    sources, destinations = edges.T
    keys, first_rows = np.unique(destinations * vertex_count + sources, return_index=True)
    return SortedArcs(keys, feature_rows=first_rows, input_rows=first_rows)


def merge_parallel_edges(raw: RawDataset, columns: list[Column]) -> list[Column]:
    """Return edge `columns` in which parallel edges have equal rows: the mean of their numbers.

    Raise an NtbenchError if parallel edges differ in a category.
    """
    first_rows = find_first_occurrences(encode_vertex_pairs(raw.edges, len(raw.graph_index)))
    return [_merge_column(raw, column, first_rows) for column in columns]


def _merge_column(raw: RawDataset, column: Column, first_rows: np.ndarray) -> Column:
    values = column.values
    is_text = values.is_single_column and column.get_single_column().is_text
    cells = column.get_single_column().to_category_codes() if is_text else np.nan_to_num(values.numbers)
    differs = (cells != cells[first_rows]).any(axis=tuple(range(1, cells.ndim)))
    if not differs.any():
        return column
    if is_text or column.discrete:
        raise raw.make_edge_error(
            differs.argmax(),
            f"this edge repeats an earlier one, with other features: another category in '{column.name}'. Remove one "
            "of them, or name all other feature columns with --input.",
        )

    # Averaging the differences from the first row leaves equal values exactly as they are.
    numbers = values.get_validated_numbers().astype(float).reshape(len(values), -1)
    difference_sums = np.zeros_like(numbers)
    np.add.at(difference_sums, first_rows, numbers - numbers[first_rows])
    means = numbers[first_rows] + difference_sums[first_rows] / np.bincount(first_rows)[first_rows, None]
    print_notice(
        f"Parallel edges differ in '{column.name}' (first at {raw.format_edge_location(int(differs.argmax()))}). "
        "They count as one edge, with the mean of their values."
    )
    return Column(column.name, "edge", lambda: values.with_numbers(means), discrete=False)


def apply_direction(raw: RawDataset, options: LoadOptions, arcs: SortedArcs) -> SortedArcs:
    """Return `arcs` unchanged if the dataset is directed, and otherwise with the missing reverse arcs added."""
    directed = raw.directed if options.directed is None else options.directed
    if not raw.has_direction:
        directed = False
    if directed:
        return arcs

    vertex_count = len(raw.graph_index)
    reverse_keys = (arcs.keys % vertex_count) * vertex_count + arcs.keys // vertex_count
    lacks_reverse = ~np.isin(reverse_keys, arcs.keys, assume_unique=True)
    if directed is None and _infer_directed(raw, arcs, lacks_reverse, ~lacks_reverse & (reverse_keys < arcs.keys)):
        return arcs

    keys = np.r_[arcs.keys, reverse_keys[lacks_reverse]]
    order = np.argsort(keys)
    return SortedArcs(
        keys=keys[order],
        feature_rows=np.r_[arcs.feature_rows, arcs.feature_rows[lacks_reverse]][order],
        input_rows=np.r_[arcs.input_rows, np.full(np.count_nonzero(lacks_reverse), -1)][order],
    )


def _infer_directed(raw: RawDataset, arcs: SortedArcs, is_one_way: np.ndarray, is_two_way: np.ndarray) -> bool:
    """Return whether the graphs are directed, or raise an NtbenchError if that is ambiguous.

    The masks select one arc for each pair of distinct vertices that is listed one way, or both ways.
    """
    one_way_count = np.count_nonzero(is_one_way)
    two_way_count = np.count_nonzero(is_two_way)
    pair_count = one_way_count + two_way_count
    if one_way_count == 0:
        return False
    observation = f"{raw.name} lists no edge both ways"
    if two_way_count > 0:
        observation = f"{raw.name} lists {two_way_count:,} of {pair_count:,} edges both ways"

    minority_share = min(one_way_count, two_way_count) / pair_count
    if minority_share <= _MAX_STRAY_SHARE:
        print_notice(f"{observation}, so it is read as undirected. Pass --directed to override this.")
        return False
    if two_way_count / pair_count >= _MIN_DIRECTED_SHARE:
        print_notice(f"{observation}, so it is read as directed. Pass --undirected to override this.")
        return True
    raise raw.make_edge_error(
        arcs.input_rows[is_two_way].min(),
        f"this edge is listed both ways, and {observation}, so it may be directed or undirected. Pass --directed to "
        "use the edges as listed, or --undirected to add their reverses.",
    )
