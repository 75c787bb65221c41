"""The configuration that represents a model in tables and in MLflow."""

import pytest

from ntbench.experiment.tracking.run_data import build_model_run
from ntbench.report.sections import protocol
from ntbench.report.tables.models import build_model_table
from tests.helpers.evaluations import make_evaluation, make_experiments, make_model_result

# The separate modes are k=0, depth=4 and lr=0.1, which no fold ran together.
CONFIGURATIONS = [
    (0, 2, 0.1),
    (0, 3, 0.1),
    (0, 5, 0.1),
    (1, 4, 0.2),
    (2, 4, 0.3),
    (1, 4, 0.4),
    (1, 4, 0.4),
    (0, 6, 0.1),
]


def make_search_evaluation(configurations, test_scores):
    """Return an evaluation of model "a", whose folds selected these `(k, depth, lr)` values."""
    model = make_model_result(test_scores)
    folds = []
    for fold, (k, depth, lr) in zip(model.folds, configurations, strict=True):
        fit = fold.fits[0].model_copy(update={"params": {"k": k, "depth": depth, "lr": lr}})
        folds.append(fold.model_copy(update={"fits": [fit]}))
    searched = {name: [0, 1] for name in ("k", "depth", "lr")}
    return make_evaluation({"a": model.model_copy(update={"folds": folds, "searched": searched})}, trials=5)


@pytest.fixture(scope="module")
def evaluation():
    return make_search_evaluation(CONFIGURATIONS, [0.7] * len(CONFIGURATIONS))


def test_model_table_shows_most_selected_combination_with_fold_count(evaluation):
    table = build_model_table(evaluation)
    assert table.rows[0][table.header.index("Most selected")] == "k=1 depth=4 (3 of 8 folds)"


def test_mlflow_summary_has_whole_configuration_with_fold_count(evaluation):
    run = build_model_run("a", evaluation)
    assert run.params.items() >= {"k": 1, "depth": 4, "lr": 0.4}.items()
    assert run.tags["selected by"] == "2 of 8 folds"


def test_protocol_section_has_whole_configuration_with_fold_count(evaluation):
    blocks = protocol.build_blocks(*make_experiments(evaluation))
    (table,) = (block for block in blocks if getattr(block, "name", "") == "selected")
    assert table.rows == [["depth", "4"], ["k", "1"], ["lr", "0.4"], ["Selected by", "2 of 8 folds"]]


@pytest.mark.parametrize("test_scores", [(0.9, 0.5, 0.7), (0.5, 0.9, 0.7)])
def test_earliest_fold_breaks_tie_regardless_of_test_scores(test_scores):
    evaluation = make_search_evaluation(CONFIGURATIONS[2:5], test_scores)
    assert evaluation.models["a"].get_most_selected_params() == {"k": 0, "depth": 5, "lr": 0.1}
