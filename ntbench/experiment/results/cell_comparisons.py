"""The comparison of each grid cell with the matching cell of its model's baseline."""

from dataclasses import replace

from ntbench.data.graphs.folds import FoldSizes
from ntbench.experiment.results.comparisons import compare_results
from ntbench.experiment.results.model_result import CellResult, ModelResult
from ntbench.experiment.results.runs import GridCell
from ntbench.experiment.results.statistics import Comparison


def attach_cell_comparisons(
    models: dict[str, ModelResult], pairs: list[tuple[str, str]], fold_sizes: FoldSizes
) -> dict[str, ModelResult]:
    """Return `models` with the `comparison` of every cell computed from the cells' scores."""
    comparisons = _compare_cells(models, pairs, fold_sizes)
    return {name: _attach_comparisons(model, comparisons[name]) for name, model in models.items()}


def _compare_cells(
    models: dict[str, ModelResult], pairs: list[tuple[str, str]], fold_sizes: FoldSizes
) -> dict[str, dict[str, Comparison]]:
    """Compare each cell with the matching cell of its model's first baseline, with Holm's adjustment over all pairs.

    Return the comparisons by model name and cell title. Cells that share their fits count as one.
    """
    first_baselines = dict(reversed(pairs))  # For a repeated key, `dict` keeps the last value.
    cells: dict[str, CellResult] = {}
    id_pairs: dict[tuple[str, str], tuple[str, str]] = {}  # by model name and cell title
    for model_name, baseline_name in first_baselines.items():
        for cell in models[model_name].cells:
            baseline_cell = _find_matching_cell(cell, models[baseline_name].cells)
            if baseline_cell and baseline_cell.folds and cell.folds:
                cell_id = f"{model_name} {cell.params}"
                baseline_id = f"{baseline_name} {baseline_cell.params}"
                cells[cell_id] = cell
                cells[baseline_id] = baseline_cell
                id_pairs[model_name, cell.title] = cell_id, baseline_id

    distinct_pairs = list(dict.fromkeys(id_pairs.values()))
    results = dict(zip(distinct_pairs, compare_results(cells, distinct_pairs, fold_sizes), strict=True))
    comparisons: dict[str, dict[str, Comparison]] = {model_name: {} for model_name in models}
    for (model_name, cell_title), id_pair in id_pairs.items():
        comparison = replace(results[id_pair], model=model_name, baseline=first_baselines[model_name])
        comparisons[model_name][cell_title] = comparison
    return comparisons


def _find_matching_cell(cell: GridCell, baseline_cells: list[CellResult]) -> CellResult | None:
    """Return the only baseline cell that matches `cell`, or None if none or several do.

    It must have the same value for each grid parameter of `cell` that the baseline has, and vary no other parameter.
    """
    matches = []
    for baseline_cell in baseline_cells:
        grid_keys = cell.values.keys() | baseline_cell.values.keys()
        baseline_values = {key: value for key, value in baseline_cell.requested_params.items() if key in grid_keys}
        if baseline_values.items() <= cell.values.items():
            matches.append(baseline_cell)
    return matches[0] if len(matches) == 1 else None


def _attach_comparisons(model: ModelResult, comparisons_by_title: dict[str, Comparison]) -> ModelResult:
    cells = [cell.model_copy(update={"comparison": comparisons_by_title.get(cell.title)}) for cell in model.cells]
    return model.model_copy(update={"cells": cells})
