"""Worker processes that die, or that have different code from the driver."""

import os
import pickle
import signal
import sys

import psutil
import pytest

from ntbench import NtbenchError
from ntbench.errors import WorkerLostError
from ntbench.experiment.execution.local_pool import LocalPool
from tests.helpers.epoch_reporting import check_pool_reports_epochs
from tests.helpers.processes import list_worker_processes, wait_until


def test_local_pool_retries_killed_job_and_fails_only_the_job_that_always_crashes(empty_payload, tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once(context):
        if not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return "retried"

    with LocalPool(2, empty_payload) as pool:
        retried_future = pool.submit(kill_worker_once)
        crashing_future = pool.submit(lambda context: os.kill(os.getpid(), signal.SIGSEGV))
        healthy_future = pool.submit(lambda context: "healthy")
        assert pool.get_result(retried_future) == "retried"
        assert pool.get_result(healthy_future) == "healthy"
        with pytest.raises(WorkerLostError, match=r"died 3 times \(SIGSEGV"):
            pool.get_result(crashing_future)


def test_local_pool_replaces_worker_that_dies_before_reading_payload(empty_payload):
    context_size = 10**7  # far more than a pipe's buffer
    payload = empty_payload._replace(pickled_context=pickle.dumps(bytes(context_size)))
    existing_workers = set(list_worker_processes(psutil.Process()))
    with LocalPool(1, payload) as pool:
        future = pool.submit(len)
        (worker,) = wait_until(lambda: set(list_worker_processes(psutil.Process())) - existing_workers)
        worker.send_signal(signal.SIGINT)  # The worker has this signal blocked.
        worker.kill()
        future.exception(timeout=60)
        assert pool.get_result(future) == context_size


def test_local_pool_reports_epochs_of_spawned_worker(empty_payload):
    with LocalPool(1, empty_payload) as pool:
        check_pool_reports_epochs(pool)


def test_worker_rejects_jobs_of_driver_with_different_versions(empty_payload):
    payload = empty_payload._replace(driver_versions={"torch": "1.0"})
    with LocalPool(1, payload) as pool:
        for _ in range(2):  # Only the first job carries the payload.
            with pytest.raises(NtbenchError, match=r"different code from the driver \(torch .* instead of 1\.0\)"):
                pool.get_result(pool.submit(repr))


def test_worker_starts_without_importing_heavy_libraries(empty_payload):
    with LocalPool(1, empty_payload) as pool:
        imported_modules = pool.get_result(pool.submit(lambda context: set(sys.modules)))
    assert "ntbench.experiment.execution.worker" in imported_modules
    assert not imported_modules & {"torch", "dgl", "numba", "optuna", "mlflow"}
