"""Tables of vertices and edges, written from named arrays."""

from pathlib import Path

import numpy as np
import pandas as pd


def write_tables(vertex_columns, edges, edge_columns=None, graph_columns=None):
    """Write the directory `tables`. The vertex ids are the row indices, unless `vertex_columns` has `id`."""
    directory = Path("tables")
    directory.mkdir(exist_ok=True)
    vertices = pd.DataFrame(vertex_columns)
    pd.DataFrame({"id": vertices.index, **vertices}).to_csv(directory / "nodes.csv", index=False)
    sources, targets = np.reshape(edges, (-1, 2)).T
    edge_table = pd.DataFrame({"source": sources, "target": targets, **(edge_columns or {})})
    edge_table.to_csv(directory / "edges.csv", index=False)
    if graph_columns:
        pd.DataFrame(graph_columns).to_csv(directory / "graphs.csv", index=False)
    return directory


def build_path_edges(path_count, path_size):
    """Return the edges of `path_count` paths, each of `path_size` consecutive vertices."""
    sources = np.arange(path_count * path_size).reshape(path_count, path_size)[:, :-1].ravel()
    return np.c_[sources, sources + 1]
