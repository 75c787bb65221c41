"""Training a model on one graph pair, and sampling its outputs under random vertex permutations."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.data.tasks.task import Task
from ntbench.models.core.model import FitContext, Model
from ntbench.models.core.params import ModelParams, TrainingParams
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.training.lr_schedule import PlateauDetector
from ntbench.models.training.optimizer import Adam
from ntbench.structure.permutations import permute_vertices
from ntbench.structure.subgraph_bags import select_graphs

PERMUTATION_COUNT = 32
OUTPUT_COUNT = 16
STEPS_PER_EPOCH = 4

# The defaults of torch's ReduceLROnPlateau.
_PLATEAU_PATIENCE = 10
_PLATEAU_FACTOR = 0.1

_VALIDATION_COPY_COUNT = 8  # of the 2 * PERMUTATION_COUNT copies that a non-neural model is fitted on
_FIRST = 0
_SECOND = 1
_BOTH = np.array([_FIRST, _SECOND])


class OutputSamples(NamedTuple):
    """A trained model's outputs. Each array has one row per permutation."""

    first: np.ndarray
    second: np.ndarray
    control: np.ndarray  # the first graph under further permutations


def sample_outputs(
    model: Model, params: ModelParams, pair: GraphSet, epochs: int, rng: np.random.Generator
) -> OutputSamples:
    """Train `model` to separate the two graphs of `pair`, and evaluate it on unseen permutations of them."""
    if isinstance(model, NeuralModel):
        assert isinstance(params, TrainingParams)
        return _sample_network_outputs(model, params, pair, epochs, rng)
    return _sample_classifier_outputs(model, params, pair, epochs, rng)


def train_with_cosine_loss(network: nn.Module, batches: Sequence[Any], params: TrainingParams, epochs: int) -> None:
    """Minimize the cosine similarity between the two output rows of each batch, down to 0.

    Training never stops early, because the running statistics of batch normalization would still be far from the
    batch statistics.
    """
    lr = params.lr
    optimizer = Adam(network.parameters(), lr, params.weight_decay)
    plateau_detector = PlateauDetector(_PLATEAU_PATIENCE)
    for _ in range(epochs):
        mean_loss = 0.0
        for batch in batches:
            first_output, second_output = network(batch)
            loss = torch.cosine_similarity(first_output, second_output, dim=0).relu()
            loss.backward()
            optimizer.step()
            mean_loss += loss.item() / len(batches)

        if plateau_detector.add_loss(mean_loss):
            lr *= _PLATEAU_FACTOR
            optimizer.set_learning_rate(lr)


def _sample_network_outputs(
    model: NeuralModel, params: TrainingParams, pair: GraphSet, epochs: int, rng: np.random.Generator
) -> OutputSamples:
    permuted_pairs = model.iter_permuted(pair, params, rng)
    initial_pair = next(permuted_pairs)
    model.check_memory(model.create_loader(initial_pair, params), params, _BOTH)
    network = model.build_network(Encoding.fit(initial_pair.data, _BOTH), OUTPUT_COUNT, params)
    training_pairs = [initial_pair, *islice(permuted_pairs, STEPS_PER_EPOCH - 1)]
    batches = [model.collate_graphs(prepared, _BOTH) for prepared in training_pairs]
    train_with_cosine_loss(network, batches, params, epochs)
    network.eval()

    @torch.no_grad()
    def compute_output(prepared: Any, graph_index: int) -> np.ndarray:
        # Each graph is its own batch, because its position in a batch could change the rounding error.
        batch = model.collate_graphs(prepared, np.array([graph_index]))
        return network(batch)[0].double().numpy()

    first_outputs = [compute_output(prepared, _FIRST) for prepared in islice(permuted_pairs, PERMUTATION_COUNT)]
    second_outputs = []
    control_outputs = []
    for prepared in islice(permuted_pairs, PERMUTATION_COUNT):
        second_outputs.append(compute_output(prepared, _SECOND))
        control_outputs.append(compute_output(prepared, _FIRST))
    return OutputSamples(np.array(first_outputs), np.array(second_outputs), np.array(control_outputs))


def _sample_classifier_outputs(
    model: Model, params: ModelParams, pair: GraphSet, epochs: int, rng: np.random.Generator
) -> OutputSamples:
    """Fit a non-neural model on permuted copies of the graphs as two classes, and predict further copies."""
    fit_classes = np.tile(_BOTH, PERMUTATION_COUNT)
    test_classes = np.repeat([_FIRST, _SECOND, _FIRST], PERMUTATION_COUNT)
    classes = np.concatenate([fit_classes, test_classes])
    split_points = [len(fit_classes) - _VALIDATION_COPY_COUNT, len(fit_classes)]
    train_indices, validation_indices, test_indices = np.split(np.arange(len(classes)), split_points)

    task = Task(("first", "second"))
    copies = permute_vertices(select_graphs(pair, classes), rng).with_task(task)
    prepared = preprocess(model, copies, params)
    train = LabeledSubset(train_indices, classes[train_indices])
    validation = LabeledSubset(validation_indices, classes[validation_indices])
    fit_seed = int(rng.integers(2**31))
    fitted = model.fit(prepared, params, FitContext(task, train, validation, epochs, fit_seed), lambda epoch: None)
    predictions = np.asarray(model.predict(prepared, params, fitted.weights, task, test_indices), float)
    first, second, control = np.split(predictions, 3)
    return OutputSamples(first, second, control)
