"""Timing, memory measurement and result rows."""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from loky import ProcessPoolExecutor

from ntbench.experiment.execution.worker import WORKER_ENVIRONMENT

NTBENCH_COMMAND = (sys.executable, "-m", "ntbench")

type Row = dict[str, Any]  # one row of a result table, by column header


def time_call(function: Callable[[], object]) -> float:
    """Return the wall time of `function()` in seconds."""
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_interleaved(*functions: Callable[[], object], round_count: int = 5) -> list[float]:
    """Return the median seconds of each function over `round_count` rounds, after one warm-up round.

    Each round calls every function once, so that a change in the machine's load affects all of them equally.
    """
    for function in functions:
        function()
    rounds = [[time_call(function) for function in functions] for _ in range(round_count)]
    return [median(durations) for durations in zip(*rounds, strict=True)]


def time_command(*command: object) -> tuple[float, str]:
    """Run `command` in a subprocess. Return `(wall_seconds, stdout)`."""
    start_time = time.perf_counter()
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return time.perf_counter() - start_time, process.stdout


def run_in_worker[**P, ResultT](function: Callable[P, ResultT], *args: P.args, **kwargs: P.kwargs) -> ResultT:
    """Call `function` in a new process with the environment of ntbench's workers, which also benefits baselines."""
    with ProcessPoolExecutor(1, env=WORKER_ENVIRONMENT) as pool:
        return pool.submit(function, *args, **kwargs).result()


def get_peak_memory_gb() -> float:
    """Return the peak resident memory of this process."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
    # On Linux, `ru_maxrss` starts at the peak of the parent process.
    status = Path("/proc/self/status").read_text()
    peak_kibibytes = int(status.partition("VmHWM:")[2].split()[0])
    return peak_kibibytes * 1024 / 1e9


def add_mean_row(rows: list[Row]) -> list[Row]:
    """Return `rows`, followed by a row with the geometric mean of each speedup column."""
    speedup_columns = [column for column in rows[0] if column.endswith("speedup")]
    means = {column: geometric_mean(row[column] for row in rows) for column in speedup_columns}
    return [*rows, {"data": "geometric mean"} | means]


def format_overrides(overrides: Mapping[str, object]) -> str:
    """Format hyperparameter values as in "depth=8, k=2"."""
    return ", ".join(f"{name}={value}" for name, value in overrides.items())


def format_table(rows: list[Row]) -> str:
    """Format `rows` as a Markdown table, whose columns are the keys of the first row."""
    columns = list(rows[0])
    lines = [columns, ["---"] * len(columns)]
    for row in rows:
        lines.append([_format_cell(row.get(column, "")) for column in columns])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_cell(value: object) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if not isinstance(value, float):
        return str(value)
    if value >= 100:
        return f"{value:,.0f}"
    if value >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}"
