"""The CPU kernels of `BatchNormReLU` and `BatchNormMLP`.

Matrices are C-contiguous, and Numba computes their products with SciPy's BLAS. `affine` is `[scale or shift, width]`,
and `running` and `moments` are `[mean or variance, width]`. The MLP's arrays have a leading layer axis.
`multiplicities` is `[rows]`: the statistics count row i `multiplicities[i]` times. The gradient of a row is the sum
over the copies that it stands for. A `momentum` of 0 selects evaluation mode.

Large batches are limited by memory bandwidth. The MLP therefore processes tiles of rows that stay in the cache, and
recomputes its hidden layer in the backward pass.
"""

import numpy as np
from numba import njit

EPS = 1e-5
_TILE_ROWS = 256

# The rows of a `transform`, which is [5, width] and maps x to (x - mean) * scale + shift.
_MEAN = 0
_SCALE = 1
_SHIFT = 2
_INVERSE_STD = 3
_ROW_WEIGHT = 4  # the weight of one row in the mean and variance, which is 0 if they are the running ones

type Projections = tuple[np.ndarray, np.ndarray]  # each layer's input to its normalization


@njit(cache=True, nogil=True)
def _write_moments(x: np.ndarray, multiplicities: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> int:
    """Write the mean and biased variance of each column, and return the total count. float32 requires two passes."""
    row_count, width = x.shape
    total_count = multiplicities.sum()
    mean[:] = 0
    variance[:] = 0
    # Summing differences from the first row gives equal rows a variance of exactly 0.
    for row in range(row_count):
        weight = x.dtype.type(multiplicities[row])
        for column in range(width):
            mean[column] += weight * (x[row, column] - x[0, column])
    for column in range(width):
        mean[column] = mean[column] / total_count + x[0, column]
    for row in range(row_count):
        weight = x.dtype.type(multiplicities[row])
        for column in range(width):
            centered = x[row, column] - mean[column]
            variance[column] += weight * centered * centered
    for column in range(width):
        variance[column] /= total_count
    return total_count


@njit(cache=True, nogil=True)
def _merge_moments(means: np.ndarray, variances: np.ndarray, counts: np.ndarray, moments: np.ndarray) -> int:
    """Write the `moments` of a batch from those of its tiles, by the law of total variance. Return the total count."""
    total_count = _write_moments(means, counts, moments[0], moments[1])
    for tile in range(len(counts)):
        weight = counts[tile] / total_count
        for column in range(moments.shape[1]):
            moments[1, column] += weight * variances[tile, column]
    return total_count


@njit(cache=True, nogil=True)
def _write_transform(
    moments: np.ndarray,
    total_count: int,
    affine: np.ndarray,
    running: np.ndarray,
    momentum: float,
    transform: np.ndarray,
) -> None:
    """Write the `transform` of a batch with these `moments`, and update `running`."""
    uses_batch_moments = momentum > 0 and not moments[1].max() < EPS  # unlike `>=`, true for NaN
    selected = moments if uses_batch_moments else running
    for column in range(affine.shape[1]):
        inverse_std = 1 / np.sqrt(selected[1, column] + EPS)
        transform[_MEAN, column] = selected[0, column]
        transform[_SCALE, column] = affine[0, column] * inverse_std
        transform[_SHIFT, column] = affine[1, column]
        transform[_INVERSE_STD, column] = inverse_std
        transform[_ROW_WEIGHT, column] = 1 / total_count if uses_batch_moments else 0
        if uses_batch_moments:
            for moment in range(2):
                # This form is exact at a momentum of 1.
                running[moment, column] = (1 - momentum) * running[moment, column] + momentum * moments[moment, column]


@njit(cache=True, nogil=True)
def _apply_transform_relu(x: np.ndarray, transform: np.ndarray, out: np.ndarray) -> None:
    zero = x.dtype.type(0)
    for row in range(x.shape[0]):
        for column in range(x.shape[1]):
            centered = x[row, column] - transform[_MEAN, column]
            value = centered * transform[_SCALE, column] + transform[_SHIFT, column]
            out[row, column] = zero if value <= zero else value  # `<=` propagates NaN


@njit(cache=True, inline="always")
def _mask_grad(grad: float, centered: float, transform: np.ndarray, column: int) -> float:
    """Return the gradient before the ReLU. The condition rounds exactly as in `_apply_transform_relu`."""
    zero = transform.dtype.type(0)
    return grad if centered * transform[_SCALE, column] + transform[_SHIFT, column] > zero else zero


@njit(cache=True, nogil=True)
def _add_affine_grad(grad_output: np.ndarray, x: np.ndarray, transform: np.ndarray, grad_affine: np.ndarray) -> None:
    """Add the contribution of these rows to `grad_affine`."""
    row_count, width = x.shape
    grad_scale = np.zeros(width, x.dtype)
    grad_shift = np.zeros(width, x.dtype)
    for row in range(row_count):
        for column in range(width):
            centered = x[row, column] - transform[_MEAN, column]
            grad = _mask_grad(grad_output[row, column], centered, transform, column)
            grad_scale[column] += grad * centered
            grad_shift[column] += grad
    for column in range(width):
        grad_affine[0, column] += grad_scale[column] * transform[_INVERSE_STD, column]
        grad_affine[1, column] += grad_shift[column]


@njit(cache=True, nogil=True)
def _write_input_grad(
    grad_output: np.ndarray,
    x: np.ndarray,
    transform: np.ndarray,
    multiplicities: np.ndarray,
    grad_affine: np.ndarray,
    grad_x: np.ndarray,
) -> None:
    """Write the gradient of these rows of `x`. `grad_affine` is that of the whole batch."""
    row_count, width = x.shape
    # The two terms are the gradient through the batch's mean and variance.
    mean_term = np.empty(width, x.dtype)
    variance_term = np.empty(width, x.dtype)
    for column in range(width):
        row_weight = transform[_ROW_WEIGHT, column]
        mean_term[column] = row_weight * grad_affine[1, column]
        variance_term[column] = row_weight * grad_affine[0, column] * transform[_INVERSE_STD, column]
    for row in range(row_count):
        weight = x.dtype.type(multiplicities[row])
        for column in range(width):
            centered = x[row, column] - transform[_MEAN, column]
            grad = _mask_grad(grad_output[row, column], centered, transform, column)
            grad -= weight * (mean_term[column] + centered * variance_term[column])
            grad_x[row, column] = grad * transform[_SCALE, column]


@njit(cache=True, nogil=True)
def batch_norm_relu_forward(
    x: np.ndarray, affine: np.ndarray, running: np.ndarray, momentum: float, multiplicities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the output of `BatchNormReLU` and its `transform`, and update `running`."""
    moments = np.empty_like(running)
    total_count = _write_moments(x, multiplicities, moments[0], moments[1]) if momentum else 0
    transform = np.empty((5, x.shape[1]), x.dtype)
    _write_transform(moments, total_count, affine, running, momentum, transform)
    out = np.empty_like(x)
    _apply_transform_relu(x, transform, out)
    return out, transform


@njit(cache=True, nogil=True)
def batch_norm_relu_backward(
    grad_output: np.ndarray, x: np.ndarray, multiplicities: np.ndarray, transform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradients of `x` and `affine`."""
    grad_affine = np.zeros((2, x.shape[1]), x.dtype)
    _add_affine_grad(grad_output, x, transform, grad_affine)
    grad_x = np.empty_like(x)
    _write_input_grad(grad_output, x, transform, multiplicities, grad_affine, grad_x)
    return grad_x, grad_affine


@njit(cache=True, nogil=True)
def _compute_layer_input(
    layer: int, x: np.ndarray, first_projection: np.ndarray, transforms: np.ndarray, buffer: np.ndarray
) -> np.ndarray:
    """Return one tile of the input of `layer`. That of the second layer is computed in `buffer`."""
    if layer == 0:
        return x
    hidden = buffer[: len(x)]
    _apply_transform_relu(first_projection, transforms[0], hidden)
    return hidden


@njit(cache=True, nogil=True)
def mlp_forward(
    x: np.ndarray,
    weights: np.ndarray,
    affine: np.ndarray,
    running: np.ndarray,
    momentum: float,
    multiplicities: np.ndarray,
) -> tuple[np.ndarray, Projections, np.ndarray]:
    """Return the output of `BatchNormMLP`, and each layer's projection and transform. Update `running`."""
    row_count, width = x.shape
    projections = np.empty_like(x), np.empty_like(x)
    transforms = np.empty((2, 5, width), x.dtype)
    hidden_buffer = np.empty((_TILE_ROWS, width), x.dtype)
    tile_starts = range(0, row_count, _TILE_ROWS)
    means = np.empty((len(tile_starts), width), x.dtype)
    variances = np.empty_like(means)
    counts = np.empty(len(tile_starts), np.int64)
    moments = np.empty((2, width), x.dtype)
    for layer in range(2):
        for tile, start in enumerate(tile_starts):
            rows = slice(start, start + _TILE_ROWS)
            layer_input = _compute_layer_input(layer, x[rows], projections[0][rows], transforms, hidden_buffer)
            projection = projections[layer][rows]
            np.dot(layer_input, weights[layer], projection)
            if momentum:
                counts[tile] = _write_moments(projection, multiplicities[rows], means[tile], variances[tile])
        total_count = _merge_moments(means, variances, counts, moments) if momentum else 0
        _write_transform(moments, total_count, affine[layer], running[layer], momentum, transforms[layer])
    out = np.empty_like(x)
    _apply_transform_relu(projections[1], transforms[1], out)
    return out, projections, transforms


@njit(cache=True, nogil=True)
def mlp_backward(
    grad_output: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    multiplicities: np.ndarray,
    projections: Projections,
    transforms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradients of `x`, `weights` and `affine`."""
    row_count, width = x.shape
    grad_input = np.empty_like(x)  # of the second layer, and then of the first
    grad_weights = np.zeros_like(weights)
    grad_affine = np.zeros((2, 2, width), x.dtype)
    hidden_buffer = np.empty((_TILE_ROWS, width), x.dtype)
    grad_buffer = np.empty_like(hidden_buffer)
    tile_grad_weight = np.empty((width, width), x.dtype)
    _add_affine_grad(grad_output, projections[1], transforms[1], grad_affine[1])
    for layer in range(1, -1, -1):
        grad_layer_output = grad_output if layer == 1 else grad_input
        grad_weight = grad_weights[layer]
        for start in range(0, row_count, _TILE_ROWS):
            rows = slice(start, start + _TILE_ROWS)
            projection = projections[layer][rows]
            grad = grad_buffer[: len(projection)]
            _write_input_grad(
                grad_layer_output[rows], projection, transforms[layer], multiplicities[rows], grad_affine[layer], grad
            )
            layer_input = _compute_layer_input(layer, x[rows], projections[0][rows], transforms, hidden_buffer)
            np.dot(layer_input.T, grad, tile_grad_weight)
            for row in range(width):
                for column in range(width):
                    grad_weight[row, column] += tile_grad_weight[row, column]
            np.dot(grad, weights[layer].T, grad_input[rows])
            if layer == 1:
                _add_affine_grad(grad_input[rows], projections[0][rows], transforms[0], grad_affine[0])
    return grad_input, grad_weights, grad_affine
