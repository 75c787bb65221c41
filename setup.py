"""List the packages, and bundle DGL. All other metadata is in setup.cfg.

DGL cannot be a dependency: its newest wheels are tagged for Python 3.12, so installers select a release from 2018. Only
one optional extension needs that tag. The build therefore downloads the wheel, and adds these files to ntbench's own,
also in an editable install:

    _ntbench_dgl/dgl/           the unmodified package
    _ntbench_dgl/DGL-LICENSE    its license, which its wheel lacks
    _ntbench_dgl/__init__.py    a copy of the import hook, which prefers any other working DGL
    _ntbench_dgl.pth            the line that installs the hook when Python starts
"""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, NamedTuple

from setuptools import Command, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build
from setuptools.errors import ExecError


class Wheel(NamedTuple):
    platform_tag: str
    sha256: str


DGL_VERSION = "2.1.0"
DGL_WHEELS = {
    ("Darwin", "arm64"): Wheel("macosx_12_0_arm64", "ffebbfbbc2278861601fa44b533e3b4a6f21bbfd742542932cb3af0c7621cffc"),
    ("Darwin", "x86_64"): Wheel(
        "macosx_11_0_x86_64", "c0abdc0bf4407f67d1df45b9acd5f8017d26ef13aebaaec973a35905cb70e4ef"
    ),
    ("Linux", "aarch64"): Wheel(
        "manylinux2014_aarch64", "0f8605418e71191f7a4b43a5a6597e655512c7a48171ac042993d77c676f3092"
    ),
    ("Linux", "x86_64"): Wheel("manylinux1_x86_64", "af9b5974d667d11b9b2dc153981241c248a314c1a54880d4a2af12a00470b78d"),
}
# On any other platform, ntbench is built without DGL.
DGL_WHEEL = DGL_WHEELS.get((platform.system(), platform.machine()))

BUNDLE_PACKAGE = "_ntbench_dgl"
HOOK_FILE = "ntbench/utils/dgl_finder.py"
LICENSE_FILE = "licenses/DGL.txt"
# The user's constraints may pin another DGL for the environment. They do not apply to the bundled one.
CONSTRAINT_VARIABLES = {"PIP_CONSTRAINT", "UV_CONSTRAINT", "UV_OVERRIDE"}


def download_dgl(wheel: Wheel, output_directory: Path) -> None:
    """Download `wheel` from the user's package index, verify its hash, and unpack it in `output_directory`."""
    requirements_file = output_directory / "requirements.txt"
    requirements_file.write_text(f"dgl=={DGL_VERSION} --hash=sha256:{wheel.sha256}\n")
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.12", "--require-hashes", "-r", requirements_file]
    # uv sets UV for its subprocesses. Its users' index is configured for uv, and not for pip.
    if uv := shutil.which(os.environ.get("UV", "")):
        installer = [uv, "pip", "install", f"--python={sys.executable}", f"--target={output_directory}"]
    else:
        installer = [sys.executable, "-m", "pip", "download", f"--dest={output_directory}"]
        options.append(f"--platform={wheel.platform_tag}")
    environment = {name: value for name, value in os.environ.items() if name not in CONSTRAINT_VARIABLES}
    process = subprocess.run([*installer, *options], env=environment, capture_output=True, text=True)
    if process.returncode:
        raise ExecError(
            f"ntbench's build could not download dgl-{DGL_VERSION}-cp312-cp312-{wheel.platform_tag}.whl:\n\n"
            f"{process.stderr.strip()}\n\n"
            "The download uses the installer's configuration files and environment variables, but not its command-line "
            "options. Set PIP_INDEX_URL (for uv, UV_DEFAULT_INDEX) to an index that has this file, or set "
            "PIP_FIND_LINKS (UV_FIND_LINKS) to the absolute path of a directory that contains it."
        )
    for wheel_file in output_directory.glob("*.whl"):
        shutil.unpack_archive(wheel_file, output_directory, format="zip")


class BundleDgl(Command):
    """The build step that writes the files which this module's docstring lists."""

    editable_mode = False  # setuptools sets this for an editable install.

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        pass

    def get_source_files(self) -> list[str]:
        """Return the files that a source distribution needs for this step."""
        return [HOOK_FILE, LICENSE_FILE]

    def run(self) -> None:
        # An editable wheel omits `build_lib`. Its root is `install_lib`.
        if self.editable_mode:
            wheel_root = Path(self.get_finalized_command("install").install_lib)
        else:
            wheel_root = Path(self.get_finalized_command("build").build_lib)
        bundle_directory = wheel_root / BUNDLE_PACKAGE
        shutil.rmtree(bundle_directory, ignore_errors=True)
        bundle_directory.mkdir(parents=True)
        shutil.copyfile(HOOK_FILE, bundle_directory / "__init__.py")
        # Python 3.15's `.start` files would make every program import pkgutil and re. It still runs `.pth` files.
        startup_line = f"import {BUNDLE_PACKAGE}; {BUNDLE_PACKAGE}.install_dgl_finder()\n"
        (wheel_root / f"{BUNDLE_PACKAGE}.pth").write_text(startup_line)
        if DGL_WHEEL is not None:
            with TemporaryDirectory() as download_directory:
                download_dgl(DGL_WHEEL, Path(download_directory))
                shutil.copytree(Path(download_directory, "dgl"), bundle_directory / "dgl")
            shutil.copyfile(LICENSE_FILE, bundle_directory / "DGL-LICENSE")


class BuildWithDgl(build):
    sub_commands: ClassVar = [*build.sub_commands, ("bundle_dgl", None)]


class PlatformWheel(bdist_wheel):
    """A wheel for any Python 3, on the platform of the bundled DGL."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", DGL_WHEEL.platform_tag if DGL_WHEEL else "any"


setup(
    # `find:` in setup.cfg would miss the two data directories, which are outside the package and are mapped into it.
    packages=[*find_packages(include=["ntbench", "ntbench.*"]), "ntbench.datasets", "ntbench.search_spaces"],
    cmdclass={"bdist_wheel": PlatformWheel, "build": BuildWithDgl, "bundle_dgl": BundleDgl},
)
