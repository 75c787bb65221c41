"""Graphs on NumPy arrays, which create DGL's C++ object only when a DGL function needs it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack

from ntbench.backend.library import DGLGraph, convert_to_object, dgl, heterograph_index
from ntbench.backend.schema import get_empty_graph

_ALL_SPARSE_FORMATS = convert_to_object(["coo", "csr", "csc"])


@dataclass
class LazyRelation:
    """The edges of one relation. Copies of a graph share it, and thus the sparse formats that DGL caches."""

    node_type_count: int
    source_count: int
    destination_count: int
    sources: np.ndarray
    destinations: np.ndarray

    @cached_property
    def unit_graph(self) -> object:
        return heterograph_index._CAPI_DGLHeteroCreateUnitGraphFromCOO(
            self.node_type_count,
            self.source_count,
            self.destination_count,
            _to_dgl_array(self.sources),
            _to_dgl_array(self.destinations),
            _ALL_SPARSE_FORMATS,
            False,  # row_sorted; DGL's C functions take no keywords
            False,  # col_sorted
        )


class LazyGraph(DGLGraph):
    """A graph that creates `_graph`, DGL's C++ object, on first use. ntbench's own kernels read only the arrays."""

    _node_counts: list[int]
    _relations: list[LazyRelation]

    @cached_property
    def _graph(self) -> object:
        _, metagraph = get_empty_graph(tuple(self.ntypes), tuple(self.canonical_etypes))
        unit_graphs = [relation.unit_graph for relation in self._relations]
        node_counts = _to_dgl_array(np.array(self._node_counts, np.int64))
        return heterograph_index._CAPI_DGLHeteroCreateHeteroGraphWithNumNodes(metagraph, unit_graphs, node_counts)


class RelationGraph(LazyGraph):
    """A graph with one edge type, which returns itself instead of a new graph when `HeteroGraphConv` slices it."""

    @cached_property
    def _graph(self) -> object:
        return self._relations[0].unit_graph

    def __getitem__(self, key: object) -> DGLGraph:
        return self if key == self._canonical_etypes[0] else super().__getitem__(key)


class EdgeSubgraph(LazyGraph):
    """A subset of a parent graph's edges. It reports the parent's out-degrees, by which GCN normalizes."""

    parent_out_degrees: Tensor

    def out_degrees(self, u: object = dgl.ALL, etype: object = None) -> Tensor:
        degrees = self.parent_out_degrees.to(self.device)
        return degrees if u is dgl.ALL else degrees[u]  # type: ignore[index]


def is_deferred(graph: DGLGraph) -> bool:
    """Return whether `graph._relations` is certainly current. DGL changes a graph's edges by assigning `_graph`."""
    return "_graph" not in vars(graph)


def read_edges(graph: DGLGraph, edge_type_id: int) -> tuple[Tensor, Tensor]:
    """Return the sources and destinations of one edge type of an ordinary `graph`, which may be deferred."""
    if is_deferred(graph):
        relation = graph._relations[edge_type_id]
        return torch.from_numpy(relation.sources), torch.from_numpy(relation.destinations)
    get_array = heterograph_index._CAPI_DGLHeteroEdges(graph._graph, edge_type_id, "eid")
    return from_dlpack(get_array(0).to_dlpack()), from_dlpack(get_array(1).to_dlpack())


def remove_arrays(graph: DGLGraph) -> None:
    """Remove the attributes of a `LazyGraph` from `graph`, which is a copy of another class."""
    vars(graph).pop("_node_counts", None)
    vars(graph).pop("_relations", None)


def _to_dgl_array(array: np.ndarray) -> object:
    return dgl.ndarray.from_dlpack(to_dlpack(torch.from_numpy(array)))
