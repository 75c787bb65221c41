"""The baseline for training: GIN with one DGLGraph per graph, `dgl.batch`, and torch's layers and Adam.

`python -m benchmarks.stock_gin DATASET SPLITS EPOCHS THREADS` runs a cross-validation and prints its mean accuracy.
"""

import argparse
import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ntbench import Encoding, GraphSet, load_dataset
from ntbench.backend import DGLGraph, dgl
from ntbench.data.graphs.folds import Fold, read_splits

type LayerFactory = Callable[[int], nn.Module]  # builds a layer from its width


class StockGIN(nn.Module):
    """GIN, by default with sum pooling. With `layer_factory`, its layer, BatchNorm and ReLU replace each `GINConv`."""

    def __init__(
        self,
        input_size: int,
        class_count: int,
        depth: int,
        width: int,
        layer_factory: LayerFactory | None,
        pool: nn.Module | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embed = _build_mlp(input_size, width)
        self.pool = pool or dgl.nn.SumPooling()
        self.dropout = nn.Dropout(dropout)
        self.classify = nn.Linear(width, class_count)
        self.layers = nn.ModuleList()
        for _ in range(depth):
            if layer_factory is None:
                self.layers.append(dgl.nn.GINConv(_build_mlp(width, width), learn_eps=True))
            else:
                self.layers.append(_ConvBlock(layer_factory(width), width))

    def forward(self, batch: DGLGraph) -> Tensor:
        x = self.embed(batch.ndata["x"])
        for layer in self.layers:
            x = layer(batch, x)
        return self.classify(self.dropout(self.pool(batch, x)))


class _ConvBlock(nn.Module):
    """A DGL layer followed by BatchNorm and ReLU."""

    def __init__(self, conv: nn.Module, width: int) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm1d(width)

    def forward(self, batch: DGLGraph, x: Tensor) -> Tensor:
        return self.norm(self.conv(batch, x).flatten(1)).relu()


class StockTrainer:
    """Trains and evaluates a `StockGIN` on the graphs of `data`."""

    def __init__(
        self,
        data: GraphSet,
        depth: int = 5,
        width: int = 64,
        batch_size: int = 32,
        layer_factory: LayerFactory | None = None,
    ) -> None:
        self._batch_size = batch_size
        self._targets = torch.tensor(data.targets)
        self._graphs = convert_to_dgl(data)
        input_size = self._graphs[0].ndata["x"].shape[1]
        self._build_model = partial(StockGIN, input_size, len(data.classes), depth, width, layer_factory)
        self.reset_model()

    def reset_model(self) -> None:
        """Create a newly initialized model and optimizer."""
        self._model = self._build_model()
        self._optimizer = torch.optim.Adam(self._model.parameters(), lr=1e-3)

    def train_epoch(self, batches: list[np.ndarray]) -> None:
        """Collate each array of graph indices and take one step on it."""
        self._model.train()
        for graphs in batches:
            loss = nn.functional.cross_entropy(self._compute_logits(graphs), self._targets[graphs])
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()

    def run_fold(self, fold: Fold, epochs: int, rng: np.random.Generator) -> float:
        """Train a new model, and return the test accuracy of the epoch with the best validation accuracy."""
        self.reset_model()
        best_accuracy = -1.0
        best_state = {}
        for _ in range(epochs):
            self.train_epoch(self._split_batches(rng.permutation(fold.train)))
            accuracy = self._compute_accuracy(fold.validation)
            if accuracy > best_accuracy:
                best_accuracy = accuracy
                best_state = {key: tensor.clone() for key, tensor in self._model.state_dict().items()}
        self._model.load_state_dict(best_state)
        return self._compute_accuracy(fold.test)

    @torch.no_grad()
    def _compute_accuracy(self, graphs: np.ndarray) -> float:
        self._model.eval()
        logits = torch.cat([self._compute_logits(batch) for batch in self._split_batches(graphs)])
        return (logits.argmax(1) == self._targets[graphs]).float().mean().item()

    def _compute_logits(self, graphs: np.ndarray) -> Tensor:
        return self._model(dgl.batch([self._graphs[index] for index in graphs]))

    def _split_batches(self, graphs: np.ndarray) -> list[np.ndarray]:
        # This repeats `inputs.split_batches`, because importing that module would add to this script's measured time.
        return np.array_split(graphs, math.ceil(len(graphs) / self._batch_size))


def _build_mlp(input_size: int, width: int) -> nn.Module:
    mlp = nn.Sequential()
    for in_features in (input_size, width):
        mlp.extend([nn.Linear(in_features, width), nn.BatchNorm1d(width), nn.ReLU()])
    return mlp


def convert_to_dgl(data: GraphSet) -> list[DGLGraph]:
    """Return one DGLGraph per graph, with its encoded vertex features in `ndata["x"]`."""
    table = data.vertex_features
    encoding = Encoding.fit(data, range(len(data))).vertices
    features = torch.from_numpy(encoding(table.categories, table.attributes)[table.labels])
    sources = torch.tensor(data.neighbours).long()
    destinations = torch.arange(data.num_vertices).repeat_interleave(torch.tensor(np.diff(data.edge_offsets)))
    graphs = []
    for start, stop in pairwise(data.graph_offsets.tolist()):
        arcs = slice(data.edge_offsets[start], data.edge_offsets[stop])
        graph = dgl.graph((sources[arcs] - start, destinations[arcs] - start), num_nodes=stop - start)
        graph.ndata["x"] = features[start:stop]
        graphs.append(graph)
    return graphs


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stock_gin")
    parser.add_argument("dataset")
    parser.add_argument("splits", type=Path)
    parser.add_argument("epochs", type=int)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    dgl.utils.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    data = load_dataset(arguments.dataset, "labels")
    trainer = StockTrainer(data)
    folds = read_splits(arguments.splits, len(data))
    print(np.mean([trainer.run_fold(fold, arguments.epochs, rng) for fold in folds]))


if __name__ == "__main__":
    main()
