"""Converting input columns to features, and inferring which of them are discrete."""

from typing import NamedTuple

import numpy as np

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.provenance import FeatureColumn
from ntbench.data.schema.column_values import MAX_CATEGORY_COUNT, ColumnValues, get_max_text_category_count, is_integral
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.tasks.task import TaskLevel
from ntbench.utils.progress import print_notice


class _ParsedColumn(NamedTuple):
    values: np.ndarray  # [row_count] or [row_count, width]
    discrete: bool


def build_features(
    columns: list[Column], level: TaskLevel, row_count: int, options: LoadOptions
) -> tuple[Features, list[FeatureColumn]]:
    """Return the features of the `columns` at `level`, and a description of the columns that they consist of.

    Discrete columns precede continuous ones, and both are sorted by name.
    """
    labels_only = options.features == "labels"
    discrete_blocks: dict[FeatureColumn, np.ndarray] = {}
    continuous_blocks: dict[FeatureColumn, np.ndarray] = {}
    for column in sorted(columns, key=lambda column: column.name.casefold()):
        if column.level != level:
            continue
        # Columns that are known to be unused are not read, so they may be malformed.
        if labels_only and column.discrete is False:
            continue
        parsed = _parse_feature_column(column, options)
        if labels_only and not parsed.discrete:
            continue
        block = parsed.values[:, None] if parsed.values.ndim == 1 else parsed.values
        width = block.shape[1]
        if width > 0:
            blocks = discrete_blocks if parsed.discrete else continuous_blocks
            blocks[FeatureColumn(column.name, width, parsed.discrete)] = block

    categories = _concatenate_blocks(list(discrete_blocks.values()), np.int64)
    attributes = _concatenate_blocks(list(continuous_blocks.values()), np.float64)
    return Features.from_columns(row_count, categories, attributes), [*discrete_blocks, *continuous_blocks]


def drop_free_text_columns(columns: list[Column], options: LoadOptions) -> list[Column]:
    """Return `columns` without the text that has too many distinct values to be categories, unless --input names it."""
    if options.inputs is not None:
        return columns
    return [column for column in columns if not _report_free_text(column)]


def _report_free_text(column: Column) -> bool:
    """Return whether `column` is text with mostly distinct values, and print a notice if so."""
    values = None if column.discrete is not None else column.try_read_single_column()
    if values is None or not values.is_text:
        return False
    names, _ = values.factorize_as_text()
    limit = get_max_text_category_count(len(values))
    if len(names) > limit:
        print_notice(
            f"Ignoring text column '{column.name}': it has {len(names):,} distinct values in "
            f"{len(values):,} rows (limit {limit:,}). Select it with --input to use it as a feature."
        )
    return len(names) > limit


def _parse_feature_column(column: Column, options: LoadOptions) -> _ParsedColumn:
    """Return the numbers or category codes of `column`."""
    values = column.values
    if column.discrete is None and values.is_single_column:
        (values,) = values.split_columns()

    may_be_text = values.numbers.ndim == 1 and column.discrete is not False
    if may_be_text and (values.is_text or _is_mixed_categorical(values, options)):
        return _ParsedColumn(values.to_category_codes(), discrete=True)

    numbers = values.get_validated_numbers(integer=bool(column.discrete))
    discrete = _is_integer_categorical(numbers) if column.discrete is None else column.discrete
    return _ParsedColumn(numbers, discrete)


def _is_mixed_categorical(values: ColumnValues, options: LoadOptions) -> bool:
    """Return whether `values` has few distinct values, of which some are texts such as `3+` or `(0, 10]`.

    Unless --input requests the column, its numbers must be integers and each text must repeat, as a typo would not.
    """
    is_requested = bool(options.inputs)
    if not values.has_words:
        # In the data for a prediction, a text feature may be empty, or have no text but markers such as `n.d.`.
        if not is_requested or values.texts is None:
            return False
        has_markers = options.target == () and any(values.texts[values.missing])
        return has_markers or bool(values.missing.all())
    names, codes = values.factorize_as_text()
    if len(names) > MAX_CATEGORY_COUNT:
        return False
    is_number = ~np.isnan(values.numbers)
    has_category_values = is_integral(values.numbers[is_number]).all() and not values.missing.any()
    return is_requested or bool(has_category_values and 1 not in np.bincount(codes[~is_number]))


def _is_integer_categorical(numbers: np.ndarray) -> bool:
    """Return whether `numbers` is a single column of few distinct integers."""
    if numbers.ndim != 1:
        return False
    distinct_numbers = np.unique(numbers)
    return len(distinct_numbers) <= MAX_CATEGORY_COUNT and bool(is_integral(distinct_numbers).all())


def _concatenate_blocks(blocks: list[np.ndarray], dtype: type[np.generic]) -> np.ndarray | None:
    if not blocks:
        return None
    return np.concatenate(blocks, axis=1, dtype=dtype, casting="unsafe")
