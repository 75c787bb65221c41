"""Idempotent writing of runs to MLflow. Importing this module loads MLflow, which is slow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunInfo, RunTag

from ntbench.errors import DeletedExperimentError
from ntbench.experiment.storage.sqlite import create_database
from ntbench.experiment.storage.workspace import (
    MLFLOW_FILE,
    get_artifacts_directory,
    get_tracking_uri,
    is_server_uri,
    uses_workspace_store,
)
from ntbench.experiment.tracking.run_data import RunData
from ntbench.utils.credentials import redact_uri
from ntbench.utils.files import expand_user, write_atomic

_KEY_TAG = "ntbench.key"
_OWNER_TAG = "ntbench.settings"
_LIVE_TAG = "ntbench.live"  # The run was created during its training.
_ARTIFACT_TAG = "ntbench.artifact"  # It is set after the upload, and its value is the file name.
_DEFAULT_ROUTE_TAG = "ntbench.route"  # The value is "TIMESTAMP ROUTE".
_PROXIED_ARTIFACTS_PREFIX = "mlflow-artifacts:/"
_LOCK_TIMEOUT_SECONDS = 300

logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
# With MLflow's default of seven retries of two minutes each, an unresponsive server would stall the search.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
# Otherwise MLflow prints two links to standard output for every run that ends on a server.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


@contextmanager
def lock_store(workspace: Path) -> Iterator[None]:
    """Lock the workspace's MLflow database, and create it if necessary. Do nothing for any other tracking URI.

    Drivers that share a workspace need the lock, because MLflow's transactions on SQLite have race conditions.
    """
    if not uses_workspace_store(workspace):
        yield
        return
    directory = expand_user(workspace)
    with FileLock(directory / "mlflow.lock", timeout=_LOCK_TIMEOUT_SECONDS, poll_interval=0.01):
        create_database(directory / MLFLOW_FILE, lambda uri: MlflowClient(uri).search_experiments())
        yield


class _LiveRun(NamedTuple):
    """An MLflow run that is written while it trains."""

    info: RunInfo
    logged_data: RunData  # the contents at its last write


class MlflowExperiment:
    """The runs that one record has in an MLflow experiment, which is created if necessary.

    Records with the same name share an MLflow experiment. The runs of other records are never modified. A deleted
    experiment is restored only in the workspace's own store.

    Only the instance that created a live run knows which points it has. Any other instance discards it, so that no
    point is logged twice.

    Attributes:
        id: MLflow's id of the experiment.
        owner: The digest that identifies the record.
        run_ids: The ids of the record's finished runs, by key.
    """

    def __init__(self, workspace: Path, name: str, owner: str) -> None:
        self.owner = owner
        self._workspace = workspace
        self._client = MlflowClient(get_tracking_uri(workspace))
        self.id = self._get_or_create_experiment(name)
        self.run_ids: dict[str, str] = {}
        self._unfinished_runs: dict[str, RunInfo] = {}  # A write failed, or a driver was stopped during one.
        self._live_runs: dict[str, _LiveRun] = {}  # by live key
        self._metric_names: dict[str, set[str]] = {}  # by run id
        self._run_ids_with_artifact: set[str] = set()
        self._index_runs()

    @property
    def owner_filter(self) -> str:
        """The search filter that selects this record's runs."""
        return f"tags.`{_OWNER_TAG}` = '{self.owner}'"

    def has_other_owners(self) -> bool:
        """Return whether the experiment has runs of another record, which must not be compared with these."""
        return bool(self._client.search_runs([self.id], f"tags.`{_OWNER_TAG}` != '{self.owner}'", max_results=1))

    def add_run(self, key: str, run_data: RunData, common_tags: dict[str, str], live_key: str = "") -> None:
        """Write a finished run under `key`, unless it is there.

        If there is a live run under `live_key`, or an unfinished run under `key`, that run is completed.
        """
        if key in self.run_ids:
            # The training was repeated, because the record had lost it.
            if live_run := self._live_runs.pop(live_key, None):
                self._discard_run(live_run.info)
            return
        if live_run := self._pop_live_run(live_key, run_data):
            run = live_run.info
            tags = [RunTag(name, value) for name, value in self._build_tags(key, run_data, {}).items()]
            self._client.log_batch(run.run_id, _build_metrics(run_data, live_run.logged_data), tags=tags)
            if run_data.name != run.run_name:
                self._client.update_run(run.run_id, name=run_data.name)
        else:
            # Completing a run is safe, because MLflow ignores a parameter or a metric point that it receives twice.
            unfinished_run = self._unfinished_runs.pop(key, None)
            run = unfinished_run or self._create_run(key, run_data, common_tags)
            self._log_contents(run, run_data)
        self._client.set_terminated(run.run_id, run_data.status, run_data.end_ms)
        self.run_ids[key] = run.run_id

    def update_live_run(self, live_key: str, run_data: RunData, common_tags: dict[str, str]) -> None:
        """Append the new points of `run_data` to the RUNNING run `live_key`, which is created if necessary."""
        if live_run := self._pop_live_run(live_key, run_data):
            run = live_run.info
            self._client.log_batch(run.run_id, _build_metrics(run_data, live_run.logged_data))
        else:
            run = self._create_run(live_key, run_data, common_tags | {_LIVE_TAG: "true"})
            self._log_contents(run, run_data)
        self._live_runs[live_key] = _LiveRun(run, run_data)

    def add_metric(self, key: str, name: str, value: float, timestamp: float) -> None:
        """Log a metric to the finished run `key`, if there is such a run and it lacks the metric."""
        run_id = self.run_ids.get(key)
        if run_id is None or name in self._metric_names.setdefault(run_id, set()):
            return
        self._client.log_metric(run_id, name, value, int(1000 * timestamp))
        self._metric_names[run_id].add(name)

    def add_artifact(self, key: str, artifact: Path) -> None:
        """Upload `artifact` to the finished run `key`, if there is such a run and it has no artifact yet."""
        run_id = self.run_ids.get(key)
        if run_id is None or run_id in self._run_ids_with_artifact:
            return
        self._upload_artifact(run_id, artifact)
        self._client.set_tag(run_id, _ARTIFACT_TAG, artifact.name)
        self._run_ids_with_artifact.add(run_id)

    def delete_run(self, key: str) -> None:
        self._client.delete_run(self.run_ids.pop(key))

    def discard_unfinished_runs(self) -> None:
        """Discard all RUNNING runs. The store is searched for them, since an interrupted write returns no run id."""
        self._unfinished_runs.clear()
        self._live_runs.clear()
        for run in list(self._iter_runs(f"{self.owner_filter} and attributes.status = 'RUNNING'")):
            self._discard_run(run.info)

    def set_tag(self, key: str, value: str) -> None:
        self._client.set_experiment_tag(self.id, key, value)

    def set_default_route(self, route: str, timestamp: float) -> None:
        """Store the route that `get_latest_route` returns for this experiment."""
        self.set_tag(_DEFAULT_ROUTE_TAG, f"{timestamp} {route}")

    def _create_run(self, key: str, run_data: RunData, common_tags: dict[str, str]) -> RunInfo:
        tags = self._build_tags(key, run_data, common_tags)
        return self._client.create_run(self.id, run_data.start_ms, tags, run_data.name).info

    def _build_tags(self, key: str, run_data: RunData, common_tags: dict[str, str]) -> dict[str, str]:
        tags = {name: value for name, value in (run_data.tags | common_tags).items() if value}
        return tags | {_KEY_TAG: key, _OWNER_TAG: self.owner}

    def _log_contents(self, run: RunInfo, run_data: RunData) -> None:
        params = [Param(name, str(value)) for name, value in run_data.params.items()]
        # The client splits this call into batches of the size that a server accepts.
        self._client.log_batch(run.run_id, _build_metrics(run_data), params)

    def _pop_live_run(self, live_key: str, run_data: RunData) -> _LiveRun | None:
        """Return the live run `live_key` if `run_data` continues its series. Otherwise discard it, if it exists."""
        live_run = self._live_runs.pop(live_key, None)
        if live_run is None:
            return None
        logged_series = live_run.logged_data.series
        if all(run_data.series[name][: len(values)] == values for name, values in logged_series.items()):
            return live_run
        self._discard_run(live_run.info)
        return None

    def _get_or_create_experiment(self, name: str) -> str:
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self._client.create_experiment(name, self._get_artifact_location(), tags)
        if experiment.lifecycle_stage == "deleted":
            self._restore_experiment(name, experiment.experiment_id)
        return experiment.experiment_id

    def _restore_experiment(self, name: str, experiment_id: str) -> None:
        """Raise DeletedExperimentError in a shared store, where restoring would also undelete the runs of others."""
        if not uses_workspace_store(self._workspace):
            raise DeletedExperimentError(
                f"The MLflow experiment '{name}' was deleted at {redact_uri(get_tracking_uri(self._workspace))}, so "
                "nothing is logged to it. All results are in the record. To log them, run `mlflow experiments restore "
                f"--experiment-id {experiment_id}` or unset MLFLOW_TRACKING_URI, and then rerun the command."
            )
        self._client.restore_experiment(experiment_id)

    def _get_artifact_location(self) -> str | None:
        if uses_workspace_store(self._workspace):
            return _PROXIED_ARTIFACTS_PREFIX + self.owner  # It is relative to the server, so the workspace can move.
        if is_server_uri(get_tracking_uri(self._workspace)):
            return None
        return (get_artifacts_directory(self._workspace) / self.owner).as_uri()

    def _index_runs(self) -> None:
        """Fill `run_ids` and `_unfinished_runs`, and discard live runs and the duplicates that a retry can create."""
        finished_first = sorted(self._iter_runs(self.owner_filter), key=lambda run: run.info.status == "RUNNING")
        for run in finished_first:
            key = run.data.tags[_KEY_TAG]
            is_live = run.info.status == "RUNNING" and _LIVE_TAG in run.data.tags
            if is_live or key in self.run_ids or key in self._unfinished_runs:
                self._discard_run(run.info)
            elif run.info.status == "RUNNING":
                self._unfinished_runs[key] = run.info
            else:
                self.run_ids[key] = run.info.run_id
                self._metric_names[run.info.run_id] = set(run.data.metrics)
            if _ARTIFACT_TAG in run.data.tags:
                self._run_ids_with_artifact.add(run.info.run_id)

    def _iter_runs(self, search_filter: str) -> Iterator[Run]:
        page = self._client.search_runs([self.id], search_filter)
        yield from page
        while page.token:
            page = self._client.search_runs([self.id], search_filter, page_token=page.token)
            yield from page

    def _discard_run(self, run: RunInfo) -> None:
        self._client.set_terminated(run.run_id, "KILLED")
        self._client.delete_run(run.run_id)

    def _upload_artifact(self, run_id: str, artifact: Path) -> None:
        if not uses_workspace_store(self._workspace):
            self._client.log_artifact(run_id, str(artifact))
            return
        # No server is running to receive the file, so it is copied to the directory that `ntbench ui` serves.
        relative_directory = self._client.get_run(run_id).info.artifact_uri.removeprefix(_PROXIED_ARTIFACTS_PREFIX)
        directory = get_artifacts_directory(self._workspace) / relative_directory
        write_atomic(directory / artifact.name, artifact.read_bytes())


def _build_metrics(run_data: RunData, logged_data: RunData | None = None) -> list[Metric]:
    """Return the metric points of a run, except the points of the series in `logged_data`.

    The timestamps of a series are spread evenly over the time that `logged_data` does not cover.
    """
    start_ms = logged_data.end_ms if logged_data else run_data.start_ms
    end_ms = max(run_data.end_ms, start_ms)  # A remote worker's clock may be behind the driver's.
    metrics = [Metric(name, value, end_ms, step=0) for name, value in run_data.metrics.items() if value is not None]
    for name, values in run_data.series.items():
        offset = len(logged_data.series[name]) if logged_data else 0
        new_values = values[offset:]
        for index, value in enumerate(new_values):
            timestamp = start_ms + (end_ms - start_ms) * (index + 1) // len(new_values)
            metrics.append(Metric(name, value, timestamp, step=run_data.first_step + offset + index))
    return metrics


def get_latest_route(tracking_uri: str, experiment_names: list[str]) -> str | None:
    """Return the route to the table of models of the most recently evaluated experiment, if any has one."""
    client = MlflowClient(tracking_uri)
    timestamps_by_route = {}
    for name in experiment_names:
        experiment = client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "active" and _DEFAULT_ROUTE_TAG in experiment.tags:
            timestamp, route = experiment.tags[_DEFAULT_ROUTE_TAG].split()
            timestamps_by_route[route] = float(timestamp)
    return max(timestamps_by_route, key=lambda route: timestamps_by_route[route], default=None)
