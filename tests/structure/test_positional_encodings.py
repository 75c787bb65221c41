"""Positional encodings against dense matrix powers and eigendecompositions."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench import GraphSet
from ntbench.errors import TooLargeError
from ntbench.structure.positional_encodings import ENCODING_SIZE, HEAT_TIMES, compute_positional_encoding
from tests.helpers.graphs import add_labels, build_graph_set, graph_lists, small_graphs

KINDS = ["rwse", "laplacian"]


def compute_return_probabilities(graph):
    adjacency = nx.to_numpy_array(graph.to_undirected(), nodelist=range(len(graph)))
    transitions = adjacency / adjacency.sum(axis=1, keepdims=True).clip(1)
    return np.column_stack([np.linalg.matrix_power(transitions, steps).diagonal() for steps in range(1, 21)])


def compute_heat_kernel_signatures(graph):
    laplacian = nx.normalized_laplacian_matrix(graph.to_undirected(), nodelist=range(len(graph))).toarray()
    eigenvalues, eigenvectors = np.linalg.eigh(laplacian)
    return eigenvectors**2 @ np.exp(-np.outer(eigenvalues, HEAT_TIMES))


def assert_matches_dense_computation(graphs, kind):
    compute_expected = compute_return_probabilities if kind == "rwse" else compute_heat_kernel_signatures
    expected = np.vstack([compute_expected(graph) for graph in graphs])
    actual = compute_positional_encoding(build_graph_set(graphs), kind)
    assert actual.dtype == np.float32
    assert actual.shape == (len(expected), ENCODING_SIZE)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@given(graphs=graph_lists)
def test_encoding_matches_dense_computation(kind, graphs):
    assert_matches_dense_computation(graphs, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_encoding_matches_dense_computation_across_blocks(kind):
    graphs = [nx.cycle_graph(5), nx.lollipop_graph(6, 294), nx.gnp_random_graph(129, 0.03, seed=0)]
    assert_matches_dense_computation([add_labels(graph) for graph in graphs], kind)


@pytest.mark.parametrize("kind", KINDS)
@given(graph=small_graphs(), other_graphs=graph_lists, seed=st.integers(0, 999))
def test_encoding_depends_neither_on_vertex_order_nor_on_other_graphs(kind, graph, other_graphs, seed):
    permutation = np.random.default_rng(seed).permutation(len(graph))
    permuted_graph = nx.relabel_nodes(graph, dict(enumerate(permutation.tolist())))
    expected = compute_positional_encoding(build_graph_set([graph]), kind)
    actual = compute_positional_encoding(build_graph_set([*other_graphs, permuted_graph]), kind)[-len(graph) :]
    np.testing.assert_allclose(actual[permutation], expected, rtol=2e-7, atol=1e-12)


def test_rwse_is_exactly_zero_where_no_walk_returns():
    """Batch normalization would amplify rounding errors in a column that should be constant."""
    encoding = compute_positional_encoding(build_graph_set([add_labels(nx.grid_2d_graph(3, 4))]), "rwse")
    assert not encoding[:, ::2].any()


@pytest.mark.parametrize("kind", KINDS)
def test_oversized_graph_is_rejected(kind):
    vertices = np.arange(100_001)
    graphs = GraphSet.from_edges(np.column_stack([vertices[1:-1], vertices[2:]]), vertices > 0, directed=False)
    with pytest.raises(TooLargeError, match=f"positional_encoding={kind} takes .* in graph 1 .* limit is 200 billion"):
        compute_positional_encoding(graphs, kind)


def test_unknown_kind_is_rejected():
    with pytest.raises(ValueError, match="kind must be 'rwse' or 'laplacian', got 'none'"):
        compute_positional_encoding(build_graph_set([add_labels(nx.path_graph(2))]), "none")
