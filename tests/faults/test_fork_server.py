"""Workers that are forked from a server, and the server's own faults."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from ntbench.errors import NtbenchError, WorkerLostError
from ntbench.experiment.execution import fork_server as fork_server_module
from ntbench.experiment.execution.fork_server import ForkServer, open_fork_server
from ntbench.experiment.execution.local_pool import LocalPool
from tests.helpers.epoch_reporting import check_pool_reports_epochs
from tests.helpers.processes import is_alive, run_process, wait_until, wait_until_gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Other systems spawn their workers.")

STARTING_DRIVER_SCRIPT = """
import time
from ntbench.experiment.execution.fork_server import ForkServer

server = ForkServer()
server.start()
print(server.pid, flush=True)
try:
    time.sleep(60)
except KeyboardInterrupt:
    server.stop()
"""


@pytest.fixture(scope="module")
def server():
    server = ForkServer()
    server.start()
    yield server
    server.stop()


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.setattr(fork_server_module, "get_available_cores", lambda: 4)
    monkeypatch.setattr(fork_server_module, "get_available_memory", lambda: 10**10)


def run_job(pool, job):
    return pool.get_result(pool.submit(job))


def test_server_has_one_thread_and_its_workers_have_the_libraries(server, empty_payload):
    with LocalPool(1, empty_payload, server) as pool:
        parent_pid, modules = run_job(pool, lambda context: (os.getppid(), set(sys.modules)))
    assert parent_pid == server.pid
    assert psutil.Process(server.pid).num_threads() == 1
    assert modules >= {"torch", "dgl", "numba"}
    assert not modules & {"mlflow", "pandas", "pytest"}


def test_local_pool_reports_epochs_of_forked_worker(server, empty_payload):
    with LocalPool(1, empty_payload, server) as pool:
        check_pool_reports_epochs(pool)


def test_forked_worker_has_current_state_of_driver(server, empty_payload, monkeypatch, tmp_path):
    server.wait_until_ready()
    monkeypatch.setenv("PLUGIN_SETTING", "late")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "sibling_module.py").write_text("VALUE = 42")
    with LocalPool(1, empty_payload, server) as pool:
        environment = run_job(pool, lambda context: dict(os.environ))
        assert run_job(pool, lambda context: __import__("sibling_module").VALUE) == 42
        assert run_job(pool, lambda context: __import__("torch").get_num_threads()) == 1
        assert run_job(pool, lambda context: Path.cwd()) == tmp_path
    assert environment["PLUGIN_SETTING"] == "late"
    assert environment["OMP_NUM_THREADS"] == "1"
    # glibc reads this variable only when a program starts.
    assert psutil.Process(server.pid).environ()["MALLOC_TRIM_THRESHOLD_"] == str(2**28)


def test_killed_worker_fails_only_its_job_and_is_replaced_by_a_fork(server, empty_payload):
    with LocalPool(2, empty_payload, server) as pool:
        crashing_future = pool.submit(lambda context: os.kill(os.getpid(), signal.SIGKILL))
        assert run_job(pool, lambda context: "healthy") == "healthy"
        with pytest.raises(WorkerLostError, match=r"died 3 times \(SIGKILL"):
            pool.get_result(crashing_future)
        futures = [pool.submit(lambda context: time.sleep(0.2) or os.getppid()) for _ in range(2)]
        assert [pool.get_result(future) for future in futures] == [server.pid] * 2
    wait_until(lambda: not psutil.Process(server.pid).children())


def test_forked_worker_rejects_jobs_of_driver_with_different_versions(server, empty_payload):
    payload = empty_payload._replace(driver_versions={"torch": "1.0"})
    with LocalPool(1, payload, server) as pool, pytest.raises(NtbenchError, match="different code from the driver"):
        run_job(pool, repr)


def test_job_is_retried_in_a_spawned_worker_if_the_server_is_killed(empty_payload, monkeypatch):
    monkeypatch.setattr(fork_server_module, "_PRELOAD_MODULE", "ntbench.experiment.execution.worker")
    server = ForkServer()
    server.start()
    server_pid = server.pid

    def kill_server(context):
        if os.getppid() == server_pid:
            os.kill(server_pid, signal.SIGKILL)
            time.sleep(60)
        return os.getppid()

    try:
        with LocalPool(1, empty_payload, server) as pool:
            assert run_job(pool, kill_server) == os.getpid()
    finally:
        server.stop()


def test_server_that_has_a_second_thread_forks_no_worker(empty_payload, monkeypatch, tmp_path):
    source = "import threading, time\nthreading.Thread(target=time.sleep, args=[60], daemon=True).start()\n"
    (tmp_path / "threaded_preload.py").write_text(f"{source}import ntbench.experiment.execution.preload")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(fork_server_module, "_PRELOAD_MODULE", "threaded_preload")
    server = ForkServer()
    server.start()
    try:
        with LocalPool(1, empty_payload, server) as pool:
            assert run_job(pool, lambda context: os.getppid()) == os.getpid()
    finally:
        server.stop()


@pytest.mark.parametrize(("send_signal", "signal_number"), [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)])
def test_starting_server_exits_silently_with_its_driver(send_signal, signal_number):
    script = f"import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n{STARTING_DRIVER_SCRIPT}"
    with run_process(sys.executable, "-c", script, stderr=subprocess.PIPE, process_group=0) as driver:
        server_process = psutil.Process(int(driver.stdout.readline()))
        wait_until(lambda: sum(server_process.cpu_times()[:2]) > 0.02)
        send_signal(driver.pid, signal_number)
        wait_until_gone([server_process])
        _, stderr = driver.communicate(timeout=30)
    assert stderr == ""


def test_open_fork_server_leaves_no_trace_in_the_program(large_machine):
    environment = dict(os.environ)
    global_state = vars(multiprocessing.forkserver._forkserver).copy()
    for _ in range(2):
        with open_fork_server(jobs=None, device="cpu") as server:
            server_process = psutil.Process(server.pid)
            assert dict(os.environ) == environment
            assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        assert not is_alive(server_process)
    assert vars(multiprocessing.forkserver._forkserver) == global_state


def test_workers_are_spawned_if_the_server_cannot_start(large_machine, empty_payload, monkeypatch):
    monkeypatch.delattr(sys.modules["__main__"], "__spec__")
    with open_fork_server(jobs=2, device="cpu") as server, LocalPool(1, empty_payload, server) as pool:
        assert run_job(pool, lambda context: os.getppid()) == os.getpid()


@pytest.mark.parametrize(
    ("jobs", "device", "platform"), [(1, "cpu", "linux"), (2, "cuda", "linux"), (2, "cpu", "darwin")]
)
def test_open_fork_server_starts_nothing_for_run_that_cannot_fork(large_machine, monkeypatch, jobs, device, platform):
    monkeypatch.setattr(sys, "platform", platform)
    with open_fork_server(jobs, device) as server:
        assert server is None
