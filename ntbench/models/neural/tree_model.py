"""A backbone's model on merged neighborhood trees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ntbench.backend import DGLGraph
from ntbench.data.graphs.encoding import Encoding
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.models.core.model import ExpressivityBound
from ntbench.models.core.params import NetworkParams
from ntbench.models.neural.backbone import BackboneModel
from ntbench.models.neural.graph_stage import ReceptiveField, add_positional_encodings
from ntbench.models.neural.network import GRAPH_RELATION
from ntbench.models.neural.options import BackboneParams, PositionalEncoding, get_backbone_options
from ntbench.models.neural.tree_network import TreeNetwork, get_node_type
from ntbench.models.nn.graph_batch import GraphBatch, GraphBatcher
from ntbench.models.padding.features import FeatureTables
from ntbench.models.padding.padder import Padder
from ntbench.models.padding.trees import TreePadder, TwoStageBatch, TwoStagePadder
from ntbench.trees.build import build_dag
from ntbench.trees.config import DagConfig
from ntbench.trees.dag import Dag

CITATION = "Bause et al., Removing Redundancy in Graph Neural Networks"
_CALLING_CONVENTION_HINT = (
    "On trees, a layer is called as layer(graph, (x_src, x_dst)), with the features of the children and of their "
    "parents. The graph is bipartite, so its node data are `srcdata` and `dstdata`. A layer that takes no such pair "
    "can run only on graphs, through register_model."
)


class TreeParams(BackboneParams, DagConfig):
    """The hyperparameters of a network and of its DAG."""


class TreeStructure(NamedTuple):
    """The hyperparameter values that `TreeModel.prepare` needs."""

    config: DagConfig
    reads_edge_features: bool
    has_graph_stage: bool
    positional_encoding: PositionalEncoding


@dataclass(frozen=True, eq=False)
class TwoStageDataset:
    """The input of a model on trees that has a graph stage."""

    dag: Dag
    batcher: GraphBatcher

    @property
    def data(self) -> GraphSet:
        return self.dag.data

    @property
    def nbytes(self) -> int:
        return self.dag.nbytes + self.batcher.nbytes

    def add_trees(self, graphs: GraphBatch) -> TwoStageBatch:
        """Return `graphs` with the trees of its input vertices."""
        assert graphs.inputs.ids is not None
        return TwoStageBatch(self.dag.batcher.collate_vertices(graphs.inputs.ids.numpy()), graphs)


type PreparedTrees = Dag | TwoStageDataset


class TreeModel[ParamsT: NetworkParams](BackboneModel[ParamsT, PreparedTrees, DGLGraph | TwoStageBatch]):
    """A backbone's model on merged neighborhood trees."""

    BaseParams: type[NetworkParams] = TreeParams
    space = ("network", "trees")
    error_hint = _CALLING_CONVENTION_HINT

    def get_dag_config(self, params: ParamsT) -> DagConfig:
        return DagConfig.from_params(params.get_common_params())

    def structure(self, params: ParamsT) -> TreeStructure:
        options = get_backbone_options(params)
        config = self.get_dag_config(params)
        return TreeStructure(
            config, self._reads_edge_features(params), options.has_graph_stage, options.positional_encoding
        )

    def prepare(self, graphs: GraphSet, structure: TreeStructure) -> PreparedTrees:
        dag = _build_dag(graphs, structure)
        if not structure.has_graph_stage:
            return dag
        batcher = add_positional_encodings(GraphBatcher(dag.data), graphs, structure.positional_encoding)
        return TwoStageDataset(dag, batcher)

    def build_dag(self, graphs: GraphSet, params: ParamsT) -> Dag:
        return _build_dag(graphs, self.structure(params))

    def get_dag_size(self, prepared: PreparedTrees) -> tuple[int, int] | None:
        return super().get_dag_size(prepared if isinstance(prepared, Dag) else prepared.dag)

    def get_expressivity_bound(self, graphs: GraphSet, params: ParamsT) -> ExpressivityBound | None:
        config = self.get_dag_config(params)
        options = get_backbone_options(params)
        # With other levels, a node's level depends on more than its subtree.
        if config.levels != "height" or options.positional_encoding != "none":
            return None
        if options.graph_layers:
            # The graph layers refine the trees, as WL does. Merging by label gives equal trees one id.
            config = DagConfig.from_params(config, merge="label")
            tree_ids = build_dag(graphs, threads=1, **config.model_dump()).roots
            tree_features = Features.from_columns(graphs.num_vertices, tree_ids, None)
            return ExpressivityBound("wl", replace(graphs, vertex_features=tree_features))
        test_params = {"k": getattr(params, "k", "full"), "depth": config.depth}
        return ExpressivityBound("nt", graphs, test_params | {"closure_labels": config.closure_labels})

    def iter_permuted(self, graphs: GraphSet, params: ParamsT, rng: np.random.Generator) -> Iterator[PreparedTrees]:
        for prepared in super().iter_permuted(graphs, params, rng):
            # A DAG is the same for every vertex order, so only shuffling it varies its rounding error.
            if isinstance(prepared, TwoStageDataset):
                yield replace(prepared, dag=prepared.dag.permute_children(rng))
            else:
                while True:  # Without a graph stage, that replaces further builds.
                    yield prepared.permute(rng)

    def collate_graphs(self, prepared: PreparedTrees, graphs: np.ndarray) -> DGLGraph | TwoStageBatch:
        if isinstance(prepared, Dag):
            return prepared.batcher.collate_graphs(graphs)
        return prepared.add_trees(prepared.batcher(graphs, GRAPH_RELATION))

    def collate_vertices(
        self, prepared: PreparedTrees, vertices: np.ndarray, params: ParamsT
    ) -> DGLGraph | TwoStageBatch:
        if isinstance(prepared, Dag):
            return prepared.batcher.collate_vertices(vertices)
        return prepared.add_trees(_get_receptive_field(params).collate_vertices(prepared.batcher, vertices))

    def create_padder(self, prepared: PreparedTrees, params: ParamsT, tables: FeatureTables) -> Padder:
        if isinstance(prepared, Dag):
            return TreePadder(prepared, tables)
        graph_padder = _get_receptive_field(params).create_padder(prepared.batcher, tables)
        return TwoStagePadder(TreePadder(prepared.dag, tables), graph_padder)

    def build_network(self, encoding: Encoding, output_size: int, params: ParamsT) -> TreeNetwork:
        return TreeNetwork(self.backbone, encoding, output_size, params)

    def count_activations(self, batch: DGLGraph | TwoStageBatch, params: ParamsT) -> int:
        if isinstance(batch, TwoStageBatch):
            layer_count = max(1, get_backbone_options(params).graph_layers)
            graph_count = self._count_graph_activations(batch.graphs, layer_count, params)
            return self.count_activations(batch.trees, params) + graph_count
        node_count = sum(batch.num_nodes(get_node_type(level)) for level in range(params.depth + 1))
        return self._count_layer_activations(node_count, batch.num_edges(), "edge_labels" in batch.ntypes, params)


def _build_dag(graphs: GraphSet, structure: TreeStructure) -> Dag:
    if not structure.reads_edge_features:
        # More subtrees merge once the edge features that the layer would ignore are removed.
        graphs = graphs.without_edge_features()
    return build_dag(graphs, threads=1, **structure.config.model_dump())


def _get_receptive_field(params: NetworkParams) -> ReceptiveField:
    """Return the receptive field of the graph stage. A `GraphBatch` has at least one hop."""
    options = get_backbone_options(params)
    return ReceptiveField(None if options.virtual_node else max(1, options.graph_layers))
