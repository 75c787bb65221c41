"""Atomic creation of SQLite databases. Neither Optuna nor MLflow can open one whose creation was interrupted."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Engine, event

from ntbench.experiment.storage.workspace import get_sqlite_uri
from ntbench.utils.files import write_atomic


def create_database(path: Path, create_schema: Callable[[str], object]) -> None:
    """Create the database at `path`, unless it exists.

    `create_schema` receives the URI of a temporary database, which is then written to `path` atomically.
    """
    if path.exists():
        return
    with TemporaryDirectory() as temporary_directory:
        temporary_path = Path(temporary_directory, path.name).resolve()

        def disable_fsync(connection: object, connection_record: object) -> None:
            # MLflow's migrations would wait for the disk hundreds of times. Other databases are left unchanged.
            if isinstance(connection, sqlite3.Connection) and _get_database_path(connection) == temporary_path:
                connection.execute("PRAGMA synchronous = OFF")

        event.listen(Engine, "connect", disable_fsync)
        try:
            create_schema(get_sqlite_uri(temporary_path))
        finally:
            event.remove(Engine, "connect", disable_fsync)
        write_atomic(path, temporary_path.read_bytes())


def _get_database_path(connection: sqlite3.Connection) -> Path:
    _, _, file_name = connection.execute("PRAGMA database_list").fetchone()
    return Path(file_name)
