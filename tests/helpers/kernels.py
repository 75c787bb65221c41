"""The kernel matrices of the kernel SVMs."""

from ntbench.models.core.preprocessing import preprocess
from ntbench.models.plugins.registry import find_model


def compute_kernel_matrix(model_name, data, **params):
    """Return the unnormalized matrix of a kernel that has one part."""
    (matrix,) = compute_kernel_parts(model_name, data, **params)
    return matrix


def compute_kernel_parts(model_name, data, **params):
    model = find_model(model_name)
    return preprocess(model, data, model.Params(**params))
