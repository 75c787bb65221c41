"""1-2-3-GNN (Morris et al., AAAI 2019): message passing on vertices, then on all 2-sets, then on connected 3-sets."""

from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.higher_order.layered import IdentityReadout, LayeredModel, WeightlessModule
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.higher_order.sets import EmbeddedSets, SetDataset
from ntbench.models.nn.messages import MessageGraph, add_messages
from ntbench.models.nn.mlp import build_activation
from ntbench.models.plugins.registration import register_model

_SET_SIZES = (2, 3)


class KGNNParams(HigherOrderParams):
    """The hyperparameters of `k-gnn`. `depth` is the number of layers on vertices."""

    inner: Annotated[int, Field(ge=1, le=16)] = 2  # the number of layers on the sets of each size


class KGNNConv(nn.Module):
    """One layer on the vertices, or on the sets of one size.

        x'(s) = ReLU(norm(A x(s) + B sum of x(t) over the local neighbors t of s))

    The stored weights are `own` for A and `near` for B.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        self.own = nn.Linear(params.width, params.width)
        self.near = nn.Linear(params.width, params.width, bias=False)
        self.activation = build_activation(params.width, params.norm)

    def forward(self, edges: MessageGraph, x: Tensor) -> Tensor:
        """Map [set_count, width] to the same shape."""
        self_term = self.own(x)
        # With a scale of zero, `add_messages` returns only the sum of the messages.
        neighbor_sum = add_messages(x.new_zeros(1), x, edges.graph, x, edges.x_edge)
        return self.activation(self_term + self.near(neighbor_sum))


class KGNNInputLayer(WeightlessModule):
    """x_0(v) = the embedded features of v, as [vertex_count, width]."""

    def forward(self, sets: EmbeddedSets) -> Tensor:
        return sets.x_vertex


class KGNNVertexLayer(KGNNConv):
    """`KGNNConv` on the original graphs."""

    def forward(self, sets: EmbeddedSets, x: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(sets.edges, x)


class KGNNSetReadout(nn.Module):
    """Runs the layers on sets after the last layer on vertices, and maps their rows back to the vertices.

        x_0(s) = ReLU(norm(M (sum of the final rows of the subsets of s, plus that of a 2-set's embedded arcs)))
        y(v)   = J [x(v), the mean over the 2-sets that contain v, the mean over the 3-sets that contain v]

    The stored weights are `edge` for the bias of each arc, `mixes` for M, `starts` for the normalization after M, and
    `join` for J.
    """

    def __init__(self, params: KGNNParams) -> None:
        super().__init__()
        width = params.width
        self.layers_per_size = params.inner
        self.edge = nn.Parameter(torch.randn(width))
        self.starts = nn.ModuleList(build_activation(width, params.norm) for _ in _SET_SIZES)
        self.mixes = nn.ModuleList(nn.Linear(width, width) for _ in _SET_SIZES)
        self.layers = nn.ModuleList(KGNNConv(params) for _ in range(len(_SET_SIZES) * params.inner))
        self.join = nn.Linear((1 + len(_SET_SIZES)) * width, width)

    def forward(self, sets: EmbeddedSets, x_vertex: Tensor) -> Tensor:
        """Map [vertex_count, width] to the same shape."""
        two_sets, three_sets = sets.batch.sets_by_size
        vertex_count = len(x_vertex)

        x = two_sets.sum_over_subsets(x_vertex) + sets.sum_over_arcs(self.edge)
        x = self._apply_layers(two_sets.edges, x, size_index=0)
        two_set_means = two_sets.average_by_member(x, vertex_count)

        x = self._apply_layers(three_sets.edges, three_sets.sum_over_subsets(x), size_index=1)
        three_set_means = three_sets.average_by_member(x, vertex_count)
        return self.join(torch.cat([x_vertex, two_set_means, three_set_means], dim=1))

    def _apply_layers(self, edges: MessageGraph, x: Tensor, size_index: int) -> Tensor:
        """Apply the modules for the sets of size `_SET_SIZES[size_index]`, unless the batch has no such sets."""
        if not len(x):
            return x
        x = self.starts[size_index](self.mixes[size_index](x))
        first_layer = size_index * self.layers_per_size
        for layer in self.layers[first_layer : first_layer + self.layers_per_size]:
            x = layer(edges, x)
        return x


@register_model(
    "k-gnn", citation="Morris et al., Weisfeiler and Leman Go Neural: Higher-Order Graph Neural Networks. AAAI 2019"
)
class KGNNModel(LayeredModel[KGNNParams]):
    """The hierarchical k-GNN, in which the layers on sets are the readout of the last depth."""

    Params = KGNNParams
    input_class = KGNNInputLayer
    layer_class = KGNNVertexLayer
    readout_class = IdentityReadout
    exact_test = "delta-3-lwl"

    def prepare(self, graphs: GraphSet, structure: None) -> SetDataset:
        return SetDataset.from_graphs(graphs)

    def build_readouts(self, params: KGNNParams) -> list[nn.Module]:
        return [*super().build_readouts(params)[:-1], KGNNSetReadout(params)]

    def count_min_rows(self, vertex_counts: np.ndarray, params: KGNNParams) -> np.ndarray:
        two_set_counts = vertex_counts * (vertex_counts - 1) // 2
        return vertex_counts + two_set_counts

    def count_activations_per_row(self, params: KGNNParams) -> float:
        return (1 + params.inner) * params.width
