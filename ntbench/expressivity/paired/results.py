"""The stored results of the paired test, and their summaries."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from ntbench.errors import NtbenchError
from ntbench.experiment.storage.record_files import translate_read_errors
from ntbench.utils.files import expand_user, write_atomic
from ntbench.utils.hashing import digest_json
from ntbench.utils.validation import FrozenModel

FORMAT_VERSION = 1
T_SQUARED_THRESHOLD = 72.34  # as in BREC: the 95% quantile for 32 samples of 16 outputs
_DIRECTORY_NAME = "expressivity"  # within the workspace


class PairOutcome(FrozenModel):
    """The result of one model on one pair. The field names are stored keys."""

    apart: float | None = None  # T² between the two graphs
    itself: float | None = None  # T² between two sets of permutations of the first graph
    reason: str = ""  # why there is no T²
    is_lost: bool = False  # whether its workers died, in which case the next run retries the pair
    bound: str | None = None  # the title of the model's exact test
    within_bound: bool | None = None  # whether that test distinguishes the pair
    seconds: float = 0.0

    @property
    def is_unreliable(self) -> bool:
        """Whether the model's outputs differ between permutations of one graph."""
        return self.itself is not None and self.itself >= T_SQUARED_THRESHOLD

    @property
    def differs_reliably(self) -> bool:
        """Whether the model's outputs differ between the two graphs, but not between permutations of one."""
        return self.apart is not None and self.apart > T_SQUARED_THRESHOLD and not self.is_unreliable

    @property
    def is_beyond_bound(self) -> bool:
        """Whether the model distinguishes the pair although its exact test does not, which indicates a bug."""
        return self.differs_reliably and self.within_bound is False

    @property
    def is_distinguished(self) -> bool:
        return self.differs_reliably and not self.is_beyond_bound


@dataclass(frozen=True)
class BoundSummary:
    """The result of a model's exact test on the pairs of a suite."""

    test_title: str
    distinguished_count: int
    unknown_count: int  # pairs for which the test has no result

    def to_dict(self) -> dict[str, Any]:
        return {"test": self.test_title, "distinguished": self.distinguished_count, "unknown": self.unknown_count}


@dataclass(frozen=True)
class PairedTestSummary:
    """The outcomes of one model configuration, aggregated over the pairs of a suite."""

    distinguished_count: int
    distinguished_by_category: dict[str, int]
    unreliable_pairs: list[int]
    pairs_beyond_bound: list[int]
    failure_reasons: dict[int, str]  # by pair index
    bound: BoundSummary | None
    params: dict[str, Any]
    formatted_overrides: str
    seconds: float  # summed over the workers

    def to_dict(self) -> dict[str, Any]:
        """Return the entry `results.MODEL` of the JSON output."""
        return {
            "distinguished": self.distinguished_count,
            "categories": self.distinguished_by_category,
            "unreliable": self.unreliable_pairs,
            "beyond_bound": self.pairs_beyond_bound,
            "failed": {str(pair_index): reason for pair_index, reason in self.failure_reasons.items()},
            "bound": self.bound.to_dict() if self.bound else None,
            "params": self.params,
            "setting": self.formatted_overrides,
            "seconds": self.seconds,
        }


class PairedTestResult(FrozenModel):
    """The record of one model configuration on one suite. The field names are stored keys."""

    format: int = FORMAT_VERSION
    suite: str
    fingerprint: str  # the digest of the suite
    model: str
    code: str | None  # the code digest of a plug-in
    params: dict[str, Any]
    changed: dict[str, Any]  # the entries of `params` that the user set
    epochs: int
    seed: int
    versions: dict[str, str]
    categories: list[str]  # the category of each pair
    outcomes: dict[int, PairOutcome] = Field(default_factory=dict)  # by pair index

    @property
    def key(self) -> str:
        """The digest of all fields that determine the outcomes."""
        return digest_json(self.model_dump(exclude={"outcomes", "changed"}))

    @property
    def pair_count(self) -> int:
        return len(self.categories)

    @property
    def formatted_overrides(self) -> str:
        """The hyperparameters that the user set, such as "depth=2 width=8"."""
        return " ".join(f"{name}={value}" for name, value in self.changed.items())

    def get_path(self, workspace: Path) -> Path:
        """Return the path of this record. All records of a suite share one directory."""
        return expand_user(workspace) / _DIRECTORY_NAME / self.fingerprint / f"{self.model}-{self.key}.json"

    def save(self, workspace: Path) -> None:
        write_atomic(self.get_path(workspace), self.model_dump_json().encode())

    def summarize_outcomes(self) -> PairedTestSummary:
        outcomes = dict(sorted(self.outcomes.items()))
        counts = Counter(self.categories[index] for index, outcome in outcomes.items() if outcome.is_distinguished)
        return PairedTestSummary(
            distinguished_count=counts.total(),
            distinguished_by_category={category: counts[category] for category in self.categories},
            unreliable_pairs=[index for index, outcome in outcomes.items() if outcome.is_unreliable],
            pairs_beyond_bound=[index for index, outcome in outcomes.items() if outcome.is_beyond_bound],
            failure_reasons={index: outcome.reason for index, outcome in outcomes.items() if outcome.reason},
            bound=_summarize_bounds(list(outcomes.values())),
            params=self.params,
            formatted_overrides=self.formatted_overrides,
            seconds=sum(outcome.seconds for outcome in outcomes.values()),
        )


def _summarize_bounds(outcomes: list[PairOutcome]) -> BoundSummary | None:
    titles = [outcome.bound for outcome in outcomes if outcome.bound]
    if not titles:
        return None
    counts = Counter(outcome.within_bound for outcome in outcomes)
    # A title has a suffix for the pairs whose features the model changes, so the longest is the most informative.
    return BoundSummary(max(titles, key=len), distinguished_count=counts[True], unknown_count=counts[None])


def read_paired_test_result(path: Path) -> PairedTestResult:
    """Read a record, or raise an NtbenchError if it is damaged or has a newer format."""
    with translate_read_errors(path):
        document = json.loads(path.read_bytes())
        if document["format"] > FORMAT_VERSION:
            raise NtbenchError(f"{path} was written by a newer ntbench. Upgrade ntbench to open it.")
        return PairedTestResult.model_validate(document)


def list_finished_suites(workspace: Path) -> dict[Path, list[PairedTestResult]]:
    """Map each suite's directory to its records that have an outcome for every pair, oldest first."""
    paths = expand_user(workspace).glob(f"{_DIRECTORY_NAME}/*/*.json")
    records_by_directory: dict[Path, list[PairedTestResult]] = {}
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        record = read_paired_test_result(path)
        if len(record.outcomes) == record.pair_count:
            records_by_directory.setdefault(path.parent, []).append(record)
    return records_by_directory
