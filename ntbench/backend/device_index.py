"""The replacement for DGL's C++ graph object, on devices that DGL was not built for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

from ntbench.backend.library import ObjectGeneric
from ntbench.backend.schema import get_empty_relation_graph
from ntbench.errors import NtbenchError


class EdgeList(NamedTuple):
    """The edges of one relation, in the order of their ids."""

    sources: Tensor  # [edge_count], int64
    destinations: Tensor  # [edge_count], int64
    source_count: int
    destination_count: int


@dataclass(frozen=True, eq=False)
class DeviceIndex(ObjectGeneric):
    """The part of DGL's `HeteroGraphIndex` that message passing uses, on torch tensors.

    It caches nothing that depends on the values of the tensors, which may change between the replays of a CUDA graph.
    Any other use raises an NtbenchError.
    """

    metagraph: Any
    node_counts: list[int]  # by node type id
    edge_lists: list[EdgeList]  # by edge type id

    dtype = "int64"

    @property
    def device(self) -> torch.device:
        return self.edge_lists[0].sources.device

    def is_pinned(self) -> bool:
        return False

    def is_metagraph_unibipartite(self) -> bool:
        """Return whether this is a bipartite relation. DGL asks only the result of `get_relation_graph`."""
        return len(self.node_counts) == 2

    def number_of_ntypes(self) -> int:
        return len(self.node_counts)

    def number_of_etypes(self) -> int:
        return len(self.edge_lists)

    def num_nodes(self, node_type_id: int) -> int:
        return self.node_counts[node_type_id]

    def num_edges(self, edge_type_id: int) -> int:
        return self.edge_lists[edge_type_id].sources.shape[0]

    def get_relation_graph(self, edge_type_id: int) -> DeviceIndex:
        edges = self.edge_lists[edge_type_id]
        source_type_id, destination_type_id = self.metagraph.find_edge(edge_type_id)
        if source_type_id == destination_type_id:
            _, metagraph = get_empty_relation_graph(("nodes", "edges", "nodes"))
            return DeviceIndex(metagraph, [edges.source_count], [edges])
        _, metagraph = get_empty_relation_graph(("sources", "edges", "destinations"))
        return DeviceIndex(metagraph, [edges.source_count, edges.destination_count], [edges])

    def asobject(self) -> NoReturn:
        """Raise an NtbenchError. DGL calls this to convert an argument of a C++ function."""
        raise_unsupported("This function", self.device)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or name == "edge_lists":  # `copy` and `pickle` look up attributes on an empty object.
            raise AttributeError(name)
        raise_unsupported(f"The graph operation '{name}'", self.device)


def raise_unsupported(operation: str, device: torch.device) -> NoReturn:
    """Raise the error for a DGL `operation` that a device graph does not supply."""
    raise NtbenchError(
        f"{operation} of DGL is not available for a graph on the device '{device}'. Apply it to `graph.cpu()` and move "
        "the result with `.to(graph.device)`, or use --device cpu."
    )
