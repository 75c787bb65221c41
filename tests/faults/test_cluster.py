"""A real Dask scheduler and workers, which share no directory with the driver."""

import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client

from ntbench import NtbenchError
from ntbench.experiment.execution import dask_pool
from ntbench.experiment.execution.dask_pool import DaskPool
from tests.helpers.epoch_reporting import check_pool_reports_epochs
from tests.helpers.experiments import (
    FOLDS,
    get_reproducible_results,
    hook_training_results,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.plugin_sources import HELPERS, PLUGIN
from tests.helpers.processes import (
    find_free_port,
    is_port_open,
    kill_process_tree,
    list_worker_processes,
    run_process,
    wait_until,
    wait_until_gone,
)

DASK = str(Path(sys.executable).with_name("dask"))
LOOPBACK_OPTIONS = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    """A scheduler process, to which workers can be added. All processes are killed when `exit_stack` closes."""

    def __init__(self, exit_stack, working_directory):
        self._exit_stack = exit_stack
        self._working_directory = working_directory
        port = find_free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start_process("scheduler", "--port", str(port))
        wait_until(lambda: is_port_open(port))

    def start_worker(self, thread_count):
        return self._start_process("worker", self.address, "--nthreads", str(thread_count))

    def _start_process(self, *arguments):
        process = run_process(DASK, *arguments, *LOOPBACK_OPTIONS, cwd=self._working_directory)
        return self._exit_stack.enter_context(process)


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    # Dask then fails a job when its first worker dies, instead of its fourth.
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with ExitStack() as exit_stack:
        yield Cluster(exit_stack, tmp_path_factory.mktemp("cluster"))


def test_cluster_matches_local_run_when_its_worker_is_replaced(cluster, monkeypatch, request):
    dask_workers = [cluster.start_worker(thread_count=1)]
    Path("my_helpers.py").write_text(HELPERS)
    Path("layers.py").write_text(PLUGIN.replace('globals()["by_" + "name"]', "by_name"))
    request.addfinalizer(lambda: sys.modules.pop("my_helpers", None))
    options = {"models": "dag-mine", "plugins": "layers.py", "trials": 3, "splits": write_splits_file(FOLDS[:2])}
    expected = get_reproducible_results(run_small_tune(workspace="local", **options))

    def replace_worker(result_count):
        if result_count == 3:
            kill_process_tree(dask_workers[0])
            dask_workers.append(cluster.start_worker(thread_count=1))

    hook_training_results(monkeypatch, replace_worker)
    with Client(cluster.address, set_as_default=False) as client:
        actual = get_reproducible_results(run_small_tune(scheduler=client, jobs=None, **options))
        (plugin_names,) = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    assert actual == expected
    assert not any("ntbench" in name for name in plugin_names)
    assert dask_workers[1].poll() is None
    assert list_worker_processes(dask_workers[1]) == []


# It occupies both threads of the Dask worker with jobs that create a file named for their process id.
DRIVER_SCRIPT = """
import os, pathlib, pickle, sys, time
from ntbench.experiment.execution.dask_pool import DaskPool
from ntbench.experiment.execution.worker import WorkerPayload

def block_worker(context, directory=pathlib.Path.cwd()):
    (directory / f"{os.getpid()}.pid").touch()
    time.sleep(600)

with DaskPool(sys.argv[1], WorkerPayload(pickle.dumps(None), {})) as pool:
    pool.submit(block_worker)
    pool.submit(block_worker).result()
"""


def test_cluster_is_freed_when_driver_is_killed_and_reports_lost_scheduler(cluster, empty_payload):
    cluster.start_worker(thread_count=2)
    with run_process(sys.executable, "-c", DRIVER_SCRIPT, cluster.address):
        wait_until(lambda: len(list(Path().glob("*.pid"))) == 2)  # Each thread has a separate process.
        worker_processes = [psutil.Process(int(path.stem)) for path in Path().glob("*.pid")]
    wait_until_gone(worker_processes)

    with DaskPool(cluster.address, empty_payload) as pool:
        assert pool.get_result(pool.submit(repr)) == "None"
        assert pool.get_worker_count() == 2
        check_pool_reports_epochs(pool)
        future = pool.submit(lambda context: time.sleep(600))
        kill_process_tree(cluster.scheduler)
        assert pool.get_worker_count() == 2
        with pytest.raises(NtbenchError, match="The Dask scheduler disconnected"):
            pool.get_result(future)


def test_tune_reports_unreachable_scheduler(closed_port, monkeypatch):
    monkeypatch.setattr(dask_pool, "_CONNECT_TIMEOUT_SECONDS", 0.3)
    with pytest.raises(NtbenchError, match="Cannot reach a Dask scheduler at"):
        run_small_tune(scheduler=f"tcp://127.0.0.1:{closed_port}")
