"""The checks of a single backbone layer, on one level of a DAG."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, NodeData, build_heterograph
from ntbench.models.checks.gradients import (
    find_gradient_violations,
    get_trainable_parameters,
    randomize_zero_parameters,
)
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.factory import requires_edge_features
from ntbench.trees.batch import get_level_relation

# The sample level: for each parent, the source indices of its children.
_CHILDREN = [[0], [1], [0, 2], [3, 3], [1, 4, 5], [0, 2, 4, 6]]
_CHILD_COUNTS = np.array([len(children) for children in _CHILDREN])
_SOURCE_COUNT = 7

_X_DST_SAMPLE_COUNT = 4
_RELATIVE_TOLERANCE = 1e-5


def find_layer_violations(backbone: Backbone, layer: nn.Module, width: int) -> list[str]:
    """Check that `layer` has correct gradients, and that the output of every parent depends on its `x_dst`."""
    x_src = torch.randn(_SOURCE_COUNT, width, requires_grad=True)
    x_dst = torch.randn(len(_CHILDREN), width, requires_grad=True)
    block = backbone.prepare_block(_build_sample_level(), x_dst.device)
    randomize_zero_parameters(layer).eval()
    edge_arguments = [torch.randn(block.num_edges(), width)] if requires_edge_features(layer) else []

    def apply_layer(x_dst: Tensor) -> Tensor:
        output = layer(block.local_var(), (backbone.build_source_features(x_src, x_dst), x_dst), *edge_arguments)
        return backbone.reshape_output(output, x_dst)

    inputs = {"x_src (the children's embeddings)": x_src, "x_dst (the parents' embeddings)": x_dst}
    violations = find_gradient_violations(partial(apply_layer, x_dst), inputs | get_trainable_parameters(layer))
    ignores_x_dst = _get_constant_row_mask(apply_layer, x_dst)
    if ignores_x_dst.any():
        violations.append(_format_ignored_x_dst(_CHILD_COUNTS[ignores_x_dst], backbone))
    return violations


def _build_sample_level() -> DGLGraph:
    relation = get_level_relation(1)
    source_type, _, destination_type = relation
    nodes: dict[str, NodeData] = {source_type: (_SOURCE_COUNT, {}), destination_type: (len(_CHILDREN), {})}
    sources = np.concatenate(_CHILDREN)
    destinations = np.arange(len(_CHILDREN)).repeat(_CHILD_COUNTS)
    return build_heterograph(nodes, {relation: (sources, destinations, {})})


@torch.no_grad()
def _get_constant_row_mask(apply_layer: Callable[[Tensor], Tensor], x_dst: Tensor) -> np.ndarray:
    """Return which output rows stay the same when `x_dst` is replaced by random values."""
    outputs = torch.stack([apply_layer(torch.randn_like(x_dst)) for _ in range(_X_DST_SAMPLE_COUNT)])
    row_changes = (outputs - outputs[0]).abs().amax(dim=(0, 2))
    return (row_changes <= _RELATIVE_TOLERANCE * outputs.abs().max()).numpy()


def _format_ignored_x_dst(child_counts: np.ndarray, backbone: Backbone) -> str:
    """Return the message for a layer that ignores `x_dst` at the parents that have `child_counts` children."""
    # An attention layer uses `x_dst` only to weight the children, which has no effect on a single child.
    only_with_few_children = child_counts.min() == 1 and child_counts.max() < _CHILD_COUNTS.max()
    node = "a node with one child" if only_with_few_children else "a node"
    alternative = "" if backbone.self_loops else ", or register with `self_loops=True`"
    return (
        f"A node's own label does not reach its output: the layer ignores x_dst of {node}. In a tree, that label "
        f"enters nowhere else. Add x_dst to the output, as `residual=True` does in DGL's layers{alternative}."
    )
