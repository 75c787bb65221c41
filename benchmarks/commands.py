"""The run time of whole commands, and the share of it that is not training."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import ntbench
from benchmarks.first_step import measure_first_steps
from benchmarks.inputs import TU_DATASETS
from benchmarks.measurement import NTBENCH_COMMAND, Row, add_mean_row, time_command, time_interleaved
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import Plan, make_plan
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.runner.record_writer import open_record
from ntbench.experiment.runner.study import create_studies
from ntbench.experiment.search.sampler import count_visible_trials
from ntbench.experiment.storage.record_files import serialize_document
from ntbench.experiment.storage.record_reader import read_header
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS

_CORE_COUNT = 2
_SHORT_COMMANDS = ("--help", "trees MUTAG")

_CROSS_VALIDATION_EPOCHS = 50
_STOCK_EQUIVALENT_OVERRIDES = PLAIN_NETWORK_PARAMS | {"k": 0, "depth": 5, "batch_size": 32, "lr": 0.001}

_OVERHEAD_DATASET = "NCI1"
_OVERHEAD_BUDGET: dict[str, Any] = {"folds": 3, "trials": 8, "repeats": 1, "epochs": 30}

_REPORT_BUDGET: dict[str, Any] = {"trials": 5, "repeats": 1, "epochs": 20}
_REPORT_TRIALS_PER_STUDY = (25, 250, 2500)


def measure_commands() -> list[Row]:
    """Time short commands from process start to exit, and `tune` to its first step, with a warm Numba cache."""
    command_functions = [partial(time_command, *NTBENCH_COMMAND, *command.split()) for command in _SHORT_COMMANDS]
    durations = time_interleaved(*command_functions)
    rows = [
        {"command": f"ntbench {command}", "seconds": seconds}
        for command, seconds in zip(_SHORT_COMMANDS, durations, strict=True)
    ]
    first_steps = measure_first_steps([Path(ntbench.__file__).parents[1]])
    for (command, _), seconds in first_steps.items():
        rows.append({"command": f"{command}, to the first training step", "seconds": seconds})
    return rows


def measure_cross_validation() -> list[Row]:
    """Time ten folds of 50 epochs on two cores: `ntbench train` at k=0 and readout=last, against the stock script."""
    _compare_cross_validation("MUTAG", epochs=1)  # This warm-up fills the Numba cache.
    rows = [{"data": name} | _compare_cross_validation(name, _CROSS_VALIDATION_EPOCHS) for name in TU_DATASETS]
    return add_mean_row(rows)


def measure_overhead() -> list[Row]:
    """Measure the driver's and Optuna's time in `tune` on NCI1: 3 folds, 8 trials, 1 repeat, 30 epochs, two workers."""
    tune = ntbench.tune  # This attribute access triggers a lazy import, which must not be timed.
    with TemporaryDirectory() as workspace:
        options: dict[str, Any] = _OVERHEAD_BUDGET | {"jobs": _CORE_COUNT, "workspace": workspace}
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        result = tune(_OVERHEAD_DATASET, **options)
        wall_seconds = time.perf_counter() - start_time
        driver_seconds = time.process_time() - start_cpu_time
        plan = make_plan(ntbench.load_dataset(_OVERHEAD_DATASET), TuneOptions.parse(options))
        optuna_seconds = _time_optuna_replay(plan)
    training_seconds = sum(model.seconds for model in result.models.values())
    row = {
        "wall s": wall_seconds,
        "driver CPU s": driver_seconds,
        "Optuna in workers s": optuna_seconds,
        "both, % of wall": 100 * (driver_seconds + optuna_seconds) / wall_seconds,
        "workers training, % of wall": 100 * training_seconds / (_CORE_COUNT * wall_seconds),
    }
    return [row]


def measure_report() -> list[Row]:
    """Time `ntbench report` on a search of two models and ten folds, whose trials are noisy copies of a short run's."""
    rows = []
    with TemporaryDirectory() as workspace:
        result = ntbench.tune("MUTAG", workspace=workspace, **_REPORT_BUDGET)
        study_count = sum(len(model.folds) for model in result.models.values())
        (evaluation_path,) = result.folder.glob("results/*.json")
        run_report = partial(time_command, *NTBENCH_COMMAND, "report", "--workspace", workspace)
        for trial_count in _REPORT_TRIALS_PER_STUDY:
            evaluation = _enlarge_evaluation(result.evaluation, trial_count)
            evaluation_path.write_bytes(serialize_document(evaluation, read_header(result.folder)["record_id"]))
            (seconds,) = time_interleaved(run_report, round_count=3)
            rows.append({"trials": study_count * trial_count, "seconds": seconds})
    return rows


def _compare_cross_validation(dataset_name: str, epochs: int) -> Row:
    """Run `ntbench train`, and then the stock script on the same folds."""
    overrides = _STOCK_EQUIVALENT_OVERRIDES | {"patience": epochs}
    options = [f"--set={name}={value}" for name, value in overrides.items()]
    options += ["--features=labels", "--no-baseline", "--repeats=1", f"--epochs={epochs}", f"--jobs={_CORE_COUNT}"]
    with TemporaryDirectory() as workspace:
        ntbench_seconds, ntbench_stdout = time_command(
            *NTBENCH_COMMAND, "train", dataset_name, *options, "--json", "--workspace", workspace
        )
        result = json.loads(ntbench_stdout)
        splits_path = Path(result["record"], "splits.json")
        stock_seconds, stock_stdout = time_command(
            sys.executable, "-m", "benchmarks.stock_gin", dataset_name, splits_path, epochs, _CORE_COUNT
        )
    return {
        "stock s": stock_seconds,
        "ntbench s": ntbench_seconds,
        "job speedup": stock_seconds / ntbench_seconds,
        "stock GIN %": 100 * float(stock_stdout),
        "DAG-MLP %": 100 * result["models"]["dag-mlp"]["mean"],
    }


def _time_optuna_replay(plan: Plan) -> float:
    """Sample the trials of the finished `plan` again, and return the total seconds."""
    with open_record(plan) as record:
        studies = create_studies(plan, record)
    start_time = time.perf_counter()
    for study in studies:
        params = [trial.params for trial in study.trials]
        for number in range(len(params)):
            study.search.sampler.sample_params(params[:number], study.trials[: count_visible_trials(number)])
    return time.perf_counter() - start_time


def _enlarge_evaluation(evaluation: Evaluation, trial_count: int) -> Evaluation:
    """Return a copy with `trial_count` trials per study, and the default budget's maximum of 3 fits of 200 epochs."""
    document = evaluation.model_dump()
    rng = np.random.default_rng(0)
    for model in document["models"].values():
        scored_trials = [trial for fold in model["folds"] for trial in fold["trials"] if trial["validation"]]
        for fold in model["folds"]:
            fold["fits"] = [fit | {"curve": fit["curve"] * 10} for fit in fold["fits"]] * 3
            sampled_trials = rng.choice(scored_trials, trial_count)
            fold["trials"] = [_perturb_trial(trial, number, rng) for number, trial in enumerate(sampled_trials)]
    document["protocol"]["trials"] = trial_count
    return Evaluation.model_validate(document)


def _perturb_trial(trial: dict[str, Any], trial_number: int, rng: np.random.Generator) -> dict[str, Any]:
    """Return a renumbered copy of `trial`, with noise in its learning rate and validation score."""
    params = trial["params"] | {"lr": trial["params"]["lr"] * rng.uniform(0.5, 2)}
    validation_score = trial["validation"] * rng.uniform(0.9, 1)
    scores = {"validation": validation_score, "first_rung_validation": validation_score}
    return trial | scores | {"number": trial_number, "params": params}
