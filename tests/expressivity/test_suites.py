"""`measure_expressivity` with exact tests: the known counts of the suites, other graphs, and the command."""

import inspect
import json
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import networkx as nx
import numpy as np
import pytest

from ntbench import NtbenchError, build_dag, from_networkx, measure_expressivity
from ntbench.expressivity.options import ExpressivityKeywords, ExpressivityOptions
from ntbench.expressivity.suites import SUITES
from tests.helpers.graphs import add_labels, build_graph_set

HEXAGON = nx.cycle_graph(6)
TWO_TRIANGLES = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))

# WL distinguishes these two graphs, but 0-NTs do not.
WL_ONLY_GRAPH6 = ("G?qvRg", "GCZVDg")
WL_ONLY_PAIR = [nx.from_graph6_bytes(text.encode()) for text in WL_ONLY_GRAPH6]


def measure_field(field, graphs, tests, **params):
    """Return one field of each test's result, by test name."""
    results = measure_expressivity(graphs, tests, set=params)["results"]
    return {name: result[field] for name, result in results.items()}


def count_distinguished(graphs, tests, **params):
    return measure_field("distinguished", graphs, tests, **params)


def count_by_category(suite_name, tests):
    return {name: list(counts.values()) for name, counts in measure_field("categories", suite_name, tests).items()}


@pytest.fixture
def pair_file():
    Path("pair.g6").write_text("\n".join(WL_ONLY_GRAPH6) + "\n")
    return "pair.g6"


def test_brec_has_known_counts_by_category(real_data):
    expected = {
        "wl": [0, 0, 0, 0, 0, 0, 0],
        "spd-wl": [16, 14, 0, 41, 12, 0, 0],
        "0-nt": [60, 49, 0, 87, 24, 0, 0],
        "1-nt": [60, 50, 0, 95, 25, 0, 0],
        "2-nt": [60, 50, 0, 97, 25, 0, 0],
    }
    assert count_by_category("brec", list(expected)) == expected


def test_graph8c_has_known_counts(real_data):
    pair_count = 61_788_286
    expected = {"wl": pair_count - 312, "0-nt": pair_count - 19, "1-nt": pair_count}
    assert count_distinguished("graph8c", list(expected)) == expected


def test_sr25_has_known_counts(real_data):
    expected = {"0-nt": 0, "1-nt": 0, "2-nt": 0, "3-wl": 0, "marked-2-nt": 105}
    assert count_distinguished("sr25", list(expected)) == expected


@pytest.mark.parametrize(
    ("depth", "expected"),
    [(2, {"0-nt": 0, "1-nt": 0}), (3, {"0-nt": 600, "1-nt": 0}), (4, {"0-nt": 600, "1-nt": 600})],
)
def test_exp_has_known_counts_by_depth(real_data, depth, expected):
    assert count_distinguished("exp", list(expected), depth=depth) == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("0-nt", [1, 2, 4, 7, 9, 10, 10, 10]), ("1-nt", [1, 1, 3, 5, 9, 10, 10, 10])]
)
def test_csl_has_known_class_counts_by_depth(name, expected):
    actual = [measure_field("classes", "csl", name, depth=depth)[name] for depth in range(1, 9)]
    assert actual == expected


def test_biconnectivity_suite_has_known_counts():
    expected = {
        "wl": [0, 0, 0, 0, 0],
        "spd-wl": [0, 0, 1, 1, 1],
        "0-nt": [0, 0, 1, 1, 1],
        "1-nt": [1, 0, 1, 1, 1],
        "rd-wl": [1, 1, 1, 1, 1],
    }
    assert count_by_category("biconnectivity", list(expected)) == expected


def test_biconnectivity_suite_has_cut_vertex_only_in_second_graph_of_each_pair():
    graphs = SUITES["biconnectivity"]().graphs
    union = nx.Graph(np.transpose(graphs.get_arcs()).tolist())
    subgraphs = [union.subgraph(graphs.get_graph_vertices([index])[0]) for index in range(len(graphs))]
    assert [nx.is_biconnected(subgraph) for subgraph in subgraphs] == [True, False] * 5


def test_paper_suite_has_known_counts():
    expected = {"wl": [0, 0, 1], "0-nt": [1, 1, 1], "1-nt": [1, 1, 1]}
    assert count_by_category("paper", list(expected)) == expected


def test_every_selects_every_nth_pair():
    output = measure_expressivity("biconnectivity", ["1-nt"], every=2)
    assert output["suite"] == "biconnectivity (1 in 2)"
    assert output["results"]["1-nt"]["categories"] == {"C9(1,4)": 1, "C9(2,2)": 1, "C10(4)": 1}


def test_0_nt_and_wl_are_incomparable():
    assert count_distinguished(WL_ONLY_PAIR, ["wl", "0-nt"]) == {"wl": 1, "0-nt": 0}
    assert count_distinguished([HEXAGON, TWO_TRIANGLES], ["wl", "0-nt"]) == {"wl": 0, "0-nt": 1}


@pytest.mark.parametrize("depth", [2, 3, 8])
def test_1_nt_does_not_refine_wl_on_vertices(depth):
    graphs = build_graph_set([add_labels(nx.cycle_graph(3)), add_labels(nx.path_graph(5))])
    triangle_vertex = 0
    path_center = 5
    pruned_trees = build_dag(graphs, k=1, depth=depth).roots
    unfolding_trees = build_dag(graphs, k="full", depth=3).roots
    assert pruned_trees[triangle_vertex] == pruned_trees[path_center]
    assert unfolding_trees[triangle_vertex] != unfolding_trees[path_center]


def test_featureless_vertices_do_not_get_degree_labels():
    # The degree sequences are equal. With degree labels, one round would reveal the neighbors' degrees, which differ.
    graphs = [nx.path_graph(5), nx.disjoint_union(nx.cycle_graph(3), nx.path_graph(2))]
    assert count_distinguished(graphs, ["wl"], depth=1) == {"wl": 0}
    assert count_distinguished(graphs, ["wl"], depth=2) == {"wl": 1}


def test_best_accuracy_assigns_majority_class_to_indistinguishable_graphs():
    graphs = [HEXAGON] * 3 + [TWO_TRIANGLES] * 2 + [nx.path_graph(2)] * 2
    targets = [0, 0, 1, 2, 2, 0, None]
    accuracies = measure_field("best_accuracy", build_graph_set(list(map(add_labels, graphs)), targets), ["wl", "0-nt"])
    assert accuracies["wl"]["stable"] == 3 / 6
    assert accuracies["0-nt"]["1"] == 3 / 6
    assert accuracies["0-nt"]["2"] == 5 / 6
    assert accuracies["0-nt"]["stable"] == 5 / 6


def test_degree_labels_can_raise_stable_best_accuracy_of_trees():
    first, second = WL_ONLY_PAIR
    graphs = from_networkx([first, first, second], [0, 0, 1])
    result = measure_expressivity(graphs, ["0-nt"], every=2)["results"]["0-nt"]
    assert result["best_accuracy"]["stable"] == 0.5
    assert result["best_accuracy_with_degrees"]["stable"] == 1


def test_separation_has_smallest_k_and_depth(pair_file):
    separation = measure_expressivity(pair_file)["separation"]
    assert separation["k"] == 1
    assert count_distinguished(pair_file, ["1-nt"], depth=separation["depth"] - 1) == {"1-nt": 0}
    assert count_distinguished(pair_file, ["1-nt"], depth=separation["depth"]) == {"1-nt": 1}


def test_draw_shows_edge_label_that_distinguishes_trees():
    graphs = [add_labels(nx.path_graph(3)) for _ in range(2)]
    nx.set_edge_attributes(graphs[1], {(0, 1): 1, (1, 0): 1}, "label")
    measure_expressivity(build_graph_set(graphs), draw="trees.svg")
    assert ">e1<" in Path("trees.svg").read_text()


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([HEXAGON, HEXAGON], {"draw": "trees.svg"}, "nothing to draw"),
        ([HEXAGON], {}, "has only one graph"),
        ("paper", {"epochs": 3}, "`epochs` applies only to trained models"),
        ("paper", {"directed": True}, "`directed` applies only to a dataset"),
    ],
)
def test_measure_expressivity_rejects_invalid_request(graphs, options, message):
    with pytest.raises(NtbenchError, match=message):
        measure_expressivity(graphs, **options)


def test_measure_expressivity_declares_every_option_as_typed_keyword():
    assert list(inspect.signature(measure_expressivity).parameters) == ["graphs", "tests", "options"]
    assert get_type_hints(measure_expressivity)["options"].__args__ == (ExpressivityKeywords,)
    assert get_type_hints(ExpressivityKeywords).keys() == ExpressivityOptions.model_fields.keys() - {"tests"}


def test_command_prints_json_and_draws_trees(run_cli, pair_file):
    arguments = ["--test", "nt", "--set", "k=0", "--draw", "trees.svg", "--json"]
    output = json.loads(run_cli("expressivity", pair_file, *arguments).out)
    assert output["pairs"] == 1
    assert output["results"]["nt"]["distinguished"] == 0
    assert output["separation"]["k"] == 1
    assert Path("trees.svg").read_text().count("1-NT of vertex") == 2


def test_command_prints_separation_of_single_pair(run_cli, pair_file):
    depth = measure_expressivity(pair_file)["separation"]["depth"]
    assert f"first distinguish the graphs at k=1, depth {depth}." in run_cli("expressivity", pair_file).out


def test_command_applies_closure_labels_to_tests_separation_and_drawing(run_cli, pair_file):
    output = run_cli("expressivity", pair_file, "--set", "closure_labels=true", "--draw", "trees.svg").out
    assert "k=0 closure_labels=true" in output
    assert "Trees with closure labels first distinguish the graphs at k=0" in output
    assert "Closure label" in Path("trees.svg").read_text()


def test_command_prints_best_accuracies_of_labeled_graphs(run_cli):
    assert "by depth" in run_cli("expressivity", "toy").out


def test_command_prints_categories_and_ignores_case_of_suite_name(run_cli):
    assert "C9(1,4) (1)" in run_cli("expressivity", "Biconnectivity").out


def test_command_rejects_draw_for_more_than_two_graphs(run_cli):
    error = run_cli("expressivity", "csl", "--draw", "trees.svg", status=2).err
    assert "--draw requires exactly two graphs" in error


def test_command_runs_exact_tests_without_importing_torch():
    script = (
        "import sys\n"
        "from ntbench.cli.app import app\n"
        "app(['expressivity', 'paper', '--test', 'wl'], standalone_mode=False)\n"
        "print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    assert "ntbench.workflows.expressivity" in module_names
    assert "torch" not in module_names
