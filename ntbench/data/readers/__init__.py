"""One reader per file format. To add a format, write a module that implements `Reader` and add it to `READERS`."""

from pathlib import Path
from typing import Protocol

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.readers import dgl_file, graph6, graphml, linqs, node_edge_tables, npz, ogb, sdf, smiles, tu, webkb
from ntbench.data.schema.builder import build_dataset
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, open_file_source
from ntbench.errors import NtbenchError


class Reader(Protocol):
    """The members of a reader module."""

    FORMAT_DESCRIPTION: str  # Shown when no reader matches.

    def matches_format(self, source: FileSource) -> bool:
        """Return whether the file names in `source` indicate this format, even if some files are missing."""

    def read_dataset(self, source: FileSource, options: LoadOptions) -> RawDataset:
        """Read the edges and the named columns. `build_dataset` decides how the columns are used."""


# The first match is used, so formats with specific file names precede those that only have a suffix.
READERS: tuple[Reader, ...] = (tu, ogb, webkb, linqs, node_edge_tables, graph6, dgl_file, graphml, sdf, smiles, npz)


def read_path(path: Path, options: LoadOptions) -> GraphSet:
    """Detect the format of a directory, zip archive or file, and read it."""
    with open_file_source(path) as source:
        for reader in READERS:
            if reader.matches_format(source):
                return build_dataset(reader.read_dataset(source, options), options)
    formats = "; ".join(reader.FORMAT_DESCRIPTION for reader in READERS)
    raise NtbenchError(f"{path} is not in a supported format. The formats are: {formats}.")
