"""Worker processes on a Dask cluster.

A Dask worker runs tasks in threads, which would share torch's random number generator. Each thread therefore passes
its jobs to a separate process, as the local pool does. These processes hold the data, and can be killed during a job.
"""

import asyncio
import logging
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from types import ModuleType
from typing import Any
from uuid import uuid4

import cloudpickle

from ntbench.errors import JobRequeueError, NtbenchError, require_extra
from ntbench.experiment.execution.epoch_reports import EpochReport, ReportCallback, ignore_report
from ntbench.experiment.execution.local_pool import ProcessSupervisor
from ntbench.experiment.execution.pool import Job, WorkerPool
from ntbench.experiment.execution.worker import WorkerPayload, deserialize_result, serialize_job
from ntbench.utils.credentials import redact_logs, redact_text, redact_uri
from ntbench.utils.progress import print_notice
from ntbench.utils.text import summarize_error

with require_extra("cluster", "Dask clusters"):
    from distributed import (
        Client,
        KilledWorker,
        Reschedule,
        Scheduler,
        SchedulerPlugin,
        Worker,
        WorkerPlugin,
        get_worker,
    )

_RESUME_HINT = "Finished training runs are saved, and the same command resumes."
_CONNECT_TIMEOUT_SECONDS = 10
_CLOSE_TIMEOUT_SECONDS = 2
_UNREGISTER_TIMEOUT_SECONDS = 3
_WORKER_COUNT_TIMEOUT_SECONDS = 1
_MAX_CONSECUTIVE_REQUEUES = 10
_DEFAULT_CAPACITY = 1000  # An adaptive cluster scales with the number of submitted jobs.


class DaskPool[ResultT](WorkerPool[ResultT]):
    """Runs jobs on the workers of a Dask scheduler, which may join and leave at any time.

    Args:
        scheduler: The scheduler's address, or a connected client, which is left open.
        payload: The data to send to every worker.
        max_jobs: The maximum number of jobs to run at a time.
        user_modules: Modules that the workers cannot import, and that are pickled by value.
    """

    def __init__(
        self,
        scheduler: str | Client,
        payload: WorkerPayload,
        max_jobs: int | None = None,
        user_modules: Sequence[ModuleType] = (),
    ) -> None:
        self.capacity = max_jobs or _DEFAULT_CAPACITY
        self._plugin_name = f"ntbench-{uuid4().hex}"
        self._job_counter = count()
        self._job_ids: dict[Future[bytes], int] = {}
        self._report_callbacks: dict[int, ReportCallback] = {}  # by job id
        self._thread_count = 0
        self._consecutive_requeues = 0
        with ExitStack() as stack:
            self._client = stack.enter_context(_open_client(scheduler))
            for module in user_modules:
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            self._executor = self._client.get_executor(pure=False)
            stack.callback(self._release_cluster)
            self._register_plugins(payload)
            self._client.subscribe_topic(self._plugin_name, self._forward_report)
            stack.callback(self._unsubscribe_from_reports)
            self._exit_stack = stack.pop_all()

    def submit(self, job: Job[ResultT], on_report: ReportCallback = ignore_report) -> Future[bytes]:
        job_id = next(self._job_counter)
        self._report_callbacks[job_id] = on_report
        with _translate_cluster_errors():
            future = self._executor.submit(run_ntbench_job, self._plugin_name, job_id, serialize_job(job))
        self._job_ids[future] = job_id
        return future

    def get_worker_count(self) -> int:
        with suppress(Exception):  # `get_result` reports a lost scheduler. Until then, the last count applies.
            self._thread_count = sum(self._client.nthreads(callback_timeout=_WORKER_COUNT_TIMEOUT_SECONDS).values())
        return min(self._thread_count, self.capacity)

    def get_result(self, future: Future[bytes]) -> ResultT:
        del self._report_callbacks[self._job_ids.pop(future)]
        try:
            result = deserialize_result(future.result())
        except KilledWorker:  # Dask also raises this for jobs that were only queued on the dead worker.
            self._consecutive_requeues += 1
            if self._consecutive_requeues <= _MAX_CONSECUTIVE_REQUEUES:
                raise JobRequeueError from None
            raise NtbenchError(
                f"Dask workers keep dying before they finish a job. See their logs. {_RESUME_HINT}"
            ) from None
        except CancelledError:
            raise NtbenchError(f"The Dask scheduler disconnected or canceled the jobs. {_RESUME_HINT}") from None
        self._consecutive_requeues = 0
        return result

    def close(self) -> None:
        self._exit_stack.close()

    def _register_plugins(self, payload: WorkerPayload) -> None:
        with _translate_cluster_errors():
            self._client.register_plugin(_CleanupSchedulerPlugin(self._client.id, self._plugin_name), self._plugin_name)
            self._client.register_plugin(_PayloadWorkerPlugin(payload), self._plugin_name)
            if not self._client.nthreads():
                print_notice("The scheduler has no worker yet. The run starts when one joins.")

    def _forward_report(self, event: tuple[float, Any]) -> None:
        """Pass a worker's event to its job's callback, unless the job's result arrived first."""
        _, (job_id, offset, epochs) = event
        self._report_callbacks.get(job_id, ignore_report)(EpochReport(offset, epochs))

    def _unsubscribe_from_reports(self) -> None:
        self._report_callbacks.clear()  # The client keeps the handler, and may outlive this pool.
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._plugin_name)

    def _release_cluster(self) -> None:
        """Cancel the jobs and unregister the plugins. If that fails, `_CleanupSchedulerPlugin` does it later."""
        if self._client.status != "running":
            return
        for future in self._job_ids:
            future.cancel()
        scheduler = self._client.scheduler
        for unregister_plugin in (scheduler.unregister_worker_plugin, scheduler.unregister_scheduler_plugin):
            with suppress(Exception):  # The connection and the scheduler can raise any exception.
                self._client.sync(
                    unregister_plugin, name=self._plugin_name, callback_timeout=_UNREGISTER_TIMEOUT_SECONDS
                )


def count_cluster_threads(scheduler: str | Client) -> int:
    """Return the total number of threads of the workers that are connected to `scheduler`."""
    with _translate_cluster_errors(), _open_client(scheduler) as client:
        return sum(client.nthreads().values())


def run_ntbench_job(plugin_name: str, job_id: int, serialized_job: bytes) -> bytes:
    """Run a job from a Dask worker's thread. Dask's dashboard lists the tasks under this function's name."""
    worker = get_worker()
    plugin = worker.plugins.get(plugin_name)
    if plugin is None:
        raise NtbenchError(
            f"A Dask worker did not receive the data. Check that ntbench is installed on it. {_RESUME_HINT}"
        )
    try:
        return plugin.supervisor.run_job(
            serialized_job, lambda report: worker.log_event(plugin_name, [job_id, *report])
        )
    except CancelledError:  # This worker is shutting down.
        raise Reschedule from None


class _PayloadWorkerPlugin(WorkerPlugin):
    """Carries the payload. The scheduler sends it to all current workers, and to each one that joins."""

    def __init__(self, payload: WorkerPayload) -> None:
        self.payload = payload

    def setup(self, worker: Worker) -> None:
        # A daemon process may not start children. Clearing the flag is safe, since ours exit with their parent.
        multiprocessing.current_process().daemon = False
        self.supervisor = ProcessSupervisor(self.payload)

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(self.supervisor.shutdown)


class _CleanupSchedulerPlugin(SchedulerPlugin):
    """Unregisters both plugins when the driver disconnects, which frees the workers even if the driver is killed."""

    def __init__(self, client_id: str, name: str) -> None:
        self.client_id = client_id
        self.name = name

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client != self.client_id:
            return
        scheduler.remove_plugin(self.name)
        if self.name in scheduler.worker_plugins:
            asyncio.ensure_future(scheduler.unregister_worker_plugin(comm=None, name=self.name))  # noqa: RUF006


@contextmanager
def _open_client(scheduler: str | Client) -> Iterator[Client]:
    """Yield `scheduler` if it is a client, and otherwise a new client that is closed on exit."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    client = _connect_client(scheduler)
    # Dask logs tracebacks when it loses the scheduler, which `DaskPool.get_result` reports in one message.
    logger = logging.getLogger("distributed.client")
    original_level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield client
    finally:
        with suppress(TimeoutError, OSError):
            client.close(timeout=_CLOSE_TIMEOUT_SECONDS)
        logger.setLevel(original_level)


def _connect_client(address: object) -> Client:
    if not isinstance(address, str) or not address.strip():
        received = redact_text(repr(address))
        raise NtbenchError(f"scheduler should be an address or a dask.distributed.Client, got {received:.60}.")
    try:
        with redact_logs(address):
            return Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except Exception as error:  # The type depends on the address's scheme, and a traceback would show its credentials.
        raise NtbenchError(
            f"Cannot reach a Dask scheduler at {redact_uri(address)} ({summarize_error(error, address)}). Start "
            "`dask scheduler`, and pass the address that it prints, such as tcp://HOST:8786."
        ) from None


@contextmanager
def _translate_cluster_errors() -> Iterator[None]:
    try:
        yield
    except NtbenchError:
        raise
    except Exception as error:  # Dask re-raises any exception of the scheduler or a worker.
        raise NtbenchError(
            f"The cluster rejected a request ({summarize_error(error)}). The scheduler and every worker must be "
            f"running, with the same version of ntbench. {_RESUME_HINT}"
        ) from None
