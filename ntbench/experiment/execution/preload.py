"""The start-up of the fork server, which runs when the server imports this module. No other process may import it."""

import gc
import os
from contextlib import suppress
from pathlib import Path

from ntbench.experiment.execution.fork_server import DRIVER_PID_VARIABLE
from ntbench.experiment.execution.worker import load_libraries
from ntbench.utils.processes import attach_to_parent


def _prepare_server() -> None:
    """Load the libraries. Exit if forking would be useless or unsafe, which makes the driver spawn its workers."""
    attach_to_parent()
    if os.getppid() == int(os.environ[DRIVER_PID_VARIABLE]):
        gc.disable()
        with suppress(Exception):  # The driver or a spawned worker gets the same error, and reports it.
            load_libraries()
            gc.freeze()  # A collection in a worker would copy every page that holds a library's objects.
            gc.enable()
            if len(list(Path("/proc/self/task").iterdir())) == 1:
                return
    os._exit(1)


_prepare_server()
