"""The choice of each model's device, and of the number of training runs that this machine runs at a time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from ntbench.errors import NtbenchError
from ntbench.models.core.determinism import check_device_exists
from ntbench.models.core.model import Model
from ntbench.utils.progress import print_notice
from ntbench.utils.resources import get_available_cores, get_available_memory
from ntbench.utils.text import pluralize

MAX_JOBS_PER_GPU = 32  # Each job needs its own CUDA stream, and torch has this many.

_HOST_BYTES_PER_PROCESS = 10**9  # the libraries and a small batch
_HOST_BYTES_PER_GPU_PROCESS = 3 * 10**9  # with CUDA's libraries and the cache of DAGs
_HOST_BYTES_PER_GPU_JOB = 25 * 10**7  # a DAG that has left the cache, and the batches of an epoch
_DEVICE_DIRECTORY = Path("/dev")


class GpuShare(NamedTuple):
    """A GPU, and the maximum number of jobs that it runs at a time."""

    device: str  # such as "cuda:1"
    job_count: int


class LocalWorkers(NamedTuple):
    """The worker processes of a run on this machine. Without any, the driver trains."""

    cpu_worker_count: int | None = None
    gpu_shares: Sequence[GpuShare] = ()  # one for each process that runs the models which support GPUs

    @property
    def gpu_job_count(self) -> int:
        return sum(share.job_count for share in self.gpu_shares)


def choose_devices(models: Sequence[Model], device: str, is_local: bool = True) -> dict[str, str]:
    """Map each model's name to `device` if the model supports it, and otherwise to "cpu", with a notice.

    With `is_local`, check that this machine has `device`. The workers of a cluster check their own machines.
    """
    device_type, _, index = device.partition(":")
    is_cuda = device == "cuda" or (device_type == "cuda" and index.isdecimal())
    if device != "cpu" and not is_cuda:
        raise NtbenchError(f"device should be 'cpu', 'cuda' or 'cuda:N', got {device!r}.")
    if is_local:
        check_device_exists(device)
    return {model.name: _choose_device(model, device) for model in models}


def plan_local_workers(models: Sequence[Model], device: str, jobs: int | None) -> LocalWorkers:
    """Return the processes that train `models`, for the options `device` and `jobs`."""
    gpus = list_gpus(device) if jobs != 1 and any(model.uses_gpu for model in models) else []
    if not gpus:
        return LocalWorkers(get_local_worker_count(jobs))
    gpu_shares = _divide_jobs(gpus, jobs)
    if all(model.uses_gpu for model in models):
        return LocalWorkers(None, gpu_shares)
    # Each GPU's process occupies a core.
    cpu_worker_count = max(get_default_worker_count() - len(gpu_shares), 1)
    return LocalWorkers(min(cpu_worker_count, jobs or cpu_worker_count), gpu_shares)


def list_gpus(device: str) -> list[str]:
    """Return the GPUs that the option `device` selects. This creates no CUDA context."""
    if device != "cuda":
        return [] if device == "cpu" else [device]
    device_count = torch.cuda.device_count()
    if device_count == 1:
        return ["cuda:0"]
    # Another type of GPU rounds differently, so a result would depend on which GPU was free.
    names = [torch.cuda.get_device_name(index) for index in range(device_count)]
    gpus = [f"cuda:{index}" for index, name in enumerate(names) if name == names[0]]
    if len(gpus) < device_count:
        print_notice(f"Using {len(gpus)} of {device_count} GPUs: those of the same type as cuda:0 ({names[0]}).")
    return gpus


def get_local_worker_count(jobs: int | None) -> int | None:
    """Return the number of CPU worker processes to start for the option `jobs`, or None to train in this process."""
    core_count = get_available_cores()
    if jobs and jobs > core_count:
        print_notice(f"--jobs is {jobs}, but this process may use {core_count} core(s). Starting one worker per core.")
        return core_count
    worker_count = jobs or get_default_worker_count()
    return worker_count if worker_count > 1 else None


def get_default_worker_count() -> int:
    """Return one CPU worker per core, limited by the host's memory."""
    max_process_count = get_available_memory() // _HOST_BYTES_PER_PROCESS
    return max(1, min(get_available_cores(), max_process_count - 1))  # One process is the driver.


def print_unused_gpu_notice(models: Iterable[Model]) -> None:
    """Point out `--device cuda` if one of `models` could use a GPU of this machine."""
    if any(model.uses_gpu for model in models) and _has_usable_gpu():
        print_notice("This machine has a GPU, but this run uses the CPU. To train on the GPU, pass --device cuda.")


def _has_usable_gpu() -> bool:
    """Look for the driver's device files, because asking torch initializes the driver, which can take seconds."""
    if not torch.backends.cuda.is_built() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(os.access(path, os.R_OK | os.W_OK) for path in _DEVICE_DIRECTORY.glob("nvidia[0-9]*"))


def _divide_jobs(gpus: Sequence[str], jobs: int | None) -> list[GpuShare]:
    """Divide `jobs` evenly among `gpus`. The default is as many as their streams and the host's memory allow."""
    max_job_count = MAX_JOBS_PER_GPU * len(gpus)
    if jobs is None:
        free_bytes = get_available_memory() - _HOST_BYTES_PER_PROCESS
        gpus = gpus[: max(free_bytes // (_HOST_BYTES_PER_GPU_PROCESS + _HOST_BYTES_PER_GPU_JOB), 1)]
        free_bytes -= _HOST_BYTES_PER_GPU_PROCESS * len(gpus)
        jobs = max(free_bytes // _HOST_BYTES_PER_GPU_JOB, 1)
    elif jobs > max_job_count:
        print_notice(f"--jobs is {jobs}, but {pluralize(len(gpus), 'GPU')} can run {max_job_count} at a time.")
    job_counts = [min(len(range(index, jobs, len(gpus))), MAX_JOBS_PER_GPU) for index in range(len(gpus))]
    return [GpuShare(gpu, job_count) for gpu, job_count in zip(gpus, job_counts, strict=True) if job_count]


def _choose_device(model: Model, device: str) -> str:
    if device != "cpu" and not model.uses_gpu:
        print_notice(f"{model.name} does not support GPUs, and runs on the CPU.")
        return "cpu"
    return device
