"""The roles of the columns of SMILES tables and SD files, and the reader for SD files."""

import gzip
from pathlib import Path

import pytest
from rdkit import Chem
from rdkit.Chem import AllChem

from ntbench import NtbenchError, load_dataset
from tests.helpers.file_variants import write_files

MOLECULES = {"ethylamine": "CCN.Cl", "alanine": "C[C@H](N)C(=O)O", "butene": "C/C=C\\C", "pyrrole": "c1cc[nH]c1"}
PARENTS = ["CCN", "C[C@H](N)C(=O)O", "C/C=C\\C", "c1cc[nH]c1"]
TARGETS = [1.5, -0.25, 2.0, 3.75]


def load_text(file_name, text, **options):
    Path(file_name).write_bytes(text.encode())
    return load_dataset(file_name, **options)


def format_sdf(*, titles=True, v3000=False, conformers=False):
    """Return `MOLECULES` as RDKit writes them, with the field `logs`."""
    records = []
    for (title, smiles), target in zip(MOLECULES.items(), TARGETS, strict=True):
        molecule = Chem.MolFromSmiles(smiles)
        if conformers:
            molecule = Chem.AddHs(molecule)
            AllChem.EmbedMolecule(molecule, randomSeed=0)
        molecule.SetProp("_Name", title if titles else "")
        molecule.SetProp("logs", str(target))
        records.append(Chem.SDWriter.GetText(molecule, force_v3000=v3000))
    return "".join(records)


SDF_VARIANTS = {
    "plain": format_sdf,
    "untitled": lambda: format_sdf(titles=False),
    "V3000": lambda: format_sdf(v3000=True),
    "3D with hydrogens": lambda: format_sdf(conformers=True),
    "CRLF": lambda: format_sdf().replace("\n", "\r\n"),
    "blank lines between records": lambda: format_sdf().replace("$$$$\n", "$$$$\n\n"),
    "stripped": lambda: format_sdf(titles=False).strip().removesuffix("$$$$"),
    "SMILES field": lambda: format_sdf().replace("$$$$", "> <SMILES>\nC\n\n$$$$"),
}


@pytest.mark.parametrize("variant", SDF_VARIANTS)
def test_sdf_gives_parent_molecules_and_targets(variant):
    dataset = load_text("toy.sdf", SDF_VARIANTS[variant]())
    assert list(map(Chem.CanonSmiles, dataset.smiles)) == list(map(Chem.CanonSmiles, PARENTS))
    assert dataset.targets[:, 0].tolist() == TARGETS


def test_compressed_sdf_has_titles_as_ids():
    Path("toy.sdf.gz").write_bytes(gzip.compress(format_sdf().encode()))
    assert load_dataset("toy.sdf.gz").provenance.graph_ids.tolist() == list(MOLECULES)


def test_sdf_without_fields_or_titles_loads():
    text = f"{Chem.MolToMolBlock(Chem.MolFromSmiles('CCO'))}$$$$\n" * 2
    assert load_text("toy.sdf", text, target=[]).smiles == ("CCO", "CCO")


def test_sdf_keeps_fields_and_line_of_malformed_record():
    valid_text = format_sdf()
    text = f"{valid_text}broken\n\n\nnonsense\nM  END\n> <logs>\n9\n\n$$$$\n"
    provenance = load_text("toy.sdf", text, target=[]).provenance
    assert provenance.problems == (f"toy.sdf, line {len(valid_text.splitlines()) + 1}: the molfile is malformed.",)
    assert provenance.skipped[0].id == "broken"
    assert provenance.input_tables["graph"]["logs"][-1] == "9"


def test_sdf_beside_table_is_not_chosen_silently():
    write_files("assay", {"a.sdf": format_sdf(), "README.txt": "An assay."})
    assert len(load_dataset("assay")) == len(MOLECULES)
    Path("assay/b.csv").write_text("smiles,y\nCCO,0.5\n")
    with pytest.raises(NtbenchError, match=r"both a\.sdf and b\.csv"):
        load_dataset("assay")


def test_sdf_without_record_delimiter_is_rejected():
    with pytest.raises(NtbenchError, match="line 1: this record has two molfiles"):
        load_text("toy.sdf", format_sdf().replace("$$$$\n", "", 1))


@pytest.mark.parametrize("categories", ["A B C", "I II III", "N N Y", "CN NO CO"])
def test_categories_are_not_taken_for_smiles(categories):
    rows = list(zip(categories.split(), ["CCO", "c1ccccc1", "CCCN"], [1.5, 2.5, 3.5], strict=True))
    text = "Series,Drug,y\n" + "".join(f"{series},{smiles},{y}\n" for series, smiles, y in rows)
    assert load_text("toy.csv", text).smiles == ("CCO", "c1ccccc1", "CCCN")
    with pytest.raises(NtbenchError, match="has no column of SMILES"):
        load_text("toy.csv", "Series,y\n" + "".join(f"{series},{y}\n" for series, _, y in rows))


def test_empty_column_is_not_a_target_candidate():
    assert load_text("toy.csv", "smiles,notes,logs\nCC,,1.5\nCO,,2.5\n").task.columns == ("logs",)


def test_split_column_is_not_a_target_candidate():
    text = "smiles,set,logs\nCC,train,1.5\nCO,test,2.5\n"
    assert load_text("toy.csv", text, split_column="none").task.columns == ("logs",)


def test_only_text_column_is_the_target_and_not_the_id():
    assert load_text("toy.csv", "smiles,outcome\nCC,weak\nCO,strong\nCN,weak\n").classes == ("strong", "weak")


@pytest.mark.parametrize(
    ("file_name", "text", "expected"),
    [
        ("a.smi", "CCO ethanol\nCCC\nCC(=O)O acetic acid\n", ["ethanol", "", "acetic acid"]),
        ("a.smi", "CCC\nCCO\tethanol\nCCN\t007\nCO\tmethanol\n", ["", "ethanol", "007", "methanol"]),
        ("a.smi", "CCO\nCCC\nCCN ethylamine\nCO\n", ["", "", "ethylamine", ""]),
        ("a.smi", "CCO 702\nCCN\nCCC 6334\n", ["702", "", "6334"]),
        ("a.csv", "Sample,smiles\nS1,CC\nS2,CO\nS1,CN\n", ["S1", "S2", "S1"]),
    ],
)
def test_ids_survive_gaps_and_repeats(file_name, text, expected):
    assert load_text(file_name, text, target=[]).provenance.graph_ids.tolist() == expected


def test_decimal_mark_applies_to_smiles_tables():
    dataset = load_text("toy.csv", "smiles;y\nCC;1,200\nCO;850\n", decimal_mark="point", task="regression")
    assert dataset.targets[:, 0].tolist() == [1200, 850]
