"""A disk that fills up, a tracking server that becomes unreachable, and drivers that share a workspace."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ntbench import NtbenchError
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE, get_tracking_uri
from tests.helpers.experiments import (
    FOLDS,
    get_reproducible_results,
    hook_training_results,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.interruption import count_mlflow_runs
from tests.helpers.processes import find_free_port, run_mlflow_server

pytestmark = pytest.mark.with_mlflow

RUN_COUNT = 6  # `tune_two_studies` runs four trials and then two fits.


def tune_two_studies(**options):
    return run_small_tune(no_baseline=True, splits=write_splits_file(FOLDS[:2]), **options)


@pytest.fixture
def small_disk(sandbox):
    """The mount point of a 12 MB file system."""
    mount_point = Path("disk").resolve()
    mount_point.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", mount_point], capture_output=True)
    if mount.returncode:
        pytest.skip("Mounting a file system requires root.")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)


@pytest.mark.parametrize("full_at_count", [2, 5], ids=["at a trial", "at a fit"])
def test_full_disk_loses_no_finished_run(small_disk, monkeypatch, full_at_count):
    filler_path = small_disk / "filler"

    def fill_disk(result_count):
        if result_count == full_at_count:
            filler_path.write_bytes(bytes(shutil.disk_usage(small_disk).free))

    reference = tune_two_studies()
    results = hook_training_results(monkeypatch, fill_disk)
    with pytest.raises(NtbenchError, match=r"Cannot write .* Free some .*space"):
        tune_two_studies(workspace=small_disk)
    assert len(results) == full_at_count

    filler_path.unlink()
    resumed = tune_two_studies(workspace=small_disk)
    assert len(results) == RUN_COUNT
    assert get_reproducible_results(resumed) == get_reproducible_results(reference)
    assert count_mlflow_runs(resumed.tracking_uri) == count_mlflow_runs(reference.tracking_uri)


def test_tracking_server_outage_loses_nothing_and_rerun_updates_mlflow(
    empty_mlflow_database, closed_port, monkeypatch, capsys
):
    reference = tune_two_studies(workspace="reference")
    port = find_free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    outage = pytest.MonkeyPatch()

    def start_outage(result_count):
        # A proxy that refuses connections has the effect of a stopped server, and saves starting a second one.
        if result_count == 3:
            outage.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
            outage.setenv("no_proxy", "")

    results = hook_training_results(monkeypatch, start_outage)
    shutil.copyfile(empty_mlflow_database, "server.db")
    with run_mlflow_server(port):
        try:
            interrupted = tune_two_studies()
        finally:
            outage.undo()
        assert get_reproducible_results(interrupted) == get_reproducible_results(reference)
        assert "The experiment continues" in capsys.readouterr().err
        assert count_mlflow_runs(interrupted.tracking_uri).total() == 2

        rerun = tune_two_studies()
        assert count_mlflow_runs(rerun.tracking_uri) == count_mlflow_runs(reference.tracking_uri)
    assert len(results) == RUN_COUNT


# The drivers are forked after the imports, so that they start at the same time.
CONCURRENT_DRIVERS_SCRIPT = """
import multiprocessing, sys
import ntbench.experiment.tracking.store
from tests.helpers.experiments import DATA

train = ntbench.train
options = {"no_baseline": True, "repeats": 4, "epochs": 1, "jobs": 1, "splits": sys.argv[1]}
context = multiprocessing.get_context("fork")
drivers = [context.Process(target=train, args=[DATA], kwargs=options | {"name": name}) for name in ("a", "b")]
for driver in drivers:
    driver.start()
for driver in drivers:
    driver.join()
sys.exit(any(driver.exitcode for driver in drivers))
"""


def test_concurrent_experiments_share_new_workspace():
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-c", CONCURRENT_DRIVERS_SCRIPT, write_splits_file()]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert "MLflow" not in process.stderr
    runs_per_experiment = len(FOLDS) * 4 + 1  # the fits and the summary
    assert count_mlflow_runs(get_tracking_uri(DEFAULT_WORKSPACE)).total() == 2 * runs_per_experiment
