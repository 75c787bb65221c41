"""The reader for tables of vertices, edges and graphs."""

import re

import pytest

from ntbench import NtbenchError, load_dataset
from tests.helpers.dataset_contents import list_arcs, list_feature_rows, list_input_names
from tests.helpers.file_variants import TABLE_VARIANTS, load_mutants, write_files, zip_like_macos

NODES = "graph,id,charge,element\ng2,a,0.5,C\ng1,c,1.5,N\ng2,b,-1.25,O\ng1,d,0.5,C\ng1,e,2.5,C\n"
EDGES = "source,target,order\na,b,2\nc,d,1\ne,d,1\n"
GRAPHS = "graph,toxic\ng1,yes\ng2,no\n"
ONE_GRAPH = {
    "nodes": "id,size,class\n7,0.5,x\n8,1.5,\n9,2.5,y\n",
    "edges": "source,target\n7,8\n8,7\n9,8\n",
    "graphs": None,
}


def write_tables(nodes=NODES, edges=EDGES, graphs=GRAPHS, transform=str):
    return write_files("toy", {"nodes.csv": nodes, "edges.csv": edges, "graphs.csv": graphs}, transform)


@pytest.fixture
def reference(sandbox):
    return load_dataset(write_tables())


def test_reader_orders_graphs_by_graph_table(reference):
    assert reference.provenance.graph_ids.tolist() == ["g1", "g2"]
    assert reference.provenance.vertex_ids.tolist() == ["c", "d", "e", "a", "b"]


def test_reader_uses_text_as_labels_and_numbers_as_attributes(reference):
    elements, charges = zip(*list_feature_rows(reference.vertex_features), strict=True)
    assert [elements.index(element) for element in elements] == [0, 1, 1, 1, 4]
    assert charges == (1.5, 0.5, 2.5, 0.5, -1.25)
    assert list_feature_rows(reference.edge_features) == [[1], [1], [1], [1], [2], [2]]


def test_reader_uses_only_graph_column_as_target(reference):
    assert reference.classes == ("no", "yes")
    assert reference.targets.tolist() == [1, 0]
    assert reference.task.metric == "accuracy"


def test_edges_without_reverse_are_undirected_with_notice(capsys):
    assert list_arcs(load_dataset(write_tables())) == [(0, 1), (1, 0), (1, 2), (2, 1), (3, 4), (4, 3)]
    assert "lists no edge both ways, so it is read as undirected" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("tables", "directed", "expected"),
    [
        ({}, True, [(0, 1), (2, 1), (3, 4)]),
        ({"edges": "Source,Target,Type\na,b,Directed\n"}, None, [(3, 4)]),
        (ONE_GRAPH, None, [(0, 1), (1, 0), (2, 1)]),
        (ONE_GRAPH, False, [(0, 1), (1, 0), (1, 2), (2, 1)]),
    ],
)
def test_direction_follows_option_type_column_or_reverse_edges(tables, directed, expected):
    assert list_arcs(load_dataset(write_tables(**tables), directed=directed)) == expected


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_reader_accepts_variant(reference, variant):
    assert load_dataset(write_tables(transform=TABLE_VARIANTS[variant])).fingerprint == reference.fingerprint


@pytest.mark.parametrize(
    "tables",
    [
        pytest.param({"edges": "a,b,2\nc,d,1\ne,d,1\n"}, id="no header"),
        pytest.param({"edges": ",src,dst,order\n0,a,b,2\n1,c,d,1\n2,e,d,1\n"}, id="index column"),
        pytest.param(
            {
                "nodes": "graph_id,node_id,charge,element\n"
                "g2,0,0.5,C\ng1,0,1.5,N\ng2,1,-1.25,O\ng1,1,0.5,C\ng1,2,2.5,C\n",
                "edges": "graph_id,src,dst,order\ng2,0,1.0,2\ng1,0,1.0,1\ng1,2,1.0,1\n",
            },
            id="ids within graphs",
        ),
    ],
)
def test_reader_accepts_other_columns(reference, tables):
    assert load_dataset(write_tables(**tables)).fingerprint == reference.fingerprint


def test_reader_accepts_other_file_names_in_archive(reference):
    directory = write_files("renamed", {"My Vertices.TSV": NODES, "links.txt": EDGES, "graphs.csv": GRAPHS})
    assert load_dataset(zip_like_macos(directory)).fingerprint == reference.fingerprint


@pytest.mark.parametrize(
    ("tables", "target", "level", "unit", "input_names"),
    [
        ({}, "element", "vertex", "graph", ["charge", "order"]),
        ({}, "order", "edge", "graph", ["element", "charge"]),
        (ONE_GRAPH, None, "vertex", "vertex", ["size"]),
        (ONE_GRAPH, "size", "vertex", "vertex", []),
    ],
)
def test_target_column_sets_task_level_and_is_not_a_feature(tables, target, level, unit, input_names):
    dataset = load_dataset(write_tables(**tables), target=target)
    assert dataset.task.level == level
    assert dataset.task.unit == unit
    assert list_input_names(dataset, "vertex") + list_input_names(dataset, "edge") == input_names


def test_target_that_is_constant_within_graphs_belongs_to_graphs():
    nodes = "graph,id,y,split\n1,a,3.5,x\n1,b,3.5,x\n2,c,1,x\n2,d,1,x\n2,e,1,x\n"
    dataset = load_dataset(write_tables(nodes=nodes, graphs=None))
    assert dataset.task.level == "graph"
    assert dataset.task.unit == "graph"
    assert dataset.targets.tolist() == [[3.5], [1]]
    assert list_input_names(dataset, "vertex") == []
    assert list_input_names(dataset, "edge") == ["order"]


def test_empty_target_cell_is_unlabeled():
    assert load_dataset(write_tables(**ONE_GRAPH)).targets.tolist() == [0, -1, 1]


def test_column_that_leaks_target_is_feature_only_on_request(capsys):
    nodes = "graph,id,kind,verdict,Toxic,split,test_mask\n"
    graphs = "graph,toxic\n"
    for index in range(20):
        target = index % 2
        verdict = "yes" if target else "no"
        nodes += f"{index},{index},{index % 3},{verdict},0.5,{target},1\n"
        graphs += f"{index},{target}\n"
    directory = write_tables(nodes, "source,target\n0,0\n", graphs)

    assert list_input_names(load_dataset(directory, split_column="none"), "vertex") == ["kind"]
    notices = capsys.readouterr().err
    assert "'verdict' may leak the target" in notices
    assert "'split' and 'test_mask' defines a split" in notices
    assert list_input_names(load_dataset(directory, inputs="verdict", split_column="none"), "vertex") == ["verdict"]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"edges": "source,target\na,b\n\nc,z\n"}, "edges.csv, line 4: vertex 'z' is not listed in nodes.csv"),
        ({"edges": "source,target\na,b\na,c\n"}, "edges.csv, line 3: this edge joins two different graphs"),
        ({"edges": "graph,source,target\ng1,a,b\n"}, "line 2: vertex 'a' is not listed in nodes.csv for this graph"),
        ({"edges": "source,target\na,b\nc\n"}, "edges.csv, line 3: the vertex id is missing"),
        ({"edges": ""}, "edges.csv is empty"),
        ({"edges": "w,x,y\n1,a,b\n"}, "cannot identify the endpoint columns"),
        ({"edges": None}, "has only a table of vertices"),
        ({"nodes": NODES.replace("graph", "mol").replace("g2", "g3")}, "needs a column 'graph'"),
        ({"nodes": NODES.replace("1.5", "nan")}, "nodes.csv, line 3: 'nan' is not a finite number"),
        ({"nodes": NODES.replace("1.5", "")}, "nodes.csv, line 3: a value is missing"),
        ({"nodes": NODES + "g1,a,1,C\n"}, "line 7: vertex 'a' is already listed (nodes.csv, line 2)"),
        ({"nodes": NODES.encode() + b"g1,\x81,1,C\n"}, "nodes.csv is not text in UTF-8"),
        ({"graphs": "graph,toxic\ng1,yes\n"}, "nodes.csv, line 2: graph 'g2' is not listed in graphs.csv"),
        ({"graphs": GRAPHS + "g3,no\n"}, "graphs.csv, line 4: graph 'g3' has no vertex in nodes.csv"),
    ],
)
def test_reader_locates_error(tables, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_dataset(write_tables(**tables))


@pytest.mark.parametrize("target", [None, "order", "charge"])
def test_mutated_table_loads_or_is_rejected(target):
    load_mutants(write_tables(), 40, target=target)
