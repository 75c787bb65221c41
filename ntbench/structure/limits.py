"""The limit on the number of steps that an algorithm may spend on one graph."""

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError

MAX_STEPS = 2_000_000_000  # a few seconds


def make_step_limit_error(data: GraphSet, graph_index: int, operation: str, hint: str) -> TooLargeError:
    """Build the error for an `operation` that exceeds `MAX_STEPS` on one graph. `hint` is its last sentence."""
    return TooLargeError(
        f"{operation} takes more than {MAX_STEPS:,} steps in graph {graph_index} of {data.name}. {hint}"
    )
