"""Padded batches of an edge-level task."""

import numpy as np

from ntbench.models.nn.heads import EdgeBatch
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.padder import Fields, Padder
from ntbench.models.padding.ragged import RaggedBatches


class EdgePadder(Padder):
    """Pads edges, whose endpoints are the items of `vertex_padder`."""

    item_axis = "predicted_edges"

    def __init__(self, vertex_padder: Padder, tables: FeatureTables) -> None:
        assert tables.data.edge_items
        self._vertex_padder = vertex_padder
        self._edge_items = tables.data.edge_items
        self._table = tables.predicted_edges

    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        endpoints, features, _ = self._edge_items
        batches = self._vertex_padder.extract(endpoints[items].ravel(), 2 * batch_sizes)
        axis = self.item_axis
        endpoint_rows = np.arange(2 * len(items)).reshape(-1, 2)
        batches.add_axis(axis, batch_sizes)
        batches.add_sources(f"{axis}.endpoints", axis, endpoint_rows, self._vertex_padder.item_axis, is_global=True)
        batches.add_values(f"{axis}.label", axis, features.labels[items])
        return batches

    def assemble(self, fields: Fields) -> EdgeBatch:
        encoded_rows = self._table.gather_rows(fields[f"{self.item_axis}.label"])
        endpoint_rows = fields[f"{self.item_axis}.endpoints"].flatten()
        return EdgeBatch(self._vertex_padder.assemble(fields), (encoded_rows,), endpoint_rows)
