"""The GraphML and GML reader."""

import re
from pathlib import Path

import networkx as nx
import pytest

from ntbench import NtbenchError, from_networkx, load_dataset
from tests.helpers.dataset_contents import list_arcs, list_feature_rows, list_input_names
from tests.helpers.file_variants import load_mutants, write_files

WRITERS = {"graphml": nx.write_graphml, "gml": nx.write_gml, "graphml.gz": nx.write_graphml}
GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="c" for="node" attr.name="charge" attr.type="double"><default>0.5</default></key>
  <graph edgedefault="directed">
    <node id="a"><data key="c">1.5</data></node>
    <node id="b"/>
    <edge id="e0" source="a" target="b"/>
  </graph>
</graphml>
"""
GML = """Creator "a program"
graph
[
  label "Title 1e5"
  node [ id 7 label "Zoë" charge 1e-02 graphics [ x 1.0 ] ]
  node [ id 9 label "Ann" charge 2.5 ]
  edge [ id 1 source 7 target 9 ]
  edge [ id 2 source 9 target 7 ]
]
"""


def make_graph(vertex_count, graph_class=nx.Graph):
    graph = nx.path_graph(vertex_count, graph_class)
    graph.graph["target"] = vertex_count / 4
    nx.set_node_attributes(graph, {vertex: "CCN"[vertex % 3] for vertex in graph}, "element")
    nx.set_edge_attributes(graph, {(u, v): u / 2 for u, v in graph.edges}, "weight")
    return graph


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph])
def test_directory_equals_converted_graphs(suffix, graph_class):
    graphs = {count: make_graph(count, graph_class) for count in (2, 3, 10)}
    Path("toy").mkdir()
    for count, graph in graphs.items():
        WRITERS[suffix](graph, f"toy/g{count}.{suffix}")
    dataset = load_dataset("toy")
    assert dataset.fingerprint == from_networkx(graphs).fingerprint
    assert dataset.directed == (graph_class is nx.DiGraph)
    assert dataset.targets[:, 0].tolist() == [0.5, 0.75, 2.5]
    assert dataset.provenance.graph_ids.tolist() == [f"g{count}.{suffix}" for count in graphs]


@pytest.mark.parametrize("suffix", WRITERS)
def test_single_file_has_vertex_targets(suffix):
    WRITERS[suffix](nx.karate_club_graph(), f"karate.{suffix}")
    dataset = load_dataset(f"karate.{suffix}", target="club")
    assert dataset.get_counts() == {"graphs": 1, "vertices": 34, "edges": 78, "classes": 2}
    assert list_input_names(dataset, "vertex") == []
    assert list_input_names(dataset, "edge") == ["weight"]


def test_graphml_reader_loads_every_graph_and_reports_empty_ones():
    text = GRAPHML.replace("</graphml>", '<graph edgedefault="directed"/><graph edgedefault="directed">')
    dataset = load_dataset(write_files("toy", {"a.graphml": text + '<node id="a"/></graph></graphml>'}))
    assert list_arcs(dataset) == [(0, 1)]
    assert list_feature_rows(dataset.vertex_features) == [[1.5], [0.5], [0.5]]
    assert list_input_names(dataset, "edge") == []
    assert dataset.provenance.problems == ("a.graphml[1]: the graph has no vertex.",)


def test_gml_reader_accepts_output_of_other_programs():
    dataset = load_dataset(write_files("toy", {"a.gml": GML}))
    assert dataset.task is None
    assert list_arcs(dataset) == [(0, 1), (1, 0)]
    assert list_feature_rows(dataset.vertex_features) == [[0.01], [2.5]]
    assert dataset.provenance.vertex_ids.tolist() == ["Zoë", "Ann"]


@pytest.mark.parametrize("name", ["Label", "vertex.label"])
def test_unique_label_is_feature_on_request(name):
    dataset = load_dataset(write_files("toy", {"a.gml": GML.replace('label "Title', 'name "Title')}), inputs=name)
    assert list_input_names(dataset, "vertex") == ["label"]
    assert dataset.vertex_features.num_labels == 2


def test_coordinate_is_not_default_target():
    Path("a.gml").write_text("graph [ node [ id 0 x 0.5 y 1.5 ] node [ id 1 x 2.5 y 0.25 ] ]")
    assert load_dataset("a.gml").task is None
    assert load_dataset("a.gml", target="y").task.kind == "regression"


@pytest.mark.parametrize("declaration", ['<!ENTITY value "1.5">', '<!ENTITY value SYSTEM "value.txt">'])
def test_graphml_reader_rejects_entity_declarations(declaration):
    Path("value.txt").write_text("1.5")
    text = GRAPHML.replace("<graphml ", f"<!DOCTYPE graphml [{declaration}]><graphml ").replace("1.5<", "&value;<")
    with pytest.raises(NtbenchError, match="declares XML entities"):
        load_dataset(write_files("toy", {"a.graphml": text}))


def test_graphml_reader_does_not_load_external_definitions():
    Path("graphml.dtd").write_text('<!ENTITY value "1.5">')
    text = GRAPHML.replace("<graphml ", '<!DOCTYPE graphml SYSTEM "graphml.dtd"><graphml ')
    Path("a.graphml").write_text(text)
    assert load_dataset("a.graphml").num_vertices == 2
    Path("a.graphml").write_text(text.replace("1.5<", "&value;<"))
    with pytest.raises(NtbenchError, match="undefined entity"):
        load_dataset("a.graphml")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.graphml": GRAPHML.replace("</graph>", "")}, "a.graphml cannot be read as GraphML (mismatched tag: line 9"),
        ({"a.graphml": GRAPHML.replace("1.5", "1,5")}, "'1,5'"),
        ({"a.graphml": GRAPHML.replace('target="b"', 'target="c"')}, "node 'c', which is not declared"),
        ({"a.graphml": GRAPHML.replace('<node id="b"/>', '<node id="b"/>' * 2)}, "node 'b' is declared 2 times"),
        ({"a.graphml": GRAPHML.replace('"b"/>', '"b"><graph><node id="c"/></graph></node>', 1)}, "nested graph"),
        ({"a.graphml": "<html/>"}, "no <graph> element"),
        ({"a.gml": GML.replace("target 9", "target 8")}, "a.gml cannot be read as GML (edge #0 has undefined target"),
        ({"a.gml": GML, "b.graphml": GRAPHML}, "b.graphml is directed, but a.gml is undirected"),
        ({"a.gml": "graph [ ]"}, "has no vertices"),
    ],
)
def test_reader_locates_error(files, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_dataset(write_files("toy", files))


@pytest.mark.parametrize("files", [{"a.graphml": GRAPHML}, {"a.gml": GML}], ids=["GraphML", "GML"])
def test_mutated_file_loads_or_is_rejected(files):
    load_mutants(write_files("toy", files), 100)
