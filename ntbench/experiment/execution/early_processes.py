"""The processes that a local run starts before the driver imports torch, so that all of them load it at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ntbench.experiment.execution.fork_server import ForkServer, open_fork_server
from ntbench.experiment.execution.gpu_process import GpuProcess, open_gpu_process


class EarlyProcesses(NamedTuple):
    """Both only save time: without them, a pool starts its own processes."""

    fork_server: ForkServer | None = None
    gpu_process: GpuProcess | None = None  # Only the first pool can use it, since closing a pool kills it.


NO_EARLY_PROCESSES = EarlyProcesses()


@contextmanager
def open_early_processes(jobs: int | None, device: str) -> Iterator[EarlyProcesses]:
    """Start the processes that a local run with the options `jobs` and `device` can use, and kill them on exit."""
    with open_fork_server(jobs, device) as fork_server, open_gpu_process(jobs, device) as gpu_process:
        yield EarlyProcesses(fork_server, gpu_process)
