"""The time from a command to the first training step of a worker.

`python benchmarks/first_step.py CHECKOUT...` compares checkouts of any version, so this module imports no ntbench.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

TUNE_ARGUMENTS = {
    "ntbench tune MUTAG": ("-m", "ntbench", "tune", "MUTAG"),
    "ntbench.tune('MUTAG')": ("-c", "import ntbench; ntbench.tune('MUTAG')"),
}

_ROUND_COUNT = 5
_MARKER = "first training step"
# As `sitecustomize`, this runs in every process, and prints the marker after each backward pass of a worker.
_HOOK_SOURCE = f"""
import sys
from importlib.machinery import PathFinder

class BackwardHook:
    def find_spec(self, name, path=None, target=None):
        if name != "torch._tensor":
            return None
        spec = PathFinder.find_spec(name, path)
        exec_module = spec.loader.exec_module

        def exec_and_patch(module):
            exec_module(module)
            backward = module.Tensor.backward

            def backward_and_print(*args, **kwargs):
                from multiprocessing import parent_process

                backward(*args, **kwargs)
                if parent_process():
                    print({_MARKER!r}, file=sys.stderr, flush=True)

            module.Tensor.backward = backward_and_print

        spec.loader.exec_module = exec_and_patch
        return spec

sys.meta_path.insert(0, BackwardHook())
"""


def time_first_step(arguments: tuple[str, ...], checkout: Path) -> float:
    """Run Python with `arguments` on the code in `checkout`. Return the wall seconds until a worker's first step."""
    with TemporaryDirectory() as directory:
        Path(directory, "sitecustomize.py").write_text(_HOOK_SOURCE)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([directory, str(checkout.resolve())])}
        start_time = time.perf_counter()
        with subprocess.Popen(
            [sys.executable, *arguments], cwd=directory, env=environment, stderr=subprocess.PIPE, text=True
        ) as driver:
            lines = []
            for line in driver.stderr or ():
                if _MARKER in line:
                    seconds = time.perf_counter() - start_time
                    driver.kill()
                    driver.communicate()  # The pipe closes when all workers have exited.
                    return seconds
                lines.append(line)
    raise RuntimeError(f"No worker took a training step. The command printed:\n{''.join(lines)}")


def measure_first_steps(checkouts: list[Path], round_count: int = _ROUND_COUNT) -> dict[tuple[str, Path], float]:
    """Return the median seconds by command and checkout, over interleaved rounds after one that fills the caches."""
    keys = [(command, checkout) for command in TUNE_ARGUMENTS for checkout in checkouts]
    _, *rounds = [
        {(command, checkout): time_first_step(TUNE_ARGUMENTS[command], checkout) for command, checkout in keys}
        for _ in range(1 + round_count)
    ]
    return {key: median(durations[key] for durations in rounds) for key in keys}


if __name__ == "__main__":
    for (command, checkout), seconds in measure_first_steps([Path(name) for name in sys.argv[1:] or ["."]]).items():
        print(f"{seconds:5.2f} s  {command}  {checkout}")
