"""MLflow's web interface for a workspace, served only on the loopback address."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ntbench.errors import NtbenchError
from ntbench.experiment.storage.record_reader import list_finished_experiments
from ntbench.experiment.storage.workspace import (
    MLFLOW_FILE,
    UI_HOST,
    get_artifacts_directory,
    get_tracking_uri,
    get_web_url,
    uses_workspace_store,
)
from ntbench.utils.credentials import redact_logs, redact_text, redact_uri
from ntbench.utils.files import expand_user
from ntbench.utils.text import summarize_error

_EXPERIMENT_LIST_ROUTE = "#/experiments?workflowType=machine_learning"
_POLL_INTERVAL_SECONDS = 0.1


def get_ui_url(workspace: Path, port: int) -> str:
    """Return the URL of the latest finished experiment's model table, or of the experiment list if there is none."""
    from ntbench.experiment.tracking.store import get_latest_route

    tracking_uri = get_tracking_uri(workspace)
    experiment_names = list(list_finished_experiments(workspace))
    try:
        with redact_logs(tracking_uri):
            route = get_latest_route(tracking_uri, experiment_names)
    except Exception as error:  # MLflow propagates any exception of its store.
        message = f"Cannot read MLflow at {redact_uri(tracking_uri)} ({summarize_error(error, tracking_uri)})."
        raise NtbenchError(message) from None
    return get_web_url(tracking_uri, route or _EXPERIMENT_LIST_ROUTE, port)


@contextmanager
def serve_ui(workspace: Path, port: int) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Run an MLflow server for the duration of the context. Yield `(url, process)` once it accepts connections."""
    if uses_workspace_store(workspace) and not (expand_user(workspace) / MLFLOW_FILE).exists():
        raise NtbenchError(f"{workspace} has no runs yet. Run `ntbench tune` first, or pass another --workspace.")
    if _is_port_open(port):
        raise NtbenchError(f"Port {port} is in use. Choose another with --port.")

    with TemporaryFile() as log_file:
        server = _start_server(workspace, port, log_file)
        try:
            # Importing MLflow here overlaps with the server's start-up.
            url = get_ui_url(workspace, port)
            _wait_for_server(server, port, log_file, get_tracking_uri(workspace))
            yield url, server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _start_server(workspace: Path, port: int, log_file: IO[bytes]) -> subprocess.Popen[bytes]:
    """Start `mlflow server` in a new process group, so that its child processes can be stopped with it."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", UI_HOST, "--port", str(port), "--workers", "1"]
    command += ["--artifacts-destination", get_artifacts_directory(workspace).as_uri()]
    environment = os.environ | {
        # The URI can contain a password, and other users can read a command line.
        "MLFLOW_BACKEND_STORE_URI": get_tracking_uri(workspace),
        # MLflow's job runners would take 2 GB of memory.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return subprocess.Popen(command, env=environment, stdout=log_file, stderr=log_file, process_group=0)


def _wait_for_server(server: subprocess.Popen[bytes], port: int, log_file: IO[bytes], tracking_uri: str) -> None:
    """Wait until `port` is open. If `server` exits first, raise `NtbenchError` with the last line of its log."""
    while not _is_port_open(port):
        if server.poll() is not None:
            log_file.seek(0)
            last_line = log_file.read().decode(errors="replace").strip().split("\n")[-1]
            raise NtbenchError(f"The MLflow server did not start: {redact_text(last_line, tracking_uri)}")
        time.sleep(_POLL_INTERVAL_SECONDS)


def _is_port_open(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((UI_HOST, port)) == 0
