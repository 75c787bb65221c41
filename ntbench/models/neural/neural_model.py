"""The base class of all networks, which connects them to the common training loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import nn

from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import ALL_TASK_KINDS, ALL_TASK_LEVELS, FitContext, Fitted, Model, Ranges, Weights
from ntbench.models.core.params import Architecture, TrainingParams
from ntbench.models.core.preprocessing import preprocess
from ntbench.models.neural.memory import MemoryEstimate
from ntbench.models.neural.parameter_budget import WidthSearch, count_parameters
from ntbench.models.nn.heads import EdgeBatch, EdgeNetwork
from ntbench.models.padding.edges import EdgePadder
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.padder import Padder
from ntbench.models.training.batch_loader import BatchLoader
from ntbench.models.training.executor import Executor
from ntbench.models.training.loop import compute_outputs, train_network
from ntbench.models.training.padded_executor import PaddedExecutor, should_pad
from ntbench.models.training.streams import use_thread_stream
from ntbench.structure.permutations import permute_vertices

# Keys of the stored weights.
_STATE_DICT_PREFIX = "module."
_TARGET_ENCODING_KEY = "coding"
_WIDTH_KEY = "budget_width"  # only if `max_parameters` determined the width


class PreparedDataset(Protocol):
    """The return type of `NeuralModel.prepare`."""

    @property
    def data(self) -> GraphSet:
        """The graphs on which the feature encoding is fitted."""


class NeuralModel[ParamsT: TrainingParams, PreparedT: PreparedDataset, BatchT](Model[ParamsT, PreparedT]):
    """A network that is trained by the common training loop.

    A subclass implements four steps:

    1. `prepare` precomputes structure for the whole dataset.
    2. `collate_graphs` and `collate_vertices` build a batch of type `BatchT` from it.
    3. `build_network` constructs the module that maps a batch to outputs.
    4. `estimate_memory` counts the activations of the largest batch.

    Edge tasks need no further code, because the network embeds the endpoints of each edge as vertices.
    """

    Params: type[TrainingParams] = TrainingParams
    space: tuple[Ranges, ...] = ("network",)
    task_levels = ALL_TASK_LEVELS
    task_kinds = ALL_TASK_KINDS
    self_contained = True
    reads_bounds = True
    is_iterative = True
    uses_gpu = True

    @abstractmethod
    def collate_graphs(self, prepared: PreparedT, graphs: np.ndarray) -> BatchT:
        """Return the batch for which the network returns one row per index in `graphs`."""

    @abstractmethod
    def collate_vertices(self, prepared: PreparedT, vertices: np.ndarray, params: ParamsT) -> BatchT:
        """Return the batch for which the vertex network returns one row per index in `vertices`."""

    @abstractmethod
    def build_network(self, encoding: Encoding, output_size: int, params: ParamsT) -> nn.Module:
        """Return a newly initialized module that maps a batch of graphs to [graph_count, output_size]."""

    def build_vertex_network(self, encoding: Encoding, output_size: int, params: ParamsT) -> nn.Module:
        """Return a newly initialized module that maps a batch of vertices to [vertex_count, output_size]."""
        return self.build_network(encoding, output_size, params)

    @abstractmethod
    def estimate_memory(self, loader: BatchLoader, params: ParamsT, items: np.ndarray) -> MemoryEstimate:
        """Estimate the memory of the largest batch when training on the item indices `items`."""

    def check_memory(self, loader: BatchLoader, params: ParamsT, items: np.ndarray) -> None:
        """Raise a TooLargeError if training on `items` would exceed `params.max_batch_gb`."""
        self.estimate_memory(loader, params, items).check_limit(self.name, params.max_batch_gb)

    def check_params(self, task: Task, params: ParamsT) -> None:
        if task.kind == "regression" and params.get_common_params().class_weight != "none":
            raise NtbenchError(f"class_weight=balanced needs classes, but the task is {task.title}. Remove it.")
        if params.has_parameter_budget:
            # No data has fewer features or outputs, so this rejects only a budget that `fit` would reject.
            prepared = preprocess(self, GraphSet.from_edges([(0, 1), (1, 0)], [0, 0]), params)
            encoding = Encoding.fit(prepared.data, [0])
            build = self.build_network if task.level == "graph" else self.build_vertex_network
            WidthSearch(self.name, params, partial(build, encoding, 1), lambda network, params: None).find_width()

    def create_loader(self, prepared: PreparedT, params: ParamsT) -> BatchLoader:
        """Return a loader that collates graphs, vertices or edges, according to the task level of the data."""
        collate: Callable[[np.ndarray], BatchT | EdgeBatch]
        if prepared.data.level == "graph":
            collate = partial(self.collate_graphs, prepared)
        elif prepared.data.level == "vertex":
            collate = partial(self.collate_vertices, prepared, params=params)
        else:
            collate = partial(self._collate_edges, prepared, params=params)
        return BatchLoader(prepared.data, collate)

    def create_padder(self, prepared: PreparedT, params: ParamsT, tables: FeatureTables) -> Padder | None:
        """Return the padded form of `collate_graphs` or `collate_vertices`. Without one, steps are not captured."""
        return None

    def iter_permuted(self, graphs: GraphSet, params: ParamsT, rng: np.random.Generator) -> Iterator[PreparedT]:
        """Endlessly yield `graphs` prepared in a random vertex order, so that each result has other rounding errors."""
        while True:
            yield preprocess(self, permute_vertices(graphs, rng), params)

    def fit(
        self, prepared: PreparedT, params: ParamsT, context: FitContext, on_epoch: Callable[[Epoch], None]
    ) -> Fitted:
        encoding = Encoding.fit_on_items(prepared.data, context.train.items)
        target_encoding = context.task.fit_target_encoding(context.train.targets, context.validation.targets)
        width = self._find_budget_width(prepared, params, context, encoding, len(target_encoding))
        if width:
            params = params.with_width(width)
        loader = self.create_loader(prepared, params)
        self.check_memory(loader, params, context.train.items)
        with deterministic_context(context.seed, context.device), use_thread_stream(context.device):
            network = self._build_task_network(context.task, encoding, len(target_encoding), params).to(context.device)
            padder = self._create_task_padder(prepared, params, encoding, context.device)
            executor = Executor(loader, context.device)
            if padder:
                executor = PaddedExecutor(loader, context.device, padder, network, context.task, self.name)
            with closing(executor):
                epoch, state_dict = train_network(network, executor, params, context, target_encoding, on_epoch)
            weights = {_STATE_DICT_PREFIX + key: tensor.numpy(force=True) for key, tensor in state_dict.items()}
        weights |= encoding.to_arrays()
        weights[_TARGET_ENCODING_KEY] = target_encoding
        if width:
            weights[_WIDTH_KEY] = np.array(width)
        return Fitted(weights, epoch, count_parameters(network), resolved_params={"width": width} if width else {})

    def predict(
        self, prepared: PreparedT, params: ParamsT, weights: Weights, task: Task, items: np.ndarray
    ) -> np.ndarray:
        return self.predict_on_device(prepared, params, weights, task, items, "cpu")

    def predict_on_device(
        self, prepared: PreparedT, params: ParamsT, weights: Weights, task: Task, items: np.ndarray, device: str
    ) -> np.ndarray:
        if _WIDTH_KEY in weights:
            params = params.with_width(weights[_WIDTH_KEY].item())
        target_encoding = weights[_TARGET_ENCODING_KEY]
        state_dict = {
            key.removeprefix(_STATE_DICT_PREFIX): torch.tensor(weights[key])
            for key in weights
            if key.startswith(_STATE_DICT_PREFIX)
        }
        with deterministic_context(0, device), use_thread_stream(device):
            network = self._build_task_network(task, Encoding.from_arrays(weights), len(target_encoding), params)
            network.load_state_dict(state_dict)
            outputs = compute_outputs(network.to(device), self.create_loader(prepared, params), items, params)
        return task.decode_outputs(outputs, target_encoding)

    def _find_budget_width(
        self, prepared: PreparedT, params: ParamsT, context: FitContext, encoding: Encoding, output_size: int
    ) -> int | None:
        """Return the width that `max_parameters` determines, if any."""
        if not params.has_parameter_budget:
            return None

        def run_network(network: nn.Module, fixed_params: ParamsT) -> None:
            loader = self.create_loader(prepared, fixed_params)
            self.check_memory(loader, fixed_params, context.train.items)
            compute_outputs(network, loader, context.train.items[:1], fixed_params)

        build_network = partial(self._build_task_network, context.task, encoding, output_size)
        return WidthSearch(self.name, params, build_network, run_network).find_width()

    def _create_task_padder(
        self, prepared: PreparedT, params: ParamsT, encoding: Encoding, device: str
    ) -> Padder | None:
        """Return the padder for the task level of the data, or None if training should use ordinary batches."""
        # Random ids would defeat the comparison of a padded batch with an ordinary one.
        if not should_pad(device) or params.random_ids or not FeatureTables.can_store(prepared.data, encoding):
            return None
        tables = FeatureTables(prepared.data, encoding, device)
        padder = self.create_padder(prepared, params, tables)
        return EdgePadder(padder, tables) if padder and prepared.data.level == "edge" else padder

    def _collate_edges(self, prepared: PreparedT, edges: np.ndarray, params: ParamsT) -> EdgeBatch:
        assert prepared.data.edge_items is not None
        endpoints, features, _ = prepared.data.edge_items
        feature_table = features.get_rows(features.labels[edges])
        vertex_batch = self.collate_vertices(prepared, endpoints[edges].ravel(), params)
        return EdgeBatch(vertex_batch, tuple(map(torch.from_numpy, feature_table.values())))

    def _build_task_network(self, task: Task, encoding: Encoding, output_size: int, params: ParamsT) -> nn.Module:
        if encoding.predicted_edges:
            width = get_width(params)
            vertex_network = self.build_vertex_network(encoding, width, params)
            return EdgeNetwork(vertex_network, width, encoding.predicted_edges, task.one_way, output_size)
        if task.level == "graph":
            return self.build_network(encoding, output_size, params)
        return self.build_vertex_network(encoding, output_size, params)


def get_width(params: TrainingParams) -> int:
    """Return `params.width`, or the default width for a custom network that has no such hyperparameter."""
    return getattr(params, "width", Architecture().width)
