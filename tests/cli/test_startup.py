"""What a run imports before its fork server starts, and the imports that it defers."""

import gc
import subprocess
import sys

import pytest

from ntbench.cli.app import app
from ntbench.errors import NtbenchError
from ntbench.utils.environment import pause_gc

FIRST_IMPORTS_SCRIPT = """
import sys
import ntbench
from ntbench.cli.app import app
from ntbench.experiment.execution import fork_server

def print_libraries(jobs, device):
    sys.exit(f"imported: {{sorted(sys.modules.keys() & {{'torch', 'numba', 'optuna', 'mlflow'}})}}")

fork_server.open_fork_server = print_libraries
{call}
"""

DGL_DATA_SCRIPT = """
import sys
from ntbench.backend import dgl

assert "pandas" not in sys.modules
import dgl.data.karate
from dgl.data import *

assert KarateClubDataset is dgl.data.karate.KarateClubDataset
assert "TUDataset" in dir(dgl.data)
assert not hasattr(dgl.data, "Missing")
"""


@pytest.mark.parametrize("call", ["ntbench.tune('MUTAG')", "app(['tune', 'MUTAG'])"])
def test_fork_server_starts_before_the_driver_imports_torch(call):
    process = subprocess.run(
        [sys.executable, "-c", FIRST_IMPORTS_SCRIPT.format(call=call)], capture_output=True, text=True
    )
    assert process.stderr == "imported: []\n"


@pytest.mark.parametrize("option", ["--dry-run", "--scheduler=tcp://127.0.0.1:9", "--folds=0"])
def test_run_without_local_workers_opens_no_fork_server(monkeypatch, option):
    monkeypatch.setattr("ntbench.workflows.benchmark.open_early_processes", lambda *arguments: pytest.fail("opened"))
    with pytest.raises(NtbenchError):  # The dataset does not exist, so nothing connects to the scheduler.
        app(["tune", "missing.csv", option], standalone_mode=False)


def test_dgl_datasets_are_imported_on_first_use():
    subprocess.run([sys.executable, "-c", DGL_DATA_SCRIPT], check=True)


def test_pause_gc_restores_the_collector_after_an_error():
    freeze_count = gc.get_freeze_count()
    with pytest.raises(KeyboardInterrupt), pause_gc():
        raise KeyboardInterrupt
    assert gc.isenabled()
    assert gc.get_freeze_count() == freeze_count
