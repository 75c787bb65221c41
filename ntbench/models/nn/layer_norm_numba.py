"""The CPU kernels of one layer of `InputMLP`: `nn.Linear`, `nn.LayerNorm` and `nn.ReLU`.

Matrices are C-contiguous. The option "reassoc" lets LLVM vectorize the sums along a row, in a fixed order.
"""

import numpy as np
from numba import njit

EPS = 1e-5  # the default of `nn.LayerNorm`


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_products(first: np.ndarray, second: np.ndarray) -> float:
    total = first.dtype.type(0)
    for column in range(len(first)):
        total += first[column] * second[column]
    return total


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sum_values(values: np.ndarray) -> float:
    total = values.dtype.type(0)
    for column in range(len(values)):
        total += values[column]
    return total


@njit(cache=True, nogil=True)
def layer_forward(
    x: np.ndarray, weight: np.ndarray, bias: np.ndarray, scale: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the output, the rows before `scale` and `shift` are applied, and each row's inverse standard deviation."""
    normalized = np.dot(x, weight.T)
    row_count, width = normalized.shape
    out = np.empty_like(normalized)
    inverse_stds = np.empty(row_count, x.dtype)
    zero = x.dtype.type(0)
    for row in range(row_count):
        values = normalized[row]
        for column in range(width):
            values[column] += bias[column]
        mean = x.dtype.type(_sum_values(values) / width)
        for column in range(width):
            values[column] -= mean
        inverse_std = x.dtype.type(1 / np.sqrt(_sum_products(values, values) / width + EPS))
        inverse_stds[row] = inverse_std
        for column in range(width):
            values[column] *= inverse_std
            value = values[column] * scale[column] + shift[column]
            out[row, column] = zero if value <= zero else value  # `<=` propagates NaN
    return out, normalized, inverse_stds


@njit(cache=True, nogil=True)
def layer_backward(
    grad_output: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    normalized: np.ndarray,
    inverse_stds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradients of the linear map's output, and of `weight`, `bias`, `scale` and `shift`."""
    row_count, width = normalized.shape
    grad_linear = np.empty_like(normalized)
    grad_bias = np.zeros(width, x.dtype)
    grad_scale = np.zeros(width, x.dtype)
    grad_shift = np.zeros(width, x.dtype)
    zero = x.dtype.type(0)
    for row in range(row_count):
        values = normalized[row]
        grads = grad_linear[row]
        for column in range(width):
            grad = grad_output[row, column]
            grads[column] = grad if values[column] * scale[column] + shift[column] > zero else zero
        for column in range(width):
            grad_shift[column] += grads[column]
            grad_scale[column] += grads[column] * values[column]
            grads[column] *= scale[column]
        # The two terms are the gradient through the row's mean and variance.
        mean_term = x.dtype.type(_sum_values(grads) / width)
        variance_term = x.dtype.type(_sum_products(grads, values) / width)
        inverse_std = inverse_stds[row]
        for column in range(width):
            grads[column] = inverse_std * (grads[column] - mean_term - values[column] * variance_term)
            grad_bias[column] += grads[column]
    return grad_linear, np.dot(grad_linear.T, x), grad_bias, grad_scale, grad_shift
