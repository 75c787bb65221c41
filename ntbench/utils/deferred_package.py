"""Deferring a package's `__init__.py` while some of its submodules are in use.

`importlib.util.LazyLoader` cannot do this, because importing a submodule reads the package's `__path__`.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any


@contextmanager
def defer_package(package_name: str) -> Iterator[None]:
    """If the block imports the package, run its `__init__.py` only when one of its attributes is first needed.

    Its submodules must not read such attributes while they are imported.
    """
    finder = _DeferringFinder(package_name)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _DeferringFinder:
    def __init__(self, package_name: str) -> None:
        self._package_name = package_name

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._package_name else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _DeferringLoader(name, spec.loader.path)
        return spec


class _DeferringLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        lock = threading.RLock()
        exec_source = super().exec_module
        has_started = False

        def load_attributes() -> dict[str, Any]:
            nonlocal has_started
            with lock:
                if not has_started:
                    has_started = True  # `from . import submodule` in `__init__.py` calls this function again.
                    try:
                        exec_source(module)
                    except BaseException:
                        has_started = False
                        raise
            return vars(module)

        def get_attribute(name: str) -> Any:
            if name not in load_attributes():
                raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
            return vars(module)[name]

        vars(module).update(__getattr__=get_attribute, __dir__=load_attributes)
