"""The interface to RDKit: parsing, atom and bond features, scaffolds, and Morgan fingerprints."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache, partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from ntbench.errors import NtbenchError, require_extra
from ntbench.utils.progress import ProgressBar
from ntbench.utils.resources import get_available_cores

with require_extra("chem", "Molecules"):
    from rdkit import Chem, rdBase
    from rdkit.Chem import rdCIPLabeler, rdFingerprintGenerator
    from rdkit.Chem.Scaffolds import MurckoScaffold

    from ntbench.data.graphs.parent_molecules import find_parent_smiles

MAX_SMILES_LENGTH = 5000
RDKIT_VERSION = rdBase.rdkitVersion

_BOND_COLUMN_COUNT = 5
_CHUNK_SIZE = 250  # molecules per job
_MIN_CHUNKS_PER_WORKER = 4  # with fewer, starting the process takes longer than it saves
_CIP_CODES = {descriptor: code for code, descriptor in enumerate("RSrsEZez", start=1)}  # 0 means no descriptor
_MAX_CIP_ITERATIONS = 1_250_000  # about one second, according to RDKit's documentation
_STEREO_CHARACTERS = "@/\\"
_INCHI_SKELETON_LENGTH = 14  # the first block of an InChIKey, which hashes the connectivity


class Molecule(NamedTuple):
    """The int16 features of a molecule's atoms and bonds.

    A row of `atoms` has the atomic number, CIP code (R or S), degree, formal charge, hydrogen count, radical electron
    count, hybridization, aromaticity and ring membership. A row of `bonds` has the two atom indices, the bond type,
    CIP code (E or Z) and conjugation.
    """

    atoms: np.ndarray  # [atom_count, 9]
    bonds: np.ndarray  # [bond_count, 5]
    smiles: str  # of the parent molecule, unless fragments are kept


class MoleculeKeys(NamedTuple):
    """The strings by which molecules are grouped into folds, one of each kind per molecule."""

    scaffolds: Sequence[str]  # the Bemis-Murcko scaffold as SMILES, which is empty for an acyclic molecule
    skeletons: Sequence[str]  # equal for salts, stereoisomers, charge states and most tautomers of a molecule


def parse_molecules(smiles: Sequence[str], *, keep_fragments: bool) -> list[Molecule | str]:
    """Return, for each SMILES, its `Molecule` or else the reason why it is invalid.

    Unless `keep_fragments` is set, the `Molecule` is the parent molecule.
    """
    return _map_in_parallel(partial(_featurize_smiles, keep_fragments=keep_fragments), smiles, "Reading molecules")


def parse_ogb_molecules(smiles: Sequence[str]) -> list[Molecule]:
    """Return the molecules as written, with the Open Graph Benchmark's chiral tags and bond stereo for CIP codes.

    None is skipped: a valence that RDKit now rejects is accepted, and any other invalid SMILES raises an NtbenchError.
    """
    return _map_in_parallel(_featurize_like_ogb, smiles, "Reading molecules")


def convert_molfiles(molfiles: Sequence[str]) -> list[str | None]:
    """Return the SMILES of each molfile, or None if it is malformed. Impossible chemistry gives an invalid SMILES."""
    return _map_in_parallel(_convert_molfile, molfiles, "Reading molfiles")


def is_smiles(text: str) -> bool:
    with rdBase.BlockLogs():
        return not isinstance(_try_parse_smiles(text), str)


@lru_cache(maxsize=1)
def compute_molecule_keys(smiles: tuple[str, ...], *, as_written: bool) -> MoleculeKeys:
    """Return the scaffold and skeleton of each SMILES. Raise an NtbenchError if one is invalid.

    Both are those of the parent molecule, unless `as_written` is set. The last result is cached, because grouping one
    dataset needs it several times.
    """
    compute_keys = partial(_compute_scaffold_and_skeleton, as_written=as_written)
    key_pairs = _map_in_parallel(compute_keys, smiles, "Finding scaffolds")
    scaffolds, skeletons = zip(*key_pairs, strict=True)
    return MoleculeKeys(scaffolds, skeletons)


def compute_morgan_counts(smiles: Sequence[str], radius: int, size: int) -> np.ndarray:
    """Return Morgan count fingerprints, as uint8 of shape [molecule_count, size]. Counts are clipped at 255."""
    generator = _get_morgan_generator(radius, size)
    counts = np.empty((len(smiles), size), np.uint8)
    max_count = np.iinfo(np.uint8).max
    with rdBase.BlockLogs():
        for index, text in enumerate(smiles):
            counts[index] = generator.GetCountFingerprintAsNumPy(_parse_smiles(text)).clip(max=max_count)
    return counts


@cache
def _get_morgan_generator(radius: int, size: int) -> rdFingerprintGenerator.FingerprintGenerator64:
    return rdFingerprintGenerator.GetMorganGenerator(radius=radius, fpSize=size)


def _map_in_parallel[T](function: Callable[[str], T], smiles: Sequence[str], progress_title: str) -> list[T]:
    """Apply `function` to each SMILES, in worker processes if there are enough molecules and cores."""
    chunks = list(batched(smiles, _CHUNK_SIZE))
    worker_count = min(get_available_cores(), len(chunks) // _MIN_CHUNKS_PER_WORKER)
    results: list[T] = []
    with ProgressBar(progress_title, len(smiles)) as progress_bar, ExitStack() as stack:
        map_chunks: Callable[..., Iterable[list[T]]] = map
        if worker_count > 1:
            from ntbench.utils.processes import open_process_pool

            pool = stack.enter_context(open_process_pool(worker_count, "RDKit crashed on one of these molecules."))
            map_chunks = pool.map
        for chunk_results in map_chunks(partial(_map_without_logs, function), chunks):
            results.extend(chunk_results)
            progress_bar.advance(len(chunk_results))
    return results


def _map_without_logs[T](function: Callable[[str], T], smiles: Sequence[str]) -> list[T]:
    with rdBase.BlockLogs():
        return [function(text) for text in smiles]


def _try_parse_smiles(text: str) -> Chem.Mol | str:
    """Return the RDKit molecule of `text`, or else the reason why it is invalid."""
    if not text:
        return "the SMILES is missing"
    if len(text) > MAX_SMILES_LENGTH:
        return f"the SMILES has {len(text):,} characters; the limit is {MAX_SMILES_LENGTH:,}"
    # RDKit would accept these: it takes the text after a space as a name, and strips other characters from the ends.
    # A space is valid only before a CXSMILES extension, which starts with "|".
    without_extension, _, _ = text.partition(" |")
    if not text.isascii() or not text.isprintable() or " " in without_extension:
        return f"{text!r:.60} is not a valid SMILES (it has a space, or a character that is not printable ASCII)"

    molecule = Chem.MolFromSmiles(text)
    if molecule is not None and molecule.GetNumAtoms() > 0:
        return molecule
    unsanitized = Chem.MolFromSmiles(text, sanitize=False)
    problems = Chem.DetectChemistryProblems(unsanitized) if unsanitized else ()
    detail = f" ({problems[0].Message().rstrip('.')})" if problems else ""
    return f"{text!r:.60} is not a valid SMILES{detail}"


def _parse_smiles(text: str) -> Chem.Mol:
    """Return the RDKit molecule of a SMILES that a dataset contains. Raise an NtbenchError if it is invalid."""
    result = _try_parse_smiles(text)
    if not isinstance(result, str):
        return result
    molecule = _parse_without_valence_check(text) if 0 < len(text) <= MAX_SMILES_LENGTH else None
    if molecule is None:
        raise NtbenchError(f"Cannot parse a molecule: {result}.")
    return molecule


def _parse_without_valence_check(text: str) -> Chem.Mol | None:
    """Return the molecule if its only problems are valences. Published datasets have some that RDKit once accepted."""
    molecule = Chem.MolFromSmiles(text, sanitize=False)
    if molecule is None:
        return None
    if {problem.GetType() for problem in Chem.DetectChemistryProblems(molecule)} != {"AtomValenceException"}:
        return None
    molecule.UpdatePropertyCache(strict=False)
    molecule = Chem.RemoveHs(molecule, sanitize=False)
    Chem.SanitizeMol(molecule, Chem.SanitizeFlags.SANITIZE_ALL ^ Chem.SanitizeFlags.SANITIZE_PROPERTIES)
    return molecule


def _convert_molfile(molfile: str) -> str | None:
    molecule = Chem.MolFromMolBlock(molfile) or Chem.MolFromMolBlock(molfile, sanitize=False)
    return None if molecule is None else Chem.MolToSmiles(molecule)


def _reduce_to_parent(text: str, molecule: Chem.Mol) -> tuple[str, Chem.Mol]:
    """Return the SMILES and the RDKit molecule of the parent of `molecule`, which was parsed from `text`.

    A changed molecule is parsed again, so that it has exactly the properties that its SMILES would give it. In the
    rare case that RDKit cannot parse the neutral form, the molecule stays as written.
    """
    parent_text = find_parent_smiles(text, molecule)
    parent = None if parent_text == text else Chem.MolFromSmiles(parent_text)
    return (text, molecule) if parent is None else (parent_text, parent)


def _featurize_smiles(text: str, *, keep_fragments: bool) -> Molecule | str:
    """Return the features of one molecule, or else the reason why they cannot be computed."""
    molecule = _try_parse_smiles(text)
    if isinstance(molecule, str):
        return molecule
    if not keep_fragments:
        text, molecule = _reduce_to_parent(text, molecule)
    # CIP labels are used because RDKit's chiral tags depend on the order in which the SMILES lists the atoms.
    has_stereo = any(character in text for character in _STEREO_CHARACTERS)
    if has_stereo:
        try:
            rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=_MAX_CIP_ITERATIONS)
        except RuntimeError:
            return f"the stereocenters of {text!r:.60} are too complex for CIP labeling"

    def get_cip_code(atom_or_bond: Chem.Atom | Chem.Bond) -> int:
        if has_stereo and atom_or_bond.HasProp("_CIPCode"):
            return _CIP_CODES.get(atom_or_bond.GetProp("_CIPCode"), 0)
        return 0

    return _featurize_molecule(molecule, text, get_cip_code, get_cip_code)


def _featurize_like_ogb(text: str) -> Molecule:
    return _featurize_molecule(_parse_smiles(text), text, Chem.Atom.GetChiralTag, Chem.Bond.GetStereo)


def _featurize_molecule(
    molecule: Chem.Mol,
    text: str,
    get_atom_stereo: Callable[[Chem.Atom], int],
    get_bond_stereo: Callable[[Chem.Bond], int],
) -> Molecule:
    atoms = [
        (
            atom.GetAtomicNum(),
            get_atom_stereo(atom),
            atom.GetTotalDegree(),
            atom.GetFormalCharge(),
            atom.GetTotalNumHs(),
            atom.GetNumRadicalElectrons(),
            atom.GetHybridization(),
            atom.GetIsAromatic(),
            atom.IsInRing(),
        )
        for atom in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    ]
    bonds = [
        (
            bond.GetBeginAtomIdx(),
            bond.GetEndAtomIdx(),
            bond.GetBondType(),
            get_bond_stereo(bond),
            bond.GetIsConjugated(),
        )
        for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    ]
    return Molecule(np.array(atoms, np.int16), np.array(bonds, np.int16).reshape(-1, _BOND_COLUMN_COUNT), text)


def _compute_scaffold_and_skeleton(text: str, *, as_written: bool) -> tuple[str, str]:
    """Return the scaffold and the InChI skeleton of the parent molecule's largest fragment.

    With `as_written`, the molecule is not reduced to its parent, and the scaffold includes all fragments.
    """
    molecule = _try_parse_smiles(text)
    if isinstance(molecule, str):
        # RDKit finds no parent for a molecule with an invalid valence, and its `GetScaffoldForMol` checks valences.
        molecule = _parse_smiles(text)
        return Chem.MolToSmiles(Chem.MurckoDecompose(molecule), isomericSmiles=False), Chem.MolToSmiles(molecule)
    if not as_written:
        text, molecule = _reduce_to_parent(text, molecule)
    Chem.RemoveStereochemistry(molecule)
    largest_fragment = molecule
    if "." in text:
        fragments = Chem.GetMolFrags(molecule, asMols=True, sanitizeFrags=not as_written)
        # The canonical SMILES breaks ties, so the choice does not depend on the order of the fragments.
        largest_fragment = max(
            fragments, key=lambda fragment: (fragment.GetNumHeavyAtoms(), Chem.MolToSmiles(fragment))
        )
    scaffold_molecule = MurckoScaffold.GetScaffoldForMol(molecule if as_written else largest_fragment)
    scaffold = Chem.MolToSmiles(scaffold_molecule, isomericSmiles=False)
    # The InChIKey is empty for a molecule that InChI cannot represent.
    skeleton = Chem.MolToInchiKey(largest_fragment)[:_INCHI_SKELETON_LENGTH] or Chem.MolToSmiles(largest_fragment)
    return scaffold, skeleton
