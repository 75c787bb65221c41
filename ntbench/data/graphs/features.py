"""Vertex or edge features, with each distinct row stored once."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ntbench.data.graphs.array_ops import freeze_arrays


@dataclass(frozen=True, eq=False)
class Features:
    """A table of distinct feature rows, and the *label* of each item (vertex or edge): the index of its row.

    The field names are array names in stored records.
    """

    labels: np.ndarray  # [item_count] int32
    categories: np.ndarray  # [num_labels, discrete_column_count] int64
    attributes: np.ndarray  # [num_labels, continuous_column_count] float64

    def __post_init__(self) -> None:
        freeze_arrays(self.labels, self.categories, self.attributes)

    @classmethod
    def from_columns(cls, item_count: int, categories: np.ndarray | None, attributes: np.ndarray | None) -> Self:
        """Deduplicate arrays that have one value or one row per item.

        Labels follow the lexicographic order of the rows. Without any column, every item has label 0.
        """
        categories = _as_matrix(categories, item_count, np.int64)
        attributes = _as_matrix(attributes, item_count, np.float64)
        columns = [*_pack_columns(categories), *attributes.T]
        order = np.lexsort(columns[::-1]) if columns else np.arange(item_count)

        # In sorted order, a row is new if it is the first or differs from its predecessor.
        is_new_row = np.arange(item_count) == 0
        for column in columns:
            is_new_row[1:] |= column[order[1:]] != column[order[:-1]]
        labels = np.empty(item_count, np.int32)
        labels[order] = np.cumsum(is_new_row) - 1
        distinct_items = order[is_new_row]
        return cls(labels, categories[distinct_items], attributes[distinct_items])

    @classmethod
    def create_empty(cls, item_count: int) -> Self:
        """Return features without columns, in which every item has label 0."""
        return cls(np.zeros(item_count, np.int32), np.empty((1, 0), np.int64), np.empty((1, 0)))

    @property
    def num_labels(self) -> int:
        return len(self.categories)

    @property
    def num_columns(self) -> int:
        return self.categories.shape[1] + self.attributes.shape[1]

    def append_columns(self, categories: np.ndarray | None = None, attributes: np.ndarray | None = None) -> Self:
        """Return a copy with additional columns, which have one value or one row per item."""
        item_count = len(self.labels)
        # The current label stands in for all current columns while the rows are deduplicated.
        label_and_categories = np.c_[self.labels, _as_matrix(categories, item_count, np.int64)]
        refined = self.from_columns(item_count, label_and_categories, attributes)
        original_labels = refined.categories[:, 0]
        return type(self)(
            labels=refined.labels,
            categories=np.c_[self.categories[original_labels], refined.categories[:, 1:]],
            attributes=np.c_[self.attributes[original_labels], refined.attributes],
        )

    def append_flag(self, mask: np.ndarray) -> Self:
        """Return a copy with an additional attribute that is 1 where the boolean `mask` is set, and 0 elsewhere.

        Row `r` becomes the rows `2 * r` (flag 0) and `2 * r + 1` (flag 1), whether or not an item uses them.
        """
        flag_column = np.tile([0, 1], self.num_labels)
        return type(self)(
            labels=2 * self.labels + mask,
            categories=self.categories.repeat(2, axis=0),
            attributes=np.c_[self.attributes.repeat(2, axis=0), flag_column],
        )

    def take(self, indices: np.ndarray) -> Self:
        """Return the features of the items at `indices`. The table of rows is shared, so labels stay valid."""
        return type(self)(self.labels[indices], self.categories, self.attributes)

    def without_attributes(self) -> Self:
        """Return a copy with only the discrete columns, in which rows that became equal share a label."""
        merged_rows = self.from_columns(self.num_labels, self.categories, None)
        return merged_rows.take(self.labels)

    def with_unique_labels(self) -> Self:
        """Return the same features with a separate label per item, so that no two items can be merged."""
        labels = np.arange(len(self.labels), dtype=np.int32)
        return type(self)(labels, self.categories[self.labels], self.attributes[self.labels])

    def get_distinct_rows(self, labels: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Return `get_rows` of the distinct values of `labels`, and each element's index in those rows."""
        distinct_labels, row_indices = np.unique(labels, return_inverse=True)
        return self.get_rows(distinct_labels), row_indices

    def get_rows(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Return the `categories` and `attributes` of `labels`, under those keys."""
        return {"categories": self.categories[labels], "attributes": self.attributes[labels]}


def _pack_columns(categories: np.ndarray) -> list[np.ndarray]:
    """Return the columns of `categories`, or one int64 column that orders the rows as they do, which sorts faster."""
    if categories.size == 0:
        return list(categories.T)
    minima = categories.min(axis=0)
    sizes = [high - low + 1 for low, high in zip(minima.tolist(), categories.max(axis=0).tolist(), strict=True)]
    if math.prod(sizes) > np.iinfo(np.int64).max:
        return list(categories.T)
    strides = [math.prod(sizes[index + 1 :]) for index in range(len(sizes))]
    return [(categories - minima) @ np.array(strides, np.int64)]


def _as_matrix(values: np.ndarray | None, row_count: int, dtype: type[np.generic]) -> np.ndarray:
    """Return `values` with two dimensions. A vector becomes one column, and None becomes zero columns."""
    if values is None:
        return np.empty((row_count, 0), dtype)
    matrix = np.asarray(values, dtype)
    return matrix[:, None] if matrix.ndim == 1 else matrix
