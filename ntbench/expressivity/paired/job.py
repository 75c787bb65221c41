"""The job that runs the paired test of one model on one graph pair."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.experiment.execution.jobs import isolate_plugin
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.expressivity.paired.bounds import evaluate_bound
from ntbench.expressivity.paired.results import PairOutcome
from ntbench.expressivity.paired.sampling import sample_outputs
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import Model
from ntbench.structure.subgraph_bags import select_graphs

# These replace a model's defaults. `mlp_head` is off because it normalizes over the graphs of a batch. With two
# graphs, that would amplify any difference between them, including rounding error.
PAIRED_TEST_DEFAULT_PARAMS = {"lr": 1e-4, "weight_decay": 1e-4, "dropout": 0.0, "mlp_head": False}

_COVARIANCE_RIDGE = 1e-7


@dataclass(frozen=True, eq=False)
class PairJob:
    """Trains a new model to separate two graphs, and tests whether its outputs for them differ."""

    model: Model
    params: dict[str, Any]
    graph_indices: tuple[int, int]
    epochs: int
    seed: int

    def __call__(self, worker: WorkerContext) -> PairOutcome:
        start_time = time.perf_counter()
        outcome = self._test_pair(worker)
        return outcome.model_copy(update={"seconds": time.perf_counter() - start_time})

    def _test_pair(self, worker: WorkerContext) -> PairOutcome:
        params = self.model.Params.parse(self.params)
        worker.verify_model(self.model)
        pair = _ensure_vertex_features(select_graphs(worker.graphs, self.graph_indices))
        rng = np.random.default_rng(self.seed)
        with isolate_plugin(self.model, params, self.seed), deterministic_context(self.seed, "cpu"):
            bound, within_bound = evaluate_bound(self.model, params, pair)
            try:
                samples = sample_outputs(self.model, params, pair, self.epochs, rng)
            except TooLargeError as error:
                return PairOutcome(reason=str(error), bound=bound, within_bound=within_bound)
        if not np.isfinite(samples).all():
            return PairOutcome(reason="The model's outputs were not finite.", bound=bound, within_bound=within_bound)
        return PairOutcome(
            apart=compute_t_squared(samples.first - samples.second),
            itself=compute_t_squared(samples.first - samples.control),
            bound=bound,
            within_bound=within_bound,
        )


def compute_t_squared(differences: np.ndarray) -> float:
    """Return Hotelling's T² of `differences`, which has the shape [sample_count, output_count].

    As in BREC's code, the factor `sample_count` is omitted, and a ridge keeps the covariance invertible.
    """
    mean = differences.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(differences.T))
    variances = eigenvalues.clip(min=0) + _COVARIANCE_RIDGE
    return float(((mean @ eigenvectors) ** 2 / variances).sum())


def _ensure_vertex_features(graphs: GraphSet) -> GraphSet:
    """Add a constant vertex label if there is no feature column, because a network needs an input."""
    if graphs.vertex_features.num_columns:
        return graphs
    constant_labels = Features.from_columns(graphs.num_vertices, np.zeros(graphs.num_vertices), None)
    return replace(graphs, vertex_features=constant_labels)
