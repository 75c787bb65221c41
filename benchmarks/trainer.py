"""Training an ntbench network one epoch at a time, without validation or weight averaging."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from ntbench import Encoding, GraphSet
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.plugins.registry import find_model
from ntbench.models.training.optimizer import Adam
from ntbench.models.training.steps import TrainingStep


class NetworkTrainer:
    """Holds a newly initialized network of the model `model_name`, with its optimizer and prepared data."""

    def __init__(self, data: GraphSet, model_name: str, overrides: Mapping[str, Any], device: str = "cpu") -> None:
        model = find_model(model_name)
        if not isinstance(model, NeuralModel):
            raise ValueError(f"model_name must name a network, got {model_name!r}.")
        self._model = model
        self._task = data.get_task()
        self._targets = torch.tensor(data.targets, device=device)
        self.params = model.Params.parse(overrides)
        self._prepared = model.prepare(data.without_targets(), model.structure(self.params))
        encoding = Encoding.fit(self._prepared.data, range(len(data)))
        self.network = model.build_network(encoding, self._task.num_classes, self.params).to(device)
        self.optimizer = Adam(self.network.parameters(), self.params.lr, self.params.weight_decay)

    def train_epoch(self, batches: list[np.ndarray]) -> float:
        """Collate each array of graph indices and take one step on it. Return the mean loss."""
        step = TrainingStep(self.network.train(), self.optimizer, self._task)
        losses = [step(self._model.collate_graphs(self._prepared, graphs), self._targets[graphs]) for graphs in batches]
        return torch.stack(losses).mean().item()
