"""The parts of a `DGLGraph` other than its edges: the node and edge types, and the frames that hold the features."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ntbench.backend.library import Column, DGLGraph, Frame, Scheme, dgl

Array = np.ndarray | Tensor
Relation = tuple[str, str, str]  # source node type, edge type, destination node type
NodeData = tuple[int, Mapping[str, Array]]  # node count, and node features by key
EdgeData = tuple[Array, Array, Mapping[str, Array]]  # int64 sources and destinations, and edge features by key


def copy_schema(graph: DGLGraph, graph_class: type[DGLGraph]) -> DGLGraph:
    """Return a shallow copy of `graph` as a `graph_class`, without its index `_graph`."""
    schema = object.__new__(graph_class)
    vars(schema).update(vars(graph))
    vars(schema).pop("_graph", None)
    return schema


@cache
def get_empty_graph(node_types: tuple[str, ...], relations: tuple[Relation, ...]) -> tuple[DGLGraph, Any]:
    """Return a shared graph with this schema and no nodes, and its metagraph. Callers fill in a shallow copy."""
    graph = dgl.heterograph({relation: ([], []) for relation in relations}, dict.fromkeys(node_types, 0))
    return graph, graph._graph.metagraph


@cache
def get_empty_relation_graph(relation: Relation) -> tuple[DGLGraph, Any]:
    """Return a shared empty graph sliced by `relation`, whose first node type is the source, and its metagraph."""
    source_type, _, destination_type = relation
    graph, _ = get_empty_graph((source_type, destination_type), (relation,))
    relation_graph = graph[relation]
    return relation_graph, relation_graph._graph.metagraph


def build_frame(row_count: int, features: Mapping[str, Array]) -> Frame:
    """Return a frame of `features`, without copying or validating them."""
    frame = Frame(num_rows=row_count)
    for key, array in features.items():
        tensor = torch.from_numpy(array) if isinstance(array, np.ndarray) else array
        frame._columns[key] = Column(tensor, Scheme(tuple(array.shape[1:]), tensor.dtype))
    return frame
