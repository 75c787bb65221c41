"""The converter for NetworkX graphs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ntbench.data.converters.arguments import build_from_arguments
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.column_values import ColumnValues
from ntbench.data.schema.columns import Column, format_target_hint, infer_target_columns
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

if TYPE_CHECKING:
    import networkx


class _AttributeTable:
    """The attribute dictionaries of all graphs, vertices or edges, as the rows of a table."""

    def __init__(self, level: TaskLevel) -> None:
        self.level = level
        self.graph_ids: list[Hashable] = []
        self.item_ids: list[Hashable] = []
        self.attributes: list[Mapping[Hashable, Any]] = []

    def add_row(self, graph_id: Hashable, item_id: Hashable, attributes: Mapping[Hashable, Any]) -> None:
        self.graph_ids.append(graph_id)
        self.item_ids.append(item_id)
        self.attributes.append(attributes)

    def format_location(self, row: int) -> str:
        graph_location = f"Graph {self.graph_ids[row]!r}"
        if self.level == "graph":
            return graph_location
        return f"{graph_location}, {self.level} {self.item_ids[row]!r}"

    def make_columns(self) -> list[Column]:
        """Return a column for each attribute that any row has."""
        keys = dict.fromkeys(key for attributes in self.attributes for key in attributes)
        return [Column(str(key), self.level, partial(self._read_values, key)) for key in keys]

    def _read_values(self, key: Hashable) -> ColumnValues:
        values = [attributes.get(key) for attributes in self.attributes]
        return ColumnValues.from_values(f"'{key}'", values, lambda row: f"{self.format_location(row)}, '{key}'")


def from_networkx(graphs: Any, targets: Any = None, *, name: str = "graphs", **options: Any) -> GraphSet:
    """Build a GraphSet from one NetworkX graph, a list of graphs, or a dict of graphs by id.

    The attributes of graphs, nodes and edges are the columns that the options of `load_dataset` refer to. `targets`,
    `groups` and `split` may also be passed as values: one per graph, or one per vertex or edge as `level` says.
    """
    graphs_by_id = _index_graphs(graphs)
    if isinstance(graphs, Mapping):
        targets = _align_targets(targets, graphs_by_id)
    raw_dataset = build_networkx_dataset(graphs_by_id, name, "NetworkX")
    columns = raw_dataset.columns
    target_columns = []
    if targets is None:
        target_columns = infer_target_columns(columns, one_graph=len(graphs_by_id) == 1, allow_unnamed_target=False)
    target_hint = format_target_hint(columns, "Pass `targets`, or name an attribute with `target`.")
    return build_from_arguments(replace(raw_dataset, target=target_columns, target_hint=target_hint), targets, options)


def build_networkx_dataset(graphs_by_id: dict[Hashable, networkx.Graph], name: str, format_name: str) -> RawDataset:
    """Return the graphs with their attributes as columns, and without a default target."""
    graph_table = _AttributeTable("graph")
    vertex_table = _AttributeTable("vertex")
    edge_table = _AttributeTable("edge")
    edges = []
    for graph_id, graph in graphs_by_id.items():
        graph_table.add_row(graph_id, graph_id, graph.graph)
        vertex_indices = {vertex: index for index, vertex in enumerate(graph, start=len(vertex_table.item_ids))}
        for vertex, attributes in graph.nodes(data=True):
            vertex_table.add_row(graph_id, vertex, attributes)
        for u, v, attributes in graph.edges(data=True):
            edge_table.add_row(graph_id, (u, v), attributes)
            edges.append((vertex_indices[u], vertex_indices[v]))

    return RawDataset(
        name=name,
        format=format_name,
        graph_index=np.arange(len(graphs_by_id)).repeat([len(graph) for graph in graphs_by_id.values()]),
        edges=np.array(edges, np.int64).reshape(-1, 2),
        format_edge_location=edge_table.format_location,
        columns=graph_table.make_columns() + vertex_table.make_columns() + edge_table.make_columns(),
        target=[],
        has_direction=any(graph.is_directed() for graph in graphs_by_id.values()),
        check_input_leakage=True,
        graph_ids=np.fromiter(graphs_by_id, object),
        vertex_ids=np.fromiter(vertex_table.item_ids, object),
    )


def _index_graphs(graphs: Any) -> dict[Hashable, networkx.Graph]:
    """Validate `graphs` and return them by id. The id is the index, unless `graphs` is a mapping."""
    import networkx

    if isinstance(graphs, networkx.Graph) or not isinstance(graphs, Iterable):
        graphs = [graphs]
    graphs_by_id: dict[Hashable, Any] = dict(graphs.items() if isinstance(graphs, Mapping) else enumerate(graphs))
    for graph_id, graph in graphs_by_id.items():
        if not isinstance(graph, networkx.Graph) or not len(graph):
            raise NtbenchError(
                f"Graph {graph_id!r} must be a NetworkX graph with at least one vertex, got {graph!s:.60}."
            )
    if len({graph.is_directed() for graph in graphs_by_id.values()}) > 1:
        raise NtbenchError("`graphs` mixes directed and undirected graphs. Call `to_directed()` on the latter.")
    return graphs_by_id


def _align_targets(targets: Any, graphs_by_id: dict[Hashable, networkx.Graph]) -> Any:
    """Put `targets` in the order of the graphs if it is a mapping, Series or DataFrame whose keys are the graph ids."""
    graph_ids = graphs_by_id.keys()
    if isinstance(targets, Mapping) and targets.keys() == graph_ids:
        return [targets[graph_id] for graph_id in graph_ids]
    is_pandas = hasattr(targets, "iloc")
    if is_pandas and targets.index.is_unique and set(targets.index) == graph_ids:
        return targets.loc[list(graph_ids)]
    return targets
