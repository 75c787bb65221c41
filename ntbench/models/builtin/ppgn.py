"""Provably Powerful Graph Networks (Maron, Ben-Hamu, Serviansky and Lipman, NeurIPS 2019)."""

from torch import Tensor, nn

from ntbench.models.higher_order.dense import DenseModel, EmbeddedPairs
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn.mlp import build_activation, build_level_mlp
from ntbench.models.plugins.registration import register_model


class PPGNLayer(nn.Module):
    """Multiplies two matrices in each channel.

        m(u, v)  = the mean over w of MLP_1(x(u, w)) * MLP_2(x(w, v))
        x'(u, v) = ReLU(norm(A x(u, v) + B m(u, v)))

    The stored weights are `left` for MLP_1, `right` for MLP_2, `kept` for A and `mixed` for B.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        width = params.width
        self.left = build_level_mlp(width, params.norm)
        self.right = build_level_mlp(width, params.norm)
        self.kept = nn.Linear(width, width)
        self.mixed = nn.Linear(width, width, bias=False)
        self.activation = build_activation(width, params.norm)

    def forward(self, pairs: EmbeddedPairs, x: Tensor) -> Tensor:
        """Map [pair_count, width] to the same shape."""
        y = self.kept(x)
        m = pairs.compute_mean_product(self.left(x), self.right(x))
        return self.activation(y.add_(self.mixed(m)))


@register_model("ppgn", citation="Maron et al., Provably Powerful Graph Networks. NeurIPS 2019")
class PPGNModel(DenseModel[HigherOrderParams]):
    """A stack of `PPGNLayer` modules."""

    layer_class = PPGNLayer
    mlps_per_layer = 4
    exact_test = "3-wl"
