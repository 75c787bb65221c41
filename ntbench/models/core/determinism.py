"""Seeding and thread limits, which make a result independent of the process that computes it."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.utils.deterministic
from threadpoolctl import ThreadpoolController

from ntbench.errors import GpuMemoryError, NtbenchError

# The objects whose attribute `fp32_precision` allows TensorFloat-32, which has 10 bits of mantissa instead of 23.
_PRECISION_BACKENDS: tuple[Any, ...] = (
    torch.backends.cuda.matmul,
    torch.backends.cudnn.conv,  # type: ignore[attr-defined]
    torch.backends.cudnn.rnn,
)
# Outside torch's allocator, CUDA and its libraries report a lack of memory as a RuntimeError with one of these texts.
_OUT_OF_MEMORY_TEXTS = ("out of memory", "_ALLOC_FAILED")


class AlgorithmSettings(NamedTuple):
    """The process-wide settings by which torch selects CUDA kernels."""

    is_deterministic: bool
    warn_only: bool
    fills_uninitialized_memory: bool
    precisions: tuple[str, ...]  # for `_PRECISION_BACKENDS`

    @staticmethod
    def read() -> AlgorithmSettings:
        return AlgorithmSettings(
            torch.are_deterministic_algorithms_enabled(),
            torch.is_deterministic_algorithms_warn_only_enabled(),
            torch.utils.deterministic.fill_uninitialized_memory,  # type: ignore[attr-defined]
            _read_precisions(),
        )

    def apply(self) -> None:
        # `torch.use_deterministic_algorithms` sets the same flags, but imports torch's compiler, which takes seconds.
        torch._C._set_deterministic_algorithms(self.is_deterministic, warn_only=self.warn_only)
        torch.utils.deterministic.fill_uninitialized_memory = self.fills_uninitialized_memory  # type: ignore[attr-defined]
        if self.precisions != _read_precisions():
            _, *cudnn_precisions = self.precisions
            # `torch.backends.cudnn.flags` reads this older flag, and raises if it contradicts the precisions.
            torch.backends.cudnn.allow_tf32 = "tf32" in cudnn_precisions
            for backend, precision in zip(_PRECISION_BACKENDS, self.precisions, strict=True):
                if backend.fp32_precision != precision:
                    backend.fp32_precision = precision


def _read_precisions() -> tuple[str, ...]:
    return tuple(backend.fp32_precision for backend in _PRECISION_BACKENDS)


# An operation without a deterministic kernel warns. Filling memory would add a kernel to each allocation.
_DETERMINISTIC_SETTINGS = AlgorithmSettings(
    is_deterministic=True,
    warn_only=True,
    fills_uninitialized_memory=False,
    precisions=("ieee",) * len(_PRECISION_BACKENDS),
)


def limit_all_thread_pools() -> AbstractContextManager[object]:
    """Limit DGL's OpenMP pool and every BLAS pool to one thread."""
    return _get_thread_pools().limit(limits=1)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread if torch uses several.

    The idle threads of both pools spin, so with two pools on the same cores a training step takes ten times as long.
    """
    return _get_thread_pools("blas").limit(limits=1) if torch.get_num_threads() > 1 else nullcontext()


@cache
def _get_thread_pools(user_api: str | None = None) -> ThreadpoolController:
    if user_api:
        return _get_thread_pools().select(user_api=user_api)
    # The controller finds only libraries that are already loaded, and this import loads the BLAS that Numba calls.
    import_module("scipy.linalg")
    return ThreadpoolController()


@contextmanager
def deterministic_context(seed: int, device: str) -> Iterator[None]:
    """Run on one thread with seeded generators, so that a worker and the driver compute bit-identical results.

    The caller's thread count and generator states are restored on exit.
    """
    thread_count = torch.get_num_threads()
    # A plug-in may draw from the global generators of Python and NumPy.
    python_rng_state = random.getstate()
    numpy_rng_state = np.random.get_state()
    device_context = nullcontext() if device == "cpu" else _deterministic_cuda_context(seed, device)
    try:
        random.seed(seed)
        np.random.seed(seed)
        with limit_all_thread_pools(), torch.random.fork_rng(devices=[]), torch.enable_grad(), device_context:
            torch.set_num_threads(1)
            # Weight decay drives unused weights into the subnormal range, where arithmetic is many times slower.
            torch.set_flush_denormal(True)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_rng_state)
        np.random.set_state(numpy_rng_state)
        torch.set_flush_denormal(False)
        torch.set_num_threads(thread_count)


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` says that a GPU has too little free memory."""
    return isinstance(error, torch.OutOfMemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY_TEXTS)


def check_device_exists(device: str) -> None:
    """Raise an NtbenchError if `device`, such as "cuda" or "cuda:1", does not exist."""
    if device == "cpu":
        return
    device_index = int(device.partition(":")[2] or 0)
    device_count = torch.cuda.device_count()
    if device_index >= device_count:
        raise NtbenchError(
            f"device is '{device}', but torch {torch.__version__} finds {device_count} CUDA device(s). "
            "Install a CUDA build of torch, or use --device cpu."
        )


@contextmanager
def _deterministic_cuda_context(seed: int, device: str) -> Iterator[None]:
    """Seed `device` and select deterministic algorithms, since atomic additions sum in an arbitrary order."""
    check_device_exists(device)
    previous_settings = AlgorithmSettings.read()
    _DETERMINISTIC_SETTINGS.apply()
    try:
        with torch.cuda.device(device), _seed_cuda_generator(seed), torch.autograd.set_multithreading_enabled(False):
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        # A TooLargeError would only skip the trial, so results would depend on what else is using the GPU.
        raise GpuMemoryError(
            f"The GPU ({device}) ran out of memory. Finished training runs are saved. If other processes use the GPU, "
            "stop them and rerun the command. Otherwise start a new experiment with a lower --set max_batch_gb=N."
        ) from error
    finally:
        previous_settings.apply()


@contextmanager
def _seed_cuda_generator(seed: int) -> Iterator[None]:
    """Give the current device's default generator a new state object, which no earlier CUDA graph can advance."""
    device_index = torch.cuda.current_device()  # This initializes CUDA, which creates the default generators.
    generator = torch.cuda.default_generators[device_index]
    previous_state = generator.graphsafe_get_state()
    generator.graphsafe_set_state(generator.clone_state())
    try:
        generator.manual_seed(seed)
        yield
    finally:
        generator.graphsafe_set_state(previous_state)
