"""An evaluation as flat rows of plain values, for DataFrames, JSON and CSV. The keys are documented column names."""

from typing import Any

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import CellResult, ModelResult
from ntbench.experiment.results.runs import format_params
from ntbench.experiment.results.score_summary import ConstantResult, ScoreSummary
from ntbench.experiment.results.statistics import Comparison

Row = dict[str, Any]

_COMPARISON_COLUMNS = ("baseline", "difference", "interval", "p_value")


def get_model_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per model, which includes the model's first comparison."""
    rows = []
    for name, model in evaluation.models.items():
        comparisons = evaluation.get_comparisons(name)
        row = {
            "model": name,
            "mean": model.mean,
            "std": model.std,
            "trials": len(model.trials),
            **_get_comparison_columns(comparisons[0] if comparisons else None),
            "without_twins": model.without_twins,
            "parameters": model.parameters,
            "seconds_per_epoch": model.seconds_per_epoch,
            **_get_constant_columns(evaluation.constant),
        }
        if model.without_bounds is not None:
            row["without_bounds"] = model.without_bounds
        rows.append(row)
    return rows


def get_comparison_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per `(model, baseline)` pair."""
    return [{"model": comparison.model, **_get_comparison_columns(comparison)} for comparison in evaluation.comparisons]


def get_fold_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per model and fold, with the selected hyperparameters."""
    constant = evaluation.constant
    return [
        {
            "model": name,
            "fold": fold_index,
            "test": fold.test,
            "validation": fold.validation,
            "constant_test": constant.folds[fold_index].test if constant else None,
            **fold.params,
        }
        for name, model in evaluation.models.items()
        for fold_index, fold in enumerate(model.folds)
    ]


def get_repeat_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per model, fold and repeat, which is one fit with one seed."""
    return [
        {
            "model": name,
            "fold": fold_index,
            "repeat": repeat,
            "test": fit.test,
            "validation": fit.selected_epoch.validation_score,
            "epoch": fit.epoch,
            "parameters": fit.parameters,
            "seconds": fit.seconds,
        }
        for name, model in evaluation.models.items()
        for fold_index, fold in enumerate(model.folds)
        for repeat, fit in enumerate(fold.fits)
    ]


def get_target_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per model and target column, in the column's own unit, or no rows if there is one column."""
    if not evaluation.has_target_scores:
        return []
    rows = []
    for name, model in evaluation.models.items():
        for target_name in evaluation.task.columns:
            summary = model.summarize_target(target_name)
            constant_summary = evaluation.constant.summarize_target(target_name) if evaluation.constant else None
            row = {
                "model": name,
                "target": target_name,
                "mean": summary.mean if summary else None,
                "std": summary.std if summary else None,
                "scored_folds": summary.fold_count if summary else 0,
                **_get_constant_columns(constant_summary),
            }
            rows.append(row)
    return rows


def get_trial_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per trial, with its hyperparameters."""
    return [
        {
            "model": name,
            "fold": fold_index,
            "trial": trial.number,
            "state": trial.state,
            "validation": trial.validation,
            "epochs": trial.epochs,
            "seconds": trial.seconds,
            **trial.effective_params,
        }
        for name, model in evaluation.models.items()
        for fold_index, fold in enumerate(model.folds)
        for trial in fold.trials
    ]


def get_cell_rows(evaluation: Evaluation) -> list[Row]:
    """Return one row per model and grid cell, or no rows if there is no grid."""
    if not evaluation.has_grid:
        return []
    constant_columns = _get_constant_columns(evaluation.constant)
    rows = []
    for name, model in evaluation.models.items():
        best_cell = model.get_best_cell(evaluation.task)
        for cell in model.cells:
            columns = _get_cell_columns(model, cell, is_best=cell is best_cell) | constant_columns
            rows.append({"model": name, **prefix_conflicting_params(columns, cell.values), **columns})
    return rows


def prefix_conflicting_params(columns: Row, params: Row) -> Row:
    """Return `params` with "params." before each name that is also in `columns`, such as a plug-in's `std`."""
    return {f"params.{name}" if name in columns else name: value for name, value in params.items()}


def get_column_names(rows: list[Row], *required_columns: str) -> list[str]:
    """Return `required_columns`, followed by the other keys of `rows` in order of first occurrence."""
    row_keys = [key for row in rows for key in row]
    return list(dict.fromkeys([*required_columns, *row_keys]))


def _get_cell_columns(model: ModelResult, cell: CellResult, *, is_best: bool) -> Row:
    has_scores = bool(cell.folds)
    return {
        "state": cell.state,
        "validation": cell.validation if has_scores else None,
        "mean": cell.mean if has_scores else None,
        "std": cell.std if has_scores else None,
        "chosen": model.count_selections(cell),
        "winner": is_best,
        "same_dag": format_params(cell.same_dag) if cell.same_dag else None,
        "same_model": cell.same_model,
        **_get_comparison_columns(cell.comparison),
    }


def _get_constant_columns(scores: ConstantResult | ScoreSummary | None) -> Row:
    return {"constant_mean": scores.mean if scores else None, "constant_std": scores.std if scores else None}


def _get_comparison_columns(comparison: Comparison | None) -> Row:
    if comparison is None:
        return dict.fromkeys(_COMPARISON_COLUMNS)
    return {column: getattr(comparison, column) for column in _COMPARISON_COLUMNS}
