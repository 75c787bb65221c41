"""Device graphs, which are `DGLGraph`s whose edges are torch tensors on any device.

Their `_graph` is a `DeviceIndex`, by which `kernel_dispatch` selects ntbench's sparse kernels. All other graphs are
called ordinary. Message passing on a device graph never synchronizes with the device or copies to it. Queries and
transformations of the structure do, as they run on an ordinary copy on the CPU.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, NoReturn

import torch
from torch import Tensor

from ntbench.backend.device_index import DeviceIndex, EdgeList, raise_unsupported
from ntbench.backend.lazy_graph import is_deferred, read_edges, remove_arrays
from ntbench.backend.library import DGLBlock, DGLGraph, Frame, dgl, dgl_supports_device, heterograph_index, is_all
from ntbench.backend.schema import copy_schema, get_empty_graph, get_empty_relation_graph

# The attribute of a tensor of batch sizes that holds their sum, which otherwise only the device would know.
TOTAL_SIZE_ATTRIBUTE = "ntbench_total_size"

_CPU = torch.device("cpu")


def call_on_cpu(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a DGL `function` whose first argument is a graph, so that it gets a CPU copy of a device graph."""

    @wraps(function)
    def call_function(graph: DGLGraph, *args: Any, **kwargs: Any) -> Any:
        if not is_device_graph(graph):
            return function(graph, *args, **kwargs)
        result = function(to_ordinary_graph(graph), *_move_values(args, _CPU), **_move_values(kwargs, _CPU))
        return _move_values(result, graph.device)

    return call_function


def _modify_on_cpu(method: Callable[..., None]) -> Callable[..., None]:
    """Like `call_on_cpu`, for a `method` that modifies its graph in place."""

    @call_on_cpu
    def build_modified_graph(graph: DGLGraph, *args: Any, **kwargs: Any) -> DGLGraph:
        method(graph, *args, **kwargs)
        return graph

    @wraps(method)
    def modify_graph(graph: DGLGraph, *args: Any, **kwargs: Any) -> None:
        graph.__dict__ = vars(build_modified_graph(graph, *args, **kwargs))

    return modify_graph


def _reject_method(name: str) -> Callable[..., NoReturn]:
    return lambda graph, *args, **kwargs: raise_unsupported(f"The method '{name}'", graph.device)


class DeviceGraph(DGLGraph):
    """A graph whose index `_graph` is a `DeviceIndex`."""

    _graph: DeviceIndex
    _batch_num_nodes: dict[Any, Tensor] | None
    _batch_num_edges: dict[Any, Tensor] | None
    parent_out_degrees: Tensor | None = None  # see `override_out_degrees`

    def __init__(self, index: DeviceIndex, *types_and_frames: Any) -> None:
        """Construct a slice for `DGLGraph.__getitem__`. The inherited constructor accepts only a C++ object."""
        self._init(index, *types_and_frames)

    def __getitem__(self, key: object) -> DGLGraph:
        relation, *other_relations = self._canonical_etypes
        source_type, _, destination_type = relation
        if key == relation and not other_relations and set(self._ntypes) == {source_type, destination_type}:
            return self
        return super().__getitem__(key)

    @property
    def device(self) -> torch.device:
        return self._graph.device

    def to(self, device: torch.device | str | None, **kwargs: Any) -> DGLGraph:
        if device is None:
            return self
        return to_ordinary_graph(self) if torch.device(device).type == "cpu" else move_graph(self, device)

    def clone(self) -> DGLGraph:
        graph = self.local_var()
        graph._batch_num_nodes = copy(self._batch_num_nodes)
        graph._batch_num_edges = copy(self._batch_num_edges)
        return graph

    def all_edges(self, form: str = "uv", order: str | None = "eid", etype: Any = None) -> Any:
        if order not in ("eid", None) or form not in ("uv", "eid", "all"):
            return call_on_cpu(DGLGraph.all_edges)(self, form, order, etype)
        sources, destinations, _, _ = self._get_edge_list(etype)
        if form == "uv":
            return sources, destinations
        edge_ids = torch.arange(len(sources), device=self.device)
        return edge_ids if form == "eid" else (sources, destinations, edge_ids)

    def find_edges(self, eid: Any, etype: Any = None) -> tuple[Tensor, Tensor]:
        if not isinstance(eid, Tensor):
            return call_on_cpu(DGLGraph.find_edges)(self, eid, etype)
        sources, destinations, _, _ = self._get_edge_list(etype)
        return sources.index_select(0, eid), destinations.index_select(0, eid)

    def in_degrees(self, v: Any = dgl.ALL, etype: Any = None) -> Tensor | int:
        edges = self._get_edge_list(etype)
        return _select_degrees(_count_indices(edges.destinations, edges.destination_count), v)

    def out_degrees(self, u: Any = dgl.ALL, etype: Any = None) -> Tensor | int:
        if self.parent_out_degrees is not None:
            return _select_degrees(self.parent_out_degrees, u)
        edges = self._get_edge_list(etype)
        return _select_degrees(_count_indices(edges.sources, edges.source_count), u)

    def batch_num_nodes(self, ntype: str | None = None) -> Tensor:
        if self._batch_num_nodes is None:
            self._batch_num_nodes = {key: self._build_batch_sizes(self.num_nodes(key)) for key in self.ntypes}
        sizes = super().batch_num_nodes(ntype)
        setattr(sizes, TOTAL_SIZE_ATTRIBUTE, self.num_nodes(ntype))
        return sizes

    def batch_num_edges(self, etype: Any = None) -> Tensor:
        if self._batch_num_edges is None:
            self._batch_num_edges = {key: self._build_batch_sizes(self.num_edges(key)) for key in self.canonical_etypes}
        sizes = super().batch_num_edges(etype)
        setattr(sizes, TOTAL_SIZE_ATTRIBUTE, self.num_edges(etype))
        return sizes

    def _build_batch_sizes(self, total_size: int) -> Tensor:
        return torch.full((1,), total_size, device=self.device)

    def _get_edge_list(self, etype: Any) -> EdgeList:
        return self._graph.edge_lists[self.get_etype_id(etype)]

    adj_tensors = call_on_cpu(DGLGraph.adj_tensors)
    edge_ids = call_on_cpu(DGLGraph.edge_ids)
    edge_subgraph = call_on_cpu(DGLGraph.edge_subgraph)
    has_edges_between = call_on_cpu(DGLGraph.has_edges_between)
    has_nodes = call_on_cpu(DGLGraph.has_nodes)
    in_edges = call_on_cpu(DGLGraph.in_edges)
    line_graph = call_on_cpu(DGLGraph.line_graph)
    out_edges = call_on_cpu(DGLGraph.out_edges)
    predecessors = call_on_cpu(DGLGraph.predecessors)
    reverse = call_on_cpu(DGLGraph.reverse)
    subgraph = call_on_cpu(DGLGraph.subgraph)
    successors = call_on_cpu(DGLGraph.successors)
    to_simple = call_on_cpu(DGLGraph.to_simple)

    add_edges = _modify_on_cpu(DGLGraph.add_edges)
    add_nodes = _modify_on_cpu(DGLGraph.add_nodes)
    remove_edges = _modify_on_cpu(DGLGraph.remove_edges)
    remove_nodes = _modify_on_cpu(DGLGraph.remove_nodes)

    # These build a C++ graph, and call the user's functions on it, whose weights would be on the device.
    pull = _reject_method("pull")
    send_and_recv = _reject_method("send_and_recv")


def is_device_graph(graph: object) -> bool:
    """Return whether the edges of `graph` are torch tensors, on which ntbench's sparse kernels run."""
    return isinstance(graph, DeviceGraph)


def move_graph(graph: DGLGraph, device: torch.device | str) -> DGLGraph:
    """Return `graph` with its edges, features and batch sizes on `device`.

    The result is a device graph, also on the CPU. Only a CUDA build of DGL moves an ordinary graph to a GPU itself.
    """
    device = torch.device(device)
    if is_device_graph(graph):
        return graph if graph.device == device else _to_device_graph(graph, device)
    if device.type != "cpu" and dgl_supports_device(device):
        return graph.to(device)
    return _to_device_graph(graph, device)


def to_ordinary_graph(graph: DeviceGraph) -> DGLGraph:
    """Return a copy of the device graph `graph` on the CPU, with DGL's C++ object."""
    index = graph._graph
    unit_graphs = []
    for edges, (source_type, _, destination_type) in zip(index.edge_lists, graph.canonical_etypes, strict=True):
        node_type_count = 1 if source_type == destination_type and not graph.is_block else 2
        counts = edges.source_count, edges.destination_count
        endpoints = edges.sources.cpu(), edges.destinations.cpu()
        unit_graphs.append(
            heterograph_index.create_unitgraph_from_coo(node_type_count, *counts, *endpoints, ["coo", "csr", "csc"])
        )
    node_counts = dgl.utils.toindex(index.node_counts, "int64")
    cpu_graph = _copy_features(graph, DGLBlock if graph.is_block else DGLGraph, _CPU)
    cpu_graph._graph = heterograph_index.create_heterograph_from_relations(index.metagraph, unit_graphs, node_counts)
    return cpu_graph


def _to_device_graph(graph: DGLGraph, device: torch.device) -> DGLGraph:
    node_counts = [frame.num_rows for frame in graph._node_frames]
    edge_lists = []
    for edge_type_id, (source_type, _, destination_type) in enumerate(graph.canonical_etypes):
        if is_device_graph(graph):
            sources, destinations, _, _ = graph._graph.edge_lists[edge_type_id]
        else:
            sources, destinations = read_edges(graph, edge_type_id)
        sources, destinations = _move_values((sources.long(), destinations.long()), device)
        source_count = node_counts[graph.get_ntype_id_from_src(source_type)]
        destination_count = node_counts[graph.get_ntype_id_from_dst(destination_type)]
        edge_lists.append(EdgeList(sources, destinations, source_count, destination_count))
    device_graph = _copy_features(graph, DeviceGraph, device)
    remove_arrays(device_graph)
    device_graph._graph = DeviceIndex(_get_metagraph(graph), node_counts, edge_lists)
    device_graph.is_block = graph.is_block
    return device_graph


def _get_metagraph(graph: DGLGraph) -> object:
    """Return `graph._graph.metagraph`, without creating the C++ object of a deferred graph."""
    if not is_deferred(graph):
        return graph._graph.metagraph
    relation, *other_relations = graph.canonical_etypes
    source_type, _, destination_type = relation
    if not other_relations and graph.ntypes == [source_type, destination_type]:
        _, metagraph = get_empty_relation_graph(relation)  # In a slice, the node types need not be sorted.
    else:
        _, metagraph = get_empty_graph(tuple(graph.ntypes), tuple(graph.canonical_etypes))
    return metagraph


def _copy_features(graph: DGLGraph, graph_class: type[DGLGraph], device: torch.device) -> DGLGraph:
    """Return `copy_schema(graph, graph_class)`, with the frames, batch sizes and other tensors on `device`."""
    schema = copy_schema(graph, graph_class)
    for name in ("_node_frames", "_edge_frames", "_batch_num_nodes", "_batch_num_edges", "parent_out_degrees"):
        if name in vars(schema):
            vars(schema)[name] = _move_values(vars(schema)[name], device)
    return schema


def _move_values(value: Any, device: torch.device) -> Any:
    """Return `value` with all tensors on `device`, including those in frames, graphs, lists, tuples and dicts."""
    move_value = partial(_move_values, device=device)
    if isinstance(value, Tensor):
        # The result of a copy from a GPU is valid only after synchronizing.
        return value.to(device, non_blocking=value.is_cpu)
    if isinstance(value, Frame):
        frame = value.clone()
        frame.update({key: move_value(value[key]) for key in value})
        return frame
    if isinstance(value, DGLGraph):
        return _to_device_graph(value, device)
    if isinstance(value, dict):
        return {key: move_value(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(move_value, value))
    return value


def _count_indices(indices: Tensor, count: int) -> Tensor:
    """Return `indices.bincount(minlength=count)`, without synchronizing. Integer sums are exact in any order."""
    return indices.new_zeros(count).index_add_(0, indices, torch.ones_like(indices))


def _select_degrees(degrees: Tensor, nodes: Any) -> Tensor | int:
    """Return the `degrees` of `nodes`, which is `dgl.ALL`, one node id, or a sequence or tensor of them."""
    if is_all(nodes):
        return degrees
    selected = degrees[nodes]
    return int(selected) if not isinstance(nodes, Tensor) and selected.dim() == 0 else selected
