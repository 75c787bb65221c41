"""The sparse and the fused path of `InputMLP`, compared with its torch modules on dense rows."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ntbench import Encoding, GraphSet
from ntbench.data.graphs.encoding import FeatureEncoding
from ntbench.data.graphs.features import Features
from ntbench.models.nn.heads import EdgeBatch, EdgeNetwork
from ntbench.models.nn.mlp import InputEncoder, InputMLP
from tests.helpers.networks import compute_gradients, randomize_module


@pytest.mark.parametrize("norm", ["batch", "none"])
@pytest.mark.parametrize(("row_count", "width"), [(0, 8), (1, 8), (5, 1), (30, 37)])
def test_input_mlp_matches_its_torch_modules(row_count, width, norm):
    features = Features.from_columns(30, np.arange(30) % 3, np.random.default_rng(0).normal(size=(30, 2)))
    input_mlp = randomize_module(InputMLP(FeatureEncoding.fit(features, np.arange(30)), width, norm))
    table = torch.tensor(features.categories[:row_count]), torch.tensor(features.attributes[:row_count])
    actual = input_mlp(*table)
    expected = input_mlp.mlp(InputEncoder.forward(input_mlp, *table))
    assert_close(actual, expected)
    assert_close(compute_gradients(input_mlp, actual), compute_gradients(input_mlp, expected))


def test_input_mlp_embeds_bag_of_words_like_dense_rows():
    words = np.random.default_rng(0).random((20, 400)) < 0.02
    data = GraphSet.from_edges([], np.zeros(20), vertex_labels=np.arange(20) % 3, vertex_attributes=words)
    encoding = Encoding.fit(data, [0]).vertices
    categories = data.vertex_features.categories
    attributes = data.vertex_features.attributes
    # Attributes are sparse only if they are 0 or 1.
    assert encoding.encode_sparse(categories, attributes)
    assert not encoding.encode_sparse(categories, 2 * attributes)

    input_mlp = randomize_module(InputMLP(encoding, 8, "batch"))
    table = torch.tensor(categories), torch.tensor(attributes)
    actual = input_mlp(*table)
    expected = input_mlp.mlp(InputEncoder.forward(input_mlp, *table))
    assert_close(actual, expected)
    assert_close(compute_gradients(input_mlp, actual), compute_gradients(input_mlp, expected))


def make_wide_table(attribute_count):
    """Return an encoding that is fitted on 400 of 500 rows, the rows, and their dense encoding by definition."""
    rng = np.random.default_rng(0)
    categories = np.c_[rng.integers(3, size=500), rng.permutation(500)]
    attributes = rng.normal(5, 2, (500, attribute_count))
    encoding = FeatureEncoding.fit(Features.from_columns(500, categories, attributes), np.arange(400))
    one_hot = [column[:, None] == np.unique(column[:400]) for column in categories.T]
    standardized = (attributes - attributes[:400].mean(0)) / attributes[:400].std(0)
    dense = torch.tensor(np.hstack([*one_hot, standardized]), dtype=torch.float32)
    return encoding, (torch.tensor(categories), torch.tensor(attributes)), dense


@pytest.mark.parametrize(("attribute_count", "random_ids"), [(0, 0), (2, 0), (2, 3)])
def test_input_mlp_embeds_many_categories_like_dense_rows(attribute_count, random_ids):
    encoding, table, dense = make_wide_table(attribute_count)
    assert encoding.encode_sparse(*map(np.asarray, table))
    assert_close(InputEncoder(encoding)(*table), dense)
    assert encoding.get_unseen_mask(table[0].numpy()).tolist() == [False] * 400 + [True] * 100

    input_mlp = InputMLP(encoding, 8, "batch", random_ids).double()
    torch.manual_seed(0)
    actual = input_mlp(*table)
    torch.manual_seed(0)
    expected = input_mlp.mlp(torch.cat([dense, torch.randn(500, random_ids)], dim=1).double())
    assert_close(actual, expected)
    assert_close(compute_gradients(input_mlp, actual), compute_gradients(input_mlp, expected))


@pytest.mark.parametrize("one_way", [False, True])
def test_edge_network_embeds_many_categories_like_dense_rows(one_way):
    encoding, table, dense = make_wide_table(attribute_count=2)
    network = EdgeNetwork(torch.nn.Linear(4, 8), 8, encoding, one_way, outputs=2).double()
    endpoints = torch.randn(1000, 4, generator=torch.Generator().manual_seed(0)).double()
    actual = network(EdgeBatch(endpoints, table))
    x = network.on_vertices(endpoints)
    terms = [x[::2] + x[1::2], x[::2] * x[1::2], dense.double()]
    if one_way:
        terms.append(x[::2] - x[1::2])
    expected = network.mlp(torch.cat(terms, dim=1))
    assert_close(actual, expected)
    assert_close(compute_gradients(network, actual), compute_gradients(network, expected))


def test_sparse_encoding_allocates_memory_linear_in_category_count():
    row_count = 20_000
    features = Features.from_columns(row_count, np.arange(row_count), np.linspace(0, 9, row_count))
    encoding = FeatureEncoding.fit(features, np.arange(row_count))
    tracemalloc.start()
    encoding.encode_sparse(features.categories, features.attributes)
    encoding.get_unseen_mask(features.categories)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 200 * row_count
