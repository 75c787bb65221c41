"""The numeric arrays of an `.npz` file, which are read without unpickling."""

import zipfile
from io import BytesIO
from tokenize import TokenError

import numpy as np

from ntbench.data.tables.file_source import (
    DECOMPRESSION_ERRORS,
    MAX_FILE_BYTES,
    FileSource,
    MemberPath,
    check_uncompressed_size,
)
from ntbench.errors import NtbenchError

_MAX_LISTED_NAMES = 12


class NumpyArchive:
    """An `.npz` file whose arrays are read on request, so that an unused array may be of any kind."""

    def __init__(self, source: FileSource, file: MemberPath) -> None:
        self.name = file.name
        content = source.read_bytes(file)
        try:
            self._archive = zipfile.ZipFile(BytesIO(content))
        except DECOMPRESSION_ERRORS as error:
            raise NtbenchError(
                f"{self.name} is not a valid NumPy archive ({error}). Download it again, or write it with numpy.savez."
            ) from None
        check_uncompressed_size(self._archive, self.name, MAX_FILE_BYTES)
        self.names = [name.removesuffix(".npy") for name in self._archive.namelist() if name.endswith(".npy")]

    def read_array(self, name: str) -> np.ndarray:
        """Return the array `name`. Raise an NtbenchError unless it exists and holds booleans or real numbers."""
        if name not in self.names:
            listed_names = ", ".join(self.names[:_MAX_LISTED_NAMES]) or "none"
            raise NtbenchError(f"{self.name} lacks the array {name}. Its arrays are: {listed_names}.")
        try:
            with self._archive.open(f"{name}.npy") as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
        except (*DECOMPRESSION_ERRORS, MemoryError, OverflowError, SyntaxError, TokenError) as error:
            raise NtbenchError(
                f"{self.name}: cannot read {name} ({error}). It must be a dense array of numbers; objects such as "
                "sparse matrices are not loaded, because they can run code."
            ) from None
        if array.dtype.kind not in "biuf":
            raise NtbenchError(f"{self.name}: {name} must contain real numbers, but its dtype is {array.dtype}.")
        return array

    def make_shape_error(self, name: str, array: np.ndarray, expected_shape: str) -> NtbenchError:
        return NtbenchError(f"{self.name}: {name} has the shape {array.shape}; expected {expected_shape}.")
