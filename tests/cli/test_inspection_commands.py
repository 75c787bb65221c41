"""`ntbench trees`, `ntbench datasets` and `ntbench models`."""

import json


def test_trees_json_has_dag_size(run_cli):
    result = json.loads(run_cli("trees", "csl", "--depth", "3", "--k", "full", "--json").out)
    assert result["graphs"] == 150
    assert result["nodes"] == 4
    assert result["edges"] == 12


def test_trees_prints_dag_size(run_cli):
    assert "24,600" in run_cli("trees", "CSL", "--depth", "3", "--k", "3", "--merge", "vertex").out


def test_trees_builds_closure_labels(run_cli):
    result = json.loads(run_cli("trees", "csl", "--depth", "1", "--closure-labels", "--json").out)
    assert result["closure_labels"] is True
    # Skip length 2 gives triangles, so leaves with 1 and 2 adjacent siblings. The other graphs have none.
    assert result["nodes"] == 3 + 2


def test_datasets_describes_one_dataset(run_cli):
    description = json.loads(run_cli("datasets", "CSL", "--json").out)
    expected = {"graphs": 150, "vertices": 6150, "edges": 12300, "classes": 10}
    assert {key: description[key] for key in expected} == expected
    assert "source: degrees" in run_cli("datasets", "CSL").out


def test_datasets_lists_catalog(run_cli):
    table = run_cli("datasets").out
    assert "MUTAG-cleaned" in table
    assert table.count("MoleculeACE") == 1
    assert "CHEMBL" not in table
    names = [entry["name"] for entry in json.loads(run_cli("datasets", "--json").out)]
    assert {"MUTAG", "ZINC", "CHEMBL204_Ki"} < set(names)


def test_datasets_lists_members_of_suite(run_cli):
    assert run_cli("datasets", "moleculeace").out.count("\nCHEMBL") == 30
    assert len(json.loads(run_cli("datasets", "MoleculeACE", "--json").out)) == 30


def test_models_lists_baselines_and_citations(run_cli):
    models = json.loads(run_cli("models", "--json").out)
    baselines = {model["name"]: model["baseline"] for model in models}
    expected = {"dag-mlp": "gin", "gin": None, "nt-oa": "wl-oa", "spn": "gin"}
    assert {name: baselines[name] for name in expected} == expected
    assert models[1]["citation"] in run_cli("models").out
