"""What a backbone's networks on trees and on graphs share: their modules, and the layers that run on graph edges."""

import torch
from torch import Tensor, nn

from ntbench.backend import DGLGraph, dgl, get_destination_count, get_edge_count, override_out_degrees
from ntbench.data.graphs.encoding import Encoding
from ntbench.models.core.params import Architecture
from ntbench.models.neural.backbone import Backbone
from ntbench.models.neural.factory import requires_edge_features
from ntbench.models.neural.local_layers import is_local_layer
from ntbench.models.neural.options import get_backbone_options
from ntbench.models.neural.stock_layers import pack_layer_input
from ntbench.models.nn import ops
from ntbench.models.nn.batch_norm import weight_batch_statistics
from ntbench.models.nn.blocks import FeedForward, PositionalEncoder, VirtualNode
from ntbench.models.nn.graph_batch import GraphBatch, MessageBlock
from ntbench.models.nn.heads import ReadoutHead
from ntbench.models.nn.hooks import has_hooks
from ntbench.models.nn.mlp import InputMLP, build_activation
from ntbench.models.nn.ops import IndexedRows, Rows
from ntbench.models.nn.sum_block import SumBlock, is_sum_layer
from ntbench.structure.positional_encodings import ENCODING_SIZE

# Blocks are bipartite, as on trees, so that a layer's `srcdata` and `dstdata` are separate in both of its models.
GRAPH_RELATION = "sources", "edges", "destinations"


class BackboneNetwork(nn.Module):
    """The input MLPs, layers, activations and head of a backbone's network.

    It has `depth + graph_layers` layers. The first `tree_layer_count` run on trees, and the others, which are
    `layers`, on the edges of the graphs.
    """

    def __init__(
        self,
        backbone: Backbone,
        encoding: Encoding,
        output_size: int,
        architecture: Architecture,
        tree_layer_count: int,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.architecture = architecture
        self.options = options = get_backbone_options(architecture)
        self._tree_layer_count = tree_layer_count
        width = architecture.width
        norm = architecture.norm

        self.embed = InputMLP(encoding.vertices, width, norm, getattr(architecture, "random_ids", 0))
        layers = [
            backbone.build_layer(architecture, encoding) for _ in range(architecture.depth + options.graph_layers)
        ]
        self._register_tree_layers(layers[:tree_layer_count])
        self.layers = nn.ModuleList(layers[tree_layer_count:])
        self.has_local_layers = all(map(is_local_layer, self.layers))
        self._uses_sum_blocks = self.has_local_layers and all(map(is_sum_layer, self.layers))
        self.activations = nn.ModuleList(build_activation(width, norm) for _ in layers if backbone.activate)
        self.reads_edges = requires_edge_features(layers[0])
        self.embed_edges = InputMLP(encoding.edges, width, norm) if self.reads_edges and encoding.edges.size else None

        self.feed_forwards = nn.ModuleList(FeedForward(width, norm) for _ in layers if options.feed_forward)
        virtual_node_count = max(1, len(self.layers)) if options.virtual_node else 0
        self.virtual_nodes = nn.ModuleList(VirtualNode(width, norm) for _ in range(virtual_node_count))
        has_positions = options.positional_encoding != "none"
        self.embed_positions = PositionalEncoder(ENCODING_SIZE, width) if has_positions else None
        self.head = ReadoutHead(architecture, output_size, self._count_pooled_depths())

    def _register_tree_layers(self, layers: list[nn.Module]) -> None:
        """Store the layers that run on trees."""

    def _count_pooled_depths(self) -> int:
        """Return the number of embeddings per vertex that the head reads."""
        return len(self.layers) + 1 if self.architecture.readout == "all" else 1

    def _predict_from_vertices(self, x: Tensor, batch: GraphBatch) -> Tensor:
        """Apply `layers` and the head to `x`, which embeds the input rows of `batch`."""
        x_by_depth = self._apply_graph_layers(self._add_positions(x, batch), batch)
        return self.head.predict_items(x_by_depth[-self._count_pooled_depths() :], batch)

    def _add_positions(self, x: Tensor, batch: GraphBatch) -> Tensor:
        if self.embed_positions is None:
            return x
        with weight_batch_statistics(batch.inputs.multiplicities):
            return x + self.embed_positions(batch.inputs.positional_encodings)

    def _add_virtual_node(self, index: int, x: Tensor, batch: GraphBatch) -> Tensor:
        if not self.virtual_nodes:
            return x
        return self.virtual_nodes[index](x, batch.inputs.graph_index, batch.inputs.graph_count)

    def _apply_graph_layers(self, x: Tensor, batch: GraphBatch) -> list[Tensor]:
        """Return `x`, followed by the output of each of `layers`."""
        if self.backbone.edge_rows and not batch.graph.num_edges():
            x, batch = _add_dummy_vertex(x, batch)
        edge_embeddings = self.embed_edges(*batch.edge_table) if self.embed_edges and batch.edge_table else None
        is_indexed = self._uses_sum_blocks or (ops.has_kernels(x) and all(map(takes_indexed_rows, self.layers)))

        x_by_depth = [x]
        previous_block = None
        for index, (layer, block) in enumerate(zip(self.layers, batch.get_blocks(len(self.layers)), strict=True)):
            if block is not previous_block:
                graph = self._prepare_graph(block, x.device)
                edge_arguments = self._build_edge_arguments(graph, edge_embeddings, block.edge_labels, is_indexed)
                previous_block = block
            x = self._add_virtual_node(index, x, batch)
            x_src, x_dst = self._build_layer_inputs(block, x)
            layer_graph = SumBlock(graph) if self._uses_sum_blocks else graph
            with weight_batch_statistics(block.multiplicities):
                output = layer(layer_graph, pack_layer_input(layer, x_src, x_dst), *edge_arguments)
                x = self._postprocess_output(self._tree_layer_count + index, output, x_dst)
            x_by_depth.append(x)
        return x_by_depth

    def _build_layer_inputs(self, block: MessageBlock, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return `(x_src, x_dst)` for `block`, from the previous layer's output `x`."""
        if block.destination_rows is None:
            destination_count = get_destination_count(block.graph)
            return x, x if x.shape[0] == destination_count else x[:destination_count]
        x_dst = ops.gather_rows(x, block.destination_rows)
        return self.backbone.build_source_features(x, x_dst), x_dst

    def _prepare_graph(self, block: MessageBlock, device: torch.device) -> DGLGraph:
        # If the destinations are the first sources, self loops need no new sources.
        first_loop_source = 0 if block.destination_rows is None else None
        graph = self.backbone.prepare_block(block.graph, device, first_loop_source)
        if self.has_local_layers or block.out_degrees is None:  # Local layers read no out-degrees.
            return graph
        return override_out_degrees(graph, block.out_degrees + int(self.backbone.self_loops))

    def _build_edge_arguments(
        self, block: DGLGraph, label_embeddings: Tensor | None, edge_labels: Tensor | None, is_indexed: bool
    ) -> tuple[Rows, ...]:
        """Return `(x_edge,)` if the layers take edge features, and otherwise `()`.

        `x_edge` is [edge_count, width], and with `is_indexed` it may be `IndexedRows`. Edges without features get
        zeros, as do the self loops that were appended to `block`.
        """
        if not self.reads_edges:
            return ()
        edge_count = get_edge_count(block)
        if label_embeddings is None or edge_labels is None:
            return (self.embed.tensor_template.new_zeros(edge_count, self.architecture.width),)
        x_edge = IndexedRows(label_embeddings, edge_labels)
        self_loop_count = edge_count - edge_labels.shape[0]
        if self_loop_count:
            return (nn.functional.pad(ops.to_tensor(x_edge), (0, 0, 0, self_loop_count)),)
        return (x_edge if is_indexed else ops.to_tensor(x_edge),)

    def _postprocess_output(self, layer_index: int, output: object, x_dst: Rows) -> Tensor:
        """Convert a layer's `output` to the shape of `x_dst`. Add the activation and the `LayerOptions`."""
        x = self.backbone.reshape_output(output, x_dst)
        if self.activations:
            x = self.activations[layer_index](x)
        if self.options.skip_connections:
            x = x + ops.to_tensor(x_dst)
        return self.feed_forwards[layer_index](x) if self.feed_forwards else x


def takes_indexed_rows(layer: nn.Module) -> bool:
    """Return whether `layer` takes references to rows. A subclass or a hook expects tensors."""
    return vars(type(layer)).get("takes_indexed_rows", False) and not has_hooks(layer)


def _add_dummy_vertex(x: Tensor, batch: GraphBatch) -> tuple[Tensor, GraphBatch]:
    """Append a graph of one self loop to a batch without edges, on which DGL's max fails in the backward pass."""
    vertex_count = len(x)
    graph = dgl.heterograph({GRAPH_RELATION: ([vertex_count], [vertex_count])})
    inputs = batch.inputs
    if inputs.graph_index is not None:
        graph_index = nn.functional.pad(inputs.graph_index, (0, 1), value=inputs.graph_count)
        inputs = inputs._replace(graph_index=graph_index, graph_count=inputs.graph_count + 1)
    block = batch.blocks[0]._replace(graph=graph, out_degrees=None)
    return torch.cat([x, x[:1]]), batch._replace(blocks=[block], inputs=inputs)
