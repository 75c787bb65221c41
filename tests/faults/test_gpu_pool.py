"""The GPU pool with real processes, whose device is the CPU."""

import os
import pickle
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor

import psutil
import pytest

from ntbench import NtbenchError
from ntbench.data.tasks.epoch import Epoch
from ntbench.errors import GpuMemoryError, WorkerLostError
from ntbench.experiment.execution import gpu_pool, supervised_pool
from ntbench.experiment.execution.epoch_reports import EpochReporter
from ntbench.experiment.execution.gpu_pool import GpuPool
from ntbench.experiment.execution.gpu_process import open_gpu_process
from ntbench.experiment.execution.gpu_scheduler import GpuScheduler
from ntbench.experiment.execution.versions import get_runtime_versions
from ntbench.experiment.execution.worker import WorkerPayload, send_epoch
from ntbench.models.core.host_lock import release_host_lock
from ntbench.models.training.devices import GpuShare
from tests.helpers.processes import is_alive, list_worker_processes, wait_until

THREAD_COUNT = 4
TIMEOUT_SECONDS = 60


def create_pool(gpu_count=1, device="cpu", spare_process=None):
    """Return a pool whose jobs receive a dict that the threads of a process share."""
    payload = WorkerPayload(pickle.dumps({}), get_runtime_versions())
    return GpuPool([GpuShare(device, THREAD_COUNT)] * gpu_count, payload, spare_process)


@pytest.fixture(scope="module")
def pool():
    with create_pool() as pool:
        yield pool


@pytest.fixture
def inline_processes(monkeypatch):
    """Replace the processes with objects that call `job(process)` in the pool's threads. Return the list of them."""
    processes = []

    class InlineProcess:
        is_alive = True

        def __init__(self):
            self.running_jobs = set()
            processes.append(self)

        def configure(self, device, thread_count, payload):
            pass

        def run_job(self, job, reporter):
            self.running_jobs.add(job)
            try:
                return pickle.dumps(job(self))
            finally:
                self.running_jobs.remove(job)

        def close(self):
            self.is_alive = False

    monkeypatch.setattr(gpu_pool, "GpuProcess", InlineProcess)
    monkeypatch.setattr(supervised_pool, "serialize_job", lambda job: job)
    return processes


def run_jobs(pool, jobs):
    futures = [pool.submit(job) for job in jobs]
    return [pool.get_result(future) for future in futures]


def test_jobs_overlap_in_the_reused_threads_of_one_process(pool):
    def wait_for_other_jobs(shared):
        barrier = shared.setdefault("barrier", threading.Barrier(THREAD_COUNT))
        with release_host_lock():
            barrier.wait(TIMEOUT_SECONDS)
        return os.getpid(), threading.get_native_id(), os.environ["CUDA_DEVICE_MAX_CONNECTIONS"]

    pids, thread_ids, connection_counts = zip(*run_jobs(pool, [wait_for_other_jobs] * 3 * THREAD_COUNT), strict=True)
    assert len(set(pids) - {os.getpid()}) == 1
    assert len(set(thread_ids)) == THREAD_COUNT
    assert set(connection_counts) == {"32"}


def test_each_running_job_reports_its_own_epochs(pool, tmp_path):
    def create_job(value):
        def send_epochs(shared):
            for epoch_index in range(2):
                send_epoch(Epoch(value, epoch_index, 0))
            with release_host_lock():
                while not (tmp_path / "release").exists():
                    time.sleep(0.01)

        return send_epochs

    def list_epochs(job_reports):
        return [epoch for report in job_reports for epoch in report.epochs]

    reports = [[], []]
    futures = [pool.submit(create_job(value), reports[value].append) for value in range(2)]
    wait_until(lambda: all(len(list_epochs(job_reports)) == 2 for job_reports in reports))
    (tmp_path / "release").touch()
    for value, future in enumerate(futures):
        pool.get_result(future)
        assert not reports[value][0].epochs
        assert list_epochs(reports[value]) == [[value, 0, 0], [value, 1, 0]]


def test_exception_reaches_the_driver_with_its_traceback_and_spares_the_process(pool):
    (pid,) = run_jobs(pool, [lambda shared: os.getpid()])
    with pytest.raises(KeyError, match=r"(?s)In the worker process.*test_gpu_pool\.py"):
        run_jobs(pool, [lambda shared: shared["missing"]])
    assert run_jobs(pool, [lambda shared: os.getpid()]) == [pid]


def test_jobs_that_run_out_of_memory_finish_with_fewer_beside_them(pool):
    def create_job(value):
        def allocate_memory(shared):
            allocations = shared.setdefault("allocations", set())
            if len(allocations) == 2:
                shared["failure_count"] = shared.get("failure_count", 0) + 1
                raise GpuMemoryError("The GPU ran out of memory.")
            allocations.add(value)
            with release_host_lock():
                while "failure_count" not in shared:
                    time.sleep(0.01)
            allocations.remove(value)
            return value

        return allocate_memory

    assert run_jobs(pool, map(create_job, range(8))) == list(range(8))


def test_all_jobs_of_a_dead_process_run_again_in_a_new_one(pool, tmp_path):
    marker_path = tmp_path / "crashed"

    def wait_for_crash(shared):
        shared["has_other_job"] = True
        delay = 0 if marker_path.exists() else TIMEOUT_SECONDS
        with release_host_lock():
            time.sleep(delay)
        return os.getpid()

    def crash_once(shared):
        if marker_path.exists():
            return os.getpid()
        with release_host_lock():
            while "has_other_job" not in shared:
                time.sleep(0.01)
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)

    (old_pid,) = run_jobs(pool, [lambda shared: os.getpid()])
    (new_pid,) = set(run_jobs(pool, [wait_for_crash, crash_once]))
    assert new_pid != old_pid


def test_death_counts_only_against_a_job_that_ran_alone(inline_processes):
    job_counts = []

    def crash(process):
        job_counts.append(len(process.running_jobs))
        process.close()
        raise BrokenExecutor("SIGSEGV(-11)")

    def wait_for_crash(process):
        if process is inline_processes[0]:
            wait_until(lambda: not process.is_alive)
            raise BrokenExecutor("SIGSEGV(-11)")
        return len(process.running_jobs)

    with create_pool() as pool:
        future = pool.submit(wait_for_crash)
        wait_until(lambda: inline_processes and inline_processes[0].running_jobs)
        with pytest.raises(WorkerLostError, match=r"died 3 times \(SIGSEGV"):
            run_jobs(pool, [crash])
        assert pool.get_result(future) == 1
    assert job_counts == [2, 1, 1, 1]


def test_process_that_is_killed_during_start_up_fails_its_job_with_the_signal():
    with open_gpu_process(jobs=None, device="cuda") as process:
        reporter = EpochReporter(lambda report: None)
        os.kill(process._process.pid, signal.SIGKILL)
        with pytest.raises(BrokenExecutor, match=r"SIGKILL\(-9\)"):
            process.run_job(bytes(10**7), reporter)


def test_early_process_reports_an_unusable_gpu_and_ends_with_the_pool():
    existing_workers = set(list_worker_processes(psutil.Process()))
    with open_gpu_process(jobs=None, device="cuda:99") as process:
        (worker,) = wait_until(lambda: set(list_worker_processes(psutil.Process())) - existing_workers)
        worker.send_signal(signal.SIGINT)  # The worker has this signal blocked.
        with create_pool(device="cuda:99", spare_process=process) as pool:
            with pytest.raises(NtbenchError, match="The GPU cuda:99 cannot be used"):
                run_jobs(pool, [repr])
            assert set(list_worker_processes(psutil.Process())) - existing_workers == {worker}
            assert is_alive(worker)
        assert not is_alive(worker)


def test_closing_the_pool_cancels_its_jobs():
    reports = []
    with create_pool() as pool:
        futures = [pool.submit(lambda shared: time.sleep(TIMEOUT_SECONDS), reports.append) for _ in range(8)]
        wait_until(lambda: len(reports) == THREAD_COUNT)
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(timeout=0)


def test_out_of_memory_is_an_error_only_alone_in_a_new_process(inline_processes):
    attempts = []

    def need_too_much_memory(process):
        attempts.append((inline_processes.index(process), len(process.running_jobs)))
        raise GpuMemoryError("The GPU ran out of memory.")

    def wait_for_failure(process):
        wait_until(lambda: attempts)
        return "finished"

    with create_pool() as pool:
        future = pool.submit(wait_for_failure)
        wait_until(lambda: inline_processes and inline_processes[0].running_jobs)
        with pytest.raises(GpuMemoryError):
            run_jobs(pool, [need_too_much_memory])
        assert pool.get_result(future) == "finished"
    assert attempts == [(0, 2), (0, 1), (1, 1)]


def test_later_pool_replaces_the_spare_process_that_an_earlier_one_closed(inline_processes):
    spare_process = gpu_pool.GpuProcess()
    for expected_index in range(2):
        with create_pool(spare_process=spare_process) as pool:
            assert run_jobs(pool, [inline_processes.index]) == [expected_index]


def test_two_gpus_take_equal_shares(inline_processes):
    barrier = threading.Barrier(6)

    def create_job():
        def get_process_index(process):
            barrier.wait(TIMEOUT_SECONDS)
            return inline_processes.index(process)

        return get_process_index

    with create_pool(gpu_count=2) as pool:
        assert sorted(run_jobs(pool, [create_job() for _ in range(6)])) == [0, 0, 0, 1, 1, 1]


def test_scheduler_lowers_the_limit_after_running_out_of_memory_and_raises_it_again():
    scheduler = GpuScheduler([3])
    slots = [scheduler.acquire_slot(3) for _ in range(3)]
    assert scheduler.record_out_of_memory(slots[2]) == 3
    scheduler.release_slot(slots[2])
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(scheduler.acquire_slot, 3)
        wait_until(lambda: scheduler._requests)
        assert not future.done()
        for _ in range(3):
            scheduler.record_success(slots[1])
        scheduler.release_slot(slots[1])
        future.result(TIMEOUT_SECONDS)
        executor.submit(scheduler.acquire_slot, 3).result(TIMEOUT_SECONDS)
