"""The import of DGL, and what its build and its layers support."""

from functools import cache

import torch

from ntbench.errors import NtbenchError
from ntbench.utils.deferred_package import defer_package

try:
    # DGL needs only `dgl.data.utils`. The datasets in `dgl.data` import pandas and more of SciPy.
    with defer_package("dgl.data"):
        import dgl
    from dgl import DGLGraph, heterograph_index
    from dgl._ffi.object_generic import ObjectGeneric, convert_to_object
    from dgl.base import is_all
    from dgl.frame import Column, Frame, Scheme
    from dgl.heterograph import DGLBlock
    from dgl.nn import GINConv, HeteroGraphConv
except Exception as error:
    # The import hook adds a note if the error comes from a DGL that was installed separately.
    _remedies = getattr(error, "__notes__", ["Reinstall ntbench, which includes DGL; see docs/install.md."])
    raise NtbenchError(f"DGL does not load ({error}). {' '.join(_remedies)}") from error

__all__ = [
    "Column",
    "DGLBlock",
    "DGLGraph",
    "Frame",
    "GINConv",
    "HeteroGraphConv",
    "ObjectGeneric",
    "Scheme",
    "convert_to_object",
    "dgl",
    "heterograph_index",
    "is_all",
]


@cache
def dgl_has_cuda() -> bool:
    """Return whether DGL has its own CUDA kernels. Its wheels on PyPI are built for the CPU only."""
    return bool(dgl.ndarray.gpu(0).exist)


def dgl_supports_device(device: torch.device) -> bool:
    """Return whether DGL's own graphs and kernels work on `device`."""
    return device.type == "cpu" or (device.type == "cuda" and dgl_has_cuda())


def allow_zero_in_degree(layer: torch.nn.Module) -> None:
    """Make a DGL `layer` accept nodes with in-degree 0, even if it lacks the method `set_allow_zero_in_degree`."""
    if hasattr(layer, "_allow_zero_in_degree"):
        vars(layer)["_allow_zero_in_degree"] = True
