"""Helpers that interrupt a real driver process, and compare its results with those of an uninterrupted run."""

import json
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import numpy as np
import psutil

from ntbench.experiment.storage.record_reader import read_arrays, read_evaluations
from ntbench.experiment.storage.workspace import get_tracking_uri
from tests.helpers.processes import NTBENCH, wait_until_gone

_TIME_KEYS = {"seconds", "started", "seconds_per_epoch", "finished", "reused_trial"}
_SIGNAL_EXIT_STATUS_OFFSET = 128


def stop_at_random(arguments, signals, directory, share):
    """Stop and resume an experiment until all `signals` are used. Whenever it finishes first, start a new one.

    Each signal is sent after a random delay of up to `share` times the duration of an uninterrupted run. Raise an
    AssertionError if a finished experiment differs from that run, and otherwise return a row of statistics.
    """
    reference_workspace = directory / "uninterrupted"
    driver = start_driver(arguments, reference_workspace)
    start_time = time.monotonic()
    assert driver.wait() == 0, driver.stderr.read()
    max_delay = share * (time.monotonic() - start_time)
    expected = read_workspace_results(reference_workspace)

    rng = np.random.default_rng(0)
    pending_signals = list(signals)
    stop_durations = []
    finished_count = 0
    while True:
        workspace = directory / str(finished_count)
        driver = start_driver(arguments, workspace)
        with suppress(subprocess.TimeoutExpired):
            driver.wait(rng.uniform(0, max_delay) if pending_signals else None)
        if driver.poll() is None:
            stop_durations.append(stop_driver(driver, pending_signals.pop()))
            continue
        assert driver.returncode == 0, driver.stderr.read()
        assert read_workspace_results(workspace) == expected, f"{workspace} differs from the uninterrupted run."
        finished_count += 1
        if not pending_signals:
            return {"stops": len(signals), "searches, all equal": finished_count, "slowest stop s": max(stop_durations)}


def start_driver(arguments, workspace):
    """Start `ntbench` with two workers. Return once it has loaded its libraries, before which it writes no file."""
    # A background job inherits SIG_IGN for SIGINT, unlike a command in a terminal.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    command = [*NTBENCH, *arguments, "--jobs", "2", "--json", "--workspace", str(workspace)]
    driver = subprocess.Popen(
        command, preexec_fn=restore_sigint, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    driver.stderr.readline()
    return driver


def stop_driver(driver, signal_number):
    """Send the signal and check how the driver exits. Return the seconds until it and all its workers have exited."""
    descendants = psutil.Process(driver.pid).children(recursive=True)
    start_time = time.monotonic()
    driver.send_signal(signal_number)
    _, stderr = driver.communicate(timeout=30)  # The pipe stays open until every process that inherited it exits.
    wait_until_gone(descendants)
    if signal_number != signal.SIGKILL and driver.returncode == _SIGNAL_EXIT_STATUS_OFFSET + signal_number:
        assert "the same command resumes" in stderr, stderr
        assert "Traceback" not in stderr, stderr
    else:  # The driver was killed, or was already exiting.
        assert driver.returncode in (0, -signal_number), stderr
    return time.monotonic() - start_time


def read_workspace_results(workspace):
    """Return the only record's evaluations without their times, all arrays of its fits, and the MLflow runs."""
    (record_directory,) = (workspace / "experiments").iterdir()
    evaluations = [
        json.loads(evaluation.model_dump_json(), object_hook=_remove_times)
        for evaluation in read_evaluations(record_directory)
    ]
    fits = {
        path.relative_to(record_directory): {key: array.tobytes() for key, array in read_arrays(path).items()}
        for path in record_directory.glob("fits/**/*.npz")
    }
    return {"evaluations": evaluations, "fits": fits, "runs": count_mlflow_runs(get_tracking_uri(workspace))}


def count_mlflow_runs(tracking_uri):
    """Count the active runs by name, status, parameters and curve length. Assert that no run is unfinished."""
    from mlflow import MlflowClient
    from mlflow.entities import ViewType

    client = MlflowClient(tracking_uri)
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    counts = Counter()
    for run in client.search_runs(experiment_ids, run_view_type=ViewType.ALL):
        assert run.info.status != "RUNNING", f"The run '{run.info.run_name}' is unfinished."
        if run.info.lifecycle_stage == "active":
            curve = client.get_metric_history(run.info.run_id, "curve/train_loss")
            counts[run.info.run_name, run.info.status, frozenset(run.data.params.items()), len(curve)] += 1
    return counts


def _remove_times(json_object):
    return {key: value for key, value in json_object.items() if key not in _TIME_KEYS}
