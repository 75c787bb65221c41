"""The `Result` that `tune` and `train` return, and the types of its JSON form."""

# String annotations let `inspect.signature` work although pandas is imported only on first use.
from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

from ntbench.experiment.results import export
from ntbench.experiment.results.cross_dataset_summary import CrossDatasetSummary
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.score_summary import ConstantResult
from ntbench.experiment.results.statistics import Comparison

if TYPE_CHECKING:
    from pandas import DataFrame

_TRIAL_COLUMNS = ("model", "fold", "trial", "state", "validation", "epochs", "seconds")


class FoldResultDict(TypedDict):
    """The JSON form of a `FoldResult`."""

    test: float
    validation: float
    params: dict[str, Any]


class ModelResultDict(TypedDict):
    """The JSON form of a `ModelResult`."""

    mean: float
    std: float | None
    trials: int
    states: dict[str, int]
    code: str | None
    without_twins: float | None
    folds: list[FoldResultDict]


class ConstantResultDict(TypedDict):
    """The JSON form of a `ConstantResult`."""

    mean: float
    std: float | None
    without_twins: float | None
    test_scores: list[float]


class ComparisonDict(TypedDict):
    """The JSON form of a `Comparison`."""

    model: str
    baseline: str
    difference: float
    interval: tuple[float, float] | None
    p_value: float | None


class ResultDict(TypedDict):
    """The JSON form of a `Result`. docs/commands.md describes the keys."""

    experiment: str
    dataset: str
    tracking_uri: str
    address: str | None
    record: str
    report: str | None
    metric: str
    standardized: bool
    bound_count: int
    task: str
    splits: str
    std_over: str | None
    quick: bool
    recipe: str | None
    twins: float | None
    models: dict[str, ModelResultDict]
    constant: ConstantResultDict | None
    targets: list[export.Row]
    grid: list[export.Row]
    comparisons: list[ComparisonDict]
    verdict: str
    across_datasets: dict[str, Any] | None


@dataclass(frozen=True, repr=False)
class Result:
    """A finished experiment. Scores are fractions or errors. The error of several target columns is standardized."""

    evaluation: Evaluation
    folder: Path  # the record directory
    tracking_uri: str
    address: str | None  # the URL of MLflow's comparison table; None if tracking failed
    report: Path | None  # the HTML report; None if there was nothing to compare
    across_datasets: CrossDatasetSummary | None = None  # set in the last result of a run on several datasets

    def __repr__(self) -> str:
        table = self.summary.to_string(index=False)
        return f"Experiment {self.experiment}\n{table}\n{self.verdict}".strip()

    @property
    def experiment(self) -> str:
        """The experiment's name."""
        return self.evaluation.experiment

    @property
    def models(self) -> dict[str, ModelResult]:
        """The result of each model, by name."""
        return self.evaluation.models

    @property
    def constant(self) -> ConstantResult | None:
        """The scores of the constant predictor, such as `mean`, `std` and `test_scores`."""
        return self.evaluation.constant

    @property
    def comparisons(self) -> list[Comparison]:
        """The paired test of each `(model, baseline)` pair."""
        return self.evaluation.comparisons

    @property
    def verdict(self) -> str:
        """One line for each comparison, and one more if no model beats the constant predictor."""
        return self.evaluation.verdict

    @property
    def summary(self) -> DataFrame:
        """One row per model, with the mean and standard deviation of its test score, and its first comparison."""
        return _build_data_frame(export.get_model_rows(self.evaluation))

    @property
    def folds(self) -> DataFrame:
        """One row per model and fold, with the selected hyperparameters."""
        return _build_data_frame(export.get_fold_rows(self.evaluation))

    @property
    def targets(self) -> DataFrame:
        """With several target columns, one row per model and column, with the test score in the column's own unit."""
        return _build_data_frame(export.get_target_rows(self.evaluation), "model", "target")

    @property
    def trials(self) -> DataFrame:
        """One row per trial, with its best validation score. Trials have no test score."""
        return _build_data_frame(export.get_trial_rows(self.evaluation), *_TRIAL_COLUMNS)

    @property
    def grid(self) -> DataFrame:
        """One row per model and grid cell."""
        return _build_data_frame(export.get_cell_rows(self.evaluation), "model")

    def to_dict(self) -> ResultDict:
        """Return the object that `--json` prints."""
        evaluation = self.evaluation
        return {
            "experiment": self.experiment,
            "dataset": evaluation.data.name,
            "tracking_uri": self.tracking_uri,
            "address": self.address,
            "record": str(self.folder),
            "report": str(self.report) if self.report else None,
            "metric": evaluation.task.metric,
            "standardized": evaluation.task.standardized,
            "bound_count": evaluation.data.bound_count,
            "task": evaluation.task.title,
            "splits": evaluation.protocol.splits,
            "std_over": evaluation.protocol.std_source or None,
            "quick": evaluation.protocol.quick,
            "recipe": evaluation.protocol.recipe,
            "twins": evaluation.data.twins,
            "models": {name: _convert_model_result(model) for name, model in self.models.items()},
            "constant": _convert_constant_result(self.constant) if self.constant else None,
            "targets": export.get_target_rows(evaluation),
            "grid": export.get_cell_rows(evaluation),
            "comparisons": [cast(ComparisonDict, asdict(comparison)) for comparison in self.comparisons],
            "verdict": self.verdict,
            "across_datasets": self.across_datasets.to_dict() if self.across_datasets else None,
        }


def _convert_model_result(model: ModelResult) -> ModelResultDict:
    return {
        "mean": model.mean,
        "std": model.std,
        "trials": len(model.trials),
        "states": dict(model.state_counts),
        "code": model.code,
        "without_twins": model.without_twins,
        "folds": [{"test": fold.test, "validation": fold.validation, "params": fold.params} for fold in model.folds],
    }


def _convert_constant_result(constant: ConstantResult) -> ConstantResultDict:
    return {
        "mean": constant.mean,
        "std": constant.std,
        "without_twins": constant.without_twins,
        "test_scores": constant.test_scores,
    }


def _build_data_frame(rows: list[export.Row], *required_columns: str) -> DataFrame:
    """Build a DataFrame that has `required_columns` even if `rows` is empty."""
    import pandas  # the import takes half a second, and the command line does not need it

    return pandas.DataFrame(rows, columns=export.get_column_names(rows, *required_columns))
