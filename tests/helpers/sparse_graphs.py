"""Random edge lists, from which a test builds both a stock DGL graph and a device graph, and stock DGL layers."""

from typing import NamedTuple

import torch
from hypothesis import strategies as st
from torch import nn

from ntbench.backend import build_heterograph, dgl
from ntbench.models.nn.sparse import install_sparse_kernels

install_sparse_kernels()

WIDTH = 4
BIPARTITE = "parents", "edges", "children"  # DGL sorts the node types, so the source type has the second id
HOMOGENEOUS = "_N", "_E", "_N"


class SampleEdges(NamedTuple):
    """The edges of one relation."""

    relation: tuple[str, str, str]
    source_count: int
    destination_count: int
    sources: list[int]
    destinations: list[int]

    def build_stock_graph(self):
        return dgl.heterograph({self.relation: self._get_endpoints("cpu")}, self._get_node_counts())

    def build_device_graph(self, device="cpu"):
        nodes = {node_type: (count, {}) for node_type, count in self._get_node_counts().items()}
        return build_heterograph(nodes, {self.relation: (*self._get_endpoints(device), {})})

    def draw_rows(self, target, *shape):
        """Return random float64 rows for the sources ("u"), destinations ("v") or edges ("e")."""
        row_count = {"u": self.source_count, "v": self.destination_count, "e": len(self.sources)}[target]
        return torch.randn(row_count, *shape, dtype=torch.float64)

    def _get_node_counts(self):
        source_type, _, destination_type = self.relation
        return {source_type: self.source_count, destination_type: self.destination_count}

    def _get_endpoints(self, device):
        return tuple(torch.tensor(ids, dtype=torch.int64).to(device) for ids in (self.sources, self.destinations))


# Both have parallel edges, and nodes without in-edges and without out-edges.
BIPARTITE_EDGES = SampleEdges(BIPARTITE, 5, 4, [3, 0, 1, 1, 2, 0], [2, 0, 2, 2, 0, 3])
HOMOGENEOUS_EDGES = SampleEdges(HOMOGENEOUS, 5, 5, [3, 0, 1, 1, 2, 0], [2, 0, 2, 2, 0, 3])


@st.composite
def sample_edges(draw, min_edge_count=0):
    """Draw unsorted edges, which may be parallel edges or self loops, and may leave nodes isolated."""
    relation = draw(st.sampled_from([BIPARTITE, HOMOGENEOUS]))
    source_count = draw(st.integers(1, 5))
    destination_count = source_count if relation == HOMOGENEOUS else draw(st.integers(1, 5))
    endpoints = st.tuples(st.integers(0, source_count - 1), st.integers(0, destination_count - 1))
    pairs = draw(st.lists(endpoints, min_size=min_edge_count, max_size=12))
    return SampleEdges(relation, source_count, destination_count, [u for u, _ in pairs], [v for _, v in pairs])


def compute_output_and_gradients(function, inputs, parameters=()):
    """Return `function(*inputs)` and the gradients of a fixed weighted sum of it, for `inputs` and `parameters`."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    output = function(*inputs)
    weights = torch.arange(1, output.numel() + 1, dtype=output.dtype, device=output.device).sin().view(output.shape)
    loss = (weights * output).sum()
    return output.detach(), torch.autograd.grad(loss, [*inputs, *parameters], materialize_grads=True)


# Layers that are called as `layer(graph, (x_src, x_dst))`, and never synchronize.
NODE_LAYERS = {
    "GINConv": lambda: dgl.nn.GINConv(nn.Linear(WIDTH, WIDTH), learn_eps=True),
    "GINConv-max": lambda: dgl.nn.GINConv(nn.Linear(WIDTH, WIDTH), "max"),
    "SAGEConv-mean": lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "mean"),
    "SAGEConv-pool": lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "pool"),
    "SAGEConv-gcn": lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "gcn"),
    "GATConv": lambda: dgl.nn.GATConv(WIDTH, 3, 2, allow_zero_in_degree=True),
    "GATv2Conv": lambda: dgl.nn.GATv2Conv(WIDTH, 3, 2, allow_zero_in_degree=True),
    "GraphConv": lambda: dgl.nn.GraphConv(WIDTH, WIDTH, allow_zero_in_degree=True),
    "EdgeConv": lambda: dgl.nn.EdgeConv(WIDTH, WIDTH, allow_zero_in_degree=True),
    "AGNNConv": lambda: dgl.nn.AGNNConv(allow_zero_in_degree=True),
    "DotGatConv": lambda: dgl.nn.DotGatConv((WIDTH, WIDTH), 3, 2, allow_zero_in_degree=True),
}
# The same, with edge features as the third argument.
EDGE_LAYERS = {
    "GINEConv": lambda: dgl.nn.GINEConv(nn.Linear(WIDTH, WIDTH)),
    "NNConv": lambda: dgl.nn.NNConv(WIDTH, WIDTH, nn.Linear(WIDTH, WIDTH * WIDTH), "mean"),
    "GMMConv": lambda: dgl.nn.GMMConv(WIDTH, WIDTH, WIDTH, 2, allow_zero_in_degree=True),
    "EdgeGATConv": lambda: dgl.nn.EdgeGATConv(WIDTH, WIDTH, 3, 2, allow_zero_in_degree=True),
}
# Layers whose reduce function synchronizes.
BUCKETING_LAYERS = {"SAGEConv-lstm": lambda: dgl.nn.SAGEConv(WIDTH, WIDTH, "lstm")}
STOCK_LAYERS = NODE_LAYERS | EDGE_LAYERS | BUCKETING_LAYERS

# Layers that are called as `layer(batched_graph, x)`, and never synchronize.
POOLING_LAYERS = {
    "SumPooling": dgl.nn.SumPooling,
    "AvgPooling": dgl.nn.AvgPooling,
    "MaxPooling": dgl.nn.MaxPooling,
    "GlobalAttentionPooling": lambda: dgl.nn.GlobalAttentionPooling(nn.Linear(WIDTH, 1)),
    "Set2Set": lambda: dgl.nn.Set2Set(WIDTH, 2, 1),
    "WeightAndSum": lambda: dgl.nn.WeightAndSum(WIDTH),
}


def draw_layer_inputs(name, edges):
    """Return `x_src`, `x_dst` and, if the layer `STOCK_LAYERS[name]` takes it, `x_edge`."""
    return [edges.draw_rows(target, WIDTH) for target in ("uve" if name in EDGE_LAYERS else "uv")]


def run_layer(layer, graph, inputs):
    """Return the output and all gradients of `layer` on `graph`, for the result of `draw_layer_inputs`."""
    return compute_output_and_gradients(
        lambda x_src, x_dst, *x_edge: layer(graph, (x_src, x_dst), *x_edge), inputs, layer.parameters()
    )


def run_relational_layer(layer, graph, x):
    """Return the output and all gradients of a `RelGraphConv` with three relations, on a `graph` with six edges."""
    edge_types = torch.tensor([2, 0, 0, 2, 2, 0], device=x.device)
    return compute_output_and_gradients(lambda x: layer(graph, x, edge_types), [x], layer.parameters())


def build_batched_graph(graph_sizes):
    """Return a stock batch of paths with `graph_sizes` vertices."""
    paths = [dgl.graph((list(range(size - 1)), list(range(1, size))), num_nodes=size) for size in graph_sizes]
    return dgl.batch(paths)
