"""δ-2-LGNN+ (Morris, Rattan and Mutzel, NeurIPS 2020)."""

from torch import Tensor, nn

from ntbench.backend import get_edges
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.higher_order.dense import DenseModel, EmbeddedPairs, PairDataset
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.nn.mlp import build_activation
from ntbench.models.plugins.registration import register_model
from ntbench.structure.tuples import enumerate_ordered_pairs

_POSITIONS = (0, 1)  # of u and v in a pair (u, v)


class DeltaLGNNLayer(nn.Module):
    """Updates each pair from the pairs that differ from it in one vertex. N(v) holds the in-neighbors of v.

        x'(u, v) = MLP(A x(u, v) + B sum of x(w, v) over N(u) + C sum of x(u, w) over N(v)
                                 + D mean of x(w, v) over all w + E mean of x(u, w) over all w)

    The last two terms are the "+" in the name. The kernel δ-k-LWL+ counts equal colors among all w, which has no
    gradient; the means contain those counts.

    The stored weights are `own` for A, `near` for B and C, and `far` for D and E. They are the first linear map of the
    MLP, and `mlp` is the remainder.
    """

    def __init__(self, params: HigherOrderParams) -> None:
        super().__init__()
        width = params.width
        self.own = nn.Linear(width, width, bias=False)
        self.near = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in _POSITIONS)
        self.far = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in _POSITIONS)
        self.mlp = nn.Sequential(
            build_activation(width, params.norm), nn.Linear(width, width), build_activation(width, params.norm)
        )

    def forward(self, pairs: EmbeddedPairs, x: Tensor) -> Tensor:
        """Map [pair_count, width] to the same shape."""
        y = self.own(x)
        for replaced_position, pair_graph in enumerate(pairs.batch.pair_graphs):
            fixed_position = 1 - replaced_position
            sources, destinations = get_edges(pair_graph)
            y = ops.scatter_add_(y, self.near[replaced_position](x), sources, destinations)
            global_term = self.far[replaced_position](pairs.average_by_vertex(x, position=fixed_position))
            y = pairs.add_by_vertex_(y, global_term, position=fixed_position)
        return self.mlp(y)


@register_model(
    "delta-lgnn",
    citation="Morris et al., Weisfeiler and Leman Go Sparse: Towards Scalable Higher-Order Graph Embeddings. "
    "NeurIPS 2020",
)
class DeltaLGNNModel(DenseModel[HigherOrderParams]):
    """A stack of `DeltaLGNNLayer` modules, with one graph of pairs for each position that can be replaced."""

    layer_class = DeltaLGNNLayer
    mlps_per_layer = 2
    exact_test = "3-wl"

    def prepare(self, graphs: GraphSet, structure: None) -> PairDataset:
        pairs = enumerate_ordered_pairs(graphs)
        return PairDataset(graphs, pair_graphs=[pairs.build_graph(position) for position in _POSITIONS])
