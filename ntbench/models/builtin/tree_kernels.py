"""Graph kernels on tree ids.

Let c_G(t) be the number of vertices of G whose tree, of any depth from 0 to `depth`, is t. The kernels are:

    subtree:             K(G, H) = sum of c_G(t) * c_H(t)       (Shervashidze et al., JMLR 2011)
    optimal assignment:  K(G, H) = sum of min(c_G(t), c_H(t))   (Kriege, Giscard and Wilson, NeurIPS 2016)

The `wl-` kernels use unfolding trees, which correspond to the colors of the Weisfeiler-Leman test. The `nt-` kernels
use k-NTs. In a vertex or edge task, G stands for the vertex or for the two endpoints of the edge.

With `similarity="tanimoto"`, the optimal assignment kernel is the min-max similarity, sum of min / sum of max.
With `pair_hops`, a kernel is averaged with the same kernel on pairs of trees.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.classical.kernel_svm import KernelSVM, KernelSVMParams
from ntbench.models.classical.tree_histograms import (
    HistogramConfig,
    build_labeled_dag,
    encode_unary,
    iter_pair_histograms,
    iter_tree_histograms,
)
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.neural import tree_model
from ntbench.models.plugins.registration import register_model
from ntbench.trees.config import DagConfig, Depth, Redundancy, SizeLimit
from ntbench.trees.dag import Dag

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class WLKernelParams(KernelSVMParams, SizeLimit):
    """The hyperparameters of a kernel on unfolding trees. `HistogramConfig` describes those of the features."""

    depth: Depth = 4
    edge_labels: bool = False
    coarse_labels: bool = False
    pair_hops: Annotated[int, Field(ge=0, le=256)] = 0


class NTKernelParams(WLKernelParams):
    """The hyperparameters of a kernel on k-NTs."""

    k: Redundancy = 1
    closure_labels: bool = False


class TreeKernel(KernelSVM[WLKernelParams, HistogramConfig]):
    """An SVM on histograms of trees: with the optimal assignment kernel if `uses_assignment`, else the subtree one."""

    Params: type[WLKernelParams] = WLKernelParams
    uses_assignment: bool

    def get_feature_config(self, params: WLKernelParams) -> HistogramConfig:
        dag_config = DagConfig.from_params(params, k=_get_redundancy(params), readout="all")
        return HistogramConfig(dag_config, params.edge_labels, params.coarse_labels, params.pair_hops)

    def get_expressivity_bound(self, graphs: GraphSet, params: WLKernelParams) -> ExpressivityBound | None:
        if params.pair_hops:  # The trees do not determine the distances.
            return None
        test_params = {"k": _get_redundancy(params), "depth": params.depth}
        closure_labels = self.get_feature_config(params).dag.closure_labels
        return ExpressivityBound("nt", graphs, test_params | {"closure_labels": closure_labels})

    def build_dag(self, graphs: GraphSet, params: WLKernelParams) -> Dag:
        return build_labeled_dag(graphs, self.get_feature_config(params))

    def compute_features(self, graphs: GraphSet, config: HistogramConfig) -> list[Iterator[csr_array]]:
        parts = [iter_tree_histograms(graphs, config)]
        if config.pair_hops:
            parts.append(iter_pair_histograms(graphs, config))
        return [map(encode_unary, part) for part in parts] if self.uses_assignment else parts


@register_model("wl-subtree", baseline=None, citation="Shervashidze et al., Weisfeiler-Lehman Graph Kernels. JMLR 2011")
class WLSubtreeKernel(TreeKernel):
    """The subtree kernel on unfolding trees."""

    uses_assignment = False


@register_model(
    "wl-oa",
    baseline=None,
    citation="Kriege et al., On Valid Optimal Assignment Kernels and Applications to "
    "Graph Classification. NeurIPS 2016",
)
class WLAssignmentKernel(TreeKernel):
    """The optimal assignment kernel on unfolding trees."""

    uses_assignment = True


@register_model(
    "nt-subtree", space="nt-kernel", baseline="wl-subtree", citation=f"{tree_model.CITATION}, with wl-subtree"
)
class NTSubtreeKernel(WLSubtreeKernel):
    """The subtree kernel on k-NTs."""

    Params = NTKernelParams


@register_model("nt-oa", space="nt-kernel", baseline="wl-oa", citation=f"{tree_model.CITATION}, with wl-oa")
class NTAssignmentKernel(WLAssignmentKernel):
    """The optimal assignment kernel on k-NTs."""

    Params = NTKernelParams


def _get_redundancy(params: WLKernelParams) -> Redundancy:
    return params.k if isinstance(params, NTKernelParams) else "full"
