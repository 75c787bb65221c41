"""The result of a propagation study, and its JSON form."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, Literal

from ntbench.models.core.params import Norm
from ntbench.trees.config import Redundancy

GIN: Final = "gin"

# A value of k for DAG-MLP, or GIN.
type ModelKey = Redundancy | Literal["gin"]

# `shares[depth - 1][distance]` is the share of the vertices at `distance` from the root, for distances from 0 to
# `depth`. The row of a depth is empty if no root has a vertex at that distance.
type Shares = list[list[float]]

# The test accuracy of each repeat, by model name and radius.
type TransferAccuracies = dict[str, dict[int, list[float]]]


def format_model_name(key: ModelKey) -> str:
    return GIN if key == GIN else f"k={key}"


def get_max_distance(shares: Shares) -> int:
    """Return the largest depth whose row in `shares` is not empty, or 0 if all are."""
    return max((len(row) - 1 for row in shares if row), default=0)


@dataclass(frozen=True)
class ModelMeasurements:
    """The measurements for one model. Only `node_shares` is available if its DAG exceeds the size limit."""

    node_shares: Shares
    sensitivity_shares: dict[Norm, Shares] = field(default_factory=dict)
    energies: dict[Norm, list[float]] = field(default_factory=dict)  # by depth from 0

    def to_dict(self) -> dict[str, Any]:
        """Return the entry `results.NAME` of the JSON output."""
        if not self.energies:
            return {"nodes": self.node_shares}
        return {"nodes": self.node_shares, "sensitivity": self.sensitivity_shares, "energy": self.energies}


@dataclass(frozen=True)
class PropagationResult:
    """The measurements for GIN, and for DAG-MLP at each k, on a sample of one dataset."""

    dataset_name: str
    depth: int
    graph_count: int  # in the sample
    counted_root_count: int  # roots that contribute to the node shares
    probed_root_count: int  # roots that contribute to the sensitivities
    models: dict[str, ModelMeasurements]
    transfer: dict[str, TransferAccuracies] = field(default_factory=dict)  # by task; empty without `--transfer`
    report_path: Path | None = None  # None until the report is written

    @property
    def max_distance(self) -> int:
        """The largest distance, up to `depth`, between a counted root and another vertex."""
        return max(get_max_distance(model.node_shares) for model in self.models.values())

    def to_dict(self) -> dict[str, Any]:
        """Return what `ntbench propagation --json` prints."""
        output: dict[str, Any] = {
            "dataset": self.dataset_name,
            "depth": self.depth,
            "graphs": self.graph_count,
            "results": {name: measurements.to_dict() for name, measurements in self.models.items()},
            "counted_roots": self.counted_root_count,
            "probed_roots": self.probed_root_count,
        }
        if self.transfer:
            output["transfer"] = {task: _stringify_radii(accuracies) for task, accuracies in self.transfer.items()}
        if self.report_path:
            output["report"] = str(self.report_path)
        return output


def _stringify_radii(accuracies: TransferAccuracies) -> dict[str, dict[str, list[float]]]:
    return {
        model_name: {str(radius): scores for radius, scores in scores_by_radius.items()}
        for model_name, scores_by_radius in accuracies.items()
    }
