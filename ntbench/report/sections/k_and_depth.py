"""The section with heat maps of the scores by k and depth, from a grid or from the trials of a search."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import format_metric_heading, format_score
from ntbench.experiment.results.model_result import CellResult, FoldScores, select_cells_by_fold
from ntbench.experiment.results.runs import get_value_sort_key
from ntbench.report import charts
from ntbench.report.document import Block, Chart
from ntbench.report.experiment import ExperimentReport
from ntbench.trees.config import TREE_SHAPE_PARAM_NAMES

_CHART_NAME = "k-by-depth"
# The colors span at least five points, or 5% of the best error, so that noise does not look like a pattern.
_MIN_COLOR_RANGE = 0.05


class _TileKey(NamedTuple):
    """The position of a tile in a heat map. `k` and `depth` are None if the model has no such hyperparameter."""

    model_name: str
    k: int | str | None
    depth: int | None


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield one chart, if the grid or the search varied k or depth."""
    evaluation = experiment.evaluation
    if evaluation.has_grid:
        cells_by_tile = _group_cells_by_tile(evaluation)
        if len(cells_by_tile) != len(evaluation.models):
            yield _plot_grid_scores(cells_by_tile, evaluation.task)
    elif any(name in model.searched for model in evaluation.models.values() for name in TREE_SHAPE_PARAM_NAMES):
        yield _plot_trial_scores(evaluation)


def _get_tile_key(model_name: str, params: dict[str, Any]) -> _TileKey:
    return _TileKey(model_name, k=params.get("k"), depth=params.get("depth"))


def _group_cells_by_tile(evaluation: Evaluation) -> dict[_TileKey, list[CellResult]]:
    """Group the grid cells that have scores by their model, k and depth."""
    cells_by_tile = defaultdict(list)
    for name, model in evaluation.models.items():
        for cell in model.cells:
            if cell.folds:
                cells_by_tile[_get_tile_key(name, cell.requested_params)].append(cell)
    return cells_by_tile


def _plot_grid_scores(cells_by_tile: dict[_TileKey, list[CellResult]], task: Task) -> Chart:
    validation_scores = {}
    test_scores = {}
    suffixes = {}
    for tile, cells in cells_by_tile.items():
        scores = FoldScores(folds=select_cells_by_fold(cells, task))
        validation_scores[tile] = scores.validation
        test_scores[tile] = scores.mean
        suffixes[tile] = " =" if all(cell.same_dag for cell in cells) else ""

    row_height = _get_heat_map_height(cells_by_tile)
    figure, (validation_axes, test_axes) = charts.create_panels(row_height, panel_count=2, max_columns=1)
    _draw_heat_map(validation_axes, validation_scores, suffixes, f"Validation {format_metric_heading(task)}", task)
    _draw_heat_map(test_axes, test_scores, suffixes, f"Test {format_metric_heading(task)}", task)

    caption = "Means over the folds. Select by the validation scores, since the best test score is optimistic."
    if any(suffixes.values()):
        caption += " A cell marked = has the same DAG as an earlier one."
    if any(len(cells) > 1 for cells in cells_by_tile.values()):
        caption += " The grid's other hyperparameters are selected on each fold's validation set."
    return Chart(_CHART_NAME, caption, figure)


def _plot_trial_scores(evaluation: Evaluation) -> Chart:
    scores_by_tile = defaultdict(list)
    for name, model in evaluation.models.items():
        for trial in model.trials:
            if trial.comparable_validation is not None:
                scores_by_tile[_get_tile_key(name, trial.params)].append(trial.comparable_validation)
    mean_scores = {tile: fmean(scores) for tile, scores in scores_by_tile.items()}
    suffixes = {tile: f"\nn={len(scores)}" for tile, scores in scores_by_tile.items()}

    # These tiles are taller, since they have two lines of text.
    figure, (axes,) = charts.create_panels(row_height=1.2 * _get_heat_map_height(scores_by_tile))
    title = f"Exploratory: validation {format_metric_heading(evaluation.task)} of the trials"
    _draw_heat_map(axes, mean_scores, suffixes, title, evaluation.task)
    caption = (
        "Exploratory: the mean of the n trials that the sampler proposed at each point, including pruned ones. Their "
        "folds and other hyperparameters differ. Run train --grid to measure the effect."
    )
    caption += charts.describe_trial_scores(evaluation)
    return Chart(_CHART_NAME, caption, figure)


def _get_heat_map_height(tiles: Iterable[_TileKey]) -> float:
    """Return the height in inches of a heat map with one row per model and k."""
    return 0.75 + 0.3 * len({(tile.model_name, tile.k) for tile in tiles})


def _draw_heat_map(
    axes: Axes, scores: Mapping[_TileKey, float], suffixes: Mapping[_TileKey, str], title: str, task: Task
) -> None:
    """Draw one row per model and k, and one column per depth. A tile shows its score, followed by its suffix."""
    rows: list[tuple[str, int | str | None]] = []
    for model_name in dict.fromkeys(tile.model_name for tile in scores):
        k_values = {tile.k for tile in scores if tile.model_name == model_name}
        rows += [(model_name, k) for k in sorted(k_values, key=get_value_sort_key)]
    depths = sorted({tile.depth for tile in scores}, key=get_value_sort_key)

    # Errors are negated, so that the best score is always the highest and darkest.
    signed_scores = task.sign * np.array(
        [[scores.get(_TileKey(model_name, k, depth), np.nan) for depth in depths] for model_name, k in rows]
    )
    low, high = _get_color_limits(signed_scores, task)
    axes.pcolormesh(signed_scores, cmap="Blues", vmin=low - 0.1 * (high - low), vmax=high, edgecolor="white")

    font_size = min(8, 100 / len(depths))
    for tile, score in scores.items():
        x = depths.index(tile.depth) + 0.5
        y = rows.index((tile.model_name, tile.k)) + 0.5
        is_dark = task.sign * score > low + 0.55 * (high - low)
        text = format_score(score, task, 3) + suffixes[tile]
        axes.text(x, y, text, ha="center", va="center", color="white" if is_dark else "black", size=font_size)

    axes.set_xticks(np.arange(len(depths)) + 0.5, ["none" if depth is None else str(depth) for depth in depths])
    axes.set_yticks(np.arange(len(rows)) + 0.5, [name if k is None else f"{name}, k={k}" for name, k in rows])
    axes.set(title=title, xlabel="depth", ylim=(len(rows), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _get_color_limits(signed_scores: np.ndarray, task: Task) -> tuple[float, float]:
    """Return the range of `signed_scores`, extended downwards to at least `_MIN_COLOR_RANGE`."""
    high = np.nanmax(signed_scores)
    min_range = _MIN_COLOR_RANGE
    if task.metric_spec.is_error and high != 0:
        min_range *= abs(high)
    return min(np.nanmin(signed_scores), high - min_range), high
