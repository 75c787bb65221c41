"""Small experiments on a generated dataset, and helpers that inspect their results."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna

import ntbench
from ntbench.data.graphs.folds import format_splits
from ntbench.data.splitting.kfold import make_stratified_folds
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.runner.study import Study
from ntbench.experiment.storage.workspace import get_sqlite_uri
from tests.helpers.graphs import build_graph_set, generate_molecules

GRAPHS, TARGETS = generate_molecules(60)
DATA = build_graph_set(GRAPHS, TARGETS)
FOLDS = make_stratified_folds(TARGETS, 3, 0)
SPACE = {"depth": [1, 2], "width": [8, 16], "batch_size": [16, 32]}
BUDGET = {"repeats": 1, "epochs": 3, "jobs": 1}


class ReproducibleResults(NamedTuple):
    """The contents of a Result that depend only on the options and the seed, so no durations or paths."""

    models: dict
    comparisons: list
    trials_json: str
    curves: list


def run_small_tune(data=DATA, **options):
    """Run `ntbench.tune` on `FOLDS` with a small budget. `options` override these defaults."""
    defaults = BUDGET | {"trials": 2, "space": SPACE, "splits": write_splits_file()}
    return ntbench.tune(data, **defaults | options)


def run_small_train(data=DATA, **options):
    """Run `ntbench.train` on `FOLDS` with a small budget. `options` override these defaults."""
    defaults = BUDGET | {"splits": write_splits_file()}
    return ntbench.train(data, **defaults | options)


def write_splits_file(folds=FOLDS):
    """Write `folds` to a `--splits` file in the working directory, and return its path."""
    path = Path(f"folds-{len(folds)}.json")
    path.write_text(format_splits(folds))
    return path


def read_stored_trials(result, model, fold):
    """Read the trials of one study from Optuna's storage, which also holds their learning curves."""
    trial_count = result.evaluation.protocol.trials
    if trial_count == 0:
        return []
    study_name = f"{result.evaluation.get_storage_name(model)}/fold-{fold}"
    study = optuna.load_study(study_name=study_name, storage=get_sqlite_uri(result.folder / "optuna.db"))
    return [Trial.model_validate(trial.user_attrs["ntbench"]) for trial in study.trials if trial.user_attrs][
        :trial_count
    ]


def read_fit_arrays(result, model_name, fold_index, repeat):
    """Read the weights, test items and test predictions that the record stores for one fit."""
    (path,) = (result.folder / "fits" / model_name / f"fold-{fold_index}").glob(f"*-{repeat}.npz")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def get_reproducible_results(result):
    curves = [
        [run.curve for run in read_stored_trials(result, name, fold_index) + fold.fits]
        for name, model in result.models.items()
        for fold_index, fold in enumerate(model.folds)
    ]
    return ReproducibleResults(
        models=result.to_dict()["models"],
        comparisons=result.comparisons,
        trials_json=result.trials.drop(columns="seconds").to_json(),
        curves=curves,
    )


def hook_training_results(monkeypatch, action):
    """Call `action(result_count)` when a training result arrives, before it is recorded.

    Return the list that collects the results.
    """
    original_finish = Study.record_result
    results = []

    def record_with_hook(study, job, result):
        results.append(result)
        action(len(results))
        return original_finish(study, job, result)

    monkeypatch.setattr(Study, "record_result", record_with_hook)
    return results
