"""The choice between the inline, local, GPU and Dask worker pools."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ntbench.data.graphs.graphset import GraphSet
from ntbench.experiment.execution.early_processes import NO_EARLY_PROCESSES, EarlyProcesses
from ntbench.experiment.execution.gpu_pool import GpuPool
from ntbench.experiment.execution.local_pool import LocalPool
from ntbench.experiment.execution.mixed_pool import MixedPool
from ntbench.experiment.execution.pool import InlinePool, WorkerPool
from ntbench.experiment.execution.versions import get_runtime_versions
from ntbench.experiment.execution.worker import WorkerPayload, send_epoch
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.models.checks.output_checksum import OutputChecksum
from ntbench.models.training.devices import LocalWorkers

if TYPE_CHECKING:
    from distributed import Client


def open_worker_pool(
    graphs: GraphSet,
    checksums: Mapping[str, OutputChecksum | None],
    workers: LocalWorkers,
    max_jobs: int | None = None,
    scheduler: str | Client | None = None,
    user_modules: Sequence[ModuleType] = (),
    early_processes: EarlyProcesses = NO_EARLY_PROCESSES,
    other_graphs: Sequence[GraphSet] = (),
) -> WorkerPool[Any]:
    """Return a pool whose jobs receive `graphs` without their targets. Use it as a context manager.

    Args:
        graphs: The dataset.
        checksums: By model name, the output checksum that each worker must reproduce. None for a built-in model.
        workers: The local processes. Without any, and without `scheduler`, the jobs run in this process.
        max_jobs: The maximum number of concurrent jobs on a cluster, or on CPU and GPU workers together.
        scheduler: The address or client of a Dask scheduler, or None to run on this machine.
        user_modules: The modules that the plug-ins refer to, which are sent to a cluster with the jobs.
        early_processes: The processes that have already been started for local workers.
        other_graphs: Further datasets, which a job reaches with `WorkerContext.select_dataset`.
    """
    context = WorkerContext(graphs.without_targets(), other_graphs=[data.without_targets() for data in other_graphs])
    if scheduler is not None:
        from ntbench.experiment.execution.dask_pool import DaskPool

        return DaskPool(scheduler, _build_payload(context, checksums), max_jobs, user_modules)
    if workers.gpu_shares:
        payload = _build_payload(context, checksums)
        gpu_pool = GpuPool[Any](workers.gpu_shares, payload, early_processes.gpu_process)
        if workers.cpu_worker_count is None:
            return gpu_pool
        return MixedPool(gpu_pool, LocalPool(workers.cpu_worker_count, payload), max_jobs)
    if workers.cpu_worker_count is not None:
        return LocalPool(workers.cpu_worker_count, _build_payload(context, checksums), early_processes.fork_server)
    # The checksums were computed in this process, so there is nothing to verify.
    return InlinePool(context)


def _build_payload(context: WorkerContext, checksums: Mapping[str, OutputChecksum | None]) -> WorkerPayload:
    plugin_checksums = {name: checksum for name, checksum in checksums.items() if checksum is not None}
    context = replace(context, unverified_checksums=plugin_checksums, report_epoch=send_epoch)
    return WorkerPayload(pickle.dumps(context), get_runtime_versions())
