"""Writing predictions to a file, without ever destroying an input or a user's edits.

The workspace has an empty file named after the SHA-256 of each output. That identifies an untouched output even
after it was moved, and adds nothing to the CSV file or to its directory.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.utils.files import expand_user, write_atomic

_DIGEST_DIRECTORY = "prediction-digests"
_NON_CSV_SUFFIXES = (".xlsx", ".xls", ".json", ".parquet", ".gz")
_PREDICTION_COLUMN = b"unseen_labels"  # Every file of predictions has this column.
_MAX_HEADER_BYTES = 2**20


def check_output_path(path: Path, input_path: Path) -> None:
    """Raise an NtbenchError if `path` cannot be written, as far as that is known before predicting."""
    if path.suffix.lower() in _NON_CSV_SUFFIXES or (path.exists() and not path.is_file()):
        raise NtbenchError(f"--out should name a CSV file, got {path}. Omit it to write to standard output.")
    if path.exists() and input_path.exists() and path.samefile(input_path):
        raise NtbenchError(f"{path} is the input, so it is not overwritten. Choose another --out.")
    header, _, _ = _read_existing_content(path, _MAX_HEADER_BYTES).partition(b"\n")
    if header and _PREDICTION_COLUMN not in header:
        raise NtbenchError(f"{path} exists and holds no earlier predictions. Choose another --out.")


def write_output_file(path: Path, content: bytes, input_path: Path, workspace: Path) -> None:
    """Write `content` to `path`, unless that would replace anything but an untouched earlier output."""
    # Resolving the path writes through a symbolic link, instead of replacing the link.
    resolved_path = path.resolve()
    existing_content = _read_existing_content(path)
    if existing_content not in (b"", content):
        if resolved_path.is_relative_to(input_path.resolve()):
            raise NtbenchError(
                f"{path} is in the input directory, so it is not overwritten. Choose another --out, or delete the file."
            )
        if not _get_digest_path(workspace, existing_content).exists():
            raise NtbenchError(
                f"{path} differs from every file that ntbench wrote from the workspace {workspace}, so it is not "
                "overwritten. Choose another --out, or delete the file."
            )
    # A read-only workspace can still predict. Its outputs are then replaced only by equal ones.
    with suppress(NtbenchError):
        write_atomic(_get_digest_path(workspace, content), b"", durable=False)
    write_atomic(resolved_path, content)


def _get_digest_path(workspace: Path, content: bytes) -> Path:
    return expand_user(workspace) / _DIGEST_DIRECTORY / hashlib.sha256(content).hexdigest()


def _read_existing_content(path: Path, max_bytes: int = -1) -> bytes:
    """Return the content of `path`, which is empty if the file does not exist."""
    try:
        with path.open("rb") as stream:
            return stream.read(max_bytes)
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise NtbenchError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from None
