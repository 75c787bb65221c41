"""SMILES as graphs with the atom and bond features of the Open Graph Benchmark, cached because RDKit is slow."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np

from ntbench.data.catalog.download import get_user_cache_directory
from ntbench.data.converters.smiles import MoleculeArrays
from ntbench.data.schema.options import LoadOptions
from ntbench.data.tables.file_source import DECOMPRESSION_ERRORS
from ntbench.errors import NtbenchError
from ntbench.utils.files import write_atomic
from ntbench.version import VERSION


def load_ogb_molecules(smiles: Sequence[str], options: LoadOptions) -> MoleculeArrays:
    """Return the result of `parse_ogb_molecules`, from the cache if it has a readable copy."""
    from ntbench.data.graphs.molecules import parse_ogb_molecules

    if options.keep_fragments is False:
        raise NtbenchError("keep_fragments is False, but this benchmark's molecules can only be used as published.")
    # NTBENCH_DATA is not used, because it may be shared with other installations, or be read-only.
    path = get_user_cache_directory() / "parsed-molecules" / f"{_compute_cache_key(smiles)}.npz"
    with (
        suppress(*DECOMPRESSION_ERRORS, KeyError),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as arrays,
    ):
        return MoleculeArrays(*(arrays[name] for name in MoleculeArrays._fields))

    molecules = MoleculeArrays.concatenate(parse_ogb_molecules(smiles))
    with suppress(NtbenchError):  # The cache may be read-only.
        _write_arrays(path, molecules)
    return molecules


def _compute_cache_key(smiles: Sequence[str]) -> str:
    """Return a digest of `smiles` and of the parser, whose source can change without a new `VERSION`."""
    from ntbench.data.graphs import molecules

    text = " ".join([VERSION, molecules.RDKIT_VERSION, *smiles])
    return hashlib.sha256(Path(molecules.__file__).read_bytes() + text.encode()).hexdigest()


def _write_arrays(path: Path, molecules: MoleculeArrays) -> None:
    content = BytesIO()
    np.savez_compressed(content, allow_pickle=False, **molecules._asdict())
    write_atomic(path, content.getvalue(), durable=False)
