"""The exact test that bounds a model's expressivity, evaluated on one graph pair."""

from typing import NamedTuple

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.expressivity.exact.registry import find_tests, format_test_params
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams
from ntbench.models.core.preprocessing import build_model_inputs


class BoundOutcome(NamedTuple):
    """The result of a model's exact test on one pair."""

    test_title: str | None  # None if no bound is known
    is_distinguished: bool | None  # None if no bound is known, or if the test exceeds a size limit


_NO_BOUND = BoundOutcome(test_title=None, is_distinguished=None)


def evaluate_bound(model: Model, params: ModelParams, pair: GraphSet) -> BoundOutcome:
    """Run the exact test of `model` on the two graphs, with the features that the model receives."""
    if pair.directed or getattr(params, "random_ids", 0) > 0:
        return _NO_BOUND
    try:
        bound = model.get_expressivity_bound(build_model_inputs(model, pair, params), params)
    except TooLargeError:
        return _NO_BOUND
    if not bound:
        return _NO_BOUND

    (test,) = find_tests([bound.test], bound.params).values()
    title = f"{bound.test} {format_test_params(bound.params)}".rstrip()
    if bound.graphs.digests["features"] != pair.digests["features"]:
        title += " on its own features"
    try:
        first_class, second_class = test(bound.graphs)
    except TooLargeError:
        return BoundOutcome(title, is_distinguished=None)
    return BoundOutcome(title, is_distinguished=bool(first_class != second_class))
