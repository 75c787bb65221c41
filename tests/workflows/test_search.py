"""Whole searches: concurrent trials, reuse of the best trial, finite spaces, and Optuna's tools on the record."""

from collections import deque

import numpy as np
import optuna
import pytest

from ntbench.experiment.execution.jobs import TrialJob
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.results.evaluation import merge_evaluations
from ntbench.experiment.runner.record_writer import open_record
from ntbench.experiment.runner.study import create_studies
from ntbench.experiment.search.sampler import MAX_CONCURRENT_TRIALS, RANDOM_TRIAL_COUNT
from ntbench.models.neural.neural_model import NeuralModel
from ntbench.report.charts import describe_trial_scores
from ntbench.report.methods_paragraph import build_methods_paragraph
from tests.helpers.experiments import (
    DATA,
    FOLDS,
    get_reproducible_results,
    read_fit_arrays,
    run_small_train,
    run_small_tune,
    write_splits_file,
)
from tests.helpers.scripted_model import register_scripted_model

FIXED_PARAMS = {"depth": 1, "width": 8, "pooling": "sum", "dropout": 0.1, "weight_decay": 0.0, "batch_size": 64}


def tune_one_study(**options):
    return run_small_tune(splits=write_splits_file(FOLDS[:1]), no_baseline=True, **options)


def run_trials(name, take_job):
    """Run the trials of one study in the order of `take_job`. Return them, and the most that were pending at once."""
    options = {"models": "gin", "space": FIXED_PARAMS, "trials": RANDOM_TRIAL_COUNT + 2, "epochs": 9, "jobs": 1}
    plan = make_plan(DATA, TuneOptions.parse(options | {"splits": write_splits_file(FOLDS[:1]), "name": name}))
    worker = WorkerContext(DATA.without_targets())
    with open_record(plan) as record:
        (study,) = create_studies(plan, record)
        pending_jobs = deque(study.create_next_jobs())
        max_pending_count = 0
        while isinstance(pending_jobs[0], TrialJob):
            max_pending_count = max(max_pending_count, len(pending_jobs))
            job = take_job(pending_jobs)
            pending_jobs += study.record_result(job, job(worker))
    return [(trial.params, trial.state, trial.curve) for trial in study.trials], max_pending_count


def test_trials_do_not_depend_on_the_order_in_which_they_finish():
    expected, max_pending_count = run_trials("oldest-first", deque.popleft)
    actual, _ = run_trials("newest-first", deque.pop)
    assert actual == expected
    assert max_pending_count == MAX_CONCURRENT_TRIALS
    assert {state for _, state, _ in expected} == {"complete", "pruned"}


def test_finite_space_ends_the_search_after_trying_each_configuration():
    space = {"k": [0, 1, "full"], "lr": 0.01, "graph_layers": 0, "closure_labels": False}
    result = tune_one_study(space=FIXED_PARAMS | space, trials=5)
    assert sorted(map(str, result.trials.k)) == ["0", "1", "full"]


@pytest.mark.parametrize(("trial_epochs", "expected_fit_count"), [(3, 4), (2, 5)])
def test_best_trial_is_the_first_repeat_if_it_had_the_epochs_of_a_fit(monkeypatch, trial_epochs, expected_fit_count):
    original_fit = NeuralModel.fit
    epoch_limits = []

    def record_fit(model, prepared, params, context, on_epoch):
        epoch_limits.append(context.epochs)
        return original_fit(model, prepared, params, context, on_epoch)

    monkeypatch.setattr(NeuralModel, "fit", record_fit)
    tuned = tune_one_study(trials=3, repeats=2, epochs=3, trial_epochs=trial_epochs)
    assert len(epoch_limits) == expected_fit_count
    assert epoch_limits[:3] == [trial_epochs] * 3

    (fold,) = tuned.models["dag-mlp"].folds
    trained = run_small_train(splits=write_splits_file(FOLDS[:1]), no_baseline=True, set=fold.params, repeats=2)
    assert [fit.curve for fit in fold.fits] == [fit.curve for fit in trained.models["dag-mlp"].fits]
    np.testing.assert_equal(*(read_fit_arrays(run, "dag-mlp", 0, 0)["predictions"] for run in (tuned, trained)))


def test_report_keeps_networks_after_a_run_of_kernels_alone():
    network_result = tune_one_study(models="gin", space=None, trials=1)
    kernel_result = tune_one_study(models="wl-oa", space=None, trials=1)
    merged = merge_evaluations([network_result.evaluation, kernel_result.evaluation])
    assert merged.models.keys() == {"gin", "wl-oa"}
    assert "Trials of gin ran for at most 3 epochs." in build_methods_paragraph(merged).text


def test_report_gives_a_plugin_with_its_own_loop_its_own_rungs(monkeypatch, isolated_registry):
    register_scripted_model(monkeypatch, [0.5] * 12, lambda epoch: None)
    space = {"scripted.offset": [0.0, -0.1]} | {f"gin.{name}": value for name, value in FIXED_PARAMS.items()}
    evaluation = tune_one_study(models=["scripted", "gin"], space=space, epochs=12, trial_epochs=2).evaluation
    assert [trial.epochs for trial in evaluation.models["scripted"].trials] == [12, 4]
    text = build_methods_paragraph(evaluation).text
    assert "scripted ran for at most 12 epochs, with successive halving by validation loss after 4 epochs." in text
    assert "gin ran for at most 2 epochs." in text
    assert "median" not in text
    assert "(4 epochs for scripted)" in describe_trial_scores(evaluation)


def test_trial_enqueued_through_optuna_leaves_the_record_usable():
    first_result = tune_one_study(trials=2)
    study = optuna.load_study(study_name="dag-mlp/fold-0", storage=f"sqlite:///{first_result.folder}/optuna.db")
    study.enqueue_trial({"lr": 0.005})

    extended = tune_one_study(trials=3)
    fresh = tune_one_study(trials=3, name="fresh")
    assert extended.folder == first_result.folder
    assert get_reproducible_results(extended) == get_reproducible_results(fresh)
    assert study.best_params.items() <= extended.models["dag-mlp"].folds[0].params.items()
