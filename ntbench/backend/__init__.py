"""The only package that imports DGL and accesses its internals."""

from ntbench.backend.device_graph import is_device_graph, move_graph
from ntbench.backend.device_index import EdgeList
from ntbench.backend.graphs import (
    add_self_loops,
    build_heterograph,
    get_destination_count,
    get_edge_arrays,
    get_edge_count,
    get_edge_data,
    get_edges,
    get_node_count,
    get_node_data,
    get_relation_graph,
    has_node_data,
    is_batched,
    override_out_degrees,
    to_plain_graph,
)
from ntbench.backend.kernel_dispatch import SparseKernels, install_kernels
from ntbench.backend.library import DGLGraph, GINConv, HeteroGraphConv, allow_zero_in_degree, dgl, dgl_has_cuda
from ntbench.backend.schema import EdgeData, NodeData, Relation

__all__ = [
    "DGLGraph",
    "EdgeData",
    "EdgeList",
    "GINConv",
    "HeteroGraphConv",
    "NodeData",
    "Relation",
    "SparseKernels",
    "add_self_loops",
    "allow_zero_in_degree",
    "build_heterograph",
    "dgl",
    "dgl_has_cuda",
    "get_destination_count",
    "get_edge_arrays",
    "get_edge_count",
    "get_edge_data",
    "get_edges",
    "get_node_count",
    "get_node_data",
    "get_relation_graph",
    "has_node_data",
    "install_kernels",
    "is_batched",
    "is_device_graph",
    "move_graph",
    "override_out_degrees",
    "to_plain_graph",
]
