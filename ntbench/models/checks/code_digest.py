"""A digest of a plug-in's code, which prevents trials from before an edit from counting for the edited model."""

import hashlib
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from typing_extensions import Format, get_annotations

from ntbench.models.checks.output_checksum import CHECKSUM_DECIMALS, OutputChecksum
from ntbench.models.core.model import Model

_DIGEST_LENGTH = 8  # hexadecimal digits
_PICKLE_PROTOCOL = 4
_ATOMIC_TYPES = (type(None), type(...), bool, int, float, complex, str, bytes)
_INSTALL_DIRECTORY_NAMES = {"site-packages", "dist-packages"}

# Class attributes that Python and libraries generate. They are not part of the user's code.
_GENERATED_ATTRIBUTES = {
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__module__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}
_GENERATED_ATTRIBUTE_PREFIXES = ("__pydantic", "__annotat", "__classdictcell")


def compute_code_digest(model: Model, output_checksum: OutputChecksum) -> tuple[str, list[ModuleType]]:
    """Return the digest of `model`, and the user's modules that it covers.

    The digest covers the model's attributes, and every user-defined function, class, module and value that they refer
    to. It is computed from bytecode, because a notebook has no source file, so comments and line numbers do not affect
    it. Objects that the code looks up by a computed name, and external data, count only through `output_checksum`.
    """
    tokenizer = _ObjectGraphTokenizer(plugin_package=model.module_name.partition(".")[0])
    digest = hashlib.sha256(b"%.*f" % (CHECKSUM_DECIMALS, output_checksum.value))
    for token in tokenizer.iter_tokens(model):
        digest.update(token + b"\0")
    user_modules = [sys.modules[name] for name in sorted(tokenizer.user_module_names) if name in sys.modules]
    return digest.hexdigest()[:_DIGEST_LENGTH], user_modules


class _ObjectGraphTokenizer:
    """Serialize the objects reachable from a root, in breadth-first order, without descending into libraries."""

    def __init__(self, plugin_package: str) -> None:
        self.user_module_names: set[str] = set()
        self._plugin_package = plugin_package
        self._index_by_id: dict[int, int] = {}
        self._visited: list[object] = []  # keeps temporary objects alive, so that no id is reused

    def iter_tokens(self, root: object) -> Iterator[bytes]:
        """Yield a token per object: the repr of an atomic value, a back-reference, or the number of children."""
        queue = deque([root])
        while queue:
            value = queue.popleft()
            if type(value) in _ATOMIC_TYPES:
                yield repr(value).encode()
            elif id(value) in self._index_by_id:
                yield b"#%d" % self._index_by_id[id(value)]
            else:
                # The compiler may or may not merge equal constants, so their identity must not affect the digest.
                if not isinstance(value, tuple | frozenset):
                    self._index_by_id[id(value)] = len(self._visited)
                    self._visited.append(value)
                children = self._get_children(value)
                yield b"(%d" % len(children)
                queue.extend(children)

    def _get_children(self, value: Any) -> list[object]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (set, frozenset):
            return sorted(value, key=repr)
        if type(value) is dict:
            return list(value.items())
        if isinstance(value, torch.Tensor):
            return _summarize_array(value.numpy(force=True))
        if isinstance(value, np.ndarray):
            return _summarize_array(value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, FunctionType | type | ModuleType):
            return self._get_definition_children(value)
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, torch.jit.ScriptFunction):
            return [value.code]
        if inspect.getattr_static(value, "__wrapped__", None):  # a cached or Numba-compiled function
            return [type(value), value.__wrapped__]
        return _get_pickled_state(value)

    def _get_definition_children(self, definition: FunctionType | type | ModuleType) -> list[object]:
        """Return the contents of a user's definition, or the name and version of a library's."""
        module_name = definition.__name__ if isinstance(definition, ModuleType) else str(definition.__module__)
        if not self._is_user_module(module_name):
            package = sys.modules.get(module_name.partition(".")[0])
            return [module_name, getattr(definition, "__qualname__", ""), str(getattr(package, "__version__", ""))]
        self.user_module_names.add(module_name)
        if isinstance(definition, ModuleType):
            return [(name, value) for name, value in vars(definition).items() if not name.startswith("__")]
        if isinstance(definition, type):
            return _get_class_children(definition)
        return self._get_function_children(definition)

    def _get_function_children(self, function: FunctionType) -> list[object]:
        names = sorted(set(_iter_referenced_names(function.__code__)))
        referenced_globals = [function.__globals__[name] for name in names if name in function.__globals__]
        # A name may come from an import statement in the function's body, either absolute or relative.
        package = function.__globals__.get("__package__")
        module_names = [*names, *(f"{package}.{name}" for name in names)]
        imported_modules = [
            sys.modules[name] for name in module_names if name in sys.modules and self._is_user_module(name)
        ]
        empty_cell = CellType()
        closure_values = [cell.cell_contents for cell in function.__closure__ or () if cell != empty_cell]
        return [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            dict(vars(function)),
            referenced_globals,
            imported_modules,
            closure_values,
        ]

    def _is_user_module(self, module_name: str) -> bool:
        """Return False for the modules of Python, of ntbench, and of installed packages other than the plug-in."""
        package = module_name.partition(".")[0]
        if package == "ntbench" or package in sys.stdlib_module_names:
            return False
        if package == self._plugin_package:
            return True
        package_file = getattr(sys.modules.get(package), "__file__", None) or ""
        return _INSTALL_DIRECTORY_NAMES.isdisjoint(Path(package_file).parts)


def _summarize_array(array: np.ndarray) -> list[object]:
    contents = array.tolist() if array.dtype.hasobject else hashlib.sha256(array.tobytes()).digest()
    return [array.shape, contents]


def _get_class_children(cls: type) -> list[object]:
    members = [
        (name, value)
        for name, value in vars(cls).items()
        if name not in _GENERATED_ATTRIBUTES and not name.startswith(_GENERATED_ATTRIBUTE_PREFIXES)
    ]
    return [cls.__bases__, get_annotations(cls, format=Format.STRING), *members]


def _get_pickled_state(value: object) -> list[object]:
    """Return what pickle would store for `value`, or only its type if it cannot be pickled."""
    try:
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:  # for example a lock or an open file, which does not affect the model's outputs
        return [type(value)]
    if isinstance(reduced, str):  # the name of a global
        return [reduced]
    return [list(element) if isinstance(element, Iterator) else element for element in reduced]


def _iter_referenced_names(code: CodeType) -> Iterator[str]:
    """Yield the global, attribute and imported names that `code` and the functions nested in it use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_referenced_names(constant)
