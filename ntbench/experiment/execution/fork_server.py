"""A process that imports the libraries while the driver does, and from which the local workers are forked.

It is multiprocessing's fork server, but an instance of our own, so that a user's program keeps the global one. It only
saves time: if it is absent or has died, loky spawns the workers. The driver imports this module before torch.
"""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import BytesIO
from multiprocessing import connection, forkserver, popen_forkserver, util
from multiprocessing.context import set_spawning_popen
from typing import Any

from loky.backend import reduction, spawn
from loky.backend.context import LokyContext
from loky.backend.process import LokyProcess

from ntbench.experiment.execution.worker import WORKER_ENVIRONMENT
from ntbench.utils.environment import override_environment
from ntbench.utils.processes import block_sigint
from ntbench.utils.resources import get_available_cores, get_available_memory

DRIVER_PID_VARIABLE = "NTBENCH_DRIVER_PID"

_PRELOAD_MODULE = "ntbench.experiment.execution.preload"
# pyarrow's allocator would start a thread when pyarrow is imported.
_SERVER_ENVIRONMENT = WORKER_ENVIRONMENT | {"JE_ARROW_MALLOC_CONF": "background_thread:false"}
_MIN_MEMORY_BYTES = 3 * 10**9  # With less, the default is to train without workers.


class ForkServer(forkserver.ForkServer):
    """A fork server that runs once, from `start` until `stop`, and is not restarted if it dies."""

    _forkserver_address: str
    _forkserver_pid: int | None

    @property
    def pid(self) -> int | None:
        return self._forkserver_pid

    def start(self) -> None:
        """Start the process, without waiting for its imports. Linux kills it when the calling thread ends."""
        self.set_forkserver_preload([_PRELOAD_MODULE])
        with block_sigint(), override_environment(_SERVER_ENVIRONMENT | {DRIVER_PID_VARIABLE: str(os.getpid())}):
            super().ensure_running()

    def ensure_running(self) -> None:
        """Raise an OSError if the server was stopped. The base class calls this before every fork."""
        if self.pid is None:
            raise ConnectionError("The fork server is not running.")

    def wait_until_ready(self) -> None:
        """Block until the server has finished its imports or has died."""
        if sys.version_info < (3, 14):
            return  # That server sends no challenge, and exits if a client disconnects. The first fork waits instead.
        with suppress(OSError, EOFError):
            self.ensure_running()
            with connection.Client(self._forkserver_address) as client:
                client.recv_bytes()  # The server challenges each client, and forgets one that does not answer.

    def stop(self) -> None:
        """Kill the server, which may still be importing, and with it any process that was forked from it."""
        if self.pid is not None:
            with suppress(OSError):  # The program may reap its children itself, or have deleted the socket.
                os.kill(self.pid, signal.SIGKILL)
                self._stop()  # type: ignore[attr-defined]
            self._forkserver_pid = None


class ForkServerContext(LokyContext):
    """Makes a loky executor fork its processes from `server`."""

    def __init__(self, server: ForkServer) -> None:
        self._server = server

    def Process(self, **arguments: Any) -> LokyProcess:
        process = _ForkedProcess(**arguments)
        process.server = self._server
        # A plug-in may have changed the driver's variables since the server started.
        process.env = os.environ | process.env
        return process


@contextmanager
def open_fork_server(jobs: int | None, device: str) -> Iterator[ForkServer | None]:
    """Start a fork server for a local run with the options `jobs` and `device`. Yield None if it cannot use one."""
    has_workers = jobs != 1 and get_available_cores() > 1 and get_available_memory() >= _MIN_MEMORY_BYTES
    # Neither CUDA nor the system libraries of macOS are safe to use after a fork.
    can_fork = device == "cpu" and sys.platform == "linux"
    # The server receives `sys.path` as source code, in which a Path would be a NameError.
    has_plain_path = all(type(entry) is str for entry in sys.path)
    if not (has_workers and can_fork and has_plain_path):
        yield None
        return
    server = ForkServer()
    try:
        # The temporary directory may not allow a socket, and under a debugger `__main__` may have no `__spec__`.
        with suppress(OSError, AttributeError):
            server.start()
        yield server
    finally:
        server.stop()


class _ForkedProcess(LokyProcess):
    """A process that is forked from `server`, or spawned if that fails. Either way its environment is `env`."""

    server: ForkServer
    env: Mapping[str, str]

    @staticmethod
    def _Popen(process: _ForkedProcess) -> Any:
        server = process.server
        del process.server  # The process is pickled, which the server cannot be.
        try:
            return _ForkedPopen(process, server)
        except (OSError, EOFError):
            return LokyProcess._Popen(process)

    def run(self) -> None:
        os.environ.clear()
        os.environ.update(self.env)
        super().run()


class _ForkedPopen(popen_forkserver.Popen):
    """Unlike the base class, it uses `server` instead of the global one, and does not run `__main__` again."""

    _fds: list[int]

    def __init__(self, process: LokyProcess, server: ForkServer) -> None:
        self._server = server
        super().__init__(process)

    def _launch(self, process: LokyProcess) -> None:
        message = BytesIO()
        set_spawning_popen(self)
        try:
            reduction.dump(spawn.get_preparation_data(process.name, init_main_module=False), message)
            reduction.dump(process, message)
        finally:
            set_spawning_popen(None)
        self.sentinel, message_fd = self._server.connect_to_new_process(self._fds)
        self.finalizer = util.Finalize(self, os.close, (self.sentinel,))
        with os.fdopen(message_fd, "wb") as pipe:
            pipe.write(message.getbuffer())
        self.pid = forkserver.read_signed(self.sentinel)
