"""The cost and the test scores of the default `tune`, beside an earlier version, `train` and a stock script.

`python -m benchmarks.search --reference CHECKOUT` runs every variant, which takes hours. Each finished command is
saved in the output directory and is not run again.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import ntbench
from benchmarks.inputs import make_random_fold
from benchmarks.measurement import NTBENCH_COMMAND, Row, add_mean_row, format_table
from ntbench.data.graphs.folds import format_splits
from ntbench.experiment.execution.worker import WORKER_ENVIRONMENT

# (train_size, validation_size). The remaining graphs are tested, which makes the test scores precise.
_SIZES = {
    "ESOL": (400, 100),
    "BACE": (400, 100),
    "Letter-high": (400, 100),
    "Mutagenicity": (400, 100),
    "MSRC_21": (160, 60),
}
_VARIANTS = ("reference", "tune", "train", "stock")
_MODELS = ("dag-mlp", "gin")
_SEED = 200

type _Results = dict[str, list[dict[str, Any]]]  # the result of each split, by variant


def run_variant(variant: str, dataset_name: str, split_index: int, arguments: argparse.Namespace) -> dict[str, Any]:
    """Run one command on one core, unless its result is saved. Return its CPU seconds and its JSON output."""
    directory = arguments.out.resolve() / f"{dataset_name}-{split_index}"
    result_path = directory / f"{variant}.json"
    if result_path.exists():
        return json.loads(result_path.read_text())

    directory.mkdir(parents=True, exist_ok=True)
    graph_count = len(ntbench.load_dataset(dataset_name))
    fold = make_random_fold(graph_count, *_SIZES[dataset_name], seed=[_SEED, split_index])
    (directory / "splits.json").write_text(format_splits([fold]))
    if variant == "stock":
        command = [sys.executable, "-m", "benchmarks.stock_search"]
    else:
        command = [*NTBENCH_COMMAND, "train" if variant == "train" else "tune", "--jobs", "1", "--json"]
    command += [dataset_name, "--splits", "splits.json", "--workspace", variant]
    checkout = arguments.reference if variant == "reference" else Path(__file__).parents[1]
    environment = os.environ | WORKER_ENVIRONMENT | {"PYTHONPATH": str(checkout.resolve())}
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"
    environment.pop("MLFLOW_TRACKING_URI", None)  # Benchmark runs must not be logged to a shared server.

    start_seconds = _get_child_cpu_seconds()
    process = subprocess.run(command, cwd=directory, env=environment, stdout=subprocess.PIPE, check=True)
    result = json.loads(process.stdout) | {"cpu_seconds": _get_child_cpu_seconds() - start_seconds}
    result_path.write_text(json.dumps(result))
    return result


def _compare_costs(dataset_name: str, results: _Results) -> Row:
    """Return the CPU seconds per split. The stock script searches one model, and `tune` two."""
    seconds = {variant: fmean(result["cpu_seconds"] for result in results[variant]) for variant in results}
    row: Row = {"data": dataset_name} | {f"{variant} s": seconds[variant] for variant in results}
    if "reference" in results:
        row["reference speedup"] = seconds["reference"] / seconds["tune"]
    if "stock" in results:
        row["stock speedup"] = seconds["stock"] / (seconds["tune"] / len(_MODELS))
    return row


def _compare_scores(dataset_name: str, results: _Results) -> Iterator[Row]:
    """Yield each model's mean test scores, in percent or as 100 times the RMSE."""
    for model_name in _MODELS:
        row: Row = {"data": dataset_name, "metric": results["tune"][0]["metric"], "model": model_name}
        for variant, split_results in results.items():
            split_models = [result["models"] for result in split_results]
            means = [models[model_name]["mean"] for models in split_models if model_name in models]
            row[variant] = 100 * fmean(means) if means else ""
        yield row


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search")
    parser.add_argument("--reference", type=Path, required=True, help="A checkout of the version to compare with.")
    parser.add_argument("--variants", nargs="+", choices=_VARIANTS, default=_VARIANTS)
    parser.add_argument("--datasets", nargs="+", choices=_SIZES, default=list(_SIZES))
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1], help="The indices of the random splits.")
    parser.add_argument("--out", type=Path, default=Path("build/bench/search"))
    arguments = parser.parse_args()
    results: dict[str, _Results] = defaultdict(lambda: defaultdict(list))
    for split_index in arguments.splits:
        for dataset_name in arguments.datasets:
            for variant in arguments.variants:
                results[dataset_name][variant].append(run_variant(variant, dataset_name, split_index, arguments))
    if "tune" in arguments.variants:
        print(format_table(add_mean_row([_compare_costs(name, results[name]) for name in results])), end="\n\n")
        print(format_table([row for name in results for row in _compare_scores(name, results[name])]))


if __name__ == "__main__":
    main()
