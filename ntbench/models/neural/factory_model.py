"""The base class of the networks whose hyperparameters come from the signature of a registered function."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import create_model

from ntbench.models.core.params import TrainingParams
from ntbench.models.neural.factory import ModuleFactory
from ntbench.models.neural.memory import MemoryEstimate, convert_to_gigabytes
from ntbench.models.neural.neural_model import NeuralModel, PreparedDataset
from ntbench.models.nn.heads import EdgeBatch
from ntbench.models.training.batch_loader import BatchLoader


class FactoryModel[ParamsT: TrainingParams, PreparedT: PreparedDataset, BatchT](
    NeuralModel[ParamsT, PreparedT, BatchT]
):
    """A network whose `Params` has the fields of `BaseParams` and the hyperparameters of `factory`."""

    BaseParams: type[TrainingParams]
    factory: ModuleFactory

    @cached_property
    def Params(self) -> type[TrainingParams]:  # type: ignore[override]
        fields: dict[str, Any] = self.factory.fields
        # `get_plugin_param_names` tells by the module whether a plug-in declares the fields.
        module_name = str(self.factory.function.__module__)
        return create_model("Params", __base__=self.BaseParams, __module__=module_name, **fields)

    @property
    def specific_param_names(self) -> list[str]:
        return list(self.factory.fields)

    @property
    def own_param_names(self) -> set[str]:
        return super().own_param_names | self.factory.own_param_names

    @abstractmethod
    def count_activations(self, batch: BatchT, params: ParamsT) -> int:
        """Return the number of embeddings that the network computes for `batch`, times their width."""

    def estimate_memory(self, loader: BatchLoader, params: ParamsT, items: np.ndarray) -> MemoryEstimate:
        batch = loader.get_memory_probe_batch(items, params.batch_size)
        if isinstance(batch, EdgeBatch):
            batch = batch.endpoints
        return MemoryEstimate(
            gigabytes=convert_to_gigabytes(self.count_activations(batch, params)),
            data_description=loader.data.name,
            hint="Lower batch_size, width, depth or k, or raise max_batch_gb.",
        )

    def __getstate__(self) -> dict[str, Any]:
        """Omit `Params`: a worker cannot import a class that was created at run time, so it creates its own."""
        return {name: value for name, value in vars(self).items() if name != "Params"}
