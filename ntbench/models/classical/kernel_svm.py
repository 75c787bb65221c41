"""A support vector machine whose kernel is the dot product of sparse feature vectors, one per item.

A fit consists of several scalar problems: one per pair of classes (one-vs-one), or else one per target column.
It stores these arrays:

    coding      the target encoding
    support     [support] the items with a nonzero dual coefficient in any problem
    duals       [problems, support] the dual coefficients
    intercepts  [problems]
    pairs       [problems, 2] the negative and the positive class of each problem (classification only)
    trained     the classes that have a training item (classification only)
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import LEVEL_PLURALS, Task
from ntbench.errors import TooLargeError
from ntbench.models.classical.evaluation import evaluate_single_epoch
from ntbench.models.classical.kernel_matrices import Normalization, compute_dot_products, extract_kernel
from ntbench.models.core.determinism import limit_all_thread_pools
from ntbench.models.core.model import ALL_TASK_KINDS, ALL_TASK_LEVELS, FitContext, Fitted, Model, Ranges, Weights
from ntbench.models.core.params import ModelParams

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BYTES_PER_PART_ENTRY = 4  # float32
_BYTES_PER_KERNEL_ENTRY = 12  # the training block in float64, and a margin for temporary arrays


class KernelSVMParams(ModelParams):
    """The hyperparameters that all kernel SVMs have."""

    c: Annotated[float, Field(gt=0)] = 10.0
    epsilon: Annotated[float, Field(ge=0)] = 0.1  # the error that regression tolerates, in standard deviations
    normalise: bool = True
    similarity: Literal["cosine", "tanimoto"] = "cosine"  # the normalization that `normalise` applies
    max_kernel_gb: Annotated[float, Field(gt=0)] = 4.0

    @property
    def normalization(self) -> Normalization:
        return self.similarity if self.normalise else "none"


class KernelSVM[ParamsT: KernelSVMParams, ConfigT: Hashable](Model[ParamsT, np.ndarray]):
    """The base class of the graph kernels. A subclass defines the feature vectors, which `ConfigT` configures.

    `prepare` computes the dot products of all items. That leaks no test data, because an entry depends only on its
    two items.
    """

    space: tuple[Ranges, ...] = ("kernel",)
    task_levels = ALL_TASK_LEVELS
    task_kinds = ALL_TASK_KINDS
    reads_attributes = False

    @abstractmethod
    def get_feature_config(self, params: ParamsT) -> ConfigT:
        """Return the hyperparameter values that `compute_features` needs."""

    @abstractmethod
    def compute_features(self, graphs: GraphSet, config: ConfigT) -> Sequence[Iterable[csr_array]]:
        """Return, for each part of the kernel, a lazy iterable of float32 matrices `[items, features]`.

        Every item must have a nonzero feature in every part.
        """

    def structure(self, params: ParamsT) -> tuple[ConfigT, float]:
        return self.get_feature_config(params), params.max_kernel_gb

    def prepare(self, graphs: GraphSet, structure: tuple[ConfigT, float]) -> np.ndarray:
        config, max_kernel_gb = structure
        parts = self.compute_features(graphs, config)
        gigabytes = graphs.num_items**2 * (_BYTES_PER_KERNEL_ENTRY + len(parts) * _BYTES_PER_PART_ENTRY) / 1e9
        if gigabytes > max_kernel_gb:
            raise TooLargeError(
                f"The kernel matrix of {graphs.num_items:,} {LEVEL_PLURALS[graphs.level]} would take about "
                f"{gigabytes:.2g} GB, but max_kernel_gb is {max_kernel_gb:g}. Raise it if every worker has the memory."
            )
        return compute_dot_products(parts, graphs.num_items)

    def fit(
        self, prepared: np.ndarray, params: ParamsT, context: FitContext, on_epoch: Callable[[Epoch], None]
    ) -> Fitted:
        """Fit one SVM per problem, deterministically, and report the result as a single epoch."""
        task = context.task
        train_items = context.train.items
        target_encoding = task.fit_target_encoding(context.train.targets, context.validation.targets)
        encoded_targets = task.encode_targets(context.train.targets, target_encoding)
        weights = {"coding": target_encoding}
        if task.classes:
            classes = np.unique(encoded_targets)
            pairs = np.array(list(combinations(classes, 2)), np.int64).reshape(-1, 2)
            problem_targets = _build_one_vs_one_targets(encoded_targets, pairs)
            weights |= {"pairs": pairs, "trained": classes}
        else:
            problem_targets = encoded_targets.T

        duals, intercepts = _fit_problems(prepared, train_items, problem_targets, params, task)
        is_support = duals.any(axis=0)
        weights |= {"support": train_items[is_support], "duals": duals[:, is_support], "intercepts": intercepts}
        on_epoch(evaluate_single_epoch(context, target_encoding, partial(_compute_outputs, prepared, params, weights)))
        return Fitted(weights, epoch=1, parameters=int(np.count_nonzero(duals)) + len(intercepts))

    def predict(
        self, prepared: np.ndarray, params: ParamsT, weights: Weights, task: Task, items: np.ndarray
    ) -> np.ndarray:
        return task.decode_outputs(_compute_outputs(prepared, params, weights, items), weights["coding"])


def _build_one_vs_one_targets(classes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return `[pairs, items]`: 0 for an item of the pair's first class, 1 for its second, and NaN for any other."""
    targets = np.full((len(pairs), len(classes)), np.nan)
    targets[classes == pairs[:, :1]] = 0
    targets[classes == pairs[:, 1:]] = 1
    return targets


def _fit_problems(
    dot_products: np.ndarray, items: np.ndarray, problem_targets: np.ndarray, params: KernelSVMParams, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    """Fit one SVM per row of `problem_targets`, on the `items` that are not NaN in it.

    Return the dual coefficients `[problems, items]` and the intercepts `[problems]`.
    """
    c = params.c
    if not params.normalise:
        # This equals scaling the kernel to a mean diagonal of 1, so one range of `c` suits both values of `normalise`.
        c /= float(dot_products[:, items, items].mean(dtype=np.float64))
    duals = np.zeros(problem_targets.shape)
    intercepts = np.zeros(len(problem_targets))
    for problem, targets in enumerate(problem_targets):
        positions = np.flatnonzero(~np.isnan(targets))
        kernel = extract_kernel(dot_products, items[positions], items[positions], params.normalization)
        duals[problem, positions], intercepts[problem] = _fit_svm(kernel, targets[positions], c, params.epsilon, task)
    return duals, intercepts


def _fit_svm(kernel: np.ndarray, targets: np.ndarray, c: float, epsilon: float, task: Task) -> tuple[np.ndarray, float]:
    """Return the dual coefficient of each item, and the intercept."""
    from sklearn.svm import SVC, SVR

    is_regression = task.kind == "regression"
    duals = np.zeros(len(targets))
    if len(np.unique(targets)) < 2:  # a constant prediction: the standardized mean, or the margin of the only label
        if is_regression:
            return duals, 0.0
        return duals, 1.0 if targets.any() else -1.0
    if is_regression:
        svm = SVR(C=c, epsilon=epsilon, kernel="precomputed")
    else:
        svm = SVC(C=c, kernel="precomputed", random_state=0)
    svm.fit(kernel, targets)
    duals[svm.support_] = svm.dual_coef_[0]
    return duals, svm.intercept_[0]


def _compute_outputs(dot_products: np.ndarray, params: KernelSVMParams, weights: Weights, items: np.ndarray) -> Tensor:
    """Return the class scores `[items, classes]` in classification, and otherwise the margins `[items, columns]`."""
    with limit_all_thread_pools():
        kernel = extract_kernel(dot_products, items, weights["support"], params.normalization)
        margins = kernel @ weights["duals"].T + weights["intercepts"]
        outputs = _count_votes(margins, weights) if "pairs" in weights else margins
    return torch.from_numpy(outputs)


def _count_votes(margins: np.ndarray, weights: Weights) -> np.ndarray:
    """Convert the one-vs-one `margins` to votes `[items, classes]`, with ties broken as in scikit-learn's `SVC`."""
    class_count = len(weights["coding"])
    negative_class, positive_class = np.eye(class_count)[weights["pairs"].T]  # one-hot, each [pairs, classes]
    votes = (margins > 0) @ positive_class + (margins <= 0) @ negative_class
    votes[:, weights["trained"]] += 1  # so that a class without a training item is never predicted
    margin_sums = margins @ (positive_class - negative_class)
    tie_breakers = margin_sums / (3 * (1 + abs(margin_sums)))  # in (-1/3, 1/3), so they cannot outweigh a vote
    return votes + tie_breakers
