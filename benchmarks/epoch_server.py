"""Run `ntbench.train` one epoch per request. It uses only the public API, so it works with any version of ntbench.

Each line of standard input is a JSON object of keywords for `ntbench.train`. The reply is the CPU seconds of the next
epoch of that training. A line that differs from the previous one starts a new training.
"""

import json
import sys
import time
from contextlib import redirect_stdout, suppress
from typing import Any

import ntbench


class _StopTraining(BaseException):
    """Ends a training without writing its results."""


def main() -> None:
    replies = sys.stdout
    request = sys.stdin.readline()
    start_time = time.thread_time()
    initialize_epoch = ntbench.Epoch.__init__
    timed_epochs: set[ntbench.Epoch] = set()

    # The training loop constructs one new `Epoch` per iteration. The driver may construct copies of earlier ones.
    def initialize_and_wait(epoch: ntbench.Epoch, *args: Any, **kwargs: Any) -> None:
        nonlocal request, start_time
        initialize_epoch(epoch, *args, **kwargs)
        if epoch in timed_epochs:
            return
        timed_epochs.add(epoch)
        print(time.thread_time() - start_time, file=replies, flush=True)
        previous_request = request
        request = sys.stdin.readline()
        start_time = time.thread_time()
        if request != previous_request:
            raise _StopTraining

    ntbench.Epoch.__init__ = initialize_and_wait  # type: ignore[method-assign]
    while request:
        timed_epochs.clear()
        keywords = json.loads(request)
        with suppress(_StopTraining), redirect_stdout(sys.stderr):
            ntbench.train(keywords.pop("data"), **keywords)
            raise RuntimeError(f"The training ended before the last request for an epoch: {request}")


if __name__ == "__main__":
    main()
