"""`ntbench ui`."""

import os
import signal
import sys
import webbrowser
from contextlib import suppress
from typing import Annotated

from typer import Option

from ntbench.cli.options import WorkspaceOption
from ntbench.errors import NtbenchError
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE, UI_PORT, get_tracking_uri, is_server_uri


def run_ui_command(
    port: Annotated[int, Option(metavar="N", min=1, max=65535, help="The port on 127.0.0.1.")] = UI_PORT,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Open the workspace's latest comparison in MLflow."""
    from ntbench.workflows.ui import get_ui_url, serve_ui

    if is_server_uri(get_tracking_uri(workspace)):
        _open_url(get_ui_url(workspace, port))
        return
    # These signals must also raise KeyboardInterrupt, so that `serve_ui` stops the server.
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve_ui(workspace, port) as (url, server):
        _open_url(url)
        print("Press Ctrl-C to stop the server.", flush=True)
        exit_status = server.wait()
        raise NtbenchError(f"The MLflow server exited unexpectedly with status {exit_status}. Start it again.")


def _open_url(url: str) -> None:
    """Print `url`, and open it in a browser if the session is interactive and has a display."""
    print(f"MLflow is at {url}", flush=True)
    # Without a display, a text browser would take over the terminal.
    has_display = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
    if sys.stdout.isatty() and has_display:
        webbrowser.open(url)
