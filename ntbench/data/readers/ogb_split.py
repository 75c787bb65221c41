"""The split of an OGB directory: three CSV files of indices, or a `split_dict.pt`."""

import operator
import zipfile
from io import BytesIO
from typing import Any

import numpy as np

from ntbench.data.schema.column_values import LocationFormatter
from ntbench.data.schema.fold_assignments import convert_masks_to_subsets
from ntbench.data.schema.options import LoadOptions
from ntbench.data.tables.file_source import MAX_FILE_BYTES, FileSource, MemberPath, check_uncompressed_size
from ntbench.data.tables.numeric_table import read_numeric_table
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

_SUBSET_KEYS = ("train", "valid", "test")
_DICTIONARY_PATTERN = r"split_dict\.pt"
_LEADERBOARD_SPLITS = ("scaffold", "species", "time", "sales_ranking")  # No dataset has two of them.
_NUMPY_GLOBALS = (
    "numpy.ndarray",
    "numpy.dtype",
    "numpy.core.multiarray._reconstruct",  # NumPy 1
    "numpy._core.multiarray._reconstruct",
)


class _NumpyStub:
    """Replaces NumPy's constructors during loading, and only stores their arguments.

    The real ones would let a file build an array of object pointers from arbitrary bytes.
    """

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def decode_integers(self) -> np.ndarray:
        """Return the elements of the array that was saved. Raise a TypeError unless they are integers."""
        _, shape, dtype_stub, _, content = self.state
        dtype = np.dtype(str(dtype_stub.state[1]) + str(dtype_stub.arguments[0]))  # such as "<" and "i8"
        if dtype.kind not in "iu":
            raise TypeError(dtype)
        return np.frombuffer(content, dtype).reshape(shape)


def read_split(source: FileSource, level: TaskLevel, item_count: int, options: LoadOptions) -> np.ndarray | None:
    """Return the subset matrix of the split in `source`, or None if it has no split."""
    directory = _find_split_directory(source)
    if directory is None:
        return None
    # As in OGB's `get_idx_split`, the dictionary takes precedence over the CSV files.
    dictionary_file = source.find_file(_DICTIONARY_PATTERN, "files with the same name", directory)
    if dictionary_file is None:
        subsets = [_read_index_table(source, directory, key, level, options) for key in _SUBSET_KEYS]
    else:
        subsets = _read_index_dictionary(source, dictionary_file, item_count)

    masks = []
    for indices, format_location in subsets:
        invalid_rows = np.flatnonzero((indices < 0) | (indices >= item_count))
        if len(invalid_rows):
            row = int(invalid_rows[0])
            raise NtbenchError(
                f"{format_location(row)}: the {level} index must be between 0 and {item_count - 1}, got {indices[row]}."
            )
        masks.append(np.bincount(indices.astype(np.int64), minlength=item_count))
    return convert_masks_to_subsets(masks, f"{source.path}, {directory}")


def _find_split_directory(source: FileSource) -> MemberPath | None:
    """Return the only directory with a split, or else the one that OGB's leaderboard uses."""
    files = source.find_files(rf"train\.csv|{_DICTIONARY_PATTERN}")
    files += [file for file in source.find_files(r"(valid|test)\.csv") if "split" in file.parts]
    directories = sorted({file.parent for file in files})
    if len(directories) <= 1:
        return directories[0] if directories else None
    leaderboard_directories = [directory for directory in directories if directory.name.lower() in _LEADERBOARD_SPLITS]
    if len(leaderboard_directories) != 1:
        raise NtbenchError(
            f"{source.path} has {len(directories)} splits ({', '.join(map(str, directories))}). Keep one of them, or "
            "pass --split-column none to make new folds."
        )
    print_notice(f"{source.name} has {len(directories)} splits. Using the one in {leaderboard_directories[0]}.")
    return leaderboard_directories[0]


def _read_index_table(
    source: FileSource, directory: MemberPath, key: str, level: TaskLevel, options: LoadOptions
) -> tuple[np.ndarray, LocationFormatter]:
    file = source.find_file(rf"{key}\.csv", "files with the same name", directory)
    if file is None:
        raise NtbenchError(
            f"{source.path} lacks {directory / key}.csv.gz. Add it, or pass --split-column none to make new folds."
        )
    table = read_numeric_table(source, file, decimal_mark=options.decimal_mark)
    return table.get_integers(f"one {level} index"), table.format_location


def _read_index_dictionary(
    source: FileSource, file: MemberPath, item_count: int
) -> list[tuple[np.ndarray, LocationFormatter]]:
    """Read a dictionary that `torch.save` wrote, with torch's restricted loader, which runs no code from the file."""
    import torch

    content = source.read_bytes(file)
    try:
        if zipfile.is_zipfile(BytesIO(content)):
            check_uncompressed_size(zipfile.ZipFile(BytesIO(content)), file.name, MAX_FILE_BYTES)
        with torch.serialization.safe_globals([(_NumpyStub, name) for name in _NUMPY_GLOBALS]):
            dictionary = torch.load(BytesIO(content), map_location="cpu", weights_only=True)
        index_arrays = [_convert_indices(dictionary[key], item_count) for key in _SUBSET_KEYS]
    except NtbenchError:
        raise
    except Exception:  # torch's loader raises many types on invalid files.
        raise NtbenchError(
            f"{source.path}, {file}: expected a dictionary whose keys 'train', 'valid' and 'test' hold integer arrays, "
            f"tensors or lists of at most {item_count:,} indices. Other objects, and files from before torch 1.6, "
            "are not loaded, because they can run code. "
            "Replace the file with train.csv, valid.csv and test.csv, which have one index per line "
            "(numpy.savetxt), or pass --split-column none to make new folds."
        ) from None

    def make_formatter(key: str) -> LocationFormatter:
        return lambda row: f"{file}, {key}[{row}]"

    return list(zip(index_arrays, map(make_formatter, _SUBSET_KEYS), strict=True))


def _convert_indices(value: Any, max_count: int) -> np.ndarray:
    """Return an array, tensor or list as a vector. Raise a ValueError unless it has at most `max_count` integers."""
    if isinstance(value, list | tuple):
        indices = np.fromiter(map(operator.index, value), np.int64)
    else:
        indices = value.decode_integers() if isinstance(value, _NumpyStub) else value.numpy()
    if indices.dtype.kind not in "iu" or indices.shape[1:] not in ((), (1,)) or indices.size > max_count:
        raise ValueError(indices.dtype, indices.shape)
    return indices.ravel()
