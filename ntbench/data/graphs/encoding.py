"""Encoding of feature rows as model inputs, fitted on the training set only."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError

# For binary inputs that are this wide and this sparse, summing weight rows is faster than a matrix product.
_MIN_SPARSE_SIZE = 256
_MAX_SPARSE_DENSITY = 0.05


class SparseRows(NamedTuple):
    """An encoded matrix whose first columns are 1 at `(rows, inputs)` and 0 elsewhere, and whose last are `dense`."""

    rows: np.ndarray
    inputs: np.ndarray
    dense: np.ndarray  # [row_count, dense_input_count] float32


@dataclass(frozen=True, eq=False)
class FeatureEncoding:
    """Encodes a feature row as one-hot inputs for its categories, followed by its standardized attributes.

    A category that is absent from the training set is encoded as all zeros. An attribute that is always 0 or 1 in the
    training set is not standardized, because that would give huge values to the rare words of a bag of words.

    The field names are array names in stored weights.
    """

    seen: np.ndarray  # [discrete_column_count] the number of distinct categories of each column in the training set
    value: np.ndarray  # [one_hot_input_count] the category that each one-hot input indicates, column by column
    mean: np.ndarray  # [attribute_count]
    scale: np.ndarray  # [attribute_count]

    @classmethod
    def fit(cls, features: Features, indices: np.ndarray) -> Self:
        """Fit on the vertices or edges of `features` at `indices`."""
        label_counts = np.bincount(features.labels[indices])
        labels = np.flatnonzero(label_counts)
        column_categories = [np.unique(column) for column in features.categories[labels].T]

        attributes = features.attributes[labels]
        weights = label_counts[labels] / max(1, len(indices))
        mean = weights @ attributes
        std = np.sqrt(weights @ (attributes - mean) ** 2)
        is_binary = ((attributes == 0) | (attributes == 1)).all(axis=0)
        is_constant = (attributes == attributes[:1]).all(axis=0)
        return cls(
            seen=np.array([len(categories) for categories in column_categories], np.int64),
            value=np.concatenate([np.empty(0, np.int64), *column_categories]),
            mean=np.where(is_binary, 0.0, mean),
            scale=np.where(is_binary | is_constant, 1.0, std),
        )

    @property
    def size(self) -> int:
        """The number of inputs that encode one row."""
        return len(self.value) + len(self.mean)

    def __call__(self, categories: np.ndarray, attributes: np.ndarray) -> np.ndarray:
        """Return the encoded rows, as float32 of shape [row_count, size]."""
        self._validate_column_counts(categories, attributes)
        encoded = np.zeros((len(categories), self.size), np.float32)
        if self._has_sparse_categories:
            encoded[self._find_one_hot_indices(categories)] = 1
        else:
            encoded[:, : len(self.value)] = self._encode_one_hot(categories)
        encoded[:, len(self.value) :] = self._standardize(attributes)
        return encoded

    def encode_sparse(self, categories: np.ndarray, attributes: np.ndarray) -> SparseRows | None:
        """Return the encoded rows in sparse form, or None if the dense matrix is cheaper.

        The sparse form suits columns with many categories, and attributes that are a bag of words.
        """
        self._validate_column_counts(categories, attributes)
        if self.size < _MIN_SPARSE_SIZE:
            return None
        word_indices = self._find_word_indices(attributes)
        if word_indices is None and not self._has_sparse_categories:
            return None
        rows, inputs = self._find_one_hot_indices(categories)
        if word_indices is None:
            return SparseRows(rows, inputs, self._standardize(attributes).astype(np.float32))
        word_rows, word_columns = word_indices
        no_attributes = np.empty((len(attributes), 0), np.float32)
        return SparseRows(np.r_[rows, word_rows], np.r_[inputs, word_columns + len(self.value)], no_attributes)

    def get_unseen_mask(self, categories: np.ndarray) -> np.ndarray:
        """Return a mask of the rows with a category that is absent from the training set."""
        rows, _ = self._find_one_hot_indices(categories)
        return np.bincount(rows, minlength=len(categories)) < len(self.seen)

    def to_arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """Return the fields as arrays named `{prefix}.{field}`."""
        return {f"{prefix}.{name}": array for name, array in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> Self:
        """Restore an encoding from the result of `to_arrays`."""
        return cls(**{field.name: arrays[f"{prefix}.{field.name}"] for field in fields(cls)})

    @property
    def _standardizes_attributes(self) -> bool:
        return bool(self.mean.any() or (self.scale != 1).any())

    @property
    def _has_sparse_categories(self) -> bool:
        return len(self.value) >= _MIN_SPARSE_SIZE and len(self.seen) <= _MAX_SPARSE_DENSITY * len(self.value)

    def _standardize(self, attributes: np.ndarray) -> np.ndarray:
        return (attributes - self.mean) / self.scale if self._standardizes_attributes else attributes

    def _find_word_indices(self, attributes: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the `(rows, columns)` at which the encoded `attributes` are 1, or None unless they are sparse bits."""
        if self._standardizes_attributes:
            return None
        flat_indices = np.flatnonzero(attributes != 0)
        if len(flat_indices) > _MAX_SPARSE_DENSITY * len(attributes) * self.size:
            return None
        if (attributes.ravel()[flat_indices] != 1).any():
            return None
        return np.divmod(flat_indices, max(1, len(self.mean)))

    def _find_one_hot_indices(self, categories: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `(rows, inputs)` at which the one-hot matrix of `categories` is 1, in row-major order."""
        if not self._has_sparse_categories:
            rows, inputs = np.nonzero(self._encode_one_hot(categories))
            return rows, inputs
        candidates = np.empty(categories.shape, np.int64)
        for column, stop in enumerate(np.cumsum(self.seen)):
            # The categories of a column are sorted. Without the last one, the search cannot end past it.
            start = stop - self.seen[column]
            candidates[:, column] = start + np.searchsorted(self.value[start : stop - 1], categories[:, column])
        rows, columns = np.nonzero(self.value[candidates] == categories)
        return rows, candidates[rows, columns]

    def _encode_one_hot(self, categories: np.ndarray) -> np.ndarray:
        return categories.repeat(self.seen, axis=1) == self.value

    def _validate_column_counts(self, categories: np.ndarray, attributes: np.ndarray) -> None:
        if categories.shape[1] != len(self.seen) or attributes.shape[1] != len(self.mean):
            raise NtbenchError(
                f"The encoding was fitted on {len(self.seen)} label and {len(self.mean)} attribute columns, but these "
                f"graphs have {categories.shape[1]} and {attributes.shape[1]}. Load both datasets with the same "
                "`features`."
            )


@dataclass(frozen=True, eq=False)
class Encoding:
    """The feature encodings and degree histogram of a training set: all the data that a network's constructor gets.

    The field names are part of the array names in stored weights.
    """

    vertices: FeatureEncoding
    edges: FeatureEncoding
    degrees: np.ndarray  # degrees[d] is the number of training vertices with in-degree d
    predicted_edges: FeatureEncoding | None = None  # encodes the items of an edge-level task

    @classmethod
    def fit(cls, data: GraphSet, graphs: ArrayLike) -> Self:
        """Fit on the graphs of `data` with the indices `graphs`, which should be the training set."""
        vertices, _ = data.get_graph_vertices(graphs)
        return cls._fit_on_vertices(data, vertices)

    @classmethod
    def fit_on_items(cls, data: GraphSet, items: np.ndarray) -> Self:
        """Fit on the training items of `data.task`, which may be graphs, vertices or edges."""
        encoding = cls._fit_on_vertices(data, get_training_vertices(data, items))
        if data.edge_items:
            return replace(encoding, predicted_edges=FeatureEncoding.fit(data.edge_items.features, items))
        return encoding

    @classmethod
    def _fit_on_vertices(cls, data: GraphSet, vertices: np.ndarray) -> Self:
        """Fit on `vertices` and their incoming arcs."""
        degrees = np.diff(data.edge_offsets)
        is_selected = np.bincount(vertices, minlength=data.num_vertices) > 0
        incoming_arcs = np.flatnonzero(is_selected.repeat(degrees))
        return cls(
            vertices=FeatureEncoding.fit(data.vertex_features, vertices),
            edges=FeatureEncoding.fit(data.edge_features, incoming_arcs),
            degrees=np.bincount(degrees[vertices]),
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the encoding as arrays whose names start with `encoding.`."""
        arrays = {"encoding.degrees": self.degrees}
        for name, value in vars(self).items():
            if isinstance(value, FeatureEncoding):
                arrays |= value.to_arrays(f"encoding.{name}")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore an encoding from the result of `to_arrays`. Other arrays are ignored."""
        feature_encodings = {
            field.name: FeatureEncoding.from_arrays(arrays, f"encoding.{field.name}")
            for field in fields(cls)
            if f"encoding.{field.name}.seen" in arrays
        }
        return cls(degrees=arrays["encoding.degrees"], **feature_encodings)


def get_training_vertices(data: GraphSet, items: np.ndarray) -> np.ndarray:
    """Return the vertices of the training `items`, or of their whole graphs if folds consist of graphs."""
    if data.task and data.task.unit != "graph":
        vertices, _ = data.get_item_vertices(items)
        return np.unique(vertices)
    vertices, _ = data.get_graph_vertices(np.unique(data.get_item_graphs(items)))
    return vertices
