"""The modules that a backbone's network can add around its layers."""

import torch
from torch import Tensor, nn

from ntbench.models.core.params import Norm
from ntbench.models.nn import ops
from ntbench.models.nn.batch_norm import BatchNormReLU
from ntbench.models.nn.mlp import build_activation, build_rowwise_mlp

_FEED_FORWARD_EXPANSION = 2
_CLOSURE_COUNT_COLUMNS = 2
_CLOSURE_INPUTS_PER_COUNT = 3


class FeedForward(nn.Module):
    """A residual MLP whose hidden layer has twice the width.

    x' = x + W_2 ReLU(norm(W_1 x))
    """

    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        hidden_width = _FEED_FORWARD_EXPANSION * width
        self.expand = nn.Linear(width, hidden_width, bias=norm != "batch")
        self.activation = build_activation(hidden_width, norm)
        self.project = nn.Linear(hidden_width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.project(self.activation(self.expand(x)))


class VirtualNode(nn.Module):
    """One exchange with a node that is adjacent to all vertices of a graph (Gilmer et al., ICML 2017).

        x'(v) = x(v) + MLP(mean of x(u) over the vertices u of v's graph)

    The MLP normalizes each row by itself, since a batch may have a single graph.
    """

    def __init__(self, width: int, norm: Norm) -> None:
        super().__init__()
        self.mlp = build_rowwise_mlp(width, width, norm)

    def forward(self, x: Tensor, graph_index: Tensor, graph_count: int) -> Tensor:
        """Map `x`, which is [vertex_count, width], to the same shape. Vertex v is in graph `graph_index[v]`."""
        x_graph = self.mlp(ops.pool_rows(x, graph_index, graph_count, mean=True))
        return x + ops.gather_rows(x_graph, graph_index)


class PositionalEncoder(nn.Module):
    """Standardize each column of a positional encoding, and map the result linearly to the width.

    The columns differ in scale by orders of magnitude. Batch normalization with ReLU is applied to each column and to
    its negation, which together lose nothing.
    """

    def __init__(self, encoding_size: int, width: int) -> None:
        super().__init__()
        self.standardize = BatchNormReLU(2 * encoding_size)
        self.linear = nn.Linear(2 * encoding_size, width)

    def forward(self, encodings: Tensor) -> Tensor:
        """Map [vertex_count, encoding_size] to [vertex_count, width]."""
        encodings = encodings.to(self.linear.weight, non_blocking=True)
        return self.linear(self.standardize(torch.cat([encodings, -encodings], dim=1)))


class ClosureEncoder(nn.Module):
    """Embed closure labels. Each count c enters as [c >= 1], [c >= 2] and log(1 + c), so (0, 0) is embedded as 0."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(_CLOSURE_COUNT_COLUMNS * _CLOSURE_INPUTS_PER_COUNT, width))

    def forward(self, closures: Tensor) -> Tensor:
        """Map [label_count, 2] to [label_count, width]."""
        counts = closures.to(self.weight, non_blocking=True)
        return torch.cat([counts.clamp(max=1), (counts - 1).clamp(0, 1), counts.log1p()], dim=1) @ self.weight
