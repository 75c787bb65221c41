"""The search for the widest network that has at most `max_parameters` parameters."""

import warnings
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress

from torch import nn

from ntbench.errors import TooLargeError
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.params import MAX_WIDTH, TrainingParams

_MAX_WIDTH_DIVISOR = 64  # Any this many consecutive widths must include one that the layers accept.


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


class WidthSearch[ParamsT: TrainingParams]:
    """Applies `params.max_parameters`, assuming that the parameter count does not decrease with the width.

    A width is skipped if a callback raises for it, as happens if a head count does not divide it.

    Args:
        build_network: returns a new network for hyperparameters that have a fixed width.
        run_network: calls that network once, since some layers reject a width only then.
    """

    def __init__(
        self,
        model_name: str,
        params: ParamsT,
        build_network: Callable[[ParamsT], nn.Module],
        run_network: Callable[[nn.Module, ParamsT], object],
    ) -> None:
        self._model_name = model_name
        self._params = params
        self._build_network = build_network
        self._run_network = run_network
        self._counts: dict[int, int | None] = {}  # by width; None if the network cannot be built

    def find_width(self) -> int | None:
        """Return the largest width within the budget, or None for a network without a `width` that is within it.

        Raise a TooLargeError if there is no such network. The caller's random number generators do not advance.
        """
        # torch warns about empty weights, which a layer can have at a very small width.
        with deterministic_context(0, "cpu"), warnings.catch_warnings(action="ignore"):
            if not hasattr(self._params, "width"):
                self._check_count(count_parameters(self._build_network(self._params)))
                return None
            max_width = self._find_max_width()
            for width in range(max_width, 0, -1)[:_MAX_WIDTH_DIVISOR]:
                if self._is_usable(width):
                    return width
            for width in range(max_width + 1, MAX_WIDTH + 1)[:_MAX_WIDTH_DIVISOR]:
                if self._is_usable(width):
                    self._check_count(self._count_from(width))
                    return width
            # The width is not the cause, so the caller gets the network's own exception.
            self._build_and_run(self._params.width)
        raise TooLargeError(
            f"{self._model_name} accepts no width near {max_width}, which max_parameters allows. Set width instead."
        )

    def _find_max_width(self) -> int:
        """Return the largest width whose count is within the budget, or 0. Doubling avoids building huge networks."""
        budget = self._params.max_parameters
        lower, upper = 0, 1
        while upper <= MAX_WIDTH and self._count_from(upper) <= budget:
            lower, upper = upper, 2 * upper
        candidates = range(lower + 1, min(upper, MAX_WIDTH + 1))
        return lower + bisect_right(candidates, budget, key=self._count_from)

    def _count_from(self, min_width: int) -> int:
        """Return the parameter count at the first buildable width from `min_width`, or else one over the budget."""
        for width in range(min_width, MAX_WIDTH + 1)[:_MAX_WIDTH_DIVISOR]:
            if width not in self._counts:
                self._counts[width] = None
                with suppress(Exception):
                    self._counts[width] = count_parameters(self._build_network(self._params.with_width(width)))
            if (count := self._counts[width]) is not None:
                return count
        return self._params.max_parameters + 1

    def _is_usable(self, width: int) -> bool:
        try:
            self._build_and_run(width)
        except TooLargeError:  # A memory limit must not silently select a narrower network.
            raise
        except Exception:
            return False
        return True

    def _build_and_run(self, width: int) -> None:
        params = self._params.with_width(width)
        self._run_network(self._build_network(params), params)

    def _check_count(self, count: int) -> None:
        if count > self._params.max_parameters:
            raise TooLargeError(
                f"The smallest network of {self._model_name} has at least {count:,} parameters, over the limit "
                f"max_parameters={self._params.max_parameters}. Raise max_parameters, or lower depth."
            )
