"""The check that a pool with worker processes reports the epochs of its jobs."""

import time
from pathlib import Path

from ntbench.data.tasks.epoch import Epoch
from ntbench.experiment.execution.worker import send_epoch
from tests.helpers.processes import wait_until


def check_pool_reports_epochs(pool):
    """Assert that a job's epochs arrive while it runs, and that those of the previous job are not among them."""
    release_path = Path("release").resolve()

    def send_epochs_and_wait(context):
        send_epoch(Epoch(1, 2, 3))
        send_epoch(Epoch(4, 5, 6))
        while not release_path.exists():
            time.sleep(0.01)

    def list_reported_epochs():
        return [list(epoch) for report in reports for epoch in report.epochs]

    pool.get_result(pool.submit(lambda context: send_epoch(Epoch(0, 0, 0))))
    reports = []
    future = pool.submit(send_epochs_and_wait, reports.append)
    wait_until(lambda: len(list_reported_epochs()) >= 2)
    release_path.touch()
    pool.get_result(future)
    assert not reports[0].epochs
    assert list_reported_epochs() == [[1, 2, 3], [4, 5, 6]]
