"""The import hook, in new interpreters whose `site-packages` has small substitutes for DGL or links to the real one."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from ntbench.backend import dgl
from ntbench.experiment.execution.versions import get_library_versions, get_runtime_versions
from ntbench.install_dgl import describe_dgl
from ntbench.utils import dgl_finder

BUNDLED = Path("site/_ntbench_dgl/dgl")
INSTALLED = Path("site/dgl")
# The steps of DGL's import that concern the hook.
DGL_SOURCE = """
import os
backend = os.environ.get("DGLBACKEND")
library_path = os.environ.get("DGL_LIBRARY_PATH")
from ._ffi.libinfo import __version__
from ._ffi import base
from . import graphbolt
"""


def write_dgl(directory, version, *, library_source="", graphbolt_source="", final_source=""):
    (directory / "_ffi").mkdir(parents=True)
    (directory / "__init__.py").write_text(DGL_SOURCE + final_source)
    (directory / "_ffi/libinfo.py").write_text(f'__version__ = "{version}"\n')
    (directory / "_ffi/base.py").write_text(library_source)
    (directory / "graphbolt.py").write_text(graphbolt_source)


def run_python(script, **variables):
    """Run `script` after processing the `.pth` file, and without this environment's own `site-packages`."""
    command = [sys.executable, "-S", "-c", f"import os, site, sys\nsite.addsitedir('site')\n{script}"]
    environment = {"HOME": str(Path("home").absolute()), **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def get_output(script, **variables):
    process = run_python(script, **variables)
    assert process.stderr == ""
    return process.stdout.strip()


@pytest.fixture(autouse=True)
def site_packages(sandbox):
    write_dgl(BUNDLED, "2.1.0", graphbolt_source="import torchdata")
    shutil.copyfile(dgl_finder.__file__, "site/_ntbench_dgl/__init__.py")
    Path("site/_ntbench_dgl.pth").write_text("import _ntbench_dgl; _ntbench_dgl.install_dgl_finder()\n")
    Path("home").mkdir()


def test_startup_imports_no_other_module():
    script = "modules = set(sys.modules)\nimport _ntbench_dgl as hook\nhook.install_dgl_finder()"
    Path("site/_ntbench_dgl.pth").unlink()
    assert get_output(f"{script}\nprint(*set(sys.modules) - modules)") == "_ntbench_dgl"


def test_second_copy_of_hook_adds_no_finder():
    shutil.copyfile(dgl_finder.__file__, "second_copy.py")
    script = "count = len(sys.meta_path)\nimport second_copy\nsecond_copy.install_dgl_finder()"
    assert get_output(f"{script}\nprint(len(sys.meta_path) - count)") == "0"


def test_bundled_dgl_loads_its_own_library_and_restores_environment():
    script = "import dgl\nprint(dgl.library_path, os.environ['DGL_LIBRARY_PATH'], 'DGLBACKEND' in os.environ)"
    assert get_output(script, DGL_LIBRARY_PATH="other") == f"{BUNDLED.absolute()} other False"


def test_directory_named_dgl_does_not_shadow_bundled_dgl():
    Path("dgl").mkdir()
    assert get_output("import dgl\nprint(dgl.__version__)") == "2.1.0"


def test_working_dgl_takes_precedence_and_is_unchanged():
    write_dgl(INSTALLED, "2.4.0+cu124", graphbolt_source="value = 7")
    values = "dgl.__version__, dgl.graphbolt.value, dgl.library_path, type(dgl.__spec__.loader).__name__"
    assert get_output(f"import dgl\nprint({values})") == "2.4.0+cu124 7 None SourceFileLoader"


def test_dgl_of_2018_is_not_imported():
    write_dgl(INSTALLED, "0.1.3", library_source="print('loaded')", final_source="from collections import Mapping")
    script = "import dgl, _ntbench_dgl\nprint(dgl.__version__, _ntbench_dgl.read_dgl_version())"
    assert get_output(script) == "2.1.0 2.1.0"


def test_dgl_whose_library_does_not_load_is_replaced_with_warning():
    write_dgl(INSTALLED, "2.4.0+cu124", library_source="raise OSError('libcudart.so.12 is missing')")
    process = run_python("from dgl._ffi.libinfo import __version__\nimport dgl\nprint(__version__, dgl.__version__)")
    assert process.stdout == "2.1.0 2.1.0\n"
    assert f"The DGL in {INSTALLED.absolute()} does not load (libcudart.so.12 is missing)" in process.stderr


def test_second_library_is_never_loaded():
    write_dgl(INSTALLED, "2.4.0", final_source="import missing_dependency")
    process = run_python("import dgl")
    assert process.returncode == 1
    assert "No module named 'missing_dependency'\nRepair the DGL in" in process.stderr


def test_graphbolt_error_is_raised_on_use():
    process = run_python("import dgl\nprint('imported')\ndgl.graphbolt.ItemSet")
    assert process.stdout == "imported\n"
    assert "ItemSet is unavailable, because GraphBolt does not load (No module named 'torchdata')" in process.stderr


def test_backend_defaults_to_pytorch_unless_user_selects_one():
    script = "import dgl\nprint(dgl.backend)"
    assert get_output(script) == "pytorch"
    assert get_output(script, DGLBACKEND="mxnet") == "mxnet"
    Path("home/.dgl").mkdir()
    Path("home/.dgl/config.json").write_text('{"backend": "tensorflow"}')
    assert get_output(script) == "None"


def test_import_fails_normally_without_any_dgl():
    shutil.rmtree(BUNDLED)
    assert run_python("import dgl").stderr.endswith("ModuleNotFoundError: No module named 'dgl'\n")


def test_real_dgl_imports_first_without_output_or_write_to_home_directory():
    INSTALLED.symlink_to(Path(dgl.__file__).parent)
    script = "import dgl\nprint(dgl.graph(([0, 1], [1, 1])).in_degrees().tolist(), dgl.__path__)"
    libraries = os.pathsep.join([str(INSTALLED.parent.absolute()), sysconfig.get_path("platlib")])
    assert get_output(script, PYTHONPATH=libraries) == f"[0, 2] {[str(INSTALLED.absolute())]}"
    assert list(Path("home").iterdir()) == []


def test_reported_versions_are_those_of_loaded_dgl():
    assert get_library_versions()["dgl"] == dgl.__version__
    assert get_runtime_versions()["dgl"] == dgl.__version__
    assert describe_dgl().startswith(f"DGL {dgl.__version__}, ")
