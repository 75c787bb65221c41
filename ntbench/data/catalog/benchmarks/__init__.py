"""Readers of the benchmarks whose published files are in no general format.

The files are checked by SHA-256 before a reader gets them, so a reader does not validate their content.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from ntbench.data.catalog.benchmarks.moleculeace import read_moleculeace
from ntbench.data.catalog.benchmarks.molhiv import read_molhiv
from ntbench.data.catalog.benchmarks.peptides import read_peptides
from ntbench.data.catalog.benchmarks.zinc import read_zinc
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset

# The keys are the `reader` of a card's source. A reader takes the paths of the source's `files`, in their order.
BENCHMARK_READERS: dict[str, Callable[[Sequence[Path], LoadOptions], RawDataset]] = {
    "moleculeace": read_moleculeace,
    "molhiv": read_molhiv,
    "peptides": read_peptides,
    "zinc": read_zinc,
}
