"""The fit and the predictions of `KernelSVM`, with the `wl-oa` kernel."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.svm import SVC, SVR

from ntbench import GraphSet
from ntbench.errors import TooLargeError
from ntbench.models.classical import kernel_matrices
from ntbench.models.classical.tree_histograms import encode_unary
from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import build_graph_set, generate_molecules
from tests.helpers.kernels import compute_kernel_matrix, compute_kernel_parts
from tests.helpers.networks import fit_model


def predict_validation_classes(data, **params):
    """Fit on the first two thirds of `data`, and return the predicted classes of the rest."""
    *_, probabilities = fit_model(find_model("wl-oa"), data, 1, **params)
    return probabilities.argmax(axis=1).tolist()


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("class_count", [2, 4])
def test_predictions_from_stored_arrays_match_scikit_learn(class_count, normalize):
    graphs, _ = generate_molecules(150)
    data = build_graph_set(graphs, np.arange(150) % class_count)
    train = slice(0, 100)
    validation = slice(100, 150)
    kernel = compute_kernel_matrix("wl-oa", data, depth=2).astype(float)
    diagonal = kernel.diagonal().copy()
    kernel /= np.sqrt(np.outer(diagonal, diagonal)) if normalize else diagonal[train].mean()
    svm = SVC(C=3, kernel="precomputed", break_ties=True).fit(kernel[train, train], data.targets[train])
    expected = svm.predict(kernel[validation, train]).tolist()
    assert predict_validation_classes(data, depth=2, c=3, normalise=normalize) == expected


def test_tanimoto_of_unary_counts_is_mean_min_max_similarity_of_the_parts(monkeypatch):
    monkeypatch.setattr(kernel_matrices, "_CHUNK_ROW_COUNT", 2)
    counts = np.random.default_rng(0).poisson(1.5, size=(2, 7, 12))  # [parts, items, features]
    rows = np.array([6, 0, 3, 2, 4])
    columns = np.array([3, 1])
    pairs = counts[:, rows, None], counts[:, None, columns]
    expected = (np.minimum(*pairs).sum(-1) / np.maximum(*pairs).sum(-1)).mean(0)
    dot_products = kernel_matrices.compute_dot_products([[encode_unary(csr_array(part))] for part in counts], 7)
    np.testing.assert_allclose(kernel_matrices.extract_kernel(dot_products, rows, columns, "tanimoto"), expected)


def test_regression_with_tanimoto_and_epsilon_matches_scikit_learn():
    graphs, classes = generate_molecules(60)
    targets = 3.5 * classes + [len(graph) for graph in graphs]
    data = build_graph_set(graphs, targets, task="regression")
    parts = compute_kernel_parts("wl-oa", data, depth=2, pair_hops=2).astype(float)
    kernel = np.mean([part / (np.add.outer(part.diagonal(), part.diagonal()) - part) for part in parts], axis=0)
    mean = targets[:40].mean()
    std = targets[:40].std()
    svr = SVR(C=3, epsilon=0.3, kernel="precomputed").fit(kernel[:40, :40], (targets[:40] - mean) / std)
    expected = svr.predict(kernel[40:, :40]) * std + mean
    params = {"depth": 2, "pair_hops": 2, "similarity": "tanimoto", "c": 3, "epsilon": 0.3}
    actual = fit_model(find_model("wl-oa"), data, 1, **params).predictions
    np.testing.assert_allclose(actual.ravel(), expected, atol=0.01)


@pytest.mark.parametrize("train_targets", [[1] * 8, [1, 2] * 4], ids=["one class", "two classes"])
def test_class_without_training_graphs_is_never_predicted(train_targets):
    graphs, _ = generate_molecules(12)
    data = build_graph_set(graphs, train_targets + [0] * 4)
    assert 0 not in predict_validation_classes(data)


def test_prepare_rejects_a_kernel_matrix_above_the_memory_limit():
    data = GraphSet.from_edges([], np.arange(20_000))
    with pytest.raises(TooLargeError, match=r"20,000 graphs would take about 6\.4 GB"):
        compute_kernel_matrix("wl-oa", data)
