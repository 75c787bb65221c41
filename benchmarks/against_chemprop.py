"""ntbench against Chemprop 2, each at its defaults: `python -m benchmarks.against_chemprop PATH/TO/chemprop`.

Both train one model per dataset on the same split, and use two cores: ntbench has two workers, and Chemprop runs two
single-threaded processes at a time. Chemprop needs an environment of its own.
"""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import ntbench
from benchmarks.measurement import NTBENCH_COMMAND, time_call, time_command
from ntbench.data.catalog.cards import find_suite
from ntbench.data.splitting.partition import make_partition

_CORE_COUNT = 2
_DATASET_COUNT = 5
_MODEL_NAMES = ("dag-mlp", "nt-oa")

type Scores = dict[str, float]  # the test RMSE by dataset


def select_datasets() -> list[str]:
    """Return the middle dataset of each fifth of MoleculeACE by size, largest first."""
    sizes = {card.name: card.counts["graphs"] for card in ntbench.list_datasets()}
    names = sorted(find_suite("MoleculeACE") or (), key=sizes.__getitem__, reverse=True)
    return [str(part[len(part) // 2]) for part in np.array_split(names, _DATASET_COUNT)]


def build_table(name: str) -> pd.DataFrame:
    """Return the dataset `name` with ntbench's split, in the form that Chemprop reads."""
    data = ntbench.load_dataset(name)
    assert data.targets is not None
    (fold,) = make_partition(data, None, None, default_fold_count=1, seed=0).folds
    table = pd.DataFrame({"smiles": data.smiles, "y": data.targets[:, 0], "split": "train"})
    table.loc[fold.validation, "split"] = "val"
    table.loc[fold.test, "split"] = "test"
    return table


def run_chemprop(executable: Path, names: list[str], directory: Path) -> tuple[float, Scores]:
    """Return the wall seconds and scores of `chemprop train`."""
    tables = {name: build_table(name) for name in names}
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)

    def train_model(name: str) -> None:
        paths = "--data-path", directory / f"{name}.csv", "--output-dir", directory / name
        columns = "--smiles-columns", "smiles", "--target-columns", "y", "--splits-column", "split"
        time_command("env", "OMP_NUM_THREADS=1", executable, "train", *paths, *columns, "--pytorch-seed", 0)

    with ThreadPoolExecutor(_CORE_COUNT) as pool:
        seconds = time_call(lambda: list(pool.map(train_model, names)))
    scores = {}
    for name, table in tables.items():
        expected = table[table.split == "test"]
        predictions = pd.read_csv(directory / name / "model_0" / "test_predictions.csv")
        assert len(predictions) == len(expected)  # Chemprop keeps the order of the rows.
        scores[name] = float(np.sqrt(np.mean((predictions.y.to_numpy() - expected.y.to_numpy()) ** 2)))
    return seconds, scores


def run_ntbench(model_name: str, names: list[str], directory: Path) -> tuple[float, Scores]:
    """Return the wall seconds and scores of one `ntbench train` command."""
    options = "--model", model_name, "--no-baseline", "--repeats", 1, "--jobs", _CORE_COUNT, "--json"
    seconds, output = time_command(*NTBENCH_COMMAND, "train", *names, *options, "--workspace", directory / model_name)
    results = map(json.loads, output.splitlines())
    return seconds, {result["dataset"]: result["models"][model_name]["mean"] for result in results}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against_chemprop")
    parser.add_argument("executable", type=Path, help="The `chemprop` command of Chemprop's environment.")
    executable = parser.parse_args().executable
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # Benchmark runs must not be logged to a shared server.

    names = select_datasets()
    with TemporaryDirectory() as directory:
        runs = {model_name: run_ntbench(model_name, names, Path(directory)) for model_name in _MODEL_NAMES}
        runs["Chemprop"] = run_chemprop(executable, names, Path(directory))
    rows = {
        program: scores | {"mean": mean(scores.values()), "wall seconds": seconds}
        for program, (seconds, scores) in runs.items()
    }
    print(pd.DataFrame(rows).round(3).to_csv(index_label="RMSE"))


if __name__ == "__main__":
    main()
