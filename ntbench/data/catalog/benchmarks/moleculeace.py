"""One potency dataset of MoleculeACE (van Tilborg et al. 2022)."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntbench.data.catalog.benchmarks.csv_columns import read_csv_columns
from ntbench.data.converters.smiles import build_molecule_dataset
from ntbench.data.schema.columns import Column
from ntbench.data.schema.fold_assignments import Subset
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset


def read_moleculeace(paths: Sequence[Path], options: LoadOptions) -> RawDataset:
    """Read the molecules, the split, and the potency as pKi or pEC50.

    The other columns are left out: two are other forms of the potency, and `cliff_mol` is derived from it.
    """
    (path,) = paths
    table = read_csv_columns(path)
    _, _, measurement = path.stem.rpartition("_")
    target = Column.from_values(f"p{measurement}", "graph", np.array(table["y [pEC50/pKi]"], float), discrete=False)
    raw = build_molecule_dataset(
        name=path.stem,
        smiles=table["smiles"],
        format_location=lambda row: f"{path.name}, line {row + 2}",
        graph_ids=np.arange(len(table["smiles"])),
        columns=[target],
        default_target=[target],
        options=options,
    )
    subsets = np.where(np.array(table["split"]) == "test", Subset.TEST, Subset.TRAIN)
    return replace(raw, folds=("graph", subsets[raw.graph_ids, None]))
