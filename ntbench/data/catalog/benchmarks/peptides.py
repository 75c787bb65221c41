"""Peptides-func of the Long Range Graph Benchmark (Dwivedi et al. 2022)."""

import json
import pickletools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntbench.data.catalog.benchmarks.csv_columns import read_csv_columns
from ntbench.data.catalog.benchmarks.ogb_molecules import load_ogb_molecules
from ntbench.data.schema.columns import Column
from ntbench.data.schema.fold_assignments import convert_masks_to_subsets
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset

_SUBSET_KEYS = ("train", "val", "test")
_LABEL_NAMES = (
    "antifungal",
    "cell_cell_communication",
    "anticancer",
    "drug_delivery_vehicle",
    "antimicrobial",
    "antiviral",
    "antihypertensive",
    "antibacterial",
    "antiparasitic",
    "toxic",
)


def read_peptides(paths: Sequence[Path], options: LoadOptions) -> RawDataset:
    """Read the table and the split."""
    table_path, split_path = paths
    table = read_csv_columns(table_path)
    smiles = table["smiles"]
    labels = np.array(list(map(json.loads, table["labels"])))
    target = [Column.from_values(name, "graph", values) for name, values in zip(_LABEL_NAMES, labels.T, strict=True)]
    masks = [np.bincount(indices, minlength=len(smiles)) for indices in read_split_indices(split_path)]
    # Chiral tags are not the CIP codes of a user's molecules. Other column names keep a model from mixing the two.
    molecules = load_ogb_molecules(smiles, options)
    raw = molecules.to_raw_dataset("Peptides-func", smiles, target, target, feature_prefix="ogb_")
    return replace(raw, folds=("graph", convert_masks_to_subsets(masks, split_path.name)))


def read_split_indices(path: Path) -> list[np.ndarray]:
    """Return the training, validation and test indices in a pickled dictionary of three int64 arrays.

    The opcodes are listed, not executed. The data of each array is the only long byte string after its key.
    """
    indices = {}
    key = None
    for opcode, argument, _ in pickletools.genops(path.read_bytes()):
        if argument in _SUBSET_KEYS:
            key = argument
        elif opcode.name == "BINBYTES" and isinstance(argument, bytes):
            indices[key] = np.frombuffer(argument, "<i8")
    return [indices[key] for key in _SUBSET_KEYS]
