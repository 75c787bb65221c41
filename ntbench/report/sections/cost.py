"""The section on cost: the test score against training time, and the size of the DAG."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from matplotlib.ticker import MaxNLocator

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.formatting import get_display_scale
from ntbench.experiment.results.model_result import FoldScores, ModelResult
from ntbench.experiment.results.runs import get_value_sort_key
from ntbench.report import charts
from ntbench.report.document import Block, Chart
from ntbench.report.experiment import ExperimentReport
from ntbench.report.tables.models import build_gpu_time_notes

# (k, readout) -> depth -> (node count, edge count)
type _DagSizes = dict[tuple[int | str, str], dict[int, tuple[int, int]]]


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield the chart of scores by time and, if a model is on trees, the chart of DAG sizes."""
    yield _plot_score_by_time(experiment.evaluation)
    # One model suffices, since the DAGs of the others differ only in their edge labels.
    for name, model in experiment.evaluation.models.items():
        dag_sizes = _collect_dag_sizes(model)
        if dag_sizes:
            yield _plot_dag_sizes(name, dag_sizes)
            break


def _plot_score_by_time(evaluation: Evaluation) -> Chart:
    figure, (axes,) = charts.create_panels(row_height=2.5)
    scale = get_display_scale(evaluation.task)
    colors = charts.assign_colors(evaluation.models)
    for name, model in evaluation.models.items():
        cells = [cell for cell in model.cells if cell.is_trained]
        cell_seconds = [_get_median_fit_seconds(cell) for cell in cells]
        axes.plot(cell_seconds, [scale * cell.mean for cell in cells], ".", color=colors[name], alpha=0.5)
        seconds = _get_median_fit_seconds(model)
        std = scale * (model.std or 0)
        axes.errorbar(seconds, scale * model.mean, yerr=std, fmt="o", color=colors[name], label=name, capsize=3)
    axes.set(xlabel="Seconds per fit", ylabel=charts.format_score_label("Test", evaluation.task))
    axes.set_xlim(0, 1.05 * axes.get_xlim()[1])
    charts.add_legend(figure)

    caption = "The test score"
    if evaluation.protocol.std_source:
        caption += f", with its standard deviation over {evaluation.protocol.std_source},"
    caption += (
        " against the median time of a fit in one worker. A DAG or a kernel matrix is built once per worker, so that "
        "time rarely includes it."
    )
    if evaluation.has_grid:
        caption += " Small dots are the grid's cells."
    return Chart("score-by-time", " ".join([caption, *build_gpu_time_notes(evaluation)]), figure)


def _get_median_fit_seconds(scores: FoldScores) -> float:
    return median(fit.seconds for fit in scores.fits)


def _collect_dag_sizes(model: ModelResult) -> _DagSizes:
    """Return the size of the largest DAG that `model` was trained on at each k, readout and depth."""
    recorded_sizes = [(run.params, run.dag) for run in (*model.trials, *model.fits)]
    recorded_sizes += [(cell.requested_params, cell.fits[0].dag) for cell in model.cells if cell.folds]
    dag_sizes: _DagSizes = defaultdict(dict)
    for params, size in recorded_sizes:
        if size is not None:
            size_by_depth = dag_sizes[params.get("k", "full"), params["readout"]]
            depth = params["depth"]
            size_by_depth[depth] = max(size, size_by_depth.get(depth, size))
    return dag_sizes


def _plot_dag_sizes(model_name: str, dag_sizes: _DagSizes) -> Chart:
    figure, panels = charts.create_panels(row_height=2.4, panel_count=2)
    # The lines are sorted by k, with readout "last" before "all".
    line_keys = sorted(dag_sizes, key=lambda line_key: (get_value_sort_key(line_key[0]), line_key[1] == "all"))
    colors = charts.assign_colors(dict.fromkeys(k for k, _ in line_keys))
    for size_index, (axes, y_label) in enumerate(zip(panels, ("Nodes", "Edges"), strict=True)):
        for k, readout in line_keys:
            size_by_depth = dag_sizes[k, readout]
            depths = sorted(size_by_depth)
            counts = [size_by_depth[depth][size_index] for depth in depths]
            style = "o-" if readout == "last" else "x--"
            axes.plot(depths, counts, style, color=colors[k], label=f"k={k}, {readout}", markersize=3.5, linewidth=1)
        axes.set(xlabel="depth", ylabel=y_label, ylim=(0, 1.05 * max(1, axes.dataLim.ymax)))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    charts.add_legend(figure)
    caption = f"The size of the whole dataset's DAG, at each k, depth and readout that {model_name} was trained with."
    return Chart("dag-size", caption, figure)
