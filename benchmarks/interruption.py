"""A check that a search that is stopped at random times and resumed equals an uninterrupted one."""

import signal
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measurement import Row
from tests.helpers.interruption import stop_at_random

_COMMAND = "tune CSL --folds 3 --trials 8 --repeats 2 --epochs 25 --set depth=3 --set width=16 --set batch_size=128"
_SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM] * 10
_MAX_DELAY_FRACTION = 0.7  # of the duration of an uninterrupted search


def measure_interruptions() -> list[Row]:
    """Stop and resume a search on two workers 50 times. Whenever it finishes, check it and start a new one."""
    with TemporaryDirectory() as directory:
        return [stop_at_random(_COMMAND.split(), _SIGNALS, Path(directory), _MAX_DELAY_FRACTION)]
