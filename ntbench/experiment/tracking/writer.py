"""Writing to one MLflow experiment in steps, so that a failed step costs no other and leaves no run unfinished."""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.errors import DeletedExperimentError
from ntbench.experiment.storage.workspace import get_tracking_uri
from ntbench.experiment.tracking.run_data import RunData
from ntbench.utils.credentials import redact_logs, redact_uri
from ntbench.utils.progress import print_notice
from ntbench.utils.text import summarize_error

if TYPE_CHECKING:
    from ntbench.experiment.tracking.store import MlflowExperiment

_MAX_CONSECUTIVE_FAILURES = 5


class ExperimentWriter:
    """Runs idempotent steps on an MLflow experiment. A failure prints a notice, and is never raised.

    Attributes:
        is_disabled: Whether further steps are skipped, because the store is unreachable or rejects every step.
    """

    def __init__(self, workspace: Path, name: str, owner: str) -> None:
        self.is_disabled = False
        self._workspace = workspace
        self._name = name
        self._owner = owner
        self._uri = get_tracking_uri(workspace)
        self._experiment: MlflowExperiment | None = None
        self._was_opened = False
        self._consecutive_failures = 0
        self._has_printed_notice = False

    @property
    def is_open(self) -> bool:
        return self._experiment is not None

    def read_keys(self) -> Container[str]:
        """Return the keys of the finished runs. This opens the experiment if necessary."""
        if not self.is_open:
            self.run_step(lambda experiment: None)
        return self._experiment.run_ids if self._experiment else ()

    def add_run(self, key: str, run_data: RunData, common_tags: dict[str, str], live_key: str = "") -> None:
        self.run_step(lambda experiment: experiment.add_run(key, run_data, common_tags, live_key))

    def update_live_run(self, live_key: str, run_data: RunData, common_tags: dict[str, str]) -> None:
        self.run_step(lambda experiment: experiment.update_live_run(live_key, run_data, common_tags))

    def add_metric(self, key: str, name: str, value: float, timestamp: float) -> None:
        self.run_step(lambda experiment: experiment.add_metric(key, name, value, timestamp))

    def add_artifact(self, key: str, artifact: Path) -> None:
        self.run_step(lambda experiment: experiment.add_artifact(key, artifact))

    def close(self) -> None:
        """Discard the runs that are still RUNNING. An experiment that was never opened has none from this writer."""
        if self._was_opened:
            self.run_step(lambda experiment: experiment.discard_unfinished_runs())

    def run_step[T](self, step: Callable[[MlflowExperiment], T]) -> T | None:
        """Return `step(experiment)`, or None if it fails twice.

        After a failure the experiment is opened again, which finds what the failed write has left in the store.
        """
        if self.is_disabled:
            return None
        with suppress(Exception):  # MLflow re-raises any exception of its store.
            return self._attempt_step(step)
        self._experiment = None
        try:
            return self._attempt_step(step)
        except Exception as error:
            self._print_failure(error)
        self._recover()
        return None

    def _attempt_step[T](self, step: Callable[[MlflowExperiment], T]) -> T:
        result = self._call_with_experiment(step)
        self._consecutive_failures = 0
        return result

    def _call_with_experiment[T](self, function: Callable[[MlflowExperiment], T]) -> T:
        # This imports MLflow, which is slow and may fail.
        from ntbench.experiment.tracking.store import MlflowExperiment, lock_store

        with redact_logs(self._uri), lock_store(self._workspace):
            if self._experiment is None:
                self._experiment = MlflowExperiment(self._workspace, self._name, self._owner)
                self._was_opened = True
            return function(self._experiment)

    def _recover(self) -> None:
        """Discard the run that a failed step left unfinished, and decide whether to attempt further steps."""
        self._consecutive_failures += 1
        was_reachable = self.is_open
        self._experiment = None
        self.is_disabled = True
        if was_reachable:
            with suppress(Exception):
                self._call_with_experiment(lambda experiment: experiment.discard_unfinished_runs())
                self.is_disabled = self._consecutive_failures >= _MAX_CONSECUTIVE_FAILURES

    def _print_failure(self, error: Exception) -> None:
        if self._has_printed_notice:
            return
        self._has_printed_notice = True
        if isinstance(error, DeletedExperimentError):
            print_notice(str(error))
            return
        cause = summarize_error(error, self._uri)
        print_notice(
            f"Logging '{self._name}' to MLflow at {redact_uri(self._uri)} failed ({cause}). The experiment "
            "continues, and its record is complete. Rerun the command to add what MLflow lacks."
        )
