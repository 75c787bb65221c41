"""The stored fits of one model, applied to new graphs as an ensemble."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ntbench.data.graphs.chunking import concatenate_graphs, iter_chunks
from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.folds import read_splits
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.serialization import from_arrays
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.execution.jobs import predict_items
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.results.evaluation import Evaluation, merge_evaluations
from ntbench.experiment.results.runs import Fit
from ntbench.experiment.storage.record_reader import (
    GRAPHS_FILE,
    SPLITS_FILE,
    WEIGHTS_PREFIX,
    check_prediction_files,
    get_fit_path,
    read_arrays,
    read_evaluations,
)
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.core.model import Model, Weights
from ntbench.models.plugins.registry import find_model
from ntbench.utils.progress import ProgressBar

# The number of items that are preprocessed together. A model that is not `self_contained` is transductive: it
# preprocesses them with the experiment's graphs, and a kernel matrix is quadratic in the total.
_INDUCTIVE_CHUNK_SIZE = 10_000
_TRANSDUCTIVE_CHUNK_SIZE = 1_000


class EnsembleMember(NamedTuple):
    """A fit, and the fold that it was trained on."""

    fold_index: int
    fit: Fit


class EnsemblePrediction(NamedTuple):
    """The statistics of the members' predictions. Both arrays have shape [item_count, class or column count].

    A member that had no training value for a target column is left out of that column.
    """

    mean: np.ndarray  # NaN if no member remains
    std: np.ndarray  # the sample standard deviation; NaN for a single member


@dataclass(frozen=True)
class Ensemble:
    """The fits of one model in a record."""

    record_directory: Path
    evaluation: Evaluation
    model: Model
    members: list[EnsembleMember]
    experiment_graphs: GraphSet  # the dataset of the experiment

    @classmethod
    def load(
        cls, record_directory: Path, model_name: str | None, fold_index: int | None, repeat_index: int | None
    ) -> Self:
        """Load the fits of a model, by default of the one with the best mean validation score.

        `fold_index` and `repeat_index` restrict the members to one fold or one repeat. None selects all.
        """
        evaluation = merge_evaluations(read_evaluations(record_directory))
        model_name = _resolve_model_name(evaluation, model_name)
        _check_index("fold", fold_index, evaluation.protocol.folds, evaluation.experiment)
        _check_index("repeat", repeat_index, evaluation.protocol.repeats, evaluation.experiment)
        model_result = evaluation.models[model_name]
        members = [
            EnsembleMember(index, fit)
            for index, fold in enumerate(model_result.folds)
            for fit in fold.fits
            if fold_index in (None, index) and repeat_index in (None, fit.repeat)
        ]
        check_prediction_files(record_directory, evaluation.get_storage_name(model_name), members)
        model = find_model(model_name)
        if model_result.behaviour and not OutputChecksum(*model_result.behaviour).matches(model):
            raise NtbenchError(
                f"{model_name} no longer computes the same outputs as in {evaluation.experiment}, so its stored "
                "weights are invalid. Load the version of the plug-in that was trained, or train again."
            )
        experiment_graphs = from_arrays(read_arrays(record_directory / GRAPHS_FILE), evaluation.task)
        return cls(record_directory, evaluation, model, members, experiment_graphs)

    @property
    def task(self) -> Task:
        return self.evaluation.task

    def predict(self, graphs: GraphSet, device: str = "cpu") -> EnsemblePrediction:
        """Predict every item of `graphs`, whose features must be aligned with those of `experiment_graphs`."""
        shape = (graphs.num_items, len(self.task.classes or self.task.columns))
        mean = np.empty(shape)
        std = np.empty(shape)
        chunk_size = _INDUCTIVE_CHUNK_SIZE if self.model.self_contained else _TRANSDUCTIVE_CHUNK_SIZE
        with ProgressBar("Predicting", graphs.num_items * len(self.members)) as progress_bar:
            for chunk, items in iter_chunks(graphs, chunk_size):
                predictions = self._predict_chunk(chunk, len(items), device, progress_bar)
                # NumPy warns where too few members have a value, and returns the NaN that is documented.
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    mean[items] = np.nanmean(predictions, axis=0)
                    std[items] = np.nanstd(predictions, axis=0, ddof=1)
        return EnsemblePrediction(mean, std)

    def fit_encoding(self) -> Encoding:
        """Return an encoding of the items that at least one member was trained on."""
        graphs = self.experiment_graphs
        unit_count = len(graphs) if self.task.unit == "graph" else graphs.num_items
        folds = read_splits(self.record_directory / SPLITS_FILE, unit_count)
        training_units = np.concatenate([folds[member.fold_index].train for member in self.members])
        item_units = graphs.get_item_units(np.arange(graphs.num_items))
        return Encoding.fit_on_items(graphs, np.flatnonzero(np.isin(item_units, training_units)))

    def _predict_chunk(
        self, chunk: GraphSet, item_count: int, device: str, progress_bar: ProgressBar
    ) -> list[np.ndarray]:
        """Return each member's predictions for the first `item_count` items of `chunk`."""
        items = np.arange(item_count)
        if self.model.self_contained:
            context = WorkerContext(chunk)
        else:
            context = WorkerContext(concatenate_graphs(self.experiment_graphs, chunk))
            items += self.experiment_graphs.num_items
        predictions = []
        for member in self.members:
            params = self.model.Params.parse(member.fit.params)
            weights = self._read_weights(member)
            predictions.append(predict_items(context, self.model, params, weights, self.task, items, device))
            progress_bar.advance(item_count)
        return predictions

    def _read_weights(self, member: EnsembleMember) -> Weights:
        storage_name = self.evaluation.get_storage_name(self.model.name)
        fit_path = get_fit_path(
            self.record_directory, storage_name, member.fold_index, member.fit.params, member.fit.repeat
        )
        arrays = read_arrays(fit_path.with_suffix(".npz"))
        return {
            name.removeprefix(WEIGHTS_PREFIX): array
            for name, array in arrays.items()
            if name.startswith(WEIGHTS_PREFIX)
        }


def _resolve_model_name(evaluation: Evaluation, requested_name: str | None) -> str:
    """Return the key of `evaluation.models` for `requested_name`, or by default the best model on validation."""
    models = evaluation.models
    if not requested_name:
        return max(models, key=lambda name: evaluation.task.sign * models[name].validation)
    model_name = requested_name.lower()
    if model_name not in models:
        raise NtbenchError(
            f"{evaluation.experiment} has no model '{model_name}'.{format_suggestion(model_name, models)} "
            f"Its models are {', '.join(models)}."
        )
    return model_name


def _check_index(option_name: str, index: int | None, count: int, experiment_name: str) -> None:
    if index is not None and not 0 <= index < count:
        raise NtbenchError(f"--{option_name} is {index}, but {experiment_name} has {option_name}s 0 to {count - 1}.")
