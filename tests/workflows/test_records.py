"""The names of experiments, and the errors for a record that cannot be resumed."""

import pytest

from ntbench import NtbenchError
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.runner.record_writer import open_record
from tests.helpers.experiments import DATA, FOLDS, GRAPHS, TARGETS, run_small_train, run_small_tune, write_splits_file
from tests.helpers.graphs import build_graph_set


@pytest.fixture
def minimal_options():
    return {"splits": write_splits_file(FOLDS[:1]), "no_baseline": True, "epochs": 1, "set": {"depth": 1}}


def get_default_name(**options):
    return make_plan(DATA, TrainOptions.parse(options)).name


def test_default_name_changes_with_each_option_that_affects_results():
    variants = [{}, {"epochs": 2}, {"seed": 1}, {"set": {"k": 0}}, {"repeats": 2}, {"folds": 4}, {"quick": True}]
    names = {get_default_name(**options) for options in variants}
    assert len(names) == len(variants)


def test_default_name_ignores_jobs_and_models():
    assert get_default_name(jobs=7, models=["gin"]) == get_default_name()


def test_default_name_ignores_notation_and_order_of_set_values():
    name_from_strings = get_default_name(set={"lr": "1e-3", "k": "0", "max_dag_size": "1e8"})
    name_from_numbers = get_default_name(set={"max_dag_size": 10**8, "k": 0, "lr": 0.001})
    assert name_from_strings == name_from_numbers


@pytest.mark.with_mlflow
def test_names_with_special_characters_get_distinct_records_inside_workspace(tmp_path, minimal_options):
    names = ["../../a b", "a b", "a/b", "..", "'; [bold]ü"]
    workspace = tmp_path / "50% of a?b #1"
    results = [run_small_train(name=name, workspace=workspace, **minimal_options) for name in names]
    assert [result.experiment for result in results] == names
    assert sorted(result.folder for result in results) == sorted((workspace / "experiments").iterdir())

    # Both databases are opened through URLs, in which the workspace path must be escaped.
    tune_result = run_small_tune(workspace=workspace, trials=1, **minimal_options)
    assert (tune_result.folder / "optuna.db").exists()
    assert (workspace / "mlflow.db").exists()


def test_named_experiment_rejects_changed_option(minimal_options):
    run_small_train(name="mine", **minimal_options)
    with pytest.raises(NtbenchError, match="epochs was 1, is 2"):
        run_small_train(name="mine", **minimal_options | {"epochs": 2})


def test_named_experiment_rejects_changed_targets(minimal_options):
    run_small_train(name="mine", **minimal_options)
    with pytest.raises(NtbenchError, match=r"\(the targets differ\)"):
        run_small_train(build_graph_set(GRAPHS, 1 - TARGETS), name="mine", **minimal_options)


def test_open_record_rejects_second_driver():
    plan = make_plan(DATA, TrainOptions())
    with open_record(plan), pytest.raises(NtbenchError, match="running in another process"), open_record(plan):
        pass
