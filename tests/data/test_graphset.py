"""`GraphSet`, its construction from arrays, and the encoding of its features."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ntbench import Encoding, GraphSet, NtbenchError
from ntbench.data.graphs.features import Features
from tests.helpers.graphs import build_graph_set, graph_lists

TWO_GRAPHS = {"edges": [(0, 1)], "graph_of_vertex": [0, 0, 1], "targets": [0, 1], "vertex_attributes": [1.0, 2.0, 3.0]}
ENCODED_GRAPHS = GraphSet.from_edges(
    edges=[],
    graph_of_vertex=[0, 0, 0, 1, 1],
    vertex_labels=[3, 3, 8, 5, 9],
    vertex_attributes=[[1.0, 0.1], [1.0, 0.1], [4.0, 0.1], [100.0, 2.1], [2.0, 0.1]],
)


def get_first_category(features):
    return features.categories[features.labels, 0].tolist()


def get_labeled_arcs(data):
    """Return the sorted `(source, destination, label)` triples, read directly from the CSR arrays."""
    destinations = np.arange(data.num_vertices).repeat(np.diff(data.edge_offsets))
    return sorted(zip(data.neighbours, destinations, get_first_category(data.edge_features), strict=True))


@given(graph_lists)
def test_from_edges_matches_networkx(graphs):
    expected = nx.disjoint_union_all(graphs)
    is_directed = any(not expected.has_edge(v, u) for u, v in expected.edges)
    actual = build_graph_set(graphs)
    assert get_labeled_arcs(actual) == sorted(expected.edges(data="label"))
    assert get_first_category(actual.vertex_features) == [label for _, label in sorted(expected.nodes(data="label"))]
    assert actual.directed == is_directed
    assert actual.num_edges == (expected if is_directed else expected.to_undirected()).number_of_edges()


def test_from_edges_sorts_vertices_by_graph_and_deduplicates_edges():
    data = GraphSet.from_edges(
        edges=[(0, 2), (3, 1), (0, 2)],
        graph_of_vertex=[7, 5, 7, 5],
        targets=["b", "a"],
        vertex_labels=[10, 11, 12, 13],
        edge_labels=[8, 9, 8],
    )
    assert get_first_category(data.vertex_features) == [11, 13, 10, 12]
    assert get_labeled_arcs(data) == [(1, 0, 9), (2, 3, 8)]
    assert data.classes == ("a", "b")
    assert data.targets.tolist() == [1, 0]


def test_from_edges_uses_in_degrees_without_vertex_features():
    data = GraphSet.from_edges([(0, 1), (2, 1), (2, 1), (1, 0)], [0, 0, 0])
    assert get_first_category(data.vertex_features) == [1, 2, 0]


def test_from_edges_adds_no_degrees_to_vertex_attributes():
    data = GraphSet.from_edges([(0, 1), (2, 1), (2, 1), (1, 0)], [0, 0, 0], vertex_attributes=[0.5, 0.25, 0.5])
    assert data.vertex_features.categories.shape == (2, 0)
    assert data.vertex_features.labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": [(0, 3)]}, "outside 0 to 2"),
        ({"edges": [(0, 2)]}, "two different graphs"),
        ({"edges": [(0, 1, 0)]}, r"one \(source, destination\) pair"),
        ({"edges": [(0, 1), (0,)]}, "differ in length"),
        ({"graph_of_vertex": [0, 0, np.nan]}, "nan is not an integer"),
        ({"targets": ["a", {}]}, r"targets\[1\]: {} is neither text nor a number"),
        ({"targets": [0]}, "a row for each of 2 graphs"),
        ({"targets": [0.5, 1], "task": "binary"}, "0.5 is not an integer"),
        ({"vertex_attributes": [1, "N", 2]}, "'N' is not a finite number"),
        ({"vertex_attributes": [1, np.nan, 2]}, r"vertex_attributes\[1\]: nan"),
    ],
)
def test_from_edges_rejects_invalid_arrays(arguments, message):
    valid_arguments = {"edges": [(0, 1)], "graph_of_vertex": [0, 0, 1]}
    with pytest.raises(NtbenchError, match=message):
        GraphSet.from_edges(**(valid_arguments | arguments))


def test_fingerprint_depends_on_every_array():
    changes = [
        {},
        {"edges": [(1, 0)]},
        {"targets": [1, 0]},
        {"vertex_attributes": [1.0, 2.0, 4.0]},
        {"edge_labels": [1]},
    ]
    fingerprints = {GraphSet.from_edges(**(TWO_GRAPHS | change)).fingerprint for change in changes}
    assert len(fingerprints) == len(changes)


def test_fingerprint_ignores_name():
    assert GraphSet.from_edges(**TWO_GRAPHS, name="other").fingerprint == GraphSet.from_edges(**TWO_GRAPHS).fingerprint


def test_graph_set_targets_are_read_only():
    data = GraphSet.from_edges(**TWO_GRAPHS)
    with pytest.raises(ValueError, match="read-only"):
        data.targets[0] = 1


def test_encoding_is_fitted_on_training_graphs_and_zeroes_unseen_labels():
    features = ENCODED_GRAPHS.vertex_features
    encoding = Encoding.fit(ENCODED_GRAPHS, graphs=[0])
    actual = encoding.vertices(features.categories, features.attributes)[features.labels]
    std = np.std([1, 1, 4])
    expected = [
        [1, 0, -1 / std, 0],
        [1, 0, -1 / std, 0],
        [0, 1, 2 / std, 0],
        [0, 0, 98 / std, 2],
        [0, 0, 0, 0],
    ]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_encoding_rejects_different_column_counts():
    features = ENCODED_GRAPHS.vertex_features
    encoding = Encoding.fit(ENCODED_GRAPHS, graphs=[0])
    with pytest.raises(NtbenchError, match="fitted on 1 label and 2 attribute columns"):
        encoding.vertices(features.categories, features.attributes[:, :1])


@given(arrays(np.int64, (12, 3), elements=st.integers(-3, 3) | st.sampled_from([-(2**63), 2**20, 2**61, 2**63 - 1])))
def test_feature_labels_follow_lexicographic_order(categories):
    features = Features.from_columns(len(categories), categories, None)
    distinct_rows = sorted(set(map(tuple, categories.tolist())))
    assert features.labels.tolist() == [distinct_rows.index(tuple(row)) for row in categories.tolist()]
