"""Reducing salts, solvates and ions to their parent molecules."""

import numpy as np
import pytest
from rdkit import Chem

from ntbench import from_smiles, load_dataset
from ntbench.data.splitting.groups import find_groups
from ntbench.structure.duplicates import find_first_duplicates

TOSYLATE = "Cc1ccc(S(=O)(=O)[O-])cc1"
PAMOIC_ACID = "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O"
IBUPROFEN = "CC(C)Cc1ccc(C(C)C(=O)O)cc1"
ESTRONE_SULFATE = "CC12CCC3c4ccc(OS(=O)(=O)O)cc4CCC3C1CCC2=O"
METFORMIN = "CN(C)C(=N)NC(=N)N"


@pytest.mark.parametrize(
    ("parent", "forms"),
    [
        ("C1CCNCC1", ["C1CCNCC1.Cl", "[Cl-].C1CC[NH2+]CC1", f"C1CC[NH2+]CC1.{TOSYLATE}", "C1CC[NH2+]CC1"]),
        ("c1ccncc1", [f"{TOSYLATE}.c1cc[nH+]cc1"]),
        ("NC1CC1", ["NC1CC1.OS(=O)(=O)c1ccc2ccccc2c1", "NC1CC1.CCOC(C)=O.O", "NC1CC1.OC(=O)CC(O)(CC(=O)O)C(=O)O"]),
        (METFORMIN, [f"{METFORMIN}.{METFORMIN}.{PAMOIC_ACID}"]),
        (IBUPROFEN, [f"{IBUPROFEN}.NCCCC[C@H](N)C(=O)O", "CC(C)Cc1ccc(C(C)C(=O)[O-])cc1.[Na+].O.O"]),
        (ESTRONE_SULFATE, [f"{ESTRONE_SULFATE}.C1CNCCN1"]),
        ("CCCC(CCC)C(=O)O", ["CCCC(CCC)C(=O)O.NCCCCC(N)C(=O)O"]),
        ("CCCCCCCCCCCCOS(=O)(=O)O", ["CCCCCCCCCCCCOS(=O)(=O)[O-].OCC[NH+](CCO)CCO"]),
        ("C1CNCCN1", ["C1CNCCN1.OC(=O)CC(O)(CC(=O)O)C(=O)O", "C1CNCCN1.OC(=O)CC(O)C(=O)O"]),
        ("CC(=O)O", ["CC(=O)[O-].[Na+]", "CC(=O)O[Na]", "CC(=O)[O-].CC(=O)[O-].[Ca+2]"]),
        ("C[C@H](N)C(=O)O", ["C[C@H]([NH3+])C(=O)[O-]", "Cl.N[C@@H](C)C(O)=O"]),
        ("C/C=C/CN", ["Br.C/C=C/C[NH3+].[Br-]"]),
        ("C[N+](C)(C)CC(=O)O", ["C[N+](C)(C)CC(=O)[O-]", "C[N+](C)(C)CC(=O)O.[Cl-]"]),
    ],
)
def test_every_form_gives_the_graph_of_its_parent(parent, forms):
    dataset = from_smiles([parent, *forms])
    assert set(map(Chem.CanonSmiles, dataset.smiles)) == {Chem.CanonSmiles(parent)}
    assert not find_first_duplicates(dataset).any()


def test_molecules_without_another_parent_stay_as_written(capsys):
    smiles = ["OCC", "[O-][N+](=O)c1ccccc1", "C[N+](C)(C)C", "[Na+].[Cl-]", "[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1"]
    smiles += ["[Li+].[Li+].[O-]C([O-])=O", "CCN=[N+]=[N-]", "C[N+](C)(C)[O-]"]
    assert from_smiles(smiles).fingerprint == from_smiles(smiles, keep_fragments=True).fingerprint
    assert not capsys.readouterr().err


def test_from_smiles_reports_how_many_molecules_changed(capsys):
    from_smiles(["CCO", "CCN.Cl", "CC[NH3+]"])
    assert "2 of 3 molecules were reduced to their parent molecule, such as CCN.Cl to CCN." in capsys.readouterr().err


def test_keep_fragments_keeps_counter_ions():
    assert np.diff(from_smiles(["CCN.Cl", "CCN"], keep_fragments=True).graph_offsets).tolist() == [4, 3]


@pytest.mark.parametrize("keep_fragments", [False, True])
def test_scaffold_is_that_of_the_parent(keep_fragments):
    smiles = ["CC1CCNCC1", f"CCC1CC[NH2+]CC1.{TOSYLATE}", f"C[NH+]1CCCC1.{TOSYLATE}", "Cc1ccccc1"]
    dataset = from_smiles(smiles, [0.5, 1.5, 2.5, 3.5], keep_fragments=keep_fragments)
    assert find_groups(dataset).item_groups.tolist() == [0, 0, 1, 2]


def test_card_keeps_its_charges_and_scaffolds(real_data):
    dataset = load_dataset("BACE", target="pIC50")
    assert sum("+]" in smiles for smiles in dataset.smiles) > 800
    # As a user's table, the same molecules have fewer scaffolds, because the protonation states are merged.
    table = load_dataset(real_data / "molecules/bace.csv", target="pIC50", keep_fragments=True)
    assert table.fingerprint == dataset.fingerprint
    assert len(set(find_groups(table).item_groups)) < len(set(find_groups(dataset).item_groups))
