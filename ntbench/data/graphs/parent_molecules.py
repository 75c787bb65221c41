"""Reducing a salt, solvate or ion to its parent molecule. Only `molecules`, which checks for RDKit, imports it."""

import re
from enum import IntEnum, auto
from functools import cache

from rdkit import Chem
from rdkit.Chem.MolStandardize import rdMolStandardize

_DOT_OR_CHARGE = re.compile(r"\.|\+|-[-\d:]*\]")
_SALT_METAL = re.compile(r"\[\d*(Li|Na|K|Rb|Cs|Mg|Ca|Sr|Ba)")  # Some SMILES write its ionic bond as a covalent one.
_MAX_SALT_FORMER_ATOMS = 20  # stearic acid; a larger acid, such as estrone sulfate, is more likely the parent
_MAX_SMALL_ACID_ATOMS = 9  # malic acid; a larger acid, such as valproic acid, is the parent of its lysine salt

# The metals that `_SALT_METAL` does not match.
_COMPLEX_METAL_NUMBERS = (4, 13, *range(21, 32), *range(39, 51), *range(57, 85), *range(89, 104))
_COMPLEX_METAL = Chem.MolFromSmarts(f"[{','.join(f'#{number}' for number in _COMPLEX_METAL_NUMBERS)}]")
_ORGANIC_CARBON = Chem.MolFromSmarts("[#6;!$(C(=O)([OD1])[OD1])]")  # any carbon but that of a carbonate
_SULFONIC_ACID = Chem.MolFromSmarts("S(=O)(=O)[OH]")
_CARBOXYLIC_ACID = Chem.MolFromSmarts("C(=O)[OH]")
_NON_NITRO_NITROGEN = Chem.MolFromSmarts("[#7;!$([N+](=O)[O-])]")
_RING_ATOM = Chem.MolFromSmarts("[R]")

# The common counter-ions that `_is_salt_former_acid` misses or that exceed `_MAX_SMALL_ACID_ATOMS`, in neutral form.
_ACID_SMILES = {
    "adipic acid": "OC(=O)CCCCC(=O)O",
    "ascorbic acid": "OCC(O)C1OC(=O)C(O)=C1O",
    "aspartic acid": "NC(CC(=O)O)C(=O)O",
    "benzenesulfonic acid": "OS(=O)(=O)c1ccccc1",
    "benzoic acid": "OC(=O)c1ccccc1",
    "bistriflimide": "FC(F)(F)S(=O)(=O)NS(=O)(=O)C(F)(F)F",
    "8-chlorotheophylline": "Cn1c(=O)c2[nH]c(Cl)nc2n(C)c1=O",
    "citric acid": "OC(=O)CC(O)(CC(=O)O)C(=O)O",
    "cyclamic acid": "OS(=O)(=O)NC1CCCCC1",
    "dibenzoyltartaric acid": "OC(=O)C(OC(=O)c1ccccc1)C(OC(=O)c1ccccc1)C(=O)O",
    "gentisic acid": "OC(=O)c1cc(O)ccc1O",
    "glucuronic acid": "OC1OC(C(=O)O)C(O)C(O)C1O",
    "glutamic acid": "NC(CCC(=O)O)C(=O)O",
    "hippuric acid": "OC(=O)CNC(=O)c1ccccc1",
    "lactobionic acid": "OCC(O)C(OC1OC(CO)C(O)C(O)C1O)C(O)C(O)C(=O)O",
    "mandelic acid": "OC(=O)C(O)c1ccccc1",
    "orotic acid": "OC(=O)c1cc(=O)[nH]c(=O)[nH]1",
    "pamoic acid": "OC(=O)c1cc2ccccc2c(Cc2c(O)c(C(=O)O)cc3ccccc23)c1O",
    "picric acid": "Oc1c([N+](=O)[O-])cc([N+](=O)[O-])cc1[N+](=O)[O-]",
    "saccharin": "O=C1NS(=O)(=O)c2ccccc12",
    "salicylic acid": "OC(=O)c1ccccc1O",
    "tartaric acid": "OC(=O)C(O)C(O)C(=O)O",
    "tetraphenylborate": "c1ccccc1[B-](c1ccccc1)(c1ccccc1)c1ccccc1",
    "toluenesulfonic acid": "Cc1ccc(S(=O)(=O)O)cc1",
    "xinafoic acid": "OC(=O)c1ccc2ccccc2c1O",
}
_BASE_SMILES = {
    "arginine": "NC(=N)NCCCC(N)C(=O)O",
    "benzathine": "c1ccccc1CNCCNCc1ccccc1",
    "tert-butylamine": "CC(C)(C)N",
    "choline": "C[N+](C)(C)CCO",
    "cyclohexylamine": "NC1CCCCC1",
    "dicyclohexylamine": "C1CCCCC1NC1CCCCC1",
    "diethanolamine": "OCCNCCO",
    "diethylamine": "CCNCC",
    "dimethylamine": "CNC",
    "epolamine": "OCCN1CCCC1",
    "ethanolamine": "NCCO",
    "ethylenediamine": "NCCN",
    "lysine": "NCCCCC(N)C(=O)O",
    "meglumine": "CNCC(O)C(O)C(O)C(O)CO",
    "methylamine": "CN",
    "piperazine": "C1CNCCN1",
    "pyridine": "c1ccncc1",
    "tetrabutylammonium": "CCCC[N+](CCCC)(CCCC)CCCC",
    "triethanolamine": "OCCN(CCO)CCO",
    "triethylamine": "CCN(CC)CC",
    "tromethamine": "NC(CO)(CO)CO",
}


class _FragmentRank(IntEnum):
    """The kinds of fragments. The parent molecule is the largest fragment of the highest rank."""

    INORGANIC = auto()
    SOLVENT = auto()
    SALT_FORMER_ACID = auto()
    SALT_FORMER_BASE = auto()
    LARGE_ACID = auto()
    OTHER = auto()


def find_parent_smiles(text: str, molecule: Chem.Mol) -> str:
    """Return the SMILES of the neutral parent of `molecule`, which was parsed from `text`.

    Return `text` itself if the molecule is its own parent. So are metal complexes and inorganic compounds, whose ions
    are what distinguishes them.
    """
    has_salt_metal = _SALT_METAL.search(text)
    if not has_salt_metal and not _DOT_OR_CHARGE.search(text):
        return text
    if molecule.HasSubstructMatch(_COMPLEX_METAL) or not molecule.HasSubstructMatch(_ORGANIC_CARBON):
        return text
    salt = _get_metal_disconnector().Disconnect(molecule) if has_salt_metal else molecule
    ions = Chem.GetMolFrags(salt, asMols=True, sanitizeFrags=False)
    fragments = [_get_uncharger().uncharge(ion) for ion in ions]
    parent = max(fragments, key=_get_sort_key) if len(fragments) > 1 else fragments[0]
    # The atoms keep their order, so a salt gets the same arrays as its base if that is written alike.
    parent_text = Chem.MolToSmiles(parent, canonical=False)
    return text if parent_text == Chem.MolToSmiles(molecule, canonical=False) else parent_text


def _get_sort_key(fragment: Chem.Mol) -> tuple[_FragmentRank, int, str]:
    """Order by rank and size. The canonical SMILES breaks ties independently of the order of the fragments."""
    return _rank_fragment(fragment), fragment.GetNumHeavyAtoms(), Chem.MolToSmiles(fragment)


def _rank_fragment(fragment: Chem.Mol) -> _FragmentRank:
    if not fragment.HasSubstructMatch(_ORGANIC_CARBON):
        return _FragmentRank.INORGANIC
    listed_rank = _get_listed_ranks().get(Chem.MolToSmiles(fragment, isomericSmiles=False))
    if listed_rank:
        return listed_rank
    if _is_salt_former_acid(fragment):
        is_small = fragment.GetNumHeavyAtoms() <= _MAX_SMALL_ACID_ATOMS
        return _FragmentRank.SALT_FORMER_ACID if is_small else _FragmentRank.LARGE_ACID
    if _get_solvent_remover().remove(fragment).GetNumAtoms() == 0:
        return _FragmentRank.SOLVENT
    return _FragmentRank.OTHER


def _is_salt_former_acid(fragment: Chem.Mol) -> bool:
    """Return whether `fragment` is a sulfonic or acyclic carboxylic acid, with nitrogen only in nitro groups.

    These include tosylate, napsylate, lauryl sulfate, citrate, maleate and stearate.
    """
    if fragment.GetNumHeavyAtoms() > _MAX_SALT_FORMER_ATOMS or fragment.HasSubstructMatch(_NON_NITRO_NITROGEN):
        return False
    if fragment.HasSubstructMatch(_SULFONIC_ACID):
        return True
    Chem.FastFindRings(fragment)
    return fragment.HasSubstructMatch(_CARBOXYLIC_ACID) and not fragment.HasSubstructMatch(_RING_ATOM)


@cache
def _get_listed_ranks() -> dict[str, _FragmentRank]:
    """Return the rank of each listed counter-ion, by canonical SMILES."""
    acid_ranks = dict.fromkeys(map(Chem.CanonSmiles, _ACID_SMILES.values()), _FragmentRank.SALT_FORMER_ACID)
    base_ranks = dict.fromkeys(map(Chem.CanonSmiles, _BASE_SMILES.values()), _FragmentRank.SALT_FORMER_BASE)
    return acid_ranks | base_ranks


@cache
def _get_metal_disconnector() -> rdMolStandardize.MetalDisconnector:
    return rdMolStandardize.MetalDisconnector()


@cache
def _get_uncharger() -> rdMolStandardize.Uncharger:
    # With `force`, an acid is protonated even beside a permanent cation, so a betaine equals its hydrochloride.
    return rdMolStandardize.Uncharger(force=True, protonationOnly=True)


@cache
def _get_solvent_remover() -> rdMolStandardize.FragmentRemover:
    return rdMolStandardize.FragmentRemover(leave_last=False)
