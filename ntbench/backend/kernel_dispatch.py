"""The replacement of DGL's sparse primitives by functions that also accept device graphs.

All of `dgl.ops`, `update_all`, `apply_edges` and the readouts go through the few internal functions that are wrapped
here. On an ordinary graph, or on a tensor whose device DGL supports, a wrapper calls DGL's own function.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ntbench.backend.device_graph import TOTAL_SIZE_ATTRIBUTE, call_on_cpu, move_graph
from ntbench.backend.device_index import DeviceIndex, EdgeList
from ntbench.backend.library import DGLGraph, dgl, dgl_supports_device, is_all


class SparseKernels(NamedTuple):
    """Differentiable implementations of DGL's primitives in torch. `ntbench.models.nn.sparse` documents them."""

    gspmm: Callable[..., Tensor]
    gsddmm: Callable[..., Tensor]
    edge_softmax: Callable[[EdgeList, Tensor], Tensor]
    reduce_segments: Callable[[str, Tensor, Tensor], Tensor]
    repeat_segments: Callable[[Tensor, Tensor, int], Tensor]
    gather: Callable[[Tensor, Tensor], Tensor]
    segment_mm: Callable[[Tensor, Tensor, Tensor], Tensor]
    gather_mm: Callable[[Tensor, Tensor, Tensor | None, Tensor | None], Tensor]


def install_kernels(kernels: SparseKernels) -> None:
    """Make DGL call `kernels` where its own kernels cannot run, and let `graph.to` reach every device."""

    def run_gspmm(index: DeviceIndex, *args: Any) -> Tensor:
        return kernels.gspmm(index.edge_lists[0], *args)

    def run_gsddmm(index: DeviceIndex, *args: Any) -> Tensor:
        return kernels.gsddmm(index.edge_lists[0], *args)

    def run_edge_softmax(index: DeviceIndex, logits: Tensor, eids: Any, norm_by: str) -> Tensor:
        edges = index.edge_lists[0]
        if not is_all(eids):
            edges = edges._replace(sources=edges.sources[eids], destinations=edges.destinations[eids])
        if norm_by == "src":
            edges = EdgeList(edges.destinations, edges.sources, edges.destination_count, edges.source_count)
        return kernels.edge_softmax(edges, logits)

    def run_repeat(x: Tensor, sizes: Tensor, dim: int) -> Tensor:
        return kernels.repeat_segments(x, sizes, getattr(sizes, TOTAL_SIZE_ATTRIBUTE))

    def run_gather(x: Tensor, index: Tensor) -> Tensor:
        return kernels.gather(x, index.long())

    def run_move(graph: DGLGraph, device: torch.device | str, **kwargs: Any) -> DGLGraph:
        return move_graph(graph, device)

    _wrap(import_module("dgl.ops.spmm"), "gspmm_internal", _has_device_index, run_gspmm)
    _wrap(import_module("dgl.ops.sddmm"), "gsddmm_internal", _has_device_index, run_gsddmm)
    _wrap(import_module("dgl.ops.edge_softmax"), "edge_softmax_internal", _has_device_index, run_edge_softmax)
    _wrap(dgl.backend, "segment_reduce", lambda op, x, offsets: _lacks_kernels(x), kernels.reduce_segments)
    _wrap(dgl.backend, "segment_mm", lambda x, *args: _lacks_kernels(x), kernels.segment_mm)
    _wrap(dgl.backend, "gather_mm", lambda x, *args: _lacks_kernels(x), kernels.gather_mm)
    _wrap(dgl.backend, "repeat", _has_batch_sizes, run_repeat)
    # User-defined functions read their rows with this. The gradient of torch's own gather is a sum in arbitrary order.
    _wrap(dgl.backend, "gather_row", lambda x, index: x.requires_grad and _lacks_kernels(x), run_gather)
    _wrap(DGLGraph, "to", _is_unsupported_move, run_move)
    # `EdgeWeightNorm` reverses its graph, and several layers with edge weights use it.
    graph_conv = import_module("dgl.nn.pytorch.conv.graphconv")
    vars(graph_conv)["reverse"] = call_on_cpu(graph_conv.reverse)


def _wrap(owner: object, name: str, applies: Callable[..., bool], replacement: Callable[..., Any]) -> None:
    """Make the function `name` of `owner` call `replacement` for the arguments for which `applies` returns True."""
    original = getattr(owner, name)

    @wraps(original)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        function = replacement if applies(*args, **kwargs) else original
        return function(*args, **kwargs)

    setattr(owner, name, dispatch)


def _has_device_index(index: object, *args: Any, **kwargs: Any) -> bool:
    return type(index) is DeviceIndex


def _has_batch_sizes(x: Tensor, sizes: object, dim: int) -> bool:
    return dim == 0 and hasattr(sizes, TOTAL_SIZE_ATTRIBUTE)


def _is_unsupported_move(graph: DGLGraph, device: torch.device | str | None, **kwargs: Any) -> bool:
    return device is not None and not dgl_supports_device(torch.device(device))


def _lacks_kernels(x: Tensor) -> bool:
    return not dgl_supports_device(x.device)
