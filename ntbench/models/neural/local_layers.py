"""The check that a layer computes the same function on merged rows as on one row per vertex.

That holds for a *local* layer, whose output for a vertex is a deterministic function of the vertex's input and of the
multiset of inputs on its in-edges. ntbench's batch normalization also qualifies, as it weights rows by multiplicity.

Running a layer on samples cannot prove this, so the check is structural. It accepts only compositions of modules whose
code is known to be local. Types are compared exactly, because a subclass may compute anything.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from ntbench.backend import dgl
from ntbench.models.nn.batch_norm import BatchNormMLP, BatchNormReLU
from ntbench.models.nn.hooks import has_hooks

_LOCAL_LAYER_TYPES: set[type] = {
    dgl.nn.GATConv,
    dgl.nn.GATv2Conv,
    dgl.nn.GINConv,
    dgl.nn.GINEConv,
    dgl.nn.GraphConv,
    dgl.nn.SAGEConv,
}
_ROWWISE_MODULE_TYPES = {
    dgl.nn.pytorch.utils.Identity,
    nn.Dropout,
    nn.ELU,
    nn.GELU,
    nn.Identity,
    nn.LayerNorm,
    nn.LeakyReLU,
    nn.Linear,
    nn.PReLU,
    nn.ReLU,
    nn.Sequential,
    nn.Sigmoid,
    nn.SiLU,
    nn.Tanh,
}
# Multiplicities are known only for the destinations, and these layers apply their submodules to nothing else.
_BATCH_NORM_LAYER_TYPES = {dgl.nn.GINConv, dgl.nn.GINEConv}
_ELEMENTWISE_FUNCTIONS = (
    functional.elu,
    functional.gelu,
    functional.leaky_relu,
    functional.relu,
    functional.silu,
    torch.relu,
    torch.sigmoid,
    torch.tanh,
)

# These types qualify only with some of their options.
_OPTION_CHECKS: dict[type, Callable[[Any], bool]] = {
    dgl.nn.GraphConv: lambda layer: layer._norm in ("none", "right"),  # The others divide by out-degrees.
    dgl.nn.SAGEConv: lambda layer: layer._aggre_type != "lstm",
    nn.Dropout: lambda module: module.p == 0,
    nn.LayerNorm: lambda module: len(module.normalized_shape) == 1,
}


def declare_local[LayerT: type[nn.Module]](layer_type: LayerT) -> LayerT:
    """Declare that the `forward` of a built-in layer is local, provided that its submodules are row-wise."""
    _LOCAL_LAYER_TYPES.add(layer_type)
    return layer_type


def is_local_layer(layer: nn.Module) -> bool:
    """Return True only if `layer` is provably local."""
    _, *submodules = layer.modules()
    submodule_types = set(map(type, submodules))
    if type(layer) in _BATCH_NORM_LAYER_TYPES:
        submodule_types -= {BatchNormMLP, BatchNormReLU}
    return (
        type(layer) in _LOCAL_LAYER_TYPES
        and submodule_types <= _ROWWISE_MODULE_TYPES
        and all(map(_has_local_configuration, layer.modules()))
    )


def _has_local_configuration(module: nn.Module) -> bool:
    """Return whether the options of `module` are local, and no hook or function attribute runs unknown code."""
    if has_hooks(module):
        return False
    if any(callable(value) and value not in _ELEMENTWISE_FUNCTIONS for value in vars(module).values()):
        return False
    check_options = _OPTION_CHECKS.get(type(module))
    return check_options is None or check_options(module)
