"""Sampling graphs and roots, and measuring every model on that sample."""

import math
from collections.abc import Sequence
from typing import get_args

import numpy as np

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import TooLargeError
from ntbench.expressivity.propagation.probe import NetworkProbe
from ntbench.expressivity.propagation.results import (
    GIN,
    ModelKey,
    ModelMeasurements,
    PropagationResult,
    format_model_name,
)
from ntbench.expressivity.propagation.shells import compute_mean_shares, compute_shells, count_tree_nodes
from ntbench.models.core.params import Norm
from ntbench.structure.subgraph_bags import select_graphs
from ntbench.trees.config import Redundancy
from ntbench.utils.progress import ProgressBar, print_notice

# The sample ends at whichever of these two limits it reaches first.
_MAX_SAMPLE_GRAPHS = 200
_MAX_SAMPLE_VERTICES = 10_000

_MAX_COUNTED_ROOTS = 10_000
_TARGET_PROBED_ROOTS = 200
_MAX_PROBED_ROOTS_PER_GRAPH = 32


class _GraphSample:
    """Random graphs of a dataset, with random roots for counting tree nodes and for probing networks."""

    def __init__(self, dataset: GraphSet, depth: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.graphs = _sample_graphs(dataset, rng)

        self.counted_roots = np.sort(rng.permutation(self.graphs.num_vertices)[:_MAX_COUNTED_ROOTS])
        self.counted_shells = compute_shells(self.graphs, self.counted_roots, depth)

        graph_count = len(self.graphs)
        roots_per_graph = min(_MAX_PROBED_ROOTS_PER_GRAPH, math.ceil(_TARGET_PROBED_ROOTS / graph_count))
        offsets = self.graphs.graph_offsets
        self.probed_roots = rng.integers(offsets[:-1], offsets[1:], size=(roots_per_graph, graph_count))
        self.probed_shells = compute_shells(self.graphs, self.probed_roots.ravel(), depth)


def measure_models(dataset: GraphSet, ks: Sequence[Redundancy], depth: int, seed: int) -> PropagationResult:
    """Measure DAG-MLP at each of `ks`, and GIN, up to `depth` on a sample of `dataset`."""
    sample = _GraphSample(dataset, depth, seed)
    model_keys: list[ModelKey] = [*ks, GIN]
    models = {}
    with ProgressBar(dataset.name, len(model_keys)) as progress:
        for key in dict.fromkeys(model_keys):
            models[format_model_name(key)] = _measure_model(sample, key, seed)
            progress.advance()
    return PropagationResult(
        dataset_name=dataset.name,
        depth=depth,
        graph_count=len(sample.graphs),
        counted_root_count=len(sample.counted_roots),
        probed_root_count=sample.probed_roots.size,
        models=models,
    )


def _sample_graphs(dataset: GraphSet, rng: np.random.Generator) -> GraphSet:
    """Draw graphs up to and including the one that reaches a sample limit, and keep their original order."""
    candidates = rng.permutation(len(dataset))[:_MAX_SAMPLE_GRAPHS]
    cumulative_vertex_counts = np.diff(dataset.graph_offsets)[candidates].cumsum()
    graph_count = np.searchsorted(cumulative_vertex_counts, _MAX_SAMPLE_VERTICES) + 1
    return select_graphs(dataset, np.sort(candidates[:graph_count]))


def _measure_model(sample: _GraphSample, key: ModelKey, seed: int) -> ModelMeasurements:
    node_counts = count_tree_nodes(sample.graphs, sample.counted_shells, key)
    node_shares = compute_mean_shares(node_counts, sample.counted_shells)
    sensitivity_shares = {}
    energies = {}
    try:
        probe = NetworkProbe(sample.graphs, sample.probed_roots, sample.probed_shells, key)
        for norm in get_args(Norm):
            sensitivities, energy_by_depth = probe.measure_networks(norm, seed)
            sensitivity_shares[norm] = compute_mean_shares(sensitivities, sample.probed_shells)
            energies[norm] = energy_by_depth.tolist()
    except TooLargeError as error:
        print_notice(f"Skipping sensitivity and energy for {format_model_name(key)}. {error}")
        return ModelMeasurements(node_shares)
    return ModelMeasurements(node_shares, sensitivity_shares, energies)
