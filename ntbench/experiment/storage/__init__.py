"""The files of a workspace and of its records: paths, reading, status and SQLite databases."""
