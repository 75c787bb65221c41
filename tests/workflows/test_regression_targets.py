"""Training on censored targets, on targets in different units, and on columns without a training value."""

import numpy as np
import pytest

import ntbench
from ntbench.experiment.execution.jobs import FitJob
from ntbench.experiment.execution.worker_context import WorkerContext
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.models.core.model import FitContext
from ntbench.models.plugins.registry import find_model
from tests.helpers.registry_fixtures import isolated_registry  # noqa: F401

DETECTION_LIMIT = 6
NETWORK_PARAMS = {"depth": 1, "width": 16, "batch_size": 64, "lr": 0.01, "dropout": 0}


class MeanModel(ntbench.Model):
    """Predict the training mean. It knows nothing of bounds or scales."""

    task_kinds = ("regression",)

    def prepare(self, graphs, structure):
        return None

    def fit(self, prepared, params, context, on_epoch):
        weights = {"mean": context.train.targets.mean(axis=0)}
        predictions = self.predict(prepared, params, weights, context.task, context.validation.items)
        on_epoch(ntbench.Epoch(0, 0, context.task.score(predictions, context.validation.targets)))
        return ntbench.Fitted(weights, epoch=1, parameters=1)

    def predict(self, prepared, params, weights, task, graphs):
        return np.tile(weights["mean"], (len(graphs), 1))


def build_dataset(features, targets, **options):
    return ntbench.GraphSet.from_edges([], np.arange(len(features)), targets, vertex_attributes=features, **options)


def run_fit(model, data, params=NETWORK_PARAMS, epochs=15):
    """Train on the first half of the labeled items, validate on the next quarter, and predict all items."""
    items = np.arange(len(data))
    train, validation, _ = (
        data.get_labeled_subset(part[data.task.get_labeled_mask(data.targets[part])])
        for part in np.split(items, [len(data) // 2, 3 * len(data) // 4])
    )
    context = FitContext(data.task, train, validation, epochs, seed=0)
    return FitJob(model, context, params, 0, items)(WorkerContext(data.without_targets()))


def test_weak_compounds_are_not_overpredicted():
    rng = np.random.default_rng(0)
    potencies = rng.uniform(4, 9, 800)
    # The weakest compounds differ from the others in a second feature, which says nothing among measurable ones.
    features = np.c_[abs(potencies - DETECTION_LIMIT), potencies < DETECTION_LIMIT]
    measurements = potencies + rng.normal(0, 0.1, len(potencies))
    is_weak_test = (potencies < 5.5) & (np.arange(len(potencies)) >= 600)

    def predict_weak_compounds(placeholder):
        targets = [value if value >= DETECTION_LIMIT else placeholder for value in measurements]
        return run_fit(find_model("gin"), build_dataset(features, targets)).predictions[is_weak_test, 0]

    assert predict_weak_compounds(None).mean() > DETECTION_LIMIT + 0.5
    assert np.mean(predict_weak_compounds(f"<{DETECTION_LIMIT}") < DETECTION_LIMIT) > 0.9


def test_validation_curve_does_not_depend_on_units():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 2))
    curves = [
        run_fit(find_model("gin"), build_dataset(features, features * [1, unit]), epochs=3).run.curve
        for unit in (1, 1000)
    ]
    scores, rescaled_scores = ([epoch.validation_score for epoch in curve] for curve in curves)
    assert rescaled_scores == pytest.approx(scores, rel=1e-4)


@pytest.mark.parametrize(("name", "params"), [("gin", NETWORK_PARAMS), ("wl-subtree", {})])
def test_column_without_training_value_is_neither_validated_nor_predicted(name, params):
    features = np.random.default_rng(0).normal(size=40)
    outputs = []
    for offset in (301, 9001):
        targets = np.c_[features, offset + features]
        targets[:20, 1] = np.nan
        outputs.append(run_fit(find_model(name), build_dataset(features, targets), params, epochs=2))
    assert np.isfinite(outputs[0].predictions[:, 0]).all()
    assert np.isnan(outputs[0].predictions[:, 1]).all()
    assert outputs[0].run.curve == outputs[1].run.curve


def test_fold_with_only_untrained_test_columns_is_rejected():
    targets = {"a": [0.5, 1.5, 2.5, None], "b": [None, None, None, 301.5]}
    data = build_dataset(np.arange(4.0), targets, split=["train", "train", "validation", "test"])
    with pytest.raises(ntbench.NtbenchError, match=r"'test' can be scored only .* such as 'b'"):
        make_plan(data, TrainOptions.parse({"models": "gin"}))


def test_fold_with_bounds_in_one_direction_only_is_rejected():
    data = build_dataset(np.arange(4.0), [0.5, ">9", 2.5, ">9"], split=["train", "train", "validation", "test"])
    with pytest.raises(ntbench.NtbenchError, match="'test' has no exact value of 'targets'"):
        make_plan(data, TrainOptions.parse({"models": "gin"}))


def test_balanced_accuracy_is_rejected_for_test_set_of_one_class():
    data = build_dataset(np.arange(60.0), ["common"] * 57 + ["rare"] * 3, metric="balanced_accuracy")
    make_plan(data, TrainOptions.parse({"models": "gin", "folds": 3}))
    with pytest.raises(ntbench.NtbenchError, match="'test' has only the class 'common'"):
        make_plan(data, TrainOptions.parse({"models": "gin", "folds": 4}))


def test_plugin_without_bounds_is_validated_by_one_sided_score():
    ntbench.register_model("mean")(MeanModel)
    data = build_dataset(np.arange(8.0), [1.5, 2.5, 3.5, 4.5, "<9", 5, 1, 1], metric="mae")
    assert run_fit(find_model("mean"), data, {}).run.selected_epoch.validation_score == (0 + 2) / 2


def test_plan_names_models_that_treat_bounds_as_exact(capsys):
    data = build_dataset(np.arange(40.0), ["<6", *np.linspace(6, 9, 39)])
    make_plan(data, TrainOptions.parse({"models": ["gin", "wl-subtree"], "folds": 2}))
    assert capsys.readouterr().err.count("counts as an exact value for wl-subtree.") == 1
