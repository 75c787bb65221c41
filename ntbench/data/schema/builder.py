"""Building a `GraphSet` from a `RawDataset`. Every input format and every load option goes through this module."""

import numpy as np

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import Provenance
from ntbench.data.schema.arcs import apply_direction, merge_parallel_edges, sort_arcs
from ntbench.data.schema.column_roles import ColumnRoles, assign_column_roles
from ntbench.data.schema.columns import Column
from ntbench.data.schema.feature_inference import build_features, drop_free_text_columns
from ntbench.data.schema.feature_screening import screen_inputs
from ntbench.data.schema.graph_column import divide_into_graphs, find_requested_graph_column, infer_graph_column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_attachment import attach_splits
from ntbench.data.schema.target_attachment import attach_targets
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

_MAX_PRINTED_PROBLEMS = 20


def build_dataset(raw: RawDataset, options: LoadOptions) -> GraphSet:
    """Validate `raw` and convert it to a GraphSet. Print a notice that lists any unusable rows and values."""
    _validate_raw_dataset(raw, options)
    raw, roles = _assign_graphs_and_roles(raw, options)
    input_columns = drop_free_text_columns(screen_inputs(raw, options, roles), options)
    data = _build_graphs(raw, options, input_columns)
    if roles.target:
        data = attach_targets(data, raw, options, roles)
        data = attach_splits(data, raw, options, roles)
    if data.provenance.problems:
        print_notice(_format_problems(raw.name, data.provenance.problems))
    return data


def _validate_raw_dataset(raw: RawDataset, options: LoadOptions) -> None:
    if len(raw.graph_index) == 0:
        raise NtbenchError(f"{raw.name} has no vertices. A dataset needs at least one.")
    if options.smiles and raw.smiles is None:
        raise NtbenchError(f"--smiles applies only to tables of molecules, but {raw.name} was read as {raw.format}.")


def _assign_graphs_and_roles(raw: RawDataset, options: LoadOptions) -> tuple[RawDataset, ColumnRoles]:
    """Return `raw`, divided by its graph column if it has one, and the roles of its other columns."""
    roles = assign_column_roles(raw, options)
    graph_column = find_requested_graph_column(raw, options) or infer_graph_column(raw, options, roles)
    if graph_column:
        raw = divide_into_graphs(raw, graph_column)
        roles = assign_column_roles(raw, options)
    joins_two_graphs = raw.graph_index[raw.edges[:, 0]] != raw.graph_index[raw.edges[:, 1]]
    if joins_two_graphs.any():
        hint = ""
        if raw.graph_column:
            hint = f" If '{raw.graph_column}' does not hold graph ids, pass another --graph-column, or none."
        raise raw.make_edge_error(joins_two_graphs.argmax(), f"this edge joins two different graphs.{hint}")
    return raw, roles


def _format_problems(dataset_name: str, problems: tuple[str, ...]) -> str:
    lines = [f"{dataset_name}: {len(problems):,} row(s) or value(s) could not be used:"]
    lines += problems[:_MAX_PRINTED_PROBLEMS]
    omitted_count = len(problems) - _MAX_PRINTED_PROBLEMS
    if omitted_count > 0:
        lines.append(f"and {omitted_count:,} more, which `ntbench datasets` lists.")
    return "\n  ".join(lines)


def _build_graphs(raw: RawDataset, options: LoadOptions, input_columns: list[Column]) -> GraphSet:
    """Return the graphs of `raw` with their features, but without a task."""
    vertex_count = len(raw.graph_index)
    vertex_features, vertex_inputs = build_features(input_columns, "vertex", vertex_count, options)

    # Vertices are renumbered so that those of each graph are contiguous.
    vertex_rows = np.argsort(raw.graph_index, kind="stable")
    renumbered_edges = np.argsort(vertex_rows)[raw.edges]
    arcs = sort_arcs(renumbered_edges, vertex_count)
    edge_columns = [column for column in input_columns if column.level == "edge" and options.features != "labels"]
    if edge_columns and len(arcs.keys) < len(raw.edges):
        edge_columns = merge_parallel_edges(raw, edge_columns)
    edge_features, edge_inputs = build_features(edge_columns, "edge", len(raw.edges), options)
    arcs = apply_direction(raw, options, arcs)
    destinations, sources = np.divmod(arcs.keys, vertex_count)
    degrees = np.bincount(destinations, minlength=vertex_count)

    if vertex_inputs:
        vertex_features = vertex_features.take(vertex_rows)
    else:
        vertex_features = Features.from_columns(vertex_count, degrees, None)
    return GraphSet(
        name=raw.name,
        graph_offsets=np.r_[0, np.cumsum(np.bincount(raw.graph_index))],
        edge_offsets=np.r_[0, np.cumsum(degrees)],
        neighbours=sources.astype(np.int32),
        vertex_features=vertex_features,
        edge_features=edge_features.take(arcs.feature_rows),
        uses_degrees=not vertex_inputs,
        smiles=raw.smiles,
        provenance=Provenance(
            format=raw.format,
            graph_ids=raw.graph_ids,
            graph_column=raw.graph_column or options.graph_column,
            decimal_mark=options.decimal_mark,
            vertex_ids=None if raw.vertex_ids is None else raw.vertex_ids[vertex_rows],
            vertex_rows=vertex_rows,
            arc_rows=arcs.input_rows,
            inputs={"vertex": vertex_inputs, "edge": edge_inputs},
            skipped=raw.skipped,
            problems=(*(row.reason for row in raw.skipped), *raw.problems),
            input_smiles=raw.input_smiles,
            keeps_fragments=raw.keeps_fragments,
            input_tables=raw.read_input_tables() if options.target == () else {},
            target_hint=raw.target_hint,
        ),
    )
