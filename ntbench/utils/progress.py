"""Notices, live displays and progress bars on standard error. Users' text in them is never interpreted as markup."""

import threading
from collections.abc import Callable
from typing import Any, Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_REFRESH_INTERVAL_SECONDS = 1
_LOG_INTERVAL_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def print_notice(message: str) -> None:
    """Print `message` to standard error, above any active display."""
    console.print(message, soft_wrap=True)


class LiveDisplay:
    """Shows the progress of its `with` block. A thread does the updates, so they continue while the block is busy.

    Args:
        render: Returns what a terminal or a notebook shows. It is erased at the end of the block.
        format_log_entry: Returns the text to print periodically if standard error is neither.
        first_log_delay: The seconds until the first log entry. The delay doubles until it is `_LOG_INTERVAL_SECONDS`.
    """

    def __init__(
        self,
        render: Callable[[], RenderableType],
        format_log_entry: Callable[[], str],
        first_log_delay: float = _LOG_INTERVAL_SECONDS,
    ) -> None:
        self._render = render
        self._format_log_entry = format_log_entry
        self._first_log_delay = first_log_delay
        self._stop_event = threading.Event()
        self._live: Live | None = None
        self._thread: threading.Thread | None = None

    def __enter__(self) -> Self:
        if console.is_interactive and not console.is_jupyter:
            self._live = Live(
                console=console,
                get_renderable=self._render,
                refresh_per_second=1 / _REFRESH_INTERVAL_SECONDS,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
        else:
            update_loop = self._update_notebook if console.is_jupyter else self._print_log_entries
            self._thread = threading.Thread(target=update_loop, daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._stop_event.set()
        if self._live:
            self._live.stop()
        if self._thread:
            self._thread.join()

    def _print_log_entries(self) -> None:
        delay = self._first_log_delay
        while not self._stop_event.wait(delay):
            print_notice(self._format_log_entry())
            delay = min(2 * delay, _LOG_INTERVAL_SECONDS)

    def _update_notebook(self) -> None:
        """Update one output of the notebook's cell. rich's `Live` would need ipywidgets for that."""
        from IPython.display import display

        handle: Any = None
        while not self._stop_event.wait(_REFRESH_INTERVAL_SECONDS):
            output = Padding(self._render(), 0)  # Unlike some renderables, a Padding converts itself to HTML.
            if handle:
                handle.update(output)
            else:
                handle = display(output, display_id=True)
        if handle:
            handle.update({"text/plain": ""}, raw=True)


class ProgressBar(LiveDisplay):
    """A progress bar with the remaining time."""

    def __init__(self, title: str, total: int | None) -> None:
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("elapsed,"),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=console,
            disable=True,  # The base class displays it.
            speed_estimate_period=float("inf"),
        )
        self._task_id = self._progress.add_task(title, total=total)
        super().__init__(self._progress.get_renderable, self._format_percentage)

    def advance(self, amount: int = 1, total: int | None = None) -> None:
        """Add `amount` completed steps. If `total` is given, it replaces the number of steps."""
        self._progress.update(self._task_id, advance=amount, total=total)

    def _format_percentage(self) -> str:
        task = self._progress.tasks[0]
        line = f"{task.description}: {task.percentage:.0f}%"
        if task.time_remaining:
            line += f", about {task.time_remaining / 60:.1f} min left"
        return line
