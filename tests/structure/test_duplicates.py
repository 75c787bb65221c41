from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ntbench
from ntbench.errors import TooLargeError
from ntbench.structure import duplicates, limits
from ntbench.structure.duplicates import find_first_duplicates
from tests.helpers.graphs import add_labels, build_graph_set, small_graphs


def permute_graph(graph, seed):
    permutation = np.random.default_rng(seed).permutation(len(graph)).tolist()
    return nx.relabel_nodes(graph, dict(enumerate(permutation)))


def find_first_isomorphic(graph, graphs):
    return next(
        index
        for index, other in enumerate(graphs)
        if nx.is_isomorphic(graph, other, node_match=dict.__eq__, edge_match=dict.__eq__)
    )


@given(st.lists(small_graphs(), min_size=1, max_size=5), st.integers(0, 9))
def test_find_first_duplicates_matches_networkx(originals, seed):
    graphs = [*originals, *(permute_graph(graph, seed) for graph in originals)]
    graphs += [graph.reverse() for graph in originals]
    expected = [find_first_isomorphic(graph, graphs) for graph in graphs]
    assert find_first_duplicates(build_graph_set(graphs)).tolist() == expected


def test_find_first_duplicates_distinguishes_graphs_that_color_refinement_cannot():
    rook = nx.cartesian_product(nx.complete_graph(4), nx.complete_graph(4))
    shrikhande = nx.Graph(
        (u, v)
        for u, v in combinations(np.ndindex(4, 4), 2)
        if ((u[0] - v[0]) % 4, (u[1] - v[1]) % 4) in {(0, 1), (0, 3), (1, 0), (3, 0), (1, 1), (3, 3)}
    )
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    # In the last graph, one mark does not reveal its component, so the search must backtrack.
    structures = [nx.cycle_graph(6), triangles, rook, shrikhande, nx.disjoint_union(rook, shrikhande)]
    graphs = [add_labels(structure) for structure in structures]
    copies = [permute_graph(graph, seed) for seed in range(4) for graph in graphs]
    assert find_first_duplicates(build_graph_set(graphs + copies)).tolist() == [0, 1, 2, 3, 4] * 5


def build_shuffled_graph_set(graphs):
    """Build a GraphSet without features, in which each graph's vertices are in a random order."""
    rng = np.random.default_rng(0)
    graphs = [nx.convert_node_labels_to_integers(graph) for graph in graphs]
    sizes = [len(graph) for graph in graphs]
    starts = np.cumsum([0, *sizes[:-1]])
    edges = [
        start + rng.permutation(len(graph))[np.array(graph.edges)] for start, graph in zip(starts, graphs, strict=True)
    ]
    return ntbench.GraphSet.from_edges(np.concatenate(edges), np.arange(len(graphs)).repeat(sizes), directed=False)


def test_find_first_duplicates_finds_the_known_number_of_cubic_graphs():
    # There are 6 graphs with 8 vertices of degree 3, of which 5 are connected (OEIS A005638 and A002851).
    graphs = [nx.random_regular_graph(3, 8, seed=seed) for seed in range(150)]
    graphs.append(nx.disjoint_union(nx.complete_graph(4), nx.complete_graph(4)))
    first_duplicates = find_first_duplicates(build_shuffled_graph_set(graphs))
    assert len(set(first_duplicates)) == 6
    assert all(nx.is_isomorphic(graph, graphs[first]) for graph, first in zip(graphs, first_duplicates, strict=True))


def test_find_first_duplicates_distinguishes_unions_of_long_cycles():
    # No local invariant sees these cycles, and a search that marked the shared ones first would take exponential time.
    lengths = [[300] * 4 + [400, 600], [300] * 4 + [500, 500]]
    graphs = [nx.disjoint_union_all(map(nx.cycle_graph, cycle_lengths)) for cycle_lengths in lengths]
    assert find_first_duplicates(build_shuffled_graph_set(graphs * 3)).tolist() == [0, 1] * 3


REGULAR_GRAPH_PAIRS = {
    "random cubic": lambda size: [nx.random_regular_graph(3, size, seed=seed) for seed in range(2)],
    "ladders": lambda size: [nx.circular_ladder_graph(size // 2), nx.circulant_graph(size, [1, size // 2])],
}


@pytest.mark.parametrize("size", [300, 3000])
@pytest.mark.parametrize("family", REGULAR_GRAPH_PAIRS)
def test_steps_are_linear_in_the_size_of_regular_graphs(family, size, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 2000 * size)  # Marking each of 300 vertices takes over 40,000 per vertex.
    data = build_shuffled_graph_set(REGULAR_GRAPH_PAIRS[family](size) * 2)
    assert find_first_duplicates(data).tolist() == [0, 1, 0, 1]


def test_random_regular_graphs_are_not_compared_in_pairs(monkeypatch):
    monkeypatch.setattr(duplicates, "_search_first_duplicates", lambda *arguments: pytest.fail("Pairs were compared."))
    graphs = [nx.random_regular_graph(3, 60, seed=seed) for seed in range(100)]
    assert find_first_duplicates(build_shuffled_graph_set(graphs * 2)).tolist() == [*range(100)] * 2


def test_find_first_duplicates_finds_one_graph_per_csl_class():
    data = ntbench.load_dataset("CSL")
    first_duplicates = find_first_duplicates(data)
    assert len(set(first_duplicates)) == 10
    assert len(set(zip(first_duplicates, data.targets, strict=True))) == 10


@pytest.mark.parametrize("name", ["IMDB-BINARY", "IMDB-MULTI"])
def test_find_first_duplicates_agrees_with_the_cleaned_datasets(real_data, name):
    cleaned = ntbench.load_dataset(f"{name}-cleaned")
    assert find_first_duplicates(cleaned).tolist() == list(range(len(cleaned)))
    # The cleaned dataset has one graph of each isomorphism class whose targets agree.
    data = ntbench.load_dataset(name)
    first_duplicates = find_first_duplicates(data)
    target_counts = [len(set(data.targets[first_duplicates == first])) for first in set(first_duplicates)]
    assert target_counts.count(1) == len(cleaned)


def test_find_first_duplicates_stops_at_the_step_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STEPS", 1000)
    with pytest.raises(TooLargeError, match="isomorphic graphs takes more than 1,000 steps"):
        find_first_duplicates(build_graph_set([add_labels(nx.cycle_graph(30))] * 2))
