"""The recording of a function's kernels as a CUDA graph, which replays them without running any Python."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

from ntbench.models.training.streams import wait_for_stream
from ntbench.utils.environment import pause_gc

type Replay = Callable[[], Tensor]  # Any later replay may overwrite its result.

# After an invalid recording, the allocator of pinned memory in torch 2.11 keeps a pointer to the graph forever.
_invalid_graphs: list[torch.cuda.CUDAGraph] = []


class Recorder:
    """Records the functions of one training run. Its graphs share their memory, so they must run on one stream.

    On another device than a GPU, the replay of a function is the function itself.
    """

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._is_cuda = self.device.type == "cuda"
        # Destroying a graph frees the cuBLAS workspace of its stream, which the others use. So all live until `close`.
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._pool = torch.cuda.graph_pool_handle() if self._is_cuda else None

    def record(self, function: Replay) -> Replay:
        """Return a replay of `function`, without running it. It must have run before, to load its kernels.

        If this raises, ordinary steps can continue, but earlier replays must not.
        """
        if not self._is_cuda:
            return function
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        # Unlike `torch.cuda.graph`, this neither waits for the whole device nor forbids other threads to use it. A
        # garbage collection could call CUDA from a destructor, which a recording does not allow.
        with pause_gc():
            graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
            try:
                output = function()
            finally:
                self._end_capture(graph)

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay

    @contextmanager
    def forbid_synchronization(self) -> Iterator[None]:
        """Make an operation raise if it would wait for the GPU. In a recording, it would corrupt the stream."""
        if not self._is_cuda:
            yield
            return
        previous_mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # torch warns that this does not detect every operation.
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(previous_mode)

    def close(self) -> None:
        """Destroy the graphs, once they have finished."""
        if not self._graphs:
            return
        wait_for_stream(self.device)
        for graph in self._graphs:
            graph.reset()
        self._graphs.clear()
        # Only `empty_cache` makes the graphs' memory reusable. It stalls all streams, so it should be rare.
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        if free_bytes < total_bytes / 2:
            torch.cuda.empty_cache()

    def _end_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        """End the recording. If a call such as `torch.cuda.synchronize` has invalidated it, clean up and raise."""
        try:
            graph.capture_end()
        except RuntimeError:
            _invalid_graphs.append(graph)
            # In torch 2.11, the generator would refuse to draw, and the allocator would never free its cache again.
            device_index = torch.cuda.current_device()
            generator = torch.cuda.default_generators[device_index]
            generator.graphsafe_set_state(generator.clone_state())
            assert self._pool is not None
            with suppress(RuntimeError):  # Later versions have ended the allocation, and release the pool in `reset`.
                torch._C._cuda_endAllocateToPool(device_index, self._pool)
                torch._C._cuda_releasePool(device_index, self._pool)
            raise
