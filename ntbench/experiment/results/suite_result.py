"""What `tune` and `train` return for a suite."""

# String annotations let `inspect.signature` work although pandas is imported only on first use.
from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary
from ntbench.experiment.results.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class SuiteResult:
    """A finished run of a suite, which has one experiment per dataset."""

    name: str  # it stands for all the experiments in `write_report` and `summarize_experiments`
    results: dict[str, Result]  # by dataset name
    across_datasets: CrossDatasetSummary
    report: Path  # the combined HTML report

    def __repr__(self) -> str:
        return f"Suite run {self.name}\n{self.verdict}".strip()

    @property
    def verdict(self) -> str:
        """The mean scores, and one line for each comparison across the datasets."""
        return self.across_datasets.verdict

    @property
    def summary(self) -> DataFrame:
        """One row per dataset and model: the column `dataset`, followed by those of `Result.summary`."""
        import pandas  # the import takes half a second, and the command line does not need it

        summaries = {name: result.summary for name, result in self.results.items()}
        return pandas.concat(summaries, names=["dataset"]).reset_index(level="dataset").reset_index(drop=True)
