"""Graphormer-GD (Zhang, Luo, Wang and He, ICLR 2023): a transformer whose attention depends on graph distances."""

from itertools import starmap
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.higher_order.dense import DenseModel, EmbeddedPairs, PairDataset
from ntbench.models.higher_order.model import HigherOrderParams
from ntbench.models.nn import ops
from ntbench.models.plugins.registration import register_model
from ntbench.structure.pairs import (
    UNREACHABLE,
    compute_resistance_distances,
    compute_shortest_distances,
    get_pair_offsets,
)

_DISTANCE_EMBEDDING_SIZE = 32
_MAX_PATH_LENGTH = 64  # longer paths share the embedding of this length
# The Gaussian kernels initially cover log(1 + resistance) evenly from 0 to _KERNEL_RANGE. They are therefore densest
# below a resistance of 1, which is the range for adjacent vertices.
_KERNEL_COUNT = 32
_KERNEL_RANGE = 2.5


class GraphormerGDParams(HigherOrderParams):
    """The hyperparameters of `graphormer-gd`. `shortest` and `resistance` enable the two kinds of distance."""

    lr: Annotated[float, Field(gt=0)] = 1e-3
    norm: Literal["layer"] = "layer"
    heads: Annotated[int, Field(ge=1, le=64)] = 4
    shortest: bool = True
    resistance: bool = True

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads should divide width, got heads={self.heads} and width={self.width}")
        return self


class GraphormerGDState(NamedTuple):
    """The values that pass from layer to layer. Only `x` changes."""

    x: Tensor  # [vertex_count, width]
    distance_embeddings: Tensor  # [distinct distances, _DISTANCE_EMBEDDING_SIZE]
    attention_masks: list[Tensor]  # [graphs, 1, 1, n] for each bucket: minus infinity at padding, and otherwise 0


class GraphormerGDInputLayer(nn.Module):
    """Embeds the distinct distances of a batch.

        D = MLP(embedding of the shortest-path distance + linear(Gaussian kernels of log(1 + resistance)))

    Vertices in different components have an embedding of their own for each kind of distance.

    The stored weights are `steps` for the shortest-path embeddings, `centres` and `log_widths` for the kernels, `ohms`
    for the linear map, and `apart` for the resistance between components.
    """

    def __init__(self, params: GraphormerGDParams) -> None:
        super().__init__()
        size = _DISTANCE_EMBEDDING_SIZE
        self.steps = nn.Parameter(torch.randn(_MAX_PATH_LENGTH + 2, size))  # UNREACHABLE, then 0 to _MAX_PATH_LENGTH
        self.centres = nn.Parameter(torch.linspace(0, _KERNEL_RANGE, _KERNEL_COUNT))
        self.log_widths = nn.Parameter(torch.full((_KERNEL_COUNT,), _KERNEL_RANGE / _KERNEL_COUNT).log())
        self.ohms = nn.Linear(_KERNEL_COUNT, size)
        self.apart = nn.Parameter(torch.randn(size))
        nn.init.normal_(self.ohms.weight)
        self.mlp = nn.Sequential(nn.GELU(), nn.Linear(size, size), nn.LayerNorm(size))

    def forward(self, pairs: EmbeddedPairs) -> GraphormerGDState:
        assert pairs.batch.pair_features
        x = pairs.x_vertex
        path_lengths, resistances = pairs.batch.pair_features.table  # both [distinct distances, 1]
        resistance_embeddings = self._embed_resistances(resistances.to(x))
        path_indices = path_lengths[:, 0].clamp(max=_MAX_PATH_LENGTH) - UNREACHABLE
        distance_embeddings = self.mlp(resistance_embeddings + ops.gather_rows(self.steps, path_indices))

        # Padding inserts zeros among these ones, so the logarithm is an additive attention mask.
        padded_ones = pairs.batch.vertex_padding.pad(x.new_ones(len(x), 1))
        attention_masks = [bucket.log().mT[:, None] for bucket in padded_ones]
        return GraphormerGDState(x, distance_embeddings, attention_masks)

    def _embed_resistances(self, resistances: Tensor) -> Tensor:
        z_scores = (resistances.clamp(min=0).log1p() - self.centres) / self.log_widths.exp()
        kernels = z_scores.square().mul(-0.5).exp()
        return torch.where(resistances == UNREACHABLE, self.apart, self.ohms(kernels))


class GraphormerGDLayer(nn.Module):
    """A transformer layer with layer normalization before both blocks. D holds the embedded distances.

        A   = phi_1(D) * softmax(Q K^T / sqrt(d) + phi_2(D))      for each head
        x'  = x + W_O [A V of every head]
        x'' = x' + W_2 GELU(W_1 x')

    The stored weights are `project` for Q, K and V, `phi` for phi_1 and phi_2, `phi_of_edges` for the term that edge
    features add to those, `out` for W_O, and `feed` for the feed-forward block.
    """

    def __init__(self, params: GraphormerGDParams) -> None:
        super().__init__()
        width = params.width
        self.heads = params.heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.phi = nn.Linear(_DISTANCE_EMBEDDING_SIZE, 2 * params.heads)
        self.phi_of_edges = nn.Linear(width, 2 * params.heads, bias=False)
        self.out = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, pairs: EmbeddedPairs, state: GraphormerGDState) -> GraphormerGDState:
        batch = pairs.batch
        assert batch.pair_features
        phi = ops.gather_rows(self.phi(state.distance_embeddings), batch.pair_features.labels)  # [pairs, 2 * heads]
        if pairs.x_edge is not None:
            arc_rows, _ = batch.get_arc_rows()
            phi = ops.scatter_add_(phi, self.phi_of_edges(pairs.x_edge), destinations=arc_rows)
        qkv_buckets = batch.vertex_padding.pad(self.project(state.x))
        phi_buckets = batch.pair_padding.pad(phi)
        output_buckets = starmap(
            self._compute_attention, zip(qkv_buckets, phi_buckets, state.attention_masks, strict=True)
        )
        x = state.x + self.out(batch.vertex_padding.unpad(output_buckets))
        return state._replace(x=x + self.feed(x))

    def _compute_attention(self, qkv: Tensor, phi: Tensor, mask: Tensor) -> Tensor:
        """Map `qkv` of shape [graphs, n, 3 * width] and `phi` of [graphs, n, n, 2 * heads] to [graphs, n, width]."""
        # Each is [graphs, heads, n, width / heads].
        query, key, value = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        gate, bias = phi.permute(0, 3, 1, 2).chunk(2, dim=1)  # both [graphs, heads, n, n]
        scale = key.shape[3] ** -0.5
        attention = gate * (query @ key.mT * scale + bias + mask).softmax(3)
        return (attention @ value).transpose(1, 2).flatten(2)


class GraphormerGDReadout(nn.Module):
    """y(v) = LayerNorm(x(v))."""

    def __init__(self, params: GraphormerGDParams) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(params.width)

    def forward(self, pairs: EmbeddedPairs, state: GraphormerGDState) -> Tensor:
        return self.norm(state.x)


@register_model(
    "graphormer-gd",
    space="graphormer-gd",
    citation="Zhang et al., Rethinking the Expressive Power of GNNs via Graph Biconnectivity. ICLR 2023",
)
class GraphormerGDModel(DenseModel[GraphormerGDParams]):
    """A stack of `GraphormerGDLayer` modules. A distance that is disabled is 0 for all pairs."""

    Params = GraphormerGDParams
    input_class = GraphormerGDInputLayer
    layer_class = GraphormerGDLayer
    readout_class = GraphormerGDReadout

    def structure(self, params: GraphormerGDParams) -> tuple[bool, bool]:
        return params.shortest, params.resistance

    def prepare(self, graphs: GraphSet, structure: tuple[bool, bool]) -> PairDataset:
        uses_shortest, uses_resistance = structure
        pair_count = get_pair_offsets(graphs)[-1]
        path_lengths = compute_shortest_distances(graphs) if uses_shortest else np.zeros(pair_count, np.int32)
        resistances = compute_resistance_distances(graphs) if uses_resistance else np.zeros(pair_count, np.float32)
        return PairDataset(graphs, _build_distance_features(path_lengths, resistances))

    def get_expressivity_bound(self, graphs: GraphSet, params: GraphormerGDParams) -> ExpressivityBound | None:
        if graphs.edge_features.num_columns:
            # The distance-based tests ignore edge features, so they are no upper bound.
            return None
        if params.shortest:
            return ExpressivityBound("gd-wl" if params.resistance else "spd-wl", graphs)
        return ExpressivityBound("rd-wl" if params.resistance else "wl", graphs)

    def count_activations_per_row(self, params: GraphormerGDParams) -> float:
        return 2 * params.heads * params.depth + _DISTANCE_EMBEDDING_SIZE


def _build_distance_features(path_lengths: np.ndarray, resistances: np.ndarray) -> Features:
    """Return features with one label per distinct combination of an int32 path length and a float32 resistance."""
    # Packing the bits of both values into one int64 lets `np.unique` sort scalars instead of rows.
    packed = np.column_stack([path_lengths, resistances.view(np.int32)]).view(np.int64).ravel()
    distinct_packed, labels = np.unique(packed, return_inverse=True)
    table = distinct_packed.view(np.int32).reshape(-1, 2)
    return Features(labels.astype(np.int32), table[:, :1].astype(np.int64), table[:, 1:].view(np.float32))
