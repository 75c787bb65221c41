"""Child processes that exit with their parent."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from loky import ProcessPoolExecutor

from ntbench.errors import NtbenchError

_PR_SET_PDEATHSIG = 1  # Linux sends the signal when the thread that started this process ends.
_PARENT_POLL_SECONDS = 0.5
_STDOUT_FILENO = 1
_STDERR_FILENO = 2


@contextmanager
def open_process_pool(process_count: int, crash_message: str) -> Iterator[Executor]:
    """Yield a temporary pool for work that is CPU-bound or may crash the interpreter.

    If a process dies, raise an NtbenchError with `crash_message`.
    """
    pool = ProcessPoolExecutor(process_count, initializer=exit_with_parent, initargs=(os.getpid(),))
    try:
        yield pool
    except BrokenExecutor:
        raise NtbenchError(crash_message) from None
    finally:
        pool.shutdown(kill_workers=True)


@contextmanager
def block_sigint() -> Iterator[None]:
    """Block SIGINT in this thread. A process that it starts inherits that, so Ctrl-C cannot interrupt its start-up."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def exit_with_parent(parent_pid: int) -> None:
    """Make this process exit when its parent does, ignore SIGINT, and redirect standard output to standard error."""
    attach_to_parent()
    threading.Thread(target=_exit_when_orphaned, args=(parent_pid,), daemon=True).start()


def attach_to_parent() -> None:
    """Do what `exit_with_parent` does, but without a thread. It misses a parent that has died, or is not on Linux."""
    os.dup2(_STDERR_FILENO, _STDOUT_FILENO)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # The polling thread cannot run while compiled code holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _exit_when_orphaned(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
