"""Each exact test against a naive implementation of its definition."""

from fractions import Fraction
from functools import partial
from itertools import product

import networkx as nx
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from ntbench import NtbenchError, from_networkx
from ntbench.expressivity.exact.registry import TESTS, find_tests
from ntbench.structure import resistance
from ntbench.structure.distances import find_pairs_within
from tests.helpers.graphs import add_labels, build_graph_set, depths, small_graphs
from tests.helpers.oracles import build_canonical_trees

# The tests differ mainly on regular graphs.
regular_graphs = st.builds(
    nx.random_regular_graph, d=st.sampled_from([2, 3]), n=st.just(6), seed=st.integers(0, 20)
).map(add_labels)
any_graphs = small_graphs() | regular_graphs
graph_lists = st.lists(any_graphs, min_size=2, max_size=4)

STABLE_ROUND_COUNT = 12  # WL is stable on any two graphs of six vertices after this many rounds


def run_test(name, graphs, **params):
    """Return the canonical class ids that the named test assigns to NetworkX graphs."""
    test = find_tests([name], params)[name]
    return canonicalize_classes(test(build_graph_set(graphs)).tolist())


def canonicalize_classes(values):
    """Replace each value with the index of its first occurrence, so that equal partitions compare equal."""
    return [values.index(value) for value in values]


def make_undirected(graph):
    return add_labels(graph.to_undirected(), [get_label(graph, vertex) for vertex in range(len(graph))])


def make_multiset(values):
    return tuple(sorted(map(repr, values)))


def get_label(graph, vertex):
    return graph.nodes[vertex]["label"]


def get_initial_color(graph, vertices):
    """Return the label of a single vertex, or the labeled subgraph that a longer tuple induces."""
    if len(vertices) == 1:
        return get_label(graph, vertices[0])
    return repr([(get_label(graph, u), u == v, graph.get_edge_data(u, v)) for u in vertices for v in vertices])


def refine_naively(graphs, tuple_size, aggregate, round_count):
    """Return the canonical class ids of the graphs' multisets of tuple colors.

    `aggregate(graph, colors, vertices)` returns what the tuple `vertices` receives in one round.
    """
    colorings = [
        {vertices: get_initial_color(graph, vertices) for vertices in product(graph, repeat=tuple_size)}
        for graph in graphs
    ]
    for _ in range(round_count):
        color_ids = {}
        for index, graph in enumerate(graphs):
            colors = colorings[index]
            colorings[index] = {
                vertices: color_ids.setdefault((color, aggregate(graph, colors, vertices)), len(color_ids))
                for vertices, color in colors.items()
            }
    return canonicalize_classes([make_multiset(colors.values()) for colors in colorings])


def list_in_neighbors(graph, vertex):
    return [(source, label) for source, _, label in graph.in_edges(vertex, data="label")]


def list_all_vertices(graph, vertex):
    return [(replacement, None) for replacement in graph]


def aggregate_replacements(list_replacements, graph, colors, vertices):
    """For each position, collect the colors of the tuples in which that vertex is replaced, with their tags."""
    return tuple(
        make_multiset(
            (colors[*vertices[:position], replacement, *vertices[position + 1 :]], tag)
            for replacement, tag in list_replacements(graph, vertex)
        )
        for position, vertex in enumerate(vertices)
    )


aggregate_in_neighbors = partial(aggregate_replacements, list_in_neighbors)
aggregate_all_vertices = partial(aggregate_replacements, list_all_vertices)


def aggregate_intermediate_vertices(graph, colors, pair):
    u, v = pair
    return make_multiset((colors[u, w], colors[w, v]) for w in graph)


def aggregate_by_distance(distances_by_graph, graph, colors, vertices):
    distances = distances_by_graph[graph]
    return make_multiset((colors[u,], distance) for (u, v), distance in distances.items() if v == vertices[0])


def compute_path_lengths(graph):
    return {(u, v): length for u, lengths in nx.shortest_path_length(graph) for v, length in lengths.items()}


def compute_exact_resistances(graph):
    """Return the resistance distance of each connected vertex pair as a Fraction."""
    simple_graph = nx.Graph(graph)
    resistances = {}
    for component in map(sorted, nx.connected_components(simple_graph)):
        laplacian = sympy.Matrix(nx.laplacian_matrix(simple_graph, component).toarray())
        inverse = (laplacian + sympy.ones(len(component))).inv()
        for (i, u), (j, v) in product(enumerate(component), repeat=2):
            resistances[u, v] = Fraction(str(inverse[i, i] + inverse[j, j] - 2 * inverse[i, j]))
    return resistances


@pytest.mark.parametrize("name", [*TESTS, "3-nt", "delta-3-lwl", "4-wl"])
@settings(max_examples=25)
@given(graph=any_graphs, rng=st.randoms(), depth=st.none() | depths)
def test_exact_test_is_permutation_invariant(name, graph, rng, depth):
    if name in ("rd-wl", "gd-wl"):
        graph = make_undirected(graph)
    permutation = rng.sample(range(len(graph)), len(graph))
    permuted_graph = nx.relabel_nodes(graph, dict(enumerate(permutation)))
    larger_graph = add_labels(nx.path_graph(7))
    assert run_test(name, [graph, larger_graph, permuted_graph], depth=depth) == [0, 1, 0]


@given(graph_lists, depths)
def test_wl_matches_definition(graphs, depth):
    assert run_test("wl", graphs, depth=depth) == refine_naively(graphs, 1, aggregate_in_neighbors, depth)

    expected_stable = refine_naively(graphs, 1, aggregate_in_neighbors, STABLE_ROUND_COUNT)
    assert run_test("wl", graphs) == expected_stable
    assert run_test("nt", graphs, k="full") == expected_stable


@given(graph_lists, depths, st.booleans())
def test_nt_matches_definition(graphs, depth, closure_labels):
    for k in (0, 1, "full"):
        forests = [
            make_multiset(build_canonical_trees([graph], [depth], k, closure_labels=closure_labels)) for graph in graphs
        ]
        run_nt = partial(run_test, "nt", graphs, k=k, closure_labels=closure_labels)
        assert run_nt(depth=depth) == canonicalize_classes(forests)
        assert run_nt() == run_nt(depth=30)


@pytest.mark.parametrize("name", ["nt", "marked-nt"])
@pytest.mark.parametrize("k", [0, "full"])
def test_only_closure_labels_distinguish_a_hexagon_from_two_triangles_at_depth_1(name, k):
    graphs = [add_labels(nx.cycle_graph(6)), add_labels(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3)))]
    assert run_test(name, graphs, k=k, depth=1) == [0, 0]
    assert run_test(name, graphs, k=k, depth=1, closure_labels=True) == [0, 1]


@settings(max_examples=25)
@given(graph_lists, st.integers(1, 3))
def test_tuple_tests_match_definitions(graphs, depth):
    assert run_test("3-wl", graphs, depth=depth) == refine_naively(graphs, 2, aggregate_intermediate_vertices, depth)
    assert run_test("k-wl", graphs, k=3, depth=depth) == refine_naively(graphs, 3, aggregate_all_vertices, depth)
    assert run_test("delta-2-lwl", graphs, depth=depth) == refine_naively(graphs, 2, aggregate_in_neighbors, depth)
    assert run_test("3-wl", graphs) == run_test("k-wl", graphs, k=3)


@pytest.mark.parametrize(
    ("name", "base_name", "params"),
    [
        ("marked-wl", "wl", {}),
        ("deleted-wl", "wl", {}),
        ("marked-nt", "nt", {}),
        ("marked-nt", "nt", {"k": 0, "closure_labels": True}),
    ],
)
@settings(max_examples=25)
@given(graphs=graph_lists, depth=depths)
def test_subgraph_test_applies_base_test_to_one_copy_per_vertex(name, base_name, params, graphs, depth):
    copies = []
    for graph in graphs:
        for vertex in graph:
            copy = graph.copy()
            copy.nodes[vertex]["label"] += 10
            if name == "deleted-wl":
                copy.remove_edges_from([edge for edge in graph.edges if vertex in edge])
            copies.append(copy)
    copy_classes = np.array(run_test(base_name, copies, depth=depth, **params))
    bags = np.split(copy_classes, np.cumsum([len(graph) for graph in graphs[:-1]]))
    expected = canonicalize_classes([make_multiset(bag) for bag in bags])
    assert run_test(name, graphs, depth=depth, **params) == expected


@settings(max_examples=25)
@given(graph_lists, depths)
def test_distance_tests_match_definitions_with_exact_fractions(graphs, depth):
    graphs = [make_undirected(graph) for graph in graphs]
    path_lengths = {graph: compute_path_lengths(graph) for graph in graphs}
    resistances = {graph: compute_exact_resistances(graph) for graph in graphs}
    joint_distances = {
        graph: {pair: (length, resistances[graph][pair]) for pair, length in path_lengths[graph].items()}
        for graph in graphs
    }
    for name, distances in [("spd-wl", path_lengths), ("rd-wl", resistances), ("gd-wl", joint_distances)]:
        expected = refine_naively(graphs, 1, partial(aggregate_by_distance, distances), depth)
        assert run_test(name, graphs, depth=depth) == expected


def test_resistance_classes_separate_values_that_are_equal_in_floating_point():
    rung_count = 40
    ladder = nx.ladder_graph(rung_count)
    assert nx.resistance_distance(ladder, 18, 58) == pytest.approx(nx.resistance_distance(ladder, 19, 59), rel=1e-13)

    graphs = from_networkx(ladder)
    offsets, sources, _ = find_pairs_within(graphs, 2 * rung_count)
    classes = resistance.compute_resistance_classes(graphs, offsets, sources)
    rung_classes = []
    for vertex in range(rung_count):
        pairs = slice(offsets[vertex], offsets[vertex + 1])
        rung_classes.append(classes[pairs][sources[pairs] == vertex + rung_count].item())
    # Only mirror-symmetric rungs have equal resistances.
    assert rung_classes == rung_classes[::-1]
    assert len(set(rung_classes)) == rung_count // 2


def test_rd_wl_skips_prime_that_divides_spanning_tree_count(monkeypatch):
    find_next_prime = resistance._find_next_prime
    search_start = 2**30

    def return_five_first(lower_bound):
        return 5 if lower_bound == search_start else find_next_prime(max(lower_bound, search_start))

    monkeypatch.setattr(resistance, "_find_next_prime", return_five_first)
    cycle = add_labels(nx.cycle_graph(5))  # has five spanning trees
    assert run_test("rd-wl", [cycle, add_labels(nx.path_graph(5)), cycle]) == [0, 1, 0]


@pytest.mark.parametrize(
    ("name", "params", "graph", "message"),
    [
        ("wll", {}, nx.path_graph(2), "Did you mean 'wl'"),
        ("wl", {"k": 1}, nx.path_graph(2), r"none of the tests \(wl\) accepts 'k'"),
        ("1-wl", {}, nx.path_graph(2), "k should be greater than or equal to 2"),
        ("rd-wl", {}, nx.DiGraph([(0, 1)]), "need undirected graphs"),
        ("rd-wl", {}, nx.cycle_graph(1000), "exact resistances takes more than"),
        ("5-wl", {}, nx.path_graph(50), "more than 50,000,000 tuples"),
        ("marked-wl", {}, nx.path_graph(6000), "the limit is 100,000,000"),
        ("nt", {}, nx.path_graph(300), "still growing at depth 256"),
    ],
)
def test_exact_test_rejects_invalid_or_oversized_input(name, params, graph, message):
    with pytest.raises(NtbenchError, match=message):
        run_test(name, [add_labels(graph)], **params)
