"""Special handling of layers from DGL and torch, which the generic networks delegate to this module."""

from torch import Tensor, nn

from ntbench.backend import allow_zero_in_degree, dgl
from ntbench.models.nn.batch_norm import allow_single_rows
from ntbench.models.nn.sparse import install_sparse_kernels

# Every module that builds a network from DGL's layers imports this one, in workers too.
install_sparse_kernels()


def allow_degenerate_inputs(module: nn.Module) -> None:
    """Make all submodules of `module` accept nodes without in-edges, and batches of a single row."""
    for submodule in module.modules():
        allow_zero_in_degree(submodule)
        allow_single_rows(submodule)


def pack_layer_input(layer: nn.Module, x_src: Tensor, x_dst: Tensor) -> Tensor | tuple[Tensor, Tensor]:
    """Return the feature argument for `layer`, which is normally the pair `(x_src, x_dst)`.

    If both are the same tensor, a `GATConv` with one shared projection gets that tensor alone. It would project both
    elements of a pair, so the baseline on graphs would seem slower than it is.
    """
    if x_src is x_dst and type(layer) is dgl.nn.GATConv and hasattr(layer, "fc"):
        return x_dst
    return x_src, x_dst
