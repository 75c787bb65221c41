"""ID-GNN-Fast (You, Gomes-Selman, Ying and Leskovec, AAAI 2021). A is the adjacency matrix.

x_0(v) = MLP_0(label of v, log(1 + A^j[v, v]) for j from 1 to `walks`)
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.builtin.dag_mlp import GIN_BACKBONE
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.neural.graph_model import GraphModel
from ntbench.models.neural.options import BackboneParams
from ntbench.models.nn.graph_batch import GraphBatcher
from ntbench.models.plugins.registration import register_model
from ntbench.structure.walks import count_closed_walks


class IDGNNFastParams(BackboneParams):
    """The hyperparameters of `id-gnn-fast`."""

    walks: Annotated[int, Field(ge=1, le=32)] = 6  # the maximum length of the counted walks


@register_model(
    "id-gnn-fast", space="id-gnn-fast", citation="You et al., Identity-aware Graph Neural Networks. AAAI 2021"
)
class IDGNNFastModel(GraphModel[IDGNNFastParams]):
    """GIN with each vertex's numbers of closed walks as additional attributes."""

    BaseParams = IDGNNFastParams
    backbone = GIN_BACKBONE

    def get_batcher_structure(self, params: IDGNNFastParams) -> tuple[int, Hashable]:
        return params.walks, super().get_batcher_structure(params)

    def create_batcher(self, graphs: GraphSet, structure: tuple[int, Hashable]) -> GraphBatcher:
        max_length, gin_structure = structure
        return super().create_batcher(_append_walk_counts(graphs, max_length), gin_structure)

    def get_layer_bound(self, graphs: GraphSet, params: IDGNNFastParams) -> ExpressivityBound:
        return ExpressivityBound("wl", _append_walk_counts(graphs, params.walks))


def _append_walk_counts(graphs: GraphSet, max_length: int) -> GraphSet:
    # Rounding to float32 hides the order in which very large counts were summed.
    log_counts = np.log1p(count_closed_walks(graphs, max_length)).astype(np.float32)
    return replace(graphs, vertex_features=graphs.vertex_features.append_columns(attributes=log_counts))
