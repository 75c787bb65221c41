"""The files of a record, and the id that ties each of them to the record's name and settings.

A file is damaged if it is missing, cannot be parsed, or has another record's id. Records of format 1 have no id, and
neither have their files.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from pydantic import BaseModel

from ntbench.errors import NtbenchError
from ntbench.utils.validation import FrozenModel

RECORD_ID_KEY = "record_id"
REPAIR_HINT = "Restore the file, or delete it and rerun the experiment's command, which trains only what is missing."

_PARSE_ERRORS = (ValueError, KeyError, TypeError, BadZipFile, EOFError, zlib.error)


class DamagedFileError(NtbenchError):
    """A file of a record is missing, corrupt or from another record. Rerunning the experiment replaces it."""


class ArchiveStamp(FrozenModel):
    """The ZIP comment of an `.npz` file, which can be read without the arrays."""

    record_id: str | None = None
    path: str = ""  # relative to the record directory
    fit_digest: str = ""  # of the text of the fit's JSON file


def serialize_arrays(arrays: dict[str, Any], stamp: ArchiveStamp, *, compressed: bool = False) -> bytes:
    """Return the content of an `.npz` file with `arrays` and `stamp`."""
    save_arrays = np.savez_compressed if compressed else np.savez
    buffer = BytesIO()
    save_arrays(buffer, allow_pickle=False, **arrays)
    with ZipFile(buffer, "a") as archive:
        archive.comment = stamp.model_dump_json().encode()
    return buffer.getvalue()


def read_stamp(path: Path) -> ArchiveStamp:
    """Read the stamp of an `.npz` file. It is at the file's end, so this fails if the file is truncated."""
    with translate_read_errors(path), ZipFile(path) as archive:
        return ArchiveStamp.model_validate_json(archive.comment or b"{}")


def check_archive(record_directory: Path, path: Path, record_id: str | None) -> ArchiveStamp:
    """Return the stamp of an `.npz` file. Raise DamagedFileError unless the record wrote the file at `path`."""
    stamp = read_stamp(path)
    check_record_id(path, stamp.record_id, record_id)
    if record_id and record_directory / stamp.path != path:
        raise DamagedFileError(f"{path} has the content of {stamp.path}. {REPAIR_HINT}")
    return stamp


def serialize_document(model: BaseModel, record_id: str | None) -> bytes:
    """Return the content of a JSON file with the fields of `model` and `record_id`."""
    document = {RECORD_ID_KEY: record_id} | model.model_dump(mode="json")
    return json.dumps(document, separators=(",", ":")).encode()


def read_document(path: Path) -> tuple[str | None, dict[str, Any]]:
    """Read a file that `serialize_document` wrote. Return `(record_id, fields)`."""
    with translate_read_errors(path):
        fields = {**json.loads(path.read_bytes())}  # The unpacking raises TypeError unless this is a JSON object.
    return fields.pop(RECORD_ID_KEY, None), fields


def read_model[ModelT: BaseModel](path: Path, model_type: type[ModelT], record_id: str | None) -> ModelT:
    """Read a file that `serialize_document` wrote. Raise DamagedFileError unless it has `record_id`."""
    stored_id, fields = read_document(path)
    with translate_read_errors(path):
        model = model_type.model_validate(fields)
    check_record_id(path, stored_id, record_id)
    return model


def check_record_id(path: Path, stored_id: str | None, expected_id: str | None) -> None:
    """Raise DamagedFileError if the id in the file `path` differs from that of its record."""
    if stored_id != expected_id:
        raise DamagedFileError(f"{path} does not belong to the experiment in the record's settings.json. {REPAIR_HINT}")


@contextmanager
def translate_read_errors(path: Path, *extra_error_types: type[Exception]) -> Iterator[None]:
    """Raise DamagedFileError if `path` is missing or corrupt, and NtbenchError if the system refuses to read it."""
    error_types: tuple[type[Exception], ...] = (*_PARSE_ERRORS, *extra_error_types)
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedFileError(
            f"{path} is missing. Restore it, or rerun the experiment's command, which trains only what is missing."
        ) from None
    except OSError as error:
        raise NtbenchError(f"Cannot read {path}: {error.strerror}. Fix this error, and run the same command.") from None
    except error_types as error:
        cause = str(error).partition("\n")[0]
        raise DamagedFileError(f"Cannot read {path} ({cause}). {REPAIR_HINT}") from None
