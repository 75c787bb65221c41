"""Gradient sensitivity and Dirichlet energy of untrained networks."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.expressivity.propagation.results import GIN, ModelKey
from ntbench.expressivity.propagation.shells import Shells
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.params import ModelParams, Norm
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.nn import ops
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.steps import StatisticsStep

_WIDTH = 32
_NETWORK_COUNT = 3  # random initializations that each measurement is averaged over
_MIN_SQUARED_NORM = 1e-300  # prevents a division by zero if all embeddings vanish


class NetworkProbe:
    """Measures untrained networks of GIN, or of DAG-MLP at one k.

    Args:
        graphs: the graphs to measure on.
        root_batches: [batch_count, graph_count] vertex ids. A batch has one root per graph, so one backward pass
            yields the gradients of all its roots without mixing them.
        shells: the shells of `root_batches.ravel()`. Their number determines the network's depth.
        k: the redundancy of DAG-MLP's trees, or `GIN`.
    """

    def __init__(self, graphs: GraphSet, root_batches: np.ndarray, shells: Shells, k: ModelKey) -> None:
        self._graphs = graphs
        self._root_batches = root_batches
        self._shells = shells
        self._depth = len(shells) - 1

        model = find_model(GIN if k == GIN else "dag-mlp")
        assert isinstance(model, NeuralModel)
        self._model = model
        self._overrides: dict[str, Any] = {"depth": self._depth, "width": _WIDTH, "readout": "all", "mlp_head": False}
        if k != GIN:
            self._overrides["k"] = k

        structure = model.structure(model.Params.parse(self._overrides))
        # With its id as its only feature, no vertex is merged with another, and the id indexes its input.
        vertex_ids = Features.from_columns(graphs.num_vertices, None, np.arange(graphs.num_vertices))
        self._prepared_with_ids = model.prepare(replace(graphs, vertex_features=vertex_ids), structure)
        self._prepared = model.prepare(graphs, structure)

    def measure_networks(self, norm: Norm, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return `(sensitivities, energies)`, each averaged over several random initializations.

        `sensitivities` has the shape of the result of `count_tree_nodes`, and `energies` has one value per depth
        from 0.
        """
        params = self._model.Params.parse(self._overrides | {"norm": norm})
        sensitivities = []
        energies = []
        for network_index in range(_NETWORK_COUNT):
            network_seed = int(np.random.SeedSequence([seed, network_index]).generate_state(1)[0])
            with deterministic_context(network_seed, "cpu"):
                network, embeddings = self.build_calibrated_network(params)
                sensitivities.append(self._compute_sensitivities(network, params))
                energies.append(compute_dirichlet_energies(self._graphs, embeddings))
        return np.mean(sensitivities, axis=0), np.mean(energies, axis=0)

    @torch.no_grad()
    def build_calibrated_network(self, params: ModelParams) -> tuple[torch.nn.Module, Tensor]:
        """Return a new network in evaluation mode, and its embeddings of shape [vertex_count, depth + 1, width].

        The statistics of batch normalization are those of the probe's graphs. Because batch normalization amplifies
        rounding error, the network uses double precision, and equal trees are merged into one row.
        """
        graphs = self._graphs
        encoding = Encoding.fit(graphs, np.arange(len(graphs)))
        network: Any = self._model.build_network(encoding, 1, params).double()
        network.head.forward = _gather_embeddings
        batch = self._model.collate_vertices(self._prepared, np.arange(graphs.num_vertices), params)
        StatisticsStep(network.train(), "cpu")(batch)
        network.eval()
        return network, network(batch)

    def _compute_sensitivities(self, network: Any, params: ModelParams) -> np.ndarray:
        """Sum, by distance, the gradient norms of a random projection of each root's embedding.

        The gradient is taken with respect to each vertex's embedded input. This replaces the input encoder of `network`
        with a lookup by vertex id.
        """
        features = self._graphs.vertex_features
        feature_tensors = map(torch.from_numpy, features.get_rows(features.labels).values())
        inputs = network.embed(*feature_tensors).detach().requires_grad_()

        def look_up_inputs(categories: Tensor, attributes: Tensor) -> Tensor:
            vertex_ids = attributes[:, 0].long()
            return ops.gather_rows(inputs, vertex_ids)

        network.embed.forward = look_up_inputs

        sensitivities = np.zeros((self._depth + 1, self._root_batches.size, self._depth + 1))
        for batch_index, roots in enumerate(self._root_batches):
            embeddings = network(self._model.collate_vertices(self._prepared_with_ids, roots, params))
            root_range = slice(batch_index * len(roots), (batch_index + 1) * len(roots))
            batch_shells = [shell[root_range] for shell in self._shells]
            for depth in range(1, self._depth + 1):
                outputs = embeddings[:, depth]
                (grad_inputs,) = torch.autograd.grad(
                    outputs, inputs, grad_outputs=torch.randn_like(outputs), retain_graph=True
                )
                grad_norms = grad_inputs.norm(dim=1).numpy()
                sensitivities[depth, root_range] = np.stack([shell @ grad_norms for shell in batch_shells], axis=1)
        return sensitivities


def compute_dirichlet_energies(graphs: GraphSet, embeddings: Tensor) -> np.ndarray:
    """Return, for each depth, the mean squared distance between neighbors divided by the mean squared norm.

    `embeddings` has the shape [vertex_count, depth_count, width].
    """
    sources, destinations = graphs.get_arcs()
    arc_count = max(1, len(sources))
    mean_squared_distances = [(x[sources] - x[destinations]).square().sum() / arc_count for x in embeddings.unbind(1)]
    mean_squared_norms = embeddings.square().sum(dim=2).mean(dim=0).clamp(min=_MIN_SQUARED_NORM)
    return (torch.stack(mean_squared_distances) / mean_squared_norms).numpy()


def _gather_embeddings(matrices: list[Tensor], rows: Tensor, *pooling_arguments: object) -> Tensor:
    """Stand in for the readout head: return its embeddings as [vertex_count, depth + 1, width], without pooling."""
    vertex_count, depth_count = rows.shape
    embeddings = ops.pool_depths(matrices, rows, torch.arange(vertex_count), vertex_count)
    return embeddings.unflatten(1, (depth_count, -1))
