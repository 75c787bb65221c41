"""The critical-difference plot of Demšar (2006)."""

import math
from collections.abc import Mapping

from matplotlib.axes import Axes

from ntbench.experiment.results.cross_dataset_statistics import FriedmanTest
from ntbench.experiment.results.formatting import format_p_value_clause
from ntbench.report import charts
from ntbench.report.document import Chart

# Vertical distances, in rows of model names.
_BAR_SPACING = 0.5
_SCALE_BAR_Y = -1.6

_ROW_INCHES = 0.22
_LABEL_PAD_POINTS = 3
_LABEL_MARGIN = 0.04  # the horizontal distance of a name from the rank axis, as a fraction of its length


def plot_critical_difference(mean_ranks: Mapping[str, float], friedman: FriedmanTest) -> Chart:
    """Plot `mean_ranks`, which starts with the best model, and join those that the test does not separate."""
    model_count = len(mean_ranks)
    groups = find_unseparated_groups(list(mean_ranks.values()), friedman)
    first_label_y = 0.9 + _BAR_SPACING * len(groups)
    bottom_y = first_label_y + math.ceil(model_count / 2) - 0.5
    top_y = _SCALE_BAR_Y - 1.1
    figure, (axes,) = charts.create_panels(row_height=_ROW_INCHES * (bottom_y - top_y))

    _draw_rank_axis(axes, model_count, friedman.critical_difference)
    _draw_models(axes, mean_ranks, first_label_y)
    for index, group in enumerate(groups, start=1):
        axes.plot(group, [index * _BAR_SPACING] * 2, color="black", linewidth=3.5, solid_capstyle="round")
    axes.set_ylim(bottom_y, top_y)

    caption = f"Mean ranks, of which 1 is best. Friedman test: {format_p_value_clause(friedman.p_value)}. "
    if friedman.is_significant:
        caption += (
            "A bar joins models whose mean ranks are within the critical difference (CD) of the Nemenyi test at the 5% "
            "level. That test covers all pairs, so it can miss a difference that a signed-rank test finds."
        )
    else:
        caption += "That is not significant, so one bar joins all models, whatever the critical difference (CD)."
    return Chart("critical-difference", caption, figure)


def find_unseparated_groups(sorted_ranks: list[float], friedman: FriedmanTest) -> list[tuple[float, float]]:
    """Return the lowest and highest mean rank of each maximal group of models that do not differ significantly."""
    if not friedman.is_significant:
        return [(sorted_ranks[0], sorted_ranks[-1])]
    groups = []
    previous_end = 0
    for start, start_rank in enumerate(sorted_ranks):
        end = sum(rank - start_rank < friedman.critical_difference for rank in sorted_ranks) - 1
        if end > max(start, previous_end):
            groups.append((start_rank, sorted_ranks[end]))
            previous_end = end
    return groups


def _draw_rank_axis(axes: Axes, model_count: int, critical_difference: float) -> None:
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set(visible=True, position=("data", 0), bounds=(1, model_count))
    axes.xaxis.tick_top()
    axes.set(xticks=range(1, model_count + 1), yticks=[])
    axes.plot([1, 1 + critical_difference], [_SCALE_BAR_Y] * 2, "|-", color="black", linewidth=1)
    label = f"CD = {critical_difference:.2f}"
    axes.text(1 + critical_difference / 2, _SCALE_BAR_Y - 0.2, label, ha="center", va="bottom")


def _draw_models(axes: Axes, mean_ranks: Mapping[str, float], first_label_y: float) -> None:
    """Connect each mean rank to its model's name: on the left for the better half, and on the right for the others."""
    model_count = len(mean_ranks)
    margin = _LABEL_MARGIN * (model_count - 1)
    for index, (name, rank) in enumerate(mean_ranks.items()):
        is_left = index < model_count / 2
        x = 1 - margin if is_left else model_count + margin
        y = first_label_y + (index if is_left else model_count - 1 - index)
        axes.plot([rank, rank, x], [0, y, y], color=charts.GRAY, linewidth=0.9)
        offset, alignment = (-_LABEL_PAD_POINTS, "right") if is_left else (_LABEL_PAD_POINTS, "left")
        axes.annotate(
            f"{name} ({rank:.2f})", (x, y), (offset, 0), textcoords="offset points", ha=alignment, va="center"
        )
