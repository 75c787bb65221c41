"""The unfolding-tree MPNN (Bause et al., Equation 4).

    x_i(v) = MLP_i((1 + eps_i) * x_0(v) + sum of x_(i-1)(u) over the in-neighbors u)

It distinguishes exactly the graphs that the Weisfeiler-Leman test distinguishes.
"""

from ntbench.models.builtin.dag_mlp import DAG_MLP_BACKBONE
from ntbench.models.neural.options import BackboneParams
from ntbench.models.neural.tree_model import CITATION, TreeModel
from ntbench.models.plugins.registration import register_model
from ntbench.trees.config import DagConfig, SizeLimit


class UnfoldingMPNNParams(BackboneParams, SizeLimit):
    """The hyperparameters of `unfolding-mpnn`, which do not include `k`."""


@register_model("unfolding-mpnn", citation=f"{CITATION}, Equation 4")
class UnfoldingMPNNModel(TreeModel[UnfoldingMPNNParams]):
    """DAG-MLP on trees that are not pruned."""

    BaseParams = UnfoldingMPNNParams
    backbone = DAG_MLP_BACKBONE

    def get_dag_config(self, params: UnfoldingMPNNParams) -> DagConfig:
        return DagConfig.from_params(params, k="full")
