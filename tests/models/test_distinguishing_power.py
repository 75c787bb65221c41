"""Which graphs the untrained built-in networks distinguish, compared with their theory and their exact tests."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given

from ntbench import Encoding
from ntbench.data.generators.graph_builders import build_example_c9, build_example_c10
from ntbench.expressivity.exact.registry import find_tests
from ntbench.models.checks.gradients import randomize_zero_parameters
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS
from ntbench.models.core.preprocessing import build_model_inputs, preprocess
from ntbench.models.plugins.registry import find_model
from ntbench.structure.permutations import permute_vertices
from ntbench.structure.subgraph_bags import select_graphs
from tests.helpers.graphs import add_labels, build_graph_set, depths, graph_lists
from tests.helpers.models import HIGHER_ORDER_MODEL_NAMES
from tests.helpers.networks import OUTPUT_SIZE, build_network_and_batch

HEXAGON = nx.cycle_graph(6)
TWO_TRIANGLES = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
ROOK_GRAPH = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
SHRIKHANDE_GRAPH = nx.Graph(
    ((x, y), ((x + dx) % 4, (y + dy) % 4)) for x in range(4) for y in range(4) for dx, dy in [(0, 1), (1, 0), (1, 1)]
)


def build_pair(graphs):
    """Return a GraphSet of two unlabeled graphs, given as anything that `nx.Graph` accepts."""
    return build_graph_set([add_labels(nx.Graph(graph)) for graph in graphs], edge_labels=None)


PAIRS = {
    "degrees": build_pair([nx.path_graph(4), nx.star_graph(3)]),
    "triangles": build_pair([nx.complete_bipartite_graph(3, 3), nx.circular_ladder_graph(3)]),
    "components": build_pair([HEXAGON, TWO_TRIANGLES]),
    "bridge": build_pair(build_example_c10(4)),
    "hub": build_pair(build_example_c9(1, 4)),
    "wide hub": build_pair(build_example_c9(1, 6)),
    "strongly regular": build_pair([ROOK_GRAPH, SHRIKHANDE_GRAPH]),
}
LOCAL_PAIRS = {"degrees", "triangles", "components"}
PAIRS_WITHIN_3_WL = set(PAIRS) - {"strongly regular"}

# A model, its hyperparameters, and the pairs that it must distinguish according to its publication.
LOWER_BOUNDS = [
    ("marked-dag-mlp", {"k": 2}, set(PAIRS)),
    ("marked-dag-mlp", {"k": 0, "depth": 1, "closure_labels": True}, LOCAL_PAIRS),
    ("k-gnn", {}, LOCAL_PAIRS | {"strongly regular"}),
    ("ign", {}, {"degrees"}),
    ("ppgn", {}, PAIRS_WITHIN_3_WL),
    ("delta-lgnn", {}, PAIRS_WITHIN_3_WL),
    ("sun", {}, PAIRS_WITHIN_3_WL),
    ("ds-gnn", {}, PAIRS_WITHIN_3_WL),
    ("ds-gnn", {"policy": "deletion"}, LOCAL_PAIRS | {"bridge"}),
    ("dss-gnn", {}, PAIRS_WITHIN_3_WL),
    ("dss-gnn", {"policy": "ego", "hops": 1}, LOCAL_PAIRS),
    ("gnn-ak", {}, LOCAL_PAIRS),
    ("id-gnn", {}, LOCAL_PAIRS),
    ("de-gnn", {}, LOCAL_PAIRS),
    ("graphormer-gd", {}, PAIRS_WITHIN_3_WL),
    ("graphormer-gd", {"shortest": False}, PAIRS_WITHIN_3_WL),
    ("graphormer-gd", {"resistance": False}, {"degrees", "components", "bridge"}),
    ("graphormer-gd", {"shortest": False, "resistance": False}, set()),
]


def build_plain_params(model, overrides):
    return model.Params.parse(PLAIN_NETWORK_PARAMS | {"width": 16} | overrides)


def is_distinguished_by_network(model, params, pair):
    """Return whether the outputs for `pair` differ far more than those for two vertex orders of the same graph."""
    two_copies = permute_vertices(select_graphs(pair, [0, 1, 0, 1]), np.random.default_rng(0))
    prepared = preprocess(model, two_copies, params)
    torch.manual_seed(0)
    # The network stays in training mode, where normalization keeps small differences, and rounding errors, from fading.
    network = randomize_zero_parameters(model.build_network(Encoding.fit(prepared.data, [0, 1]), 4, params)).double()
    outputs = network(model.collate_graphs(prepared, np.arange(4)))
    difference = (outputs[0] - outputs[1]).abs().max()
    rounding_error = (outputs[:2] - outputs[2:]).abs().max()
    return bool(difference > 1e-6 + 1000 * rounding_error)


def is_distinguished_by_exact_test(model, params, pair):
    bound = model.get_expressivity_bound(build_model_inputs(model, pair, params), params)
    (exact_test,) = find_tests([bound.test], bound.params).values()
    first_class, second_class = exact_test(bound.graphs)
    return first_class != second_class


def test_every_higher_order_model_has_lower_bound():
    assert {name for name, _, _ in LOWER_BOUNDS} == set(HIGHER_ORDER_MODEL_NAMES)


@pytest.mark.parametrize(
    ("name", "overrides", "required_pairs"), LOWER_BOUNDS, ids=[f"{name} {values}" for name, values, _ in LOWER_BOUNDS]
)
def test_higher_order_network_lies_between_lower_bound_and_exact_test(name, overrides, required_pairs):
    model = find_model(name)
    params = build_plain_params(model, {"depth": 6} | overrides)
    actual_pairs = {key for key, pair in PAIRS.items() if is_distinguished_by_network(model, params, pair)}
    allowed_pairs = {key for key, pair in PAIRS.items() if is_distinguished_by_exact_test(model, params, pair)}
    assert actual_pairs >= required_pairs
    assert actual_pairs <= allowed_pairs


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("gin", {}, False),
        ("gin", {"counts": "all"}, False),
        ("graphsnn", {}, False),
        ("dag-mlp", {}, False),
        ("gnn-ak", {"inner": 2, "depth": 3}, False),
        ("gnn-ak", {"inner": 4, "depth": 1}, True),
        ("graphormer-gd", {"resistance": False}, False),
        ("graphormer-gd", {}, True),
        ("dss-gnn", {}, True),
        ("ppgn", {}, True),
        ("marked-dag-mlp", {"k": 2}, True),
    ],
)
def test_network_detects_cut_vertex_between_two_long_cycles(name, overrides, expected):
    model = find_model(name)
    params = build_plain_params(model, {"depth": 8} | overrides)
    assert is_distinguished_by_network(model, params, build_pair(build_example_c9(1, 7))) == expected


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("gin", {}, False),
        ("gin", {"counts": "triangles"}, True),
        ("gin", {"counts": "cycles"}, True),
        ("no-structure", {}, False),
        ("no-structure", {"counts": "triangles"}, True),
        ("no-structure", {"counts": "cycles"}, True),
        ("unfolding-mpnn", {}, False),
        ("unfolding-mpnn", {"counts": "cliques"}, True),
        ("dag-mlp", {}, True),
        ("spn", {}, True),
        ("id-gnn-fast", {}, True),
    ],
)
def test_network_distinguishes_hexagon_from_two_triangles(name, params, expected):
    network, batch = build_network_and_batch(name, [add_labels(HEXAGON), add_labels(TWO_TRIANGLES)], width=32, **params)
    hexagon_output, triangles_output = network(batch)
    is_distinguished = not torch.allclose(hexagon_output, triangles_output)
    assert is_distinguished == expected


@pytest.mark.parametrize("name", ["dag-mlp", "gin", "no-structure"])
def test_random_ids_differ_between_vertices_and_between_passes(name):
    network, batch = build_network_and_batch(name, [add_labels(HEXAGON)] * 2, width=32, random_ids=4)
    first_pass = network(batch)
    second_pass = network(batch)
    assert not torch.allclose(first_pass[0], first_pass[1])
    assert not torch.allclose(first_pass, second_pass)


def test_vertex_has_one_random_id_for_all_of_its_closure_pairs():
    graphs = [add_labels(nx.lollipop_graph(4, 2))]
    network, batch = build_network_and_batch("dag-mlp", graphs, depth=1, random_ids=4, closure_labels=True)
    assert batch.num_nodes("labels") > len(graphs[0])
    network.embed_closures.weight.data.zero_()
    leaf_embeddings = []
    network.steps[0].register_forward_pre_hook(lambda _, inputs: leaf_embeddings.extend(inputs[1][0]["children_1"]))
    network(batch)
    assert len(torch.stack(leaf_embeddings).unique(dim=0)) == len(graphs[0])


@given(graph_lists, depths)
def test_unfolding_mpnn_distinguishes_same_vertices_as_wl(graphs, depth):
    union = nx.disjoint_union_all(graphs)
    colors = [union.nodes[vertex]["label"] for vertex in union]
    for _ in range(depth):
        signatures = [(colors[v], sorted(colors[u] for u in union.predecessors(v))) for v in union]
        colors = [signatures.index(signature) for signature in signatures]
    have_equal_color = np.equal.outer(colors, colors)

    network, batch = build_network_and_batch("unfolding-mpnn", graphs, depth=depth, width=16)
    x = network.embed_vertices(batch)[:, 0]
    have_equal_embedding = torch.cdist(x, x, p=float("inf")) < 1e-10 * x.abs().max()
    assert have_equal_embedding.tolist() == have_equal_color.tolist()


def test_de_gnn_receptive_field_depends_on_depth_and_not_on_hops():
    # Only the vertices midway between the two labeled vertices, 4 steps away, see the difference.
    graphs = [add_labels(nx.cycle_graph(30), [vertex in (0, gap) for vertex in range(30)]) for gap in (7, 8)]
    model = find_model("de-gnn")
    params = model.Params(depth=4, hops=2, norm="layer", width=16)
    prepared = preprocess(model, build_graph_set(graphs), params)
    torch.manual_seed(0)
    network = model.build_network(Encoding.fit(prepared.data, [0, 1]), OUTPUT_SIZE, params).double()
    first_output, second_output = network(model.collate_graphs(prepared, [0, 1]))
    assert (first_output - second_output).abs().max() > 1e-9
