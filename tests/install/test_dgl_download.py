"""The build's download of DGL, from a directory with a substitute wheel. scripts/check-install.sh uses the real one."""

import hashlib
import os
import runpy
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import pytest
from setuptools.errors import ExecError

PLATFORM_TAG = "macosx_12_0_arm64"
WHEEL_FILE = Path(f"index/dgl-2.1.0-cp312-cp312-{PLATFORM_TAG}.whl")


@pytest.fixture
def setup_script(sandbox, monkeypatch):
    """Return the globals of setup.py, with pip restricted to the directory of `WHEEL_FILE`."""
    WHEEL_FILE.parent.mkdir()
    with ZipFile(WHEEL_FILE, "w") as archive:
        archive.writestr("dgl/__init__.py", "value = 7")
        archive.writestr("dgl-2.1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: dgl\nVersion: 2.1.0\n")
        archive.writestr("dgl-2.1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    Path("output").mkdir()
    monkeypatch.delenv("UV", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(WHEEL_FILE.parent.absolute()))
    monkeypatch.setattr("setuptools.setup", lambda **options: None)
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "setup.py"))


def test_download_unpacks_wheel_despite_constraint_on_dgl(setup_script, monkeypatch):
    Path("constraints.txt").write_text("dgl==2.4.0\n")
    monkeypatch.setenv("PIP_CONSTRAINT", "constraints.txt")
    wheel = setup_script.Wheel(PLATFORM_TAG, hashlib.sha256(WHEEL_FILE.read_bytes()).hexdigest())
    setup_script.download_dgl(wheel, Path("output"))
    assert Path("output/dgl/__init__.py").read_text() == "value = 7"


def test_download_rejects_wheel_with_other_hash(setup_script):
    with pytest.raises(ExecError, match=f"(?s)could not download {WHEEL_FILE.name}.*HASHES.*PIP_INDEX_URL"):
        setup_script.download_dgl(setup_script.DGL_WHEELS["Darwin", "arm64"], Path("output"))
    assert not Path("output/dgl").exists()
