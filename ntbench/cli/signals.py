"""An orderly shutdown of a run on SIGINT (Ctrl-C), SIGTERM and SIGHUP (a closed terminal)."""

from __future__ import annotations

import logging
import os
import shlex
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import FrameType

from ntbench.utils.credentials import redact_text, redact_uri

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_GRACE_PERIOD_SECONDS = 3  # Further signals are ignored for this long, so that cleanup can finish.
_RESEND_DELAY_SECONDS = 0.01
_SIGNAL_EXIT_STATUS_OFFSET = 128
_SCHEDULER_FLAG = "--scheduler"


class _StopSignalHandler:
    """Turns the first stop signal into a `KeyboardInterrupt`, and exits on one that comes after the grace period."""

    def __init__(self) -> None:
        self.first_signal: int | None = None
        self.previous_unraisable_hook = sys.unraisablehook
        self._interrupt_time: float | None = None

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        if self.first_signal is None:
            self.first_signal = signal_number
        if self._interrupt_time is None:
            self._interrupt_time = time.monotonic()
            logging.disable()  # SQLAlchemy would log the interruption with a traceback.
            raise KeyboardInterrupt
        if time.monotonic() - self._interrupt_time > _GRACE_PERIOD_SECONDS:
            # Exiting immediately is safe, since neither the record nor the workers depend on cleanup.
            _print_resume_notice()
            os._exit(_SIGNAL_EXIT_STATUS_OFFSET + signal_number)

    def handle_unraisable(self, unraisable: sys.UnraisableHookArgs) -> None:
        """Resend the signal if its `KeyboardInterrupt` was lost.

        Python discards an exception that is raised inside `__del__`, and DGL runs many such methods.
        """
        if self.first_signal is not None and unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RESEND_DELAY_SECONDS, os.kill, (os.getpid(), self.first_signal)).start()
            self._interrupt_time = None
        else:
            self.previous_unraisable_hook(unraisable)


@contextmanager
def handle_stop_signals() -> Iterator[None]:
    """On a stop signal, unwind the stack, print how to resume, and exit with 128 plus the signal number.

    A signal that is already ignored, as SIGHUP is under nohup, stays ignored.
    """
    handler = _StopSignalHandler()
    previous_handlers = {
        stop_signal: signal.signal(stop_signal, handler.handle_signal)
        for stop_signal in _STOP_SIGNALS
        if signal.getsignal(stop_signal) != signal.SIG_IGN
    }
    sys.unraisablehook = handler.handle_unraisable
    try:
        yield
    except BaseException as error:  # An interrupted library may raise a different exception.
        if handler.first_signal is None and not isinstance(error, KeyboardInterrupt):
            raise
        _print_resume_notice()
        signal_number = handler.first_signal or signal.SIGINT
        raise SystemExit(_SIGNAL_EXIT_STATUS_OFFSET + signal_number) from None
    finally:
        sys.unraisablehook = handler.previous_unraisable_hook
        # After a signal, the handler stays installed until the process exits.
        if handler.first_signal is None:
            for stop_signal, previous_handler in previous_handlers.items():
                signal.signal(stop_signal, previous_handler)


def _redact_argument(previous_argument: str, argument: str) -> str:
    """Mask the credentials in a command-line argument. A scheduler's address need not have a scheme."""
    if previous_argument == _SCHEDULER_FLAG:
        return redact_uri(argument)
    flag, separator, value = argument.partition("=")
    if flag == _SCHEDULER_FLAG:
        return f"{flag}{separator}{redact_uri(value)}"
    return redact_text(argument)


def _print_resume_notice() -> None:
    command = shlex.join(["ntbench", *(_redact_argument(*pair) for pair in pairwise(sys.argv))])
    notice = f"Stopped. Finished training runs are saved, and the same command resumes:\n  {command}"
    # The terminal may be closed (OSError), or the signal may have interrupted a write to it (RuntimeError).
    with suppress(OSError, RuntimeError):
        print(notice, file=sys.stderr)
