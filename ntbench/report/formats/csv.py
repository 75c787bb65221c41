"""CSV files with the unrounded values of a report. Scores are fractions."""

import csv
import re
from collections.abc import Sequence
from io import StringIO

from ntbench.experiment.results import export
from ntbench.experiment.results.evaluation import Evaluation

_TARGETS_FILE = "targets.csv"
_ROW_GETTERS = {
    "models.csv": export.get_model_rows,
    "comparisons.csv": export.get_comparison_rows,
    "folds.csv": export.get_fold_rows,
    "repeats.csv": export.get_repeat_rows,
    _TARGETS_FILE: export.get_target_rows,
    "trials.csv": export.get_trial_rows,
    "grid.csv": export.get_cell_rows,
}
# A signed number, such as the class -1, is not a formula.
_FORMULA_START = re.compile(r"\s*([=@]|[-+](?![0-9.,]*([0-9][eE][-+]?[0-9]+)?%?\Z))")


def build_csv_files(evaluations: Sequence[Evaluation]) -> dict[str, str]:
    """Return the text of each CSV file that has at least one row, by file name."""
    files = {}
    for file_name, get_rows in _ROW_GETTERS.items():
        rows = [
            _prepend_experiment_columns(_split_interval(row), evaluation, is_by_target=file_name == _TARGETS_FILE)
            for evaluation in evaluations
            for row in get_rows(evaluation)
        ]
        if rows:
            files[file_name] = format_csv(rows)
    return files


def _prepend_experiment_columns(row: export.Row, evaluation: Evaluation, *, is_by_target: bool) -> export.Row:
    experiment_columns: export.Row = {
        "experiment": evaluation.experiment,
        "dataset": evaluation.data.name,
        "metric": evaluation.task.metric,
        "quick": evaluation.protocol.quick,
    }
    if evaluation.task.standardized and not is_by_target:
        experiment_columns["standardized"] = True
    return experiment_columns | export.prefix_conflicting_params(experiment_columns, row)


def _split_interval(row: export.Row) -> export.Row:
    """Replace a comparison's `interval` by the columns `interval_low` and `interval_high`."""
    flat_row: export.Row = {}
    for key, value in row.items():
        # In a row without a comparison, "interval" could be a plug-in's hyperparameter.
        if key == "interval" and "p_value" in row:
            flat_row["interval_low"], flat_row["interval_high"] = value or (None, None)
        else:
            flat_row[key] = value
    return flat_row


def format_csv(rows: list[export.Row], line_terminator: str = "\r\n") -> str:
    """Format `rows` as CSV with a header. The columns are the union of the rows' keys."""
    buffer = StringIO()
    writer = csv.DictWriter(buffer, export.get_column_names(rows), lineterminator=line_terminator)
    writer.writerow({key: _escape_formula(key) for key in writer.fieldnames})
    writer.writerows({key: _escape_formula(value) for key, value in row.items()} for row in rows)
    return buffer.getvalue()


def _escape_formula(value: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA_START.match(value):
        return f"'{value}"
    return value
