"""The `GraphSet` type, its components, and the operations that need no knowledge of file formats."""
