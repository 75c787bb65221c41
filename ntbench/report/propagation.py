"""The plots and the CSV file of `ntbench propagation`."""

from collections.abc import Iterator, Mapping
from itertools import batched
from statistics import mean
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from ntbench.expressivity.propagation.results import PropagationResult, Shares, get_max_distance
from ntbench.report import charts
from ntbench.report.document import Block, Chart, Heading, Paragraph
from ntbench.report.formats.csv import format_csv
from ntbench.utils.text import pluralize

_MARKERS = "os^vD<>P*X"
# The height of one row of panels, in inches.
_SHARE_PANEL_HEIGHT = 2.3
_ENERGY_PANEL_HEIGHT = 2.4
_TRANSFER_PANEL_HEIGHT = 2.6
_PANELS_PER_SHARE_ROW = 2


class _MeasurementRow(NamedTuple):
    """One row of `propagation.csv`. None is written as an empty cell."""

    measure: str
    model: str
    norm: str | None
    depth: int
    distance: int | None
    value: float


def build_blocks(result: PropagationResult) -> Iterator[Block]:
    """Yield the report. A section without data is omitted."""
    yield Heading(f"{result.dataset_name}: oversquashing and oversmoothing", level=1)
    yield Paragraph(
        f"DAG-MLP at each k, and GIN, on {pluralize(result.graph_count, 'graph')}. The share at a depth is the mean "
        "over the roots that have a vertex at that distance."
    )
    yield from _build_node_section(result)
    yield from _build_sensitivity_section(result)
    yield from _build_energy_section(result)
    yield from _build_transfer_section(result)


def _build_node_section(result: PropagationResult) -> Iterator[Block]:
    shares_by_model = {name: model.node_shares for name, model in result.models.items()}
    if not _has_shares(shares_by_model):
        return
    caption = (
        "The share of a tree's nodes whose vertex is at each distance from the root, counted exactly for "
        f"{result.counted_root_count:,} roots. In GIN's tree only the leaves are counted, because only they receive "
        "input."
    )
    yield Heading("Oversquashing: a tree's nodes", level=2)
    yield Chart("nodes", caption, _plot_shares(list(result.models), {"the nodes": shares_by_model}))


def _build_sensitivity_section(result: PropagationResult) -> Iterator[Block]:
    shares_by_measure: dict[str, dict[str, Shares]] = {}
    for name, model in result.models.items():
        for norm, shares in model.sensitivity_shares.items():
            shares_by_measure.setdefault(f"gradient, norm={norm}", {})[name] = shares
    if not any(map(_has_shares, shares_by_measure.values())):
        return
    caption = (
        "The gradient norm of the root's embedding with respect to each vertex's input, summed by distance and "
        f"divided by the sum over all vertices, for {result.probed_root_count:,} roots. The networks are untrained, "
        "so the result depends on their normalization. On trees, a vertex at distance d passes through d MLPs, whose "
        "gain is higher with batch normalization and lower without normalization. In GIN, all vertices pass through "
        "the same number of MLPs."
    )
    yield Heading("Oversquashing: the root's sensitivity", level=2)
    yield Chart("sensitivity", caption, _plot_shares(list(result.models), shares_by_measure))


def _build_energy_section(result: PropagationResult) -> Iterator[Block]:
    lines_by_norm: dict[str, dict[str, dict[int, float]]] = {}
    for name, model in result.models.items():
        for norm, energies in model.energies.items():
            lines_by_norm.setdefault(norm, {})[name] = dict(enumerate(energies))
    if not lines_by_norm:
        return
    figure, panels = charts.create_panels(_ENERGY_PANEL_HEIGHT, len(lines_by_norm), sharey=True)
    for axes, (norm_name, lines) in zip(panels, lines_by_norm.items(), strict=True):
        _plot_lines(axes, list(result.models), lines)
        axes.set(title=f"norm={norm_name}", xlabel="Depth")
    panels[0].set(ylabel="Dirichlet energy", ylim=(0, None))
    charts.add_legend(figure)
    caption = (
        "The mean squared distance between the embeddings of neighbors, divided by the mean squared norm of an "
        "embedding, in untrained networks. At 0, neighbors have equal embeddings."
    )
    yield Heading("Oversmoothing", level=2)
    yield Chart("energy", caption, figure)


def _build_transfer_section(result: PropagationResult) -> Iterator[Block]:
    if not result.transfer:
        return
    figure, panels = charts.create_panels(_TRANSFER_PANEL_HEIGHT, len(result.transfer), sharey=True)
    for axes, (task_name, accuracies) in zip(panels, result.transfer.items(), strict=True):
        lines = {
            name: {radius: 100 * mean(scores) for radius, scores in scores_by_radius.items() if scores}
            for name, scores_by_radius in accuracies.items()
        }
        _plot_lines(axes, list(accuracies), lines)
        axes.set(title=task_name, xlabel="Radius and depth", ylim=(0, 104))
    panels[0].set(ylabel="Test accuracy (%)")
    charts.add_legend(figure)
    caption = (
        "The mean over the repeats on generated graphs, with one configuration for all models. In the published "
        "NeighborsMatch, edges point toward the root. In the undirected version, a 0-NT restores these directions, "
        "so the task is harder for GIN. The test graphs of RingTransfer, and of NeighborsMatch at radius 2, also "
        "occur in training."
    )
    yield Heading("Label transfer", level=2)
    yield Chart("transfer", caption, figure)


def _has_shares(shares_by_model: Mapping[str, Shares]) -> bool:
    return any(get_max_distance(shares) > 0 for shares in shares_by_model.values())


def _plot_shares(model_names: list[str], shares_by_measure: Mapping[str, Mapping[str, Shares]]) -> Figure:
    """Plot two panels per measure: the share by distance at the maximum depth, and the farthest share by depth."""
    panel_count = _PANELS_PER_SHARE_ROW * len(shares_by_measure)
    figure, panels = charts.create_panels(_SHARE_PANEL_HEIGHT, panel_count, _PANELS_PER_SHARE_ROW, sharey=True)
    panel_rows = batched(panels, _PANELS_PER_SHARE_ROW)
    for (left, right), (measure, shares_by_model) in zip(panel_rows, shares_by_measure.items(), strict=True):
        max_depth = max(map(get_max_distance, shares_by_model.values()))
        distance_lines = {}
        depth_lines = {}
        for name, shares in shares_by_model.items():
            distance_lines[name] = dict(enumerate(shares[max_depth - 1]))
            depth_lines[name] = {depth: row[depth] for depth, row in enumerate(shares, start=1) if row}
        _plot_lines(left, model_names, distance_lines)
        _plot_lines(right, model_names, depth_lines)
        left.set(title=f"At depth {max_depth}", xlabel="Distance from the root", ylabel=f"Share of {measure}")
        right.set(title="The farthest vertices", xlabel="Depth, and their distance")
    # The y axis is shared, so this applies to all panels.
    _set_log_percent_axis(panels[-_PANELS_PER_SHARE_ROW])
    charts.add_legend(figure)
    return figure


def _set_log_percent_axis(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda share, position: f"{100 * share:g}%")
    axes.yaxis.set_minor_formatter(NullFormatter())
    # The range always includes the ticks at 10% and 100%.
    bottom, _ = axes.get_ylim()
    axes.set_ylim(min(0.09, bottom), 1.2)


def _plot_lines(axes: Axes, model_names: list[str], lines: Mapping[str, Mapping[int, float]]) -> None:
    """Plot each model's `{x: y}` points, with a color and a marker that depend on its index in `model_names`."""
    colors = charts.assign_colors(model_names)
    for name, points in lines.items():
        marker = _MARKERS[model_names.index(name)]
        # Lines often coincide, so their markers are hollow and differ in shape.
        axes.plot(
            list(points), list(points.values()), color=colors[name], marker=marker, fillstyle="none", lw=1, label=name
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def format_measurements_csv(result: PropagationResult) -> str:
    """Return the contents of `propagation.csv`, which has one row per measured value."""
    return format_csv([row._asdict() for row in _iter_measurement_rows(result)], line_terminator="\n")


def _iter_measurement_rows(result: PropagationResult) -> Iterator[_MeasurementRow]:
    for name, model in result.models.items():
        yield from _iter_share_rows("nodes", name, None, model.node_shares)
        for norm, shares in model.sensitivity_shares.items():
            yield from _iter_share_rows("sensitivity", name, norm, shares)
        for norm, energies in model.energies.items():
            for depth, energy in enumerate(energies):
                yield _MeasurementRow("energy", name, norm, depth, distance=None, value=energy)
    for task_name, accuracies in result.transfer.items():
        for name, scores_by_radius in accuracies.items():
            for radius, scores in scores_by_radius.items():
                for score in scores:
                    yield _MeasurementRow(task_name, name, norm="batch", depth=radius, distance=radius, value=score)


def _iter_share_rows(measure: str, model_name: str, norm: str | None, shares: Shares) -> Iterator[_MeasurementRow]:
    for depth, row in enumerate(shares, start=1):
        for distance, share in enumerate(row):
            yield _MeasurementRow(measure, model_name, norm, depth, distance, share)
