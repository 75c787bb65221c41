"""The limit on k and depth in a default search."""

import networkx as nx
import numpy as np
import pytest

from ntbench import build_dag
from ntbench.data.graphs.chunking import take_graphs
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.search.dag_budget import MAX_NODES_PER_VERTEX
from tests.helpers.experiments import DATA, GRAPHS
from tests.helpers.graphs import add_labels, build_graph_set

# Every vertex has its own label, so few subtrees merge.
DENSE_DATA = build_graph_set(
    [add_labels(nx.random_regular_graph(4, 30, seed), range(30 * seed, 30 * seed + 30)) for seed in range(12)],
    np.arange(12) % 2,
)
SHAPES = [(k, depth) for k in range(3) for depth in range(2, 7)]


def get_budgets(data, **options):
    plan = make_plan(data, TuneOptions.parse({"folds": 3, "jobs": 1} | options))
    return [planned_model.dag_budget for planned_model in plan.models]


def count_nodes_per_vertex(k, depth):
    dag = build_dag(DENSE_DATA, k=k, depth=depth, readout="all", closure_labels=True)
    return dag.num_nodes / DENSE_DATA.num_vertices


def test_budget_excludes_the_shapes_with_too_many_nodes():
    tree_budget, baseline_budget = get_budgets(DENSE_DATA)
    expected = [shape for shape in SHAPES if count_nodes_per_vertex(*shape) > MAX_NODES_PER_VERTEX]
    assert 0 < len(expected) < len(SHAPES)
    assert tree_budget.list_excluded_shapes() == expected
    assert baseline_budget.list_excluded_shapes() == []


def test_reduce_shape_keeps_the_highest_affordable_depth():
    budget, _ = get_budgets(DENSE_DATA)
    affordable_shapes = set(SHAPES) - set(budget.list_excluded_shapes())
    reduced = budget.reduce_shape({"k": 2, "depth": 6, "width": 32})
    assert (reduced["k"], reduced["depth"]) in affordable_shapes
    assert reduced["depth"] == max(depth for _, depth in affordable_shapes)
    assert reduced["width"] == 32
    assert budget.reduce_shape({"k": 1, "depth": 2}) == {"k": 1, "depth": 2}


@pytest.mark.parametrize("options", [{"space": {"depth": [5, 6]}}, {"set": {"k": 2}}, {"models": "nt-oa"}])
def test_budget_spares_explicit_ranges_and_kernels(options):
    budget, _ = get_budgets(DENSE_DATA, **options)
    assert budget.reduce_shape({"k": 2, "depth": 6}) == {"k": 2, "depth": 6}


def test_take_graphs_equals_a_dataset_of_those_graphs():
    indices = np.array([1, 2, 17, 59])
    actual = take_graphs(DATA, indices)
    expected = build_graph_set([GRAPHS[index] for index in indices])
    np.testing.assert_array_equal(actual.graph_offsets, expected.graph_offsets)
    np.testing.assert_array_equal(actual.get_arcs(), expected.get_arcs())
    assert actual.targets is None
