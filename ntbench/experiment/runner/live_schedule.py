"""When the curve of a running job is written to MLflow."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from ntbench.experiment.execution.job_loop import RunningJob
from ntbench.experiment.execution.jobs import TrainingJob
from ntbench.experiment.runner.study import Study

# A shorter training run is logged once, when it has finished.
_WRITE_INTERVAL_SECONDS = 10

type RunningTraining = RunningJob[Study, TrainingJob]


class _Write(NamedTuple):
    time: float = -math.inf  # by `time.monotonic`
    epoch_count: int = 0


class LiveSchedule:
    """A job is due if it has new epochs, and `_WRITE_INTERVAL_SECONDS` have passed since its start and last write."""

    def __init__(self) -> None:
        self._last_writes: dict[TrainingJob, _Write] = {}
        self._due_jobs: list[RunningTraining] = []

    @property
    def has_due_job(self) -> bool:
        return bool(self._due_jobs)

    def set_running_jobs(self, running_jobs: Sequence[RunningTraining]) -> None:
        self._last_writes = {entry.job: self._last_writes.get(entry.job, _Write()) for entry in running_jobs}
        self._due_jobs = [running_job for running_job in running_jobs if self._is_due(running_job)]

    def pop_due_job(self) -> RunningTraining:
        """Return the due job whose last write is the oldest, and count it as written."""
        running_job = min(self._due_jobs, key=lambda entry: self._last_writes[entry.job].time)
        self._due_jobs.remove(running_job)
        self._last_writes[running_job.job] = _Write(time.monotonic(), len(running_job.curve))
        return running_job

    def _is_due(self, running_job: RunningTraining) -> bool:
        last_write = self._last_writes[running_job.job]
        waited_seconds = time.monotonic() - max(running_job.start_time, last_write.time)
        return len(running_job.curve) > last_write.epoch_count and waited_seconds >= _WRITE_INTERVAL_SECONDS
