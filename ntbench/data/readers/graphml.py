"""GraphML and GML files, which NetworkX parses. A dataset is one file or a directory of them."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from ntbench.data.converters.networkx import build_networkx_dataset
from ntbench.data.graphs.provenance import SkippedRow
from ntbench.data.schema.columns import Column, format_target_hint, infer_target_columns
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, MemberPath
from ntbench.errors import NtbenchError

if TYPE_CHECKING:
    import networkx

FORMAT_DESCRIPTION = "a GraphML or GML file, or a directory of them (.graphml, .gml)"

_FILE_PATTERN = r".*\.(graphml|gml)"
_GRAPHML_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_GML_GRAPH_START = re.compile(r"^[ \t]*graph\s*\[", re.MULTILINE)
_GML_STRING_OR_EXPONENT = re.compile(r'"[^"]*"|(?<=\s)(?P<mantissa>[-+]?\d+)(?P<exponent>[eE][-+]?\d+)')
# What NetworkX raises, besides its own exceptions, for elements that lack a part or have a value of the wrong type.
_MALFORMED_FILE_ERRORS = (ParseError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    graphs_by_id: dict[Hashable, networkx.Graph] = {}
    for file in sorted(source.find_files(_FILE_PATTERN), key=_get_natural_sort_key):
        graphs = _read_graphs(source, file)
        for index, graph in enumerate(graphs):
            graphs_by_id[str(file) if len(graphs) == 1 else f"{file}[{index}]"] = graph

    skipped = tuple(
        SkippedRow(position, graph_id, smiles="", reason=f"{graph_id}: the graph has no vertex.")
        for position, (graph_id, graph) in enumerate(graphs_by_id.items())
        if not len(graph)
    )
    graphs_by_id = {graph_id: graph for graph_id, graph in graphs_by_id.items() if len(graph)}
    _check_equal_direction(graphs_by_id)
    is_label_feature = _requests_label(options)
    vertex_names = [] if is_label_feature else _pop_vertex_names(list(graphs_by_id.values()))
    raw_dataset = build_networkx_dataset(graphs_by_id, source.name, "GraphML or GML")
    target_candidates = [
        column for column in raw_dataset.columns if not is_label_feature or column.qualified_name != "vertex.label"
    ]
    return replace(
        raw_dataset,
        target=_infer_target(target_candidates, one_graph=len(graphs_by_id) == 1),
        target_hint=format_target_hint(raw_dataset.columns, "Name a graph, vertex or edge attribute with --target."),
        vertex_ids=np.array(vertex_names, object) if vertex_names else raw_dataset.vertex_ids,
        skipped=skipped,
    )


def _get_natural_sort_key(file: MemberPath) -> list[str | int]:
    """Return a key that sorts `graph2` before `graph10`."""
    parts = re.split(r"([0-9]{1,18})", str(file))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_graphs(source: FileSource, file: MemberPath) -> list[networkx.Graph]:
    import networkx

    text = source.read_text(file)
    is_gml = file.name.lower().removesuffix(".gz").endswith(".gml")
    try:
        return [_parse_gml(text)] if is_gml else _parse_graphml(text)
    except (NtbenchError, networkx.NetworkXException, *_MALFORMED_FILE_ERRORS) as error:
        reason = f"unexpected value {error}" if isinstance(error, KeyError) else str(error)
        raise NtbenchError(
            f"{file} cannot be read as {'GML' if is_gml else 'GraphML'} ({reason:.200}). Correct it or export it again."
        ) from None


def _parse_gml(text: str) -> networkx.Graph:
    import networkx

    def add_decimal_point(match: re.Match[str]) -> str:
        return f"{match['mantissa']}.0{match['exponent']}" if match["mantissa"] else match[0]

    # NetworkX would read `1e-05` as the number 1 and an attribute `e`, and reject an edge that is listed twice.
    text = _GML_STRING_OR_EXPONENT.sub(add_decimal_point, text)
    text = _GML_GRAPH_START.sub(r"\g<0> multigraph 1 ", text, count=1)
    graph = networkx.parse_gml(text, label=None)
    edge_attributes = (attributes for _, _, attributes in graph.edges(data=True))
    for attributes in (graph.graph, *graph.nodes.values(), *edge_attributes):
        # Nested records, such as `graphics`, describe the drawing.
        for key in [key for key, value in attributes.items() if isinstance(value, dict)]:
            del attributes[key]
    for _, _, attributes in graph.edges(data=True):
        attributes.pop("id", None)
    return graph


def _parse_graphml(text: str) -> list[networkx.Graph]:
    """Return all graphs of the document, with default values filled in. `networkx.parse_graphml` does neither."""
    import networkx

    # ElementTree fetches no external resource, and without declarations it has no entity to expand.
    if "<!ENTITY" in text:
        raise NtbenchError("it declares XML entities, which are not supported")
    # In a multigraph, the ids of edges do not become an attribute.
    reader = networkx.GraphMLReader(force_multigraph=True)
    with warnings.catch_warnings(action="ignore"):  # They concern ports, and keys without a type.
        graphs = list(reader(string=text.lstrip().replace("<graphml>", f'<graphml xmlns="{_GRAPHML_NAMESPACE}">')))
    if not graphs:
        raise NtbenchError(f"it has no <graph> element in the namespace {_GRAPHML_NAMESPACE}")

    for graph, element in zip(graphs, reader.xml.findall(f"{{{_GRAPHML_NAMESPACE}}}graph"), strict=True):
        _check_declared_vertices(graph, element)
        vertex_defaults = graph.graph.pop("node_default")
        edge_defaults = graph.graph.pop("edge_default")
        for attributes in graph.nodes.values():
            attributes.update(vertex_defaults | attributes)
        for _, _, attributes in graph.edges(data=True):
            attributes.update(edge_defaults | attributes)
    return graphs


def _check_declared_vertices(graph: networkx.Graph, element: Element) -> None:
    """Reject what NetworkX accepts silently: it merges repeated nodes, omits nested ones and adds undeclared ones."""
    counts = Counter(node.get("id") for node in element.iter(f"{{{_GRAPHML_NAMESPACE}}}node"))
    for vertex, count in counts.items():
        if vertex is None:
            raise NtbenchError("a <node> has no id")
        if count > 1:
            raise NtbenchError(f"node {vertex!r:.40} is declared {count} times")
        if vertex not in graph:
            raise NtbenchError(f"node {vertex!r:.40} is in a nested graph, which is not supported")
    for vertex in graph:
        if vertex not in counts:
            raise NtbenchError(f"an edge refers to node {vertex!r:.40}, which is not declared")


def _check_equal_direction(graphs_by_id: dict[Hashable, networkx.Graph]) -> None:
    id_by_direction = {graph.is_directed(): graph_id for graph_id, graph in graphs_by_id.items()}
    if len(id_by_direction) > 1:
        raise NtbenchError(
            f"{id_by_direction[True]} is directed, but {id_by_direction[False]} is undirected. "
            "Export all graphs with the same direction."
        )


def _requests_label(options: LoadOptions) -> bool:
    """Return whether the vertex attribute `label` is a requested feature, as it is for a model that read it."""
    return any(name.casefold() in ("label", "vertex.label") for name in options.inputs or ())


def _pop_vertex_names(graphs: list[networkx.Graph]) -> list[str]:
    """Remove and return the attribute `label` if it names the vertices: it is text, and unique within each graph."""
    names = []
    for graph in graphs:
        labels = [attributes.get("label") for attributes in graph.nodes.values()]
        if not all(isinstance(label, str) for label in labels) or len(set(labels)) < len(labels):
            return []
        names += labels
    for graph in graphs:
        for attributes in graph.nodes.values():
            del attributes["label"]
    return names


def _infer_target(columns: list[Column], one_graph: bool) -> list[Column]:
    """Return the default target. It is neither the title of a single graph nor the `y` coordinate of a drawing."""
    candidates = [column for column in columns if not one_graph or column.level != "graph"]
    coordinates = [column for column in candidates if column.qualified_name in ("vertex.x", "vertex.y")]
    if len(coordinates) == 2 and all(column.values.is_single_column for column in coordinates):
        candidates = [column for column in candidates if column not in coordinates]
    return infer_target_columns(candidates, one_graph=one_graph, allow_unnamed_target=False)
