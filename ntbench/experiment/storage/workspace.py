"""The paths and URIs of a workspace."""

import os
import re
from pathlib import Path
from urllib.parse import quote, urlsplit

from ntbench.utils.files import DEFAULT_WORKSPACE_NAME, expand_user
from ntbench.utils.hashing import digest_json

DEFAULT_WORKSPACE = Path(DEFAULT_WORKSPACE_NAME)
MLFLOW_FILE = "mlflow.db"
UI_HOST = "127.0.0.1"
UI_PORT = 5050

_MAX_SLUG_LENGTH = 80


def get_experiment_directory(workspace: Path, name: str) -> Path:
    """Return the record directory of the experiment `name`, which can be any text.

    A name that is not a safe file name is reduced to one, and a digest of the full name keeps it unique.
    """
    slug = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:_MAX_SLUG_LENGTH]
    if slug == name:
        directory_name = name
    elif slug:
        directory_name = f"{slug}.{digest_json(name)}"
    else:
        directory_name = digest_json(name)
    return expand_user(workspace) / "experiments" / directory_name


def get_sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(os.fsencode(expand_user(path).resolve()))}"


def get_tracking_uri(workspace: Path) -> str:
    """Return `MLFLOW_TRACKING_URI` if it is set, and otherwise the URI of the workspace's MLflow database."""
    return os.environ.get("MLFLOW_TRACKING_URI") or get_sqlite_uri(workspace / MLFLOW_FILE)


def uses_workspace_store(workspace: Path) -> bool:
    """Return whether runs are tracked in the workspace's MLflow database."""
    return get_tracking_uri(workspace) == get_sqlite_uri(workspace / MLFLOW_FILE)


def is_server_uri(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def get_artifacts_directory(workspace: Path) -> Path:
    return (expand_user(workspace) / "artifacts").resolve()


def get_web_url(tracking_uri: str, route: str, port: int = UI_PORT) -> str:
    """Return the URL of `route` on the tracking server, without credentials, or else on `ntbench ui` at `port`."""
    if not is_server_uri(tracking_uri):
        return f"http://{UI_HOST}:{port}/{route}"
    parts = urlsplit(tracking_uri)
    _, _, host_and_port = parts.netloc.rpartition("@")
    return f"{parts.scheme}://{host_and_port}{parts.path.rstrip('/')}/{route}"
