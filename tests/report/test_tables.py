"""The model table and the overview table."""

import pytest

from ntbench.data.catalog.cards import PublishedScore
from ntbench.experiment.results.model_result import TrialSchedule
from ntbench.report.document import Bold
from ntbench.report.sections import cost
from ntbench.report.tables.models import build_model_table
from ntbench.report.tables.overview import build_overview_table
from tests.helpers.evaluations import CONSTANT_SCORES, NOISE, make_evaluation, make_experiments, make_model_result


def list_bold_models(table):
    return [model_name for model_name, score, *_ in table.rows if isinstance(score, Bold)]


def build_table_with_published_score(model=CONSTANT_SCORES, trials=20, usual_features=True, **protocol_fields):
    """Build the overview of two datasets, of which only the first has a published score."""
    published = PublishedScore(model="GIN", score=0.8, source="X 2020")
    dataset_fields = {"published": (published,), "usual_features": usual_features}
    models = {"a": model}
    with_score = make_evaluation(models, dataset_fields=dataset_fields, trials=trials, **protocol_fields)
    return build_overview_table([with_score, make_evaluation(models, dataset="B")])


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        pytest.param(0.75 + NOISE, ["a"], id="ahead"),
        pytest.param(0.65 + NOISE, ["b"], id="behind"),
        pytest.param(0.702 + NOISE, [], id="not significant"),
        pytest.param(CONSTANT_SCORES + 0.1, [], id="constant difference"),
        pytest.param(CONSTANT_SCORES, [], id="tie"),
    ],
)
def test_score_is_bold_only_if_paired_test_is_significant(scores, expected):
    models = {"a": scores, "b": CONSTANT_SCORES, "unpaired": CONSTANT_SCORES + 0.2}
    evaluation = make_evaluation(models, pairs=[("a", "b")])
    assert list_bold_models(build_model_table(evaluation)) == expected
    assert list_bold_models(build_overview_table([evaluation])) == expected


def test_score_is_not_bold_if_model_wins_one_of_two_comparisons():
    models = {"a": 0.75 + NOISE, "b": CONSTANT_SCORES, "c": CONSTANT_SCORES + 0.05}
    evaluation = make_evaluation(models, pairs=[("a", "b"), ("a", "c")])
    assert list_bold_models(build_model_table(evaluation)) == []


@pytest.mark.parametrize(("device", "expected_count"), [("cpu", 0), ("cuda", 1), ("cuda:1", 1)])
def test_table_and_cost_chart_name_the_models_that_were_timed_on_a_gpu(device, expected_count):
    evaluation = make_evaluation({"a": make_model_result(CONSTANT_SCORES, device=device), "b": CONSTANT_SCORES})
    (chart,) = cost.build_blocks(*make_experiments(evaluation))
    for text in (" ".join(build_model_table(evaluation).notes), chart.caption):
        assert text.count("GPU") == text.count("The times of a are wall times on a GPU") == expected_count


def test_published_score_is_marked_if_trials_were_short():
    schedule = TrialSchedule(rung_epochs=(), max_epochs=5)
    model = make_model_result(CONSTANT_SCORES).model_copy(update={"trial_schedule": schedule})
    (note,) = (note for note in build_table_with_published_score(model=model).notes if note.startswith("†"))
    assert "only 5 epochs per trial" in note


def test_published_score_is_unmarked_if_protocol_matches():
    table = build_table_with_published_score()
    assert table.rows[1] == ["GIN (X 2020)", "80.0", ""]
    assert not any(note.startswith("†") for note in table.notes)


@pytest.mark.parametrize(
    ("overrides", "expected_reason"),
    [
        ({"splits": "stratified"}, "stratified folds"),
        ({"trials": 1}, "only 1 trial"),
        ({"epochs": 30}, "only 30 epochs"),
        ({"trials": 0}, "no search"),
        ({"usual_features": False}, "other features"),
    ],
)
def test_published_score_is_marked_if_protocol_differs(overrides, expected_reason):
    table = build_table_with_published_score(**overrides)
    assert table.rows[1] == ["GIN (X 2020)", "80.0†", ""]
    (note,) = (note for note in table.notes if note.startswith("†"))
    assert expected_reason in note
