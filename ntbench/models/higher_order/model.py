"""The base class of the networks whose number of rows grows faster than the number of vertices.

A row is the embedding of one subgraph vertex, vertex pair, vertex set or DAG node.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Protocol

import numpy as np
from pydantic import Field

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import Ranges
from ntbench.models.core.params import NetworkParams
from ntbench.models.neural.memory import MemoryEstimate, convert_to_gigabytes
from ntbench.models.neural.neural_model import NeuralModel, PreparedDataset
from ntbench.models.training.batch_loader import BatchLoader


class HigherOrderParams(NetworkParams):
    """The hyperparameters of every higher-order network."""

    batch_rows: Annotated[int, Field(ge=1)] = 100_000  # a batch with more rows is split


class HigherOrderDataset(PreparedDataset, Protocol):
    """The return type of `HigherOrderModel.prepare`."""

    @property
    def row_counts(self) -> np.ndarray:
        """[graph_count]: the number of rows that each graph adds to a batch."""


class HigherOrderModel[ParamsT: HigherOrderParams, PreparedT: HigherOrderDataset, BatchT](
    NeuralModel[ParamsT, PreparedT, BatchT]
):
    """A network whose batches hold whole graphs, and are split to stay within `batch_rows` and `max_batch_gb`.

    Its memory limit is therefore exceeded only by a graph that is too large by itself.
    """

    Params: type[HigherOrderParams] = HigherOrderParams
    space: tuple[Ranges, ...] = ("network", "heavy")

    @property
    def specific_param_names(self) -> list[str]:
        return [name for name in self.Params.model_fields if name not in HigherOrderParams.model_fields]

    @abstractmethod
    def count_activations_per_row(self, params: ParamsT) -> float:
        """Return the number of values that the network computes per row, counting each MLP as one embedding."""

    def count_min_rows(self, vertex_counts: np.ndarray, params: ParamsT) -> np.ndarray:
        """Return a lower bound on the row counts of graphs with `vertex_counts`, which is known before `prepare`."""
        return np.ones_like(vertex_counts)

    def create_loader(self, prepared: PreparedT, params: ParamsT) -> BatchLoader:
        max_rows = min(params.batch_rows, int(params.max_batch_gb / self._estimate_row_gigabytes(params)))
        return replace(super().create_loader(prepared, params), row_counts=prepared.row_counts, max_rows=max_rows)

    def check_size(self, graphs: GraphSet, params: ParamsT) -> None:
        if params.has_parameter_budget:  # `fit` checks the actual width, which may be any.
            params = params.model_copy(update={"width": 1})
        row_counts = self.count_min_rows(np.diff(graphs.graph_offsets), params)
        self._estimate_memory_from_rows(graphs, row_counts, params).check_limit(self.name, params.max_batch_gb)

    def estimate_memory(self, loader: BatchLoader, params: ParamsT, items: np.ndarray) -> MemoryEstimate:
        # All graphs count, not only those of `items`, so that no test graph fails after training has finished.
        assert loader.row_counts is not None
        return self._estimate_memory_from_rows(loader.data, loader.row_counts, params)

    def _estimate_memory_from_rows(self, data: GraphSet, row_counts: np.ndarray, params: ParamsT) -> MemoryEstimate:
        if data.task and data.task.unit != "graph":
            # A batch of vertices or edges may include every graph.
            name = data.name
            vertex_count = data.num_vertices
            row_count = row_counts.sum()
        else:
            largest_graph = row_counts.argmax()
            name = f"graph {largest_graph} of {data.name}"
            vertex_count = np.diff(data.graph_offsets)[largest_graph]
            row_count = row_counts[largest_graph]
        return MemoryEstimate(
            gigabytes=row_count * self._estimate_row_gigabytes(params),
            data_description=f"{name} ({vertex_count:,} vertices, {row_count:,} rows)",
            hint="Lower depth or width, raise max_batch_gb, or use smaller graphs.",
        )

    def _estimate_row_gigabytes(self, params: ParamsT) -> float:
        return convert_to_gigabytes(self.count_activations_per_row(params))
