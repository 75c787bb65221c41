"""A small dataset for each kind of task, whose targets depend only on the vertex labels."""

from typing import NamedTuple

import networkx as nx
import numpy as np

from ntbench import GraphSet
from tests.helpers.graphs import add_labels, build_graph_set, generate_molecules, get_edge_arrays

GRAPHS, _ = generate_molecules(45)
LARGE_GRAPH = add_labels(nx.gnm_random_graph(90, 120, seed=0), np.random.default_rng(0).integers(3, size=90).tolist())


class LearnableTask(NamedTuple):
    """A dataset, and a validation score that a model beats only if it learns."""

    data: GraphSet
    score_threshold: float


def make_graph_targets(graphs):
    """Return how often each of the three vertex labels occurs in each graph."""
    return np.array([np.bincount(make_vertex_targets([graph]), minlength=3) for graph in graphs], float)


def make_vertex_targets(graphs):
    """Return the label of each vertex."""
    return np.array(get_edge_arrays(graphs)["vertex_labels"])


def make_edge_targets(graphs):
    """Return the sum of the two vertex labels of each arc."""
    edges = np.array(get_edge_arrays(graphs)["edges"])
    return make_vertex_targets(graphs)[edges].sum(axis=1)


def _mask_second_column(targets):
    """Return two-column `targets` with about 30% of the second column missing."""
    is_missing = np.random.default_rng(0).random(targets.shape) < [0, 0.3]
    return np.where(is_missing, np.nan, targets)


def _build_tasks():
    label_counts = make_graph_targets(GRAPHS)
    selected_counts = label_counts[:, [0, 2]]
    # The large offset makes regression fail unless the targets are standardized.
    regression_targets = 1000 + 100 * selected_counts / label_counts.sum(axis=1, keepdims=True)
    constant_prediction_rmse = regression_targets.std(axis=0).mean()
    return {
        "regression": LearnableTask(
            build_graph_set(GRAPHS, _mask_second_column(regression_targets)), 0.8 * constant_prediction_rmse
        ),
        "multi-label": LearnableTask(build_graph_set(GRAPHS, _mask_second_column(selected_counts > 2)), 0.8),
        "vertices of many graphs": LearnableTask(
            build_graph_set(GRAPHS, make_vertex_targets(GRAPHS), level="vertex"), 0.7
        ),
        "vertices of one graph": LearnableTask(
            build_graph_set([LARGE_GRAPH], make_vertex_targets([LARGE_GRAPH]), level="vertex"), 0.55
        ),
        "edges of many graphs": LearnableTask(
            build_graph_set(GRAPHS, make_edge_targets(GRAPHS) > 2, level="edge", task="binary"), 0.8
        ),
    }


TASKS = _build_tasks()
