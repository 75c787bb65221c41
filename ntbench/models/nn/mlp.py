"""The input encoders, MLPs and activations that a model and its baseline share."""

from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from ntbench.data.graphs.encoding import FeatureEncoding
from ntbench.models.core.determinism import limit_blas_threads
from ntbench.models.core.params import Norm
from ntbench.models.nn import layer_norm_numba, ops
from ntbench.models.nn.array_function import Backward, apply_array_function
from ntbench.models.nn.batch_norm import BatchNormMLP, BatchNormReLU
from ntbench.models.nn.hooks import has_hooks


def build_level_mlp(width: int, norm: Norm) -> nn.Module:
    """Build MLP_i of Equation 5: two layers, each a linear map, normalization and ReLU."""
    return BatchNormMLP(width) if norm == "batch" else build_rowwise_mlp(width, width, norm)


def build_rowwise_mlp(input_size: int, width: int, norm: Norm) -> nn.Sequential:
    """Build a two-layer MLP that maps each row independently: any `norm` but "none" selects `nn.LayerNorm`."""
    mlp = nn.Sequential()
    for in_features in (input_size, width):
        mlp.append(nn.Linear(in_features, width))
        if norm != "none":
            mlp.append(nn.LayerNorm(width))
        mlp.append(nn.ReLU())
    return mlp


def build_activation(width: int, norm: Norm) -> nn.Module:
    """Build the normalization that `norm` selects, followed by ReLU."""
    if norm == "batch":
        return BatchNormReLU(width)
    if norm == "layer":
        return nn.Sequential(nn.LayerNorm(width), nn.ReLU())
    return nn.ReLU()


class InputEncoder(nn.Module):
    """Apply `encoding` to feature rows, and append `random_ids` standard normal values, redrawn in every pass."""

    def __init__(self, encoding: FeatureEncoding, random_ids: int = 0) -> None:
        super().__init__()
        self.encoding = encoding
        self.random_ids = random_ids
        self.size = encoding.size + random_ids
        # The module has no parameters, so this empty buffer tracks its device and dtype.
        self.tensor_template = nn.Buffer(torch.empty(0), persistent=False)

    def forward(self, categories: Tensor, attributes: Tensor) -> Tensor:
        """Map `categories` and `attributes`, each `[labels, columns]`, to `[labels, size]`."""
        x = torch.from_numpy(self.encoding(categories.numpy(), attributes.numpy()))
        if self.random_ids:
            x = torch.cat([x, torch.randn(len(x), self.random_ids)], dim=1)
        return x.to(self.tensor_template, non_blocking=True)

    def apply_mlp(
        self, mlp: nn.Sequential, table: Sequence[Tensor], before: Sequence[Tensor] = (), after: Sequence[Tensor] = ()
    ) -> Tensor:
        """Return `mlp` of the concatenation of `before`, the encoded rows of `table` and `after`.

        `table` is `(categories, attributes)`, or in a padded batch `(encoded_rows,)`. If the encoded rows would be wide
        and sparse, the first layer sums weight columns, and they are never built.
        """
        is_encoded = len(table) == 1
        sparse = None if is_encoded else self.encoding.encode_sparse(*(columns.numpy() for columns in table))
        if sparse is None:
            x = table[0].to(self.tensor_template) if is_encoded else InputEncoder.forward(self, *table)
            return self._apply_dense_mlp(mlp, torch.cat([*before, x, *after], dim=1) if before or after else x)

        first_layer, *other_layers = mlp
        linear = cast(nn.Linear, first_layer)
        row_count = len(table[0])
        dense_blocks = [*before, torch.from_numpy(sparse.dense), torch.randn(row_count, self.random_ids), *after]
        x_dense = torch.cat([block.to(self.tensor_template, non_blocking=True) for block in dense_blocks], dim=1)

        # One gather selects the weights of all inputs that the batch uses, so its gradient is one matrix.
        sparse_start = sum(block.shape[1] for block in before)
        sparse_stop = sparse_start + self.encoding.size - sparse.dense.shape[1]
        dense_inputs = np.r_[:sparse_start, sparse_stop : linear.in_features]
        is_used = np.bincount(sparse.inputs) > 0
        used_inputs = torch.from_numpy(np.r_[dense_inputs, sparse_start + np.flatnonzero(is_used)])
        weight = linear.weight.index_select(1, used_inputs.to(linear.weight.device, non_blocking=True))
        positions = torch.from_numpy(len(dense_inputs) + (np.cumsum(is_used) - 1)[sparse.inputs])

        x = ops.scatter_sum(weight.T.contiguous(), positions, torch.from_numpy(sparse.rows), row_count) + linear.bias
        if len(dense_inputs):
            x = x + nn.functional.linear(x_dense, weight[:, : len(dense_inputs)])
        for layer in other_layers:
            x = layer(x)
        return x

    def _apply_dense_mlp(self, mlp: nn.Sequential, x: Tensor) -> Tensor:
        return mlp(x)


class InputMLP(InputEncoder):
    """MLP_0 of Equation 5, applied to the distinct labels of a batch.

    It normalizes each row independently, so embedding a label once equals embedding it at every node.
    """

    def __init__(self, encoding: FeatureEncoding, width: int, norm: Norm, random_ids: int = 0) -> None:
        super().__init__(encoding, random_ids)
        self.mlp = build_rowwise_mlp(self.size, width, norm)

    def forward(self, *table: Tensor) -> Tensor:
        """Map a `table`, as `apply_mlp` takes it, to `[labels, width]`."""
        return self.apply_mlp(self.mlp, table)

    def _apply_dense_mlp(self, mlp: nn.Sequential, x: Tensor) -> Tensor:
        if not (ops.has_kernels(x) and _is_fusible(mlp)):
            return mlp(x)
        first_linear, first_norm, _, second_linear, second_norm, _ = mlp
        modules: list[Any] = [first_linear, first_norm, second_linear, second_norm]
        parameters = [parameter for module in modules for parameter in (module.weight, module.bias)]
        return apply_array_function(partial(_apply_layer_norm_mlp, x.numpy()), *parameters)


def _is_fusible(mlp: nn.Sequential) -> bool:
    """Return whether `_apply_layer_norm_mlp` computes `mlp`, without skipping a hook or a replaced module."""
    module_types = [type(module) for module in mlp]
    return module_types == [nn.Linear, nn.LayerNorm, nn.ReLU] * 2 and not any(map(has_hooks, [mlp, *mlp]))


def _apply_layer_norm_mlp(x: np.ndarray, *parameters: np.ndarray) -> tuple[np.ndarray, Backward]:
    """Apply two layers to the constant `x`. Each has four `parameters`: a weight, a bias, a scale and a shift."""
    first_layer = parameters[:4]
    second_layer = parameters[4:]
    with limit_blas_threads():
        hidden, *first_state = layer_norm_numba.layer_forward(x, *first_layer)
        out, *second_state = layer_norm_numba.layer_forward(hidden, *second_layer)

    def backward(grad_output: np.ndarray) -> list[np.ndarray]:
        with limit_blas_threads():
            grad, *second_grads = layer_norm_numba.layer_backward(grad_output, hidden, *second_layer[2:], *second_state)
            _, *first_grads = layer_norm_numba.layer_backward(grad @ second_layer[0], x, *first_layer[2:], *first_state)
        return first_grads + second_grads

    return out, backward
