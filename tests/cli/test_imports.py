"""What ntbench imports and configures in a new process."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers.experiments import run_small_train


def list_imported_modules(script):
    """Run `script` in a new interpreter, and return the names in `sys.modules` after it."""
    output = subprocess.check_output([sys.executable, "-c", f"{script}\nimport sys\nprint(*sys.modules)"], text=True)
    return set(output.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        pytest.param(["--help"], {"numpy", "pydantic", "rich"}, id="help"),
        pytest.param(["trees", "CSL"], {"torch", "mlflow"}, id="trees"),
    ],
)
def test_command_imports_no_unneeded_library(arguments, forbidden_modules):
    modules = list_imported_modules(f"from ntbench.cli.app import app\napp({arguments!r}, standalone_mode=False)")
    assert "typer" in modules
    assert modules & forbidden_modules == set()


def test_write_report_imports_neither_torch_nor_mlflow():
    run_small_train(epochs=1, no_baseline=True)
    modules = list_imported_modules("import ntbench\nntbench.write_report()")
    assert "jinja2" in modules
    assert modules & {"torch", "mlflow"} == set()


def test_import_disables_mlflow_telemetry():
    script = "import ntbench\nfrom mlflow.telemetry.utils import is_telemetry_disabled\nprint(is_telemetry_disabled())"
    # The variables that pytest or CI set would disable telemetry by themselves.
    environment = {"PATH": os.environ["PATH"], "HOME": str(Path.cwd())}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == "True"


def test_missing_dgl_prints_remedy():
    script = "import sys\nsys.modules['dgl'] = None\nfrom ntbench.cli.app import main\nmain()"
    process = subprocess.run([sys.executable, "-c", script, "models"], capture_output=True, text=True)
    assert process.returncode == 2
    assert re.fullmatch(r"Error: DGL does not load .* Reinstall ntbench, which includes DGL.*\n", process.stderr)
