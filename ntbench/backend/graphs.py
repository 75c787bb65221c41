"""Construction of graphs and access to their data, for ordinary graphs and device graphs.

On a small batch, the argument checks of `dgl.heterograph` and of the `ndata` views take longer than the arithmetic.
The functions here are equivalents without those checks, for arrays that are valid by construction. Tests compare them
with DGL's public interface.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ntbench.backend.device_graph import DeviceGraph, is_device_graph, to_ordinary_graph
from ntbench.backend.device_index import DeviceIndex, EdgeList
from ntbench.backend.lazy_graph import (
    EdgeSubgraph,
    LazyGraph,
    LazyRelation,
    RelationGraph,
    is_deferred,
    read_edges,
    remove_arrays,
)
from ntbench.backend.library import DGLGraph
from ntbench.backend.schema import (
    EdgeData,
    NodeData,
    Relation,
    build_frame,
    copy_schema,
    get_empty_graph,
    get_empty_relation_graph,
)


def build_heterograph(nodes: Mapping[str, NodeData], relations: Mapping[Relation, EdgeData]) -> DGLGraph:
    """Return the equivalent of `dgl.heterograph` followed by assignments to `.data`, without copying the arrays.

    If the edges are NumPy arrays, the result creates DGL's C++ objects only when a DGL function needs them. If they are
    tensors, it is a device graph on their device. Each feature stays where it is, and may be an array or a tensor.
    """
    empty_graph, metagraph = get_empty_graph(tuple(nodes), tuple(relations))
    first_sources, _, _ = next(iter(relations.values()))
    has_tensors = not isinstance(first_sources, np.ndarray)
    graph = copy_schema(empty_graph, DeviceGraph if has_tensors else LazyGraph)
    graph._node_frames = [build_frame(*nodes[node_type]) for node_type in empty_graph.ntypes]
    graph._edge_frames = []
    edges: list[Any] = []
    for relation in empty_graph.canonical_etypes:
        source_type, _, destination_type = relation
        edge_data: tuple[Any, Any, Any] = relations[relation]
        sources, destinations, edge_features = edge_data
        source_count, _ = nodes[source_type]
        destination_count, _ = nodes[destination_type]
        if has_tensors:
            edges.append(EdgeList(sources, destinations, source_count, destination_count))
        else:
            node_type_count = 1 if source_type == destination_type else 2
            edges.append(LazyRelation(node_type_count, source_count, destination_count, sources, destinations))
        graph._edge_frames.append(build_frame(len(sources), edge_features))

    node_counts = [nodes[node_type][0] for node_type in empty_graph.ntypes]
    if has_tensors:
        graph._graph = DeviceIndex(metagraph, node_counts, edges)
    else:
        graph._node_counts = node_counts
        graph._relations = edges
    return graph


def to_plain_graph(graph: DGLGraph) -> DGLGraph:
    """Return a shallow copy of `graph` whose type is exactly `DGLGraph`, as `dgl.save_graphs` requires."""
    if is_device_graph(graph):
        return to_ordinary_graph(graph)
    plain_graph = copy_schema(graph, DGLGraph)
    plain_graph._graph = graph._graph
    remove_arrays(plain_graph)
    return plain_graph


def get_node_count(graph: DGLGraph, node_type: str) -> int:
    """Return `graph.num_nodes(node_type)`."""
    return graph._node_frames[graph.get_ntype_id(node_type)].num_rows


def get_destination_count(graph: DGLGraph) -> int:
    """Return `graph.num_dst_nodes()`, for a `graph` with one edge type."""
    return graph._node_frames[graph.get_ntype_id_from_dst(None)].num_rows


def get_edge_count(graph: DGLGraph) -> int:
    """Return `graph.num_edges()`, for a `graph` with one edge type."""
    return graph._edge_frames[0].num_rows


def get_edge_data(graph: DGLGraph, key: str) -> Tensor:
    """Return `graph.edata[key]`, for a `graph` with one edge type."""
    return graph._edge_frames[0][key]


def get_node_data(graph: DGLGraph, node_type: str, key: str) -> Tensor:
    """Return `graph.nodes[node_type].data[key]`."""
    return graph._node_frames[graph.get_ntype_id(node_type)][key]


def has_node_data(graph: DGLGraph, node_type: str, key: str) -> bool:
    """Return `key in graph.nodes[node_type].data`."""
    return key in graph._node_frames[graph.get_ntype_id(node_type)]


def get_relation_graph(graph: DGLGraph, relation: Relation) -> DGLGraph:
    """Return `graph[relation]`, for a `relation` between two different node types."""
    source_type, _, destination_type = relation
    edge_type_id = graph.get_etype_id(relation)
    empty_graph, _ = get_empty_relation_graph(relation)
    relation_graph = copy_schema(empty_graph, DeviceGraph if is_device_graph(graph) else RelationGraph)
    if is_deferred(graph):
        relation_graph._relations = [graph._relations[edge_type_id]]
    else:
        relation_graph._graph = graph._graph.get_relation_graph(edge_type_id)
    relation_graph._edge_frames = [graph._edge_frames[edge_type_id]]
    relation_graph._node_frames = [
        graph._node_frames[graph.get_ntype_id(source_type)],
        graph._node_frames[graph.get_ntype_id(destination_type)],
    ]
    return relation_graph


def get_edges(graph: DGLGraph) -> tuple[Tensor, Tensor]:
    """Return `graph.edges()`, the sources and destinations, for a `graph` with one edge type."""
    if is_device_graph(graph):
        sources, destinations, _, _ = graph._graph.edge_lists[0]
        return sources, destinations
    return read_edges(graph, 0)


def get_edge_arrays(graph: DGLGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return `get_edges(graph)` as NumPy arrays, for a `graph` on the CPU."""
    if is_deferred(graph):
        (relation,) = graph._relations
        return relation.sources, relation.destinations
    sources, destinations = get_edges(graph)
    return sources.numpy(), destinations.numpy()


def add_self_loops(block: DGLGraph, source_offset: int) -> DGLGraph:
    """Return the bipartite `block` with an edge appended from source `source_offset + i` to each destination i."""
    (relation,) = block.canonical_etypes
    source_type, _, destination_type = relation
    destination_count = block.num_dst_nodes()
    source_count = max(block.num_src_nodes(), source_offset + destination_count)
    nodes: dict[str, NodeData] = {source_type: (source_count, {}), destination_type: (destination_count, {})}

    is_on_device = is_device_graph(block)
    library: Any = torch if is_on_device else np
    sources, destinations = get_edges(block) if is_on_device else get_edge_arrays(block)
    loop_destinations = library.arange(destination_count, device=destinations.device)
    all_sources = library.concatenate([sources, source_offset + loop_destinations])
    all_destinations = library.concatenate([destinations, loop_destinations])
    return build_heterograph(nodes, {relation: (all_sources, all_destinations, {})})


def override_out_degrees(graph: DGLGraph, degrees: Tensor) -> DGLGraph:
    """Return a shallow copy of `graph` whose `out_degrees()` returns `degrees`."""
    subgraph = copy(graph)
    if is_device_graph(graph):
        subgraph.parent_out_degrees = degrees.to(graph.device)
    else:
        subgraph.__class__ = EdgeSubgraph
        subgraph.parent_out_degrees = degrees
    return subgraph


def is_batched(graph: DGLGraph) -> bool:
    """Return `graph.batch_size > 1`."""
    return graph._batch_num_nodes is not None and graph.batch_size > 1
