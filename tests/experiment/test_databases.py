"""Atomic creation of SQLite databases."""

from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine

from ntbench.experiment.storage.sqlite import create_database

SYNCHRONOUS_OFF = 0
SYNCHRONOUS_FULL = 2


def create_table(uri):
    """Create a table, and return the connection's `synchronous` pragma."""
    with create_engine(uri, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS runs (name)")
        return connection.exec_driver_sql("PRAGMA synchronous").scalar()


def test_create_database_writes_sqlite_file():
    create_database(Path("new.db"), create_table)
    assert Path("new.db").read_bytes().startswith(b"SQLite format 3")


def test_create_database_disables_fsync_only_for_temporary_database():
    pragmas = {}

    def create_schema(uri):
        pragmas["temporary"] = create_table(uri)
        pragmas["other"] = create_table("sqlite:///other.db")

    create_database(Path("new.db"), create_schema)
    assert pragmas == {"temporary": SYNCHRONOUS_OFF, "other": SYNCHRONOUS_FULL}
    assert create_table("sqlite:///new.db") == SYNCHRONOUS_FULL


def test_create_database_leaves_no_file_when_interrupted():
    def create_partial_schema(uri):
        create_table(uri)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_database(Path("new.db"), create_partial_schema)
    assert list(Path().iterdir()) == []
