"""One CUDA stream per thread, so that the kernels of concurrent training runs overlap."""

import threading
from contextlib import AbstractContextManager, nullcontext

import torch

from ntbench.models.core.host_lock import release_host_lock


class _ThreadStreams(threading.local):
    """A thread keeps its streams, because torch caches memory per stream."""

    def __init__(self) -> None:
        self.by_device_index: dict[int, torch.cuda.Stream] = {}


_thread_streams = _ThreadStreams()


def use_thread_stream(device: str) -> AbstractContextManager[object]:
    """If `device` is a GPU, which must be the current one, select this thread's stream for the `with` block."""
    if torch.device(device).type != "cuda":
        return nullcontext()
    streams = _thread_streams.by_device_index
    device_index = torch.cuda.current_device()
    if device_index not in streams:
        streams[device_index] = torch.cuda.Stream()
    return torch.cuda.stream(streams[device_index])


def wait_for_stream(device: torch.device) -> None:
    """If `device` is a GPU, let other jobs use the host until the current stream has finished its work."""
    if device.type == "cuda":
        event = torch.cuda.Event(blocking=True)  # The default would spin, and occupy one core per training run.
        event.record()
        with release_host_lock():
            event.synchronize()
