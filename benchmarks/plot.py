"""The plot of speedups in docs/performance.md."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.measurement import Row

_MEAN_COLOR = "#17476f"
_DATASET_COLOR = "#8db6d9"


class _Panel(NamedTuple):
    section: str
    column: str
    title: str


_PANELS = [
    _Panel("build", "build speedup", "DAG build\nover plain Python"),
    _Panel("training", "k=0 last speedup", "Epoch, k=0, last\nover stock DGL GIN"),
    _Panel("training", "k=1 all speedup", "Epoch, k=1, all\nover stock DGL GIN"),
    _Panel("training", "gin speedup", "Epoch of gin\nover stock DGL GIN"),
]


def plot_speedups(results: dict[str, list[Row]], output_path: Path) -> None:
    """Save a bar chart with each panel whose column is in `results`. If there is none, write no file."""
    panels = [panel for panel in _PANELS if panel.section in results and panel.column in results[panel.section][0]]
    if not panels:
        return
    figure = Figure(figsize=(1.2 + 2.3 * len(panels), 3.2), layout="constrained")
    (axes_row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
    for axes, panel in zip(axes_row, panels, strict=True):
        _draw_panel(axes, panel, results[panel.section])
    figure.savefig(output_path, dpi=110)


def _draw_panel(axes: Axes, panel: _Panel, rows: list[Row]) -> None:
    rows = rows[::-1]  # `barh` draws from the bottom up, and the mean is the last row.
    colors = [_MEAN_COLOR] + [_DATASET_COLOR] * (len(rows) - 1)
    bars = axes.barh([row["data"] for row in rows], [row[panel.column] for row in rows], color=colors)
    axes.bar_label(bars, fmt="{:.1f}x", padding=3)
    axes.set(title=panel.title, xlabel="speedup", xmargin=0.25)
    axes.spines[["top", "right"]].set_visible(False)
