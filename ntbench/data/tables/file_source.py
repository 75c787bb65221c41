"""Uniform read access to a directory, a zip archive or a single file, without extracting anything."""

import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from ntbench.errors import NtbenchError
from ntbench.utils.files import DEFAULT_WORKSPACE_NAME, decode_text

MAX_FILE_BYTES = 2**30
MAX_ARCHIVE_BYTES = 2**32

# What zipfile, gzip and their decompressors raise on corrupt input.
DECOMPRESSION_ERRORS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_BYTES_PER_GIB = 2**30
_CHUNK_BYTES = 2**24
_MAX_DIRECTORY_DEPTH = 3  # The deepest file of any format is OGB's NAME/split/scaffold/FILE.
_MAX_LISTED_FILES = 3
_IGNORED_PREFIXES = (".", "__MACOSX", "~$")  # Hidden files, macOS resource forks and Excel lock files.
_UNSUPPORTED_ARCHIVE = re.compile(r"\.(tgz|tar(\.\w+)?|7z|rar)$", re.IGNORECASE)

MemberPath = PurePosixPath  # The path of a file relative to its `FileSource`.


@dataclass(frozen=True)
class FileSource:
    """The files of a dataset, addressed by their relative paths. `open_file_source` creates it."""

    path: Path
    members: dict[MemberPath, Path | zipfile.ZipInfo]
    archive: zipfile.ZipFile | None = None

    @property
    def name(self) -> str:
        """The name of the directory, or that of the file without its extensions."""
        if self.path.is_dir():
            return self.path.resolve().name
        return get_stem(MemberPath(self.path.name))

    def find_files(self, pattern: str, directory: MemberPath | None = None) -> list[MemberPath]:
        """Return the sorted files whose whole name matches the regular expression `pattern`.

        Letter case and a `.gz` suffix are ignored. With `directory`, only its direct children are searched.
        """
        name_pattern = re.compile(rf"(?:{pattern})(\.gz)?", re.IGNORECASE | re.DOTALL)
        files = [file for file in self.members if directory is None or file.parent == directory]
        return sorted(file for file in files if name_pattern.fullmatch(file.name))

    def find_file(self, pattern: str, description: str, directory: MemberPath | None = None) -> MemberPath | None:
        """Return the only match of `find_files`, or None. The plural `description` names several in the error."""
        files = self.find_files(pattern, directory)
        if len(files) > 1:
            examples = ", ".join(map(str, files[:_MAX_LISTED_FILES]))
            raise NtbenchError(
                f"{self.path} contains {len(files)} {description} ({examples}). Move each to a separate directory."
            )
        return files[0] if files else None

    def read_bytes(self, file: MemberPath, *, decompress: bool = True) -> bytes:
        """Return the content of `file`, which may have up to `MAX_FILE_BYTES`. `decompress` applies to `.gz`."""
        member = self.members[file]
        location = str(member) if isinstance(member, Path) else f"{file} in {self.path}"
        try:
            declared_size = member.stat().st_size if isinstance(member, Path) else member.file_size
            _check_file_size(declared_size, location)
            with self._open_member(member) as stream:
                if not decompress or file.suffix.lower() != ".gz":
                    return _read_within_limit(stream, location)
                with gzip.GzipFile(fileobj=stream) as decompressed_stream:
                    return _read_within_limit(decompressed_stream, location)
        except DECOMPRESSION_ERRORS as error:
            if isinstance(error, OSError) and error.strerror:
                raise NtbenchError(f"Cannot read {location}: {error.strerror}.") from None
            raise NtbenchError(f"{location} is corrupt or truncated ({error}). Download or copy it again.") from None

    def read_text(self, file: MemberPath) -> str:
        """Return the content of `file`, decoded by `decode_text`."""
        return decode_text(self.read_bytes(file), file.name)

    def _open_member(self, member: Path | zipfile.ZipInfo) -> IO[bytes]:
        if isinstance(member, Path):
            return member.open("rb")
        assert self.archive is not None
        return self.archive.open(member)


@contextmanager
def open_file_source(path: Path) -> Iterator[FileSource]:
    """Open a directory, a zip archive or a single file. A file without an extension is opened as a zip archive."""
    if path.is_dir():
        yield FileSource(path, {MemberPath(file.relative_to(path)): file for file in _walk_directory(path)})
    elif _UNSUPPORTED_ARCHIVE.search(path.name):
        raise NtbenchError(f"Extract {path} and pass the resulting directory. Only zip archives are read directly.")
    elif path.suffix.lower() in (".zip", ""):
        with _open_archive(path) as archive:
            check_uncompressed_size(archive, str(path), MAX_ARCHIVE_BYTES)
            yield FileSource(path, _list_archive_members(archive), archive)
    else:
        yield FileSource(path, {MemberPath(path.name): path})


def get_stem(file: MemberPath) -> str:
    """Return the name of `file` without `.gz` and without the extension before it."""
    return MemberPath(re.sub(r"(?i)\.gz$", "", file.name)).stem


def check_uncompressed_size(archive: zipfile.ZipFile, name: str, max_bytes: int) -> None:
    """Limit the sum of the members' declared sizes. That suffices, since zipfile never extracts more than those."""
    size = sum(info.file_size for info in archive.infolist())
    if size > max_bytes:
        raise NtbenchError(
            f"{name} has {size / _BYTES_PER_GIB:.1f} GiB uncompressed; the limit is "
            f"{max_bytes / _BYTES_PER_GIB:.0f} GiB. Use a subset of the dataset."
        )


def _check_file_size(size: int, location: str) -> None:
    if size > MAX_FILE_BYTES:
        raise NtbenchError(
            f"{location} has more than {MAX_FILE_BYTES / _BYTES_PER_GIB:.0f} GiB uncompressed, which is the limit for "
            "one file. Use a subset of the dataset."
        )


def _read_within_limit(stream: IO[bytes] | gzip.GzipFile, location: str) -> bytes:
    """Read in chunks, because a gzip file does not declare its size and a zip archive may declare a wrong one."""
    chunks = []
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        _check_file_size(size, location)
        chunks.append(chunk)
    return b"".join(chunks)


def _open_archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except DECOMPRESSION_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise NtbenchError(
            f"{path} is neither a directory nor a valid zip archive ({cause}). "
            "Pass the dataset's directory, or download the archive again."
        ) from None


def _list_archive_members(archive: zipfile.ZipFile) -> dict[MemberPath, Path | zipfile.ZipInfo]:
    members: dict[MemberPath, Path | zipfile.ZipInfo] = {}
    for info in archive.infolist():
        file = MemberPath(info.filename.replace("\\", "/"))
        if not info.is_dir() and not any(map(_is_ignored, file.parts)):
            members[file] = info
    return members


def _walk_directory(root: Path) -> Iterator[Path]:
    """Yield the files under `root`. A workspace in it is skipped, since it is not part of the dataset."""
    if not os.access(root, os.R_OK | os.X_OK):
        raise NtbenchError(f"Cannot read {root}: Permission denied.")
    for directory, subdirectories, file_names in root.walk(follow_symlinks=True):
        if len(directory.relative_to(root).parts) >= _MAX_DIRECTORY_DEPTH:
            subdirectories.clear()
        subdirectories[:] = [
            name for name in subdirectories if not _is_ignored(name) and name != DEFAULT_WORKSPACE_NAME
        ]
        yield from (directory / name for name in file_names if not _is_ignored(name))


def _is_ignored(name: str) -> bool:
    return name.startswith(_IGNORED_PREFIXES)
