"""2-IGN (Maron, Ben-Hamu, Shamir and Lipman, ICLR 2019)."""

import torch
from torch import Tensor, nn

from ntbench.models.higher_order.dense import DenseModel, EmbeddedPairs
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.nn.mlp import build_activation
from ntbench.models.plugins.registration import register_model


class IGNLayer(nn.Module):
    """The general permutation-equivariant linear map on vertex pairs, which has 15 terms.

        l(v)     = [x(v, v), the mean of row v, the mean of column v]
        g(v)     = [l(v), the mean of the diagonal, the mean of all pairs]
        x'(u, v) = ReLU(norm(A x(u, v) + B x(v, u) + C g(u) + D l(v) + [u = v] E g(u)))

    The stored weights are `same` for A, `turned` for B, `rows` for C, `columns` for D and `diagonal` for E.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        width = params.width
        self.same = nn.Linear(width, width, bias=False)
        self.turned = nn.Linear(width, width, bias=False)
        self.columns = nn.Linear(3 * width, width, bias=False)
        self.rows = nn.Linear(5 * width, width)
        self.diagonal = nn.Linear(5 * width, width)
        self.activation = build_activation(width, params.norm)

    def forward(self, pairs: EmbeddedPairs, x: Tensor) -> Tensor:
        """Map [pair_count, width] to the same shape."""
        batch = pairs.batch
        diagonal = pairs.select_diagonal(x)
        row_means = pairs.average_by_vertex(x, position=0)
        column_means = pairs.average_by_vertex(x, position=1)
        local_terms = torch.cat([diagonal, row_means, column_means], dim=1)
        # The mean of all pairs is the mean of the row means.
        diagonal_and_row_means = local_terms[:, : 2 * x.shape[1]]
        graph_means = ops.pool_rows(diagonal_and_row_means, batch.graph_index, len(batch.graph_sizes), mean=True)
        all_terms = torch.cat([local_terms, ops.gather_rows(graph_means, batch.graph_index)], dim=1)

        y = ops.scatter_add_(self.same(x), self.turned(x), batch.transposed_rows)
        y = pairs.add_by_vertex_(y, self.rows(all_terms), position=0)
        y = pairs.add_by_vertex_(y, self.columns(local_terms), position=1)
        y = ops.scatter_add_(y, self.diagonal(all_terms), destinations=batch.diagonal_rows)
        return self.activation(y)


@register_model("ign", citation="Maron et al., Invariant and Equivariant Graph Networks. ICLR 2019")
class IGNModel(DenseModel[HigherOrderParams]):
    """A stack of `IGNLayer` modules."""

    layer_class = IGNLayer
    mlps_per_layer = 1.5
    exact_test = "2-wl"
