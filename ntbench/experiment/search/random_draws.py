"""Random values of hyperparameters. Each hyperparameter has its own stream, so models that share it draw alike."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from ntbench.experiment.search.space import list_values

_MAX_PERMUTED_VALUE_COUNT = 16


def draw_value(
    name: str, distribution: BaseDistribution, initial_value: Any, trial_number: int, seed: Sequence[int]
) -> Any:
    """Return the value of the hyperparameter `name` in a trial after the first, which has `initial_value`.

    A few discrete values are drawn as consecutive permutations, so each occurs once before any occurs twice.
    """
    stream = [*seed, zlib.crc32(name.encode())]
    values = list_values(distribution)
    is_long_range = isinstance(distribution, IntDistribution) and len(values or ()) > _MAX_PERMUTED_VALUE_COUNT
    if values is None or is_long_range:
        assert isinstance(distribution, IntDistribution | FloatDistribution)
        return _draw_from_range(distribution, np.random.default_rng([*stream, trial_number]))

    permutation_index, position = divmod(trial_number, len(values))
    order = np.random.default_rng([*stream, permutation_index]).permutation(len(values)).tolist()
    if permutation_index == 0:
        order.sort(key=lambda index: values[index] != initial_value)
    return values[order[position]]


def _draw_from_range(distribution: IntDistribution | FloatDistribution, rng: np.random.Generator) -> float:
    is_integer = isinstance(distribution, IntDistribution)
    margin = 0.5 if is_integer else 0  # Without it, rounding would halve the probability of the bounds.
    low = distribution.low - margin
    high = distribution.high + margin
    value = math.exp(rng.uniform(math.log(low), math.log(high))) if distribution.log else rng.uniform(low, high)
    return min(max(round(value) if is_integer else value, distribution.low), distribution.high)
