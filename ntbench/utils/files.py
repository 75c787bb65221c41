"""Text decoding, file reading and atomic file writing."""

import codecs
import errno
import os
from contextlib import suppress
from pathlib import Path

from ntbench.errors import DiskFullError, NtbenchError

DEFAULT_WORKSPACE_NAME = "ntbench-runs"

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def expand_user(path: Path) -> Path:
    """Expand `~` as the shell does. Unlike `Path.expanduser`, keep `~name` if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def decode_text(content: bytes, name: str) -> str:
    """Decode the `content` of the file `name`, drop a byte-order mark, and convert all line ends to LF.

    The encoding is the one that a byte-order mark declares, or else UTF-8 if that is valid, or else Windows-1252.
    """
    from charset_normalizer import from_bytes

    # With `chunk_size=0`, no sample is scored for how much it resembles prose, which SMILES and short tables do not.
    # The first encoding that decodes all of `content` is then the match.
    match = from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)) or (content.startswith(codecs.BOM_UTF8) and not match.bom):
        raise NtbenchError(
            f"{name} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
            "Save the file as UTF-8 (in Excel: CSV UTF-8)."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Read a text file that the user supplied. Raise `NtbenchError` if it is unreadable or not text."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise NtbenchError(f"Cannot read {path}: {error.strerror}.") from None
    return decode_text(content, str(path))


def write_atomic(path: Path, content: bytes, durable: bool = True) -> None:
    """Write `content` to `path` completely or not at all. With `durable`, this holds even after a power failure."""
    partial_path = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_path.open("wb") as stream:
            stream.write(content)
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        partial_path.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial_path.unlink()
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise make_write_error(path, str(error.strerror), is_full=is_full) from None


def make_write_error(path: Path, cause: str, is_full: bool) -> NtbenchError:
    """Return the error for a failed write to `path`, which is a `DiskFullError` if `is_full`."""
    if is_full:
        return DiskFullError(f"Cannot write {path}: {cause}. Free some space, and run the same command.")
    return NtbenchError(f"Cannot write {path}: {cause}. Fix this error, and run the same command.")
