"""The reporting of exceptions in plug-in code, without ntbench's frames in the traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException

import ntbench
from ntbench.errors import NtbenchError, PluginError

# The frames of ntbench, of the import machinery, of context managers and of `nn.Module.__call__`.
_INTERNAL_PATH_PREFIXES = (f"{Path(ntbench.__file__).parent}/", "<frozen ")
_INTERNAL_PATH_SUFFIXES = (
    "/importlib/__init__.py",
    "/importlib/metadata/__init__.py",
    "/contextlib.py",
    "/modules/module.py",
)


@contextmanager
def wrap_plugin_errors(title: str, hint: str = "", passthrough: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Convert an exception in the block to a PluginError whose message is "`title` failed.", the traceback and `hint`.

    An NtbenchError, or an exception of a type in `passthrough`, propagates unchanged.
    """
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, (NtbenchError, *passthrough)):
            raise
        raise PluginError(f"{title} failed.\n{_format_plugin_traceback(error)}{hint}".rstrip()) from error


def _format_plugin_traceback(error: BaseException) -> str:
    traceback = TracebackException.from_exception(error)
    traceback.stack = StackSummary.from_list([frame for frame in traceback.stack if not _is_internal_frame(frame)])
    return "".join(traceback.format())


def _is_internal_frame(frame: FrameSummary) -> bool:
    return frame.filename.startswith(_INTERNAL_PATH_PREFIXES) or frame.filename.endswith(_INTERNAL_PATH_SUFFIXES)
