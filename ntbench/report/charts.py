"""The matplotlib style and the helpers that all figures share."""

import math
import textwrap
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager
from io import BytesIO
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_metric_heading
from ntbench.utils.text import join_words

GRAY = "#6b7280"
PALETTE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c6d31", "#6a3d9a", "#999999"

_MAX_ERROR_FACTOR = 3  # An error axis ends at this multiple of the worst model's validation error.
_MAX_LABEL_WIDTH = 28  # in characters
_FIGURE_WIDTH_INCHES = 7.0  # the text width of a paper
_LEGEND_ENTRIES_PER_COLUMN = 13
_RC_PARAMS = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A dollar sign in a name must not start a formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "ntbench",
    "pdf.fonttype": 42,  # TrueType, since publishers reject Type 3 fonts
}
_METADATA_WITHOUT_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def use_chart_style() -> AbstractContextManager[None]:
    """Return the context in which figures must be drawn and rendered.

    The user's own matplotlib settings are ignored inside it, and restored afterwards.
    """
    return matplotlib.style.context(["default", _RC_PARAMS])


def create_panels(
    row_height: float, panel_count: int = 1, max_columns: int = 3, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Create a figure with `panel_count` axes, in rows that are `row_height` inches high."""
    column_count = min(max_columns, panel_count)
    row_count = math.ceil(panel_count / column_count)
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, row_height * row_count), layout="constrained")
    panels = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
    for unused_panel in panels[panel_count:]:
        unused_panel.remove()
    return figure, panels[:panel_count]


def assign_colors[Key: Hashable](keys: Iterable[Key]) -> dict[Key, str]:
    """Map `keys` to the colors of `PALETTE`, then to their lighter versions, and then start again."""
    return dict(zip(keys, cycle([*PALETTE, *map(_lighten_color, PALETTE)])))


def _lighten_color(color: str) -> str:
    """Return the color halfway between `color` and white."""
    red, green, blue = ((1 + channel) / 2 for channel in to_rgb(color))
    return to_hex((red, green, blue))


def format_score_label(prefix: str, task: Task) -> str:
    """Return the label of a vertical axis of scores, wrapped to fit the height of a panel."""
    return textwrap.fill(f"{prefix} {format_metric_heading(task)}", _MAX_LABEL_WIDTH)


def limit_error_axis(axes: Axes, worst_error: float) -> None:
    """Cut off the large errors of the first epochs, which would flatten the rest of a curve."""
    upper_limit = min(axes.get_ylim()[1], _MAX_ERROR_FACTOR * worst_error)
    axes.set_ylim(0, upper_limit or None)


def add_legend(figure: Figure) -> None:
    """Add one legend to the right of all panels, with each label listed once."""
    handle_by_label: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        handle_by_label.update(zip(labels, handles, strict=True))
    column_count = 1 + len(handle_by_label) // _LEGEND_ENTRIES_PER_COLUMN
    figure.legend(list(handle_by_label.values()), list(handle_by_label), loc="outside right upper", ncols=column_count)


def render_figure(figure: Figure, extension: str) -> bytes:
    """Return the contents of an "svg", "pdf" or "png" file. Equal figures give equal bytes."""
    buffer = BytesIO()
    figure.savefig(buffer, format=extension, dpi=150, metadata=_METADATA_WITHOUT_DATE.get(extension))
    # Layout takes half of the rendering time, so a second format reuses this one.
    figure.set_layout_engine(None)
    return buffer.getvalue()


def describe_trial_scores(evaluation: Evaluation) -> str:
    """Return a sentence, with a leading space, on the epochs at which a chart compares trials. It may be empty."""
    clauses = [
        f"{schedule.rung_epochs[0]} epochs for {join_words(names)}"
        for schedule, names in evaluation.group_models_by_schedule().items()
        if schedule.rung_epochs
    ]
    if not clauses:
        return ""
    return f" Scores are from before any pruning ({'; '.join(clauses)}), which favors fast learners."
