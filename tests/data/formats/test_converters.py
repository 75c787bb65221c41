"""The converters for NetworkX, DGL and PyTorch Geometric, and the reader for DGL files."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given

from ntbench import NtbenchError, from_dgl, from_networkx, from_pyg, load_dataset
from ntbench.backend import dgl
from tests.helpers.dataset_contents import list_arcs, list_feature_rows, list_folds, list_input_names
from tests.helpers.graphs import build_graph_set, generate_molecules, graph_lists, to_dgl


class FakePygData:
    """The members of `torch_geometric.data.Data` that ntbench uses."""

    def __init__(self, num_nodes=None, **tensors):
        self.num_nodes = num_nodes or len(tensors["x"])
        self._tensors = tensors

    def to_dict(self):
        return self._tensors


def make_dgl_graph(graph):
    dgl_graph = to_dgl(graph)
    dgl_graph.edata["label"] = torch.tensor([label for _, _, label in graph.edges(data="label")], dtype=torch.int64)
    return dgl_graph


def make_pyg_data(dgl_graph, **tensors):
    return FakePygData(
        x=dgl_graph.ndata["label"][:, None],
        edge_index=torch.stack(dgl_graph.edges()),
        edge_attr=dgl_graph.edata["label"],
        **tensors,
    )


def get_contents(dataset):
    return {
        "graph_offsets": dataset.graph_offsets.tolist(),
        "arcs": list_arcs(dataset),
        "vertex_features": list_feature_rows(dataset.vertex_features),
        "edge_features": list_feature_rows(dataset.edge_features),
        "level": dataset.level,
        "classes": dataset.classes,
        "targets": dataset.targets.tolist(),
    }


@pytest.fixture
def dgl_file(sandbox):
    graphs, targets = generate_molecules(6)
    dgl.save_graphs("toy.bin", [make_dgl_graph(graph) for graph in graphs], {"labels": torch.tensor(targets)})
    return Path("toy.bin")


@given(graph_lists)
def test_converters_match_from_edges(graphs):
    molecule_graphs, _ = generate_molecules(1)  # This ensures two classes and at least one edge.
    graphs = graphs + molecule_graphs
    targets = torch.arange(len(graphs)) % 2
    dgl_graphs = [make_dgl_graph(graph) for graph in graphs]
    pairs = list(zip(dgl_graphs, targets, strict=True))

    expected = get_contents(build_graph_set(graphs, targets.numpy()))
    assert get_contents(from_networkx(graphs, targets.tolist())) == expected
    assert get_contents(from_dgl(dgl_graphs, {"glabel": targets})) == expected
    assert get_contents(from_dgl(dgl.batch(dgl_graphs), targets)) == expected
    assert get_contents(from_dgl(pairs)) == expected
    assert get_contents(from_pyg([make_pyg_data(graph, y=target[None]) for graph, target in pairs])) == expected
    assert get_contents(from_pyg(map(make_pyg_data, dgl_graphs), targets)) == expected


def test_from_networkx_uses_attributes_as_columns():
    dataset = from_networkx(nx.karate_club_graph(), target="club")
    assert dataset.level == "vertex"
    assert dataset.classes == ("Mr. Hi", "Officer")
    assert dataset.uses_degrees
    assert list_input_names(dataset, "edge") == ["weight"]
    assert dataset.num_edges == 78
    assert not dataset.directed


def test_from_networkx_keeps_graph_and_vertex_ids():
    dataset = from_networkx({"p": nx.path_graph("abc"), "q": nx.Graph([(1, 2)], y=0.5)})
    assert dataset.provenance.graph_ids.tolist() == ["p", "q"]
    assert dataset.provenance.vertex_ids.tolist() == ["a", "b", "c", 1, 2]
    np.testing.assert_array_equal(dataset.targets, [[np.nan], [0.5]])


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        pytest.param(pd.Series([True, None, False], index=["c", "b", "a"], dtype="boolean"), [0, -1, 1], id="Series"),
        pytest.param({"b": "x", "c": "y", "a": "y"}, [1, 0, 1], id="dict"),
        pytest.param(torch.tensor([0.5, 1, 2], requires_grad=True), [[0.5], [1], [2]], id="tensor"),
    ],
)
def test_from_networkx_aligns_targets_with_graphs(targets, expected):
    graphs = dict.fromkeys("abc", nx.path_graph(2))
    assert from_networkx(graphs, targets).targets.tolist() == expected


def test_single_graph_uses_labels_as_target_and_masks_as_split():
    x = torch.rand(6, 3)
    y = torch.tensor([0, 1, 2, 0, 1, 2])
    subsets = torch.tensor([0, 0, 0, 1, 2, 2])
    masks = {"train_mask": subsets == 0, "val_mask": subsets == 1, "test_mask": subsets == 2}
    graph = dgl.graph(([0, 1], [1, 5]))
    graph.ndata.update({"feat": x, "label": y, **masks})
    pyg_data = FakePygData(x=x, y=y, pos=x, edge_index=torch.stack(graph.edges()), **masks)
    for dataset in (from_dgl(graph), from_pyg(pyg_data)):
        assert dataset.level == "vertex"
        assert dataset.targets.tolist() == y.tolist()
        assert list_feature_rows(dataset.vertex_features) == x.tolist()
        assert list_folds(dataset.split_config.folds) == [[[0, 1, 2], [3], [4, 5]]]


def test_from_dgl_excludes_passed_targets_from_features_and_treats_minus_one_as_unlabeled():
    graph = dgl.rand_graph(12, 20)
    labels = torch.arange(12) % 3 - 1
    graph.ndata["label"] = labels
    for dataset in (from_dgl(graph, labels, level="vertex"), from_dgl([(graph, labels)], level="vertex")):
        assert dataset.uses_degrees
        assert dataset.classes == ("0", "1")
        assert dataset.targets.tolist() == labels.tolist()
    assert from_dgl(graph, task="multi-class").classes == ("-1", "0", "1")


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: from_networkx([nx.path_graph(2), nx.Graph()]), "Graph 1 must be a NetworkX graph with at least"),
        (lambda: from_networkx([nx.path_graph(2)] * 2, [1]), "targets must have a row for each of 2 graphs"),
        (lambda: from_networkx(nx.Graph([(0, 1, {"w": 0.5}), (1, "x", {})])), "edge (1, 'x'), 'w': a value is missing"),
        (lambda: from_networkx(nx.path_graph(2), taget="y"), "Did you mean 'target'?"),
        (lambda: from_dgl(dgl.heterograph({("a", "r", "b"): ([0], [0])})), "one node type and one edge type"),
        (
            lambda: from_dgl([make_dgl_graph(generate_molecules(1)[0][0]), dgl.graph(([0], [1]))], [0, 1]),
            "'label' must have one row",
        ),
        (
            lambda: from_pyg(FakePygData(x=torch.tensor([[0.5], [np.nan]]))),
            "graph 0, vertex 1, 'x': nan is not a finite",
        ),
        (
            lambda: from_pyg(FakePygData(num_nodes=2, edge_index=torch.tensor([[0], [2]]))),
            "the edges of graph 0 must be pairs of indices of its 2 vertices",
        ),
        (lambda: from_pyg([nx.path_graph(2)]), "Graph 0 must be a `Data`"),
        (lambda: load_dataset([nx.path_graph(2)]), "Convert in-memory graphs with ntbench.from_networkx"),
    ],
)
def test_converter_explains_invalid_input(convert, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        convert()


def test_dgl_file_reader_matches_from_edges(dgl_file):
    expected = build_graph_set(*generate_molecules(6))
    assert get_contents(load_dataset(dgl_file)) == get_contents(expected)


def test_dgl_file_reader_survives_corrupt_file(dgl_file):
    dgl_file.write_bytes(dgl_file.read_bytes()[:4200] + b"\x7f" * 4000)
    with pytest.raises(NtbenchError, match="corrupt or truncated"):
        load_dataset(dgl_file)


def test_dgl_file_reader_checks_magic_bytes(dgl_file):
    dgl_file.write_bytes(dgl_file.read_bytes()[1:])
    with pytest.raises(NtbenchError, match=r"not written by dgl\.save_graphs"):
        load_dataset(dgl_file)
