"""The table of a grid's cells."""

from ntbench.data.tasks.task import Task
from ntbench.experiment.results import formatting
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import CellResult, ModelResult
from ntbench.report.document import ReportTable
from ntbench.report.tables.scores import build_constant_rows

_MAX_FAILURE_REASONS = 3


def build_grid_table(evaluation: Evaluation) -> ReportTable:
    """Build a table with one row for each cell of each model."""
    task = evaluation.task
    cells = [cell for model in evaluation.models.values() for cell in model.cells]
    param_names = list(dict.fromkeys(param_name for cell in cells for param_name in cell.values))

    rows = []
    for model_name, model in evaluation.models.items():
        best_cell = model.get_best_cell(task)
        for cell in model.cells:
            row = {"Model": model_name}
            row |= {param_name: str(cell.requested_params.get(param_name, "")) for param_name in param_names}
            row |= _format_cell_results(model, cell, task)
            row["Note"] = _format_cell_note(cell, is_best=cell is best_cell and len(model.cells) > 1)
            rows.append(row)
    rows += build_constant_rows(evaluation, "Test")

    notes = [
        "The best cell has the best mean validation score. Selected: the number of folds on whose validation set a "
        "cell was best."
    ]
    if any(cell.comparison for cell in cells):
        notes.append(
            "Difference: from the baseline's cell with the same values. The interval and p are Holm-adjusted over the "
            "grid."
        )
    failure_reasons = list(dict.fromkeys(cell.reason for cell in cells if cell.reason))
    notes += failure_reasons[:_MAX_FAILURE_REASONS]
    caption = f"{evaluation.data.name}: {formatting.format_metric_heading(task)} of every cell, on the same folds."
    return ReportTable.from_rows("grid", caption, rows, {"Note"}, *notes)


def _format_cell_results(model: ModelResult, cell: CellResult, task: Task) -> dict[str, str]:
    """Format a cell's scores and comparison by column title. A failed cell has no folds, and so no scores."""
    comparison = cell.comparison
    return {
        "Validation": formatting.format_score(cell.validation, task) if cell.folds else "",
        "Selected": str(model.count_selections(cell) or ""),
        "Test": formatting.format_mean_and_std(cell, task) if cell.folds else "",
        "Difference": formatting.format_difference(comparison.difference, task) if comparison else "",
        "95% interval": formatting.format_interval(comparison, task) if comparison else "",
        "p": formatting.format_p_value(comparison.p_value) if comparison else "",
    }


def _format_cell_note(cell: CellResult, *, is_best: bool) -> str:
    notes = []
    if is_best:
        notes.append("best cell")
    if cell.state != "complete":
        notes.append(cell.state)
    if cell.same_dag:
        notes.append(f"same DAG as {formatting.format_same_dag(cell)}")
    return ", ".join(notes)
