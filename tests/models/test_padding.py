"""Padded batches against ordinary ones, on the CPU."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ntbench.models.nn import ops
from ntbench.models.training.muon import Muon
from ntbench.models.training.steps import EvaluationStep, StatisticsStep, TrainingStep
from tests.helpers.graphs import build_graph_set, depths, get_edge_arrays, readouts, redundancies, small_graphs
from tests.helpers.networks import ALL_BACKBONE_OPTIONS, backbone_options
from tests.helpers.padding import PaddedNetwork, assert_padding_changes_nothing
from tests.helpers.tasks import GRAPHS, TASKS

PADDED_MODEL_NAMES = [
    *(prefix + name for name in ("gat", "gatedgcn", "gcn", "gru", "pna", "sage") for prefix in ("", "dag-")),
    *("dag-mlp", "gin", "graphsnn", "id-gnn-fast", "mixhop", "spn", "unfolding-mpnn"),
]


def use_torch_operations(patch):
    patch.setattr(ops, "has_kernels", lambda tensor: False)


def build_dataset(graphs, level, with_edges=True):
    arrays = get_edge_arrays(graphs)
    item_count = {"graph": len(graphs), "vertex": len(arrays["vertex_labels"])}[level]
    options = {} if with_edges else {"edge_labels": None}
    return build_graph_set(graphs, np.arange(item_count) + 0.5, level=level, task="regression", **options)


def split_items(data, batch_count):
    items = np.random.default_rng(0).permutation(data.num_items)
    return np.array_split(items, min(batch_count, len(items)))


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
@settings(max_examples=30)
@given(
    graphs=st.lists(small_graphs(), min_size=2, max_size=6),
    level=st.sampled_from(["graph", "vertex"]),
    depth=depths,
    k=redundancies,
    readout=readouts,
    pooling=st.sampled_from(["sum", "mean"]),
    norm=st.sampled_from(["batch", "layer", "none"]),
    with_edges=st.booleans(),
    is_training=st.booleans(),
)
def test_padding_changes_no_output_gradient_or_statistic(
    name, graphs, level, depth, k, readout, pooling, norm, with_edges, is_training
):
    data = build_dataset(graphs, level, with_edges)
    padded = PaddedNetwork(name, data, "cpu", depth=depth, k=k, readout=readout, pooling=pooling, norm=norm)
    assert_padding_changes_nothing(padded, split_items(data, 3), is_training, use_torch_operations)


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
@settings(max_examples=20)
@given(
    graphs=st.lists(small_graphs(), min_size=2, max_size=6),
    level=st.sampled_from(["graph", "vertex"]),
    readout=readouts,
    options=backbone_options,
)
def test_padding_changes_nothing_with_any_backbone_option(name, graphs, level, readout, options):
    data = build_dataset(graphs, level)
    padded = PaddedNetwork(name, data, "cpu", depth=2, readout=readout, **options)
    assert_padding_changes_nothing(padded, split_items(data, 3), True, use_torch_operations)


@pytest.mark.parametrize("level", ["graph", "vertex"])
@pytest.mark.parametrize("name", PADDED_MODEL_NAMES)
def test_padding_changes_nothing_in_any_backbone(name, level):
    data = build_dataset(GRAPHS[:8], level)
    padded = PaddedNetwork(name, data, "cpu", depth=2)
    assert_padding_changes_nothing(padded, split_items(data, 2), True, use_torch_operations)


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_padding_changes_nothing_in_an_edge_task(name):
    data = TASKS["edges of many graphs"].data
    padded = PaddedNetwork(name, data, "cpu", depth=2)
    assert_padding_changes_nothing(padded, split_items(data, 3), True, use_torch_operations)


@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_padding_changes_nothing_with_more_labels_than_rows(name):
    vertex_count = sum(map(len, GRAPHS))
    edge_count = sum(graph.number_of_edges() for graph in GRAPHS)
    rng = np.random.default_rng(0)
    attributes = {"vertex_attributes": rng.random((vertex_count, 2)), "edge_attributes": rng.random((edge_count, 2))}
    data = build_graph_set(GRAPHS, np.arange(len(GRAPHS)) % 2, **attributes)
    padded = PaddedNetwork(name, data, "cpu", depth=2)
    assert_padding_changes_nothing(padded, [np.array([3, 1]), np.array([7, 20])], True, use_torch_operations)


def test_padding_stays_finite_in_a_deep_network_without_normalization():
    """If the padding read its own sums, they would grow by the number of padded edges in each layer."""
    data = build_dataset(GRAPHS, "graph")
    padded = PaddedNetwork("gin", data, "cpu", depth=40, norm="none", width=2)
    _, small_batch = padded.iter_padded_batches([np.arange(44), np.array([44])])
    with pytest.MonkeyPatch.context() as patch:
        use_torch_operations(patch)
        assert padded.network.float()(small_batch).isfinite().all()


def test_an_empty_level_gets_no_gradient():
    data = build_graph_set([GRAPHS[0], GRAPHS[0].edge_subgraph([(0, 1), (1, 0)])], [0, 1])
    padded = PaddedNetwork("dag-mlp", data, "cpu", depth=2, k=0)
    has_gradient = []
    with pytest.MonkeyPatch.context() as patch:
        use_torch_operations(patch)
        for batch in padded.iter_padded_batches([np.array([0]), np.array([1])]):
            padded.network.zero_grad()
            padded.network(batch).sum().backward()
            has_gradient.append([next(step.parameters()).grad is not None for step in padded.network.steps])
    assert has_gradient == [[True, True], [True, False]]


@pytest.mark.parametrize(
    ("name", "task_name", "options"),
    [
        *((name, "regression", {}) for name in PADDED_MODEL_NAMES),
        *((name, task_name, ALL_BACKBONE_OPTIONS) for name in ("dag-mlp", "gin") for task_name in TASKS),
        *((name, task_name, {}) for name in ("dag-mlp", "gin") for task_name in TASKS if task_name != "regression"),
    ],
)
def test_steps_read_no_value_on_the_host(name, task_name, options):
    """A meta tensor has no values, so every operation raises that would synchronize with a GPU."""
    data = TASKS[task_name].data
    task = data.get_task()
    padded = PaddedNetwork(name, data, "meta", depth=2, width=16, pooling="mean", dropout=0.5, **options)
    network = padded.network.float().to("meta")
    (batch,) = padded.iter_padded_batches([np.arange(10)])
    outputs = EvaluationStep(network)(batch, None)
    targets = outputs.new_empty(len(outputs), dtype=torch.int64) if task.classes else torch.empty_like(outputs)
    assert StatisticsStep(network.train(), "meta")(batch).is_meta
    optimizer = Muon(network.parameters(), 0.1, 0.1, max_grad_norm=1.0)
    assert TrainingStep(network, optimizer, task)(batch, targets).is_meta


@pytest.mark.usefixtures("triton_interpreter")
@pytest.mark.parametrize("name", ["dag-mlp", "gin"])
def test_padded_batches_on_the_triton_kernels_equal_ordinary_ones(name):
    def use_triton_kernels(patch):
        use_torch_operations(patch)
        patch.setattr(ops, "has_triton_kernels", lambda tensor: True)

    data = build_dataset(GRAPHS[:4], "graph")
    padded = PaddedNetwork(name, data, "cpu", depth=2, pooling="mean")
    assert_padding_changes_nothing(padded, split_items(data, 1), True, use_triton_kernels)
