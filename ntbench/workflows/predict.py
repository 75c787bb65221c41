"""`predict`, which applies the fits of an experiment to new graphs and returns a table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypedDict, Unpack

import pandas as pd

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.schema.options import LoadOptions
from ntbench.errors import NtbenchError
from ntbench.experiment.inference.ensemble import Ensemble
from ntbench.experiment.inference.feature_alignment import align_features, load_for_prediction
from ntbench.experiment.inference.prediction_table import build_prediction_table
from ntbench.experiment.inference.unseen_labels import UnseenLabels, count_unseen_labels
from ntbench.experiment.planning.options import StrPath
from ntbench.experiment.results.result import Result
from ntbench.experiment.storage.record_reader import find_experiments
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.models.plugins.plugin_files import load_plugin
from ntbench.models.training.devices import choose_devices
from ntbench.utils.progress import print_notice
from ntbench.utils.text import pluralize
from ntbench.utils.validation import ONE_OR_MANY, FrozenModel


class PredictKeywords(TypedDict, total=False):
    """The fields of `PredictOptions` as users pass them."""

    model: str | None
    fold: int | None
    repeat: int | None
    plugins: StrPath | Sequence[StrPath]
    smiles: str | None
    id_column: str | None
    graph_column: str | None
    decimal_mark: DecimalMarkChoice | None
    device: str
    workspace: StrPath


class PredictOptions(FrozenModel):
    """The validated options of `predict`."""

    model: str | None = None
    fold: int | None = None
    repeat: int | None = None
    plugins: Annotated[tuple[Path, ...], ONE_OR_MANY] = ()
    smiles: str | None = None
    id_column: str | None = None
    graph_column: str | None = None
    decimal_mark: DecimalMarkChoice | None = None
    device: str = "cpu"
    workspace: Path = DEFAULT_WORKSPACE


def predict(experiment: str | Result, data: GraphSet | StrPath, **options: Unpack[PredictKeywords]) -> pd.DataFrame:
    """Predict the targets of `data` with an ensemble of one model's fits.

    Args:
        experiment: An experiment's name, or the Result of `tune` or `train`.
        data: A GraphSet, a catalog name or a path. Its targets are not read.
        model: The model's name. The default is the model with the best mean validation score.
        fold, repeat: Use only the fits with this zero-based index.
        plugins: Python files that register the model.
        smiles, id_column, graph_column, decimal_mark: As for `load_dataset`, if `data` is a name or a path.
        device: "cpu", "cuda" or "cuda:N". It need not be the device that the fits were trained on.
        workspace: The directory in which the experiment's name is looked up.

    Returns:
        One row per graph, vertex or edge, in input order, with the mean and the standard deviation over the fits.
        The columns of an input table follow as text.
    """
    parsed_options = PredictOptions.parse(options)
    ensemble = _load_ensemble(experiment, parsed_options)
    device = choose_devices([ensemble.model], parsed_options.device)[ensemble.model.name]
    if not isinstance(data, GraphSet):
        load_options = parsed_options.model_dump(include=set(LoadOptions.model_fields))
        data = load_for_prediction(data, ensemble.experiment_graphs, **load_options)
    graphs = align_features(data, ensemble.experiment_graphs)

    notice = f"Predicting with {pluralize(len(ensemble.members), 'fit')} of {ensemble.model.name}"
    if not parsed_options.model and len(ensemble.evaluation.models) > 1:
        notice += ", the best on validation"
    print_notice(f"{notice}.")

    unseen = count_unseen_labels(graphs, ensemble.fit_encoding())
    _report_unseen_labels(unseen, graphs)

    frame = build_prediction_table(graphs, ensemble.predict(graphs, device), ensemble.task, unseen.item_counts)
    frame.attrs = {
        "experiment": ensemble.evaluation.experiment,
        "model": ensemble.model.name,
        "fits": len(ensemble.members),
        "unseen_labels": unseen.vertex_count + unseen.edge_count,
    }
    return frame


def _load_ensemble(experiment: str | Result, options: PredictOptions) -> Ensemble:
    if isinstance(experiment, Result):
        record_directory = experiment.folder
    elif isinstance(experiment, str):
        record_directory = find_experiments(options.workspace, [experiment])[0]
    else:
        raise NtbenchError(
            f"The first argument of predict must be an experiment's name or a Result, got {experiment!r:.60}."
        )
    for plugin_path in options.plugins:
        load_plugin(plugin_path)
    return Ensemble.load(record_directory, options.model, options.fold, options.repeat)


def _report_unseen_labels(unseen: UnseenLabels, graphs: GraphSet) -> None:
    counts = []
    if unseen.vertex_count:
        counts.append(f"{unseen.vertex_count:,} of {graphs.num_vertices:,} vertices")
    if unseen.edge_count:
        counts.append(f"{unseen.edge_count:,} of {graphs.num_edges:,} edges")
    if counts:
        print_notice(
            f"{' and '.join(counts)} have a label that did not occur in training. See the column unseen_labels."
        )
