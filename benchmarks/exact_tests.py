"""The run time of the exact tests. This also checks known results that are too slow for the test suite."""

import json
from typing import NamedTuple

from benchmarks.measurement import NTBENCH_COMMAND, Row, time_command


class _Case(NamedTuple):
    suite: str
    test: str
    depth: int | None  # None refines until the coloring is stable
    expected_pair_count: int  # the pairs that the test distinguishes


_CASES = [
    _Case("brec", "1-nt", None, 230),
    _Case("graph8c", "1-nt", None, 61_788_286),
    _Case("brec", "rd-wl", None, 236),
    _Case("brec", "gd-wl", None, 236),
    _Case("brec", "3-wl", None, 270),
    _Case("brec", "marked-1-nt", 8, 291),
    _Case("brec", "marked-2-nt", 12, 348),
]


def measure_exact_tests() -> list[Row]:
    """Time `ntbench expressivity` from process start to exit, with a warm Numba cache."""
    return [_measure_case(case) for case in _CASES]


def _measure_case(case: _Case) -> Row:
    options = ["--test", case.test, "--json"]
    if case.depth is not None:
        options += ["--set", f"depth={case.depth}"]
    time_command(*NTBENCH_COMMAND, "expressivity", "paper", *options)  # This warm-up fills the Numba cache.
    seconds, stdout = time_command(*NTBENCH_COMMAND, "expressivity", case.suite, *options)
    pair_count = json.loads(stdout)["results"][case.test]["distinguished"]
    if pair_count != case.expected_pair_count:
        raise AssertionError(
            f"Expected {case.test} to distinguish {case.expected_pair_count} pairs of {case.suite}, got {pair_count}."
        )
    return {
        "suite": case.suite,
        "test": case.test,
        "depth": case.depth or "stable",
        "pairs": pair_count,
        "seconds": seconds,
    }
