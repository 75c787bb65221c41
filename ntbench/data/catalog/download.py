"""The data cache, and verified downloads into it."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from ntbench.data.tables.file_source import FileSource, MemberPath, open_file_source
from ntbench.errors import NtbenchError
from ntbench.utils.files import write_atomic
from ntbench.utils.progress import ProgressBar
from ntbench.utils.validation import FrozenModel

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16
_MAX_RETRY_COUNT = 3
_BACKOFF_SECONDS = 1.0  # The retries wait for 0, 2 and 4 times this.
_TRANSIENT_STATUS_CODES = (408, 429, 500, 502, 503, 504)


class DownloadError(NtbenchError):
    """A file could not be downloaded, or the downloaded file failed validation."""


def get_user_cache_directory() -> Path:
    """Return ntbench's directory in the user's cache."""
    return Path(pooch.os_cache("ntbench")).expanduser()


def get_cache_directory() -> Path:
    """Return the directory that `NTBENCH_DATA` names, or else the user's cache directory."""
    return Path(os.environ.get("NTBENCH_DATA") or get_user_cache_directory()).expanduser()


class Download(FrozenModel):
    """A file that is downloaded into the cache on first use."""

    file: str  # the path relative to the cache directory, and to `NTBENCH_MIRROR` if that is set
    url: str
    sha256: str | None = None

    @property
    def cache_path(self) -> Path:
        return get_cache_directory() / self.file

    def load[T](self, read: Callable[[Path], T]) -> T:
        """Return the result of `read` on the file, and download it first if it is not cached.

        A downloaded file enters the cache only if its hash matches and `read` raises no error.
        """
        path = self.cache_path
        if not path.exists():
            return self._download_and_read(path, read)
        try:
            return self._verify_and_read(path, read)
        except NtbenchError as error:
            raise NtbenchError(f"{error} Delete {path} to download it again.") from None

    def _download_and_read[T](self, path: Path, read: Callable[[Path], T]) -> T:
        mirror = os.environ.get("NTBENCH_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.file}" if mirror else self.url
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent, prefix=".download-") as temporary_directory:
                temporary_path = Path(temporary_directory, path.name)
                _download_file(url, temporary_path)
                result = self._verify_and_read(temporary_path, read)
                temporary_path.replace(path)
        except (OSError, NtbenchError) as error:  # the exceptions of `requests` derive from OSError
            raise DownloadError(
                f"Could not download {url} ({_format_root_cause(error)}). "
                f"Save the file by hand as {path}, or set NTBENCH_DATA to a directory that contains {self.file}."
            ) from None
        return result

    def _verify_and_read[T](self, path: Path, read: Callable[[Path], T]) -> T:
        if self.sha256 and pooch.file_hash(path) != self.sha256:
            raise NtbenchError(f"{path.name} is not the published file: its SHA-256 differs.")
        return read(path)


class ArchiveDownload(FrozenModel):
    """A directory whose files are extracted from a zip archive on first use. A mirror serves the extracted files."""

    directory: str  # the path relative to the cache directory, and to `NTBENCH_MIRROR` if that is set
    url: str
    root: str  # the path of the directory in the archive
    sha256: dict[str, str]  # by the path of each file in the directory

    @property
    def cache_path(self) -> Path:
        return get_cache_directory() / self.directory

    def load[T](self, read: Callable[[Path], T]) -> T:
        """Return the result of `read` on the directory, after the hash of each file has been verified."""
        is_cached = all((self.cache_path / name).exists() for name in self.sha256)
        if not is_cached and not os.environ.get("NTBENCH_MIRROR"):
            try:
                self._download_and_extract()
            except (OSError, NtbenchError) as error:
                raise DownloadError(
                    f"Could not download {self.url} ({_format_root_cause(error)}). Extract its directory {self.root} "
                    f"by hand as {self.cache_path}, or set NTBENCH_DATA to a directory that contains {self.directory}."
                ) from None
        for name, sha256 in self.sha256.items():
            Download(file=f"{self.directory}/{name}", url=self.url, sha256=sha256).load(lambda _: None)
        return read(self.cache_path)

    def _download_and_extract(self) -> None:
        """Write the files to the cache, unless the archive lacks one or a hash differs."""
        with TemporaryDirectory() as temporary_directory:
            archive_path = Path(temporary_directory, f"{self.cache_path.name}.zip")
            _download_file(self.url, archive_path)
            with open_file_source(archive_path) as source:
                contents = {name: self._read_member(source, name) for name in self.sha256}
        for name, content in contents.items():
            path = self.cache_path / name
            write_atomic(path, content)

    def _read_member(self, source: FileSource, name: str) -> bytes:
        member = MemberPath(self.root, name)
        if member not in source.members:
            raise NtbenchError(f"the archive lacks {member}.")
        content = source.read_bytes(member, decompress=False)
        if hashlib.sha256(content).hexdigest() != self.sha256[name]:
            raise NtbenchError(f"{member} is not the published file: its SHA-256 differs.")
        return content


def _download_file(url: str, path: Path) -> None:
    """Write the content at `url` to `path`. Transient server errors are retried, but a failure to connect is not."""
    from requests import Session
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=_MAX_RETRY_COUNT,
        connect=0,
        other=0,
        status_forcelist=_TRANSIENT_STATUS_CODES,
        backoff_factor=_BACKOFF_SECONDS,
        respect_retry_after_header=False,  # A server may ask for hours.
        raise_on_status=False,
    )
    with ProgressBar(f"Downloading {path.name}", None) as progress_bar, Session() as session:
        for prefix in ("http://", "https://"):
            session.mount(prefix, HTTPAdapter(max_retries=retry))
        with session.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
            response.raise_for_status()
            byte_count = int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_content(_CHUNK_BYTES):
                file.write(chunk)
                progress_bar.advance(len(chunk), byte_count or None)


def _format_root_cause(error: BaseException) -> str:
    """Return the message of the innermost cause of `error`, which `requests` wraps in several verbose exceptions."""
    while not isinstance(error, NtbenchError) and (cause := error.__cause__ or error.__context__):
        error = cause
    message = str(getattr(error, "strerror", None) or error)
    without_url, _, _ = message.partition(" for url")
    return without_url.rstrip(".")
