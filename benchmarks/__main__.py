"""`python -m benchmarks [SECTION]...` prints a Markdown table for each section, and saves the results and a plot."""

import argparse
import json
import os
import platform
from collections.abc import Callable
from pathlib import Path

from threadpoolctl import threadpool_info

from benchmarks import (
    commands,
    cuts,
    default_epoch,
    defaults,
    driver_throughput,
    exact_tests,
    gpu,
    interruption,
    kernels,
    models,
    scaling,
    speedups,
    user_data,
)
from benchmarks.measurement import Row, format_table
from benchmarks.plot import plot_speedups
from ntbench.experiment.execution.versions import get_library_versions
from ntbench.utils.resources import get_available_cores

# Each function's docstring is printed as the caption of its table.
SECTIONS: dict[str, Callable[[], list[Row]]] = {
    "build": speedups.measure_build,
    "training": speedups.measure_training,
    "default-epoch": default_epoch.measure_default_epoch,
    "kernels": kernels.measure_kernels,
    "stock-layers": models.measure_stock_layers,
    "models": models.measure_models,
    "field": models.measure_higher_order_models,
    "commands": commands.measure_commands,
    "report": commands.measure_report,
    "scale": scaling.measure_scaling,
    "explosion": scaling.measure_size_limit,
    "untuned": speedups.measure_untuned_inputs,
    "loading": user_data.measure_loading,
    "one-graph": user_data.measure_single_graph,
    "gpu-training": gpu.measure_gpu_training,
    "gpu-search": gpu.measure_gpu_search,
    "gpu-folds": gpu.measure_gpu_folds,
    "overhead": commands.measure_overhead,
    "exact-tests": exact_tests.measure_exact_tests,
    "cuts": cuts.measure_cut_detection,
    "defaults": defaults.measure_defaults,
    "driver": driver_throughput.measure_driver_throughput,
    "kills": interruption.measure_interruptions,
    "ten-folds": commands.measure_cross_validation,
}


def main() -> None:
    arguments = _parse_arguments()
    os.environ.pop("MLFLOW_TRACKING_URI", None)  # Benchmark runs must not be logged to a shared server.
    _print_environment()

    arguments.out.mkdir(parents=True, exist_ok=True)
    results_path = arguments.out / "results.json"
    # The results of sections that do not run again are kept.
    results = json.loads(results_path.read_text()) if results_path.exists() else {}
    for name in arguments.sections or SECTIONS:
        measure_section = SECTIONS[name]
        print(f"\n## {name}\n\n{measure_section.__doc__}\n", flush=True)
        results[name] = measure_section()
        print(format_table(results[name]), flush=True)
        results_path.write_text(json.dumps(results, indent=1))
    plot_speedups(results, arguments.out / "speed.png")


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "sections", nargs="*", choices=SECTIONS, metavar="SECTION", help="Any of %(choices)s. Default: all."
    )
    parser.add_argument(
        "--out", type=Path, default=Path("build/bench"), help="The directory for results.json and speed.png."
    )
    return parser.parse_args()


def _print_environment() -> None:
    blas_architectures = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(f"{platform.platform()}, {get_available_cores()} cores, BLAS kernels {blas_architectures}")
    print(get_library_versions())


if __name__ == "__main__":
    main()
