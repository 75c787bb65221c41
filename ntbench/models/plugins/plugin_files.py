"""The loading of the files that `--plugin` names."""

import runpy
import sys
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.models.plugins.registry import registry_transaction
from ntbench.models.plugins.tracebacks import wrap_plugin_errors
from ntbench.utils.files import read_text


def load_plugin(file: Path) -> None:
    """Run the Python `file`, so that it registers its models. It can import modules from its directory.

    The module does not stay in `sys.modules`, so cloudpickle sends its functions and classes to workers by value.
    """
    if not read_text(file).strip():
        raise NtbenchError(f"The plug-in {file} is empty.")
    path = file.resolve()
    directory = str(path.parent)
    if directory not in sys.path:
        sys.path.append(directory)
    module_name = f"<{path}>".replace(".", "_")  # a dot would denote a parent package
    with registry_transaction(), wrap_plugin_errors(f"The plug-in {file}"):
        runpy.run_path(str(path), run_name=module_name)
