"""The built-in models learn regression, multi-label, vertex and edge tasks.

Code that depends on the task is in the base classes. So one model per base class runs all tasks, and each other model
runs one task, in rotation.
"""

from functools import cache
from itertools import cycle, product

import networkx as nx
import numpy as np
import pytest

from ntbench.models.plugins.registry import find_model
from tests.helpers.graphs import add_labels, build_graph_set
from tests.helpers.models import MODELS, REPRESENTATIVE_MODELS
from tests.helpers.networks import fit_model
from tests.helpers.tasks import TASKS

DEFAULT_EPOCH_COUNT = 8
# One mark barely changes the embedding pooled over a large graph, so this pair learns more slowly.
EPOCH_COUNTS = {("marked-dag-mlp", "vertices of one graph"): 15}
SMALL_PARAMS = {
    "depth": 1,
    "width": 16,
    "readout": "all",
    "pooling": "mean",
    "lr": 0.02,
    "batch_size": 16,
    "estimators": 20,
    "radius": 0,
    "heads": 1,
}

REPRESENTATIVE_NAMES = [model.name for model in REPRESENTATIVE_MODELS]
OTHER_NAMES = [model.name for model in MODELS if model.name not in REPRESENTATIVE_NAMES]
MODEL_TASK_PAIRS = [*product(REPRESENTATIVE_NAMES, TASKS), *zip(OTHER_NAMES, cycle(TASKS))]


@cache
def fit_on_task(model_name, task_name):
    data, _ = TASKS[task_name]
    epoch_count = EPOCH_COUNTS.get((model_name, task_name), DEFAULT_EPOCH_COUNT)
    return fit_model(find_model(model_name), data, epochs=epoch_count, **SMALL_PARAMS)


def score_predictions(fit):
    return fit.context.task.score(fit.predictions, fit.context.validation.targets)


@pytest.mark.parametrize(("model_name", "task_name"), MODEL_TASK_PAIRS)
def test_predict_reproduces_score_of_selected_epoch(model_name, task_name):
    fit = fit_on_task(model_name, task_name)
    score = fit.context.scorer.score(fit.predictions, fit.context.validation)
    assert score == pytest.approx(fit.selected_epoch.validation_score, rel=1e-5)


@pytest.mark.parametrize(("model_name", "task_name"), MODEL_TASK_PAIRS)
def test_fit_learns_task(model_name, task_name):
    _, required_score = TASKS[task_name]
    fit = fit_on_task(model_name, task_name)
    sign = fit.context.task.sign
    assert sign * score_predictions(fit) > sign * required_score


@pytest.mark.parametrize("name", ["dag-mlp", "gin", "unfolding-mpnn", "id-gnn-fast"])
def test_fit_learns_class_that_only_edge_labels_determine(name):
    targets = np.arange(30) % 2
    graphs = [add_labels(nx.cycle_graph(5)) for _ in targets]
    for graph, target in zip(graphs, targets, strict=True):
        nx.set_edge_attributes(graph, int(target), "label")
    data = build_graph_set(graphs, targets)
    fit = fit_model(find_model(name), data, epochs=10, depth=2, width=16, lr=0.01, batch_size=8)
    assert max(epoch.validation_score for epoch in fit.curve) == 1
