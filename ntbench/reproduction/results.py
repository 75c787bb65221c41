"""The results of `ntbench reproduce`, and their JSON form."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ntbench.experiment.runner.estimate import Estimate
from ntbench.reproduction.accuracies import AccuracyRow, CellScores
from ntbench.reproduction.sizes import SizeRow
from ntbench.reproduction.verdict import format_accuracy_verdict, format_size_verdict


@dataclass(frozen=True)
class DatasetSummary:
    """A dataset that an accuracy table was measured on."""

    name: str
    graph_count: int
    duplicate_fraction: float | None  # of test graphs that are isomorphic to a training graph; None if not counted
    split_source: str  # such as "stratified"

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "graphs": self.graph_count,
            "twins": self.duplicate_fraction,
            "splits": self.split_source,
        }


@dataclass(frozen=True)
class AccuracyTable:
    """Table 1 or 2."""

    name: str
    rows: list[AccuracyRow]
    cell_scores: list[CellScores]  # the scores by fold and run that `rows` summarize
    datasets: list[DatasetSummary]
    run_count: int
    epoch_count: int
    params: dict[str, Any]  # the hyperparameters that all cells share

    @property
    def verdict(self) -> str:
        return format_accuracy_verdict(self.name, self.rows)

    def to_dict(self) -> dict[str, Any]:
        return {
            "data": [dataset.to_dict() for dataset in self.datasets],
            "runs": self.run_count,
            "epochs": self.epoch_count,
            "setting": dict(self.params),
            "rows": [row.to_dict() for row in self.rows],
            "verdict": self.verdict,
        }


@dataclass(frozen=True)
class SizeTable:
    """Table 3, 4 or 5."""

    name: str
    rows: list[SizeRow]

    @property
    def verdict(self) -> str:
        return format_size_verdict(self.rows)

    def to_dict(self) -> dict[str, Any]:
        return {"rows": [row.to_dict() for row in self.rows], "verdict": self.verdict}


@dataclass(frozen=True)
class ReproductionResult:
    """A recomputed table, with the command and the environment that produced it."""

    table: AccuracyTable | SizeTable
    command: str
    machine: str
    versions: dict[str, str]
    report_path: Path | None = None  # None until the report is written

    def to_dict(self) -> dict[str, Any]:
        """Return what `ntbench reproduce --json` prints."""
        output = {"table": self.table.name, "command": self.command} | self.table.to_dict()
        output |= {"machine": self.machine, "versions": self.versions}
        if self.report_path:
            output["report"] = str(self.report_path)
        return output


@dataclass(frozen=True)
class ReproductionEstimate:
    """The result of a dry run."""

    table_name: str
    command: str
    estimates: list[Estimate]  # one per dataset

    def to_dict(self) -> dict[str, Any]:
        """Return what `ntbench reproduce --dry-run --json` prints."""
        estimates = [asdict(estimate) for estimate in self.estimates]
        return {"table": self.table_name, "command": self.command, "estimates": estimates}
