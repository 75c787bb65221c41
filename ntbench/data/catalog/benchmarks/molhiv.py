"""ogbg-molhiv (Hu et al. 2020), from MoleculeNet's table and OGB's scaffold split of its rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ntbench.data.catalog.benchmarks.csv_columns import read_csv_columns
from ntbench.data.catalog.benchmarks.ogb_molecules import load_ogb_molecules
from ntbench.data.readers.ogb_split import read_split
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import open_file_source


def read_molhiv(paths: Sequence[Path], options: LoadOptions) -> RawDataset:
    """Read the table and the directory of the split. The column `activity` determines the class, and is left out.

    The SMILES have no stereochemistry, so the features are also those that a user's molecules get.
    """
    table_path, split_directory = paths
    table = read_csv_columns(table_path)
    smiles = table["smiles"]
    with open_file_source(split_directory) as source:
        subsets = read_split(source, "graph", len(smiles), options)
    assert subsets is not None
    target = Column.from_values("HIV_active", "graph", np.array(table["HIV_active"], int), discrete=True)
    raw = load_ogb_molecules(smiles, options).to_raw_dataset("ogbg-molhiv", smiles, [target], [target])
    return replace(raw, folds=("graph", subsets))
