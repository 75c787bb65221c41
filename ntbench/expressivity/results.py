"""The result of an expressivity study, and its JSON form."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ntbench.expressivity.exact.measures import PairCounts, Separation

if TYPE_CHECKING:
    from ntbench.expressivity.paired.results import PairedTestSummary


@dataclass(frozen=True)
class ExactTestResult:
    """The result of one exact test on a suite.

    The accuracy bounds map each depth, or "stable", to a fraction. They are None where they do not apply.
    """

    counts: PairCounts
    params: dict[str, int | str | None]  # `depth`, and `k` and `closure_labels` if the test has them
    seconds: float
    best_accuracy: dict[str, float] | None = None
    best_accuracy_with_degrees: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the entry `results.TEST` of the JSON output."""
        output = self.counts.to_dict() | self.params | {"seconds": self.seconds}
        if self.best_accuracy is not None:
            output["best_accuracy"] = self.best_accuracy
        if self.best_accuracy_with_degrees is not None:
            output["best_accuracy_with_degrees"] = self.best_accuracy_with_degrees
        return output


@dataclass(frozen=True)
class ExpressivityResult:
    """The results of exact tests and trained models on one suite."""

    suite_name: str
    graph_count: int
    pair_count: int
    category_sizes: dict[str, int]  # the pair count of each category; empty if all pairs are compared
    tests: dict[str, ExactTestResult]
    separation: Separation | None  # None unless there are exactly two graphs, and trees distinguish them
    models: dict[str, PairedTestSummary] = field(default_factory=dict)
    separation_uses_closure_labels: bool = False
    report_path: Path | None = None  # a report is written only for trained models

    @property
    def is_single_pair(self) -> bool:
        return self.graph_count == 2

    def to_dict(self) -> dict[str, Any]:
        """Return what `ntbench expressivity --json` prints."""
        results = {name: result.to_dict() for name, result in self.tests.items()}
        results |= {name: summary.to_dict() for name, summary in self.models.items()}
        output: dict[str, Any] = {
            "suite": self.suite_name,
            "graphs": self.graph_count,
            "pairs": self.pair_count,
            "results": results,
        }
        if self.is_single_pair:
            output["separation"] = asdict(self.separation) if self.separation else None
        if self.report_path:
            output["report"] = str(self.report_path)
        if self.category_sizes:
            output["categories"] = self.category_sizes
        return output
