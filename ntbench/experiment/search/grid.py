"""Grids for ablations: each combination of hyperparameter values is a cell, and equivalent cells are trained once."""

from collections.abc import Container, Hashable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError, TooLargeError
from ntbench.experiment.results.runs import GridCell
from ntbench.experiment.search.space import SearchSpace
from ntbench.experiment.search.space_entries import group_entries_by_model, parse_param_value
from ntbench.experiment.search.value_parsing import check_cell_count, parse_grid_values
from ntbench.models.core.model import Model
from ntbench.models.core.preprocessing import build_model_inputs
from ntbench.trees.config import TREE_SHAPE_PARAM_NAMES
from ntbench.trees.digest import DagDigest, compute_dag_digest
from ntbench.utils.progress import ProgressBar

Axes = dict[str, list[Any]]  # the values of each hyperparameter of a grid

_, _DEPTH_PARAM_NAME = TREE_SHAPE_PARAM_NAMES


def resolve_axes(
    models: Sequence[Model], grid: Mapping[str, Any], spaces: Mapping[str, SearchSpace]
) -> dict[str, Axes]:
    """Return the validated axes of each model, by name.

    A model gets only the hyperparameters that it has, so in a grid of k and depth, a baseline runs once per depth.
    """
    parsed_grid = {key: parse_grid_values(key, specification) for key, specification in grid.items()}
    grid_by_model = group_entries_by_model(parsed_grid, models, "--grid")
    return {model.name: _validate_axes(model, grid_by_model[model.name], spaces[model.name]) for model in models}


def make_cells(model: Model, space: SearchSpace, axes: Axes, data: GraphSet) -> list[GridCell]:
    """Return one cell for each combination of values in `axes`, or a single cell if `axes` is empty.

    If the axes vary the tree shape, this builds the DAG of each cell, to detect equivalent and oversized cells.
    """
    combinations = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    cell_params = [model.Params.parse(space.base_params | values, model.name) for values in combinations]
    cells = [
        GridCell(values=values, params=params.model_dump())
        for values, params in zip(combinations, cell_params, strict=True)
    ]
    if axes.keys().isdisjoint(TREE_SHAPE_PARAM_NAMES):
        return cells

    deduplicator = _CellDeduplicator(model)
    with ProgressBar(f"DAGs of {model.name}", len(cells)) as progress_bar:
        for index, params in enumerate(cell_params):
            try:
                dag = model.build_dag(build_model_inputs(model, data, params), params)
                if dag:
                    cells[index] = deduplicator.add_cell(cells[index], compute_dag_digest(dag))
            except TooLargeError as error:
                cells[index] = cells[index].model_copy(update={"state": "too large", "reason": str(error)})
            progress_bar.advance()
    return cells


class _CellDeduplicator:
    """Links each cell of a model to the first cell that has the same DAG, or that computes the same function."""

    def __init__(self, model: Model) -> None:
        self._reads_depth = _DEPTH_PARAM_NAME in model.specific_param_names
        self._first_cell_by_function: dict[Hashable, GridCell] = {}
        self._first_cell_by_dag: dict[Hashable, GridCell] = {}

    def add_cell(self, cell: GridCell, digest: DagDigest) -> GridCell:
        """Register `cell`, and return it with `same_dag` and `same_model` set.

        A cell that computes the same function as an earlier cell takes that cell's `params`, and so shares its fits.
        """
        function_key = (digest, _get_param_values(cell, exclude=self._get_dag_only_param_names(cell)))
        dag_key = (digest.dag, _get_param_values(cell, exclude=TREE_SHAPE_PARAM_NAMES))
        same_function_cell = self._first_cell_by_function.setdefault(function_key, cell)
        same_dag_cell = self._first_cell_by_dag.setdefault(dag_key, cell)
        if same_function_cell is not cell:
            return GridCell(
                values=cell.values,
                params=same_function_cell.params,
                same_dag=same_function_cell.values,
                same_model=True,
            )
        if same_dag_cell is not cell:
            return cell.model_copy(update={"same_dag": same_dag_cell.values})
        return cell

    def _get_dag_only_param_names(self, cell: GridCell) -> set[str]:
        """Return the hyperparameters that act only through the DAG.

        The depth is not among them if the model's code reads it, or if it determines the width that fits a budget.
        """
        if self._reads_depth or cell.params.get("max_parameters"):
            return set(TREE_SHAPE_PARAM_NAMES) - {_DEPTH_PARAM_NAME}
        return set(TREE_SHAPE_PARAM_NAMES)


def _get_param_values(cell: GridCell, exclude: Container[str]) -> tuple[Hashable, ...]:
    return tuple(value for name, value in cell.params.items() if name not in exclude)


def _validate_axes(model: Model, axes: Axes, space: SearchSpace) -> Axes:
    """Convert the values in `axes` to the types that `model` declares, and remove duplicates."""
    validated_axes = {}
    for name, values in axes.items():
        if name in space.fixed:
            raise NtbenchError(
                f"{name} of {model.name} has both --set and --grid. "
                f"Remove one of them, or restrict each to one model with MODEL.{name}."
            )
        validated_axes[name] = list(dict.fromkeys(parse_param_value(model, name, value, "--grid") for value in values))
    check_cell_count(model.name, prod(len(values) for values in validated_axes.values()))
    return validated_axes
