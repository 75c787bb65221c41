"""The reader for SMILES tables, and `from_smiles`."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

import ntbench
from ntbench import NtbenchError, from_smiles, load_dataset
from ntbench.data.graphs import molecules
from ntbench.data.splitting.partition import make_partition
from ntbench.structure.duplicates import find_first_duplicates
from tests.helpers.dataset_contents import list_arcs, list_feature_rows, list_folds
from tests.helpers.file_variants import TABLE_VARIANTS, load_mutants, write_files, zip_like_macos

TABLE = """name,smiles,weight,logs
ethanol,CCO,46.07,1.1
benzene,c1ccccc1,78.11,-1.64
salt,[Na+].[Cl-],58.44,0.75
alanine,C[C@H](N)C(=O)O,89.09,0.25
butene,C/C=C/C,56.11,-1.94
"""
TABLE_ROWS = [line.split(",") for line in TABLE.splitlines()]
RING_SMILES = [f"C1{'C' * size}C1{side_chain}" for size in range(1, 13) for side_chain in ("", "O", "CN")]


def load_table(text=TABLE, target="logs", **options):
    Path("toy.csv").write_bytes(text.encode())
    return load_dataset("toy.csv", target=target, **options)


def write_workbook(path):
    """Write `TABLE` below a title, with its numbers as numeric cells."""
    workbook = openpyxl.Workbook()
    for row in [["Solubility"], [], *TABLE_ROWS]:
        workbook.active.append([float(cell) if re.fullmatch(r"[-\d.]+", cell) else cell for cell in row])
    workbook.save(path)
    return Path(path)


@pytest.fixture
def reference(sandbox):
    return load_table()


def test_reader_builds_graphs_of_atoms_and_bonds(reference):
    assert np.diff(reference.graph_offsets).tolist() == [3, 6, 2, 6, 4]
    assert reference.num_edges == 16
    assert not reference.directed
    assert list_arcs(reference)[:4] == [(0, 1), (1, 0), (1, 2), (2, 1)]
    atomic_numbers = [row[0] for row in list_feature_rows(reference.vertex_features)]
    assert atomic_numbers[:11] == [6, 6, 8, 6, 6, 6, 6, 6, 6, 11, 17]


def test_reader_loads_targets_and_ids(reference):
    assert reference.task.kind == "regression"
    assert reference.task.metric == "rmse"
    assert reference.targets[:, 0].tolist() == [1.1, -1.64, 0.75, 0.25, -1.94]
    assert reference.provenance.graph_ids.tolist() == ["ethanol", "benzene", "salt", "alanine", "butene"]


def test_reader_ignores_other_columns(reference):
    assert load_table(TABLE.replace("46.07", "heavy")).fingerprint == reference.fingerprint


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_reader_accepts_variant(reference, variant):
    actual = load_table(TABLE_VARIANTS[variant](TABLE))
    assert actual.fingerprint == reference.fingerprint
    assert actual.provenance.problems == ()


def test_reader_accepts_excel_file(reference):
    assert load_dataset(write_workbook("toy.xlsx"), target="logs").fingerprint == reference.fingerprint


def test_reader_rejects_truncated_excel_file():
    path = write_workbook("toy.xlsx")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(NtbenchError, match=r"toy\.xlsx is not a valid Excel file"):
        load_dataset(path)


def test_reader_accepts_archive(reference):
    archive = zip_like_macos(write_files("toy", {"toy.csv": TABLE}))
    assert load_dataset(archive, target="logs").fingerprint == reference.fingerprint


def test_reader_accepts_smi_file_without_header(reference):
    Path("toy.smi").write_text("".join(f"{smiles} {target}\n" for _, smiles, _, target in TABLE_ROWS[1:]))
    assert load_dataset("toy.smi").fingerprint == reference.fingerprint


def test_reader_skips_and_locates_unusable_rows(reference, capsys):
    unusable_rows = 'a,C1CC,1,2\n\n"two\nlines",CCN,1,failed\nb,CCCl,1,\nc,,1,3\nd,C(C)(C)(C)(C)C,1,4\ne,CC O,1,5\n'
    expected_prefixes = [
        "line 7: 'C1CC' is not a valid SMILES.",
        "line 9: 'failed' in 'logs' is not a number.",
        "line 11: the target is missing.",
        "line 12: the SMILES is missing.",
        "line 13: 'C(C)(C)(C)(C)C' is not a valid SMILES (Explicit valence",
        "line 14: 'CC O' is not a valid SMILES (it has a space",
    ]
    dataset = load_table(TABLE + unusable_rows)
    notices = capsys.readouterr().err
    assert dataset.fingerprint == reference.fingerprint
    for problem, prefix in zip(ntbench.describe(dataset)["problems"], expected_prefixes, strict=True):
        assert problem.startswith(f"toy.csv, {prefix}")
        assert problem in notices


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE, {"target": "log"}, "has no column 'log'. Did you mean 'logs'?"),
        (TABLE, {"inputs": ["weight"]}, "'weight' belongs to whole graphs, so it cannot be a feature"),
        ("a,b,y\nCC,CCO,1\nCCN,CCC,0\n", {"target": "y"}, "SMILES in 'a' and 'b'. Choose one with --smiles"),
        ("a,y\nfoo,1\nbar,0\n", {"target": "y"}, "has no column of SMILES"),
        ("smiles,logs\nCC,~100\nCCC,~100\nCCO,4.5\n", {}, "line 2: '~100' is not a number, nor are most values"),
        ("smiles,logs\nCC,1.5\nCCC,1,5\n", {}, "line 3: 3 cells, but the table has 2 columns"),
        ('smiles,logs\nCC,1.5\n"CCC,2\nCO,1\n', {}, "line 3: a quotation mark is stray or never closed"),
        ("smiles;logs\nCC;1,5\nCCC;2,5\nCO;0.5\n", {}, "line 4: '0.5' has a different decimal mark than '1,5'"),
        ("smiles;logs\nCC;1.200\nCCC;850\n", {}, "line 2: '1.200' could have a decimal mark or a thousands separator"),
        ('smiles,logs\nCC,"1,200"\nCCC,850\n', {}, "line 2: '1,200' could have"),
        ("smiles,logs\nCC,(1.5)\nCCC,(2.5)\n", {}, "line 2: '(1.5)' is not a number"),
        ('smiles,logs\nCC,1.234\nCCC,"3,5"\nCO,7.301\n', {}, "line 2: '1.234' could have"),
        ("smiles\tx\tlogs\nCC\t1,5\t850\nCCC\t2\t1.200\n", {}, "line 3: '1.200' could have"),
        (
            "smiles,logs\n" + "".join(f"CC,{index}.5\nCO,failed\nCN,failed\n" for index in range(9)),
            {},
            "'failed' is not a number",
        ),
        ("smiles,logs\n", {}, "contains no data rows"),
    ],
)
def test_reader_explains_invalid_or_ambiguous_table(text, options, message):
    with pytest.raises(NtbenchError, match=re.escape(message)):
        load_table(text, **options)


@pytest.mark.parametrize(
    ("file_name", "text", "graph_ids", "skipped_rows"),
    [
        ("a.smi", "C1CC\nCCO\nCCC\n", [1, 2], [0]),
        ("a.smi", "CC(=O)O acetic acid\nClCCCl 1,2-dichloroethane\n", ["acetic acid", "1,2-dichloroethane"], []),
        ("a.csv", "ethanol,CCO\npropane,CCC\n", ["ethanol", "propane"], []),
        ("a.csv", "Assay results,2024\nStructure,BBB\nfoo,1\nCCO,0\nCCC,1\n", [1, 2], [0]),
    ],
)
def test_reader_keeps_every_row_without_known_header(file_name, text, graph_ids, skipped_rows):
    provenance = load_dataset(write_files("toy", {file_name: text}), target=[]).provenance
    assert provenance.graph_ids.tolist() == graph_ids
    assert [row.position for row in provenance.skipped] == skipped_rows


@pytest.mark.parametrize("task", [None, "binary", "multi-class"])
def test_text_among_numeric_classes_is_skipped(task):
    dataset = load_table("smiles,logs\nC,0\nCC,1\nCCC,ND\nCO,1\nCN,>10000\nCF,0\n", task=task)
    assert dataset.classes == ("0", "1")
    assert len(dataset.provenance.problems) == 2


@pytest.mark.parametrize("text", ["smiles;logs\nCC;1.200\nCO;12.000,5\n", 'smiles,logs\nCC,"1,200"\nCO,"12,000.5"\n'])
def test_reader_accepts_unambiguous_thousands_separators(text):
    assert load_table(text).targets.tolist() == [[1200], [12000.5]]


def test_train_lists_columns_if_target_is_ambiguous():
    dataset = load_table(target=None)
    with pytest.raises(NtbenchError, match=r"Name it with --target\. The columns are 'name', 'weight', 'logs'"):
        ntbench.train(dataset)


def test_reader_uses_only_remaining_column_as_target():
    assert load_table("ID,Structure,active\nm1,CC,1\nm2,CCO,0\n", target=None).task.metric == "roc_auc"


def test_mutated_table_loads_or_is_rejected():
    load_mutants(write_files("toy", {"toy.csv": TABLE}), 60, target="logs")


def test_features_depend_on_stereochemistry_but_not_on_notation():
    smiles = ["C[C@H](N)C(=O)O", "N[C@@H](C)C(O)=O", "C[C@@H](N)C(=O)O", "C/C=C/C", "C(\\C)=C/C", "C/C=C\\C"]
    canonical_smiles = [Chem.CanonSmiles(text) for text in smiles]
    expected = [canonical_smiles.index(text) for text in canonical_smiles]
    assert expected == [0, 0, 2, 3, 3, 5]
    assert find_first_duplicates(from_smiles(smiles)).tolist() == expected


@pytest.mark.parametrize("groups", [None, "molecule", np.arange(len(RING_SMILES) + 6) // 2])
def test_forms_of_one_molecule_stay_in_one_subset(groups):
    # In another notation, as a salt, and protonated, which changes the scaffold.
    piperidines = ["C1CCNCC1", "N1CCCCC1", "C1CCNCC1.Cl", "C1CC[NH2+]CC1"]
    enantiomers = ["C[C@H](N)c1ccccc1", "C[C@@H](N)c1ccccc1"]
    forms = piperidines + enantiomers
    smiles = [*forms[::2], *RING_SMILES, *forms[1::2]]
    dataset = from_smiles(smiles, np.arange(len(smiles)) / 7, groups=groups)
    for seed in range(5):
        for subsets in list_folds(make_partition(dataset, None, 4, 10, seed).folds):
            for subset in subsets:
                assert len({smiles.index(text) in subset for text in piperidines}) == 1
                assert len({smiles.index(text) in subset for text in enantiomers}) == 1


def test_molecules_without_rings_are_split_evenly():
    alkanes = from_smiles(["C" * size for size in range(1, 31)], np.arange(30) / 7)
    folds = make_partition(alkanes, None, 3, 10, 0).folds
    assert [len(fold.test) for fold in folds] == [10, 10, 10]


def test_parallel_parsing_matches_serial_parsing(monkeypatch):
    smiles = [*RING_SMILES, "invalid"]
    expected = from_smiles(smiles)
    monkeypatch.setattr(molecules, "get_available_cores", lambda: 2)
    monkeypatch.setattr(molecules, "_CHUNK_SIZE", 3)
    actual = from_smiles(smiles)
    assert actual.fingerprint == expected.fingerprint
    assert actual.provenance.problems == expected.provenance.problems


def test_bace_matches_ogb_and_has_stratified_scaffold_folds(real_data):
    actual = load_dataset("BACE")
    expected = load_dataset(real_data / "molecules/ogbg_molbace")
    assert list_arcs(actual) == list_arcs(expected)
    assert actual.targets.tolist() == expected.targets.tolist()

    # The two encodings differ, so check that OGB's value determines ours. Its column 1, chirality, depends on the
    # order of the atoms.
    actual_features = actual.vertex_features.categories[actual.vertex_features.labels]
    expected_features = expected.vertex_features.categories[expected.vertex_features.labels]
    for column in (0, 2, 3, 4, 5, 6, 7, 8):
        expected_values = expected_features[:, column].tolist()
        value_pairs = set(zip(actual_features[:, column].tolist(), expected_values, strict=True))
        assert len(value_pairs) == len(set(expected_values))

    scaffolds = np.array([MurckoScaffoldSmiles(smiles) for smiles in actual.smiles])
    folds = list_folds(make_partition(actual, None, None, 10, 0).folds)
    assert sorted(index for _, _, test in folds for index in test) == list(range(1513))
    for train, validation, test in folds:
        assert sum(len(set(scaffolds[subset])) for subset in (train, validation, test)) == len(set(scaffolds))
        assert actual.targets[test].mean() == pytest.approx(actual.targets.mean(), abs=0.02)
