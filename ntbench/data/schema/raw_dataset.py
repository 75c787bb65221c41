"""The `RawDataset` type, which readers and converters return and `build_dataset` converts to a `GraphSet`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsIndex

import numpy as np

from ntbench.data.graphs.provenance import InputTable, SkippedRow
from ntbench.data.schema.column_values import LocationFormatter
from ntbench.data.schema.columns import Column
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

MAX_VERTEX_COUNT = 100_000_000  # limits formats in which a few bytes can declare any vertex count


@dataclass(frozen=True, eq=False, kw_only=True)
class RawDataset:
    """A dataset as its input lists it, with one row per graph, vertex and edge, before load options are applied."""

    name: str
    format: str
    graph_index: np.ndarray  # [vertex_count] the graph of each vertex; graph indices are consecutive from 0
    edges: np.ndarray  # [edge_count, 2] the vertex rows of the source and destination
    format_edge_location: LocationFormatter
    columns: list[Column]  # vertex and edge columns without another role are features
    target: list[Column]  # the default, which --target overrides
    target_hint: str = "Name its column with --target."
    # The default of --directed. True uses the edges as listed, False adds their reverses, and None infers it.
    directed: bool | None = True
    has_direction: bool = True  # if False, the dataset is undirected even with --directed
    folds: tuple[TaskLevel, np.ndarray] | None = None  # the level and subset matrix of its own folds
    graph_ids: np.ndarray | None = None
    graph_column: str | None = None  # the vertex column that `graph_index` comes from, or "none"
    vertex_ids: np.ndarray | None = None
    smiles: tuple[str, ...] | None = None
    input_smiles: tuple[str, ...] | None = None  # as written; `smiles` has the parent molecules
    molecules: bool = False  # the graphs are molecules, even if `smiles` is None
    check_input_leakage: bool = False  # the format does not declare which columns are features
    skipped: tuple[SkippedRow, ...] = ()
    problems: tuple[str, ...] = ()  # one message, with its location, per dropped row that is not a graph
    keeps_fragments: bool = True  # False if each molecule was reduced to its parent molecule
    default_metric: str | None = None  # the metric that the format prescribes, which --metric overrides
    read_input_tables: Callable[[], dict[str, InputTable]] = dict  # returns the input's tables by level

    @property
    def num_graphs(self) -> int:
        return int(self.graph_index.max()) + 1

    def get_row_graphs(self, level: TaskLevel) -> np.ndarray:
        """Return the graph index of each row at `level`."""
        if level == "graph":
            return np.arange(self.num_graphs)
        if level == "vertex":
            return self.graph_index
        return self.graph_index[self.edges[:, 0]]

    def reduce_to_graphs(self, level: TaskLevel, values: np.ndarray) -> np.ndarray | None:
        """Return one row of `values` per graph, or None unless every graph has rows at `level` and they are equal."""
        row_graphs = self.get_row_graphs(level)
        graphs, first_rows = np.unique(row_graphs, return_index=True)
        if len(graphs) != self.num_graphs:
            return None
        graph_values = values[first_rows]
        if not np.array_equal(values, graph_values[row_graphs], equal_nan=True):
            return None
        return graph_values

    def make_edge_error(self, row: SupportsIndex, message: str) -> NtbenchError:
        """Return an error whose `message` is prefixed with the input location of the edge in `row`."""
        return NtbenchError(f"{self.format_edge_location(int(row))}: {message}")
