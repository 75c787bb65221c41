"""DAG-MLP (Bause, Moustafa, Gansterer and Kriege, "Removing Redundancy in Graph Neural Networks", Equation 5).

    x_0(v) = MLP_0(label of v)
    x(v)   = x_0(v)                                                          on level 0
    x(v)   = MLP_i((1 + eps_i) * x_0(v) + sum of x(u) over the children u)   on level i

Its baseline is GIN (Xu, Hu, Leskovec and Jegelka, ICLR 2019), which uses DGL's `GINConv`:

    x_i(v) = MLP_i((1 + eps_i) * x_(i-1)(v) + sum of x_(i-1)(u) over the in-neighbors u)

If edges have features, both sum ReLU(x(u) + x_edge(u, v)) instead of x(u). That is GINE (Hu et al., "Strategies for
Pre-training Graph Neural Networks", ICLR 2020).
"""

from typing import Any

import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, GINConv, dgl
from ntbench.data.graphs.encoding import Encoding
from ntbench.errors import NtbenchError
from ntbench.models.core.params import Architecture, Norm
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.options import LayerOptions
from ntbench.models.neural.tree_network import TreeNetwork
from ntbench.models.nn.messages import SourceRows, add_messages
from ntbench.models.nn.mlp import build_level_mlp
from ntbench.models.nn.ops import Rows
from ntbench.models.plugins.registration import register_backbone

# The layers' MLPs end with an activation, and they store rows per edge only if edges have features.
_BACKBONE_OPTIONS: dict[str, Any] = {"activate": False, "edge_rows": False}


class DagMLPConv(nn.Module):
    """One level of DAG-MLP (Bause et al., Equation 5). It equals `dgl.nn.GINConv(mlp, learn_eps=True)`.

    x(v) = MLP((1 + eps) * x_dst(v) + sum of x_src(u) over the children u of v)
    """

    takes_indexed_rows = True  # `TreeNetwork` then passes references to rows, instead of gathering them.

    def __init__(self, mlp: nn.Module) -> None:
        super().__init__()
        self.mlp = mlp
        self.eps = nn.Parameter(torch.zeros(1))

    def forward(self, block: DGLGraph, features: tuple[SourceRows, Rows], x_edge: Rows | None = None) -> Tensor:
        x_src, x_dst = features  # [child_count, width], [parent_count, width]
        return self.mlp(add_messages(1 + self.eps, x_dst, block, x_src, x_edge))


class DagMLPEdgeConv(DagMLPConv):
    """One level of DAG-MLP with edge features. It equals `dgl.nn.GINEConv(mlp, learn_eps=True)`.

        x(v) = MLP((1 + eps) * x_dst(v) + sum of ReLU(x_src(u) + x_edge(u, v)) over the children u of v)

    A network passes `x_edge`, of shape [edge_count, width], only to a layer for which it is a required argument.
    """

    takes_indexed_rows = True

    def forward(self, block: DGLGraph, features: tuple[SourceRows, Rows], x_edge: Rows) -> Tensor:  # type: ignore[override]
        return super().forward(block, features, x_edge)


def build_gin_conv(width: int, norm: Norm, edge_inputs: int) -> nn.Module:
    conv_class = dgl.nn.GINEConv if edge_inputs else GINConv
    return conv_class(build_level_mlp(width, norm), learn_eps=True)


@register_backbone(
    "gin",
    citation="Xu et al., How Powerful are Graph Neural Networks? ICLR 2019",
    on_graphs=build_gin_conv,
    tree_name="dag-mlp",
    dgl_kernels=False,
    **_BACKBONE_OPTIONS,
)
def build_dag_mlp_conv(width: int, norm: Norm, edge_inputs: int) -> nn.Module:
    conv_class = DagMLPEdgeConv if edge_inputs else DagMLPConv
    return conv_class(build_level_mlp(width, norm))


# The same two backbones, for the models that build on them.
DAG_MLP_BACKBONE = Backbone.from_factory(build_dag_mlp_conv, dgl_kernels=False, **_BACKBONE_OPTIONS)
GIN_BACKBONE = Backbone.from_factory(build_gin_conv, **_BACKBONE_OPTIONS)


class _DagMLPArchitecture(Architecture, LayerOptions):
    closure_labels: bool = False


class DagMLP(TreeNetwork):
    """DAG-MLP as one `HeteroGraphConv` step per level, with a graph-level head.

    Args:
        encoding: the result of `Encoding.fit(data, training_graphs)`.
        outputs: the number of values per graph, such as one logit per class.
        architecture: `depth`, `width`, `readout`, `pooling`, `norm`, `dropout`, `mlp_head`, `skip_connections`,
            `feed_forward` and `closure_labels`. `depth`, `readout` and `closure_labels` must equal those that the DAG
            was built with.
    """

    def __init__(self, encoding: Encoding, outputs: int, **architecture: Any) -> None:
        if not isinstance(encoding, Encoding):
            raise NtbenchError(
                f"The first argument of DagMLP must be `Encoding.fit(data, training_graphs)`, got {encoding!r:.60}."
            )
        super().__init__(DAG_MLP_BACKBONE, encoding, outputs, _DagMLPArchitecture.parse(architecture))
