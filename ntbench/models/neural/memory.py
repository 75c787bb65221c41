"""The estimate of a batch's training memory, and its check against `max_batch_gb`."""

from typing import NamedTuple

import numpy as np

from ntbench.errors import TooLargeError

# An activation is one element of an embedding. This measured size includes what training keeps for its gradient.
_BYTES_PER_ACTIVATION = 32


class MemoryEstimate(NamedTuple):
    """The memory that training needs for a model's largest batch."""

    gigabytes: float
    data_description: str  # the dataset or graph that the batch is from, for the error message
    hint: str  # a sentence that says how to reduce the memory

    def check_limit(self, model_name: str, max_batch_gb: float) -> None:
        """Raise a TooLargeError if the estimate exceeds `max_batch_gb`."""
        if self.gigabytes > max_batch_gb:
            rounded = np.format_float_positional(self.gigabytes, precision=3, fractional=False, trim="-")
            raise TooLargeError(
                f"A batch of {model_name} on {self.data_description} would take about {rounded} GB, over the limit "
                f"max_batch_gb={max_batch_gb:g}. {self.hint}"
            )


def convert_to_gigabytes(activation_count: float) -> float:
    """Return the training memory of `activation_count` activations."""
    return activation_count * _BYTES_PER_ACTIVATION / 1e9
