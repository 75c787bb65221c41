"""Padded batches for ordinary message passing. Rows are not merged, since a step's time on a GPU is mostly launches."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from torch import Tensor

from ntbench.backend import Relation, build_heterograph
from ntbench.models.nn.graph_batch import BatchFeatures, GraphBatch, GraphBatcher, InputVertices, MessageBlock
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.padder import Fields, Padder
from ntbench.models.padding.ragged import RaggedBatches


class GraphPadder(Padder):
    """Assembles a `GraphBatch`. Block i has the axis `edges_i`, from `vertex_axes[i]` to `vertex_axes[i + 1]`."""

    def __init__(
        self, batcher: GraphBatcher, tables: FeatureTables, relation: Relation, vertex_axes: list[str]
    ) -> None:
        self._batcher = batcher
        self._data = batcher.data
        self._relation = relation
        self._vertex_axes = vertex_axes
        self._input_axis = vertex_axes[0]
        self._vertex_table = tables.vertices
        self._edge_table = tables.edges if self._data.edge_features.num_columns else None
        self._edge_data = {key: tables.copy_to_device(values) for key, values in batcher.edge_data.items()}
        encodings = batcher.positional_encodings
        self._positional_encodings = None if encodings is None else tables.copy_to_device(encodings)

    def assemble(self, fields: Fields) -> GraphBatch:
        block_count = len(self._vertex_axes) - 1
        edge_table = None
        edge_labels: Sequence[Tensor | None] = [None] * block_count
        if self._edge_table:
            edge_table, edge_labels = self._edge_table.select([fields[f"edges_{i}.label"] for i in range(block_count)])
        vertex_table, (vertex_labels,) = self._vertex_table.select([fields["vertices.label"]])
        return GraphBatch(
            blocks=[self._assemble_block(fields, index, labels) for index, labels in enumerate(edge_labels)],
            vertices=BatchFeatures(vertex_table, vertex_labels),
            edge_table=edge_table,
            output_rows=fields["outputs.row"],
            item_index=fields["outputs.item"],
            item_count=len(fields["items.multiplicity"]),
            item_multiplicities=fields["items.multiplicity"],
            inputs=self._assemble_inputs(fields),
        )

    def _assemble_inputs(self, fields: Fields) -> InputVertices:
        ids = fields["vertices.id"]
        encodings = self._positional_encodings
        return InputVertices(
            ids=ids,
            positional_encodings=None if encodings is None else encodings.index_select(0, ids),
            graph_index=fields.get("vertices.graph"),
            graph_count=len(fields.get("graphs.multiplicity", ())),
            multiplicities=fields[f"{self._input_axis}.multiplicity"],
        )

    def _assemble_block(self, fields: Fields, index: int, edge_labels: Tensor | None) -> MessageBlock:
        source_type, _, destination_type = self._relation
        source_axis, destination_axis = self._vertex_axes[index : index + 2]
        source_count = len(fields[f"{source_axis}.multiplicity"])
        multiplicities = fields[f"{destination_axis}.multiplicity"]
        edge_data = {
            key: values.index_select(0, fields[f"edges_{index}.arc"]) for key, values in self._edge_data.items()
        }
        graph = build_heterograph(
            {source_type: (source_count, {}), destination_type: (len(multiplicities), {})},
            {self._relation: (fields[f"edges_{index}.source"], fields[f"edges_{index}.destination"], edge_data)},
        )
        out_degrees = fields["vertices.out_degree"][:source_count] if "vertices.out_degree" in fields else None
        return MessageBlock(graph, edge_labels, out_degrees, multiplicities=multiplicities)

    def _create_batches(
        self, vertices: np.ndarray, vertex_counts: Sequence[np.ndarray], batch_sizes: np.ndarray
    ) -> RaggedBatches:
        """Return the axes of the items and vertices. `vertex_counts` has the sizes of each of `vertex_axes`."""
        batches = RaggedBatches()
        for axis, sizes in {"items": batch_sizes, **dict(zip(self._vertex_axes, vertex_counts, strict=True))}.items():
            batches.add_axis(axis, sizes)
            batches.add_multiplicities(f"{axis}.multiplicity", axis)
        batches.add_values("vertices.id", self._input_axis, vertices)
        batches.add_values("vertices.label", self._input_axis, self._data.vertex_features.labels.take(vertices))
        return batches

    def _add_block(
        self, batches: RaggedBatches, index: int, sizes: np.ndarray, edges: Sequence[np.ndarray], is_global: bool
    ) -> None:
        """Add the axis of block `index`, whose `edges` are the arcs, the sources and the destinations."""
        arcs, sources, destinations = edges
        axis = f"edges_{index}"
        batches.add_axis(axis, sizes)
        batches.add_sources(f"{axis}.source", axis, sources, self._vertex_axes[index], is_global=is_global)
        batches.add_destinations(f"{axis}.destination", axis, destinations, self._vertex_axes[index + 1], is_global)
        if self._edge_table:
            batches.add_values(f"{axis}.label", axis, self._data.edge_features.labels.take(arcs))
        if self._edge_data:
            batches.add_values(f"{axis}.arc", axis, arcs)

    def _add_outputs(
        self, batches: RaggedBatches, sizes: np.ndarray, rows: np.ndarray, item_index: np.ndarray, is_global: bool
    ) -> None:
        """Add the axis of the rows that the head reads. `is_global` applies to `rows`, and always to `item_index`."""
        batches.add_axis("outputs", sizes)
        batches.add_sources("outputs.row", "outputs", rows, self._vertex_axes[-1], is_global=is_global)
        batches.add_destinations("outputs.item", "outputs", item_index, "items", is_global=True)


class UnionPadder(GraphPadder):
    """Pads whole graphs: the items, or the graphs that contain them if the task level is not "graph"."""

    def __init__(self, batcher: GraphBatcher, tables: FeatureTables, relation: Relation) -> None:
        super().__init__(batcher, tables, relation, ["vertices", "vertices"])

    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        data = self._data
        graphs, graph_counts, graph_of_item = items, batch_sizes, None
        if data.level != "graph":
            batch_of_item = np.arange(len(batch_sizes)).repeat(batch_sizes)
            keys, graph_of_item = np.unique(
                batch_of_item * len(data) + data.get_vertex_graphs(items), return_inverse=True
            )
            graphs = keys % len(data)
            graph_counts = np.bincount(keys // len(data))

        # One union holds the graphs of all batches, and each batch is a range of its vertices and edges.
        vertices, graph_of_vertex = data.get_graph_vertices(graphs)
        _, _, *edges = self._batcher.find_union_edges(vertices)
        vertex_offsets = np.searchsorted(graph_of_vertex, np.r_[0, graph_counts.cumsum()])
        vertex_counts = np.diff(vertex_offsets)
        batches = self._create_batches(vertices, [vertex_counts] * 2, batch_sizes)
        batches.add_axis("graphs", graph_counts)
        batches.add_multiplicities("graphs.multiplicity", "graphs")
        batches.add_destinations("vertices.graph", "vertices", graph_of_vertex, "graphs", is_global=True)
        _, _, destinations = edges
        self._add_block(batches, 0, np.diff(np.searchsorted(destinations, vertex_offsets)), edges, is_global=True)

        if graph_of_item is None:
            self._add_outputs(batches, vertex_counts, np.arange(len(vertices)), graph_of_vertex, is_global=True)
        else:
            first_rows = np.searchsorted(graph_of_vertex, graph_of_item)
            rows = first_rows + items - vertices[first_rows]
            self._add_outputs(batches, batch_sizes, rows, np.arange(len(items)), is_global=True)
        return batches


class NeighborhoodPadder(GraphPadder):
    """Pads the `depth`-hop in-neighborhoods of vertices."""

    def __init__(self, batcher: GraphBatcher, tables: FeatureTables, relation: Relation, depth: int) -> None:
        super().__init__(batcher, tables, relation, [f"vertices_{index}" for index in range(depth + 1)])
        self._depth = depth

    def extract(self, items: np.ndarray, batch_sizes: np.ndarray) -> RaggedBatches:
        item_ranges = pairwise(np.r_[0, batch_sizes.cumsum()])
        neighborhoods = [
            self._batcher.find_neighborhoods(items[start:stop], self._depth) for start, stop in item_ranges
        ]
        vertex_arrays, hop_lists, root_rows = zip(*neighborhoods, strict=True)
        vertices = np.concatenate(vertex_arrays)
        hops_by_block = list(zip(*(hops[:1] * (self._depth - len(hops)) + hops for hops in hop_lists), strict=True))
        vertex_counts = [np.array(list(map(len, vertex_arrays)))]
        vertex_counts += [np.array([hop.destination_count for hop in hops]) for hops in hops_by_block]

        batches = self._create_batches(vertices, vertex_counts, batch_sizes)
        batches.add_values("vertices.out_degree", self._input_axis, self._batcher.out_degrees.take(vertices))
        for index, hops in enumerate(hops_by_block):
            _, _, *edge_arrays = zip(*hops, strict=True)
            sizes = np.array([len(hop.arcs) for hop in hops])
            self._add_block(batches, index, sizes, list(map(np.concatenate, edge_arrays)), is_global=False)
        self._add_outputs(batches, batch_sizes, np.concatenate(root_rows), np.arange(len(items)), is_global=False)
        return batches
