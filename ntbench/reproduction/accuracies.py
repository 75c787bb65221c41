"""Tables 1 and 2: accuracies from the test curves, under three rules for selecting the epoch."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Final, NamedTuple

import numpy as np

from ntbench.data.graphs.folds import FoldSizes
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.export import Row
from ntbench.experiment.results.model_result import CellResult
from ntbench.experiment.results.runs import format_params
from ntbench.experiment.results.statistics import TIE_DECIMALS, Comparison, compare_models
from ntbench.reproduction.paper import get_published_name, load_published_tables

# The epoch selection rules, which are also JSON keys and CSV columns. Only the first does not use test data.
LAST_EPOCH: Final = "last_epoch"
BEST_COMMON_EPOCH: Final = "optimistic_common_epoch"
BEST_EPOCH_PER_FOLD: Final = "optimistic_epoch_per_fold"
EPOCH_RULES = (LAST_EPOCH, BEST_COMMON_EPOCH, BEST_EPOCH_PER_FOLD)


class Accuracy(NamedTuple):
    """A mean accuracy and its spread, as fractions."""

    mean: float
    spread: float  # the standard deviation over the folds, or the paper's confidence interval


@dataclass(frozen=True)
class TableCell:
    """Identifies one cell of a table on one dataset. The field names are CSV columns."""

    dataset: str
    depth: int
    model: str
    k: int | None  # None for GIN
    same_as: str = ""  # the title of an earlier cell that defines the same model and shares its fits

    @property
    def is_baseline(self) -> bool:
        """Whether the other cells at this depth are compared with this one: GIN, or the unpruned trees."""
        return self.k is None or self.k == self.depth


@dataclass(frozen=True, eq=False)
class CellScores:
    """The test accuracies of all fits of one cell."""

    cell: TableCell
    trained_title: str  # the title of the first cell of the whole table that defines the same model
    published: Accuracy
    by_rule: dict[str, np.ndarray]  # [fold_count, run_count] for each epoch rule; empty if a fit failed
    failure_reason: str

    def compute_fold_means(self, rule: str) -> np.ndarray:
        return self.by_rule[rule].mean(axis=1)


@dataclass(frozen=True)
class AccuracyRow:
    """One row of Table 1 or 2."""

    cell: TableCell
    published: Accuracy
    measured: dict[str, Accuracy]  # by epoch rule; empty if a fit failed
    difference: float | None = None  # from the baseline, at the last epoch
    p_value: float | None = None
    failure_reason: str = ""
    constant_accuracy: float | None = None  # that of the constant predictor on the same folds

    def to_dict(self) -> Row:
        """Return the row of `table.csv` and of the JSON output."""
        row = asdict(self.cell) | {"paper": self.published.mean, "paper_interval": self.published.spread}
        for rule in EPOCH_RULES:
            row[rule], row[f"{rule}_std"] = self.measured.get(rule, (None, None))
        row |= {"difference": self.difference, "p_value": self.p_value, "reason": self.failure_reason}
        return row | {"constant_mean": self.constant_accuracy}


def apply_epoch_rules(curves: np.ndarray) -> dict[str, np.ndarray]:
    """Reduce `curves` of shape [fold_count, run_count, epoch_count] to [fold_count, run_count] under each rule.

    A run's common epoch is the first maximum of its mean curve over the folds.
    """
    common_epochs = curves.mean(axis=0).round(TIE_DECIMALS).argmax(axis=1)
    run_indices = np.arange(len(common_epochs))
    return {
        LAST_EPOCH: curves[:, :, -1],
        BEST_COMMON_EPOCH: curves[:, run_indices, common_epochs],
        BEST_EPOCH_PER_FOLD: curves.max(axis=2),
    }


def collect_cell_scores(table_name: str, evaluation: Evaluation) -> list[CellScores]:
    """Return the scores of every cell in the paper's order: by depth, with GIN before DAG-MLP."""
    all_scores = [
        _build_cell_scores(table_name, evaluation, model_name, result)
        for model_name, model in reversed(evaluation.models.items())
        for result in model.cells
    ]
    return sorted(all_scores, key=lambda scores: scores.cell.depth)


def build_accuracy_rows(
    all_scores: Sequence[CellScores], fold_sizes: FoldSizes, constant_accuracy: float | None = None
) -> list[AccuracyRow]:
    """Summarize the cells of one dataset, and compare each with the baseline at its depth."""
    comparisons = _compare_with_baselines(all_scores, fold_sizes)
    rows = []
    for scores in all_scores:
        measured = {}
        for rule in scores.by_rule:
            fold_means = scores.compute_fold_means(rule)
            measured[rule] = Accuracy(float(fold_means.mean()), float(fold_means.std(ddof=1)))
        comparison = comparisons.get(scores.cell)
        row = AccuracyRow(
            cell=scores.cell,
            published=scores.published,
            measured=measured,
            difference=comparison.difference if comparison else None,
            p_value=comparison.p_value if comparison else None,
            failure_reason=scores.failure_reason,
            constant_accuracy=constant_accuracy,
        )
        rows.append(row)
    return rows


def build_fold_rows(all_scores: Sequence[CellScores]) -> list[Row]:
    """Return the rows of `folds.csv`, one for each cell, fold and run."""
    rows = []
    for scores in all_scores:
        if not scores.by_rule:
            continue
        for fold, run in np.ndindex(scores.by_rule[LAST_EPOCH].shape):
            accuracies = {rule: float(scores.by_rule[rule][fold, run]) for rule in EPOCH_RULES}
            rows.append(asdict(scores.cell) | {"fold": fold, "run": run} | accuracies)
    return rows


def _build_cell_scores(table_name: str, evaluation: Evaluation, model_name: str, result: CellResult) -> CellScores:
    trained_title = format_params({name: result.params[name] for name in result.values})
    cell = TableCell(
        dataset=evaluation.data.name,
        depth=result.values["depth"],
        model=model_name,
        k=result.values.get("k"),
        same_as="" if trained_title == result.title else trained_title,
    )
    by_rule, failure_reason = _score_curves(result, evaluation.protocol.epochs)
    return CellScores(cell, trained_title, _get_published_accuracy(table_name, cell), by_rule, failure_reason)


def _score_curves(result: CellResult, epoch_count: int) -> tuple[dict[str, np.ndarray], str]:
    """Return `(scores by epoch rule, failure_reason)`, one of which is empty."""
    if not result.folds:
        return {}, result.reason
    shortest_curve_length = min(len(fit.curve) for fit in result.fits)
    # Early stopping is off, so only divergence ends a fit before its last epoch.
    if shortest_curve_length < epoch_count:
        return {}, f"A loss was not finite in epoch {shortest_curve_length + 1}."
    curves = [[[epoch.validation_score for epoch in fit.curve] for fit in fold.fits] for fold in result.folds]
    return apply_epoch_rules(np.array(curves)), ""


def _get_published_accuracy(table_name: str, cell: TableCell) -> Accuracy:
    table = load_published_tables()[table_name]
    if table_name == "table1":
        percentages = table[cell.depth][cell.k]
    else:
        gin_percentages, dag_mlp_percentages = table[get_published_name(cell.dataset)][cell.depth]
        percentages = gin_percentages if cell.k is None else dag_mlp_percentages
    # Rounding removes the floating-point error of the division.
    mean, interval = (round(percentage / 100, 6) for percentage in percentages)
    return Accuracy(mean, interval)


def _compare_with_baselines(all_scores: Sequence[CellScores], fold_sizes: FoldSizes) -> Mapping[TableCell, Comparison]:
    """Test each cell against the baseline at its depth, at the last epoch.

    Cells that share their fits and their baseline count as one test in Holm's adjustment.
    """
    successful = [scores for scores in all_scores if scores.by_rule]
    fold_means = {scores.trained_title: scores.compute_fold_means(LAST_EPOCH).tolist() for scores in successful}
    baseline_titles = {scores.cell.depth: scores.trained_title for scores in successful if scores.cell.is_baseline}

    pair_by_cell = {}
    for scores in successful:
        baseline_title = baseline_titles.get(scores.cell.depth)
        if baseline_title is not None and baseline_title != scores.trained_title:
            pair_by_cell[scores.cell] = (scores.trained_title, baseline_title)

    pairs = list(dict.fromkeys(pair_by_cell.values()))
    comparison_by_pair = dict(zip(pairs, compare_models(fold_means, pairs, fold_sizes), strict=True))
    return {cell: comparison_by_pair[pair] for cell, pair in pair_by_cell.items()}
