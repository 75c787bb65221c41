"""Inferring whether a numeric target column holds class ids or quantities."""

import re
from typing import Literal

import numpy as np

from ntbench.data.schema.column_values import MAX_CATEGORY_COUNT, is_integral

NumberMeaning = Literal["classes", "quantities", "ambiguous"]

_CLASS_COLUMN_NAME = re.compile(r"class|label|categor", re.IGNORECASE)
_GENERIC_COLUMN_NAME = re.compile(r"y|targets?", re.IGNORECASE)
_MAX_EVIDENT_CLASS_COUNT = 3  # up to this many consecutive ids are classes, whatever their frequencies
_MIN_ID_DENSITY = 2 / 3  # the fraction of the ids in their range that must occur


def infer_number_meaning(name: str, numbers: np.ndarray) -> NumberMeaning:
    """Infer what the `numbers` of the column `name` are. NaN is ignored.

    Class ids are integers that repeat and are numbered from 0 or 1. Counts are too, but their frequencies fall off.
    """
    distinct_numbers, frequencies = np.unique(numbers[np.isfinite(numbers)].astype(float), return_counts=True)
    distinct_count = len(distinct_numbers)
    if distinct_count == 0 or not is_integral(distinct_numbers).all():
        return "quantities"
    first, last = distinct_numbers[[0, -1]]
    is_numbered = first in (-1, 0, 1) and distinct_count >= _MIN_ID_DENSITY * (last - first + 1)
    if distinct_count <= 2 or (is_numbered and distinct_count <= _MAX_EVIDENT_CLASS_COUNT):
        return "classes"

    has_many_values = distinct_count > MAX_CATEGORY_COUNT
    has_class_name = _CLASS_COLUMN_NAME.search(name) is not None
    if frequencies.mean() < 2 or (has_many_values and not is_numbered):
        return "ambiguous" if has_class_name and frequencies.max() > 1 else "quantities"
    if has_class_name:
        return "classes"
    if has_many_values or not is_numbered or _has_thin_tail(frequencies) or _has_single_peak(frequencies):
        return "ambiguous"
    # A small sample of counts can have any shape, so a column that is named after a property must also be balanced.
    is_balanced = frequencies.max() <= 2 * frequencies.min()
    return "classes" if is_balanced or _GENERIC_COLUMN_NAME.fullmatch(name) else "ambiguous"


def _has_thin_tail(frequencies: np.ndarray) -> bool:
    """Return whether the largest value is much rarer than the mode, and rarer than the other values as well."""
    *other_frequencies, mode_frequency = np.sort(frequencies[:-1])
    return bool(frequencies[-1] < min(mode_frequency / 4, np.mean(other_frequencies) / 2))


def _has_single_peak(frequencies: np.ndarray) -> bool:
    """Return whether `frequencies` fall below half of their maximum, with no local minimum beyond sampling noise."""
    mode_frequency = frequencies.max()
    is_falling = frequencies[-1] < mode_frequency / 2 and _compute_z_score(mode_frequency, frequencies[-1]) > 2
    # This is the lowest unimodal sequence that is at least `frequencies` everywhere.
    envelope = np.minimum(np.maximum.accumulate(frequencies), np.maximum.accumulate(frequencies[::-1])[::-1])
    return bool(is_falling and (_compute_z_score(envelope, frequencies) < 3).all())


def _compute_z_score(frequency: np.ndarray, other_frequency: np.ndarray) -> np.ndarray:
    """Return the difference of two Poisson counts in standard deviations."""
    return (frequency - other_frequency) / np.sqrt(frequency + other_frequency)
