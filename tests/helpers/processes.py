"""Helpers for tests that start real processes, and servers on loopback."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

NTBENCH = [sys.executable, "-m", "ntbench"]

_POLL_INTERVAL_SECONDS = 0.05


def wait_until(condition, timeout_seconds=120):
    """Call `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"The condition is still false after {timeout_seconds} s."
        time.sleep(_POLL_INTERVAL_SECONDS)
    return value


def wait_until_gone(processes):
    """Wait until all of the psutil `processes` have exited."""
    wait_until(lambda: not any(map(is_alive, processes)), timeout_seconds=30)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def list_worker_processes(parent):
    """Return the live worker processes among the descendants of `parent`, which must exist."""
    workers = []
    for child in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            # A forked worker has the command line of the fork server, which is its parent.
            is_forked = "multiprocessing.forkserver" in " ".join(psutil.Process(child.ppid()).cmdline())
            if is_forked or "LokyProcess" in " ".join(child.cmdline()):
                workers.append(child)
    return workers


def kill_process_tree(process):
    """Kill `process` and its descendants, unless it has exited."""
    try:
        parent = psutil.Process(process.pid)
        descendants = parent.children(recursive=True)
    except psutil.NoSuchProcess:
        return
    for member in (*descendants, parent):
        with suppress(psutil.NoSuchProcess):
            member.kill()


@contextmanager
def run_process(*command, **popen_options):
    """Start `command` with its standard output piped, and kill it and its descendants on exit."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            yield process
        finally:
            kill_process_tree(process)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_port_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_mlflow_server(port):
    """Run a tracking server whose database is `server.db` in the working directory."""
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///server.db", "--artifacts-destination", "served"]
    with run_process(*command, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}) as server:
        wait_until(lambda: is_port_open(port))
        yield server
