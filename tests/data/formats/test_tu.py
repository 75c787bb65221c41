"""The TU reader."""

import re
import subprocess
import sys

import networkx as nx
import pytest

from ntbench import GraphSet, NtbenchError, load_dataset
from tests.helpers.dataset_contents import list_arcs
from tests.helpers.file_variants import TABLE_VARIANTS, load_mutants, write_files, zip_like_macos
from tests.helpers.graphs import zip_directory

FILES = {
    "A": "1, 2\n2, 1\n3, 4\n4, 3\n",
    "graph_indicator": "1\n1\n2\n2\n2\n",  # The last vertex is isolated.
    "graph_labels": "-1\n1\n",
    "node_labels": "0, 5\n1, 5\n0, 6\n0, 5\n2, 5\n",
    "node_attributes": "0.5, 1.0\n1.5, -2.0\n0.5, 1.0\n0.25, 3.0\n7.0, 1.0\n",
    "edge_labels": "1\n1\n0\n0\n",
    "edge_attributes": "0.5, 2.0\n0.5, 2.0\n1.5, 2.0\n1.5, 2.0\n",
}
LABELED_GRAPHS = {
    "edges": [(0, 1), (1, 0), (2, 3), (3, 2)],
    "graph_of_vertex": [0, 0, 1, 1, 1],
    "targets": [-1, 1],
    "vertex_labels": [[0, 5], [1, 5], [0, 6], [0, 5], [2, 5]],
}
EXPECTED = GraphSet.from_edges(
    **LABELED_GRAPHS,
    vertex_attributes=[[0.5, 1], [1.5, -2], [0.5, 1], [0.25, 3], [7, 1]],
    edge_labels=[1, 1, 0, 0],
    edge_attributes=[[0.5, 2], [0.5, 2], [1.5, 2], [1.5, 2]],
)
SHARED_VARIANTS = ("crlf", "cr", "byte-order mark", "no last line end", "trailing delimiter")
VARIANTS = {name: TABLE_VARIANTS[name] for name in SHARED_VARIANTS} | {
    "no space": lambda text: text.replace(", ", ","),
    "spaces": lambda text: text.replace(", ", "   "),
    "tabs": lambda text: text.replace(", ", "\t"),
    "comma and tab": lambda text: text.replace(", ", ",\t"),
    "semicolons and decimal commas": lambda text: text.replace(", ", ";").replace(".", ","),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n \n,\n", 2) + "\n\n",
    "title and header": lambda text: "Toy data, made in 2024\n\nfirst, second\n" + text,
    "comment": lambda text: "# exported\n" + text,
    "quoted": lambda text: re.sub(r" ?([-\d.]+)", r'"\1"', text),
    "padded": lambda text: text.replace("\n", "  \n  "),
    "integers as floats": lambda text: re.sub(r"[-\d.]+", lambda number: f"{float(number[0]):.6e}", text),
}


def write_tu_files(directory="toy", transform=str, **overrides):
    return write_files(
        directory, {f"TOY_{suffix}.txt": text for suffix, text in (FILES | overrides).items()}, transform
    )


@pytest.mark.parametrize("is_zipped", [False, True])
def test_reader_loads_all_files(is_zipped):
    directory = write_tu_files()
    actual = load_dataset(zip_directory(directory) if is_zipped else directory)
    assert actual.name == "TOY"
    assert actual.fingerprint == EXPECTED.fingerprint
    assert actual.get_counts() == {"graphs": 2, "vertices": 5, "edges": 2, "classes": 2}


def test_features_labels_keeps_only_vertex_labels():
    expected = GraphSet.from_edges(**LABELED_GRAPHS)
    assert load_dataset(write_tu_files(), features="labels").fingerprint == expected.fingerprint


def test_features_labels_uses_degrees_without_vertex_labels():
    assert load_dataset(write_tu_files(node_labels=None), features="labels").uses_degrees


def test_reader_accepts_dataset_without_edges():
    assert load_dataset(write_tu_files(A="", edge_labels="\n", edge_attributes=None)).num_edges == 0


@pytest.mark.parametrize("variant", VARIANTS)
def test_reader_accepts_variant(variant):
    assert load_dataset(write_tu_files(transform=VARIANTS[variant])).fingerprint == EXPECTED.fingerprint


def test_reader_reports_skipped_title(capsys):
    load_dataset(write_tu_files(A="n/a, n/a\n" + FILES["A"]))
    assert "TOY_A.txt: the numbers start on line 2; skipping the title 'n/a, n/a'" in capsys.readouterr().err


def test_reader_ignores_letter_case_nesting_and_resource_forks():
    write_files("sets/toy/raw", {f"TOY_{suffix}.txt".upper(): text for suffix, text in FILES.items()})
    assert load_dataset("sets/toy").fingerprint == EXPECTED.fingerprint
    assert load_dataset(zip_like_macos("sets/toy")).fingerprint == EXPECTED.fingerprint


def test_reader_accepts_utf16():
    assert load_dataset(write_tu_files(A=FILES["A"].encode("utf-16"))).fingerprint == EXPECTED.fingerprint


def test_reader_reports_graphs_without_vertices():
    dataset = load_dataset(write_tu_files(graph_indicator="1\n1\n3\n3\n3\n", graph_labels="-1\n7\n1\n"))
    assert dataset.fingerprint == EXPECTED.fingerprint
    assert dataset.provenance.graph_ids.tolist() == [1, 3]
    assert dataset.provenance.problems == (
        "TOY_graph_labels.txt, line 2: graph 2 has no vertex in TOY_graph_indicator.txt.",
    )


def test_reader_accepts_gaps_in_graph_ids():
    dataset = load_dataset(write_tu_files(graph_indicator="1\n1\n3\n3\n3\n"))
    assert dataset.fingerprint == EXPECTED.fingerprint
    assert dataset.provenance.problems == ()


def write_edges_per_graph(graphs, list_edges):
    """Write `graphs` with the vertices of each numbered from 1. `list_edges` orders the lines of one graph."""
    edges = "".join(f"{u + 1}, {v + 1}\n" for graph in graphs for u, v in list_edges(graph))
    indicator = "".join(f"{index}\n" * len(graph) for index, graph in enumerate(graphs, start=1))
    return write_files("toy", {"TOY_A.txt": edges, "TOY_graph_indicator.txt": indicator})


def list_sorted_arcs(graph):
    return sorted(graph.to_directed().edges)


@pytest.mark.parametrize("vertex_counts", [(6, 6, 6), (7, 4, 1, 5), (4, 7, 5)])
@pytest.mark.parametrize(
    "list_edges",
    [
        list_sorted_arcs,
        lambda graph: [arc[::-1] for arc in list_sorted_arcs(graph)],
        lambda graph: [arc for u, v in graph.edges for arc in ((u, v), (v, u))],
    ],
    ids=["by source", "by destination", "in pairs"],
)
def test_reader_assigns_edges_that_are_numbered_per_graph(vertex_counts, list_edges):
    graphs = [nx.wheel_graph(count) for count in vertex_counts]
    dataset = load_dataset(write_edges_per_graph(graphs, list_edges))
    assert list_arcs(dataset) == list_sorted_arcs(nx.disjoint_union_all(graphs))


@pytest.mark.parametrize(
    ("middle_graph", "list_edges"),
    [
        (nx.empty_graph(5), list_sorted_arcs),
        (nx.wheel_graph(5), lambda graph: sorted(graph.to_directed().edges, key=lambda arc: sum(arc) % 3)),
    ],
    ids=["graph without edges", "unsorted"],
)
def test_reader_rejects_ambiguous_numbering_per_graph(middle_graph, list_edges):
    with pytest.raises(NtbenchError, match="appears to number the vertices of each graph from 1"):
        load_dataset(write_edges_per_graph([nx.wheel_graph(5), middle_graph, nx.wheel_graph(5)], list_edges))


def test_reader_accepts_edges_in_first_graph_only():
    dataset = load_dataset(write_edges_per_graph([nx.path_graph(3), nx.empty_graph(2)], list_sorted_arcs))
    assert list_arcs(dataset) == [(0, 1), (1, 0), (1, 2), (2, 1)]


def test_reader_does_not_import_pandas():
    write_tu_files()
    script = "import sys, ntbench; ntbench.load_dataset('toy'); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"A": "1, 2\n\n2, 9\n3, 4\n4, 3\n"},
            "TOY_A.txt, line 3: vertex 9 does not exist; TOY_graph_indicator.txt lists 5",
        ),
        ({"A": "from, to\n0, 1\n1, 0\n2, 3\n3, 2\n"}, "line 2: vertex 0 does not exist"),
        ({"A": "1, 2\n2, 1.5\n3, 4\n4, 3\n"}, "line 2: vertex 1.5 does not exist"),
        ({"A": "1, 2\n2, 1\n2, 4\n4, 3\n"}, "TOY_A.txt, line 3: this edge joins two different graphs"),
        ({"A": "x, 2\n2, 1\n3, 4\n4, 3\n"}, "TOY_A.txt, line 1, column 1: expected a number, got 'x'"),
        ({"A": "1, 2\n2, 1\n3, 4\n4"}, "TOY_A.txt, line 4: expected 2 value(s) as in TOY_A.txt, line 1, got 1"),
        ({"A": "1, 2, 3\n"}, "line 1: expected the two vertices of an edge"),
        ({"A": "1, 2\n2, 1\n1, 2\n4, 3\n"}, "line 3: this edge repeats an earlier one, with other features"),
        ({"A": "<html>Not found</html>\n"}, "TOY_A.txt contains text but no row of numbers"),
        ({"A": None}, "no file named NAME_A.txt"),
        ({"graph_indicator": None}, "lacks TOY_graph_indicator.txt"),
        ({"graph_indicator": ""}, "contains no numbers"),
        ({"graph_labels": "1\n"}, "TOY_graph_labels.txt has 1 rows, but TOY_graph_indicator.txt lists 2"),
        ({"graph_labels": "1\n0.37\n"}, "TOY_graph_labels.txt, line 2: 0.37 is not an integer"),
        ({"node_labels": "1\n2\n"}, "lists 5 vertices"),
        ({"node_attributes": "1\n2\nnan\n4\n5\n"}, "TOY_node_attributes.txt, line 3: nan is not a finite number"),
        ({"node_attributes": "1, 1\n, 2\n3, 3\n4, 4\n5, 5\n"}, "line 2, column 1: a value is missing"),
        ({"edge_labels": "1\n"}, "TOY_A.txt lists 4 edges"),
    ],
)
def test_reader_locates_error(overrides, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_dataset(write_tu_files(**overrides))


def test_reader_rejects_two_datasets_in_one_directory():
    write_tu_files("both/one")
    write_tu_files("both/two")
    with pytest.raises(NtbenchError, match="contains 2 TU datasets"):
        load_dataset("both")


def test_mutated_file_keeps_vertex_count_or_is_rejected():
    datasets, _ = load_mutants(write_tu_files(), 100)
    assert {dataset.num_vertices for dataset in datasets} == {5}
