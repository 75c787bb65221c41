"""The state of a running experiment, as tables for a terminal and as lines for a log. It holds no test score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Group
from rich.table import Table
from rich.text import Text

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.formatting import format_metric_heading, format_score
from ntbench.utils.text import format_duration, pluralize

_MAX_TRAINING_ROWS = 32
# The summary line, each table's blank line, header and count of omitted rows, and the line of the cursor.
_RESERVED_LINE_COUNT = 8


class ModelProgress(NamedTuple):
    """A model's best validation score so far: the mean of the best scores of the folds that have one."""

    name: str
    best_score: float | None
    scored_fold_count: int


class TrainingProgress(NamedTuple):
    """A training run that a worker has started."""

    model_name: str
    fold_index: int
    title: str  # such as "trial 3" or "repeat 0 k=1"
    epoch_count: int
    max_epochs: int
    validation_score: float | None  # that of the latest epoch
    elapsed_seconds: float


@dataclass(frozen=True)
class ProgressView:
    """The progress of an experiment at one moment."""

    title: str
    task: Task
    fold_count: int
    finished_count: int
    planned_count: int
    elapsed_seconds: float
    remaining_seconds: float | None
    models: Sequence[ModelProgress]
    trainings: Sequence[TrainingProgress]
    time_limit_seconds: float | None = None  # the time until the timeout, which determines the number of trials

    def render(self, max_line_count: int) -> Group:
        """Return the summary line and the tables. Rows beyond `max_line_count` lines are only counted."""
        row_count = max(max_line_count - _RESERVED_LINE_COUNT, 2)
        models = self.models[: row_count // 2]
        trainings = self.trainings[: min(row_count - len(models), _MAX_TRAINING_ROWS)]

        model_table = _create_table("model", f"best {self._score_heading}", "folds")
        for model in models:
            fold_text = f"{model.scored_fold_count} of {self.fold_count}"
            _add_row(model_table, model.name, format_score(model.best_score, self.task), fold_text)
        training_table = _create_table("training run", "epoch", self._score_heading, "elapsed")
        for training in trainings:
            _add_row(
                training_table,
                _format_training_name(training),
                f"{training.epoch_count} of {training.max_epochs}" if training.epoch_count else "",
                format_score(training.validation_score, self.task),
                _format_elapsed(training.elapsed_seconds),
            )
        return Group(
            _create_line(self._format_summary()),
            *_frame_table(model_table, len(self.models)),
            *_frame_table(training_table, len(self.trainings)),
        )

    def format_log_entry(self) -> str:
        """Return the summary line, and an indented line for each model that has a score and each training run."""
        lines = [
            f"{model.name}: best {self._score_heading} {format_score(model.best_score, self.task)}, on "
            f"{model.scored_fold_count} of {pluralize(self.fold_count, 'fold')}"
            for model in self.models
            if model.best_score is not None
        ]
        lines += map(self._format_training_line, self.trainings[:_MAX_TRAINING_ROWS])
        if len(self.trainings) > _MAX_TRAINING_ROWS:
            lines.append(f"and {len(self.trainings) - _MAX_TRAINING_ROWS} more")
        return "\n  ".join([self._format_summary(), *lines])

    @property
    def _score_heading(self) -> str:
        return f"validation {format_metric_heading(self.task)}"

    def _format_summary(self) -> str:
        if self.time_limit_seconds is not None:
            return (
                f"{self.title}: {pluralize(self.finished_count, 'training run')} finished, "
                f"at most {_format_elapsed(max(self.time_limit_seconds, 1))} left"
            )
        summary = (
            f"{self.title}: {self.finished_count:,} of {pluralize(self.planned_count, 'training run')}, "
            f"{_format_elapsed(self.elapsed_seconds)} elapsed"
        )
        if self.remaining_seconds is None:
            return summary
        return f"{summary}, about {_format_elapsed(max(self.remaining_seconds, 1))} left"

    def _format_training_line(self, training: TrainingProgress) -> str:
        name = _format_training_name(training)
        if not training.epoch_count:
            return f"{name}: running for {_format_elapsed(training.elapsed_seconds)}"
        score = format_score(training.validation_score, self.task)
        return f"{name}: epoch {training.epoch_count} of {training.max_epochs}, {self._score_heading} {score}"


def _format_training_name(training: TrainingProgress) -> str:
    return f"{training.model_name} fold {training.fold_index} {training.title}"


def _format_elapsed(seconds: float) -> str:
    return format_duration(round(seconds))


def _create_table(name_heading: str, *number_headings: str) -> Table:
    """Return a table with one line per row. On a narrow terminal, its cells are truncated."""
    table = Table(box=None, pad_edge=False)
    table.add_column(_create_line(name_heading))
    for heading in number_headings:
        table.add_column(_create_line(heading), justify="right")
    return table


def _add_row(table: Table, *cells: str) -> None:
    table.add_row(*map(_create_line, cells))


def _create_line(text: str) -> Text:
    return Text(text, no_wrap=True, overflow="ellipsis")


def _frame_table(table: Table, total_row_count: int) -> list[Table | Text]:
    """Return a blank line, `table`, and a line that counts its omitted rows if there are any."""
    omitted_count = total_row_count - table.row_count
    return [Text(), table, *([_create_line(f"and {omitted_count} more")] if omitted_count else [])]
