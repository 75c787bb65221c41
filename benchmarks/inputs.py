"""The datasets, batches and fit contexts that several sections use."""

import math
from collections.abc import Iterable, Sequence

import networkx as nx
import numpy as np

from ntbench import GraphSet
from ntbench.data.graphs.folds import Fold
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.models.core.model import FitContext

TU_DATASETS = ("MUTAG", "NCI1", "PROTEINS", "ENZYMES", "IMDB-BINARY", "IMDB-MULTI")


def get_targets(data: GraphSet) -> np.ndarray:
    """Return the targets of `data`, which must have some."""
    if data.targets is None:
        raise ValueError(f"{data.name} has no targets.")
    return data.targets


def split_batches(graphs: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Split graph indices into batches of nearly equal size, as ntbench does, so that the step counts are equal."""
    return np.array_split(graphs, math.ceil(len(graphs) / batch_size))


def make_random_fold(graph_count: int, train_size: int, validation_size: int, seed: Sequence[int]) -> Fold:
    """Return a fold whose test set has all graphs that are not drawn for training or validation."""
    graphs = np.random.default_rng(seed).permutation(graph_count)
    train, validation, test = np.split(graphs, [train_size, train_size + validation_size])
    return Fold(train, validation, test)


def make_fit_context(
    data: GraphSet, train_items: np.ndarray, validation_items: np.ndarray, epochs: int, device: str = "cpu"
) -> FitContext:
    """Return the context for fitting a model to these item indices with seed 0."""
    targets = get_targets(data)
    train = LabeledSubset(train_items, targets[train_items])
    validation = LabeledSubset(validation_items, targets[validation_items])
    return FitContext(data.get_task(), train, validation, epochs=epochs, seed=0, device=device)


def make_synthetic_dataset(name: str, graphs: Iterable[nx.Graph]) -> GraphSet:
    """Convert `graphs` to a dataset with three random vertex labels and two alternating classes."""
    graphs = list(graphs)
    edges = list(nx.disjoint_union_all(graphs).to_directed().edges)
    graph_index = np.arange(len(graphs)).repeat([len(graph) for graph in graphs])
    labels = np.random.default_rng(0).integers(3, size=len(graph_index))
    targets = np.arange(len(graphs)) % 2
    return GraphSet.from_edges(edges, graph_index, targets, vertex_labels=labels, name=name)
