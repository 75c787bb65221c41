"""Signals that stop a driver."""

import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers.interruption import read_workspace_results, start_driver, stop_driver
from tests.helpers.processes import kill_process_tree, list_worker_processes, wait_until

# With 25 epochs, trials can be pruned.
TUNE_ARGUMENTS = shlex.split(
    "tune toy --no-baseline --folds 2 --trials 7 --repeats 1 --epochs 25 --set depth=2 --set width=8"
)


def count_stored_trials(workspace):
    (path,) = workspace.glob("experiments/*/optuna.db")
    with closing(sqlite3.connect(path)) as connection:
        (trial_count,) = connection.execute("SELECT COUNT(*) FROM trials").fetchone()
    return trial_count


def interrupt_driver(workspace, signal_number, min_trial_count):
    """Start a driver, signal it once it has workers and `min_trial_count` stored trials, and return its exit status."""
    driver = start_driver(TUNE_ARGUMENTS, workspace)
    try:
        wait_until(lambda: list_worker_processes(driver))
        wait_until(lambda: count_stored_trials(workspace) >= min_trial_count)
        stop_driver(driver, signal_number)
    finally:
        kill_process_tree(driver)
    return driver.returncode


@pytest.mark.with_mlflow
def test_interrupted_driver_resumes_to_results_of_uninterrupted_run(run_cli):
    workspace = Path("interrupted")
    # The first signal arrives while the workers start and MLflow opens, and the others during the search.
    assert interrupt_driver(workspace, signal.SIGINT, min_trial_count=0) == 128 + signal.SIGINT
    assert interrupt_driver(workspace, signal.SIGKILL, min_trial_count=3) == -signal.SIGKILL
    next_trial_count = count_stored_trials(workspace) + 1
    assert interrupt_driver(workspace, signal.SIGTERM, next_trial_count) == 128 + signal.SIGTERM

    run_cli(*TUNE_ARGUMENTS, "--jobs", "1", "--workspace", str(workspace))
    run_cli(*TUNE_ARGUMENTS, "--jobs", "1", "--workspace", "uninterrupted")
    assert read_workspace_results(workspace) == read_workspace_results(Path("uninterrupted"))


SIGNAL_SCRIPT = """
import logging, os, signal, time
from ntbench.cli.signals import handle_stop_signals

class SignalInFinalizer:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(5)

with handle_stop_signals():
    try:
        {send_signal}
        time.sleep(60)
    except KeyboardInterrupt:
        os.kill(os.getpid(), signal.SIGINT)  # A second signal must not interrupt the cleanup.
        logging.exception("SQLAlchemy logs an interruption like this.")
        print("cleaned up")
        raise ImportError("A library replaces the KeyboardInterrupt.")
"""


@pytest.mark.parametrize("send_signal", ["SignalInFinalizer()", "os.kill(os.getpid(), signal.SIGTERM)"])
def test_signal_stops_run_even_if_library_swallows_or_replaces_the_exception(send_signal):
    command = [sys.executable, "-c", SIGNAL_SCRIPT.format(send_signal=send_signal)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert process.returncode == 128 + signal.SIGTERM
    assert process.stderr.startswith("Stopped.")
    assert process.stdout == "cleaned up\n"
