"""Every registered network and DGL's stock layers on a GPU, in eager mode, compared with DGL's kernels on the CPU."""

import copy
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from ntbench.backend import dgl, move_graph
from tests.helpers.device_networks import (
    assert_runs_match,
    build_training_network_and_batch,
    every_network_and_level,
    run_network_copy,
)
from tests.helpers.sparse_graphs import (
    BIPARTITE,
    BIPARTITE_EDGES,
    HOMOGENEOUS_EDGES,
    POOLING_LAYERS,
    STOCK_LAYERS,
    WIDTH,
    SampleEdges,
    build_batched_graph,
    compute_output_and_gradients,
    draw_layer_inputs,
    run_layer,
    run_relational_layer,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@every_network_and_level
def test_network_matches_cpu(name, level):
    network, batch = build_training_network_and_batch(name, level)
    assert_runs_match(run_network_copy(network, batch, "cuda"), run_network_copy(network, batch, "cpu"))


@pytest.mark.parametrize("name", STOCK_LAYERS)
def test_stock_layer_matches_cpu(name):
    layer = STOCK_LAYERS[name]().double()
    inputs = draw_layer_inputs(name, BIPARTITE_EDGES)
    expected = run_layer(layer, BIPARTITE_EDGES.build_stock_graph(), inputs)
    graph = BIPARTITE_EDGES.build_device_graph("cuda")
    assert_runs_match(run_layer(copy.deepcopy(layer).cuda(), graph, [x.cuda() for x in inputs]), expected)


@pytest.mark.parametrize("name", ["GINEConv", "GATConv", "SAGEConv-pool", "EdgeConv"])
def test_stock_layer_repeats_exactly_with_a_source_of_many_edges(name):
    sources = torch.randint(3, (20_000,)).tolist()
    destinations = torch.randint(2000, (20_000,)).tolist()
    edges = SampleEdges(BIPARTITE, 3, 2000, sources, destinations)
    layer = STOCK_LAYERS[name]().cuda()
    graph = edges.build_device_graph("cuda")
    inputs = [x.float().cuda() for x in draw_layer_inputs(name, edges)]
    assert_close(run_layer(layer, graph, inputs), run_layer(layer, graph, inputs), rtol=0, atol=0)


@pytest.mark.parametrize("width", [4, 12])
def test_relational_layer_matches_cpu(width):
    layer = dgl.nn.RelGraphConv(width, width, num_rels=3).double()
    x = HOMOGENEOUS_EDGES.draw_rows("u", width)
    expected = run_relational_layer(layer, HOMOGENEOUS_EDGES.build_stock_graph(), x)
    graph = HOMOGENEOUS_EDGES.build_device_graph("cuda")
    assert_runs_match(run_relational_layer(copy.deepcopy(layer).cuda(), graph, x.cuda()), expected)


@pytest.mark.parametrize("name", POOLING_LAYERS)
def test_pooling_layer_matches_cpu(name):
    layer = POOLING_LAYERS[name]().double()
    graph = build_batched_graph([1, 4, 2])
    x = torch.randn(7, WIDTH, dtype=torch.float64)
    expected = compute_output_and_gradients(partial(layer, graph), [x])
    actual = compute_output_and_gradients(partial(copy.deepcopy(layer).cuda(), graph.to("cuda")), [x.cuda()])
    assert_runs_match(actual, expected)


@pytest.mark.parametrize("transform", [dgl.add_self_loop, dgl.remove_self_loop, lambda graph: graph.reverse()])
def test_transformed_graph_stays_on_the_gpu(transform):
    graph = HOMOGENEOUS_EDGES.build_stock_graph()
    actual = transform(move_graph(graph, "cuda"))
    assert actual.device.type == "cuda"
    assert_close(actual.edges(), transform(graph).edges(), check_device=False)
