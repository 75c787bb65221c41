"""The exact tests by name, and their parameters."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError, format_suggestion
from ntbench.expressivity.exact.color_refinement import classify_multisets
from ntbench.expressivity.exact.tuple_tests import (
    classify_by_folklore_wl,
    classify_by_local_wl,
    classify_by_oblivious_wl,
)
from ntbench.expressivity.exact.vertex_tests import classify_by_distance_wl, classify_by_trees, classify_by_wl
from ntbench.structure.subgraph_bags import SubgraphPolicy, build_subgraph_bag
from ntbench.trees.config import Depth, Redundancy
from ntbench.utils.validation import FrozenModel

# Maps a GraphSet, and a test's parameters as keywords, to one class id per graph.
type GraphClassifier = Callable[..., np.ndarray]


class ExactTestParams(FrozenModel):
    """The parameters of every exact test."""

    depth: Depth | None = None  # None runs the test until its coloring is stable


class TreeTestParams(ExactTestParams):
    """The parameters of a test on k-NTs."""

    k: Redundancy = 1
    closure_labels: bool = False


class TupleTestParams(ExactTestParams):
    """The parameters of a test on k-tuples of vertices."""

    k: Annotated[int, Field(ge=2, le=5)] = 2


@dataclass(frozen=True)
class ExactTest:
    """An isomorphism test with its parameters. Calling it returns one class id per graph."""

    classify: GraphClassifier
    params: ExactTestParams
    is_expensive: bool = True  # if a suite lists its pairs, an expensive test runs on one pair at a time
    weaker_test: GraphClassifier | None = None  # a cheap test that distinguishes only graphs that this one does

    def __call__(self, graphs: GraphSet) -> np.ndarray:
        if self.weaker_test:
            classes = self.weaker_test(graphs, **dict(self.params))
            if len(np.unique(classes)) == len(graphs):
                return classes
        return self.classify(graphs, **dict(self.params))

    def replace_params(self, overrides: Mapping[str, Any], test_name: str) -> Self:
        """Return a copy with `overrides` validated and applied. An error message starts with `test_name`."""
        return replace(self, params=self.params.parse({**dict(self.params), **overrides}, test_name))


def _classify_subgraph_bags(
    classify: GraphClassifier, policy: SubgraphPolicy, graphs: GraphSet, **params: Any
) -> np.ndarray:
    """Apply `classify` to one subgraph per vertex, and classify each graph by its multiset of subgraph classes."""
    subgraph_classes = classify(build_subgraph_bag(graphs, policy).copies, **params)
    return classify_multisets(subgraph_classes, graphs.graph_offsets)


def _create_distance_test(*, use_shortest_paths: bool, use_resistances: bool) -> ExactTest:
    classify = partial(classify_by_distance_wl, use_shortest_paths=use_shortest_paths, use_resistances=use_resistances)
    return ExactTest(classify, ExactTestParams())


TESTS = {
    "wl": ExactTest(classify_by_wl, ExactTestParams(), is_expensive=False),
    "nt": ExactTest(classify_by_trees, TreeTestParams(), is_expensive=False),
    "marked-nt": ExactTest(
        partial(_classify_subgraph_bags, classify_by_trees, "marking"), TreeTestParams(), weaker_test=classify_by_trees
    ),
    "spd-wl": _create_distance_test(use_shortest_paths=True, use_resistances=False),
    "rd-wl": _create_distance_test(use_shortest_paths=False, use_resistances=True),
    "gd-wl": _create_distance_test(use_shortest_paths=True, use_resistances=True),
    "3-wl": ExactTest(classify_by_folklore_wl, ExactTestParams()),
    "k-wl": ExactTest(classify_by_oblivious_wl, TupleTestParams()),
    "delta-k-lwl": ExactTest(classify_by_local_wl, TupleTestParams()),
    "marked-wl": ExactTest(partial(_classify_subgraph_bags, classify_by_wl, "marking"), ExactTestParams()),
    "deleted-wl": ExactTest(partial(_classify_subgraph_bags, classify_by_wl, "deletion"), ExactTestParams()),
}


def find_tests(names: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, ExactTest]:
    """Return the tests by lowercase name, with `overrides` applied to their parameters.

    A number in a name, as in `2-nt` or `delta-3-lwl`, fixes the test's k. In `overrides`, `TEST.KEY` takes precedence
    over `KEY`, and every key must apply to at least one test.
    """
    tests = {}
    for name in dict.fromkeys(map(str.lower, names)):
        test, fixed_params = _parse_test_name(name)
        params = {param: overrides[key] for key, param in _get_override_keys(name).items() if key in overrides}
        tests[name] = test.replace_params(params | fixed_params, name)

    accepted_overrides = select_test_overrides(names, overrides)
    unused_keys = [key for key in overrides if key not in accepted_overrides]
    if unused_keys:
        raise NtbenchError(
            f"--set: none of the tests ({', '.join(tests)}) accepts '{unused_keys[0]}'. "
            "All tests accept depth, some accept k, and the tests on trees accept closure_labels."
        )
    return tests


def select_test_overrides(names: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of `overrides` whose key at least one of the named tests accepts. Values are not validated."""
    accepted_keys = {key for name in names for key in _get_override_keys(name.lower())}
    return {key: value for key, value in overrides.items() if key in accepted_keys}


def format_test_params(params: Mapping[str, Any]) -> str:
    """Format the parameters of a test as for `--set`, without those that are None or False."""
    names = [name for name in ("k", "depth") if params.get(name) is not None]
    assignments = [f"{name}={params[name]}" for name in names]
    if params.get("closure_labels"):
        assignments.append("closure_labels=true")
    return " ".join(assignments)


def _get_override_keys(name: str) -> dict[str, str]:
    """Map each key of `--set` that test `name` accepts to its parameter. Later keys take precedence."""
    test, fixed_params = _parse_test_name(name)
    free_param_names = [param for param in type(test.params).model_fields if param not in fixed_params]
    return {prefix + param: param for prefix in ("", f"{name}.") for param in free_param_names}


def _parse_test_name(name: str) -> tuple[ExactTest, dict[str, int]]:
    """Return the test that `name` refers to, and the parameters that the name fixes."""
    if name in TESTS:
        return TESTS[name], {}
    match = re.search(r"[0-9]{1,4}", name)
    if match:
        digits = match[0]
        # "marked-2-nt" becomes "marked-nt", and "delta-3-lwl" becomes "delta-k-lwl".
        generic_name = name.replace(f"{digits}-nt", "nt").replace(digits, "k")
        if generic_name in TESTS:
            return TESTS[generic_name], {"k": int(digits)}
    raise NtbenchError(f"Unknown test '{name}'.{format_suggestion(name, TESTS)} Available tests: {', '.join(TESTS)}.")
