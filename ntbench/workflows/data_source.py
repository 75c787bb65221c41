"""The `data` argument of the workflows: a loaded dataset, a catalog name or a path."""

import os

from ntbench.data.catalog.loader import load_dataset
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.options import LoadOptions
from ntbench.errors import NtbenchError

DataSource = GraphSet | str | os.PathLike[str]


def load_graphs(data: DataSource, options: LoadOptions) -> GraphSet:
    """Load a catalog name or a path with `options`. A GraphSet is returned unchanged, and accepts no load option."""
    load_options = options.get_load_options()
    if not isinstance(data, GraphSet):
        return load_dataset(data, **load_options)
    if load_options:
        option_name = next(iter(load_options))
        raise NtbenchError(f"This GraphSet is already loaded. Pass `{option_name}` to the function that creates it.")
    return data
