"""Results depend only on the options and the seed, not on workers, other models or earlier runs."""

import pytest

from ntbench.experiment.search.sampler import RANDOM_TRIAL_COUNT
from tests.helpers.experiments import (
    FOLDS,
    get_reproducible_results,
    hook_training_results,
    run_small_tune,
    write_splits_file,
)


def run_single_fold_tune(**options):
    # The last trial is the first that TPE samples from the earlier scores.
    defaults = {"trials": RANDOM_TRIAL_COUNT + 1, "repeats": 2, "epochs": 2, "splits": write_splits_file(FOLDS[:1])}
    return run_small_tune(**defaults | options)


@pytest.fixture(scope="module")
def reference_workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("reference")


@pytest.fixture
def reference(reference_workspace):
    """The results of an uninterrupted run in this process. Only the first test trains; later ones read the record."""
    return get_reproducible_results(run_single_fold_tune(workspace=reference_workspace))


def test_results_do_not_depend_on_worker_count(reference):
    assert get_reproducible_results(run_single_fold_tune(jobs=2)) == reference


def test_results_depend_on_seed(reference):
    # The first trial has the default hyperparameters, so only the seed can change its curve.
    expected_curve = reference.curves[0][0]
    options = {"trials": 1, "no_baseline": True}
    assert get_reproducible_results(run_single_fold_tune(seed=0, **options)).curves[0][0] == expected_curve
    assert get_reproducible_results(run_single_fold_tune(seed=1, **options)).curves[0][0] != expected_curve


def test_results_do_not_depend_on_other_models(reference):
    result = run_single_fold_tune(models=["gin"])
    assert result.to_dict()["models"] == {"gin": reference.models["gin"]}
    assert result.comparisons == []


def test_repeated_call_trains_nothing(reference, reference_workspace, monkeypatch):
    training_results = hook_training_results(monkeypatch, lambda result_count: None)
    result = run_single_fold_tune(workspace=reference_workspace)
    assert get_reproducible_results(result) == reference
    assert training_results == []


def test_extended_experiment_equals_fresh_run_and_keeps_earlier_results(reference):
    small_budget = {"trials": 2, "no_baseline": True}
    first_result = run_single_fold_tune(**small_budget)

    extended_result = run_single_fold_tune()
    assert extended_result.folder == first_result.folder
    assert get_reproducible_results(extended_result) == reference

    repeated_result = run_single_fold_tune(**small_budget)
    assert get_reproducible_results(repeated_result) == get_reproducible_results(first_result)
