"""The contents of report sections, on evaluations with given scores."""

import numpy as np
import pytest

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.evaluation import merge_evaluations
from ntbench.report import charts
from ntbench.report.document import Bold, Chart, ReportTable
from ntbench.report.methods_paragraph import build_methods_paragraph
from ntbench.report.outline import build_document
from ntbench.report.sections import ranks
from ntbench.report.sections.importance import compute_importances
from tests.helpers.evaluations import (
    CONSTANT_SCORES,
    NOISE,
    make_evaluation,
    make_experiments,
    make_model_result,
    make_trial,
)


def index_blocks_by_name(blocks, block_class):
    return {block.name: block for block in blocks if isinstance(block, block_class)}


def make_evaluation_with_means(means, **options):
    """Return an evaluation in which the models a, b and c have the test scores `means` on each of three folds."""
    return make_evaluation({name: [mean] * 3 for name, mean in zip("abc", means, strict=True)}, **options)


@pytest.fixture(scope="module")
def search_document():
    """The blocks of a report on three folds that have the same four trials."""
    trials = [
        make_trial(0, 0.5, k=0, depth=2),
        make_trial(1, 0.8, state="pruned", k=0, depth=2),
        make_trial(2, 0.9, k=1, depth=3),
        make_trial(3, None, state="too large", k=1, depth=3),
    ]
    evaluation = make_evaluation({"a": make_model_result(CONSTANT_SCORES[:3], trials)})
    return list(build_document(make_experiments(evaluation)))


def test_search_heat_map_shows_mean_and_count_of_scored_trials(search_document):
    chart = index_blocks_by_name(search_document, Chart)["k-by-depth"]
    actual = {text.get_position(): text.get_text() for text in chart.figure.axes[0].texts}
    assert actual == {(0.5, 0.5): "65.0\nn=6", (1.5, 1.5): "90.0\nn=3"}
    assert chart.caption.startswith("Exploratory")


def test_trial_table_counts_trials_by_state(search_document):
    table = index_blocks_by_name(search_document, ReportTable)["trials"]
    assert table.header == ["Model", "Trials", "Complete", "Pruned", "Diverged", "Too large", "Crashed"]
    assert table.rows == [["a", "12", "6", "3", "0", "3", "0"]]


def test_search_progress_counts_only_complete_trials(search_document):
    chart = index_blocks_by_name(search_document, Chart)["history"]
    assert chart.figure.axes[0].lines[0].get_ydata() == pytest.approx([50, 50, 90, 90])


def test_long_metric_title_fits_in_chart():
    task = Task(classes=("a", "b", "c"), metric="balanced_accuracy")
    figure, (axes,) = charts.create_panels(row_height=2.4)
    axes.set(xlabel="Trial", ylabel=charts.format_score_label("Best validation", task))
    figure.draw_without_rendering()
    assert axes.yaxis.label.get_window_extent().ymax <= figure.bbox.ymax


@pytest.mark.parametrize(("trial_count", "expected"), [(1, []), (6, ["random"]), (7, ["random", "TPE"])])
def test_methods_paragraph_mentions_only_search_phases_that_ran(trial_count, expected):
    model = make_model_result(CONSTANT_SCORES, [make_trial(number, 0.5) for number in range(trial_count)])
    paragraph = build_methods_paragraph(make_evaluation({"a": model}, trials=20))
    actual = [word for word in ("random", "TPE", "pruning", "Networks") if word in paragraph.text]
    assert actual == expected


def test_build_document_does_not_pair_models_across_experiments():
    experiments = make_experiments(
        make_evaluation({"a": 0.9 + NOISE}),
        make_evaluation({"b": CONSTANT_SCORES}, finished=1, splits="stratified"),
    )
    tables = index_blocks_by_name(build_document(experiments), ReportTable)
    assert tables["overview"].header == ["Model", "SET-0", "SET-1"]
    assert "ranks" not in tables
    assert not any("comparisons" in name for name in tables)
    assert not any(isinstance(cell, Bold) for table in tables.values() for row in table.rows for cell in row)


def test_ranks_use_latest_full_experiment_of_each_dataset_and_average_ties():
    ranked_evaluations = [
        make_evaluation_with_means([0.7, 0.8, 0.6], dataset="X", finished=5),
        make_evaluation_with_means([0.3, 0.1 + 0.2, 0.9], dataset="Y", finished=5),  # a tie, up to rounding error
        make_evaluation_with_means([0.9, 0.6, 0.7], dataset="Z", finished=5),
    ]
    earlier = make_evaluation_with_means([1.0, 0.7, 0.7], dataset="X", finished=1)
    later_pilot = make_evaluation_with_means([1.0, 0.7, 0.7], dataset="Y", finished=9, quick=True)
    table = index_blocks_by_name(ranks.build_blocks([*ranked_evaluations, earlier, later_pilot]), ReportTable)["ranks"]
    assert table.header == ["Model", "Mean rank", "X-5", "Y-5", "Z"]
    assert table.rows == [
        ["a", "1.83", "2", "2.5", "1"],
        ["c", "2.00", "3", "1", "2"],
        ["b", "2.17", "1", "2.5", "3"],
    ]


@pytest.mark.parametrize(("k_effect", "expected_k_importance"), [(0, 0), (0.02, 0.5)])
def test_compute_importances_returns_fraction_of_variance(k_effect, expected_k_importance):
    rng = np.random.default_rng(0)
    configurations = [
        {"k": int(rng.integers(2)), "lr": rng.random(), "width": int(rng.integers(3))} for _ in range(900)
    ]
    # With k_effect=0.02, k and the noise each contribute a standard deviation of 0.01.
    trials = [
        make_trial(index, 0.7 + k_effect * params["k"] + rng.normal(0, 0.01), **params)
        for index, params in enumerate(configurations)
    ]
    actual = compute_importances(make_model_result([0.7], trials))
    assert actual == pytest.approx({"k": expected_k_importance, "lr": 0, "width": 0}, abs=0.06)


def test_verdict_counts_trials_that_were_too_large():
    trials = [make_trial(0, 0.5), make_trial(1, None, state="too large")]
    scores = CONSTANT_SCORES[:3]
    models = {"a": make_model_result(scores, trials), "b": make_model_result(scores, trials[:1])}
    evaluation = make_evaluation(models, pairs=[("a", "b")])
    assert evaluation.verdict.endswith(". 3 of the 6 trials of a were too large to run.")


def test_merge_evaluations_keeps_latest_result_of_each_model_with_same_budget():
    first = make_evaluation({"a": 0.71 + NOISE, "b": CONSTANT_SCORES}, pairs=[("a", "b")])
    other_budget = make_evaluation({"d": CONSTANT_SCORES}, finished=1, trials=5)
    latest = make_evaluation({"c": 0.72 + NOISE, "b": CONSTANT_SCORES - 0.01}, pairs=[("c", "b")], finished=2)
    merged = merge_evaluations([first, other_budget, latest])
    assert set(merged.models) == {"a", "b", "c"}
    assert merged.models["b"] == latest.models["b"]
    assert merged.pairs == [("c", "b"), ("a", "b")]
    # The Holm adjustment now covers two comparisons.
    assert merged.comparisons[0].p_value == pytest.approx(2 * latest.comparisons[0].p_value)


def test_methods_paragraph_names_models_that_treat_bounds_as_exact():
    exact_model = make_model_result(CONSTANT_SCORES).model_copy(update={"reads_bounds": False})
    evaluation = make_evaluation({"a": CONSTANT_SCORES, "b": exact_model}, dataset_fields={"bound_count": 3})
    assert "In training, b treated each bound as an exact value." in build_methods_paragraph(evaluation).text


def test_methods_paragraph_does_not_attribute_a_users_recipe_to_ntbench():
    model = make_model_result(CONSTANT_SCORES).model_copy(update={"recipe_values": {"depth": 2}})
    paragraph = build_methods_paragraph(make_evaluation({"a": model}, recipe="mine.yaml"))
    assert "For a, the recipe 'mine.yaml' supplied" in paragraph.text
