"""GIN as it is usually written with PyTorch Geometric, the baseline on a GPU."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINConv, global_add_pool

from benchmarks.inputs import get_targets
from ntbench import GraphSet
from ntbench.models.core.params import NetworkParams

_PARAMS = NetworkParams()


class StockPygGin(nn.Module):
    """GIN with ntbench's default depth and width, on one-hot vertex labels."""

    def __init__(self, input_size: int, class_count: int) -> None:
        super().__init__()
        width = _PARAMS.width
        input_sizes = [input_size] + [width] * (_PARAMS.depth - 1)
        self.layers = nn.ModuleList(GINConv(_build_mlp(size, width), train_eps=True) for size in input_sizes)
        self.linear = nn.Linear(width, class_count)

    def forward(self, batch: Batch) -> Tensor:
        x = batch.x
        for layer in self.layers:
            x = layer(x, batch.edge_index)
        return self.linear(global_add_pool(x, batch.batch, batch.num_graphs))


class StockPygTrainer:
    """Trains a `StockPygGin` on `graphs`, without validation or weight averaging."""

    def __init__(self, data: GraphSet, graphs: np.ndarray, device: str) -> None:
        self._device = device
        self.loader = DataLoader([_convert_graph(data, graph) for graph in graphs], _PARAMS.batch_size, shuffle=True)
        self._network = StockPygGin(data.vertex_features.num_labels, data.get_task().num_classes).to(device)
        self._optimizer = torch.optim.Adam(self._network.parameters(), _PARAMS.lr)

    def train_epoch(self, batches: Iterable[Batch]) -> float:
        """Return the last loss, which waits for the device."""
        for batch in batches:
            batch = batch.to(self._device)
            loss = nn.functional.cross_entropy(self._network(batch), batch.y)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
        return loss.item()


def _build_mlp(input_size: int, width: int) -> nn.Sequential:
    mlp = nn.Sequential()
    for in_features in (input_size, width):
        mlp.extend([nn.Linear(in_features, width), nn.BatchNorm1d(width), nn.ReLU()])
    return mlp


def _convert_graph(data: GraphSet, graph: int) -> Data:
    start, stop = data.graph_offsets[graph : graph + 2]
    edge_offsets = data.edge_offsets[start : stop + 1]
    sources = data.neighbours[edge_offsets[0] : edge_offsets[-1]] - start
    destinations = np.arange(stop - start).repeat(np.diff(edge_offsets))
    labels = torch.tensor(data.vertex_features.labels[start:stop]).long()
    return Data(
        x=nn.functional.one_hot(labels, data.vertex_features.num_labels).float(),
        edge_index=torch.tensor(np.stack([sources, destinations])).long(),
        y=torch.tensor(get_targets(data)[[graph]]).long(),
    )
