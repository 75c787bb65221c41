"""Small test graphs, as NetworkX digraphs with a `label` on every vertex and edge, and their conversions."""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from hypothesis import strategies as st

from ntbench import GraphSet
from ntbench.backend import dgl

# The probabilities of the three vertex labels, for class 0 and for class 1.
_LABEL_PROBABILITIES = ([0.6, 0.3, 0.1], [0.1, 0.3, 0.6])

depths = st.integers(1, 4)
redundancies = st.sampled_from([0, 1, 2, 3, "full"])
readouts = st.sampled_from(["last", "all"])


@st.composite
def small_graphs(draw):
    """Draw a graph that may be directed or disconnected, and may have self loops, isolated vertices or no edges."""
    vertex_count = draw(st.integers(1, 6))
    is_directed = draw(st.booleans())
    graph = nx.DiGraph() if is_directed else nx.Graph()

    max_vertex_label = draw(st.integers(0, 2))
    for vertex in range(vertex_count):
        graph.add_node(vertex, label=draw(st.integers(0, max_vertex_label)))

    max_edge_label = draw(st.integers(0, 1))
    min_edge_count = draw(st.integers(0, vertex_count))
    vertices = st.integers(0, vertex_count - 1)
    edges = draw(st.lists(st.tuples(vertices, vertices), min_size=min_edge_count, max_size=10))
    for u, v in edges:
        graph.add_edge(u, v, label=draw(st.integers(0, max_edge_label)))
    return graph.to_directed()


graph_lists = st.lists(small_graphs(), min_size=1, max_size=3)


def add_labels(graph, labels=None):
    """Return `graph` as a digraph on the vertices 0, 1, ..., with vertex `labels` (default 0) and edge label 0."""
    graph = nx.convert_node_labels_to_integers(graph).to_directed()
    nx.set_node_attributes(graph, 0 if labels is None else dict(enumerate(labels)), "label")
    nx.set_edge_attributes(graph, 0, "label")
    return graph


def generate_molecules(count, seed=0):
    """Return `(graphs, classes)`: random cycles with two extra edges, whose vertex labels mostly reveal the class."""
    rng = np.random.default_rng(seed)
    classes = np.arange(count) % 2
    graphs = []
    for class_index in classes:
        vertex_count = int(rng.integers(5, 11))
        graph = nx.cycle_graph(vertex_count)
        graph.add_edges_from(rng.choice(vertex_count, size=(2, 2), replace=False).tolist())
        labels = rng.choice(3, size=vertex_count, p=_LABEL_PROBABILITIES[class_index])
        graphs.append(add_labels(graph, labels.tolist()))
    return graphs, classes


def get_edge_arrays(graphs):
    """Return the keyword arguments of `GraphSet.from_edges` that describe `graphs`."""
    edges = []
    edge_labels = []
    vertex_labels = []
    for graph in graphs:
        offset = len(vertex_labels)
        vertex_labels += [graph.nodes[vertex]["label"] for vertex in range(len(graph))]
        for u, v, label in graph.edges(data="label"):
            edges.append((offset + u, offset + v))
            edge_labels.append(label)
    return {
        "edges": edges,
        "graph_of_vertex": np.arange(len(graphs)).repeat([len(graph) for graph in graphs]),
        "vertex_labels": vertex_labels,
        "edge_labels": edge_labels,
    }


def build_graph_set(graphs, targets=None, **options):
    """Convert `graphs` to a GraphSet. `options` add to or override the arguments of `GraphSet.from_edges`."""
    arguments = get_edge_arrays(graphs) | options
    return GraphSet.from_edges(targets=targets, **arguments)


def build_graph_set_with_optional_edge_labels(graphs, with_edges):
    return build_graph_set(graphs) if with_edges else build_graph_set(graphs, edge_labels=None)


def build_single_vertex_graphs(targets, **options):
    """Return a GraphSet with one single-vertex graph per target, for tests in which only targets and splits matter."""
    return GraphSet.from_edges([], np.arange(len(targets)), targets, **options)


def to_dgl(graph):
    """Convert `graph` to a DGLGraph with its vertex labels, and with its edges in NetworkX's order."""
    sources, destinations = torch.tensor(list(graph.edges), dtype=torch.int64).reshape(-1, 2).T
    dgl_graph = dgl.graph((sources, destinations), num_nodes=len(graph))
    dgl_graph.ndata["label"] = torch.tensor([graph.nodes[vertex]["label"] for vertex in range(len(graph))])
    return dgl_graph


def write_tu(directory, graphs, targets, name="TOY"):
    """Write a dataset in the TU format, without edge labels, and return the path of `directory`."""
    arrays = get_edge_arrays(graphs)
    lines_by_suffix = {
        "A": [f"{u + 1}, {v + 1}" for u, v in arrays["edges"]],
        "graph_indicator": arrays["graph_of_vertex"] + 1,
        "graph_labels": targets,
        "node_labels": arrays["vertex_labels"],
    }
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    for suffix, lines in lines_by_suffix.items():
        (directory / f"{name}_{suffix}.txt").write_text("".join(f"{line}\n" for line in lines))
    return directory


def zip_directory(directory):
    """Archive `directory` as a zip file next to it, and return that file's path."""
    directory = Path(directory)
    return Path(shutil.make_archive(str(directory), "zip", root_dir=directory.parent, base_dir=directory.name))
