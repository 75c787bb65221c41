"""Files written by `dgl.save_graphs`."""

import resource
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ntbench.data.converters.tensor_dataset import GraphArrays, build_tensor_dataset
from ntbench.data.converters.tensors import extract_dgl_arrays
from ntbench.data.schema.column_values import as_array
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a file written by dgl.save_graphs (.bin, .dgl)"

_FILE_PATTERN = r".*\.(bin|dgl)"
_MAGIC_BYTES = 0xDD2E4FF046B4A13F.to_bytes(8, "little")
# The memory that DGL may allocate while it loads a file.
_BASE_MEMORY_BYTES = 2**31
_MEMORY_BYTES_PER_FILE_BYTE = 50


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    """Load the file in a subprocess, because DGL trusts the sizes and indices in it and crashes on invalid ones."""
    from ntbench.utils.processes import open_process_pool

    file = source.find_file(_FILE_PATTERN, "DGL files")
    assert file is not None
    content = source.read_bytes(file)
    if not content.startswith(_MAGIC_BYTES):
        raise NtbenchError(f"{file.name} was not written by dgl.save_graphs.")
    error_message = f"{file.name} is corrupt or truncated: DGL cannot read it. Save it again."
    with TemporaryDirectory() as directory, open_process_pool(1, error_message) as pool:
        path = Path(directory, "graphs.bin")
        path.write_bytes(content)
        graphs, labels = pool.submit(_load_graphs, path, error_message).result()
    return build_tensor_dataset(graphs, labels, name=get_stem(file), format_name="DGL", source_name=file.name)


def _load_graphs(path: Path, error_message: str) -> tuple[list[GraphArrays], dict[str, np.ndarray]]:
    """Limit the memory of this process, and return the result of `dgl.load_graphs` as NumPy arrays."""
    import psutil

    from ntbench.backend import dgl

    allowed_bytes = _BASE_MEMORY_BYTES + _MEMORY_BYTES_PER_FILE_BYTE * path.stat().st_size
    memory_limit = psutil.Process().memory_info().vms + allowed_bytes
    with suppress(ValueError):  # A lower limit is already set, or the system does not support this one.
        resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
    try:
        graphs, labels = dgl.load_graphs(str(path))
        label_arrays = {key: as_array(tensor) for key, tensor in labels.items()}
        return [extract_dgl_arrays(graph) for graph in graphs], label_arrays
    except NtbenchError:
        raise
    except Exception:  # DGL raises its own error type, and torch raises various ones for invalid arrays.
        raise NtbenchError(error_message) from None
