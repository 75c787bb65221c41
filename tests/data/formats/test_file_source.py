"""Directories and archives: ignored files, corruption and size limits."""

import gzip
import zipfile
from pathlib import Path

import pytest

from ntbench import NtbenchError, load_dataset
from ntbench.data.tables import file_source
from ntbench.utils.files import DEFAULT_WORKSPACE_NAME
from tests.helpers.file_variants import load_mutants, write_files, zip_like_macos
from tests.helpers.graphs import zip_directory

FILES = {"nodes.csv": "id,class\na,0\nb,1\nc,0\n", "edges.csv": "source,target\na,b\n"}


def overwrite_random_bytes(content, rng):
    """Overwrite up to four bytes without shifting the offsets in a zip archive, and sometimes truncate it."""
    mutant = bytearray(content)
    start = rng.randrange(len(content))
    replacement = rng.randbytes(rng.randint(1, 4))
    mutant[start : start + len(replacement)] = replacement
    return bytes(mutant[:-30] if rng.random() < 0.2 else mutant)


@pytest.mark.parametrize("ignored_directory", [DEFAULT_WORKSPACE_NAME, ".hidden", "__MACOSX"])
def test_load_dataset_skips_ignored_directory(ignored_directory):
    write_files("toy", FILES | {f"{ignored_directory}/nodes.csv": "id\nz\n"})
    assert load_dataset("toy").num_vertices == 3


def test_load_dataset_rejects_truncated_archive():
    content = zip_directory(write_files("toy", FILES)).read_bytes()
    Path("truncated.zip").write_bytes(content[: len(content) // 2])
    with pytest.raises(NtbenchError, match="nor a valid zip archive"):
        load_dataset("truncated.zip")


def test_load_dataset_enforces_archive_size_limit(monkeypatch):
    monkeypatch.setattr(file_source, "MAX_ARCHIVE_BYTES", 100_000)
    with zipfile.ZipFile("large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(3):
            archive.writestr(f"{index}.csv", "0" * 50_000)
    with pytest.raises(NtbenchError, match=r"large\.zip has .* uncompressed; the limit is"):
        load_dataset("large.zip")


def test_load_dataset_enforces_size_limit_on_archive_member(monkeypatch):
    monkeypatch.setattr(file_source, "MAX_FILE_BYTES", 10)
    with pytest.raises(NtbenchError, match="the limit for one file"):
        load_dataset(zip_directory(write_files("toy", FILES)))


def test_load_dataset_enforces_size_limit_after_gzip_decompression(monkeypatch):
    monkeypatch.setattr(file_source, "MAX_FILE_BYTES", 100_000)
    write_files("toy", FILES | {"edges.csv": None, "edges.csv.gz": gzip.compress(b"a,b\n" * 50_000)})
    with pytest.raises(NtbenchError, match=r"edges\.csv\.gz has more than .* the limit for one file"):
        load_dataset("toy")


def test_mutated_archive_loads_unchanged_or_is_named_in_error():
    archive = zip_like_macos(write_files("toy", FILES))
    datasets, errors = load_mutants(archive, 100, overwrite_random_bytes)
    assert {dataset.fingerprint for dataset in datasets} == {load_dataset("toy").fingerprint}
    for error in errors:
        assert "toy.zip" in str(error)
