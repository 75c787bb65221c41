"""The import hook that makes `import dgl` work on a current Python and torch.

The build copies this module to `_ntbench_dgl/__init__.py`, beside the bundled DGL, and a `.pth` file installs the hook
from there when Python starts. That copy runs in every program of the environment. This module therefore imports nothing
from ntbench, and at the top level only modules that the interpreter has already loaded. That excludes `__future__`, so
annotations are quoted.
"""

import os
import sys

TYPE_CHECKING = False  # Importing `typing` would take longer than the rest of this module.
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_BUNDLE_PACKAGE = "_ntbench_dgl"
# DGL imports this module to load libdgl.
_LIBRARY_MODULE = "dgl._ffi.base"


def install_dgl_finder() -> None:
    """Add a `NtbenchDglFinder` to `sys.meta_path`, unless either copy of this module has done so."""
    if not any(_is_dgl_finder(finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, NtbenchDglFinder())


def read_dgl_version() -> str:
    """Return the version of the DGL that `import dgl` tries first, without importing it or torch."""
    spec = _find_preferred_spec()
    return _read_version(spec) if spec else "unknown"


def find_bundled_spec() -> "ModuleSpec | None":
    """Return the spec of the DGL that was installed as part of ntbench, or None if there is none."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    bundle_spec = find_spec(_BUNDLE_PACKAGE)
    return PathFinder.find_spec("dgl", bundle_spec.submodule_search_locations) if bundle_spec else None


class NtbenchDglFinder:
    """A meta path finder for `dgl` and `dgl.graphbolt`. It leaves all other modules to the other finders."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "dgl":
            return _wrap_loader(_find_preferred_spec(), _DglLoader)
        if name == "dgl.graphbolt":
            return _wrap_loader(next(_iterate_specs(name, path), None), _GraphBoltLoader)
        return None


class _LoaderWrapper:
    """A loader that delegates to `loader`, and leaves no reference to itself in the module."""

    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__spec__.loader = self._loader
        module.__loader__ = self._loader
        self._loader.exec_module(module)


class _GraphBoltLoader(_LoaderWrapper):
    """Defer an error in GraphBolt's import until GraphBolt is used.

    `import dgl` imports GraphBolt, which loads only with torchdata and the torch versions that it was compiled for.
    """

    def exec_module(self, module: "Any") -> None:
        try:
            super().exec_module(module)
        except Exception as error:
            reason = f"GraphBolt does not load ({error})"

            def raise_attribute_error(name: str) -> None:
                raise AttributeError(f"dgl.graphbolt.{name} is unavailable, because {reason}.")

            module.__getattr__ = raise_attribute_error


class _DglLoader(_LoaderWrapper):
    """Import DGL, and replace an installed DGL that raises an exception by the bundled one in `sys.modules`."""

    def exec_module(self, module: "Any") -> None:
        import warnings

        # A docstring in DGL has an invalid escape sequence, which Python reports whenever it compiles the file.
        warnings.filterwarnings("ignore", category=SyntaxWarning, module=r".*dgl[/.]backend[/.]backend")
        bundled_spec = find_bundled_spec()
        is_bundled = bundled_spec is not None and bundled_spec.origin == module.__file__
        directory = module.__path__[0] if hasattr(module, "__path__") else module.__file__
        variables = {} if _is_backend_selected() else {"DGLBACKEND": "pytorch"}
        if is_bundled:
            # DGL would otherwise prefer a libdgl of another version on LD_LIBRARY_PATH to its own.
            variables["DGL_LIBRARY_PATH"] = directory
        try:
            self._exec_with_variables(module, variables)
        except Exception as error:
            if bundled_spec is None or is_bundled:
                raise
            if _LIBRARY_MODULE in sys.modules:
                # A second libdgl would share the first one's function registry, and abort the process.
                error.add_note(f"Repair the DGL in {directory}, or uninstall it to use ntbench's bundled DGL.")
                raise
            _import_bundled_dgl(bundled_spec)
            _warn_in_main_process(f"The DGL in {directory} does not load ({error}). Using ntbench's bundled DGL.")

    def _exec_with_variables(self, module: "ModuleType", variables: dict[str, str]) -> None:
        """Execute `module` with the environment variables `variables`, and restore their previous values."""
        previous_values = {name: os.environ[name] for name in variables if name in os.environ}
        os.environ.update(variables)
        try:
            super().exec_module(module)
        finally:
            for name in variables:
                os.environ.pop(name, None)
            os.environ.update(previous_values)


def _is_dgl_finder(finder: object) -> bool:
    # Each copy of this module has its own class, so `isinstance` would miss the other's finder.
    return type(finder).__name__ == NtbenchDglFinder.__name__


def _iterate_specs(name: str, path: "Sequence[str] | None" = None) -> "Iterator[ModuleSpec]":
    """Yield the specs that the other finders have for `name`, except those of directories without `__init__.py`."""
    for finder in sys.meta_path:
        if _is_dgl_finder(finder) or not hasattr(finder, "find_spec"):
            continue
        spec = finder.find_spec(name, path)
        if spec is not None and spec.origin is not None:
            yield spec


def _find_preferred_spec() -> "ModuleSpec | None":
    """Return the spec of the installed DGL, or of the bundled one if none is installed or its version is below 1.0."""
    installed_spec = next(_iterate_specs("dgl"), None)
    # `pip install dgl` selects 0.1.3. It fails only after loading its libdgl, when it is too late to load another.
    if installed_spec is None or _read_version(installed_spec).startswith("0."):
        return find_bundled_spec() or installed_spec
    return installed_spec


def _read_version(spec: "ModuleSpec") -> str:
    """Return the value that `dgl.__version__` has in the source files of `spec`, or "unknown"."""
    import re
    from pathlib import Path

    version_file = Path(str(spec.origin)).parent / "_ffi" / "libinfo.py"
    source = version_file.read_text(encoding="utf-8") if version_file.is_file() else ""
    match = re.search(r"""^__version__ = ["'](.+)["']""", source, re.MULTILINE)
    return match[1] if match else "unknown"


def _wrap_loader(spec: "Any", wrapper_class: type[_LoaderWrapper]) -> "ModuleSpec | None":
    if spec is not None:
        spec.loader = wrapper_class(spec.loader)
    return spec


def _is_backend_selected() -> bool:
    """Return whether the user has selected DGL's backend. If not, DGL prints a notice and writes `config.json`."""
    from pathlib import Path

    # Unlike `Path.expanduser`, this does not raise an exception for a user without a home directory.
    config_directory = os.environ.get("DGLDEFAULTDIR", os.path.expanduser("~/.dgl"))  # noqa: PTH111
    return "DGLBACKEND" in os.environ or Path(config_directory, "config.json").exists()


def _import_bundled_dgl(spec: "ModuleSpec") -> None:
    """Discard the modules that a failed `import dgl` has left, and import the DGL of `spec` instead."""
    from importlib.util import module_from_spec

    for name in [name for name in sys.modules if name.startswith("dgl.")]:
        del sys.modules[name]
    sys.modules["dgl"] = module_from_spec(spec)
    _DglLoader(spec.loader).exec_module(sys.modules["dgl"])


def _warn_in_main_process(message: str) -> None:
    """Issue a warning, except in worker processes, each of which would repeat it."""
    import multiprocessing
    import warnings

    if multiprocessing.parent_process() is None:
        warnings.warn(message, RuntimeWarning, skip_file_prefixes=(__file__.removesuffix(".py"),))
