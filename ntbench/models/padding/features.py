"""The encoded features of a whole dataset on the device, so that a padded batch needs only their labels."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ntbench.data.graphs.encoding import Encoding, FeatureEncoding
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet

_MAX_ELEMENT_COUNT = 2**26  # per training run; 256 MiB


class FeatureTable:
    """The encoded row of each label."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows

    def gather_rows(self, labels: Tensor) -> Tensor:
        return self._rows.index_select(0, labels)

    def select(self, labels: Sequence[Tensor]) -> tuple[tuple[Tensor], Sequence[Tensor]]:
        """Return a table for `InputMLP`, and `labels` as indices into it. It has at most one row per label given."""
        sizes = [len(part) for part in labels]
        if len(self._rows) <= sum(sizes):
            return (self._rows,), labels
        rows = self.gather_rows(torch.cat(list(labels)))
        return (rows,), torch.arange(len(rows), device=rows.device).split(sizes)


class FeatureTables:
    """The tables of `data` under one training run's `encoding`. Each is copied to `device` on first use."""

    def __init__(self, data: GraphSet, encoding: Encoding, device: str) -> None:
        self.data = data
        self._encoding = encoding
        self._device = device

    @staticmethod
    def can_store(data: GraphSet, encoding: Encoding) -> bool:
        """Return whether the tables are small enough, which those of very many categories or words are not."""
        element_count = data.vertex_features.num_labels * encoding.vertices.size
        element_count += data.edge_features.num_labels * encoding.edges.size
        if data.edge_items and encoding.predicted_edges:
            element_count += data.edge_items.features.num_labels * encoding.predicted_edges.size
        return element_count <= _MAX_ELEMENT_COUNT

    @cached_property
    def vertices(self) -> FeatureTable:
        return self._encode(self.data.vertex_features, self._encoding.vertices)

    @cached_property
    def edges(self) -> FeatureTable:
        return self._encode(self.data.edge_features, self._encoding.edges)

    @cached_property
    def predicted_edges(self) -> FeatureTable:
        assert self.data.edge_items and self._encoding.predicted_edges
        return self._encode(self.data.edge_items.features, self._encoding.predicted_edges)

    def copy_to_device(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self._device)

    def _encode(self, features: Features, encoding: FeatureEncoding) -> FeatureTable:
        return FeatureTable(torch.from_numpy(encoding(features.categories, features.attributes)).to(self._device))
