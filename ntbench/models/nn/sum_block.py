"""The graph on which the stock `GINConv` and `GINEConv` get the same kernels as DAG-MLP."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import nn

from ntbench.backend import DGLGraph, dgl
from ntbench.models.nn.messages import sum_messages


def is_sum_layer(layer: nn.Module) -> bool:
    """Return whether `layer` uses only the part of `DGLGraph` that `SumBlock` implements."""
    return type(layer) is dgl.nn.GINEConv or (type(layer) is dgl.nn.GINConv and layer._aggregator_type == "sum")


class SumBlock:
    """A view of the bipartite `block` for one call of a layer that satisfies `is_sum_layer`.

    DGL would validate every assignment and convert the graph to two further sparse formats, which takes longer than
    the sums of a small batch. The edge features may be `IndexedRows`.
    """

    def __init__(self, block: DGLGraph) -> None:
        self._block = block
        self.srcdata: dict[str, Any] = {}
        self.dstdata: dict[str, Any] = {}
        self.edata: dict[str, Any] = {}

    def local_scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def update_all(self, message_func: object, reduce_func: Any) -> None:
        """Sum the messages of `GINEConv` if the layer has assigned edge features, and otherwise those of `GINConv`."""
        (x_src,) = self.srcdata.values()
        (x_edge,) = self.edata.values() or [None]
        self.dstdata[reduce_func.out_field] = sum_messages(self._block, x_src, x_edge)
