"""Planning and training on the downloaded datasets of the catalog."""

import json

import numpy as np
import pytest

import ntbench
from ntbench.data.graphs.folds import Fold
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from tests.helpers.experiments import run_small_train, write_splits_file

# The datasets with an official split are large or many, so one stands for them all.
DOWNLOADED_DATASET_NAMES = [
    *(
        card.name
        for card in ntbench.list_datasets()
        if not isinstance(card.source, str) and not card.has_official_split
    ),
    "CHEMBL2835_Ki",
]


def subsample_fold(fold):
    """Return a random subset of `fold` whose training set is one batch."""
    rng = np.random.default_rng(0)
    return Fold(
        train=rng.permutation(fold.train)[:64],
        validation=rng.permutation(fold.validation)[:16],
        test=rng.permutation(fold.test)[:16],
    )


def test_plan_uses_published_splits_unless_fold_count_differs(real_data):
    data = ntbench.load_dataset("PROTEINS")
    published_folds = json.loads((real_data / "splits/PROTEINS_full_splits.json").read_text())

    plan = make_plan(data, TrainOptions())

    assert plan.partition.source == "published"
    assert [fold.test.tolist() for fold in plan.folds] == [fold["test"] for fold in published_folds]
    assert plan.folds[3].validation.tolist() == published_folds[3]["model_selection"][0]["validation"]
    assert make_plan(data, TrainOptions(folds=5)).partition.source == "stratified"


@pytest.mark.parametrize("name", DOWNLOADED_DATASET_NAMES)
def test_training_loss_decreases_on_default_fold_with_all_features(real_data, name):
    data = ntbench.load_dataset(name, features="all")
    fold = subsample_fold(make_plan(data, TrainOptions()).folds[0])
    params = {"depth": 2, "width": 16, "lr": 0.01, "pooling": "mean", "dropout": 0.0}
    result = run_small_train(data, splits=write_splits_file([fold]), epochs=3, set=params)
    for model in result.models.values():
        (fit,) = model.fits
        assert len(fit.curve) == 3
        assert fit.curve[-1].train_loss < fit.curve[0].train_loss
