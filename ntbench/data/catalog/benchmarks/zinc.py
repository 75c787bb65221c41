"""The ZINC subset of Dwivedi et al. (2020), from the three tensor files that PyTorch Geometric makes of it."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ntbench.data.schema.columns import Column
from ntbench.data.schema.fold_assignments import Subset
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset


class _Graphs(NamedTuple):
    atom_types: np.ndarray  # [vertex_count]
    edges: np.ndarray  # [edge_count, 2] in both directions; the vertices of each graph are numbered from 0
    bond_types: np.ndarray  # [edge_count]
    targets: np.ndarray  # [graph_count]
    vertex_counts: np.ndarray  # [graph_count]
    edge_counts: np.ndarray  # [graph_count]


def read_zinc(paths: Sequence[Path], options: LoadOptions) -> RawDataset:
    """Read the files of the training, validation and test set, in that order."""
    parts = [_read_graphs(path) for path in paths]
    graphs = _Graphs(*map(np.concatenate, zip(*parts, strict=True)))
    subsets = np.repeat([Subset.TRAIN, Subset.VALIDATION, Subset.TEST], [len(part.targets) for part in parts])
    vertex_offsets = graphs.vertex_counts.cumsum() - graphs.vertex_counts
    target = Column.from_values("y", "graph", graphs.targets.astype(np.float64), discrete=False)
    return RawDataset(
        name="ZINC",
        format="PyTorch Geometric",
        graph_index=np.arange(len(subsets)).repeat(graphs.vertex_counts),
        edges=graphs.edges + vertex_offsets.repeat(graphs.edge_counts)[:, None],
        format_edge_location=lambda row: f"ZINC, edge {row}",
        columns=[
            Column.from_values("atom_type", "vertex", graphs.atom_types, discrete=True),
            Column.from_values("bond_type", "edge", graphs.bond_types, discrete=True),
            target,
        ],
        target=[target],
        has_direction=False,
        folds=("graph", subsets[:, None]),
        molecules=True,
    )


def _read_graphs(path: Path) -> _Graphs:
    """Read the tensors of a `torch.save` archive, which are raw arrays. Its pickle, which names them, is not read."""
    with zipfile.ZipFile(path) as archive:

        def read_storage(index: int, dtype: str = "<i8") -> np.ndarray:
            return np.frombuffer(archive.read(f"{path.stem}/data/{index}"), dtype)

        return _Graphs(
            atom_types=read_storage(0),
            edges=read_storage(1).reshape(2, -1).T,
            bond_types=read_storage(2),
            targets=read_storage(3, "<f4"),
            vertex_counts=np.diff(read_storage(4)),
            edge_counts=np.diff(read_storage(5)),
        )
