"""An epoch of `gin` and `dag-mlp` as `ntbench train` runs it, beside another checkout and a stock DGL GIN.

`python -m benchmarks.default_epoch --reference CHECKOUT [DATASET]...` prints the table. Each checkout trains in its own
process, and the processes take turns epoch by epoch, so that a change in the machine's load affects all of them.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np

import ntbench
from benchmarks.inputs import make_random_fold
from benchmarks.measurement import Row, add_mean_row, run_in_worker
from benchmarks.stock_gin import StockTrainer
from ntbench.data.graphs.folds import Fold, format_splits
from ntbench.models.core.params import NetworkParams

_MEAN_DATASETS = ("Mutagenicity", "MSRC_21", "Letter-high", "BACE", "ESOL")  # the rows above the geometric mean
_DATASETS = (*_MEAN_DATASETS, "PROTEINS", "NCI1")
_EPOCH_COUNT = 4  # after one that includes the setup of the training

EpochTimer = Callable[[dict[str, Any]], float]  # maps keywords of `ntbench.train` to the next epoch's CPU seconds


def measure_default_epoch(
    reference: Path | None = None,
    dataset_names: Sequence[str] = _DATASETS,
    epoch_count: int = _EPOCH_COUNT,
    overrides: dict[str, Any] | None = None,
) -> list[Row]:
    """Measure CPU ms per epoch at the defaults, with validation and weight averaging, on 81% and 9% of the graphs."""
    checkouts = {"": Path(__file__).parents[1]}
    if reference is not None:
        checkouts["reference "] = reference.resolve()
    rows = run_in_worker(_measure_datasets, checkouts, dataset_names, epoch_count, overrides or {})
    mean_rows = [row for row in rows if row["data"] in _MEAN_DATASETS]
    if reference is None or not mean_rows:
        return rows
    return add_mean_row(mean_rows) + [row for row in rows if row not in mean_rows]


def _measure_datasets(
    checkouts: dict[str, Path], dataset_names: Sequence[str], epoch_count: int, overrides: dict[str, Any]
) -> list[Row]:
    """Return one row per dataset. The keys of `checkouts` are the prefixes of their columns."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        timers = {prefix: stack.enter_context(_start_server(path, directory)) for prefix, path in checkouts.items()}
        return [_measure_dataset(name, timers, directory, epoch_count, overrides) for name in dataset_names]


def _measure_dataset(
    name: str, timers: dict[str, EpochTimer], directory: Path, epoch_count: int, overrides: dict[str, Any]
) -> Row:
    data = ntbench.load_dataset(name)
    fold = make_random_fold(data.num_items, 81 * data.num_items // 100, 9 * data.num_items // 100, seed=[0])
    splits_path = directory / f"{data.name}.json"
    splits_path.write_text(format_splits([fold]))
    keywords = {"data": name, "splits": str(splits_path), "set": overrides, "no_baseline": True, "jobs": 1}

    row: Row = {"data": name}
    for model_name in ("gin", "dag-mlp"):
        functions: dict[str, Callable[[], float]] = {}
        for prefix, timer in timers.items():
            workspace = directory / f"{prefix}workspace"
            request = keywords | {"models": [model_name], "workspace": str(workspace)}
            functions[f"{prefix}{model_name} ms"] = partial(timer, request)
        if model_name == "dag-mlp" and data.level == "graph" and data.classes:
            functions["stock GIN ms"] = _StockEpochTimer(data, fold, overrides)

        _, *rounds = [[function() for function in functions.values()] for _ in range(1 + epoch_count)]
        for column, durations in zip(functions, zip(*rounds, strict=True), strict=True):
            row[column] = 1000 * median(durations)
        if "reference " in timers:
            row[f"{model_name} speedup"] = row[f"reference {model_name} ms"] / row[f"{model_name} ms"]
    return row


@contextmanager
def _start_server(checkout: Path, directory: Path) -> Iterator[EpochTimer]:
    """Run `epoch_server.py` on the code in `checkout`, with `directory` as its working directory."""
    command = [sys.executable, "-P", Path(__file__).with_name("epoch_server.py")]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(
            command,
            cwd=directory,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as server,
    ):

        def time_next_epoch(keywords: dict[str, Any]) -> float:
            assert server.stdout is not None
            print(json.dumps(keywords), file=server.stdin, flush=True)
            if reply := server.stdout.readline():
                return float(reply)
            log.seek(0)
            raise RuntimeError(f"The epoch server of {checkout} exited. It printed:\n{log.read()}")

        yield time_next_epoch


class _StockEpochTimer(StockTrainer):
    """A stock GIN of ntbench's depth, width and batch size. It has no edge features and no weight averaging."""

    def __init__(self, data: ntbench.GraphSet, fold: Fold, overrides: dict[str, Any]) -> None:
        params = NetworkParams().model_copy(update=overrides)
        super().__init__(data, params.depth, params.width, params.batch_size)
        self._fold = fold
        self._rng = np.random.default_rng(0)

    def __call__(self) -> float:
        """Train and validate for one epoch, and return its CPU seconds."""
        start_time = time.thread_time()
        self.train_epoch(self._split_batches(self._rng.permutation(self._fold.train)))
        self._compute_accuracy(self._fold.validation)
        return time.thread_time() - start_time


def main() -> None:
    from benchmarks.__main__ import format_table  # That module imports this one.

    parser = argparse.ArgumentParser(prog="python -m benchmarks.default_epoch")
    parser.add_argument("datasets", nargs="*", default=_DATASETS, metavar="DATASET")
    parser.add_argument("--reference", type=Path, help="A checkout of the version to compare with.")
    parser.add_argument("--epochs", type=int, default=_EPOCH_COUNT, help="The number of timed epochs.")
    parser.add_argument("--set", type=json.loads, help='Hyperparameter values as JSON, such as {"width": 128}.')
    arguments = parser.parse_args()
    print(format_table(measure_default_epoch(arguments.reference, arguments.datasets, arguments.epochs, arguments.set)))


if __name__ == "__main__":
    main()
