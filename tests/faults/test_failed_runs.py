"""Searches whose trials crash, and best trials whose fits diverge."""

import itertools
from pathlib import Path

import pytest

import ntbench
from ntbench import NtbenchError
from ntbench.errors import DivergedError, WorkerLostError
from ntbench.experiment.execution.jobs import FitJob
from ntbench.experiment.execution.pool import InlinePool
from ntbench.models.neural.neural_model import NeuralModel
from tests.helpers.experiments import FOLDS, get_reproducible_results, run_small_tune, write_splits_file


def tune_one_study(**options):
    return run_small_tune(no_baseline=True, splits=write_splits_file(FOLDS[:1]), **options)


def make_second_repeat_diverge(monkeypatch, should_diverge):
    """Make the second fit diverge for each configuration for which `should_diverge(params)` is true."""
    run_fit_job = FitJob.__call__

    def raise_diverged(*arguments):
        raise DivergedError("The loss was not finite.")

    def run_patched_fit_job(job, worker):
        with monkeypatch.context() as patch:
            if job.repeat == 1 and should_diverge(job.params):
                patch.setattr(NeuralModel, "fit", raise_diverged)
            return run_fit_job(job, worker)

    monkeypatch.setattr(FitJob, "__call__", run_patched_fit_job)


def make_jobs_lose_worker(monkeypatch, job_indices):
    """Make the pool report these jobs as a LocalPool reports a job that kills its worker on every attempt."""
    job_counter = itertools.count()

    def get_result(pool, future):
        if next(job_counter) in job_indices:
            raise WorkerLostError("It ran out of memory.")
        return future.result()

    monkeypatch.setattr(InlinePool, "get_result", get_result)


def test_tune_records_trial_that_loses_its_worker_as_crashed(monkeypatch):
    reference = tune_one_study(workspace="reference")
    make_jobs_lose_worker(monkeypatch, job_indices={0})
    result = tune_one_study()
    assert result.trials.state.tolist() == ["crashed", "complete"]
    assert result.trials.lr.tolist() == reference.trials.lr.tolist()
    assert result.folds.lr.tolist() == [result.trials.lr[1]]
    assert result.to_dict()["models"]["dag-mlp"]["states"] == {"crashed": 1, "complete": 1}


def test_tune_fails_when_fit_loses_its_worker(monkeypatch):
    make_jobs_lose_worker(monkeypatch, job_indices={2})  # The fit follows two trials.
    with pytest.raises(NtbenchError, match=r"dag-mlp cannot be scored on fold 0\. It ran out of memory"):
        tune_one_study()


def test_tune_restarts_search_in_which_all_trials_crashed(monkeypatch):
    with monkeypatch.context() as patch:
        make_jobs_lose_worker(patch, job_indices={0, 1})
        with pytest.raises(NtbenchError, match=r"All 2 trials .* out of memory"):
            tune_one_study()
    expected = get_reproducible_results(tune_one_study(workspace="reference"))
    actual = get_reproducible_results(tune_one_study())
    assert actual == expected


def test_tune_selects_next_best_trial_when_fit_of_best_trial_diverges(monkeypatch):
    reference = tune_one_study(trials=3, repeats=2, workspace="reference")
    best_lr = reference.folds.lr[0]
    other_trials = reference.trials[reference.trials.lr != best_lr]
    next_best_trials = other_trials[other_trials.validation == other_trials.validation.max()]

    make_second_repeat_diverge(monkeypatch, lambda params: params["lr"] == best_lr)
    (fold,) = tune_one_study(trials=3, repeats=2).models["dag-mlp"].folds
    assert fold.passed_over == 1
    assert fold.params["lr"] in next_best_trials.lr.tolist()


def test_tune_fails_without_evaluation_when_fits_of_all_trials_diverge(monkeypatch):
    make_second_repeat_diverge(monkeypatch, lambda params: True)
    with pytest.raises(NtbenchError, match=r"All 3 trials of dag-mlp on fold 0 failed.*not finite"):
        tune_one_study(trials=3, repeats=2)
    (experiment,) = ntbench.list_experiments()
    assert experiment["state"] == "failed"
    assert "not finite" in experiment["error"]
    assert list(Path(experiment["record"]).glob("results/*")) == []
