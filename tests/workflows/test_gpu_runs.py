"""Experiments on the GPU pool, with the CPU in place of each GPU."""

import os
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from ntbench.experiment.execution.jobs import TrialJob, TrialOutput
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.results.estimate import Estimate
from ntbench.experiment.results.runs import Fit, Trial
from ntbench.experiment.runner import estimate, gpu_timing
from ntbench.experiment.runner.record_writer import open_record_readonly
from ntbench.experiment.runner.study import create_studies
from ntbench.experiment.runner.time_estimate import estimate_remaining_seconds
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.models.training import devices
from tests.helpers.experiments import (
    DATA,
    FOLDS,
    get_reproducible_results,
    run_small_train,
    run_small_tune,
    write_splits_file,
)

# The plug-in imports a module beside it, which a worker finds only with the `sys.path` that loading it has extended.
GENERATORS_MODULE = """
import random
import numpy as np
import torch

def draw_number():
    return (random.random() + np.random.random() + torch.rand(1).item()) / 3
"""

RANDOM_CURVE_PLUGIN = """
import os
import time
from pathlib import Path

import numpy as np
import ntbench
from global_generators import draw_number
from ntbench.models.core.host_lock import release_host_lock

class Params(ntbench.ModelParams):
    offset: float = 0.0

class RandomCurve(ntbench.Model):
    Params = Params

    def prepare(self, graphs, structure):
        return np.add.reduceat(graphs.vertex_features.labels, graphs.graph_offsets[:-1])

    def fit(self, prepared, params, context, on_epoch):
        for _ in range(context.epochs):
            with Path(f"{self.name}.log").open("a") as log:
                print(os.getpid(), context.seed, file=log)
            with release_host_lock():
                time.sleep(0.005)
            on_epoch(ntbench.Epoch(draw_number(), draw_number() + params.offset, draw_number()))
        return ntbench.Fitted(weights={}, epoch=context.epochs, parameters=0)

    def predict(self, prepared, params, weights, task, items):
        return np.cos(prepared[items, None] + np.arange(len(task.classes)))

class GpuRandomCurve(RandomCurve):
    uses_gpu = True

space = {"offset": {"low": 0.0, "high": 0.2}}
ntbench.register_model("on-cpu", baseline=None, space=space)(RandomCurve)
ntbench.register_model("on-gpu", baseline=None, space=space)(GpuRandomCurve)
"""


@pytest.fixture(autouse=True)
def simulated_gpu(monkeypatch):
    monkeypatch.setattr(devices, "list_gpus", lambda device: ["cpu"])
    monkeypatch.setattr(devices, "get_available_cores", lambda: 2)
    monkeypatch.setattr(devices, "get_available_memory", lambda: 10**12)


def read_worker_log(model_name):
    """Return the process id and the seed of each epoch that a worker ran, in order."""
    entries = [tuple(map(int, line.split())) for line in Path(f"{model_name}.log").read_text().splitlines()]
    return [(pid, seed) for pid, seed in entries if pid != os.getpid()]


def test_concurrent_search_with_cpu_and_gpu_models_equals_the_inline_one():
    Path("plugins").mkdir()
    Path("plugins/global_generators.py").write_text(GENERATORS_MODULE)
    Path("plugins/random_curve.py").write_text(RANDOM_CURVE_PLUGIN)
    options = {"plugins": "plugins/random_curve.py", "models": ["dag-mlp", "on-gpu", "on-cpu"], "no_baseline": True}
    options |= {"trials": 3, "epochs": 9, "space": {"dag-mlp.depth": [1, 2], "dag-mlp.width": [8]}}
    options["splits"] = write_splits_file(FOLDS[:2])
    expected = run_small_tune(workspace="inline", **options)
    actual = run_small_tune(workspace="concurrent", jobs=None, **options)
    assert get_reproducible_results(actual) == get_reproducible_results(expected)
    assert "pruned" in set(actual.trials["state"])

    gpu_pids, seeds = zip(*read_worker_log("on-gpu"), strict=True)
    cpu_pids, _ = zip(*read_worker_log("on-cpu"), strict=True)
    assert len(set(gpu_pids)) == 1
    assert not set(gpu_pids) & set(cpu_pids)
    run_count = 2 * (3 + 1)
    assert sum(seed != next_seed for seed, next_seed in pairwise(seeds)) > run_count


class SimulatedPool:
    """Runs concurrent jobs on a simulated clock: 1 s of set-up each, and per epoch 3 s alone or `shared_seconds`."""

    def __init__(self, shared_seconds):
        self.seconds = 0
        self._shared_seconds = shared_seconds
        self._jobs = []

    def __enter__(self):
        return self

    def __exit__(self, *exception_info):
        pass

    def submit(self, job):
        self._jobs.append(job)
        return job

    def get_result(self, job: TrialJob):
        epochs = job.context.epochs
        if self._jobs:
            self._epoch_seconds = max(3, self._shared_seconds * len(self._jobs))
            self._run_seconds = len(self._jobs) + epochs * self._epoch_seconds
            self.seconds += self._run_seconds
            self._jobs.clear()
        timings = {"seconds": self._run_seconds, "seconds_per_epoch": self._epoch_seconds}
        return TrialOutput(Trial.model_construct(curve=[None] * epochs, **timings))


@pytest.mark.parametrize("shared_seconds", [1, 3])
def test_dry_run_extrapolates_the_measured_throughput(monkeypatch, shared_seconds):
    pool = SimulatedPool(shared_seconds)
    monkeypatch.setattr(estimate, "open_plan_pool", lambda plan, early_processes: pool)
    monkeypatch.setattr(gpu_timing, "time", SimpleNamespace(monotonic=lambda: pool.seconds))
    monkeypatch.setattr(gpu_timing, "_TARGET_ROUND_SECONDS", 1000)
    actual = run_small_train(dry_run=True, no_baseline=True, jobs=None, epochs=10, repeats=4)
    overhead_seconds = 10 + (1 + 3)  # with the warm-up
    lower, upper = actual.seconds
    assert (lower * upper) ** 0.5 == pytest.approx(overhead_seconds + 12 * (1 + 10 * shared_seconds))
    assert repr(actual).endswith("on 1 GPU, with up to 32 at a time.")


def test_time_left_uses_the_concurrency_that_the_runs_had():
    options = TrainOptions.parse({"splits": write_splits_file(), "no_baseline": True, "repeats": 4, "epochs": 10})
    plan = make_plan(DATA, options)
    with open_record_readonly(plan) as record:
        studies = create_studies(plan, record)
    # A quarter of the fits ran together in 12 s, on 3 of the 32 threads.
    for study in studies:
        study._fits["digest", 0] = Fit.model_construct(
            curve=[None] * 10, started=100, seconds=12, seconds_per_epoch=1, reused_trial=None
        )
    assert estimate_remaining_seconds(studies, worker_count=1, running=[]) == pytest.approx(3 * 12)


def test_predict_passes_its_device_to_the_model(monkeypatch, run_cli):
    requested_devices = []

    def predict_on_cpu(model, *arguments):
        requested_devices.append(arguments[-1])
        return predict_on_device(model, *arguments[:-1], "cpu")

    predict_on_device = NeuralModel.predict_on_device
    run_cli("train", "toy", "--no-baseline", "--folds=2", "--repeats=1", "--epochs=1", "--jobs=1", "--name=mine")
    assert "finds" in run_cli("predict", "mine", "toy", "--device=cuda:99", status=2).err
    monkeypatch.setattr(NeuralModel, "predict_on_device", predict_on_cpu)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    run_cli("predict", "mine", "toy", "--device=cuda:1")
    assert requested_devices == ["cuda:1"] * 2


@pytest.mark.parametrize(
    ("arguments", "expected_count"), [([], 1), (["--device=cpu"], 0), (["--model=wl-oa", "--no-baseline"], 0)]
)
def test_unused_gpu_is_mentioned_once_per_command(monkeypatch, run_cli, arguments, expected_count):
    monkeypatch.setattr(devices, "_has_usable_gpu", lambda: True)
    monkeypatch.setattr(estimate, "estimate_plan", lambda *arguments: Estimate("name", 0, 0, 1, (0, 0)))
    output = run_cli("train", "toy", "CSL", "--folds=2", "--dry-run", "--jobs=1", *arguments)
    assert output.err.count("pass --device cuda") == expected_count
