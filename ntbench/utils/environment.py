"""Process-wide configuration that must precede the import of DGL, torch and MLflow."""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ntbench.utils.dgl_finder import install_dgl_finder

_GC_THRESHOLD = 50_000  # allocations between collections of the youngest generation
_environment_lock = threading.RLock()
_has_frozen_objects = False


def configure_environment() -> None:
    """Select DGL's backend, disable MLflow's telemetry, and install the import hook for DGL."""
    # DGL's configuration file may select another backend.
    os.environ.setdefault("DGLBACKEND", "pytorch")
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    # Python has not run ntbench's `.pth` file if ntbench is on PYTHONPATH, or was installed after this process started.
    install_dgl_finder()


def raise_gc_threshold() -> None:
    """Run the garbage collector less often. Call this only in processes that ntbench owns.

    torch and MLflow create a million objects that live until exit. At Python's default threshold, traversing them
    repeatedly takes a quarter of the start-up time, and as long again at exit.
    """
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # Its bindings would report every uncollected object as a leak.
        gc.freeze()


@contextmanager
def pause_gc() -> Iterator[None]:
    """Disable the garbage collector for a block that creates long-lived objects, such as the import of torch."""
    global _has_frozen_objects
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        # Counting traverses the frozen objects, which takes 30 ms in a worker, so a positive count is remembered.
        _has_frozen_objects = _has_frozen_objects or gc.get_freeze_count() > 0
        if not _has_frozen_objects:
            # This moves the new objects to the oldest generation without traversing them.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


@contextmanager
def override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set the environment `variables` for the block, and restore their previous values after it."""
    with _environment_lock:
        previous_values = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            yield
        finally:
            for name in variables.keys() - previous_values.keys():
                del os.environ[name]
            os.environ.update(previous_values)
