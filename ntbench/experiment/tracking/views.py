"""Saved views, which make MLflow's pages open with the relevant columns and charts.

MLflow's web interface stores a view in a tag of the experiment, and applies the view that the URL names. The format is
that of its "Save view" button. It is undocumented, so the browser tests check this module against it.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.tracking.run_data import DISPLAY_TAGS
from ntbench.trees.config import TREE_SHAPE_PARAM_NAMES
from ntbench.utils.hashing import digest_json

if TYPE_CHECKING:
    from ntbench.experiment.tracking.store import MlflowExperiment

type _Column = tuple[Literal["params", "tags", "metrics"], str]

# All widths are in pixels, and are chosen so that a model's whole row fits on a laptop screen.
_COLUMN_WIDTHS = {
    "test": 125,
    "vs baseline": 140,
    "interval": 145,
    "p": 80,
    "metric": 160,
    "model": 120,
    "state": 100,
    "same DAG as": 280,
    "reason": 300,
}
_HEADER_PADDING = 45
_CHARACTER_WIDTH = 7


@dataclass(frozen=True)
class View:
    """A table or a page of charts, over the runs that match all `filters`."""

    name: str
    filters: list[str]
    state: dict[str, Any]  # the state of MLflow's page
    shows_charts: bool = False


def save_view(view: View, experiment: MlflowExperiment, timestamp: float) -> str:
    """Store `view` in `experiment`, and return its route: the URL without the server's address."""
    filters = list(view.filters)
    if experiment.has_other_owners():
        filters.append(experiment.owner_filter)
    state = json.dumps(view.state | {"searchFilter": " and ".join(filters)})
    saved_view = {"name": view.name, "createdAt": int(1000 * timestamp), "state": state}
    key = digest_json([view.name, experiment.owner])
    experiment.set_tag(f"mlflow.sharedViewState.{key}", json.dumps(saved_view))

    route = f"#/experiments/{experiment.id}/runs?workflowType=machine_learning&viewStateShareKey={key}"
    return f"{route}&compareRunsMode=CHART" if view.shows_charts else route


def build_models_view(evaluation: Evaluation) -> View:
    """Return the table of models and grid cells. The models are logged last, so MLflow lists them first."""
    columns: list[_Column] = [("tags", key) for key in DISPLAY_TAGS]
    columns += [("params", key) for key in _list_displayed_params(evaluation)]
    if evaluation.has_grid:
        columns.append(("tags", "same DAG as"))
    if evaluation.has_selection:
        columns.append(("tags", "selected by"))
    columns.append(("tags", "constant"))
    if evaluation.task.standardized:
        columns.append(("tags", "metric"))
    trial_count = evaluation.protocol.trials
    name = f"Models, {trial_count} trials" if trial_count else "Models"
    return View(name, filters=[f"params.trials = '{trial_count}'"], state=_build_table_state(columns))


def build_training_runs_view(evaluation: Evaluation) -> View:
    """Return the table of all trials and fits."""
    columns: list[_Column] = [("params", key) for key in ("model", "fold", *_list_displayed_params(evaluation))]
    columns += [
        ("tags", "kind"),
        ("tags", "state"),
        ("metrics", f"validation_{evaluation.task.metric}"),
        ("metrics", "seconds"),
        ("tags", "reason"),
    ]
    return View("Table", filters=[], state=_build_table_state(columns))


def build_charts_view(model_name: str, evaluation: Evaluation) -> View:
    """Return the parallel coordinates and learning curves of one model.

    Each model has a separate view, because parallel coordinates omit every run that lacks one of their parameters.
    """
    model = evaluation.models[model_name]
    score_metric = f"validation_{evaluation.task.metric}"
    grid_params = list(model.cells[0].values) if model.cells else []
    parallel_coordinates = {
        "type": "PARALLEL",
        "selectedParams": list(model.searched) or [*grid_params, "fold"],
        "selectedMetrics": [score_metric],
        "showAllRuns": True,
    }
    learning_curves = [
        {"type": "LINE", "metricKey": f"curve/{key}", "xAxisKey": "step", "displayPoints": False, "lineSmoothness": 0}
        for key in ("validation_score", "validation_loss", "train_loss")
    ]
    state = {
        "orderByKey": f"metrics.`{score_metric}`",
        "orderByAsc": evaluation.task.sign < 0,
        **_build_charts_state({"Hyperparameters": [parallel_coordinates], "curve": learning_curves}),
    }
    run_kind = "trial" if model.trials else "fit"
    filters = [f"params.model = '{model_name}'", f"tags.kind = '{run_kind}'"]
    return View(f"Charts of {model_name}", filters, state, shows_charts=True)


def _list_displayed_params(evaluation: Evaluation) -> list[str]:
    """Return the tree shape parameters that any model has, followed by the parameters that a grid varies."""
    models = evaluation.models.values()
    available_params = {key for model in models for key in model.folds[0].params}
    grid_params = [key for model in models if model.cells for key in model.cells[0].values]
    return [key for key in dict.fromkeys([*TREE_SHAPE_PARAM_NAMES, *grid_params]) if key in available_params]


def _build_table_state(columns: list[_Column]) -> dict[str, Any]:
    widths = {
        f"{kind}.`{key}`": _COLUMN_WIDTHS.get(key, _HEADER_PADDING + _CHARACTER_WIDTH * len(key))
        for kind, key in columns
    }
    return {"selectedColumns": list(widths), "columnOrder": list(widths), "columnWidths": widths}


def _build_charts_state(charts_by_section: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    return {
        "compareRunSections": [
            {"uuid": section, "name": section, "display": True, "isReordered": True, "columns": len(charts)}
            for section, charts in charts_by_section.items()
        ],
        "compareRunCharts": [
            chart | {"uuid": f"{section}{index}", "metricSectionId": section, "isGenerated": False, "deleted": False}
            for section, charts in charts_by_section.items()
            for index, chart in enumerate(charts)
        ],
        "isAccordionReordered": True,
    }
