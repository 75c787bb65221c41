"""A checksum of a model's outputs on the sample graphs, which detects changes that its bytecode does not show.

Records store the checksum, so the arithmetic here must not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from ntbench.errors import NtbenchError
from ntbench.models.checks.sample_graphs import get_sample_indices
from ntbench.models.checks.sample_models import (
    build_sample_network,
    create_network_predictor,
    fit_predictor,
    prepare_sample_graphs,
)
from ntbench.models.core.determinism import deterministic_context
from ntbench.models.core.model import Model
from ntbench.models.core.params import ModelParams
from ntbench.models.neural.neural_model import NeuralModel

CHECKSUM_DECIMALS = 3  # far coarser than the rounding differences between machines


@dataclass(frozen=True)
class OutputChecksum:
    """The sum of a model's output checksums over some hyperparameter configurations."""

    configurations: Sequence[dict[str, Any]]
    value: float

    @classmethod
    def compute(cls, model: Model, configurations: Sequence[dict[str, Any]]) -> Self:
        checksums = (_compute_checksum(model, model.Params.parse(configuration)) for configuration in configurations)
        return cls(configurations, sum(checksums))

    def matches(self, model: Model) -> bool:
        """Return whether `model` has this checksum, up to rounding."""
        tolerance = 10**-CHECKSUM_DECIMALS * len(self.configurations)
        return abs(self.compute(model, self.configurations).value - self.value) <= tolerance

    def verify_model(self, model: Model) -> None:
        """In a worker, raise an NtbenchError unless `model` has this checksum, which the driver computed.

        They can differ because a worker imports the user's modules from their files, not from the driver's memory.
        """
        if not self.matches(model):
            raise NtbenchError(
                f"{model.name} computes different outputs in a worker than in this process. A module that it imports "
                "was modified after its import. Restart Python, or run with --jobs 1."
            )


def _compute_checksum(model: Model, params: ModelParams) -> float:
    graphs = get_sample_indices()
    with deterministic_context(0, "cpu"):
        prepared = prepare_sample_graphs(model, params)
        if isinstance(model, NeuralModel):
            network = build_sample_network(model, params, prepared)
            predict = create_network_predictor(model, network)
            network.eval()
            evaluation_outputs = predict(prepared, graphs)
            network.train()
            training_outputs = predict(prepared, graphs)
            outputs = torch.cat([evaluation_outputs, training_outputs])
        else:
            predict = fit_predictor(model, params, prepared)
            outputs = predict(prepared, graphs)
    # asinh limits the rounding error of large outputs, and the weights make the sum depend on each output's position.
    values = outputs.detach().flatten().double().asinh()
    position_weights = torch.arange(len(values), dtype=torch.float64).cos()
    return float(values @ position_weights)
